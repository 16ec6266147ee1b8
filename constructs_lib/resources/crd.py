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
from constructs_lib.synth.cdk import Annotations
from constructs_lib.synth.component import Arguments, Component, Dependency
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS, ReleasedComponent
from constructs_lib.synth.values import Values


class _DefinitionRelease(ReleasedComponent):
    """One CRD in a release that is named after it, which therefore finds it again under any construct id."""

    def __init__(self, arguments: Arguments, definition: Definition, values: Values) -> None:
        super().__init__(arguments)
        self._claim(f"the CustomResourceDefinition {self.name}", "pass install=False to one of them")
        settings = {**self._site.objects_chart(), "atomic": True}  # which also waits until the API serves the kind
        self._add_release(release_name("crd", self.name), "crd", settings)
        self._set_objects([definition.manifest], values)


class CustomResourceDefinition(Construct):
    """One or more CRDs. They stay in the cluster when they are removed or destroyed, and so do their resources.

    With `install=False` they are only for checking resources against. `namespace` is where Helm keeps its records.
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
        with Problems(f"{scope.node.path}/{id}") as problems:
            problems.typed("install", install, bool)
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
            arguments = Arguments.for_part(self, definition.name, name=definition.name, namespace=namespace)
            self._releases[definition.name] = _DefinitionRelease(arguments, definition, values)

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
        """Reads YAML or JSON, with any number of documents. Objects of other kinds are left out, with a warning."""
        definitions, others = [], set()
        for item in read_objects(user_path(f"{scope.node.path}/{id}: path", path)):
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
        """For the `depends_on` of what needs the kinds to exist."""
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


class CustomResource(ReleasedComponent):
    """One object of a kind that `definition` has. `kind` is needed if it has several.

    `version` is the stored one by default. `fields` is for what lies beside `spec`. An object of a cluster-wide kind
    has no namespace, and `namespace` is then only where Helm keeps its record.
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
        depends_on: Sequence[Dependency] = (),
    ) -> None:
        with Arguments(
            scope, id, name=name, namespace=namespace, depends_on=depends_on, name_limit=MAX_SUBDOMAIN_LENGTH, dots=True
        ) as arguments:
            if not isinstance(definition, CustomResourceDefinition):
                raise ConfigError(f"definition is {shown(definition)}; pass a CustomResourceDefinition")
            crd, release = definition._find(kind)
            if release is not None and release.cluster.identity != arguments.site.cluster.identity:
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
        super().__init__(arguments)
        self.kind, self.api_version = crd.kind, f"{crd.group}/{served['name']}"
        self._claim(f"{crd.name} {f'{namespace}/' if crd.namespaced else ''}{self.name}")
        role = f"resource-{crd.kind.lower()}-{short_hash(crd.group)[:6]}"
        settings = {**self._site.objects_chart(), "atomic": True, "timeout": DEFAULT_TIMEOUT_SECONDS}
        self._add_release(release_name(crd.kind.lower(), f"{self.name}.{crd.group}"), role, settings)
        self._set_objects((), values)


def _body(
    problems: Problems, version: Mapping[str, Any], spec: object, fields: Mapping[str, Any] | None
) -> dict[str, Any]:
    body = problems.keyed("fields", fields)
    for key in sorted(body.keys() & {"apiVersion", "kind", "metadata", "spec"}):
        problems.add(f"fields has {key}, which has arguments of its own; use those")
    if "status" in body and "status" in (version.get("subresources") or {}):
        problems.add("fields has status, which only a controller can write; remove it")
    return body if spec is None else {**body, "spec": spec}
