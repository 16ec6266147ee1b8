"""What the monitor, the constructs and the command agree on."""

APPLICATION = "subnet-router"  # in the selector of a router's pods
TAILSCALE, CONTAINER = "tailscale", "monitor"  # the pod's two containers
PORT = 8081
FOLDER = "/run/tailscale"  # shared by both containers
SOCKET = f"{FOLDER}/tailscaled.sock"
CERTIFICATE = f"{FOLDER}/relay.crt"
EXIT_ROUTES = ("0.0.0.0/0", "::/0")  # what an exit node advertises
READY, NOT_READY = "ready", "not ready: "  # each line of its log is the first, or starts with the second
