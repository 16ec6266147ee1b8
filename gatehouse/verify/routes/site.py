"""What a visit needs to know about the controller that it asks."""

import ssl
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from constructs_lib.contract import TRAEFIK, DeclaredRoute
from gatehouse.verify.live import Address
from gatehouse.verify.routes.source import Source


@dataclass(frozen=True, kw_only=True)
class Site:
    addresses: Mapping[str, Address]
    """Where to ask, by scheme. A scheme that cannot be reached is absent."""
    routes: Sequence[DeclaredRoute]
    source: Source
    trust: Callable[[DeclaredRoute], ssl.SSLContext]
    engine: str = TRAEFIK
    node_ports: tuple[int, int] | None = None
    """Those of HTTP and HTTPS, if a redirect must lead from one to the other."""
    believed: Sequence[str] = ()
    """The peers whose X-Forwarded-For it believes."""
    ready: Mapping[str, bool] = field(default_factory=dict)
    """Whether each Service has a ready pod, by namespace/name. Empty if the cluster cannot be read."""
    for_staging: Callable[[DeclaredRoute], bool] = lambda _: False
    """Whether the code asks a staging server for a route's certificate."""
    why_closed: Callable[[DeclaredRoute], str | None] = lambda _: None
