"""CustomResourceDefinitions, and resources that are checked against them at synth."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from constructs import Construct

from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_metadata, release_name, short_hash
from constructs_lib.checks.errors import ConfigError, Problems, nearest, shown
from constructs_lib.checks.files import user_path
from constructs_lib.checks.yaml_file import read_objects
from constructs_lib.resources.crd_definition import Definition
from constructs_lib.resources.crd_schema import mistakes
from constructs_lib.synth.arguments import Arguments, place_of
from constructs_lib.synth.cdk import Annotations
from constructs_lib.synth.claims import CLUSTER_WIDE_OBJECT, OBJECT, Unique
from constructs_lib.synth.component import Component, Part
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS, Release
from constructs_lib.synth.values import Values

_DEFINITION = Unique[str]("the CustomResourceDefinition {}", "pass install=False to one of them")


class CustomResourceDefinition(Construct):
    """One or more CRDs. They and their resources stay in the cluster when the construct is removed or destroyed.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        definitions: The CRDs, as dicts.
        install: Whether to install them. If False, they only serve to check resources at synth. Default: True.
        namespace: Where Helm keeps its records of them. Default: "default".
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        definitions: Sequence[Mapping[str, Any]],
        install: bool = True,
        namespace: str = "default",
    ) -> None:
        self._definitions: list[Definition] = []
        releases = []
        with Problems(place_of(scope, id)).check_types(CustomResourceDefinition, locals()) as problems:
            if scope.node.try_find_child(id) is not None:
                problems.add(f"another construct here has the id {id!r}; change the id")
            if isinstance(definitions, Mapping) or not problems.listed("definitions", definitions) or not definitions:
                raise ConfigError("definitions must be a list of dicts, one for each CustomResourceDefinition")
            for manifest in definitions:
                with problems.catching():
                    definition = Definition.read(manifest)
                    if any(other.name == definition.name for other in self._definitions):
                        raise ConfigError(f"{definition.name} is there twice; remove one")
                    self._definitions.append(definition)
                    if install:
                        releases.append((definition, Values.for_objects([definition.manifest])))
        super().__init__(scope, id)
        self._releases: dict[str, Component] = {}
        for definition, values in releases:
            # Each release is named after its CRD, so it finds the CRD again under any construct id.
            part = self._releases[definition.name] = Part(
                self, definition.name, name=definition.name, namespace=namespace
            )
            part._claim(_DEFINITION(definition.name))
            # An atomic release also waits until the API server serves the new kind.
            Release(part, release_name("crd", definition.name), "crd", {"atomic": True}).set_values(values)

    @classmethod
    def from_file(
        cls,
        scope: Construct,
        id: str,
        path: str | os.PathLike[str],
        *,
        install: bool = True,
        namespace: str = "default",
    ) -> "CustomResourceDefinition":
        """Reads the CRDs in a YAML or JSON file. Objects of other kinds are left out, with a warning.

        Args:
            scope: The stack or construct that it belongs to.
            id: Its id in `scope`.
            path: The file, which may have any number of documents.
            install: Whether to install them. If False, they only serve to check resources at synth. Default: True.
            namespace: Where Helm keeps its records of them. Default: "default".
        """
        definitions, others = [], set()
        for item in read_objects(user_path(f"{place_of(scope, id)}: path", path)):
            kind = item.get("kind") if isinstance(item, dict) else None
            if kind == "CustomResourceDefinition":
                definitions.append(item)
            else:
                others.add(str(kind or "a document with no kind"))
        listed = ", ".join(sorted(others))
        if not definitions:
            raise ConfigError(f"{path} has no CustomResourceDefinition, but {listed or 'nothing'}; name the CRD's file")
        with Problems(str(path)):
            found = cls(scope, id, definitions=definitions, install=install, namespace=namespace)
        if others:
            Annotations.of(found).add_warning(
                f"{path} also has {listed}, which is left out; use a HelmRelease for that"
            )
        return found

    @property
    def releases(self) -> list[Component]:
        """The components that install the CRDs, one for each."""
        return list(self._releases.values())

    def _find(self, kind: str | None) -> tuple[Definition, Component | None]:
        matches = [each for each in self._definitions if kind in (None, each.kind, each.name)]
        if len(matches) == 1:
            return matches[0], self._releases.get(matches[0].name)
        kinds = [each.kind for each in self._definitions]
        choices = kinds if len(set(kinds)) == len(kinds) else [each.name for each in self._definitions]
        meant = None if matches else nearest(str(kind), choices)
        fix = f"did you mean {meant}?" if meant else f"pass kind= one of {', '.join(choices)}"
        raise ConfigError(f"kind is {shown(kind)}; {fix}")


