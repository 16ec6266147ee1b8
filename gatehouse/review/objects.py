"""Finds the Kubernetes objects in Terraform resources. Any other resource counts as one object of its own type."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from constructs_lib.contract import OBJECTS_ASSET
from constructs_lib.kube.merging import merged
from gatehouse.review import provider
from gatehouse.review.documents import at, from_json, from_yaml, items, mapping
from gatehouse.review.model import AT_APPLY, Body, Resource

RELEASE, OWN_RELEASE = "Helm release", "release"  # a release of any other chart, and one of the bundled chart
RENDERED = "rendered chart"  # `rendering` adds this key to each side of a release
CHART_FILES = "chart files"  # in a release of a chart in a folder: the path, which changes with the files
HOOK = "helm.sh/hook"  # the annotation that makes an object a hook
VERSION_LABELS = ("helm.sh/chart", "chart", "app.kubernetes.io/version")  # charts put their version on every object

_CLUSTER_WIDE = re.compile(
    r"Namespace|Cluster[A-Z]\w*|CustomResourceDefinition|\w+Class|PersistentVolume|\w+WebhookConfiguration|APIService"
)
_FROM_HELM = ("id", "metadata", "manifest", "resources", "status", "values", "set", "set_list", "provider", RENDERED)
_MARKER = re.compile(r"«\d+»")


@dataclass(frozen=True)
class Item:
    kind: str
    namespace: str
    name: str
    body: Body
    address: str
    by_helm: bool = False
    rendered: bool = False
    """True for a release whose chart Helm has rendered for the review, and for the objects of that chart."""
    render_failure: str = ""
    """For a release: why its chart could not be rendered."""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.kind, self.namespace, self.name


def is_object(value: Any) -> bool:
    return all(isinstance(at(value, *path), str) for path in (["apiVersion"], ["kind"], ["metadata", "name"]))


def item_of(body: Body, namespace: str, address: str, *, by_helm: bool = False) -> Item:
    kind, metadata = body["kind"], body["metadata"]
    home = "" if _CLUSTER_WIDE.fullmatch(kind) else str(metadata.get("namespace") or namespace)
    rest = {key: value for key, value in metadata.items() if key not in ("name", "namespace")}
    fields = {key: value for key, value in body.items() if key not in ("kind", "metadata")}
    return Item(kind, home, str(metadata["name"]), {**fields, **({"metadata": rest} if rest else {})}, address, by_helm)


def items_of(resource: Resource, side: Body | None) -> list[Item]:
    if side is None:
        return []
    if resource.type == "helm_release":
        return list(_of_release(resource, side))
    manifests: list[Any] = [side.get("manifest")] if resource.type == "kubernetes_manifest" else []
    if resource.type == "kubectl_manifest":
        manifests = from_yaml(side.get("yaml_body_parsed") or side.get("yaml_body")) or []
    elif (
        resource.type.startswith("kubernetes_") and not manifests and not side.keys() & {"field_manager", "api_version"}
    ):
        body = provider.as_object(resource.type, side)
        if isinstance(metadata := body.get("metadata"), dict):  # a generated name is not known in every source
            metadata["name"] = metadata.pop("generateName", None) or metadata.get("name", AT_APPLY)
            return [item_of(body, "default", resource.address)]
    if manifests and all(map(is_object, manifests)):
        return [item_of(manifest, "default", resource.address) for manifest in manifests]
    return [Item(resource.type, "", resource.address, side, resource.address)]


def _of_release(resource: Resource, side: Body) -> Iterator[Item]:
    namespace, name = str(side.get("namespace") or "default"), str(side.get("name"))
    settings = {key: value for key, value in side.items() if key not in (*_FROM_HELM, "name", "namespace")}
    values, unread = _values(side)
    own = OBJECTS_ASSET in str(side.get("chart")) or values.keys() >= {"files", "objects"}
    found = _own_objects(values) if own else list(_embedded_objects(values))
    # With the Helm provider's `manifest` experiment, a plan has the rendered objects.
    if all(from_json(each.get("manifest")) for each in (resource.before, resource.after) if each):
        found = [body for body in mapping(from_json(side.get("manifest"))).values() if is_object(body)] or found
    if own:
        del settings["chart"]  # a path that changes with Gatehouse
        settings.pop("disable_openapi_validation", None)  # Terraform ignores its changes, so a plan has any value
        unread = [entry for entry in unread if not found or entry != AT_APPLY]  # the markers already show it
    elif _MARKER.search(outline := json.dumps(values, ensure_ascii=False)) and AT_APPLY in unread:
        values, unread = json.loads(_MARKER.sub(AT_APPLY, outline)), [each for each in unread if each != AT_APPLY]
    body = {**settings, "values": values or None, "unread values": unread or None}
    release = Item(OWN_RELEASE if own else RELEASE, namespace, name, body, resource.address)
    objects = [item_of(each, namespace, resource.address, by_helm=True) for each in found]
    yield from _with_chart(resource, side, release, objects) if RENDERED in side else (release, *objects)


def _with_chart(resource: Resource, side: Body, release: Item, embedded: list[Item]) -> Iterator[Item]:
    """Adds what `rendering` found. It must have found the same for both sides, or objects would seem to come or go."""
    own, both = (
        mapping(side[RENDERED]),
        [mapping(at(each, RENDERED)) for each in (resource.before, resource.after) if each],
    )
    # The line that accepts an uninstall has the chart's path.
    if resource.after and not resource.replaced and all("chart" in each for each in both):
        named = {"chart": own.get("chart"), "version": own.get("version"), CHART_FILES: side.get("chart")}
        release = replace(release, body=release.body | named)
    if not all("objects" in each for each in both):
        yield replace(release, render_failure=next((str(each["failure"]) for each in both if "failure" in each), ""))
        yield from embedded
        return
    objects = _rendered_objects(side, release)
    if side is resource.before:  # Helm does not delete a hook's objects when the hook goes
        staying = {item.key for item in _rendered_objects(resource.after, release)}
        objects = [
            item for item in objects if item.key in staying or not at(item.body, "metadata", "annotations", HOOK)
        ]
    keys = {item.key for item in objects}
    yield replace(release, rendered=True)
    yield from objects
    yield from (item for item in embedded if item.key not in keys and "{{" not in item.name + item.namespace)


def _rendered_objects(side: Body | None, release: Item) -> list[Item]:
    bodies = filter(is_object, items(at(side, RENDERED, "objects")))
    return [replace(item_of(body, release.namespace, release.address, by_helm=True), rendered=True) for body in bodies]


def _values(side: Body) -> tuple[Body, list[Any]]:
    """Returns a release's values as Helm merges them, and the entries that are secret, unknown or not YAML."""
    values: Body = {}
    unread = []
    for entry in [side["values"]] if isinstance(side.get("values"), str) else items(side.get("values")):
        documents = from_yaml(entry)
        if documents is None or not all(isinstance(document, dict) for document in documents):
            unread.append(entry)
            continue
        for document in documents:
            values = merged(values, document)
    for field in ("set", "set_list"):
        unread += [side[field]] if isinstance(side.get(field), str) else []
        for setting in items(side.get(field)):
            value = at(setting, "value")
            value = {"true": True, "false": False}.get(value, value) if isinstance(value, str) else value
            for key in reversed(re.split(r"(?<!\\)\.", str(at(setting, "name")))):  # `env[0]` stays one key
                value = {key.replace("\\.", "."): value}
            values = merged(values, value)
    return values, unread


def _own_objects(values: Body) -> list[Body]:
    """Renders the objects as the bundled chart's template does, and removes what it used from `values`."""
    files, late, texts = (mapping(values.pop(part, None)) for part in ("files", "late", "objects"))
    found = []
    for key, source in texts.items():
        text = str(source)
        for marker, lines in files.items():
            if marker in text:
                content = "".join(f"{line}\n" for line in items(lines))
                text = text.replace(f'"{marker}"', json.dumps(content, ensure_ascii=False))
        for marker, value in late.items():
            text = text.replace(marker, str(value))
        if is_object(body := from_json(_MARKER.sub(AT_APPLY, text))):
            found.append(body)
        else:
            values[key] = source
    return found


def _embedded_objects(value: Any) -> Iterator[Body]:
    """Yields the objects in values such as `extraObjects`, and removes them from those values."""
    for key, member in list(mapping(value).items()):
        if is_object(member):
            yield value.pop(key)
        elif any(map(is_object, items(member))):
            yield from filter(is_object, member)
            member[:] = [other for other in member if not is_object(other)]
        else:
            yield from _embedded_objects(member)
