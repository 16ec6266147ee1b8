"""Says how the files of a Traefik controller change, in the words of its arguments."""

from collections.abc import Iterator

from constructs_lib.routing import traefik
from gatehouse.review.change import Change
from gatehouse.review.clauses import Clause, routine
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.edge.addresses import Addresses
from gatehouse.review.edge.controller import DYNAMIC, ROUTER_SETTINGS, STATIC, STATUS
from gatehouse.review.readers.controller_words import (
    FORWARDED_FOR,
    LOG,
    METRICS,
    PROXY_PROTOCOL,
    default_tls,
    proxies,
    take_usual,
)

_TOLD_BY = {"forwardedHeaders": FORWARDED_FOR, "proxyProtocol": PROXY_PROTOCOL}
_ENTRY_POINTS = (*STATIC, "entryPoints")


def compare(change: Change) -> Iterator[Clause]:
    yield from default_tls(*change.take(*ROUTER_SETTINGS, "default_tls"))
    yield from _trusted(change)
    logs = take_usual(change, {"format": "common"}, *STATIC, "accessLog")
    yield from LOG.compare(*(side is not None for side in logs))
    _take_middleware_checks(change)
    _take_classes_endpoint(change)
    if change.created:
        return
    yield from _status(change)
    metrics = take_usual(change, {"entryPoint": traefik.PROBE}, *STATIC, "metrics", "prometheus")
    if {"entryPoint": traefik.PROBE} in metrics:
        yield from METRICS.compare(*(side is not None for side in metrics))
    paths = [(*_ENTRY_POINTS, name, "transport", "respondingTimeouts") for name in (traefik.HTTP, traefik.HTTPS)]
    if all(change.get(*path) == (None, {"readTimeout": "3600s"}) for path in paths):
        for path in paths:
            change.take(*path)
        yield routine("gives a request an hour to arrive, and not a minute")


def _status(change: Change) -> Iterator[Clause]:
    old, new = (_as_status(change, side) for side in change.get(*STATIC, *STATUS))
    if old and new and old != new:
        change.take(*STATIC, *STATUS)
        yield routine(f"gives {new} as the address of its Ingresses, in place of {old}")


def _as_status(change: Change, setting: object) -> str | None:
    """None for a setting that Gatehouse does not write."""
    match list(mapping(setting).items()):
        case []:
            return "nothing"
        case [("ip" | "hostname", address)]:
            return str(address)
        case [("publishedService", service)] if service == change.subject:
            return "its load balancer"
    return None


def _trusted(change: Change) -> Iterator[Clause]:
    for key, way in _TOLD_BY.items():
        lists = change.get(*_ENTRY_POINTS, traefik.HTTP, key, "trustedIPs")
        old, new = (Addresses.parse(items(side)) for side in lists)
        if old is None or new is None or old == new:
            continue
        yield from proxies(way, old, new)
        for name in {name for side in change.get(*_ENTRY_POINTS) for name in mapping(side)}:
            points = change.get(*_ENTRY_POINTS, name)
            if all(not point or at(point, key, "trustedIPs") == web for point, web in zip(points, lists, strict=True)):
                change.take(*_ENTRY_POINTS, name, key, "trustedIPs")
    forwarded = change.get(*_ENTRY_POINTS, traefik.HTTP, "forwardedHeaders", "trustedIPs")
    if [side or [] for side in change.get(*ROUTER_SETTINGS, "trusted_proxies")] == [side or [] for side in forwarded]:
        change.take(*ROUTER_SETTINGS, "trusted_proxies")


def _take_classes_endpoint(change: Change) -> None:
    """Traefik asks the router in its own pod for its class. What that is for shows on the IngressClass."""
    endpoint, port = (*STATIC, "providers", "kubernetesIngress", "endpoint"), (*ROUTER_SETTINGS, "classes_port")
    if list(change.get(*endpoint)) == [each and traefik.classes_endpoint(each) for each in change.get(*port)]:
        change.take(*endpoint)
        change.take(*port)


def _take_middleware_checks(change: Change) -> None:
    """Each middleware from `values` comes with a router that no client reaches, which makes Traefik build it."""
    unreached = {"entryPoints": [traefik.PROBE], "rule": "ClientIP(`255.255.255.255`)", "service": "noop@internal"}
    for name in {name for side in change.get(*DYNAMIC, "http", "middlewares") for name in mapping(side)}:
        take_usual(
            change, {**unreached, "middlewares": [name]}, *DYNAMIC, "http", "routers", f"{name}-middleware-check"
        )
