"""Blocks the changes that make a cloud delete a load balancer whose clients still need it."""

from collections.abc import Iterator
from typing import Any

from constructs_lib.kube.adoption_rules import MANAGED
from constructs_lib.kube.load_balancers import AWS, AWS_TCP_UDP
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, mapping
from gatehouse.review.exposure.balancers import MOVES_INSIDE, OUR_SERVICES
from gatehouse.review.fields import arrow
from gatehouse.review.model import UNKNOWN, Finding, Level

(_MARK,) = MANAGED
MARKED = (
    f"Services get the annotation {_MARK}, so that later deploys leave the annotations of others alone; "
    "this deploy clears those on a Service that has none of ours, unless you add it by hand first"
)
CLEARED = "this deploy clears any annotation that was put on its load balancer's Service by hand"
_ANNOTATIONS = ("metadata", "annotations")
_CLASS = ("spec", "loadBalancerClass")
_REMADE = "its load balancer is deleted and made again"
_COST = "Clients get no answer until the new one is ready and their DNS has its address, which will be another."
_INSTEAD = "To lose no request, deploy a second one beside it, move the clients, and remove this one later."
_SIDES = {True: "internal", False: "external, and open to the internet"}
_SCHEME, _INTERNAL = f"{AWS}scheme", f"{AWS}internal"
_GKE_TYPES = ("networking.gke.io/load-balancer-type", "cloud.google.com/load-balancer-type")
_GKE_TIER = "cloud.google.com/network-tier"
# The annotations that pick an address. One that is taken away leaves MetalLB's as it is, and not GKE's.
_METALLB = [
    f"metallb.{domain}/{key}" for domain in ("io", "universe.tf") for key in ("loadBalancerIPs", "address-pool")
]
_GKE_ADDRESSES = "networking.gke.io/load-balancer-ip-addresses"


def is_balanced(service: Any) -> bool:
    return bool(at(service, "spec", "type") == "LoadBalancer")


def loses_its_load_balancer(change: Change) -> bool:
    """True if this reader reports the change of the Service's type."""
    return change.edited and is_balanced(change.before) and not is_balanced(change.after)


def read(changes: Changes) -> Iterator[Finding]:
    services = changes.of("Service")
    if any(each.edited and _gets_the_mark(each) for each in services):
        yield Finding(Level.ROUTINE, "", MARKED)
    for change in services:
        if _gets_the_mark(change):
            change.take(*_ANNOTATIONS, _MARK)
            if change.edited and is_balanced(change.before) and not at(change.before, *_ANNOTATIONS):
                keep = f"kubectl annotate -n {change.namespace} service {change.name} {_MARK}={MANAGED[_MARK]}"
                yield change.say(Level.CHECK, CLEARED, [f"To keep them, first run: {keep}"])
        if loses_its_load_balancer(change):
            change.take(*_CLASS)
            kind = at(change.after, "spec", "type") or "ClusterIP"
            text = f"its load balancer is deleted, and its address is given up, as the Service becomes a {kind}"
            yield change.say(Level.BLOCKED, text, ["Move its clients first. A revert gets a new load balancer."])
        elif change.edited and is_balanced(change.before):
            yield from _kept(change)
        elif change.edited and is_balanced(change.after):
            yield from _gained(change)
        elif change.destroyed and is_balanced(change.before):
            for heir in (each for each in services if _takes_the_place_of(change, each)):
                yield _remade(change, f"the Service is renamed to {heir.name}")


def _gets_the_mark(change: Change) -> bool:
    return change.get(*_ANNOTATIONS, _MARK) == (None, MANAGED[_MARK])


def _takes_the_place_of(old: Change, new: Change) -> bool:
    selector = at(old.before, "spec", "selector")
    same_pods = selector and new.namespace == old.namespace and selector == at(new.after, "spec", "selector")
    return new.created and is_balanced(new.after) and bool(same_pods)


def _remade(change: Change, reason: str, *details: str) -> Finding:
    """The text has no old value, which only a live review knows, so that one accepted line serves every review."""
    return change.say(Level.BLOCKED, f"{_REMADE}, because {reason}", [*details, _COST, _INSTEAD])


def _gained(change: Change) -> Iterator[Finding]:
    if (name := change.take(*_CLASS)[1]) and not change.address.startswith("helm_release."):
        change.reported = True
        yield change.say(Level.CHECK, f"Service is replaced to get the class {name}, and serves nothing meanwhile")
    elif name:
        yield change.say(Level.CHECK, f"its load balancer has the class {name}")


