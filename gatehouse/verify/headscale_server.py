"""Checks that a headscale server has loaded its policy and records. Its reloader asks it every 30 seconds."""

from collections.abc import Iterator, Sequence

from constructs_lib.headscale.reloader.report import CONTAINER, State, last_report, version_of
from gatehouse.health.hiding import safe
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.edge.reloader import is_servers
from gatehouse.verify.declared import DeclaredResource
from gatehouse.verify.live import LiveCluster, Object
from gatehouse.verify.problem import Problem, ProblemKind


def not_in_force(release: DeclaredResource, live: LiveCluster, objects: Sequence[Object]) -> Iterator[Problem]:
    """`objects` are the release's. Other checks find a release that is not the code's, and a pod that does not run."""
    by_kind = {each["kind"]: each for each in objects if is_servers(each) and each["metadata"]["name"] == release.name}
    if not by_kind.keys() >= {"ConfigMap", "StatefulSet"}:
        return
    pod = live.api.get("v1", "Pod", release.namespace, f"{release.name}-0")
    statuses = items(at(pod, "status", "containerStatuses"))
    if not any(each["name"] == CONTAINER and "running" in each.get("state", {}) for each in statuses):
        return
    files = mapping(at(by_kind, "ConfigMap", "data"))
    if not all(isinstance(text, str) for text in files.values()):
        return
    report = last_report(live.api.log(release.namespace, f"{release.name}-0", CONTAINER, 1, previous=False))
    if report is None:
        detail = "its reloader has not reported on them"
    elif report.version != version_of(files):
        detail = "its pod has other ones than those that were deployed"
    elif report.state is State.IN_FORCE:
        return
    else:
        detail = f"it refuses the policy: {report.reason}" if report.state is State.REFUSED else report.reason
    title = f"The policy and records of the headscale server {release.subject} are not in force"
    advice = f"See `kubectl logs -n {release.namespace} {release.name}-0 -c {CONTAINER}`."
    yield Problem(ProblemKind.HEADSCALE_POLICY, release.stack.id, release.subject, title, [safe(detail)], advice)