class CustomResource(Component):
    """One custom resource. Synth checks it against the schema in its CRD.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        namespace: Its Kubernetes namespace. For a cluster-wide kind, this is only where Helm keeps its record.
        definition: The CRD of its kind.
        name: The resource's name. Default: `id`.
        kind: Its kind, which is required if `definition` has several. Default: the only kind.
        version: The API version to write. Default: the version that the CRD stores.
        spec: Its `spec`. Default: none.
        fields: Top-level fields other than `spec` and the metadata. Default: none.
        labels: Its labels. Default: none.
        annotations: Its annotations. Default: none.
        depends_on: Constructs or Terraform resources to apply first. Default: none.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        definition: CustomResourceDefinition,
        namespace: str,
        name: str | None = None,
        kind: str | None = None,
        version: str | None = None,
        spec: Mapping[str, Any] | None = None,
        fields: Mapping[str, Any] | None = None,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        depends_on: Sequence[Construct] = (),
    ) -> None:
        with Arguments(CustomResource, locals(), name_limit=MAX_SUBDOMAIN_LENGTH, dots=True) as arguments:
            if not isinstance(definition, CustomResourceDefinition):
                raise ConfigError(f"definition is {shown(definition)}; pass a CustomResourceDefinition")
            crd, release = definition._find(kind)
            if release is not None and release.cluster.identity != arguments.cluster.identity:
                arguments.add(f"{definition.node.path} is installed in another cluster; declare one for this cluster")
            served = crd.version(version)
            if served.get("deprecated"):
                arguments.warnings.append(f"{crd.kind} {served['name']} is deprecated; pass another version=")
            metadata = {"name": arguments.name, **check_metadata(arguments, labels, annotations)}
            body = _body(arguments, served, spec, fields)
            item = {"apiVersion": f"{crd.group}/{served['name']}", "kind": crd.kind, "metadata": metadata, **body}
            if not arguments.found:
                values = Values.for_objects([item])  # first, as it refuses what is not JSON or contains itself
                arguments.add(*mistakes(served["schema"]["openAPIV3Schema"], body))
        arguments.depends_on.extend([release] if release else [])
        self._start(arguments)
        self.kind, self.api_version = crd.kind, f"{crd.group}/{served['name']}"
        self._claim(
            OBJECT(crd.name, namespace, self.name) if crd.namespaced else CLUSTER_WIDE_OBJECT(crd.name, self.name)
        )
        role = f"resource-{crd.kind.lower()}-{short_hash(crd.group)[:6]}"
        settings = {"atomic": True, "timeout": DEFAULT_TIMEOUT_SECONDS}
        own = Release(self, release_name(crd.kind.lower(), f"{self.name}.{crd.group}"), role, settings)
        values.apply_to(own.resource, self._site)  # the claim above names the group, as two groups may share a kind


def _body(
    problems: Problems, version: Mapping[str, Any], spec: object, fields: Mapping[str, Any] | None
) -> dict[str, Any]:
    body = problems.keyed("fields", fields)
    for key in sorted(body.keys() & {"apiVersion", "kind", "metadata", "spec"}):
        problems.add(
            f"fields has {key}, which cannot be set there; use definition=, name=, labels=, annotations= or spec="
        )
    if "status" in body and "status" in (version.get("subresources") or {}):
        problems.add("fields has status, which only a controller can write; remove it")
    return body if spec is None else {**body, "spec": spec}