def _kept(change: Change) -> Iterator[Finding]:
    found = list(_replacements(change))
    change.reported |= bool(found)
    yield from found
    yield from _aws(change)
    yield from _gke(change)
    for key in (*_METALLB, _GKE_ADDRESSES):
        old, new = change.get(*_ANNOTATIONS, key)
        if old != new and (new or key == _GKE_ADDRESSES):
            change.take(*_ANNOTATIONS, key)
            text = f"its load balancer gives up its address, because {key} {f'becomes {new}' if new else 'is removed'}"
            was = f"It was {old}." if old else "If its address agrees with that already, nothing changes."
            yield change.say(Level.BLOCKED, text, [was, _INSTEAD])
    for key in MOVES_INSIDE:
        old, new = (str(side).lower() == "true" for side in change.get(*_ANNOTATIONS, key))
        if old != new:
            change.take(*_ANNOTATIONS, key)
            text = f"its load balancer gives up its address, because it becomes {_SIDES[new]}"
            yield change.say(Level.BLOCKED, text, [_INSTEAD])


def _replacements(change: Change) -> Iterator[Finding]:
    old, new = change.take(*_CLASS)
    old_ip, new_ip = change.get("spec", "clusterIP")
    if old != new and change.address.startswith("helm_release.") and not change.replaced:
        text = f"the class of its load balancer {f'becomes {new}' if new else 'is removed'}, which Kubernetes refuses"
        yield change.say(Level.BLOCKED, text, ["Helm cannot replace a Service, so the deploy would fail.", _INSTEAD])
    elif new and old != new:
        was = (
            f"It was {old}." if old else "If the cluster gave it that very class, nothing changes; a live review tells."
        )
        yield _remade(change, f"its class becomes {new}", was)
    elif new_ip and old_ip != new_ip and not str(new_ip).startswith(UNKNOWN):
        yield _remade(change, f"its cluster IP becomes {new_ip}")
    elif old and not new and not change.address.startswith(OUR_SERVICES):
        keep = f'To keep it, set the class {old}, or add "spec[0].load_balancer_class" to ignore_changes.'
        yield _remade(change, "the code does not have its class", keep)
    elif change.replaced:
        untaint = f"If an earlier deploy gave up waiting for it, `terraform untaint {change.address}` keeps it."
        yield _remade(change, "Terraform replaces the Service", untaint)
    elif old and not new:
        yield change.say(Level.ROUTINE, f"its load balancer keeps the class {old}, which the code no longer names")


def _annotations(change: Change) -> list[dict[str, Any]]:
    return [mapping(side) for side in change.get(*_ANNOTATIONS)]


def _aws(change: Change) -> Iterator[Finding]:
    """AWS's controller replaces a load balancer whose scheme differs, and keeps the scheme if none is given."""
    old, new = map(_scheme, _annotations(change))
    if new and old != new:
        for key in (_SCHEME, _INTERNAL):
            change.take(*_ANNOTATIONS, key)
        was = f"It was {old}." if old else "If that is its scheme already, nothing changes. The default is internal."
        yield _remade(change, f"its scheme becomes {new}", was)
    old, new = change.get(*_ANNOTATIONS, f"{AWS}type")
    if old != new:
        change.take(*_ANNOTATIONS, f"{AWS}type")
        text = f"{AWS}type {arrow(old, new)}, which AWS cannot change on a Service that exists"
        yield change.say(Level.BLOCKED, text, ["A load balancer may be left behind, or become public.", _INSTEAD])
    if change.get(*_ANNOTATIONS, AWS_TCP_UDP) in ((None, "true"), ("true", None)):
        if change.take(*_ANNOTATIONS, AWS_TCP_UDP)[1]:
            yield change.say(Level.ROUTINE, "tells AWS, if it runs there, to carry TCP and UDP on one port")
        else:
            yield change.say(Level.ROUTINE, "no longer tells AWS to carry TCP and UDP on one port")


def _scheme(annotations: dict[str, Any]) -> str | None:
    if _SCHEME in annotations or _INTERNAL not in annotations:
        return annotations.get(_SCHEME)
    return "internet-facing" if str(annotations[_INTERNAL]).lower() in ("false", "f", "0") else "internal"


def _gke(change: Change) -> Iterator[Finding]:
    sides = _annotations(change)
    old, new = (str(side.get(_GKE_TYPES[0], side.get(_GKE_TYPES[1]))).lower() == "internal" for side in sides)
    if old != new and not any(at(side, *_CLASS) for side in (change.before, change.after)):  # a class overrules it
        for key in _GKE_TYPES:
            change.take(*_ANNOTATIONS, key)
        yield _remade(change, f"it becomes {_SIDES[new]}")
    before, after = (side.get(_GKE_TIER, "Premium") for side in sides)
    if before != after:
        change.take(*_ANNOTATIONS, _GKE_TIER)
        yield _remade(change, f"its network tier becomes {after}")
