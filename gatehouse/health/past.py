"""Says why a deploy failed after it was rolled back, from Helm's failed revision and the events of its pods."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from gatehouse.health.cause import Cause, Kind, distinct
from gatehouse.health.current import health_of_objects
from gatehouse.health.events import Event, events_in, failed_probe, missing, unpulled, unscheduled
from gatehouse.health.hiding import Hider, safe
from gatehouse.health.router import has_router
from gatehouse.health.workloads import pod_spec, runs_pods
from gatehouse.review.documents import at
from gatehouse.review.objects import HOOK
from gatehouse.review.secret_text import without_shapes
from gatehouse.verify.api import Object
from gatehouse.verify.live import LiveCluster
from gatehouse.verify.releases import Revision

_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"  # the alphabet of the names that Kubernetes generates
_SUFFIXES = {
    "Deployment": rf"-{_RANDOM}{{1,15}}(-{_RANDOM}{{1,5}})?{_RANDOM}{{0,5}}",  # a long name is cut before the end
    "StatefulSet": r"(-\d+)?",
    "DaemonSet": rf"(-{_RANDOM}{{5}})?",
    "Job": rf"(-\d+)?(-{_RANDOM}{{5}})?",
    "Pod": "",
}
_USUAL_START = timedelta(seconds=10)
_BAD_IMAGE = re.compile(r'(?:Failed to pull image|Container image|Failed to apply default image tag) "([^"]*)"')


@dataclass(frozen=True)
class Failure:
    """A deploy that failed, and that no other has followed."""

    at: datetime
    text: str
    """What became of it, with Helm's own words."""
    causes: list[Cause]
    """Empty once the cluster has dropped the events, which it usually does after an hour."""


def last_failure(
    live: LiveCluster, namespace: str, revisions: Sequence[Revision], declared: Sequence[Object] = ()
) -> Failure | None:
    """Returns how the last deploy of a release failed, if it did. `revisions` are from `LiveCluster.revisions`.

    A failed first install leaves no revision. Its events are found by the names of the `declared` objects.
    """
    if not revisions:
        found = _what_is_left(live, namespace, declared, None, None)
        gone = "the release is not installed, and this is what the cluster recorded of its last pods"
        return Failure(min(cause.since for cause in found), gone, found) if found else None
    latest = revisions[-1]
    undone = str(latest.record["info"].get("description")).startswith("Rollback to")
    failed = next((each for each in revisions if each.number == latest.number - undone), None)
    if failed is None or failed.status != "failed":
        return None
    said = re.sub(r'^\w+ "[^"]*" failed: ', "", str(failed.record["info"].get("description")))
    # A refused patch is quoted whole, and may hold the values of a Secret.
    said = re.sub(r'(?s)(Invalid value|patch): ["{].*', r"\1 (left out)", said)
    text = f"revision {failed.number} failed{' and was rolled back' * undone}: {without_shapes(said)}"
    objects = [*failed.objects, *failed.hooks]
    found = _what_is_left(live, namespace, objects, failed.began, latest.began if undone else None)
    return Failure(failed.began, safe(text), found)


def _what_is_left(
    live: LiveCluster, namespace: str, objects: Sequence[Object], start: datetime | None, end: datetime | None
) -> list[Cause]:
    hooks = [body for body in objects if at(body, "metadata", "annotations", HOOK)]
    left = health_of_objects(live, namespace, hooks, hook=True).causes  # Helm leaves a failed hook's pod, with its log
    found = [cause for cause in left if cause.kind is Kind.HOOK and (not start or cause.since >= start)]
    for body in filter(runs_pods, objects):
        home, name = body["metadata"].get("namespace") or namespace, body["metadata"]["name"]
        pattern = re.compile(re.escape(name) + _SUFFIXES[body["kind"]])
        events = [event for event in events_in(live.api, home) if pattern.fullmatch(event.name)]
        events = [e for e in events if (not start or e.last >= start) and (not end or e.first <= end)]
        # Only the pods that this deploy made count, and of several tries at a first install only the last.
        born = [e for e in events if e.reason in ("Scheduled", "FailedScheduling", "FailedCreate")]
        own = {e.uid for e in (born if start else born[-1:])}
        hider = Hider(live.api, home, pod_spec(body))
        for uid in own:
            for kind, text, event in _explained([event for event in events if event.uid == uid], hider):
                if kind is Kind.PROBE and has_router(at(body, "spec", "template") or body):
                    text += "; its router's log said why, and `gatehouse deploy` prints that before it rolls back"
                found.append(Cause(kind, f"{home}/{name}", safe(text), event.first, may_heal=False))
                break
    return distinct(found)


def _explained(events: Sequence[Event], hider: Hider) -> Iterator[tuple[Kind, str, Event]]:
    """Yields what one object's events say, starting with the furthest that it got."""
    stopped = min((e.first for e in events if e.message.startswith("Stopping container")), default=None)
    last = {
        event.reason: event for event in events if event.reason != "Unhealthy" or not stopped or event.first < stopped
    }
    probe = last.get("Unhealthy")
    if probe and probe.last - probe.first < _USUAL_START and stopped and stopped - probe.last > _USUAL_START:
        probe = None  # it failed only while the pod started
    for event in events:
        if crashed := re.match(r"Back-off restarting failed container (\S+)", event.message):
            killed = any(each.reason == "Killing" and "probe" in each.message for each in events)
            after = f" after {failed_probe(probe.message, hider)}" if probe and killed else ""
            text = f"the container {crashed[1]} kept exiting{after}; its exit code and log were deleted with the pod"
            yield Kind.CRASH, text, event
    for event in events:
        if event.reason != "Pulled" and (image := _BAD_IMAGE.match(event.message)):
            yield Kind.IMAGE, unpulled(image[1], event.message), event
    if probe:
        yield Kind.PROBE, failed_probe(probe.message, hider), probe
    for event in (last[reason] for reason in ("Failed", "FailedMount") if reason in last and "Started" not in last):
        if needed := missing(event.message):
            yield Kind.MISSING, needed, event
        else:
            yield Kind.REFUSED, f"a pod could not start: {hider.line(event.message)}", event
    if (unplaced := last.get("FailedScheduling")) and "Scheduled" not in last:
        reasons = [e for e in events if e.reason == unplaced.reason and not e.message.startswith("skip schedule")]
        yield from ((*unscheduled(event.message), event) for event in reasons[-1:])
    if refused := last.get("FailedCreate"):
        yield Kind.REFUSED, f"it may not create pods: {refused.message.removeprefix('Error creating: ')}", refused
