"""Releases of other charts. A plan has only their values, which are read by the names that most charts use."""

import re
from collections.abc import Iterator

from constructs_lib.core.quantity import amount
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at
from gatehouse.review.fields import arrow, differences
from gatehouse.review.model import Finding, Level
from gatehouse.review.objects import RELEASE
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
        if change.edited:
            yield from _values(change)


def _uninstall(change: Change, chart: str) -> Finding:
    fields = list(differences(None, at(change.before, "values")))
    off = {field.path.removesuffix("enabled") for field in fields if field.path.endswith(".enabled") and not field.new}
    on = [field.path for field in fields if field.new and not field.path.startswith(tuple(off))]
    fate = f"the chart {chart} is uninstalled" + " and installed again" * change.replaced
    for pattern, what in ((_STORAGE, "a volume"), (_CRDS, "CRDs")):
        if any(re.search(pattern, path) for path in on):
            return change.say(Level.BLOCKED, f"{fate}, and its values say that it holds {what}")
    return change.say(Level.CHECK, f"{fate}; a plan does not show whether it holds volumes or CRDs")


def _values(change: Change) -> Iterator[Finding]:
    for field in differences(*change.get("values")):
        step, storage, last = (
            f"{field.path} {arrow(field.old, field.new)}",
            re.search(_STORAGE, field.path),
            field.path.rpartition(".")[2],
        )
        sizes = amount(field.old), amount(field.new)
        if re.search(_CRDS, field.path) and field.old is True:
            yield change.say(Level.BLOCKED, f"{step}, which can delete its CRDs with every resource of their kinds")
        elif storage and last == "enabled" and (field.old is True or field.new is False):
            yield change.say(Level.BLOCKED, f"{step}, which deletes its volume")
        elif storage and last in ("existingClaim", "claimName", "storageClass", "storageClassName"):
            yield change.say(Level.BLOCKED, f"{step}, which moves it to another volume")
        elif storage and sizes[0] and sizes[1] and sizes[1] < sizes[0]:
            yield change.say(Level.BLOCKED, f"{step}, which shrinks its volume")
        elif last in ("tag", "image"):
            program = "headscale:" * (
                last == "tag"
                and "headscale" in f"{change.new.get('chart')} {change.get('values', 'image')}"
                and field.path == "image.tag"
            )
            if fault := version_step(f"{program}{field.old}", f"{program}{field.new}"):
                yield change.say(Level.BLOCKED, step + fault)
            else:
                continue
        else:
            continue
        change.take("values", *field.path.split("."))
