"""Reads who can reach the load balancer of a Service."""

from dataclasses import replace
from typing import Any

from gatehouse.review.change import Changes
from gatehouse.review.documents import at, mapping
from gatehouse.review.exposure.guards import listed
from gatehouse.review.objects import Item

OUR_SERVICES = "kubernetes_service_v1.service_"  # how their Terraform addresses start
_BETA = "service.beta.kubernetes.io/"
_AWS = f"{_BETA}aws-load-balancer-"
MOVES_INSIDE = (f"{_BETA}azure-load-balancer-internal", f"{_BETA}openstack-internal-load-balancer")
# The annotations that ask a cloud for an internal load balancer, each with the values that do, in lower case.
_INTERNAL = {
    f"{_AWS}internal": ("true", "0.0.0.0/0"),
    **dict.fromkeys(MOVES_INSIDE, ("true",)),
    "networking.gke.io/load-balancer-type": ("internal",),
    "cloud.google.com/load-balancer-type": ("internal",),
}
_GKE_CLASSES = {"networking.gke.io/l4-regional-internal": True, "networking.gke.io/l4-regional-external": False}


def is_internal(service: Any) -> bool:
    """False if it does not say so. With no scheme, AWS keeps the one that it has, and its default is a setting."""
    if (name := str(at(service, "spec", "loadBalancerClass"))) in _GKE_CLASSES:
        return _GKE_CLASSES[name]
    given = {name: str(text).lower() for name, text in mapping(at(service, "metadata", "annotations")).items()}
    if f"{_AWS}scheme" in given:
        return given[f"{_AWS}scheme"] == "internal"
    return any(given.get(name) in values for name, values in _INTERNAL.items())


def with_kept_classes(changes: Changes) -> list[Item]:
    """The objects after a deploy. A load balancer of ours keeps a class that the code no longer names."""
    kept = {
        change.address: name
        for change in changes.of("Service")
        if change.address.startswith(OUR_SERVICES) and not change.replaced
        if at(change.after, "spec", "type") == "LoadBalancer" and not at(change.after, "spec", "loadBalancerClass")
        if (name := at(change.before, "spec", "loadBalancerClass"))
    }
    return [
        replace(item, body={**item.body, "spec": {**item.body["spec"], "loadBalancerClass": kept[item.address]}})
        if item.kind == "Service" and item.address in kept
        else item
        for item in changes.after
    ]


def source_ranges(service: Any) -> tuple[str, ...]:
    """The addresses that it lets in, or nothing if it does not ask who calls."""
    if at(service, "spec", "type") != "LoadBalancer":
        return ()
    annotated = at(service, "metadata", "annotations", f"{_BETA}load-balancer-source-ranges")
    return tuple(listed(at(service, "spec", "loadBalancerSourceRanges") or annotated))
