"""Recognises Gatehouse's helper objects, which serve no client and only make a deploy safe."""

from collections.abc import Iterator
from typing import Any

from constructs_lib.contract import GUARD_NAME, HELPER_LABEL, TRAEFIK_PROBE, TRAEFIK_ROUTER, Helper
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at
from gatehouse.review.model import Finding, Level
from gatehouse.review.pod_template import TEMPLATE, containers

_KINDS = {Helper.DRAIN: ["Pod"], Helper.WAIT: ["Pod"], Helper.GUARD: ["Secret"], Helper.PROBE: ["Ingress", "Service"]}
_LABEL = ("metadata", "labels", HELPER_LABEL)


def read(changes: Changes) -> Iterator[Finding]:
    for change in changes.all:
        if change.edited and at(change.before, *_LABEL) is None and at(change.after, *_LABEL) and helper_of(change):
            change.take(*_LABEL)
            yield Finding(Level.ROUTINE, "", f"Gatehouse's helper objects get the label {HELPER_LABEL}")


def helper_of(change: Change) -> Helper | None:
    """Returns the kind of helper that an object is, if it is the same kind before and after the change."""
    found = {_helper(change, body) for body in (change.before, change.after) if body is not None}
    return found.pop() if len(found) == 1 else None


def workloads(changes: Changes) -> list[Change]:
    return [change for change in changes.of(*TEMPLATE) if not helper_of(change)]


def _helper(change: Change, body: Any) -> Helper | None:
    label = at(body, *_LABEL) or _unlabelled(change.name, body)
    return next((helper for helper, kinds in _KINDS.items() if helper == label and change.kind in kinds), None)


def _unlabelled(name: str, body: Any) -> Helper | None:
    """Gatehouse 0.1.0 wrote no label, so its helpers are recognised by their name and their content together."""
    annotations, (main, *others) = at(body, "metadata", "annotations"), containers(body) or [{}]
    if at(annotations, "helm.sh/hook") and not others and at(main, "securityContext", "capabilities", "drop"):
        if name.endswith("-drain") and at(main, "lifecycle", "postStart", "sleep") and not at(body, "spec", "volumes"):
            return Helper.DRAIN
        if name.startswith("until-") and main.get("command") == ["python3", "-B", "-m", "reconciler.wait"]:
            return Helper.WAIT
    if at(annotations, f"{TRAEFIK_ROUTER}.entrypoints") == TRAEFIK_PROBE:
        return Helper.PROBE
    if name.endswith("-probe") and at(body, "spec", "clusterIP") == "None" and not at(body, "spec", "selector"):
        return Helper.PROBE
    return Helper.GUARD if name == GUARD_NAME else None
