"""One CustomResourceDefinition, as its project publishes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jsonschema import Draft4Validator

from constructs_lib.checks.errors import ConfigError, Problems, shown
from constructs_lib.contract import KEEP
from constructs_lib.kube.escaping import MAX_EXACT_INTEGER

API_VERSION = "apiextensions.k8s.io/v1"
_META_SCHEMA = Draft4Validator(Draft4Validator.META_SCHEMA)
_FIXED = {"apiVersion": [API_VERSION], "kind": ["CustomResourceDefinition"], "spec.scope": ["Namespaced", "Cluster"]}
_NEEDED = {
    "metadata.name": str,
    "spec.group": str,
    "spec.names.kind": str,
    "spec.names.plural": str,
    "spec.versions": list,
}


@dataclass(frozen=True)
class Definition:
    manifest: dict[str, Any]
    """The manifest to install."""
    name: str
    group: str
    kind: str
    namespaced: bool

    @classmethod
    def read(cls, published: Any) -> "Definition":
        with Problems(f"CustomResourceDefinition {_at(published, 'metadata.name') or 'with no name'}") as problems:
            for path, allowed in _FIXED.items():
                problems.choice(path, _at(published, path), allowed)
            for path, expected in _NEEDED.items():
                if not isinstance(found := _at(published, path), expected) or not found:
                    problems.add(
                        f"{path} is missing or is not a valid {expected.__name__}; add it, or is the file cut off?"
                    )
            if not problems.found:
                metadata, spec = published["metadata"], published["spec"]
                if metadata["name"] != (name := f"{spec['names']['plural']}.{spec['group']}"):
                    problems.add(f"it must be named {name}, after its plural and group")
                _check_versions(spec["versions"])
        # Generators and `kubectl get` leave a status and the server's own metadata, which an install must not send.
        own = {key: metadata[key] for key in ("name", "labels") if metadata.get(key)}
        annotations = metadata.get("annotations") if isinstance(metadata.get("annotations"), Mapping) else {}
        kept = {
            k: v for k, v in annotations.items() if not str(k).startswith(("helm.sh/", "meta.helm.sh/", "kubectl."))
        }
        manifest = {
            "apiVersion": API_VERSION,
            "kind": "CustomResourceDefinition",
            "metadata": {**own, "annotations": {**kept, **KEEP}},
            "spec": _bounded(
                {key: value for key, value in spec.items() if (key, value) != ("preserveUnknownFields", False)}
            ),
        }
        return cls(manifest, name, spec["group"], spec["names"]["kind"], spec["scope"] == "Namespaced")

    def version(self, name: str | None) -> Mapping[str, Any]:
        served = {version["name"]: version for version in self.manifest["spec"]["versions"] if version["served"]}
        stored = (version for version in served.values() if version["storage"])
        found: Mapping[str, Any] | None = next(stored, None) if name is None else served.get(str(name))
        if found is None:
            raise ConfigError(f"version is {shown(name)}; {self.kind} is served as {', '.join(served) or 'none'}")
        return found


def namespaced_definition(
    group: str, version: str, kind: str, *, spec: Mapping[str, Any], status: Mapping[str, Any], **of_version: object
) -> dict[str, Any]:
    """A CRD of one version, from the schemas of its `spec` and `status`."""
    singular = kind.lower()
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}}
    served = {"name": version, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    return {
        "apiVersion": API_VERSION,
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{singular}s.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "listKind": f"{kind}List", "singular": singular, "plural": f"{singular}s"},
            "versions": [{**served, **of_version}],
        },
    }


def _at(document: Any, path: str) -> Any:
    for key in path.split("."):
        document = document.get(key) if isinstance(document, Mapping) else None
    return document


def _check_versions(versions: Any) -> None:
    for index, version in enumerate(versions):
        match version:
            case {"name": str(), "served": bool(), "storage": bool(), "schema": {"openAPIV3Schema": {**schema}}}:
                _check_schema(version["name"], schema)
            case _:
                raise ConfigError(
                    f"versions[{index}] needs a name, served and storage as true or false, and schema.openAPIV3Schema"
                )
    if sum(version["storage"] for version in versions) != 1:
        raise ConfigError("exactly one version must have storage: true")


def _check_schema(version: str, schema: Any, path: str = "") -> None:
    def wrong(place: str, reason: str) -> ConfigError:
        return ConfigError(
            f"the schema of {version} is wrong at {place.strip('.') or 'its top'} ({reason}); correct it"
        )

    if not isinstance(schema, Mapping) or "$ref" in schema:
        raise wrong(path, "Kubernetes takes one schema here, with no $ref")
    own: dict[str, Any] = {}
    inner: dict[str, Any] = {}
    for key, value in schema.items():
        if key == "properties" and isinstance(value, Mapping):
            inner |= {f"{key}.{name}": member for name, member in value.items()}
        elif key in ("allOf", "anyOf", "oneOf") and isinstance(value, list):
            inner |= {f"{key}.{index}": member for index, member in enumerate(value)}
        elif key in ("items", "not", "additionalProperties") and not isinstance(value, bool):
            inner[key] = value
        elif (key, value) != ("description", None):
            own[key] = value
    for error in _META_SCHEMA.iter_errors(own):
        if error.validator not in ("minItems", "uniqueItems"):  # the API server takes an empty list, and a repeat
            raise wrong(".".join(map(str, (path, *error.path))), error.message[:100])
    for place, member in inner.items():
        _check_schema(version, member, f"{path}.{place}")


def _bounded(value: Any) -> Any:
    """A bound such as `maximum: 9223372036854775807` is a float64 to the API server too."""
    if isinstance(value, Mapping):
        bounds = (key for key in ("maximum", "minimum") if type(value.get(key)) is int)
        floats = {key: float(value[key]) for key in bounds if abs(value[key]) > MAX_EXACT_INTEGER}
        return {key: _bounded(member) for key, member in value.items()} | floats
    return [_bounded(member) for member in value] if isinstance(value, list) else value
