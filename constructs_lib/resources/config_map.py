"""A ConfigMap from files and literals, under the name that kustomize would give it."""

import base64
import json
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from constructs import Construct

from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_data_key, check_metadata
from constructs_lib.checks.errors import ConfigError, Problems, shown
from constructs_lib.checks.files import user_path
from constructs_lib.checks.tokens import terraform_text
from constructs_lib.kube.git import GitSource
from constructs_lib.resources import config_map_resource
from constructs_lib.resources.config_map_data import Content, File, as_text, file_pairs, literal_pairs, suffix
from constructs_lib.resources.config_map_resource import SourceRef
from constructs_lib.resources.crd import CustomResource, CustomResourceDefinition
from constructs_lib.synth.arguments import Arguments, place_of
from constructs_lib.synth.claims import OBJECT
from constructs_lib.synth.component import Component
from constructs_lib.synth.values import MAX_INLINE_CHARACTERS

_SUFFIX_LENGTH = len("-7kcm455446")


class ConfigMapGenerator(Component):
    """A ConfigMap made from files and literals, whose `.name` ends in a hash of its content, as kustomize's does.

    New content gets a new name, so the pods that use it roll. The old ConfigMap is deleted after everything in the
    stack that depends on the generator has been updated.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        namespace: Its Kubernetes namespace.
        name: The ConfigMap's name before the hash. Default: `id`.
        files: Paths, "key=path" strings, or a dict of paths by key. Default: none.
        literals: "key=value" strings, or a dict of values by key. Default: none.
        envs: Paths of files with KEY=value lines. Default: none.
        source: A folder or a `GitSource` in which the paths start, and which they cannot leave. Default: the working
            directory.
        labels: The ConfigMap's labels. Default: none.
        annotations: The ConfigMap's annotations. Default: none.
        hash_suffix: Whether the name ends in the hash. Default: True.
        depends_on: Constructs or Terraform resources to apply first. Default: none.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        namespace: str,
        name: str | None = None,
        files: Sequence[File] | Mapping[str, File] = (),
        literals: Sequence[str] | Mapping[str, str] = (),
        envs: Sequence[File] = (),
        source: File | GitSource | None = None,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        hash_suffix: bool = True,
        depends_on: Sequence[Construct] = (),
    ) -> None:
        limit = MAX_SUBDOMAIN_LENGTH - (_SUFFIX_LENGTH if hash_suffix else 0)
        with Arguments(ConfigMapGenerator, locals(), name_limit=limit, dots=True) as arguments:
            metadata = check_metadata(arguments, labels, annotations)
            with arguments.catching():
                content = Content(arguments, _folder(source))
                content.add_envs(envs)
                content.add_literals(literals)
                content.add_files(files)
        self._start(arguments)
        self.fingerprint = suffix(content.data)
        """The hash of its content, whether or not the name has it."""
        self.hash_suffix = hash_suffix
        texts = {key: text for key, value in content.data.items() if (text := _exact_text(value)) is not None}
        binary = {key: base64.b64encode(value).decode() for key, value in content.data.items() if key not in texts}
        self.keys = tuple(sorted(content.data))
        self.binary_keys = tuple(sorted(binary))
        """The keys in `binaryData`. A pod can mount them, but cannot have them as variables."""

        generated = f"{self.name}-{self.fingerprint}" if hash_suffix else self.name
        for claimed in {self.name, generated}:
            self._claim(OBJECT("ConfigMap", namespace, claimed))
        escaped = {field: {k: terraform_text(v) for k, v in texts.items()} for field, texts in metadata.items()}
        settings: dict[str, object] = {
            "metadata": {"name": generated, "namespace": namespace, **escaped},
            "data": self._for_terraform("data", texts),
            "binary_data": self._for_terraform("binary", binary),
            # This also delays its deletion until the pods that use it are updated.
            "lifecycle": {"create_before_destroy": True},
        }
        # Each content has an address of its own. Were it replaced at one address, a revert after a failed deploy
        # would try to create the ConfigMap that is still there.
        self._add_resource("kubernetes_config_map_v1", "config", settings, self.fingerprint if hash_suffix else "")
        self.name = generated

    @classmethod
    def from_resource(
        cls,
        scope: Construct,
        id: str,
        resource: File | Mapping[str, Any],
        *,
        source: File | GitSource,
        name: str | None = None,
        namespace: str | None = None,
        hash_suffix: bool = False,
        depends_on: Sequence[Construct] = (),
    ) -> "ConfigMapGenerator":
        """Makes at synth the ConfigMap that the controller of a `kurtis.dev.br` resource would make in the cluster.

        Args:
            scope: The stack or construct that it belongs to.
            id: Its id in `scope`.
            resource: A YAML file that has the resource, or the resource as a dict.
            source: The folder or `GitSource` that takes the place of the resource's `sourceRef`.
            name: Picks one resource from a file that has several. Default: the only one.
            namespace: The ConfigMap's namespace. It also picks between resources of one name. Default: the resource's.
            hash_suffix: Whether the name ends in a hash of the content. Default: False.
            depends_on: Constructs or Terraform resources to apply first. Default: none.
        """
        with Problems(place_of(scope, id)).check_types(cls.from_resource, locals()):
            found = config_map_resource.read_resource(resource, name, namespace)
            namespace = namespace or found["metadata"].get("namespace")
            if namespace is None:
                raise ConfigError("the resource has no metadata.namespace; pass namespace=")
        spec = found["spec"]
        return cls(
            scope,
            id,
            name=found["metadata"]["name"],
            namespace=namespace,
            files=spec.get("files") or (),
            literals=spec.get("literals") or (),
            labels=spec.get("labels"),
            annotations=spec.get("annotations"),
            source=source,
            hash_suffix=hash_suffix,
            depends_on=depends_on,
        )

    @staticmethod
    def emit(
        scope: Construct,
        id: str,
        *,
        namespace: str,
        source_ref: SourceRef,
        name: str | None = None,
        files: Sequence[File] | Mapping[str, File] = (),
        literals: Sequence[str] | Mapping[str, str] = (),
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        depends_on: Sequence[Construct] = (),
    ) -> CustomResource:
        """Deploys a `kurtis.dev.br` resource, for a cluster that already has its CRD and its controller.

        Args:
            scope: The stack or construct that it belongs to.
            id: Its id in `scope`.
            namespace: Its Kubernetes namespace.
            source_ref: The Flux source that has the files.
            name: The resource's name. Default: `id`.
            files: Paths in the source, "key=path" strings, or a dict of paths by key. Default: none.
            literals: "key=value" strings, or a dict of values by key. Default: none.
            labels: The ConfigMap's labels. Default: none.
            annotations: The ConfigMap's annotations. Default: none.
            depends_on: Constructs or Terraform resources to apply first. Default: none.
        """
        with Problems(place_of(scope, id)).check_types(ConfigMapGenerator.emit, locals()) as problems:
            texts, paths = list(literal_pairs(problems, literals)), list(file_pairs(problems, files))
            for key, times in Counter(key for _, key, _ in (*texts, *paths)).items():
                check_data_key(problems, key)
                if times > 1:
                    problems.add(f"the key {shown(key)} is there twice; remove or rename one")
            lists = {
                "files": [str(path) if Path(str(path)).name == key else f"{key}={path}" for _, key, path in paths],
                "literals": [
                    f'{key}="{text}"' if text[:1] in ("'", '"') else f"{key}={text}" for _, key, text in texts
                ],
            }
            spec = {**check_metadata(problems, labels, annotations), **{k: v for k, v in lists.items() if v}}
        definitions = [config_map_resource.DEFINITION]
        return CustomResource(
            scope,
            id,
            definition=CustomResourceDefinition(scope, f"{id}.definition", definitions=definitions, install=False),
            namespace=namespace,
            name=name,
            spec={**spec, "sourceRef": source_ref.to_kubernetes()},
            depends_on=depends_on,
        )

    def _for_terraform(self, field: str, texts: Mapping[str, str]) -> object:
        encoded = json.dumps(texts, sort_keys=True, indent=0)
        # CDKTF would take the first for one of its tokens, and loses a key with the second's name.
        if len(encoded) <= MAX_INLINE_CHARACTERS and not any(odd in encoded for odd in ("TfToken[", "__proto__")):
            return {key: terraform_text(text) for key, text in texts.items()} or None
        path = self._site.text_asset(f"{field}-{self.namespace}_{self.name}", "data.json", encoded)
        return f'${{jsondecode(file("{path}"))}}'


def _folder(source: object) -> Path | None:
    if isinstance(source, GitSource):
        return source.checkout()
    if source is None:
        return None
    if not (folder := user_path("source", source)).is_dir():
        raise ConfigError("source is not a folder; give the path of one, or a GitSource")  # it may be a URL's password
    return folder


def _exact_text(value: bytes) -> str | None:
    """Returns None for bytes, and for text that would change: Terraform normalises it, and the provider drops a BOM."""
    text = as_text(value)
    return text if text is not None and unicodedata.is_normalized("NFC", text) and text[:1] != "\ufeff" else None
