"""Reports Services and their ports."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from constructs_lib.contract import PORT_ANNOTATION
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.edge.controller import NGINX_CONFIG
from gatehouse.review.fields import arrow, differences
from gatehouse.review.model import AT_APPLY, REACH, UNKNOWN, Body, Finding, Level
from gatehouse.review.objects import RELEASE
from gatehouse.review.readers.load_balancers import is_balanced, loses_its_load_balancer


def is_public(service: Any) -> bool:
    return at(service, "spec", "type") in ("NodePort", "LoadBalancer") or bool(at(service, "spec", "externalIPs"))


def read(changes: Changes) -> Iterator[Finding]:
    reported: set[tuple[str, str]] = set()
    for change in changes.of("Service"):
        before, after = _ports(change, change.old), _ports(change, change.new)
        if change.edited:
            yield from _address(change, after or {})
        if before is not None and after is not None:
            moved = (key for key in {*before, *after} if at(before, key, "leads to") != at(after, key, "leads to"))
            reported |= {(change.subject, key) for key in moved}
            yield from _service(change, before, after)
    for change in changes.of(RELEASE):  # the ingress-nginx chart lists exposed ports in its values
        for protocol in ("tcp", "udp"):
            listed = {port for side in change.get("values", protocol) for port in mapping(side) if port.isdigit()}
            for port in sorted(listed) if not change.removed else ():
                (old, new), label = change.take("values", protocol, port), f"{port}/{protocol.upper()}"
                if protocol == "tcp":  # a controller that takes the PROXY protocol does so on each TCP port
                    told = change.get(*NGINX_CONFIG, "use-proxy-protocol")
                    old, new = (
                        each.removesuffix(":PROXY") if on == "true" and isinstance(each, str) else each
                        for each, on in zip((old, new), told, strict=True)
                    )
                if old != new and (change.subject, label) not in reported:
                    yield _stream(change, Level.CHECK, label, old, new)


def _stream(change: Change, level: Level, label: str, old: Any, new: Any, extra: str = "") -> Finding:
    text = (
        f"{label} leads {arrow(old, new)}" if old and new else f"{'opens' if new else 'closes'} {label} to {new or old}"
    )
    found = replace(change.say(level, text + extra), path=(label, change.subject, str(new)) if new else ())
    return _opening(found, [label] if new else [])


def _opening(finding: Finding, labels: Iterable[str]) -> Finding:
    """Marks a finding as the one that says who can now reach these ports."""
    return replace(finding, about=tuple(f"{REACH} {label}" for label in labels if finding.level is Level.CHECK))


def _ports(change: Change, body: Body) -> dict[str, Body] | None:
    """Returns a Service's ports by number and protocol. A controller's annotations say where each one leads."""
    listed = at(body, "spec", "ports") or []
    ports = {f"{at(p, 'port')}/{at(p, 'protocol') or 'TCP'}": dict(p) for p in items(listed) if isinstance(p, dict)}
    if not isinstance(listed, list) or len(ports) != len(listed):
        return None
    annotations = mapping(at(body, "metadata", "annotations"))
    for port in ports.values():
        annotation = f"{PORT_ANNOTATION}{port.get('name')}"
        port["leads to"] = annotations.get(annotation)
        change.explain(annotations, annotation)
        port.pop("port", None)
        port.pop("protocol", None)
    return ports


def _service(change: Change, old: dict[str, Body], new: dict[str, Body]) -> Iterator[Finding]:
    public = is_public(change.after or change.before)
    level = Level.CHECK if public else Level.ROUTINE
    change.take("spec", "ports")
    plain = [label for label, port in (new or old).items() if not port["leads to"]]
    if not change.edited and plain and public:
        change.reported = True
        kind = at(change.after or change.before, "spec", "type")
        text = f"{'opens' if change.created else 'closes'} {', '.join(plain)} as a {kind} Service"
        yield _opening(change.say(level, text), plain if change.created else [])
    for label in {**old, **new}:
        before, after = old.get(label), new.get(label)
        node_port = at(after or before, "nodePort")
        extra = f" (node port {node_port})" if node_port and not label.startswith(f"{node_port}/") else ""
        if before is not None and after is not None:
            yield from _port(change, level, label, before, after)
        elif at(before or after, "leads to"):
            yield _stream(change, level, label, at(before, "leads to"), at(after, "leads to"), extra)
        elif change.edited:
            found = change.say(level if after else Level.CHECK, f"{'opens' if after else 'closes'} {label}{extra}")
            yield _opening(found, [label] if after else [])


def _port(change: Change, level: Level, label: str, old: Body, new: Body) -> Iterator[Finding]:
    targets = old.pop("leads to"), new.pop("leads to")
    if targets[0] != targets[1]:
        yield _stream(change, level, label, *targets)
    for difference in differences(old, new):
        if not (change.replaced and difference.new == AT_APPLY):
            moves = difference.path == "nodePort" and difference.old is not None
            yield change.say(Level.CHECK if moves else Level.ROUTINE, f"port {label}: {'; '.join(difference.lines())}")


def _address(change: Change, ports: Iterable[str]) -> Iterator[Finding]:
    old, new = (kind or "ClusterIP" for kind in change.take("spec", "type"))
    if old != new and not loses_its_load_balancer(change):
        opened = ", which makes its ports public" if is_public(change.after) and not is_public(change.before) else ""
        found = change.say(Level.CHECK, f"Service type {arrow(old, new)}{opened}")
        yield _opening(found, ports if is_public(change.after) else [])
    old, new = change.get("spec", "clusterIP")
    if new is not None and not str(new).startswith(UNKNOWN) and old != new:
        change.take("spec", "clusterIP")
        change.take("spec", "clusterIPs")
        change.reported = True
        if not is_balanced(change.before):  # the reader of load balancers blocks that
            yield change.say(Level.CHECK, f"Service is replaced for the cluster IP {new}, and serves nothing meanwhile")
