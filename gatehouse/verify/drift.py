"""Finds objects that are no longer as Helm released them. Terraform's plan does not see that."""

import json
import re
import shlex
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from constructs_lib.kube.quantity import amount
from gatehouse.review.change import Changes
from gatehouse.review.documents import at, from_yaml, items, mapping
from gatehouse.review.judge import read, scrubber, tidied
from gatehouse.review.model import Body, Finding, Level
from gatehouse.review.objects import is_object, item_of
from gatehouse.review.secrets import from_base64
from gatehouse.verify.live import LiveCluster

_NOT_DRIFT = ("kubectl.kubernetes.io/last-applied-configuration", "kubectl.kubernetes.io/restartedAt")
_QUANTITIES = {"requests", "limits", "sizeLimit", "capacity", "hard"}
_ZERO_IS_UNSET = re.compile(
    r"host(Network|PID|IPC|Port)|readOnly|stdin(Once)?|tty|paused|nodePort|publishNotReadyAddresses|nullable|uniqueItems"
    r"|(initialDelay|minReady)Seconds|deprecated|preserveUnknownFields|exclusiveM\w+|x-kubernetes-[-\w]+"
)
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
        return list(filter(None, pool.map(lambda release: _drift(live, *release), releases)))


def _drift(live: LiveCluster, namespace: str, name: str) -> Drift | None:
    if (release := live.release(namespace, name)) is None:
        return None  # the plan shows that
    if (status := release["info"]["status"]).startswith("pending") or status == "uninstalling":
        return _stuck(live, namespace, name, status)
    texts = release.get("manifest", "").split("\n---")
    released = [
        _comparable(body) for text in texts for body in from_yaml(_without_comments(text)) or () if is_object(body)
    ]
    before = [item_of(body, namespace, "") for body in released]
    found = {item_of(body, namespace, "").key: _comparable(body) for body in live.objects(namespace, released)}
    after, missing, added = [], [], False
    for wanted, item in zip(released, before, strict=True):
        if (body := found.get(item.key)) is None:
            missing.append(item)
            continue
        entries = items(at(body, "metadata", "managedFields"))
        by_hand = [entry.get("fieldsV1") for entry in entries if str(entry.get("manager")).startswith("kubectl")]
        seen = _projected(body, wanted, by_hand)
        added |= _has_more(seen, wanted)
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
    flags = [*["--wait"] * wait, "--no-hooks", *["--force"] * force]
    command = ["rollback", "-n", namespace, name, str(release["version"]), *flags]
    with live.reader() as cluster:
        repair = f"helm {shlex.join([*cluster.helm_flags, *command])}"
    left = "then remove what was added, with kubectl edit" if added and not force else ""
    findings = tidied([*gone, *edits], scrubber([*before, *after]))
    return Drift(f"{namespace}/{name}", findings, command, repair, by_hand=left)


def _stuck(live: LiveCluster, namespace: str, name: str, status: str) -> Drift:
    """Rolls back or uninstalls. Only deleting Helm's pending record would leave half-applied objects in place."""
    history = json.loads(live.helm("history", "-n", namespace, name, "-o", "json"))
    good = [each["revision"] for each in history if each["status"] in ("deployed", "superseded")]
    if status in ("pending-install", "uninstalling") or len(history) == 1:
        command = ["uninstall", name, "--wait"]
    else:  # with no wait, as the revision before may never have been ready either
        command = ["rollback", name, str(good[-1] if good else history[-2]["revision"]), "--no-hooks"]
    finding = Finding(Level.CHECK, f"{namespace}/{name}", f"is {status}, as a deploy is running or was killed")
    return Drift(f"{namespace}/{name}", [finding], [*command, "-n", namespace], "gatehouse repair", "is stuck")


def _without_comments(text: str) -> str:
    """Removes Helm's `# Source:` line. The bundled chart's objects are then JSON, which is much quicker to parse."""
    return text.strip().removeprefix("---\n").split("\n", 1)[-1] if text.lstrip("-\n").startswith("# Source:") else text


def _comparable(body: Body) -> Body:
    if body["kind"] != "Secret":
        return body
    values = {key: from_base64(text) or text for key, text in mapping(body.get("data")).items()}
    rest = {field: value for field, value in body.items() if field != "stringData"}
    return {**rest, "data": {**values, **mapping(body.get("stringData"))}}


def _projected(live: Any, wanted: Any, by_hand: list[Any], path: tuple[str, ...] = ()) -> Any:
    """Returns `live` with only the fields that Helm or kubectl set, so without defaults and controllers' fields."""
    if isinstance(live, list):
        return list(_projected_items(live, items(wanted), by_hand, path))
    if not isinstance(live, dict):
        same_amount = _QUANTITIES & {*path[-2:]} and amount(live) is not None and amount(live) == amount(str(wanted))
        return wanted if same_amount else live
    released = mapping(wanted)
    result = {key: value for key, value in released.items() if key not in live and _is_dropped(key, value)}
    for key, value in live.items():
        inner = [fields[f"f:{key}"] for fields in by_hand if f"f:{key}" in mapping(fields)]
        if key in released:
            result[key] = _projected(value, released[key], inner, (*path, key))
        elif inner and key not in _NOT_DRIFT and (*path, key) != ("status",):
            added = _projected(value, None, inner, (*path, key)) if any(inner) else value
            result |= {} if added == {} else {key: added}
    return result


def _is_dropped(key: str, value: Any) -> bool:
    """True if the API server drops this field, because its value means the same as leaving it out."""
    return key == "namespace" or (not value and (not isinstance(value, int) or bool(_ZERO_IS_UNSET.fullmatch(key))))


def _projected_items(live: list[Any], wanted: list[Any], by_hand: list[Any], path: tuple[str, ...]) -> Iterator[Any]:
    named = {item["name"]: item for item in wanted if isinstance(at(item, "name"), str)}
    for index, item in enumerate(live):
        match = named.get(at(item, "name")) if len(named) == len(wanted) else next(iter(wanted[index:]), None)
        inner = [
            own
            for fields in by_hand
            for key, own in mapping(fields).items()
            if key.startswith("k:") and json.loads(key[2:]).items() <= mapping(item).items()
        ]
        yield item if match is None else _projected(item, match, inner, path)


def _has_more(seen: Any, wanted: Any) -> bool:
    if isinstance(seen, dict):
        return any(key not in mapping(wanted) or _has_more(value, wanted[key]) for key, value in seen.items())
    if isinstance(seen, list):
        return len(seen) > len(items(wanted)) or any(map(_has_more, seen, items(wanted)))
    return False
