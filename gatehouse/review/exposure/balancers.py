"""Reads who can reach the load balancer of a Service."""

from typing import Any

from gatehouse.review.documents import at, mapping
from gatehouse.review.exposure.guards import listed

_BETA = "service.beta.kubernetes.io/"
_AWS = f"{_BETA}aws-load-balancer-"
# The annotations that ask a cloud for an internal load balancer, each with the values that do, in lower case.
_INTERNAL = {
    f"{_AWS}internal": ("true", "0.0.0.0/0"),
    f"{_BETA}azure-load-balancer-internal": ("true",),
    f"{_BETA}openstack-internal-load-balancer": ("true",),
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


def source_ranges(service: Any) -> tuple[str, ...]:
    """The addresses that it lets in, or nothing if it does not ask who calls."""
    if at(service, "spec", "type") != "LoadBalancer":
        return ()
    annotated = at(service, "metadata", "annotations", f"{_BETA}load-balancer-source-ranges")
    return tuple(listed(at(service, "spec", "loadBalancerSourceRanges") or annotated))
