"""The order of stacks. Each pair is only preferred: anything of the edge can be applied before what it names."""

INGRESS_AFTER_DNS = 0
APP_AFTER_DNS = 1
APP_AFTER_INGRESS = 2
APP_AFTER_SECRET = 3
