"""Says why a LoadBalancer Service has no address."""

from datetime import datetime

from gatehouse.health.cause import Cause, Kind
from gatehouse.health.events import events_in
from gatehouse.health.hiding import safe
from gatehouse.review.documents import at, items
from gatehouse.verify.api import Api, Object

_NO_ADDRESS = "its load balancer has no address yet"


def waiting_for_address(api: Api, service: Object) -> Cause | None:
    """Returns None for a Service that has an address or a host name, or that needs none."""
    entries = items(at(service, "status", "loadBalancer", "ingress"))
    if at(service, "spec", "type") != "LoadBalancer" or any(each.get("ip") or each.get("hostname") for each in entries):
        return None
    metadata = service["metadata"]
    events = [event for event in events_in(api, metadata["namespace"]) if event.uid == metadata["uid"]]
    warnings = [event for event in events if event.warning]
    if last := (warnings or events)[-1:]:
        reason = f"{last[0].reason}: {last[0].message}"
    elif metadata.get("finalizers"):
        reason = "a controller has taken it on, and no event says more"
    elif name := service["spec"].get("loadBalancerClass"):
        reason = f"no event says why; check that a controller for the class {name} runs in the cluster"
    else:
        reason = "no event says why; a cluster outside a cloud needs a controller such as MetalLB"
    subject = f"{metadata['namespace']}/{metadata['name']}"
    kind, since = (
        Kind.LOAD_BALANCER if warnings else Kind.STARTING,
        datetime.fromisoformat(metadata["creationTimestamp"]),
    )
    return Cause(kind, subject, f"{_NO_ADDRESS}: {safe(reason)}", since, may_heal=True)
