"""Says how the pods behind a Service are doing."""

from collections.abc import Iterator

from gatehouse.health.current import health_of_objects
from gatehouse.review.documents import at, mapping
from gatehouse.verify.api import ForbiddenError
from gatehouse.verify.live import LiveCluster
from gatehouse.verify.routes.findings import Finding, Link


def pod_findings(link: Link, live: LiveCluster, service: str, *, ready: bool | None) -> Iterator[Finding]:
    """`ready` says whether the Service has a ready pod, and is None if it has no pods by design or does not exist."""
    namespace, name = service.split("/")
    if ready is None or not (selector := mapping(at(live.find("service", namespace, name), "spec", "selector"))):
        return
    try:
        workloads = [
            each
            for kind in ("Deployment", "StatefulSet", "DaemonSet")
            for each in live.api.every("apps/v1", kind, namespace)
            if selector.items() <= mapping(at(each, "spec", "template", "metadata", "labels")).items()
        ]
        health = health_of_objects(live, namespace, workloads)
    except ForbiddenError as error:
        yield link.not_asked(f"the pods of {service}: {error}")
        return
    judged = link.note if ready else link.failed  # one ready pod is enough, even one of an earlier revision
    if workloads:
        scaled = ", as it is scaled to 0" * (not health.wanted)
        yield (link.ok if ready and health.ready else judged)(
            f"{service} has {health.ready} of {health.wanted} pods ready{scaled}"
        )
    elif not ready:
        labels = ",".join(f"{key}={value}" for key, value in selector.items())
        yield link.failed(f"no Deployment, StatefulSet or DaemonSet in {namespace} makes pods with the labels {labels}")
    yield from (judged("\n".join(cause.lines)) for cause in health.causes)
