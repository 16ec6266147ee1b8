"""Makes up the requests for the routes of one host: a plain one for each, and those at its edges."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from constructs_lib.contract import DeclaredRoute
from constructs_lib.routing.behaviour import Behaviour
from gatehouse.verify.routes.matching import (
    MADE_UP,
    behaviour_of,
    harmless_call,
    path_of,
    sample_host,
    sample_path,
    winner,
)

STRANGER = f"{MADE_UP}.invalid"
QUERY = f"?{MADE_UP}=a%20b&b=1"


@dataclass(frozen=True)
class Question:
    """Two that send the same bytes are equal."""

    scheme: str
    host: str
    path: str
    """With any query."""
    method: str = "GET"
    """GET, OPTIONS for a CORS preflight, POST for a gRPC call that changes nothing, or TLS for only a handshake."""
    origin: str = ""
    edge: str = field(default="", compare=False)
    source: DeclaredRoute | None = field(default=None, compare=False)
    """The route from which it was derived."""
    route: DeclaredRoute | None = field(default=None, compare=False)
    """The route that gets it, by the code."""

    @property
    def behaviour(self) -> Behaviour:
        return behaviour_of(self.route) if self.route else {"path": "/"}

    @property
    def headers(self) -> dict[str, str]:
        asking = {"Access-Control-Request-Method": "GET"} if self.method == "OPTIONS" else {}
        return {"Origin": self.origin, **asking} if self.origin else {}

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.host}{self.path}"

    def __str__(self) -> str:
        return f"{self.method} {self.url}" + f" from {self.origin}" * bool(self.origin)


UNKNOWN_HOST = Question("http", STRANGER, "/", edge="a host that has no route")


def name_of(route: DeclaredRoute | None) -> str:
    return f"{route['host']}{path_of(route)}" if route else ""


def plain_question(route: DeclaredRoute, routes: Sequence[DeclaredRoute]) -> Question | None:
    """None if no harmless request was found that only `route` gets."""
    behaviour = behaviour_of(route)
    asked = Question("https" if route["tls"] else "http", sample_host(route), "", source=route, route=route)
    if "passthrough" in behaviour:
        return replace(asked, scheme="https", method="TLS")
    if behaviour.get("protocol") in ("grpc", "grpcs"):
        call = harmless_call(route, routes)
        return replace(asked, method="POST", path=call) if call else None
    return replace(asked, path=path) if (path := sample_path(route, routes)) else None


def with_edges(plain: Sequence[Question], routes: Sequence[DeclaredRoute]) -> list[Question]:
    """The plain questions come first, as a rate limit may leave room for no others."""
    edges = dict.fromkeys([*plain, *(edge for each in plain if each.method == "GET" for edge in _edges(each))])
    return [replace(each, route=winner(routes, each.host, each.path.partition("?")[0])) for each in edges]


def _edges(plain: Question) -> Iterator[Question]:
    path, stem = plain.path, plain.path.rstrip("/")
    other = "http" if plain.scheme == "https" else "https"
    yield replace(plain, scheme=other)
    paths = {"a path below it": f"{stem}/{MADE_UP}", "a query": path + QUERY}
    if stem:
        paths |= {"no final slash": stem} if path.endswith("/") else {"a final slash": f"{path}/"}
        paths |= {"other letter case": path.swapcase(), "a longer name": f"{stem}s", "the host's root": "/"}
    yield from (replace(plain, path=text, edge=edge) for edge, text in paths.items())
    yield replace(plain, scheme=other, path=f"{stem}/{MADE_UP}{QUERY}", edge="a path below it, with a query")
    listed = plain.behaviour["cors"]["origins"] if "cors" in plain.behaviour else []
    origins = [each.replace("*", MADE_UP) for each in listed if each != "*"]
    for origin in (*origins, f"https://{STRANGER}"):
        yield replace(plain, method="OPTIONS", origin=origin, edge="a CORS preflight")
    if listed:
        yield replace(plain, origin=origins[0] if origins else f"https://{STRANGER}", edge="another origin")
