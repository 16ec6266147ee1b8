"""What the cluster says of a host whose records follow a load balancer, or are handed to external-dns."""

from collections.abc import Iterator, Sequence

from constructs_lib.routing.paths import covers
from gatehouse.errors import CommandError
from gatehouse.verify.external_dns import Server, handed_problems
from gatehouse.verify.followed import live_answers, named
from gatehouse.verify.live import LiveCluster
from gatehouse.verify.routes.findings import Finding, Link


def _cluster_of(controller: Server, clusters: Sequence[LiveCluster]) -> LiveCluster | None:
    for live in clusters:
        if controller in (*live.stack.declared.get("ingress", ()), *live.stack.declared.get("gateways", ())):
            return live
    return None


def followed_targets(controller: Server | None, clusters: Sequence[LiveCluster]) -> tuple[str, list[str]]:
    """Returns what the controller's records follow, and its addresses or its name now. Empty if that is not known."""
    records = controller.get("records") if controller else None
    if not controller or not records or not records["follows"] or not (live := _cluster_of(controller, clusters)):
        return "", []
    try:
        return named(records["follows"]), sorted(data for _, data in live_answers(records["follows"], live))
    except CommandError:
        return "", []


def handed_findings(host: str, controller: Server | None, clusters: Sequence[LiveCluster]) -> Iterator[Finding]:
    records = controller.get("records") if controller else None
    if not controller or not records or not (live := _cluster_of(controller, clusters)):
        return
    for handed in sorted((each for each in records["external_dns"] if covers(each, host)), reverse=True)[:1]:
        try:
            problems = list(handed_problems(controller, live, handed))
        except CommandError as error:
            yield Link.RECORD.not_asked(f"what external-dns gets for it: {error}")
            return
        for problem in problems:
            text = ": ".join([problem.title, *problem.details])
            yield Link.RECORD.note(text) if problem.warning else Link.RECORD.failed(text)
        if not problems:
            yield Link.RECORD.note("it is handed to external-dns, whose flags let it see the route")
