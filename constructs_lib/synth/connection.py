"""How the two providers reach a stack's cluster, in a way that no environment variable changes."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from constructs import Construct

from constructs_lib.checks.errors import ConfigError
from constructs_lib.checks.tokens import is_token, terraform_text
from constructs_lib.contract import PLUMBING, DeclaredCluster
from constructs_lib.kube.cluster_reader import NO_SERVER
from constructs_lib.kube.cluster_settings import ClusterSettings
from constructs_lib.kube.credentials import Credentials, InCluster
from constructs_lib.kube.kubeconfig import CREDENTIALS, KUBECONFIG, kubeconfig_text
from constructs_lib.synth.cdk import Annotations, TerraformLocal, TerraformStack
from constructs_lib.synth.cluster_pin import FIRST_APPLY
from constructs_lib.synth.coordinator import Coordinator
from constructs_lib.synth.plan_checks import literal
from constructs_lib.synth.terraform import add_data_source, stack_folder

# Each provider takes a setting that is left out from a KUBE_* variable, but keeps one that is empty.
_EMPTY: dict[str, object] = {
    "host": "",
    "proxy_url": "",
    "config_context_cluster": "",
    "config_context_auth_info": "",
    "insecure": False,
    "tls_server_name": "",
    "cluster_ca_certificate": "",
    "token": "",
    "client_certificate": "",
    "client_key": "",
    "username": "",
    "password": "",
}
# The name is in the error that a provider gives if a variable has replaced the file with this context.
_NO_CONTEXT = "gatehouse: unset KUBE_CONFIG_PATH and KUBE_CONFIG_PATHS"


class Connection:
    def __init__(
        self,
        scope: Construct,
        stack: TerraformStack,
        cluster: ClusterSettings,
        kubeconfig: str,
        asset: Callable[[str, str, str], str],
    ) -> None:
        """`kubeconfig` is the Cluster's path from the stack's folder. `asset` is `Site.text_asset`."""
        self._scope, self._stack, self._cluster = scope, stack, cluster
        credentials = cluster.credentials
        self.kubeconfig: str | None = None
        """The path from the stack's folder. None with `Credentials`."""
        if isinstance(credentials, Credentials):
            # A provider whose host is unknown or empty would ask localhost, or the cluster of the pod that it is in.
            nowhere = asset("no-cluster", "kubeconfig", kubeconfig_text(_NO_CONTEXT, {"server": NO_SERVER}, {}))
            self._own = {"config_path": nowhere, "config_context": _NO_CONTEXT, **self._add_credentials(credentials)}
        else:
            if isinstance(credentials, InCluster):
                self.kubeconfig = os.path.relpath(self._pod_kubeconfig(credentials), stack_folder(stack))
            else:
                self.kubeconfig = kubeconfig
            path, context = terraform_text(self.kubeconfig), terraform_text(cluster.context)
            self._own = {"config_path": path, "config_context": context}
        if isinstance(credentials, InCluster):  # reading the file stops a plan outside a pod, and names what is missing
            authority = f"${{file({literal(str(Path(credentials.folder, 'ca.crt')))})}}"
            self._own |= {"host": terraform_text(credentials.host), "cluster_ca_certificate": authority}
        self._helm_host = {"host": self._own.get("host") or self._add_server()}

    def provider_settings(self) -> dict[str, dict[str, object]]:
        settings = _EMPTY | self._own
        return {"helm": {"kubernetes": settings | self._helm_host}, "kubernetes": settings}

    def add_check(self, chart: dict[str, object]) -> None:
        """Fails a plan in which Helm cannot use the cluster, because it would take every release for deleted.

        KUBE_CONFIG_PATHS wins over each setting of the Helm provider's that names a file. Its `host` keeps it at our
        server all the same, but the other file's authority and login then make it fail there.
        """
        settings = {"chart": chart["chart"], "name": "gatehouse", "namespace": "default", "validate": True}
        name = f"{PLUMBING}helm_connects"
        add_data_source(self._scope, "helm_template", name, {**settings, "depends_on": [FIRST_APPLY]})
        if os.environ.get("KUBE_CONFIG_PATHS"):
            Annotations.of(self._scope).add_warning(
                "KUBE_CONFIG_PATHS is set, so the Helm provider takes its login from those files. It stays with this "
                "Cluster's server, and fails unless they have the same context; unset the variable"
            )

    @property
    def declared(self) -> DeclaredCluster | None:
        """None if only Terraform knows the cluster."""
        if self.kubeconfig is None or is_token(self.kubeconfig + self._cluster.context):
            return None
        return {"kubeconfig": self.kubeconfig, "context": self._cluster.context}

    def file(self) -> Path | None:
        """Returns the kubeconfig, if it can be used before Terraform runs. A pod's is written now."""
        if self.declared is None:
            return None
        if not isinstance(pod := self._cluster.credentials, InCluster):
            return Path(self._cluster.identity[0])
        file = self._pod_kubeconfig(pod)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(self._pod_text(pod), encoding="utf-8")
        return file

    def _pod_text(self, pod: InCluster) -> str:
        """It only names the token's file, which the kubelet renews."""
        server = {"server": pod.host, "certificate-authority": str(Path(pod.folder, "ca.crt"))}
        return kubeconfig_text(self._cluster.context, server, {"tokenFile": str(Path(pod.folder, "token"))})

    def _pod_kubeconfig(self, pod: InCluster) -> Path:
        """It is beside the stacks, because the command knows the stacks of one cluster by their kubeconfig."""
        digest = hashlib.sha256(self._pod_text(pod).encode()).hexdigest()[:8]
        return stack_folder(self._stack).parent.parent / f"in-cluster-{digest}.kubeconfig"

    def _add_server(self) -> str:
        """Returns the expression for the server of the kubeconfig's context. It is empty if that cannot be read."""
        name = KUBECONFIG
        self._add_local(name, {"path": self._own["config_path"], "context": self._own["config_context"]})
        # The file is read in the provider's block, where it may change between a plan and its apply.
        config = f"yamldecode(file(pathexpand(local.{name}.path)))"
        cluster = f"[for each in {config}.contexts : each.context.cluster if each.name == local.{name}.context][0]"
        return f'${{try([for entry in {config}.clusters : entry.cluster.server if entry.name == {cluster}][0], "")}}'

    def _add_credentials(self, credentials: Credentials) -> dict[str, object]:
        """Returns the providers' settings. They name a local, as another stack's token must be used before synth."""
        context = self._cluster.context
        if Coordinator.of(self._stack).shared((Credentials, context), lambda: credentials.host) != credentials.host:
            raise ConfigError(
                f"{self._stack.node.path}: another Cluster with the context {context!r} has a different host; "
                "give the stacks of one cluster the same Cluster value, and each cluster a context of its own"
            )
        texts = {
            "host": credentials.host,
            "cluster_ca_certificate": credentials.ca_certificate,
            "token": credentials.token,
            "client_certificate": credentials.client_certificate,
            "client_key": credentials.client_key,
        }
        values: dict[str, object] = {name: terraform_text(text) for name, text in texts.items() if text is not None}
        settings: dict[str, object] = {name: f"${{local.{CREDENTIALS}.{name}}}" for name in values}
        if plugin := credentials.exec:
            values["exec"] = entry = {
                "api_version": plugin.api_version,
                "command": terraform_text(plugin.command),
                "args": [terraform_text(each) for each in plugin.args] or "${[]}",
                "env": {terraform_text(name): terraform_text(text) for name, text in plugin.env.items()} or "${{}}",
            }
            settings["exec"] = {name: f"${{local.{CREDENTIALS}.exec.{name}}}" for name in entry}
        self._add_local(CREDENTIALS, values)
        return settings

    def _add_local(self, name: str, value: object) -> None:
        TerraformLocal(self._scope, name, value).override_logical_id(name)
