"""Terraform state that a team shares."""

import os
import re
from dataclasses import dataclass

from constructs import Construct

from constructs_lib.checks.arguments import check_name, release_name
from constructs_lib.checks.errors import ConfigError, value_problems
from constructs_lib.synth.cdk import TerraformBackend, TerraformRemoteState, TerraformStack
from constructs_lib.synth.site import Site

# The backend takes these over its own settings. Writing them out as empty would make every stack migrate its state.
_REDIRECTING = ("KUBE_HOST", "KUBE_CTX_CLUSTER", "KUBE_IN_CLUSTER_CONFIG")


@dataclass(frozen=True)
class KubernetesState:
    """Keeps a stack's Terraform state in a Secret of its own cluster, and locks it with a Lease.

    Args:
        project: Separates this app's stacks from those of other apps in the cluster. Changing it starts from an empty
            state.
        namespace: The namespace of the Secret and the Lease, which must exist. Default: "kube-system".
    """

    project: str
    namespace: str = "kube-system"

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            check_name(problems, "project", self.project)
            check_name(problems, "namespace", self.namespace)

    def __call__(self, stack: TerraformStack) -> TerraformBackend:
        """Adds this backend to a stack that has a Cluster."""
        if (site := Site.find(stack)) is None:
            raise ConfigError(
                f"{stack.node.path}: has no cluster to keep its state in; call cluster.attach(stack) first"
            )
        if site.connection.kubeconfig is None:
            raise ConfigError(
                f"{stack.node.path}: KubernetesState cannot use Credentials, as Terraform opens a state before it "
                "reads any value; use another backend, such as S3Backend or GcsBackend"
            )
        if found := ", ".join(name for name in _REDIRECTING if os.environ.get(name, "") not in ("", "false")):
            raise ConfigError(f"{stack.node.path}: {found} would send its Terraform state to another cluster; unset it")
        if site.connection.declared is None:
            raise ConfigError(f"{stack.node.path}: a backend takes no token; write the kubeconfig and context as text")
        site.ownership.project = self.project
        backend = _Backend(stack, "backend", "kubernetes")
        # A dot, so that no two projects and stacks give one name. Terraform keeps a final number for its own use.
        name = f"{self.project}.{stack.node.id}"
        plain = len(name) <= 50 and re.fullmatch(r"[-a-z0-9]+\.[a-z]([-a-z0-9]*[a-z0-9])?", name)
        settings = {
            "secret_suffix": f"{name if plain else release_name('x', name)}.state",
            "namespace": self.namespace,
            "config_path": site.connection.kubeconfig,
            "config_context": site.cluster.context,
        }
        for key, value in settings.items():
            backend.add_override(key, value)
        return backend


class _Backend(TerraformBackend):
    def get_remote_state_data_source(self, scope: Construct, name: str, from_stack: str) -> TerraformRemoteState:
        """Lets another stack refer to this one in the usual CDKTF way."""
        settings = self.to_terraform()["terraform"]["backend"]["kubernetes"]
        state = _RemoteState(scope, name, "kubernetes")
        state.add_override("config", settings)
        return state


class _RemoteState(TerraformRemoteState):
    """A concrete subclass, because CDKTF's class is abstract."""
