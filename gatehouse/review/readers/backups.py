"""Reports which copies of a headscale server's data are taken."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from constructs_lib.contract import NAME_LABEL
from constructs_lib.headscale.backup.copier import names
from constructs_lib.headscale.backup.schedule import INTERVALS, in_words
from gatehouse.review.backups import copiers, is_schedule
from gatehouse.review.change import Change, Changes
from gatehouse.review.documents import at, items
from gatehouse.review.fields import arrow, show
from gatehouse.review.model import Finding, Level
from gatehouse.review.pod_template import TEMPLATE
from gatehouse.review.readers.pod_parts import short_image
from gatehouse.review.widening import image_step

_VOLUMES = (*TEMPLATE["CronJob"], "spec", "volumes")


def read(changes: Changes) -> Iterator[Finding]:
    for change in changes.all:
        sides = [side for side in (change.before, change.after) if side is not None]
        if change.kind == "StatefulSet" and change.edited:
            yield from _server(change)
        elif all(is_schedule(change.kind, side) for side in sides):
            yield from _schedule(change)
            yield from _images(change, _server_of(change))
        elif change.kind == "ConfigMap" and all(map(_is_program, sides)):
            change.reported = any(each.subject == _server_of(change) for each in changes.of("StatefulSet"))
            old, new = change.take("data") if change.edited or change.reported else (None, None)
            if change.edited and old != new:
                yield Finding(Level.ROUTINE, _server_of(change), "Gatehouse's program for backups changes")


def _is_program(body: Any) -> bool:
    return bool(at(body, "metadata", "labels", NAME_LABEL) == names.APPLICATION)


def _server_of(change: Change) -> str:
    return change.subject.removesuffix(names.SUFFIX)


def _server(change: Change) -> Iterator[Finding]:
    old, new = (copiers(change.kind, side) for side in (change.before, change.after))
    was, becomes = (
        [at(each, "image") for each in items(side)[:1]] for side in change.get("spec", "template", "spec", "containers")
    )
    if old and not new:
        yield change.say(Level.CHECK, "its data is no longer copied before an upgrade, and cannot be backed up")
    elif added := [short_image(each.get("image")) for name, each in new.items() if name not in old]:
        text = f"its database and keys are now copied before each upgrade, with {' and '.join(added)}"
        yield change.say(Level.ROUTINE, text)
    elif new and was != becomes:
        yield change.say(Level.ROUTINE, "its database and keys are copied before the new image starts")
    yield from _images(change, change.subject)


def _images(change: Change, subject: str) -> Iterator[Finding]:
    old, new = (copiers(change.kind, side) for side in (change.before, change.after))
    for name in sorted(old.keys() & new.keys()):
        if (was := old[name].get("image")) != (becomes := new[name].get("image")):
            step = image_step(was, becomes)
            text = f"the image for backups {arrow(short_image(was), short_image(becomes))}{step}"
            yield Finding(Level.CHECK if step else Level.ROUTINE, subject, text)


def _schedule(change: Change) -> Iterator[Finding]:
    def say(level: Level, text: str) -> Finding:
        return Finding(level, _server_of(change), text)

    schedules = change.take("spec", "schedule")
    old, new = intervals = [INTERVALS.get(str(each)) for each in schedules]
    was, becomes = (
        in_words(each) if each else f"at {show(text)}" for each, text in zip(intervals, schedules, strict=True)
    )
    kept, keeps = (_keep(side) for side in (change.before, change.after))
    left, claim = (_take_claim(change, side) for side in (change.old, change.new))
    change.reported = not change.edited
    if change.created:
        yield say(Level.ROUTINE, f"is backed up {becomes} to the volume {claim}, which keeps the last {keeps:,}")
    elif change.removed:
        yield say(Level.CHECK, f"is no longer backed up {was}")
    else:
        if was != becomes:
            oftener = (new or timedelta.max) < (old or timedelta.min)
            # Copies that come oftener also push the old ones out sooner.
            reach = f", so {keeps:,} copies reach less far back" if oftener and old and new else ""
            shorter = bool(old and new and new * keeps < old * kept)
            level = Level.ROUTINE if oftener and not shorter else Level.CHECK
            yield say(level, f"is backed up {becomes} instead of {was}{reach * shorter}")
        if kept != keeps:
            text = f"keeps its last {keeps:,} backups instead of {kept:,}"
            yield (
                say(Level.CHECK, f"{text}; the next one deletes the others")
                if keeps < kept
                else say(Level.ROUTINE, text)
            )
        if left != claim:
            yield say(Level.CHECK, f"is backed up to the volume {claim}; the copies on {left} now need --volume")


def _keep(body: Any) -> int:
    match at(copiers("CronJob", body), names.CONTAINER, "args"):
        case ["scheduled", str(number)] if number.isdecimal():
            return int(number)
    return 0


def _take_claim(change: Change, body: Any) -> Any:
    for volume in items(at(body, *_VOLUMES)):
        if at(volume, "name") == names.COPIES_VOLUME and (source := at(volume, "persistentVolumeClaim")):
            change.explain(source, "claimName")
            return at(source, "claimName")
    return None
