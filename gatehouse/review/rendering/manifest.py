"""Reads the objects in a manifest that Helm has rendered."""

import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.resolver import VersionedResolver

from gatehouse.review.documents import at, items, mapping
from gatehouse.review.model import Body
from gatehouse.review.objects import HOOK, VERSION_LABELS, is_object
from gatehouse.review.rendering.helm import Unavailable
from gatehouse.review.secrets import from_base64


class _Resolver(VersionedResolver):
    """Kubernetes reads YAML 1.1, in which `yes` is true and `0644` is octal."""

    @property
    def processing_version(self) -> Any:
        return 1, 1


class _Constructor(SafeConstructor):
    """Reads the types that JSON lacks as text."""

    def check_mapping_key(self, *_: Any, **__: Any) -> bool:
        """Charts often repeat a key, and Kubernetes takes the last."""
        return True


for _tag in ("timestamp", "value", "binary"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


class Manifests:
    """Parses each document once. Most are the same in every rendering of a release, and a CRD can be large."""

    def __init__(self) -> None:
        self._parsed: dict[str, list[Body]] = {}

    def objects_in(self, manifest: str) -> list[Body]:
        texts = [text.strip("\n") for text in re.split(r"(?m)^---[ \t]*$", manifest)]
        for text in set(texts) - self._parsed.keys():
            self._parsed[text] = _objects(text)
        return [body for text in texts for body in self._parsed[text]]


def _objects(text: str) -> list[Body]:
    # Helm has parsed the text already, and refuses aliases that expand too far. So the quick parser is safe here.
    loader = YAML(typ="safe")
    loader.Resolver, loader.Constructor = _Resolver, _Constructor
    try:
        documents = [_plain(document) for document in loader.load_all(text + "\n")]
    except (YAMLError, ValueError, TypeError, RecursionError):
        raise Unavailable("the chart renders YAML that the review cannot read") from None
    listed = (items(each.get("items")) if "items" in mapping(each) else [each] for each in documents if each)
    found = [body for members in listed for body in members]
    for metadata in (mapping(at(body, "metadata")) for body in found):
        if name := metadata.get("name", metadata.get("generateName")):
            metadata["name"] = str(name)
    if not all(map(is_object, found)):
        raise Unavailable("the chart renders something that is not a Kubernetes object")
    return [_tidied(body) for body in found if not str(at(body, "metadata", "annotations", HOOK)).startswith("test")]


def _plain(value: Any) -> Any:
    """Kubernetes takes a null field for an absent one."""
    if isinstance(value, dict):
        return {str(key): _plain(member) for key, member in value.items() if member is not None}
    return [_plain(member) for member in value] if isinstance(value, list | tuple | set) else value


def _tidied(body: Body) -> Body:
    """Removes the labels that repeat the chart's version, and gives a Secret its values as text, in one field."""
    labels = mapping(body["metadata"].get("labels"))
    for label in VERSION_LABELS:
        labels.pop(label, None)
    if body["kind"] == "Secret":
        decoded = {key: from_base64(str(text)) or text for key, text in mapping(body.pop("data", None)).items()}
        body["stringData"] = decoded | mapping(body.get("stringData"))
    return body
