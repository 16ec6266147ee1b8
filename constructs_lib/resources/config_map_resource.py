"""The `ConfigMapGenerator` resource of angelokurtis/configmap-generator, whose controller reads a Flux source."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_name
from constructs_lib.checks.errors import ConfigError, Problems, value_problems
from constructs_lib.checks.files import user_path
from constructs_lib.checks.yaml_file import read_objects
from constructs_lib.resources.crd_definition import namespaced_definition
from constructs_lib.resources.crd_schema import mistakes

SourceKind = Literal["GitRepository", "Bucket"]

GROUP, VERSION, KIND = "kurtis.dev.br", "v1beta1", "ConfigMapGenerator"

_TEXT = {"type": "string"}
_SOURCE_REF = {
    "type": "object",
    "required": ["kind", "name"],
    "properties": {
        **dict.fromkeys(("apiVersion", "name", "namespace"), _TEXT),
        "kind": {**_TEXT, "enum": list(get_args(SourceKind))},
    },
}
_SPEC = {
    "type": "object",
    "required": ["sourceRef"],
    "properties": {
        **{field: {"type": "object", "additionalProperties": _TEXT} for field in ("annotations", "labels")},
        **{field: {"type": "array", "items": _TEXT} for field in ("files", "literals")},
        "sourceRef": _SOURCE_REF,
    },
}
DEFINITION = namespaced_definition(GROUP, VERSION, KIND, spec=_SPEC, status={"type": "object"})


@dataclass(frozen=True)
class SourceRef:
    """A Flux source, for `ConfigMapGenerator.emit`.

    Args:
        kind: "GitRepository" or "Bucket".
        name: The source's name.
        namespace: The source's namespace. Default: the namespace of the resource that names it.
        api_version: The source's API version. Default: none.
    """

    kind: SourceKind
    name: str
    _: KW_ONLY
    namespace: str | None = None
    api_version: str | None = None

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            check_name(problems, "name", self.name, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
            if self.namespace is not None:
                check_name(problems, "namespace", self.namespace)

    def to_kubernetes(self) -> dict[str, str]:
        """Returns the resource's `sourceRef` field."""
        fields = {"apiVersion": self.api_version, "kind": self.kind, "name": self.name, "namespace": self.namespace}
        return {key: value for key, value in fields.items() if value is not None}


def read_resource(resource: object, name: str | None, namespace: str | None) -> Mapping[str, Any]:
    """Checks and returns the file's only ConfigMapGenerator, or the one with that name and namespace."""
    place = "the resource" if isinstance(resource, Mapping) else str(resource)
    found = []
    for document in [resource] if isinstance(resource, Mapping) else read_objects(user_path("resource", resource)):
        match document:
            case {"apiVersion": api_version, "kind": kind, "metadata": {"name": str()}}:
                found += [document] * ((api_version, kind) == (f"{GROUP}/{VERSION}", KIND))
    if not found:
        raise ConfigError(f"{place} has no {KIND} of {GROUP}/{VERSION} with a metadata.name; name the resource's file")
    named = [each for each in found if name in (None, each["metadata"]["name"])]
    if len(named) > 1:
        named = [each for each in named if each["metadata"].get("namespace") == namespace]
    if len(named) != 1:
        listed = ", ".join(f"{each['metadata'].get('namespace', '')}/{each['metadata']['name']}" for each in found)
        raise ConfigError(f"{place} has {listed}; pick one with name= and namespace=")
    chosen: Mapping[str, Any] = named[0]
    with Problems(place) as problems:
        fields = {
            key: value for key, value in chosen.items() if key not in ("apiVersion", "kind", "metadata", "status")
        }
        problems.add(*mistakes({"type": "object", "required": ["spec"], "properties": {"spec": _SPEC}}, fields))
    return chosen
