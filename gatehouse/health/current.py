"""Says how the pods of a release are doing now."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from gatehouse.health.cause import GRACE, Cause, Kind, distinct
from gatehouse.health.hiding import safe
from gatehouse.health.pods import PodDiagnosis
from gatehouse.health.workloads import Workload, condition, is_ready, pod_spec, runs_pods
from gatehouse.review.documents import at, items
from gatehouse.verify.api import Object
from gatehouse.verify.live import LiveCluster
from gatehouse.verify.releases import Revision

MAX_DIAGNOSED_PODS = 3  # of one workload, as each costs a read of its log


@dataclass
class Health:
    ready: int = 0
    wanted: int = 0
    images: list[str] = field(default_factory=list)
    """The image of each workload's first container."""
    causes: list[Cause] = field(default_factory=list)
    down: set[str] = field(default_factory=set)
    """The subjects that should have a ready pod, and have none."""


def causes(live: LiveCluster, namespace: str, name: str) -> list[Cause]:
    """Returns why a release's current pods are not ready, also while it is being installed or upgraded.

    The list is empty if all are ready, or if there is no such release. Each call reads the cluster afresh, and starts
    no program. Raises CommandError if the cluster cannot be read.
    """
    return health_of(live, namespace, live.revisions(namespace, name)).causes


def health_of(live: LiveCluster, namespace: str, revisions: Sequence[Revision]) -> Health:
    if not revisions:
        return Health()
    latest = revisions[-1]
    if not latest.pending:
        return health_of_objects(live, namespace, latest.objects)
    before = [body for revision in revisions if revision.status == "deployed" for body in revision.objects]
    health = Health()
    for wanted, workload in _workloads(live, namespace, latest.objects):
        # Helm records a revision before it sends the objects, so for a while the old template is the current one.
        replaced = any(_identity(old) == _identity(wanted) and _template(old) != _template(wanted) for old in before)
        pods = [pod for pod in workload.pods if not replaced or _created(pod) >= latest.began]
        _add(health, workload, pods, latest.began)
    for _, hook in _workloads(live, namespace, latest.hooks):
        if _created(hook.body) >= latest.began:  # a hook that failed in an earlier deploy stays in the cluster
            health.causes += _diagnosed(hook, hook.pods, latest.began, hook=True)
    health.causes = distinct(health.causes)
    return health


def health_of_objects(live: LiveCluster, namespace: str, objects: Sequence[Object], *, hook: bool = False) -> Health:
    """The same for the objects of a manifest, which needs no right to read Helm's records."""
    health = Health()
    for _, workload in _workloads(live, namespace, objects):
        _add(health, workload, workload.pods, None, hook=hook)
    health.causes = distinct(health.causes)
    return health


def _workloads(live: LiveCluster, namespace: str, objects: Sequence[Object]) -> Iterator[tuple[Object, Workload]]:
    for wanted in filter(runs_pods, objects):
        if found := live.object(namespace, wanted):
            yield wanted, Workload(live.api, found)


def _add(health: Health, workload: Workload, pods: list[Object], began: datetime | None, *, hook: bool = False) -> None:
    found = _diagnosed(workload, pods, began, hook=hook)
    ready = sum(map(is_ready, pods)) if workload.wanted else 0
    if not found and ready < workload.wanted:
        text = f"{ready} of its {workload.wanted} pods are ready"
        found = [Cause(Kind.STARTING, workload.subject, text, began or workload.api.now, may_heal=True)]
    if workload.wanted and not ready:
        health.down.add(workload.subject)
    health.ready += ready
    health.wanted += workload.wanted
    health.images += [each["image"] for each in items(pod_spec(workload.body).get("containers"))[:1]]
    health.causes += found


def _diagnosed(workload: Workload, pods: list[Object], began: datetime | None, *, hook: bool) -> list[Cause]:
    if condition(workload.body, "Complete").get("status") == "True":
        return []
    found: list[Cause] = []
    for pod in sorted(pods, key=is_ready):
        found += PodDiagnosis(workload, pod, began, hook=hook).causes()
        if len(found) >= MAX_DIAGNOSED_PODS:
            break
    if len(workload.pods) < (workload.wanted or workload.ends):
        found += _refusals(workload, began)
    return found


def _refusals(workload: Workload, began: datetime | None) -> Iterator[Cause]:
    """A quota, a Pod Security level or a webhook may refuse the pods. Only a ReplicaSet says so in its status."""
    if failure := condition(workload.owner, "ReplicaFailure"):
        message, since = failure.get("message", ""), datetime.fromisoformat(failure["lastTransitionTime"])
    else:
        events = [event for event in workload.events_of(workload.owner) if event.reason.endswith("Create")]
        if not events or events[-1].reason != "FailedCreate" or (began and events[-1].last < began):
            return
        message, since = events[-1].message, events[-1].first
    may_heal = workload.api.now - max(since, began or since) < GRACE or workload.has_stopping_pods
    yield Cause(Kind.REFUSED, workload.subject, safe(f"it may not create pods: {message}"), since, may_heal)


def _identity(body: Object) -> tuple[str, str]:
    return body["kind"], body["metadata"]["name"]


def _template(body: Object) -> object:
    return at(body, "spec", "template")


def _created(item: Object) -> datetime:
    return datetime.fromisoformat(item["metadata"]["creationTimestamp"])
