"""A Secret whose values are in no file that Terraform writes."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from constructs import Construct

from constructs_lib.checks.arguments import MAX_INT32, MAX_SUBDOMAIN_LENGTH, check_data_key, check_number, short_hash
from constructs_lib.checks.errors import ConfigError, shown
from constructs_lib.checks.files import user_path
from constructs_lib.checks.tokens import is_token, terraform_text
from constructs_lib.contract import CERTIFICATE_ANNOTATION, KEYS_ANNOTATION, OFFLINE, SECRET_VARIABLE
from constructs_lib.kube.certificates import certificates_in, content_of, described, is_untracked
from constructs_lib.kube.refs import SecretRef
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.cdk import TerraformVariable
from constructs_lib.synth.claims import OBJECT, Unique
from constructs_lib.synth.component import Component
from constructs_lib.synth.release import Release
from constructs_lib.synth.site import Site, path_for_terraform

TLS_KEYS = frozenset({"tls.crt", "tls.key"})
_VARIABLE = Unique[str]("the variable {}", "rename one of the Secrets, or its key")


class Secret(Component):
    """A Secret whose values are never written to a plan, a state or any other Terraform file.

    Each value is read at deploy, from the environment variable that `variable(key)` names or from a file. A
    certificate is public, so the fingerprint of a certificate file is in the plan, and a renewed one is sent by itself.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        namespace: Its Kubernetes namespace.
        keys: The keys whose values come from environment variables. Default: none, and `files` is then required.
        files: The file that holds each key's value. It cannot be combined with `keys`. Default: none.
        name: The Secret's name. Default: `id`.
        revision: Raise it to send the values again. Terraform keeps no copy, so it cannot see one change. Default: 1.
        type: The Secret's type, such as "kubernetes.io/tls". Default: "Opaque".
        base64: Whether the variables hold base64. Use it for bytes, and for text that must not be normalised. Default:
            False.
        depends_on: Constructs or Terraform resources to apply first. Default: none.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        namespace: str,
        keys: Sequence[str] = (),
        files: Mapping[str, str | os.PathLike[str]] | None = None,
        name: str | None = None,
        revision: int = 1,
        type: str = "Opaque",
        base64: bool = False,
        depends_on: Sequence[Construct] = (),
    ) -> None:
        with Arguments(Secret, locals(), name_limit=MAX_SUBDOMAIN_LENGTH, dots=True) as arguments:
            if files is None:
                _check_keys(arguments, keys)
            else:
                _check_files(arguments, files, alone=not keys and not base64)
            if type == "kubernetes.io/tls" and not arguments.found and not {*(files or keys)} >= TLS_KEYS:
                arguments.add(f"the type {type} needs the keys {' and '.join(sorted(TLS_KEYS))}; add them")
            check_number(arguments, "revision", revision, 1)
            if is_token(revision):
                arguments.add("revision is a CDKTF token; write a number, so that a rotation shows in the code")
        self._start(arguments)
        self.keys = tuple(sorted(files or keys))
        # A new key must be sent too, even if nobody raised the revision.
        self._plain_version = _version(revision, self.keys, base64)
        self._files = {key: user_path("files", file) for key, file in (files or {}).items()}
        self._certificates = _certificates(self._files)
        certificates = "; ".join(f"{key} {text}" for key, text in self._certificates.items())
        self.version = _version(self._plain_version, certificates) if certificates else self._plain_version
        """Changes whenever the values are sent."""
        self._claim(OBJECT("Secret", namespace, self.name))
        attribute = "binary_data_wo" if base64 or files else "data_wo"
        annotations = {KEYS_ANNOTATION: " ".join(self.keys)}
        annotations |= {CERTIFICATE_ANNOTATION: certificates} if certificates else {}
        settings: dict[str, object] = {
            "metadata": {"name": self.name, "namespace": namespace, "annotations": annotations},
            "type": terraform_text(type),
            attribute: {key: self._read(files[key]) if files else self._add_variable(key, base64) for key in self.keys},
            f"{attribute}_revision": self.version,
        }
        self._add_resource("kubernetes_secret_v1", "secret", settings)

    def variable(self, key: str) -> str:
        """Returns the environment variable of a key: `TF_VAR_secret_<namespace>_<name>_<key>`, with `_` for `-` and
        `.`.

        Args:
            key: One of the Secret's keys.
        """
        return f"TF_VAR_{SECRET_VARIABLE}" + _as_word(f"{self.namespace}_{self.name}_{self.ref(key).key}")

    def ref(self, key: str) -> SecretRef:
        """Returns a reference to one key, for an `env` or for any argument that takes a `SecretRef`.

        Args:
            key: One of the Secret's keys.
        """
        if key not in self.keys:
            raise ConfigError(f"{self.node.path}: has no key {shown(key)}; use one of {', '.join(self.keys)}")
        return SecretRef(self.name, key, namespace=self.namespace)

    def _content(self, key: str) -> bytes | None:
        """Returns None unless the key comes from a file that is there at synth."""
        return content_of(self._files[key]) if key in self._files else None

    def _version_of(self, keys: Iterable[str]) -> int:
        """A renewal changes a certificate and its private key, so it does not restart what reads only other keys."""
        renewed = (key in self._certificates or key.endswith(("key", "key.pem")) or is_token(key) for key in keys)
        return self.version if any(renewed) else self._plain_version

    def _read(self, file: str | os.PathLike[str]) -> str:
        path = path_for_terraform(self._site.stack, file)
        return f"${{filebase64(pathexpand({terraform_text(json.dumps(path, ensure_ascii=False))}))}}"

    def _add_variable(self, key: str, base64: bool) -> str:
        self._claim(_VARIABLE(self.variable(key)))
        name = self.variable(key).removeprefix("TF_VAR_")
        # With no default, Terraform would prompt for a missing value, and an unattended deploy would hang.
        variable = TerraformVariable(self, name, type="string", default="", sensitive=True)
        variable.override_logical_id(name)
        variable.add_override("ephemeral", True)
        where = f"{self.variable(key)}, the key {key} of Secret {self.namespace}/{self.name}"
        variable.add_validation(condition=f'${{var.{name} != ""}}', error_message=f"Set {where}.")
        if base64:
            variable.add_validation(
                condition=f'${{can(regex("^[A-Za-z0-9+/\\\\r\\\\n]*[=\\\\r\\\\n]*$", var.{name}))}}',
                error_message=f"Encode as base64 the value of {where}.",
            )
        return f"${{var.{name}}}"


