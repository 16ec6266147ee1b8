"""Which declared route gets a request, and which request reaches a route."""

import re
from collections.abc import Iterable, Sequence

from constructs_lib.contract import DeclaredRoute
from constructs_lib.routing.behaviour import Behaviour
from constructs_lib.routing.paths import Path, covers
from gatehouse.verify.records import WILDCARD_PROBE
from gatehouse.verify.routes.regex_samples import samples

MADE_UP = WILDCARD_PROBE.decode()
HEALTH_CALL = "/grpc.health.v1.Health/Check"
_NO_SUCH_METHOD = "GatehouseVerify"
_SENT_AS_IT_IS = re.compile(r"(?=/)(/(?!\.\.?(/|$))[-\w.~,=+@:]+)*/?", re.ASCII)  # no client or proxy changes it


def behaviour_of(route: DeclaredRoute) -> Behaviour:
    return route.get("behaviour") or {"path": route["path"]}


def path_of(route: DeclaredRoute) -> Path:
    return Path.of(behaviour_of(route))


def services_of(route: DeclaredRoute) -> list[str]:
    """The namespace/name of each Service that gets requests. There is none for a redirect or a server outside."""
    behaviour = behaviour_of(route)
    if behaviour.keys() & {"external", "redirect_to"}:
        return []
    names = [side["service"] for side in behaviour.get("split", ()) if side["weight"]] or [route["service"]]
    return [f"{route['namespace']}/{name}" for name in names]


def target_of(route: DeclaredRoute) -> str:
    behaviour = behaviour_of(route)
    if "external" in behaviour:
        return "{host}:{port}".format_map(behaviour["external"])
    return behaviour["redirect_to"]["url"] if "redirect_to" in behaviour else ", ".join(services_of(route))


def winner(routes: Iterable[DeclaredRoute], host: str, path: str) -> DeclaredRoute | None:
    """Of two routes with the same rank, the first wins."""
    found = [route for route in routes if covers(route["host"], host) and path_of(route).matches(path)]
    return max(found, key=lambda route: (route["host"] == host, path_of(route).rank), default=None)


def sample_host(route: DeclaredRoute) -> str:
    return route["host"].replace("*", MADE_UP)


def sample_path(route: DeclaredRoute, routes: Sequence[DeclaredRoute]) -> str | None:
    """Returns a path that `route` gets, and none of the other `routes`."""
    return _first_own(route, routes, sample_paths(path_of(route)))


def sample_paths(path: Path) -> list[str]:
    """Texts that `path` may match, and one below each. The caller must check them."""
    starts = samples(path.text) if path.match == "regex" else [path.text]
    texts = (*starts, *(f"{start.rstrip('/')}/{MADE_UP}" for start in starts))
    return [each for each in texts if _SENT_AS_IT_IS.fullmatch(each)]


def harmless_call(route: DeclaredRoute, routes: Sequence[DeclaredRoute]) -> str | None:
    """Returns the path of a gRPC call that changes nothing: the health check, or a method that does not exist."""
    behaviour, start = behaviour_of(route), (sample_path(route, routes) or "").rstrip("/")
    if "rewrite" in behaviour:  # it could turn any name into that of a real method
        return None
    health = start + HEALTH_CALL if behaviour.get("strip_prefix") else HEALTH_CALL
    return _first_own(route, routes, [health, f"{start}/{_NO_SUCH_METHOD}"])


def _first_own(route: DeclaredRoute, routes: Sequence[DeclaredRoute], paths: Iterable[str]) -> str | None:
    host = sample_host(route)
    return next(
        (path for path in paths if _SENT_AS_IT_IS.fullmatch(path) and winner(routes, host, path) is route), None
    )
