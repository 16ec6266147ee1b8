"""The fields of a `Cluster`, which need no CDKTF."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_name, check_port_range
from constructs_lib.checks.errors import ConfigError, checks_types, shown, value_problems
from constructs_lib.checks.tokens import is_token
from constructs_lib.kube.credentials import Credentials, InCluster
from constructs_lib.kube.image import Image, as_image

DEFAULT_KUBECONFIG = "~/.kube/config"
DEFAULT_NODE_PORT_RANGE = (30000, 32767)  # kube-apiserver's --service-node-port-range


@dataclass(frozen=True, kw_only=True)
class ClusterSettings:
    """Where to deploy, and what that cluster allows. The public subclass `Cluster` documents each field."""

    context: str
    kubeconfig: str | os.PathLike[str] = DEFAULT_KUBECONFIG
    credentials: Credentials | InCluster | None = None
    domain: str = "cluster.local"
    node_port_range: tuple[int, int] = DEFAULT_NODE_PORT_RANGE
    storage_class: str | None = None
    image_mirror: str | None = None
    image_replacements: Mapping[str, str | Image] = field(default_factory=dict, hash=False)
    create_namespaces: bool = True
    wait: bool = True
    openshift: bool = False
    known_by: Literal["uid", "context"] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.credentials, Credentials | InCluster | None):  # not quoted, as it may be a secret
            raise ConfigError(f"Cluster: credentials is {type_of(self.credentials)}; pass Credentials or InCluster")
        with value_problems(self, "Cluster") as problems:
            if not isinstance(self.context, str) or not self.context:
                problems.add(f"context is {shown(self.context)}; name one from `kubectl config get-contexts`")
            if not isinstance(self.kubeconfig, str | os.PathLike) or not self.kubeconfig:
                problems.add(f"kubeconfig is {shown(self.kubeconfig)}; give the path of a kubeconfig file")
            if self.credentials and self.kubeconfig != DEFAULT_KUBECONFIG:
                problems.add("has both a kubeconfig and credentials; drop one")
            if self.credentials and is_token(self.context):
                problems.add("context is a token; with credentials it only names the cluster, so write it as text")
            check_name(problems, "domain", self.domain, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
            check_port_range(problems, "node_port_range", self.node_port_range)
            replacements = problems.keyed("image_replacements", self.image_replacements)
            object.__setattr__(self, "image_replacements", replacements)
            for image in (*replacements, *replacements.values()):
                with problems.catching():
                    as_image(image)
            if self.image_mirror is not None:
                with problems.catching():
                    self._mirrored(Image(name="example"))

    @checks_types
    def image(self, image: str | Image) -> Image:
        """Returns the image that this cluster runs in place of `image`, after its replacements and its mirror.

        Args:
            image: The image that the code asks for.
        """
        wanted = as_image(image)
        replacements = {str(as_image(old)): as_image(new) for old, new in self.image_replacements.items()}
        if new := replacements.get(str(wanted)) or replacements.get(wanted.full_name):
            version = new if new.tag or new.digest else wanted
            return replace(
                new, tag=version.tag, digest=version.digest, pull_policy=new.pull_policy or wanted.pull_policy
            )
        return self._mirrored(wanted)

    def _mirrored(self, image: Image) -> Image:
        if self.image_mirror is None:
            return image
        registry, _, path = self.image_mirror.rstrip("/").partition("/")
        return replace(image, registry=registry, repository="/".join(filter(None, (path, image.repository))))

    @property
    def identity(self) -> tuple[str, str]:
        """The kubeconfig's full path or the credentials' host, and the context. It is the same for one cluster."""
        if self.credentials:
            return (self.credentials.host, self.context)
        path = os.fspath(self.kubeconfig)
        return (path if is_token(path) else str(Path(path).expanduser().resolve()), self.context)
