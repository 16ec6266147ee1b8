"""The file that the router writes, as it is put together."""

import hashlib
import json
from typing import Any

from constructs_lib.routing import traefik

LOOPBACK = "ClientIP(`127.0.0.1`)"
UNOBSERVED = {"accessLogs": False, "metrics": False}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


class Config:
    def __init__(self) -> None:
        self.sections: dict[str, Any] = {}

    def add(self, place: str, name: str, body: dict[str, Any]) -> str:
        """Adds a member to a place such as "http.routers", and returns its full name."""
        section, kind = place.split(".")
        name = name if name == "default" else traefik.OURS + name
        self.sections.setdefault(section, {}).setdefault(kind, {})[name] = _pruned(body)
        return name

    def middleware(self, kind: str, **settings: object) -> str:
        """Routes that need the same middleware share its definition. Traefik still makes one for each router."""
        return self.add("http.middlewares", f"{kind}-{digest(settings)}", {kind: settings})

    def refusing(self, status: int) -> str:
        return self.add("http.middlewares", f"answer-{status}", traefik.refusing(status))

    def local(self, name: str, rule: str, middlewares: list[str], service: str = traefik.NOTHING) -> None:
        """Adds a router that only the pod itself can reach."""
        body = {"entryPoints": [traefik.PROBE], "rule": f"{LOOPBACK} && {rule}", "middlewares": middlewares}
        self.add("http.routers", name, {**body, "service": service, "observability": UNOBSERVED})

    def take(self, other: "Config") -> None:
        for section, kinds in other.sections.items():
            for kind, members in kinds.items():
                self.sections.setdefault(section, {}).setdefault(kind, {}).update(members)


def _pruned(value: Any) -> Any:
    """Traefik refuses a whole file that has an empty dict in it."""
    if not isinstance(value, dict):
        return value
    members = ((key, _pruned(member)) for key, member in value.items())
    return {key: member for key, member in members if member not in (None, {}, [])}
