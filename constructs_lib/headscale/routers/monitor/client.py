"""The local API of the pod's tailscaled."""

import http.client
import json
import socket
from contextlib import closing
from pathlib import Path
from typing import Any

# NotifyInitialState and NotifyInitialHealthState in Tailscale's ipn package. The second alone gets no first message.
_INITIAL_HEALTH = 1 << 1 | 1 << 7


class Client:
    """Each method raises OSError if tailscaled does not answer."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def status(self) -> Any:
        return self._ask("GET", "status?peers=false")

    def advertised(self) -> set[str]:
        return set(self._ask("GET", "prefs").get("AdvertiseRoutes") or ())

    def warnings(self) -> dict[str, str]:
        """The text of each health warning, by its code."""
        health = self._ask("GET", f"watch-ipn-bus?mask={_INITIAL_HEALTH}", streams=True).get("Health") or {}
        return {code: warning.get("Text", code) for code, warning in (health.get("Warnings") or {}).items()}

    def withdraw_routes(self) -> None:
        self._ask("PATCH", "prefs", {"AdvertiseRoutesSet": True, "AdvertiseRoutes": []})

    def _ask(self, method: str, path: str, body: object = None, *, streams: bool = False) -> Any:
        with closing(http.client.HTTPConnection("local-tailscaled.sock")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(2)
            connection.sock.connect(str(self.path))
            try:
                connection.request(method, f"/localapi/v0/{path}", None if body is None else json.dumps(body))
                response = connection.getresponse()
                if response.status != 200:
                    raise OSError(f"{path} got the status {response.status}")
                return json.loads(response.readline() if streams else response.read())
            except (http.client.HTTPException, ValueError) as error:
                raise OSError(f"{path} got no usable answer") from error
