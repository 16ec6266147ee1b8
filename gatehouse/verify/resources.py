"""Compares a declared Service or ConfigMap with the cluster. Terraform makes these itself, outside any release."""

from dataclasses import replace

from gatehouse.review.documents import at, items, mapping
from gatehouse.review.model import Body
from gatehouse.verify.declared import DeclaredResource
from gatehouse.verify.live import LiveCluster
from gatehouse.verify.problem import Problem, differs, in_review_words, missing
from gatehouse.verify.projection import ordered_like, projected
from gatehouse.verify.wildcards import filled

_PROVIDER = "HashiCorp"  # the Kubernetes provider, as the manager of a field
# These have no default, and a deploy would remove whatever was added to them.
_WHOLE = {
    "Service": (("spec", "selector"), ("spec", "externalIPs"), ("spec", "loadBalancerSourceRanges")),
    "ConfigMap": (("data",), ("binaryData",)),
}


def is_there(resource: DeclaredResource, live: LiveCluster) -> bool:
    if not resource.has_generated_name:
        return bool(live.find(resource.kind.lower(), resource.namespace, resource.name))
    labels = ",".join(f"{key}={value}" for key, value in mapping(at(resource.body, "metadata", "labels")).items())
    found = live.api.every("v1", resource.kind, resource.namespace, labels=labels, whole=False)
    return any(each["metadata"]["name"].startswith(resource.name) for each in found)


def resource_problems(resource: DeclaredResource, live: LiveCluster) -> list[Problem]:
    if not is_there(resource, live):
        return [missing(resource)]
    if resource.has_generated_name:
        return []  # it cannot be edited, and its name has a hash of its content
    body = live.find(resource.kind.lower(), resource.namespace, resource.name)
    if "deletionTimestamp" in body["metadata"]:
        return [missing(resource, "is being deleted")]
    (declared,) = resource.items
    seen = _seen(resource.kind, body, declared.body)
    wanted = filled(declared.body, seen)
    lines = in_review_words([replace(declared, body=seen)], [replace(declared, body=wanted)])
    return [differs(resource, lines)] if lines else []


def _seen(kind: str, body: Body, wanted: Body) -> Body:
    """Keeps the declared fields, and the labels and annotations that Terraform wrote for earlier code."""
    seen: Body = projected(body, wanted, [])
    entries = [entry for entry in items(body["metadata"].get("managedFields")) if entry.get("manager") == _PROVIDER]
    for field in ("labels", "annotations"):
        written = {key for entry in entries for key in mapping(at(entry, "fieldsV1", "f:metadata", f"f:{field}"))}
        if kept := {key: value for key, value in body["metadata"].get(field, {}).items() if f"f:{key}" in written}:
            seen["metadata"] = {**seen.get("metadata", {}), field: {**kept, **mapping(at(seen, "metadata", field))}}
    for *parents, field in _WHOLE[kind]:
        if value := at(body, *parents, field):
            at(seen, *parents)[field] = value
    if kind == "Service" and "ports" in seen["spec"]:
        seen["spec"]["ports"] = ordered_like(at(wanted, "spec", "ports"), seen["spec"]["ports"])
    return seen
