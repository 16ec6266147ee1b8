"""What a controller serves, as plain values for a user's tests and other providers."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from constructs_lib.ingress.route import Route
from constructs_lib.ingress.stream import Stream
from constructs_lib.routing.behaviour import access_guards
from constructs_lib.routing.paths import Match


@dataclass(frozen=True, kw_only=True)
class ServedRoute:
    """One member of `IngressController.routes` or `Gateway.routes`.

    Args:
        host: Its host, in lower case.
        path: Its path, or the text of its regular expression.
        match: "prefix", "exact" or "regex".
        target: Where it leads: "namespace/name" of its first Service, "host:port" outside, or a redirect's URL.
        tls: Whether its host has a certificate.
        guards: Those of "allow", "auth", "client_ca" and "rate_limit" that it has, with the controller's defaults.
        behaviour: All that it does, as the annotation `gatehouse/route` of its Ingress says it.
    """

    host: str
    path: str
    match: Match
    target: str
    tls: bool
    guards: tuple[str, ...]
    behaviour: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class ServedPort:
    """One member of `IngressController.ports`.

    Args:
        port: The port that clients connect to.
        protocol: "TCP" or "UDP".
        node_port: Its node port, or None on a ClusterIP controller.
        target: Where it leads, as "namespace/name:port".
    """

    port: int
    protocol: str
    node_port: int | None
    target: str


@dataclass(frozen=True, kw_only=True)
class ServedRecord:
    """One member of `IngressController.records`.

    Args:
        name: A published host, with no final dot.
        type: "A", "AAAA" or "CNAME". It is a token if the record follows a load balancer.
        values: The controller's `addresses` of that type. If the record follows a load balancer, `list(values)` is a
            list token, with its IPv4 addresses, or else its IPv6 addresses, or else its name.
    """

    name: str
    type: str
    values: tuple[str, ...]


def route(route: Route, has_certificate: bool) -> ServedRoute:
    return ServedRoute(
        host=route.host,
        path=route.path.text,
        match=route.path.match,
        target=route.target,
        tls=has_certificate or "passthrough" in route.behaviour,
        guards=tuple(sorted(access_guards(route.behaviour) | (route.behaviour.keys() & {"rate_limit"}))),
        behaviour=copy.deepcopy({**route.behaviour, **({"redirect": True} if route.redirect else {})}),
    )


def port(stream: Stream) -> ServedPort:
    return ServedPort(port=stream.port, protocol=stream.protocol, node_port=stream.node_port, target=stream.target)
