"""Real Tailscale clients of a server that the embedded cluster publishes at vpn.example.test."""

import itertools

from gatehouse.cluster import NODE_IP
from tests.support.laptop import Laptop
from tests.support.programs import program

CLIENT = all(map(program, ("headscale", "tailscale", "tailscaled")))
HOST = "vpn.example.test"
URL = f"https://{HOST}"

_NUMBERS = itertools.count(100)


def laptop(live, folder):
    """It finds the server in its hosts file, so the edge needs no DNS."""
    number = next(_NUMBERS)
    machine = Laptop(live.embedded, folder / f"laptop-{number}", f"198.51.100.{number}")
    (folder / machine.name / "etc/hosts").write_text(f"{NODE_IP} {HOST}\n")
    return machine


def joins(live, folder, key):
    """Whether a new machine gets in with this key."""
    with laptop(live, folder) as machine:
        done = machine.join(URL, key, expect=None)
        assert done.returncode == 0 or "authkey" in done.output, done.output
        return done.returncode == 0
