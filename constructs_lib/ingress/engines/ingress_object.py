"""The standard Ingress of a route, to which each engine adds its own annotations."""

from collections.abc import Mapping

from constructs_lib.acme.existing import Issuer
from constructs_lib.contract import ROUTE_LABELS
from constructs_lib.ingress.route import Route
from constructs_lib.pods.deployment import Object
from constructs_lib.routing.behaviour import Behaviour, annotation

_PATH_TYPES = {"prefix": "Prefix", "exact": "Exact", "regex": "ImplementationSpecific"}


def ingress(route: Route, class_name: str, annotations: Mapping[str, str]) -> Object:
    """`annotations` are the engine's. They win over those of the code, so an engine refuses or merges a clash."""
    annotations = {**route.annotations, **annotations}
    if not route.is_plain:
        behaviour: Behaviour = {**route.behaviour, "redirect": True} if route.redirect else route.behaviour
        annotations |= annotation(behaviour)
    if route.requests_certificate and isinstance(route.tls, Issuer):
        key = "issuer" if route.tls.kind == "Issuer" else "cluster-issuer"
        annotations = {**annotations, f"cert-manager.io/{key}": route.tls.name}
    # A named port is used by its name, so that the route stays valid while the port's number changes.
    port = {"name": route.backend.port.name} if route.backend.port.name else {"number": route.backend.port.port}
    backend = {"service": {"name": route.backend.name, "port": port}}
    path = {"path": route.path.text, "pathType": _PATH_TYPES[route.path.match], "backend": backend}
    rule = {"host": route.host, "http": {"paths": [path]}}
    tls = {"tls": [{"hosts": [route.host], "secretName": route.secret_name}]} if route.tls else {}
    metadata = {"name": route.name, "labels": ROUTE_LABELS, **({"annotations": annotations} if annotations else {})}
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": metadata,
        "spec": {"ingressClassName": class_name, "rules": [rule], **tls},
    }
