"""Reads the releases, Services, Secrets and ConfigMaps that a synthesized stack declares."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from constructs_lib.contract import HELPER_LABEL, OBJECTS_ASSET
from gatehouse.project import DeclaredStack, is_declared, read_json
from gatehouse.review.documents import at, mapping
from gatehouse.review.model import Body, Resource
from gatehouse.review.objects import OWN_RELEASE, RELEASE, Item, items_of
from gatehouse.review.sources.expressions import Evaluator

_KINDS = {
    "helm_release": "release",
    "kubernetes_service_v1": "Service",
    "kubernetes_secret_v1": "Secret",
    "kubernetes_config_map_v1": "ConfigMap",
}
_FOR_TERRAFORM = ("//", "depends_on", "lifecycle")
_FILE = re.compile(r'\$\{filebase64\(pathexpand\((".*")\)\)\}')
_VARIABLE = re.compile(r"\$\{var\.([-\w]+)\}")


@dataclass(frozen=True)
class DeclaredResource:
    stack: DeclaredStack
    type: str
    raw: Body
    """Its block in cdk.tf.json."""
    body: Body
    """The same with its expressions evaluated. Each value that only Terraform knows is a wildcard."""

    @property
    def kind(self) -> str:
        return _KINDS[self.type]

    @property
    def namespace(self) -> str:
        return str(self.body.get("metadata", self.body)["namespace"])

    @property
    def name(self) -> str:
        """Only the start of the name, if the API server adds a suffix."""
        names = self.body.get("metadata", self.body)
        return str(names.get("name") or names["generate_name"])

    @property
    def has_generated_name(self) -> bool:
        return "generate_name" in mapping(self.body.get("metadata"))

    @property
    def subject(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def component(self) -> str:
        """The path of the construct that it belongs to."""
        return str(at(self.raw, "//", "metadata", "path")).rpartition("/")[0]

    @property
    def bundled(self) -> bool:
        """True for a release of the bundled chart, whose objects are known without Helm."""
        return OBJECTS_ASSET in str(self.body.get("chart"))

    @property
    def only_makes_the_namespace(self) -> bool:
        return self.bundled and bool(self.body.get("create_namespace")) and not self.manifests

    @cached_property
    def items(self) -> list[Item]:
        """What the review sees in it. For a release, the first item is the release itself."""
        return self.items_with(self.body)

    def items_with(self, body: Body) -> list[Item]:
        return items_of(Resource(self.subject, self.type, None, body), body)

    @property
    def manifests(self) -> list[Body]:
        """The objects that a release declares, with its hooks. Of another chart, only those written in its values."""
        return [manifest_of(item) for item in self.items if item.kind not in (RELEASE, OWN_RELEASE)]

    @property
    def sources(self) -> Body:
        """The expression that gives each value of a Secret."""
        return {**mapping(self.raw.get("data_wo")), **mapping(self.raw.get("binary_data_wo"))}

    def file(self, key: str) -> Path | None:
        """Returns the file that Terraform reads a Secret's value from."""
        if not (found := _FILE.fullmatch(str(self.sources.get(key)))):
            return None
        path: str = json.loads(Evaluator(self.stack.folder, {})(found[1]))
        return self.stack.folder / os.path.expanduser(path)  # noqa: PTH111 - Path's own raises for an unknown user

    def variable(self, key: str) -> str | None:
        """Returns the environment variable that Terraform reads a Secret's value from."""
        found = _VARIABLE.fullmatch(str(self.sources.get(key)))
        return f"TF_VAR_{found[1]}" if found else None


def declared_resources(stack: DeclaredStack) -> list[DeclaredResource]:
    """Returns the resources of Gatehouse's constructs, without those that are only plumbing."""
    ours = _resources(stack, "|".join(_KINDS))
    plain = (each for each in ours if HELPER_LABEL not in mapping(at(each.body, "metadata", "labels")))
    return [each for each in plain if not each.only_makes_the_namespace]


def users_own(stack: DeclaredStack) -> Iterator[Item]:
    """Yields the releases and objects of those Terraform resources of the user that may make an Ingress."""
    for each in _resources(stack, r"helm_release|kubernetes_ingress\w*|(kubernetes|kubectl)_manifest", users=True):
        yield from each.items


def _resources(stack: DeclaredStack, types: str, *, users: bool = False) -> Iterator[DeclaredResource]:
    config = read_json(stack.folder / "cdk.tf.json")
    evaluate = Evaluator(stack.folder, config.get("locals", {}))
    for kind, named in config.get("resource", {}).items():
        for raw in named.values() if re.fullmatch(types, kind) else ():
            if is_declared(raw) != users:
                known = (key for key in raw if key not in _FOR_TERRAFORM and not key.endswith("_wo"))
                yield DeclaredResource(stack, kind, raw, {key: evaluate(raw[key]) for key in known})


def manifest_of(item: Item) -> Body:
    names = {"name": item.name, **({"namespace": item.namespace} if item.namespace else {})}
    return {**item.body, "kind": item.kind, "metadata": {**mapping(item.body.get("metadata")), **names}}
