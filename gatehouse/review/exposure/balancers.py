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
_BY_AWS_CONTROLLER = ("external", "nlb-ip")  # with these types, a load balancer is internal unless it says otherwise


def is_internal(service: Any) -> bool:
    """It does not go by the class, which a webhook may set, and which a review of the code would then not see."""
    given = {name: str(text).lower() for name, text in mapping(at(service, "metadata", "annotations")).items()}
    if f"{_AWS}scheme" in given:
        return given[f"{_AWS}scheme"] == "internal"
    by_default = given.get(f"{_AWS}type") in _BY_AWS_CONTROLLER and f"{_AWS}internal" not in given
    return by_default or any(given.get(name) in values for name, values in _INTERNAL.items())


def source_ranges(service: Any) -> tuple[str, ...]:
    """The addresses that it lets in, or nothing if it does not ask who calls."""
    if at(service, "spec", "type") != "LoadBalancer":
        return ()
    annotated = at(service, "metadata", "annotations", f"{_BETA}load-balancer-source-ranges")
    return tuple(listed(at(service, "spec", "loadBalancerSourceRanges") or annotated))
