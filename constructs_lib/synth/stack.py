"""A stack that is ready for Gatehouse constructs."""

from collections.abc import Callable

from constructs import Construct

from constructs_lib.checks.errors import ConfigError, shown
from constructs_lib.synth.arguments import place_of
from constructs_lib.synth.cdk import LocalBackend, TerraformBackend, TerraformStack
from constructs_lib.synth.cluster import Cluster
from constructs_lib.synth.site import path_for_terraform


class ClusterStack(TerraformStack):
    """A TerraformStack whose Helm and Kubernetes providers point at one cluster.

    Args:
        scope: The app.
        id: The stack's id. Give each cluster's stacks ids of their own.
        cluster: The cluster to deploy to.
        backend: A `KubernetesState`, or a function that adds any CDKTF backend to the stack that it is given. Default:
            the file `terraform.<id>.tfstate` in the project, as in plain CDKTF.
    """

    def __init__(
        self, scope: Construct, id: str, *, cluster: Cluster, backend: Callable[[TerraformStack], object] | None = None
    ) -> None:
        place_of(scope, id)
        if not isinstance(cluster, Cluster):
            raise ConfigError(f"{id}: cluster is {shown(cluster)}; pass cluster=Cluster(context=...)")
        if backend is not None and (not callable(backend) or isinstance(backend, type)):
            raise ConfigError(
                f"{id}: backend is {shown(backend)}; pass KubernetesState('my-project'), "
                "or a function such as `lambda stack: S3Backend(stack, ...)`"
            )
        super().__init__(scope, id)
        self.cluster = cluster
        cluster.attach(self)
        if backend is not None:
            backend(self)

    def ensure_backend_exists(self) -> TerraformBackend:
        """Adds the local backend if the stack has no other. CDKTF calls this at synth."""
        # CDKTF's default names the same file by its absolute path, which would differ between checkouts.
        backends = (node for node in self.node.find_all() if isinstance(node, TerraformBackend))
        return next(backends, None) or LocalBackend(
            self, path=path_for_terraform(self, f"terraform.{self.node.id}.tfstate")
        )
