"""The preferred order of stacks, most important first. None is required: the edge can be applied in any order."""

INGRESS_AFTER_DNS = 0
APP_AFTER_DNS = 1
APP_AFTER_INGRESS = 2
APP_AFTER_SECRET = 3
