"""Where to deploy, and what that cluster allows."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_name, check_port_range
from constructs_lib.checks.errors import Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.kube.image import Image, as_image

if TYPE_CHECKING:
    from constructs_lib.synth.cdk import TerraformStack

DEFAULT_NODE_PORT_RANGE = (30000, 32767)  # kube-apiserver's --service-node-port-range


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """One context of one kubeconfig. The context must be named: the current one is never used."""

    context: str
    kubeconfig: str | os.PathLike[str] = "~/.kube/config"
    domain: str = "cluster.local"
    node_port_range: tuple[int, int] = DEFAULT_NODE_PORT_RANGE
    storage_class: str | None = None
    """For volumes that name none. Without it, the cluster's default class."""
    image_mirror: str | None = None
    """A registry, with an optional path, that takes the place of every image's own registry."""
    image_replacements: Mapping[str, str | Image] = field(default_factory=dict, hash=False)
    """Images to run instead of others. A key without a tag or digest matches every version. Comes before the mirror."""
    create_namespaces: bool = True
    """Turn off where the deploying role may not create namespaces."""
    wait: bool = True
    """Turn off only where no pod can run: nothing is then waited for or rolled back."""
    known_by: Literal["uid", "context"] | None = None
    """How a state tells its own cluster from another: by the UID of the namespace kube-system, or by the name of the
    context. Without it, by the UID, unless the role may not create namespaces, and so may not read them either."""

    def __post_init__(self) -> None:
        with Problems("Cluster") as problems:
            if not isinstance(self.context, str) or not self.context:
                problems.add(f"context is {shown(self.context)}; name one from `kubectl config get-contexts`")
            if not isinstance(self.kubeconfig, str | os.PathLike) or not self.kubeconfig:
                problems.add(f"kubeconfig is {shown(self.kubeconfig)}; give the path of a kubeconfig file")
            check_name(problems, "domain", self.domain, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
            check_port_range(problems, "node_port_range", self.node_port_range)
            for flag in ("create_namespaces", "wait"):
                problems.typed(flag, getattr(self, flag), bool)
            if self.known_by is not None:
                problems.choice("known_by", self.known_by, ("uid", "context"))
            replacements = problems.keyed("image_replacements", self.image_replacements)
            object.__setattr__(self, "image_replacements", replacements)
            for image in (*replacements, *replacements.values()):
                with problems.catching():
                    as_image(image)
            if self.image_mirror is not None:
                with problems.catching():
                    self._mirrored(Image(name="example"))

    def attach(self, stack: "TerraformStack") -> None:
        """Lets Gatehouse constructs live in a plain stack. The stack's own providers and backend stay as they are."""
        from constructs_lib.synth.site import Site  # not at the top, so that using a Cluster does not start Node

        Site.attach(stack, self)

    def image(self, image: str | Image) -> Image:
        """The image that runs on this cluster in the place of `image`."""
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
        """Equal for two values that mean the same cluster."""
        path = os.fspath(self.kubeconfig)
        return (path if is_token(path) else str(Path(path).expanduser().resolve()), self.context)
