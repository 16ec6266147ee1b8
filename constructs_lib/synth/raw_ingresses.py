"""The Ingresses that a user wrote out, as opposed to those that `publish` makes."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from constructs import Construct

from constructs_lib.checks.errors import Call
from constructs_lib.synth.cdk import TerraformResource
from constructs_lib.synth.provider_resources import block, resource_kind, resource_settings, written_name
from constructs_lib.synth.site import Site

_SINGLE_BLOCKS = frozenset({"backend", "default_backend", "http", "metadata", "port", "resource", "service", "spec"})


class RawIngress(NamedTuple):
    """An Ingress as the user wrote it. Only `kind`, `apiVersion` and the presence of `metadata` have been checked."""

    owner: Construct
    """The construct to report a problem on."""
    place: str
    """Names it after its owner's path, such as "the Ingress apps/web in objects= at main.py:12"."""
    namespace: str
    """Its own namespace, or else that of its release."""
    body: Mapping[str, Any]
    """The object, with the field names of Kubernetes. Any value in it may be a token."""


def raw_ingresses(site: Site) -> list[RawIngress]:
    """Returns those that any stack of the app has in the cluster of `site`. Call it in a step at synth.

    They come from the `objects=` and the `values=` of a HelmRelease, and from the Kubernetes provider's
    `kubernetes_ingress_v1` and `kubernetes_manifest`. Those that a chart's own templates make cannot be seen.
    """
    declared = (ingress for peer in site.peers for each in peer.resources for ingress in _of_resource(each))
    return [*_released(site), *declared]


def record_ingresses(owner: Construct, site: Site, namespace: str, argument: str, given: object) -> None:
    """Records the Ingresses in an argument of a release. `given` must have been encoded, which limits its depth."""
    for body in _ingresses_in(given, anywhere=argument == "values"):
        home = str(body["metadata"].get("namespace") or namespace)
        call = Call(f"the Ingress {home}/{body['metadata'].get('name')} in {argument}=")
        _released(site).append(RawIngress(owner, str(call), home, _copied(body)))


def _released(site: Site) -> list[RawIngress]:
    return site.coordinator.shared((site.cluster.identity, RawIngress), list)


def _ingresses_in(value: object, *, anywhere: bool = False) -> Iterator[Mapping[str, Any]]:
    """Many charts release the objects in a value such as `extraObjects`, so `anywhere` also looks inside dicts."""
    match value:
        case {"kind": "Ingress", "apiVersion": str(version), "metadata": {}} if isinstance(value, Mapping):
            if version.startswith("networking.k8s.io/"):
                yield value
        case Mapping() if anywhere:
            yield from _ingresses_in(list(value.values()), anywhere=True)
        case [*members]:
            for member in members:
                yield from _ingresses_in(member, anywhere=anywhere)


def _copied(value: Any) -> Any:
    """The release has encoded its values already, so a later edit of the user's dict must not count."""
    if isinstance(value, Mapping):
        return {key: _copied(member) for key, member in value.items()}
    return [_copied(member) for member in value] if isinstance(value, list | tuple) else value


def _of_resource(resource: TerraformResource) -> Iterator[RawIngress]:
    kind = resource.terraform_resource_type
    if kind not in ("kubernetes_ingress_v1", "kubernetes_manifest"):
        return
    settings = resource_settings(resource, [resource_kind(resource)], "an Ingress")
    written = settings.get("manifest")
    if kind == "kubernetes_ingress_v1":
        fields = {key: _as_kubernetes(block(settings, key)) for key in ("metadata", "spec")}
        written = {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", **fields}
    for body in _ingresses_in(written):
        home = written_name(str(body["metadata"].get("namespace") or "default"), resource)
        yield RawIngress(resource, f"the Ingress {home}/{body['metadata'].get('name')}", home, body)


def _as_kubernetes(value: Any, inside: str = "") -> Any:
    """Renames the provider's blocks to the fields of Kubernetes."""
    if isinstance(value, list):
        return [_as_kubernetes(member, inside) for member in value]
    if not isinstance(value, dict) or inside in ("annotations", "labels"):
        return value
    fields = {}
    for key, member in value.items():
        is_repeated = key in ("rule", "tls") or (inside, key) == ("http", "path")
        if is_repeated and isinstance(member, dict):
            member = [member]
        elif key in _SINGLE_BLOCKS and isinstance(member, list):
            member = block(value, key)
        name = f"{key}s" if is_repeated and key != "tls" else re.sub(r"_(.)", lambda match: match[1].upper(), key)
        if member is not None:
            fields[name] = _as_kubernetes(member, key)
    return fields
