"""The constants of every embedded cluster. Each has its own network namespace, so these addresses never clash."""

from gatehouse.tools import pins

CONTEXT = "gatehouse-embedded"
LOOPBACK = "127.0.0.1"

NODE_NAME = "gatehouse"
NODE_IP = "10.200.0.1"
API_PORT = 6443
POD_NETWORK = "10.244.0.0/24"
SERVICE_NETWORK = "10.96.0.0/16"
API_SERVICE_IP = "10.96.0.1"
CLUSTER_DNS = "10.96.0.10"
CLUSTER_DOMAIN = "cluster.local"
NODE_PORT_RANGE = (1, 32767)

# Nothing answers at this nameserver: the node has no upstream.
NODE_RESOLV_CONF = f"nameserver {NODE_IP}\nsearch node.test\noptions timeout:1\n"

# No registry can serve a name under .invalid (RFC 2606), so these never pass for the official images.
COREDNS_IMAGE = f"gatehouse.invalid/coredns:{pins.COREDNS}"
TRAEFIK_IMAGE = f"gatehouse.invalid/traefik:{pins.TRAEFIK}"
PYTHON_IMAGE = f"gatehouse.invalid/python:{pins.PYTHON}"
BUSYBOX_IMAGE = "gatehouse.invalid/busybox:local"
SANDBOX_IMAGE = "gatehouse.invalid/pause:local"

MIRROR_PORT = 32999  # on the node's loopback, above the node ports
MIRROR_HEADER = "Gatehouse-Key"

# For the reference environment. No one can hold a name under .test (RFC 2606).
SITE_HOSTS = ("example.test", "*.example.test")

STORAGE_CLASS = "local"
PROVISIONER = "gatehouse.invalid/local"

# Where the node's programs see the cluster's state: short enough for socket paths, wherever the checkout is.
NODE_STATE = "/run/gatehouse"
