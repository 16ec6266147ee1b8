"""Recognises Gatehouse's helper objects, which serve no client and only make a deploy safe."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from constructs_lib.contract import GUARD_NAME, HELPER_LABEL, TRAEFIK_PROBE, TRAEFIK_ROUTER, WAIT_ACCOUNT, Helper
from constructs_lib.headscale.reloader import names as reloader
from gatehouse.review.backups import is_schedule
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at
from gatehouse.review.model import Finding, Level
from gatehouse.review.pod_template import TEMPLATE, containers

# Gatehouse 0.1.0 wrote no label, so its helpers are known by these names instead.
_NAMES = {Helper.DRAIN: "*-drain", Helper.WAIT: "until-*", Helper.GUARD: GUARD_NAME, Helper.PROBE: "*-probe"}
_LABEL = ("metadata", "labels", HELPER_LABEL)
_HOOK = ("metadata", "annotations", "helm.sh/hook")
WAITS_AGAIN = "a deploy that removes a headscale user now waits for the key to expire on a second try too"


def read(changes: Changes) -> Iterator[Finding]:
    for change in changes.all:
        if change.edited and at(change.before, *_LABEL) is None and at(change.after, *_LABEL) and helper_of(change):
            change.take(*_LABEL)
            yield Finding(Level.ROUTINE, "", f"Gatehouse's helper objects get the label {HELPER_LABEL}")
        if (
            change.edited
            and [*change.get(*_HOOK)] == ["post-delete", "pre-delete"]
            and helper_of(change) is Helper.WAIT
        ):
            change.take(*_HOOK)
            yield Finding(Level.ROUTINE, "", WAITS_AGAIN)


def helper_of(change: Change) -> Helper | None:
    """Returns the kind of helper that an object is, if it is the same kind before and after the change."""
    found = {_helper(change, body) for body in (change.before, change.after) if body is not None}
    return found.pop() if len(found) == 1 else None


def workloads(changes: Changes) -> list[Change]:
    return [change for change in changes.of(*TEMPLATE) if not helper_of(change) and not _takes_backups(change)]


def _takes_backups(change: Change) -> bool:
    return all(is_schedule(change.kind, body) for body in (change.before, change.after) if body is not None)


def _helper(change: Change, body: Any) -> Helper | None:
    """Anyone can write a label, so the content must agree with it."""
    if (helper := _with_this_content(change, body)) is None:
        return None
    label = at(body, *_LABEL)
    return helper if label == helper or (label is None and fnmatchcase(change.name, _NAMES[helper])) else None


def _with_this_content(change: Change, body: Any) -> Helper | None:
    annotations, spec = at(body, "metadata", "annotations"), at(body, "spec")
    match change.kind, containers(body):
        case "Pod", [main] if at(annotations, "helm.sh/hook") and _is_unprivileged(main):
            account, command = at(spec, "serviceAccountName"), main.get("command")
            if at(main, "lifecycle", "postStart", "sleep") and not (account or command or at(spec, "volumes")):
                return Helper.DRAIN
            if account == WAIT_ACCOUNT and command == ["python3", "-B", "-m", "reconciler.wait"]:
                return Helper.WAIT
            if str(account).endswith(reloader.SUFFIX) and command == reloader.WAIT_COMMAND:
                return Helper.WAIT
        case "Ingress", _ if at(annotations, f"{TRAEFIK_ROUTER}.entrypoints") == TRAEFIK_PROBE:
            return Helper.PROBE
        case "Service", _ if at(spec, "clusterIP") == "None" and not at(spec, "selector"):
            return Helper.PROBE
        case "Secret", _ if change.name == GUARD_NAME:
            return Helper.GUARD
    return None


def _is_unprivileged(container: Any) -> bool:
    security = at(container, "securityContext")
    return at(security, "allowPrivilegeEscalation") is False and at(security, "capabilities", "drop") == ["ALL"]
