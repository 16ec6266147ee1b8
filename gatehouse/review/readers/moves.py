"""Reports a workload that loses its data: it gets another claim or database, or a version that cannot read it."""

from collections.abc import Iterator
from typing import Any

from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, from_yaml, items, mapping
from gatehouse.review.exposure.mounts import to_no_claim, to_other_claim
from gatehouse.review.fields import arrow
from gatehouse.review.model import Finding, Level
from gatehouse.review.objects import Item
from gatehouse.review.pod_template import TEMPLATE, claims, containers, images
from gatehouse.review.readers.helpers import workloads
from gatehouse.review.readers.tailnet import is_headscale, version_step


def read(changes: Changes) -> Iterator[Finding]:
    pods = workloads(changes)
    created = [change for change in pods if change.created]
    for old in pods:
        if old.edited:
            yield from _claims(changes, old, old)
        elif old.removed:  # it may live on under another name
            for new in (new for new in created if _programs(new) & _programs(old)):
                yield from _claims(changes, old, new)
                yield from _renamed_headscale(changes, old, new)
    for change in changes.of("ConfigMap"):
        yield from _databases(change, _database(change.before), _database(change.after))


def _images(change: Change) -> list[str]:
    return images(change.kind, change.after or change.before)


def _programs(change: Change) -> set[str]:
    return {change.name, *(image.partition("@")[0].rsplit(":", 1)[0] for image in _images(change))}


def _claims(changes: Changes, old: Change, new: Change) -> Iterator[Finding]:
    had, has = (claims(c.kind, c.namespace, c.name, body) for c, body in ((old, old.before), (new, new.after)))
    for path, claim in had.items():
        if claim is None or claim in has.values() or (new is not old and path not in has):
            continue
        now = has.get(path) or next((other for other in has.values() if other and other not in had.values()), None)
        if now is None:
            yield to_no_claim(new.subject, path, claim)
            continue
        added = any(change.created and change.subject == now for change in changes.of("PersistentVolumeClaim"))
        own = now.endswith(f"-{new.name}-0")  # a StatefulSet makes its own
        yield to_other_claim(new.subject, path, claim, now, empty=added or own)
        for side, name in zip(old.get(*TEMPLATE[old.kind], "spec", "volumes"), (claim, now), strict=True):
            for source in (mapping(at(volume, "persistentVolumeClaim")) for volume in items(side)):
                if f"{old.namespace}/{source.get('claimName')}" == name:
                    old.explain(source, "claimName")


def _database(config_map: Any) -> str | None:
    """Returns where the headscale configuration in a ConfigMap keeps its data, if there is one."""
    for text in mapping(at(config_map, "data")).values():
        if "server_url" in str(text) and (database := at((from_yaml(text) or [None])[0], "database")):
            if at(database, "type") == "postgres":
                return f"PostgreSQL {at(database, 'postgres', 'host')}/{at(database, 'postgres', 'name')}"
            return f"SQLite {at(database, 'sqlite', 'path')}"
    return None


def _databases(change: Change, old: str | None, new: str | None) -> Iterator[Finding]:
    if old and new and old != new:
        yield change.say(Level.BLOCKED, f"its database moves from {old} to {new}, and nothing is copied")


def _mounted_database(change: Change, objects: list[Item]) -> str | None:
    volumes = items(at(change.after or change.before, *TEMPLATE[change.kind], "spec", "volumes"))
    names = {("ConfigMap", change.namespace, str(at(volume, "configMap", "name"))) for volume in volumes}
    return next(filter(None, (_database(item.body) for item in objects if item.key in names)), None)


def _renamed_headscale(changes: Changes, old: Change, new: Change) -> Iterator[Finding]:
    yield from _databases(new, _mounted_database(old, changes.before), _mounted_database(new, changes.after))
    template = at(new.after, *TEMPLATE[new.kind])
    for was, container in zip(_images(old), containers(template), strict=False):
        becomes = str(container.get("image"))
        if fault := version_step(was, becomes, known=is_headscale(template, container)):
            yield new.say(Level.BLOCKED, f"image {arrow(was, becomes)}{fault}")
