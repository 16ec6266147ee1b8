"""What a comparison with an old controller found."""

from dataclasses import dataclass, field
from enum import StrEnum


class Kind(StrEnum):
    """In the order in which they are printed. These are values in the JSON, so a released one never changes."""

    GUARD = "guard"  # the old controller refuses a request that ours does not
    NO_ANSWER = "no-answer"
    CERTIFICATE = "certificate"
    STATUS = "status"
    REDIRECT = "redirect"
    BACKEND = "backend"
    CORS = "cors"
    HEADER = "header"


class Usual(StrEnum):
    """The ways in which ingress-nginx and Traefik always differ, and that break no client."""

    REDIRECT_STATUS = "One redirects a GET with 301 or 302, and the other with 308 or 307."
    FINAL_SLASH = "The old controller drops a final slash when it redirects to HTTPS, and ours keeps it."
    ERROR_PAGES = "Each controller has its own error pages."
    SERVER = "The header Server differs, as ingress-nginx removes or replaces the app's."
    HSTS = (
        "The old controller sends ingress-nginx's default Strict-Transport-Security, and ours sends none. "
        "To keep it, add it to the controller's response_headers=."
    )
    STICKY = "The cookie of a sticky route has another name, so each client may change pods once."
    REALM = "A login that had no realm now has one, so a browser may ask for the password again."
    PREFLIGHT = "One allows a CORS preflight with 204, and the other with 200."


@dataclass(frozen=True)
class Difference:
    kind: Kind
    text: str


@dataclass(frozen=True)
class Unknown:
    """Something that could not be compared."""

    what: str


Outcome = Difference | Usual | Unknown


@dataclass(frozen=True)
class Found:
    """A difference, and the request that shows it."""

    kind: Kind
    route: str
    request: str
    edge: str
    """How the request differs from the route's plain one. Empty for that one."""
    text: str


@dataclass
class Comparison:
    controller: str
    old: str
    requests: int = 0
    """How many different requests both sides got."""
    differences: list[Found] = field(default_factory=list)
    usual: set[Usual] = field(default_factory=set)
    not_compared: dict[str, list[str]] = field(default_factory=dict)
    """The routes and ports, by what was not compared. There are none for what holds for the whole controller."""

    @property
    def passed(self) -> bool:
        return bool(self.requests) and not self.differences

    def add(self, outcome: Outcome, route: str = "", request: str = "", edge: str = "") -> None:
        if isinstance(outcome, Difference):
            self.differences.append(Found(outcome.kind, route, request, edge, outcome.text))
        elif isinstance(outcome, Usual):
            self.usual.add(outcome)
        elif route not in (routes := self.not_compared.setdefault(outcome.what, [])) and route:
            routes.append(route)
