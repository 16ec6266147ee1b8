"""Reports releases of other charts. A plan has only their values, so this goes by the names that most charts use."""

import re
from collections.abc import Iterator
from typing import Any

from constructs_lib.contract import HEADSCALE, OWN_COREFILE
from constructs_lib.kube.quantity import amount
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, items
from gatehouse.review.fields import Difference, arrow, differences
from gatehouse.review.model import Finding, Level
from gatehouse.review.objects import OWN_RELEASE, RELEASE
from gatehouse.review.plumbing import is_version_file
from gatehouse.review.readers import corefile
from gatehouse.review.readers.tailnet import version_step
from gatehouse.review.widening import major_step

CHART_RESTARTS = "its chart decides which pods restart"

_STORAGE = r"(?i)(?:^|\.)(?:persistence|persistentVolume(?:Claim)?|pvc|storage|volumeClaimTemplates?)[.\[]"
_COPIED = re.compile(r"\./assets/.*/[0-9A-F]{32}")
_RELEASED = re.compile(r"v?\d+\.\d+.*")
_CRDS = r"(?i)(?:^|\.)(?:installCRDs|crds\.(?:enabled|install|create))$"


def read(changes: Changes) -> Iterator[Finding]:
    for change in changes.of(RELEASE):
        body = change.after or change.before
        chart = " ".join(str(part) for part in (at(body, "chart"), at(body, "version")) if part)
        change.reported = True
        if change.created and change.rendered:
            yield change.say(Level.CHECK, f"installs the chart {chart}")
        elif change.created:
            yield change.say(Level.CHECK, f"installs the chart {chart}, whose objects a plan does not show")
        elif change.destroyed:
            yield _uninstall(change, chart)
        if change.edited:
            yield from _version(change)
        if change.edited and not change.is_unknown("values"):
            yield from _servers(change)
            yield from _values(change)
        elif change.edited and not at(change.after, "values"):
            change.take("values")  # the new values are unknown, so the old ones must not be shown as removed
        if change.created or change.removed:
            yield from _moved_coredns(changes, change)


def _version(change: Change) -> Iterator[Finding]:
    """A chart on disk is at a path with the hash of its files. Its version promises nothing, as anyone may edit it."""
    old, new = change.take("version")
    paths = [_COPIED.fullmatch(str(chart)) for chart in change.get("chart")]
    unread = bool(paths[0] and paths[1] and paths[0][0] != paths[1][0]) and not change.rendered
    if unread:
        change.take("chart")
    if old != new:
        step = major_step(old, new) or ", with files that the review has not read" * unread
        is_plain = not step and all(_RELEASED.fullmatch(str(side)) for side in (old, new))
        yield change.say(Level.ROUTINE if is_plain else Level.CHECK, f"chart version {arrow(old, new)}{step}")
    elif unread:
        yield change.say(Level.CHECK, "its chart's files change, and the review has not read them")
    if (old != new or unread) and not change.rendered:
        yield Finding(Level.ROUTINE, change.subject, CHART_RESTARTS, follows=True)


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
    """True if the values set a field whose path matches `pattern`, outside any section that is disabled."""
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
    return change.say(
        Level.CHECK, fate + "; a plan does not show whether it holds volumes or CRDs" * (not change.rendered)
    )


def _chart_name(chart: Any) -> str:
    return re.sub(r"^.*/|-\d.*\.tgz$|^[0-9A-F]{32}$", "", str(chart))


def _values(change: Change) -> Iterator[Finding]:
    old, new = map(_chart_name, change.get("chart"))
    if old != new and _holds(change.before, _STORAGE):
        yield change.say(Level.BLOCKED, f"chart {arrow(*change.take('chart'))}, which can leave its volume behind")
    for field in list(differences(*change.get("values"))):
        if harm := _harm(change, field):
            yield change.say(Level.BLOCKED, f"{field.path} {arrow(field.old, field.new)}{harm}")
            change.take("values", *field.path.split("."))


def _harm(change: Change, field: Difference) -> str:
    """Returns the harm that a changed value does, as the end of a sentence, or "" if it does none."""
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
    image = at(change.after, "values", "image")
    names = [str(at(image, key)).rpartition("/")[2] for key in ("repository", "name")]
    if field.path == "image.tag" and HEADSCALE in (_chart_name(at(change.after, "chart")), *names):
        return version_step(f"{HEADSCALE}:{field.old}", f"{HEADSCALE}:{field.new}")
    return version_step(str(field.old), str(field.new)) if last == "image" else ""


def _servers(change: Change) -> Iterator[Finding]:
    """Compares the Corefile that the CoreDNS chart makes from its `servers`, with the user's own that it imports."""
    files = (items(at(side, "values", "zoneFiles")) for side in (change.before, change.after))
    old_version, new_version = (list(filter(is_version_file, side)) for side in files)
    if old_version != new_version:
        yield Finding(Level.ROUTINE, change.subject, CHART_RESTARTS, follows=True)
    sides = change.get("values", "servers")
    if not all(items(side) and all(items(at(server, "plugins")) for server in side) for side in sides):
        return
    old, new = (corefile.parse(chart_corefile(values)) for values in change.get("values"))
    if old is not None and new is not None:
        for listed in map(items, change.get("values", "zoneFiles")):
            change.explain(listed, *(index for index, file in enumerate(listed) if _is_own_corefile(file)))
        for server in (*sides[0], *sides[1]):
            change.explain(server, "plugins")
        if old.keys() != new.keys():
            change.take("values", "servers")
        yield from corefile.compare(change, old, new)


def _is_own_corefile(file: Any) -> bool:
    return bool(at(file, "filename") == OWN_COREFILE)


def chart_corefile(values: Any) -> str:
    own = [str(at(file, "contents")) for file in items(at(values, "zoneFiles")) if _is_own_corefile(file)]
    return "".join([*map(_server_block, values["servers"]), *own])


def _server_block(server: Any) -> str:
    """Renders a server as the chart's template does."""
    zones = [at(zone, "zone") or "." for zone in items(server.get("zones"))] or ["."]
    lines = [" ".join(f"{zone}:{server.get('port', 53)}" for zone in zones) + " {"]
    for plugin in server["plugins"]:
        options = f" {{\n{plugin['configBlock']}\n}}" if at(plugin, "configBlock") else ""
        lines.append(f"{at(plugin, 'name')} {at(plugin, 'parameters') or ''}{options}")
    return "\n".join([*lines, "}\n"])
