"""Releases of other charts. A plan has only their values, which are read by the names that most charts use."""

import re
from collections.abc import Iterator
from typing import Any

from constructs_lib.kube.quantity import amount
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, items
from gatehouse.review.fields import Difference, arrow, differences
from gatehouse.review.model import Finding, Level
from gatehouse.review.objects import OWN_RELEASE, RELEASE
from gatehouse.review.readers.corefile import compare_blocks, is_plumbing
from gatehouse.review.readers.pod_template import CHART_RESTARTS, VERSION_KEY, ZONE_VOLUMES
from gatehouse.review.readers.tailnet import version_step

_STORAGE = r"(?i)(?:^|\.)(?:persistence|persistentVolume(?:Claim)?|pvc|storage|volumeClaimTemplates?)[.\[]"
_CRDS = r"(?i)(?:^|\.)(?:installCRDs|crds\.(?:enabled|install|create))$"


def read(changes: Changes) -> Iterator[Finding]:
    for change in changes.of(RELEASE):
        body = change.after or change.before
        chart = " ".join(str(part) for part in (at(body, "chart"), at(body, "version")) if part)
        change.told = True
        if change.created:
            yield change.say(Level.CHECK, f"installs the chart {chart}, whose objects a plan does not show")
        elif change.destroyed:
            yield _uninstall(change, chart)
        if change.edited and not change.is_unknown("values"):
            yield from _servers(change)
            yield from _values(change)
        elif change.edited and not at(change.after, "values"):
            change.take("values")  # none of them is known to go
        if change.created or change.removed:
            yield from _moved_coredns(changes, change)


def _moved_coredns(changes: Changes, change: Change) -> Iterator[Finding]:
    same = any(other.address == change.address for other in changes.of(OWN_RELEASE))
    if same and at(change.after or change.before, "values", "servers"):
        way = "onto" if change.created else "off"
        yield change.say(
            Level.BLOCKED,
            f"moves {way} the CoreDNS chart, which deletes its Service and can then fail: an outage; "
            "deploy it under another name beside this one",
        )


def _holds(body: Any, pattern: str, under: str = "") -> bool:
    """Whether a value that is on has a path like `pattern`."""
    fields = list(differences(None, at(body, "values")))
    off = tuple(
        field.path.removesuffix("enabled") for field in fields if field.path.endswith(".enabled") and not field.new
    )
    on = (field.path for field in fields if field.new and not field.path.startswith(off))
    return any(path.startswith(under) and re.search(pattern, path[len(under) :]) for path in on)


def _uninstall(change: Change, chart: str) -> Finding:
    fate = f"the chart {chart} is uninstalled" + " and installed again" * change.replaced
    for pattern, what in ((_STORAGE, "a volume"), (_CRDS, "CRDs")):
        if _holds(change.before, pattern):
            return change.say(Level.BLOCKED, f"{fate}, and its values say that it holds {what}")
    return change.say(Level.CHECK, f"{fate}; a plan does not show whether it holds volumes or CRDs")


def _values(change: Change) -> Iterator[Finding]:
    old, new = (re.sub(r"^.*/|-\d.*\.tgz$|^[0-9A-F]{32}$", "", str(chart)) for chart in change.get("chart"))
    if old != new and _holds(change.before, _STORAGE):
        yield change.say(Level.BLOCKED, f"chart {arrow(*change.take('chart'))}, which can leave its volume behind")
    for field in list(differences(*change.get("values"))):
        if harm := _harm(change, field):
            yield change.say(Level.BLOCKED, f"{field.path} {arrow(field.old, field.new)}{harm}")
            change.take("values", *field.path.split("."))


def _harm(change: Change, field: Difference) -> str:
    """As the end of a sentence. Empty if it does none."""
    section, dot, last = field.path.rpartition(".")
    of_storage = re.search(_STORAGE + "$", section + dot)
    turned_off = last == "enabled" and (field.old is True or (field.old is None and field.new is False))
    old_size, new_size = amount(field.old), amount(field.new)
    if re.search(_CRDS, field.path):
        lost = field.old is True and not _holds(change.after, _CRDS, "" if last == "installCRDs" else section[:-4])
        return ", which can delete its CRDs with every resource of their kinds" * lost
    if turned_off and (of_storage or (section and _holds(change.before, _STORAGE, section + dot))):
        return ", which deletes its volume"
    if of_storage and last in ("existingClaim", "claimName", "storageClass", "storageClassName"):
        return ", which moves it to another volume"
    if last in ("nameOverride", "fullnameOverride") and _holds(change.before, _STORAGE, section + dot):
        return ", which renames its claim, and so starts it on an empty volume"
    if re.search(_STORAGE, field.path) and old_size and new_size and new_size < old_size:
        return ", which shrinks its volume"
    if (
        field.path == "image.tag"
        and "headscale" in f"{at(change.after, 'chart')} {at(change.after, 'values', 'image')}"
    ):
        return version_step(f"headscale:{field.old}", f"headscale:{field.new}")
    return version_step(str(field.old), str(field.new)) if last == "image" else ""


def _servers(change: Change) -> Iterator[Finding]:
    """The `servers` of the CoreDNS chart, which are the blocks of its Corefile."""
    files = [items(side) for side in change.get("values", "zoneFiles")]
    versions = [[file for file in side if VERSION_KEY.fullmatch(str(at(file, "filename")))] for side in files]
    for side, own in zip(files, versions, strict=True):
        side[:] = [file for file in side if file not in own]
    if versions[0] != versions[1]:
        yield Finding(Level.ROUTINE, change.subject, CHART_RESTARTS, follows=True)
    for field in ("extraVolumes", "extraVolumeMounts"):
        for listed in map(items, change.get("values", field)):
            listed[:] = [each for each in listed if at(each, "name") not in ZONE_VOLUMES]
    sides = change.get("values", "servers")
    if not all(items(side) and all(items(at(server, "plugins")) for server in side) for side in sides):
        return
    old, new = ({_head(server): _plugins(server) for server in side} for side in sides)
    for server in (*sides[0], *sides[1]):
        del server["plugins"]
    if old.keys() != new.keys():
        change.take("values", "servers")
    yield from compare_blocks(change, old, new)


def _head(server: Any) -> str:
    zones = [at(zone, "zone") or "." for zone in items(server.get("zones"))] or ["."]
    return " ".join(f"{zone}:{server.get('port', 53)}" for zone in zones)


def _plugins(server: Any) -> dict[str, str]:
    plugins: dict[str, str] = {}
    for plugin in server["plugins"]:
        words = " ".join(f"{at(plugin, 'parameters') or ''} {{ {at(plugin, 'configBlock') or ''} }}".split())
        name = str(at(plugin, "name"))
        plugins[name] = "; ".join(filter(None, (plugins.get(name), words.removesuffix("{ }").strip()))) or "on"
    return {name: words for name, words in plugins.items() if not is_plumbing(f"{name} {words}")}
