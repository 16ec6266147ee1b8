"""Reports a release whose chart was rendered, or could not be. The other readers report its objects."""

import re
from collections import defaultdict
from collections.abc import Iterator

from gatehouse.review import widening
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, mapping
from gatehouse.review.fields import count, differences
from gatehouse.review.model import UNKNOWN, Finding, Level
from gatehouse.review.objects import CHART_FILES, RELEASE
from gatehouse.review.pod_template import TEMPLATE

MAX_NAMED_VALUES = 6
MIN_COMMON_KINDS = 3  # a label or an annotation on fewer kinds of object may be meant for one of them

# Kubernetes, Helm or an ingress controller acts on these.
_OBEYED = re.compile(r"(?!app\.kubernetes\.io/)[^/]*\b(kubernetes\.io|k8s\.io|helm\.sh)/")


def read(changes: Changes) -> Iterator[Finding]:
    objects: dict[str, list[Change]] = defaultdict(list)
    for change in changes.all:
        if change.rendered and change.kind != RELEASE:
            objects[change.address].append(change)
    for change in changes.of(RELEASE):
        files, versions = change.take(CHART_FILES), change.get("version")
        if change.edited and files[0] != files[1] and versions[0] == versions[1]:
            # A template may ask the cluster, or whether this is an upgrade, and so differ only there.
            idle = ", with no effect on what it renders here" * (change.rendered and not objects[change.address])
            level = Level.CHECK if idle else Level.ROUTINE
            yield Finding(level, change.subject, f"its chart's files change{idle}", follows=True)
        if change.render_failure:
            text = f"only its values were read, because {change.render_failure}"
            yield Finding(Level.CHECK, change.subject, text, follows=True)
        elif change.rendered:
            yield from _values(change, has_effect=bool(objects[change.address]))
            for part in ("labels", "annotations"):
                yield from _common(change, [each for each in objects[change.address] if each.edited], part)


def _common(release: Change, objects: list[Change], part: str) -> Iterator[Finding]:
    """Reports once a label or an annotation that changes alike on many objects, as by `commonLabels`."""
    places: dict[tuple[str, str], list[tuple[Change, tuple[str, ...]]]] = defaultdict(list)
    for change in objects:
        for path in {("metadata", part), (*TEMPLATE.get(change.kind, ()), "metadata", part)}:
            old, new = map(mapping, change.get(*path))
            for key in (key for key in {**old, **new} if not _OBEYED.match(key)):
                for field in differences(at(old, key), at(new, key), key, key):
                    places[key, "; ".join(field.lines())].append((change, path))
    for (key, text), found in sorted(places.items(), key=lambda each: each[0]):
        if len({change.kind for change, _ in found}) >= MIN_COMMON_KINDS:
            for change, path in found:
                change.take(*path, key)
            number = count(len({change for change, _ in found}), "object")
            yield Finding(Level.ROUTINE, release.subject, f"{part[:-1]} {text} on {number}", follows=True)


def _values(change: Change, *, has_effect: bool) -> Iterator[Finding]:
    """Names the values without showing them. The objects show their effect, and any of them may end up in a Secret."""
    old, new = change.take("values")
    fields = list(differences(old or {}, new or {})) if change.edited else []
    by_reason: dict[str, list[str]] = defaultdict(list)
    for field in fields:
        unknown = ", for which the chart was given a placeholder" * (UNKNOWN in str(field.new))
        # A value has no effect if its name is misspelt, or if its template asks the cluster.
        idle = ", with no effect on what the chart renders" * (not has_effect)
        by_reason[unknown or widening.reason(field) or idle].append(field.path)
    for reason, paths in by_reason.items():
        yield change.say(Level.CHECK if reason else Level.ROUTINE, f"changes {_listed(paths)}{reason}")


def _listed(paths: list[str]) -> str:
    more = f" and {len(paths) - MAX_NAMED_VALUES:,} more" * (len(paths) > MAX_NAMED_VALUES)
    return f"the value{'s' * (len(paths) > 1)} {', '.join(paths[:MAX_NAMED_VALUES])}{more}"
