"""Reports what a tailnet gains or loses through a `SubnetRouter`."""

from collections.abc import Iterable, Iterator, Sequence
from ipaddress import ip_network

from constructs_lib.headscale.policy_words import network
from constructs_lib.headscale.reconciler.approvals import WANTED
from constructs_lib.headscale.routers.monitor.names import CONTAINER, TAILSCALE
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, items
from gatehouse.review.edge.subnet_router import (
    EXIT_FLAG,
    is_exit_node,
    is_subnet_router,
    one_address,
    routes_of,
    variable,
)
from gatehouse.review.model import Finding, Level
from gatehouse.review.objects import Item
from gatehouse.review.readers.tailnet_access import shortened, who_reaches
from gatehouse.review.readers.tailnet_servers import access_in, files_of, router_tags, server_of


def read(changes: Changes) -> Iterator[Finding]:
    ours = [
        each for each in changes.of("StatefulSet", "Secret", "ConfigMap") if is_subnet_router(each.after or each.before)
    ]
    for change in ours:
        if change.kind == "Secret":
            if any(each.kind == "StatefulSet" and change.subject.startswith(each.subject) for each in ours):
                change.take("metadata", "annotations", WANTED)  # a copy of the routes
        elif change.kind == "ConfigMap":
            old, new = change.take("data")
            if change.edited and old != new:
                yield change.say(Level.ROUTINE, "its monitor gets another version of Gatehouse's program")
        else:
            if change.created:
                change.take("spec", "template", "spec", "hostAliases")  # its way to the relay
            yield from _routes(change, changes)
            yield from _exit_node(change)


def _routes(change: Change, changes: Changes) -> Iterator[Finding]:
    for container, name in ((TAILSCALE, "TS_ROUTES"), (CONTAINER, "ROUTES")):
        _explain(change, container, name)
    old, new = routes_of(change.old), routes_of(change.new)
    for route in (route for route in new if route not in old):
        service = _service_at(route, changes.everywhere)
        if any(_holds(wider, route) for wider in old):
            yield change.say(Level.ROUTINE, f"adds the route {route}, which it led to already")
        elif (allowed := _allowed(change, route, changes.everywhere)) == []:
            text = f"now leads the tailnet to {_in_words(route, service)}, but the policy lets nobody reach that"
            yield change.say(Level.CHECK, text)
        else:
            # For a Service of the app, the comparison of exposure says which ports and hosts that opens.
            text = f"machines on the tailnet that the policy allows can now reach {_in_words(route, service)}"
            who, more = shortened(allowed, " and ") if allowed else ("", [])
            yield change.say(Level.ROUTINE if service else Level.CHECK, text + f"; it allows {who}" * bool(who), more)
    for route in (route for route in old if route not in new and not any(_holds(wider, route) for wider in new)):
        where = _in_words(route, _service_at(route, changes.everywhere_before))
        if kept := [narrower for narrower in new if _holds(route, narrower)]:
            where = f"{route}, apart from {', '.join(kept)}"
        allowed = _allowed(change, route, changes.everywhere_before)
        who, more = shortened(allowed, " and ") if allowed else ("", [])
        used = f"; the policy let {who} reach {'that range' if kept else 'it'}" * bool(who)
        yield change.say(Level.CHECK, f"no longer leads the tailnet to {where}{used}", more)


def _allowed(change: Change, route: str, objects: Sequence[Item]) -> list[str] | None:
    """Returns None if the server's policy has no rules, or if it or the route is not known."""
    files = files_of(objects, server_of(objects, change.namespace))
    access, tag = access_in(files) if files else None, router_tags(objects).get((change.namespace, change.name))
    return who_reaches(access, route, tag) if access and access.limits and tag and network(route) else None


def _exit_node(change: Change) -> Iterator[Finding]:
    old, new = (str(variable(side, TAILSCALE, "TS_EXTRA_ARGS").get("value")) for side in (change.old, change.new))
    if old.removesuffix(f" {EXIT_FLAG}") == new.removesuffix(f" {EXIT_FLAG}"):
        _explain(change, TAILSCALE, "TS_EXTRA_ARGS")
    if is_exit_node(change.new) and not is_exit_node(change.old):
        text = "is now an exit node: machines that the policy allows can reach the internet from the cluster's address"
        yield change.say(Level.CHECK, text)
    elif is_exit_node(change.old) and not is_exit_node(change.new):
        yield change.say(Level.CHECK, "is no longer an exit node, so machines that still use it lose the internet")


def _explain(change: Change, container: str, name: str) -> None:
    entries = [variable(side, container, name) for side in (change.old, change.new)]
    if any("valueFrom" in entry for entry in entries):
        return
    for pod, entry in zip(change.get("spec", "template", "spec"), entries, strict=True):
        for each in (*items(at(pod, "containers")), *items(at(pod, "initContainers"))):
            env = items(at(each, "env"))
            change.explain(env, *(index for index, other in enumerate(env) if other is entry))


def _service_at(route: str, objects: Iterable[Item]) -> str | None:
    address = one_address(route)
    services = (item for item in objects if address and item.kind == "Service")
    found = next((item for item in services if one_address(at(item.body, "spec", "clusterIP")) == address), None)
    return f"{found.namespace}/{found.name}" if found else None


def _in_words(route: str, service: str | None) -> str:
    if address := one_address(route):
        return address + (f" (Service {service})" if service else "")
    try:
        network = ip_network(route)
    except ValueError:
        return route
    return f"every address of {route}" + f" ({network.num_addresses:,})" * (network.version == 4)


def _holds(wider: str, route: str) -> bool:
    try:
        outer, inner = ip_network(wider), ip_network(route)
    except ValueError:
        return False
    return inner.network_address in outer and inner.prefixlen >= outer.prefixlen
