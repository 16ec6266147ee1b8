"""Keeps a new pod from taking traffic until Traefik has loaded the routes, and all of `values` with no error.

A broken route does not count, because one team's mistake must not stop the controller's pods from starting.
"""

import http.client
import json
from contextlib import closing
from typing import Any

from constructs_lib.ingress.router.config import UNOBSERVED, Config
from constructs_lib.routing import traefik

_API = "api"


def add_routers(config: Config, *, ready: bool) -> None:
    """The part of Traefik's API that this opens to the pod shows no middleware, and so no password hash."""
    config.local(_API, "PathRegexp(`^/api/(http|tcp|udp)/routers$`)", [], "api@internal")
    if ready:
        router = {"entryPoints": [traefik.PROBE], "rule": f"Path(`{traefik.READY_PATH}`)", "service": traefik.NOTHING}
        config.add("http.routers", "ready", {**router, "middlewares": [traefik.TO_PING], "observability": UNOBSERVED})


def errors() -> list[str] | None:
    """Returns None until Traefik has loaded the router's file."""
    try:
        routers = [router for kind in ("http", "tcp", "udp") for router in _routers(kind)]
    except (OSError, ValueError, http.client.HTTPException):
        return None
    return [
        f"The router {router['name']} from values is broken: {error}"
        for router in routers
        if router.get("provider") == "file" and router.get("status") == "disabled"
        if not router["name"].startswith(traefik.OURS)
        for error in router.get("error", ())
        if "@kubernetes" not in error  # what it needs from there may be deployed after the controller
    ]


def _routers(kind: str) -> list[dict[str, Any]]:
    with closing(http.client.HTTPConnection("127.0.0.1", traefik.PROBE_PORT, timeout=5)) as connection:
        connection.request("GET", f"/api/{kind}/routers?status=disabled&per_page=100000")
        return list(json.load(connection.getresponse()))
