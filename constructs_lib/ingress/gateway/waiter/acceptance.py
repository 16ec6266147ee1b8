"""Reads from an object's status whether its gateway has accepted it. The hook and `gatehouse verify` both use this."""

from collections.abc import Iterator
from typing import Any, NamedTuple

Object = dict[str, Any]

API_VERSION = "gateway.networking.k8s.io/v1"
POLICY = "BackendTLSPolicy"
ROUTE_KINDS = ("HTTPRoute", "GRPCRoute", "TLSRoute")
PLURALS = {**{kind: f"{kind.lower()}s" for kind in ROUTE_KINDS}, POLICY: "backendtlspolicies"}
# Acceptance says nothing of these arguments. Traefik 3.7.1 accepts both, answers 500 for one and ignores the other.
FEATURES = {"cors": "HTTPRouteCORS", "timeout": "HTTPRouteRequestTimeout"}

_FIXES = {
    "NotAllowedByListeners": "ask its owner to add this namespace and kind to the listener's allowedRoutes",
    "NoMatchingListenerHostname": "the listener is for other hosts, so name another, or ask its owner for one",
    "NoMatchingParent": "check that the Gateway has a listener of that name, and that the listener is ready",
    "BackendNotFound": "check the Service and its port, and deploy it first",
    "UnsupportedProtocol": "check the protocol and appProtocol of the Service's port",
    "UnsupportedValue": "this gateway lacks something that the route asks for",
    "IncompatibleFilters": "this gateway cannot combine what the route asks for",
}


class Objection(NamedTuple):
    text: str
    refused: bool
    """False while the gateway has not decided."""


def objections(body: Object) -> list[Objection]:
    """Empty if every listener that the object names has accepted it as it is now, and has found its backends."""
    status, generation = body.get("status") or {}, body["metadata"].get("generation")
    if body["kind"] == POLICY:
        if not (ancestors := status.get("ancestors")):
            return [Objection("no gateway has reported on it; check that this one supports BackendTLSPolicy", False)]
        found = (each for entry in ancestors for each in _of_conditions("the gateway", entry, generation))
    else:
        found = (each for parent in body["spec"].get("parentRefs", ()) for each in _of_parent(body, parent))
    return list(dict.fromkeys(found))


def _of_parent(route: Object, parent: Object) -> Iterator[Objection]:
    def key(reference: Object) -> tuple[str, str, str]:
        namespace = reference.get("namespace") or route["metadata"]["namespace"]
        return namespace, reference["name"], reference.get("sectionName", "")

    who = "the listener {2!r} of the Gateway {0}/{1}".format(*key(parent))
    entries = [each for each in (route.get("status") or {}).get("parents", ()) if key(each["parentRef"]) == key(parent)]
    if not entries:
        yield Objection(f"{who} has not reported on it; check that both exist, and that its controller runs", False)
    for entry in entries:
        yield from _of_conditions(who, entry, route["metadata"].get("generation"))


def _of_conditions(who: str, entry: Object, generation: int | None) -> Iterator[Objection]:
    conditions = {each["type"]: each for each in entry.get("conditions", ())}
    if (accepted := conditions.get("Accepted")) is None:
        yield Objection(f"{who} has not decided on it", False)
        return
    if (seen := accepted.get("observedGeneration", generation)) != generation:
        yield Objection(
            f"{who} has seen generation {seen}, and not yet {generation}; check that its controller runs", False
        )
        return
    if accepted.get("reason") == "Conflicted":  # an older policy for that port applies, as it does during a move
        return
    for kind, wanted, verb in (
        ("Accepted", "True", "has not accepted it"),
        ("ResolvedRefs", "True", "cannot use what it refers to"),
        ("PartiallyInvalid", "False", "has dropped a part of it"),
    ):
        if (condition := conditions.get(kind)) and condition["status"] != wanted:
            reason, message = condition.get("reason", ""), condition.get("message", "")[:300]
            said = f"{reason}: {message}" if message else reason
            fix = f"; {_FIXES[reason]}" if reason in _FIXES else ""
            yield Objection(f"{who} {verb} ({said}){fix}", condition["status"] != "Unknown" and reason != "Pending")
            return
