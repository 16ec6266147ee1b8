"""The names by which the review knows the reloader's objects."""

SUFFIX = "-policy-reloader"  # follows the server's name in those of the program's ConfigMap and the hook's account
PREPARING = "policy-prepare"  # the init container
COMMAND = ["python3", "-B", "-m", "headscale.reloader"]
WAIT_COMMAND = ["python3", "-B", "-m", "headscale.reloader.wait"]
