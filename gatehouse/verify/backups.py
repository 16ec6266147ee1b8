"""Checks that a headscale server's scheduled copies are being taken, by the status of their CronJob."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from constructs_lib.contract import NAME_LABEL
from constructs_lib.headscale.backup.copier import names
from constructs_lib.headscale.backup.schedule import DEADLINE, INTERVALS, in_words
from gatehouse.health.hiding import Hider, safe
from gatehouse.health.workloads import condition
from gatehouse.review.documents import at, items
from gatehouse.verify.live import LiveCluster, Object


@dataclass(frozen=True)
class Schedule:
    subject: str
    """The server's namespace and name."""
    last: datetime | None
    """When the last good copy was taken."""
    faults: list[str]


def schedules_in(live: LiveCluster, namespace: str, objects: Sequence[Object]) -> Iterator[Schedule]:
    for wanted in objects:
        ours = wanted["kind"] == "CronJob" and at(wanted, "metadata", "labels", NAME_LABEL) == names.APPLICATION
        if ours and (found := live.object(namespace, wanted)):
            last = _time(at(found, "status", "lastSuccessfulTime"))
            faults = [*_failure(live, found, last), *_lateness(found, wanted, last, live.api.now)]
            yield Schedule(f"{namespace}/{found['metadata']['name'].removesuffix(names.SUFFIX)}", last, faults)


def _lateness(found: Object, wanted: Object, last: datetime | None, now: datetime) -> Iterator[str]:
    if found["spec"].get("suspend"):
        yield "its schedule for backups is suspended"
    interval = INTERVALS.get(wanted["spec"]["schedule"])
    if (
        interval
        and now - (last or datetime.fromisoformat(found["metadata"]["creationTimestamp"])) > interval + DEADLINE
    ):
        state = f"its last backup is from {last:%Y-%m-%d %H:%M} UTC" if last else "it has no backup yet"
        yield f"{state}, and one is due {in_words(interval)}"


def _failure(live: LiveCluster, schedule: Object, last: datetime | None) -> Iterator[str]:
    namespace, uid = schedule["metadata"]["namespace"], schedule["metadata"]["uid"]
    failed = {
        when: job
        for job in live.api.every("batch/v1", "Job", namespace, labels=f"{NAME_LABEL}={names.APPLICATION}")
        if any(owner["uid"] == uid for owner in items(job["metadata"].get("ownerReferences")))
        and (when := _time(condition(job, "Failed").get("lastTransitionTime")))
    }
    if failed and (last is None or max(failed) > last):
        when = max(failed)
        yield f"the backup of {when:%Y-%m-%d %H:%M} UTC failed: {_reason(live, namespace, failed[when])}"


def _reason(live: LiveCluster, namespace: str, job: Object) -> str:
    for pod in live.api.every("v1", "Pod", namespace, labels=f"job-name={job['metadata']['name']}"):
        for status in items(at(pod, "status", "containerStatuses")):
            if said := at(status, "state", "terminated", "message"):
                return Hider(live.api, namespace, pod["spec"]).line(said)
    failure = condition(job, "Failed")
    if failure.get("reason") == "DeadlineExceeded":
        return "it did not end in time; its pod needs a running server, and both volumes on that server's node"
    return safe(str(failure.get("message")))


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
