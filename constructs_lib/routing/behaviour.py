"""The annotation in which an Ingress of ours says what its route does.

Synth writes it for both engines. The router in a Traefik pod, the review and `gatehouse verify` read it. It is stored
in clusters, so a released key never changes its meaning. A route that only leads a prefix to a Service has none.
"""

import json
from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

ANNOTATION = "gatehouse/route"
UNGUARDED = "gatehouse/unguarded"  # with "true", says on a raw Ingress what `unguarded=True` says on a route
VERIFY_HEADER = "Gatehouse-Verify"  # a request that has it learns, from ANSWER_HEADER, when Traefik itself refuses it
ANSWER_HEADER = "Gatehouse-Answer"
NO_ROUTE = "no-route"  # with a 404: no route matches
CLOSED = "closed"  # with a 503: a route matches, and something that it needs is missing or broken

Protocol = Literal["http", "https", "h2c", "grpc", "grpcs"]


class SecretKey(TypedDict):
    namespace: str
    name: str
    key: str


class Target(TypedDict):
    """A Service in the Ingress's namespace."""

    service: str
    port: int | str
    weight: int


class Login(TypedDict):
    secret: SecretKey
    realm: str


class AuthServer(TypedDict):
    url: str
    service: NotRequired[str]
    """As namespace/name, if `url` is that of a Service."""
    headers: NotRequired[list[str]]
    sign_in: NotRequired[str]


class Rate(TypedDict):
    count: int
    seconds: int
    burst: int


class CrossOrigin(TypedDict):
    origins: list[str]
    methods: list[str]
    headers: list[str]
    expose_headers: list[str]
    credentials: bool
    max_age: int


class Address(TypedDict):
    host: str
    port: int


class Redirect(TypedDict):
    url: str
    permanent: bool
    keep_path: bool


class PathKeys(TypedDict):
    path: str
    match: NotRequired[Literal["exact", "regex"]]
    """Absent for a prefix."""
    ignore_case: NotRequired[bool]


class GuardedPath(PathKeys):
    host: NotRequired[str]
    """Absent for the route's own."""


class Behaviour(PathKeys, total=False):
    """A key is absent unless the route has that behaviour."""

    redirect: bool
    """Plain HTTP is redirected to HTTPS."""
    allow: list[str]
    basic_auth: Login
    forward_auth: AuthServer
    client_ca: SecretKey
    rate_limit: Rate
    unguarded: bool
    """The code says that the route may lack the guards of a shorter path."""
    guarded_paths: list[GuardedPath]
    """The paths that another route takes from this one and guards. This route never serves them."""
    cors: CrossOrigin
    strip_prefix: bool
    rewrite: str
    request_headers: dict[str, str | None]
    response_headers: dict[str, str | None]
    max_body_size: int
    timeout: int
    protocol: Protocol
    backend_ca: SecretKey
    backend_name: str
    sticky: bool
    split: list[Target]
    external: Address
    passthrough: bool
    redirect_to: Redirect
    middlewares: list[str]
    """The Traefik middlewares that the code names in `annotations=`."""


def annotation(behaviour: Behaviour) -> dict[str, str]:
    return {ANNOTATION: json.dumps(behaviour, sort_keys=True)}


def behaviour_in(annotations: Mapping[str, Any] | None) -> Behaviour | None:
    """Returns None for an Ingress that has no such annotation. Raises ValueError if someone has broken it."""
    if not annotations or ANNOTATION not in annotations:
        return None
    behaviour: Behaviour = json.loads(annotations[ANNOTATION])
    if not isinstance(behaviour, dict) or not isinstance(behaviour.get("path"), str):
        raise ValueError(f"the annotation {ANNOTATION} has no path")
    return behaviour


def access_guards(behaviour: Behaviour) -> set[str]:
    """The arguments of `publish` with which the route decides who gets in."""
    arguments = {"allow": "allow", "basic_auth": "auth", "forward_auth": "auth", "client_ca": "client_ca"}
    return {argument for key, argument in arguments.items() if key in behaviour}


def may_be_guarded(behaviour: Behaviour) -> bool:
    """Also true for a route with a middleware of the user's, which may be a guard."""
    return bool(access_guards(behaviour)) or "middlewares" in behaviour


def secrets_of(behaviour: Behaviour) -> dict[str, SecretKey]:
    """The Secrets that the route reads, by the argument of `publish` that names each."""
    found = {
        "auth": behaviour["basic_auth"]["secret"] if "basic_auth" in behaviour else None,
        "client_ca": behaviour.get("client_ca"),
        "backend_ca": behaviour.get("backend_ca"),
    }
    return {argument: secret for argument, secret in found.items() if secret}