def declared_secret(site: Site, namespace: str, name: str) -> Secret | None:
    """Returns the Secret construct of that name, if any stack of the same cluster declares one."""
    found = site.coordinator.owner(site.cluster.identity, OBJECT("Secret", namespace, name))
    return found if isinstance(found, Secret) else None


def order_after_secrets(release: Release, refs: Iterable[SecretRef]) -> str:
    """Applies `release` after each Secret in `refs` that the app declares. The result changes with their values."""
    site, namespace, refs = release.owner._site, release.owner.namespace, list(refs)
    versions = []
    for name in sorted({ref.name for ref in refs}):
        owner = site.coordinator.owner(site.cluster.identity, OBJECT("Secret", namespace, name))
        if isinstance(owner, Component):
            site.coordinator.order(release.resource, after=owner.resource)
        if isinstance(owner, Secret):
            for ref in refs:
                if ref.name == name and not is_token(ref.key):
                    owner.ref(ref.key)  # refuses a key that it lacks
            versions.append(f"{name}={owner._version_of(ref.key for ref in refs if ref.name == name)}")
    return " ".join(versions)


def _version(*parts: object) -> int:
    return int(short_hash(repr(parts)), 16) % MAX_INT32 + 1


def _certificates(files: Mapping[str, Path]) -> dict[str, str]:
    """Describes each file that holds certificates. A file may be absent until the deploy."""
    found = {}
    for key, path in sorted(files.items()):
        # `review --base` finds only git's files at the older revision, so any other would always seem new.
        if (chain := certificates_in(content_of(path) or b"")) and not (os.environ.get(OFFLINE) and is_untracked(path)):
            found[key] = described(chain)
    return found


def _as_word(text: str) -> str:
    return re.sub(r"[-.]", "_", text)


def _check_files(arguments: Arguments, files: object, *, alone: bool) -> None:
    if not alone:
        arguments.add("files= cannot be mixed with keys= or base64=; use two Secrets")
    if not isinstance(files, Mapping) or not files:
        arguments.add("files must map keys to paths, such as files={'tls.key': 'private/app.key'}")
        return
    for key, path in files.items():
        check_data_key(arguments, key)
        # Not quoted back: it may be the file's content.
        if not isinstance(path, str | os.PathLike) or is_token(path) or not re.fullmatch(r".+", os.fspath(path)):
            arguments.add(f"files[{shown(key)}] is not a path known at synth; name the file that holds the value")


def _check_keys(arguments: Arguments, keys: Sequence[str]) -> None:
    if not isinstance(keys, list | tuple) or not keys:
        # Not quoted back: a dict here would hold the values.
        arguments.add("keys must be a list of key names, such as keys=['password']; values come from TF_VAR_ variables")
        return
    seen: dict[str, str] = {}
    for key in keys:
        check_data_key(arguments, key)
        if (word := _as_word(str(key))) in seen:
            arguments.add(f"keys {shown(seen[word])} and {shown(key)} would share one variable; drop or rename one")
        seen[word] = key
