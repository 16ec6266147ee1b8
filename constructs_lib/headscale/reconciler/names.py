"""What the program and the constructs agree on."""

from datetime import timedelta

PACKAGE = "reconciler"
CONTROLLER = "headscale-controller"  # the application in its selector
PROBE_PORT = 8081

GROUP, VERSION, KIND, PLURAL = "headscale.dodo.cloud", "v1", "HeadscaleUser", "headscaleusers"
AUTH_KEY = "authkey"  # what Tailscale's container reads
USER_NAME = r"(?=..)[^\W\d_][-.\w]*(@[-.\w]*)?"  # ValidateUsername in headscale, which its REST API does not call
SHUT_OUT, NO_SUCH_USER = "ShutOut", "NoSuchUser"  # the reasons of a resource with `shutOut` that is ready
DEFAULT_LIFETIME = timedelta(days=90)

# In the controller's namespace. Helm does not own them, so they last as long as the server's volume.
API_KEY_SECRET = "headscale-controller-api-key"
LEDGER = "headscale-controller-ledger"
