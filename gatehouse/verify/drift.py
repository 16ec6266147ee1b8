"""Finds objects that are no longer as Helm released them. Terraform's plan does not see that."""

import json
import shlex
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from constructs_lib.contract import CERT_MANAGER_API
from constructs_lib.ingress.gateway.waiter.acceptance import API_VERSION as GATEWAY_API
from gatehouse.review.change import Changes
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.judge import read, scrubber, tidied
from gatehouse.review.model import Finding, Level
from gatehouse.review.objects import item_of
from gatehouse.verify.live import LiveCluster
from gatehouse.verify.projection import comparable, decoded, deletes_itself, next_controller, projected
from gatehouse.verify.releases import Revision

_CANNOT_BE_REPLACED = ("PersistentVolumeClaim", "Job", "Pod")


@dataclass(frozen=True)
class Drift:
    release: str
    findings: list[Finding]
    """The changes from what was deployed to what the cluster has now."""
    command: list[str]
    """The arguments of helm that repair it."""
    repair: str
    """The repair as a command line that a person can run."""
    cause: str = "was changed outside Terraform"
    by_hand: str = ""
    """What must still be done by hand after the command."""


def find_drift(live: LiveCluster, releases: list[tuple[str, str]]) -> list[Drift]:
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda each: drift_of(live, each[0], each[1], live.revisions(*each)), releases)
        return list(filter(None, found))


def drift_of(live: LiveCluster, namespace: str, name: str, revisions: Sequence[Revision]) -> Drift | None:
    if not revisions:
        return None  # the plan shows that
    if (latest := revisions[-1]).pending or latest.status == "uninstalling":
        return _stuck(live, namespace, name, revisions)
    before, after, missing, added = [], [], [], False
    for wanted in map(comparable, latest.objects):
        item, body = item_of(wanted, namespace, ""), live.object(namespace, wanted)
        if not body and deletes_itself(wanted):
            continue
        before.append(item)
        if not body:
            missing.append(item)
            continue
        entries = items(at(body, "metadata", "managedFields"))
        by_hand = [entry.get("fieldsV1") for entry in entries if str(entry.get("manager")).startswith("kubectl")]
        seen = projected(decoded(body), wanted, by_hand)
        # A plain rollback does not read a custom resource, so only --force undoes any edit of one.
        added |= _has_more(seen, wanted) or (
            wanted.get("apiVersion") in (GATEWAY_API, CERT_MANAGER_API) and seen != wanted
        )
        after.append(item_of(seen, namespace, ""))
    gone = [
        Finding(Level.CHECK, f"{item.namespace}/{item.name}".lstrip("/"), f"{item.kind} is deleted") for item in missing
    ]
    edits = [
        found for found in read(Changes([item for item in before if item not in missing], after)) if not found.follows
    ]
    if not gone and not edits and after != before:
        edits = [Finding(Level.CHECK, f"{namespace}/{name}", "a checksum or the order of a list differs")]
    if not gone and not edits:
        return None
    # A rollback to the present revision puts back what Helm wrote. Only --force takes away what was added.
    force = added and not any(item.kind in _CANNOT_BE_REPLACED for item in before)
    wait = not any(item.kind == "PersistentVolumeClaim" for item in before)  # a claim may bind only for a pod
    flags = [*["--wait"] * wait, *_hook_flags(latest), *["--force"] * force]
    command = ["rollback", "-n", namespace, name, str(latest.number), *flags]
    with live.reader() as cluster:
        repair = f"helm {shlex.join([*cluster.helm_flags, *command])}"
    left = "then remove what was added, with kubectl edit" if added and not force else ""
    findings = tidied([*gone, *edits], scrubber([*before, *after]))
    return Drift(f"{namespace}/{name}", findings, command, repair, by_hand=left)


def _hook_flags(target: Revision | None) -> list[str]:
    """A rollback runs no hooks, unless only those can restore the revision's IngressClass."""
    return [] if target and any(map(next_controller, target.objects)) else ["--no-hooks"]


def _stuck(live: LiveCluster, namespace: str, name: str, revisions: Sequence[Revision]) -> Drift:
    """Rolls back or uninstalls. Only deleting Helm's pending record would leave half-applied objects in place."""
    status = revisions[-1].status
    history = json.loads(live.helm("history", "-n", namespace, name, "-o", "json"))
    good = [each["revision"] for each in history if each["status"] in ("deployed", "superseded")]
    if status in ("pending-install", "uninstalling") or len(history) == 1:
        command = ["uninstall", name, "--wait"]
    else:  # with no wait, as the revision before may never have been ready either
        number = good[-1] if good else history[-2]["revision"]
        target = next((each for each in revisions if each.number == number), None)
        command = ["rollback", name, str(number), *_hook_flags(target)]
    finding = Finding(Level.CHECK, f"{namespace}/{name}", f"is {status}, as a deploy is running or was killed")
    return Drift(f"{namespace}/{name}", [finding], [*command, "-n", namespace], "gatehouse repair", "is stuck")


def _has_more(seen: Any, wanted: Any) -> bool:
    if isinstance(seen, dict):
        return any(key not in mapping(wanted) or _has_more(value, wanted[key]) for key, value in seen.items())
    if isinstance(seen, list):
        return len(seen) > len(items(wanted)) or any(map(_has_more, seen, items(wanted)))
    return False
