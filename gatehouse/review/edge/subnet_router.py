"""Reads where the pods of a `SubnetRouter` lead a tailnet."""

from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_interface
from typing import Any

from constructs_lib.contract import NAME_LABEL
from constructs_lib.headscale.routers.monitor.names import APPLICATION, EXIT_ROUTES, TAILSCALE
from gatehouse.review.documents import at, items
from gatehouse.review.objects import Item

EXIT_FLAG = "--advertise-exit-node"


def is_subnet_router(body: Any) -> bool:
    """True for any of its objects, and for its pods."""
    return bool(at(body, "metadata", "labels", NAME_LABEL) == APPLICATION)


def variable(body: Any, container: str, name: str) -> dict[str, Any]:
    """Returns an entry of `env` in a router's StatefulSet, or an empty one."""
    pod = at(body, "spec", "template", "spec")
    named = (each for field in ("containers", "initContainers") for each in items(at(pod, field)))
    entries = (entry for each in named if at(each, "name") == container for entry in items(each.get("env")))
    return next((entry for entry in entries if at(entry, "name") == name), {})


def routes_of(body: Any) -> list[str]:
    return [route for route in _given(body) if route not in EXIT_ROUTES]


def is_exit_node(body: Any) -> bool:
    flags = str(variable(body, TAILSCALE, "TS_EXTRA_ARGS").get("value")).split()
    return EXIT_FLAG in flags or any(route in EXIT_ROUTES for route in _given(body))


def _given(body: Any) -> list[str]:
    return list(filter(None, str(variable(body, TAILSCALE, "TS_ROUTES").get("value") or "").split(",")))


def one_address(text: object) -> str | None:
    """Returns the address in its usual spelling, if `text` is an address, or a route to only one."""
    with suppress(ValueError):
        if (found := ip_interface(str(text))).network.num_addresses == 1:
            return str(found.ip)
    return None


def routed_addresses(objects: Iterable[Item]) -> set[str]:
    """The addresses that have a route of their own. Which Services a range holds is not known from the code."""
    routers = (item.body for item in objects if item.kind == "StatefulSet" and is_subnet_router(item.body))
    return {address for body in routers for route in routes_of(body) if (address := one_address(route))}
