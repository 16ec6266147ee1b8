"""A stack joined to a cluster, and what the constructs in it share: providers, namespaces and files."""

import json
import os
import tempfile
from collections import Counter
from functools import cached_property
from pathlib import Path

from constructs import Construct, IConstruct

from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.arguments import release_name
from constructs_lib.checks.errors import ConfigError
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import FILE_NAME, FORMAT, GUARD_NAME, OBJECTS_ASSET, Declared, Helper, Role
from constructs_lib.kube.cluster_settings import ClusterSettings
from constructs_lib.synth.cdk import (
    Annotations,
    TerraformAsset,
    TerraformProvider,
    TerraformResource,
    TerraformStack,
    TerraformVariable,
    refuse_both_packages,
)
from constructs_lib.synth.cluster_pin import add_pin
from constructs_lib.synth.connection import Connection
from constructs_lib.synth.coordinator import Coordinator
from constructs_lib.synth.ownership import Ownership
from constructs_lib.synth.plan_checks import PlanChecks
from constructs_lib.synth.provider_resources import block, resource_kind, resource_settings
from constructs_lib.synth.terraform import Blocks, Provider, add_resource, logical_id, stack_folder

_ID = "gatehouse"
OBJECTS_CHART = Path(__file__).parent / "objects_chart"
OBJECTS_CHART_VERSION = "1.0.0"
MAX_RELEASE_HISTORY = 10  # the helm command's default; the provider's is unlimited


class Site(Construct):
    """Holds what the Gatehouse constructs of one stack share. There is one in each stack that has a cluster."""

    def __init__(self, stack: TerraformStack, cluster: ClusterSettings) -> None:
        super().__init__(stack, _ID)
        self.stack = stack
        self.cluster = cluster
        self.coordinator = Coordinator.of(stack)
        self.declared: Declared = {"format": FORMAT, "cluster": None}
        """What `gatehouse verify` should find. Constructs add to it at synth."""
        self._namespace_releases: dict[str, TerraformResource] = {}
        self._guards: dict[str, TerraformResource] = {}
        self.coordinator.watch(self)
        if not cluster.wait:
            Annotations.of(self).add_warning(
                "the cluster has wait=False, so a green deploy does not mean that a pod ran"
            )
        self.connection = Connection(
            self, stack, cluster, path_for_terraform(stack, cluster.kubeconfig), self.text_asset
        )
        self.connection.add_check(self.objects_chart())
        for name, settings in self.connection.provider_settings().items():
            Provider(self, name, settings, aliased=True)
        # An empty stack needs this too, because it destroys everything that it had.
        pin = add_pin(self, stack.node.id, cluster)
        self.blocks = Blocks(self)
        self.plan_checks = PlanChecks(stack, cluster, self.blocks, pin)
        self.ownership = Ownership(stack, cluster, self.blocks, self.plan_checks)
        self.peers: list[Site] = self.coordinator.shared((cluster.identity, "sites"), list)
        """The app's stacks in the same cluster, this one included."""
        self.peers.append(self)
        self.coordinator.at_synth(stack, self._join_users_resources)
        for step in (self.ownership.render, self.plan_checks.render, self._write_declared):
            self.coordinator.at_synth(stack, step, last=True)

    @classmethod
    def attach(cls, stack: TerraformStack, cluster: ClusterSettings) -> None:
        refuse_both_packages("Cluster.attach")
        if not isinstance(stack, TerraformStack):
            raise ConfigError(f"Cluster.attach got {type_of(stack)}; pass a TerraformStack")
        Coordinator.of(stack).refuse_if_resolved(stack.node.path)
        found = stack.node.try_find_child(_ID)
        if found is None:
            cls(stack, cluster)
        elif not isinstance(found, cls):
            raise ConfigError(f"{found.node.path}: Gatehouse needs this construct id; give yours another")
        elif found.cluster != cluster:
            raise ConfigError(
                f"{stack.node.path}: is already attached to a Cluster (context {found.cluster.context!r}); "
                "use one stack for each cluster"
            )

    @classmethod
    def find(cls, scope: IConstruct) -> "Site | None":
        stacks = [node for node in scope.node.scopes if isinstance(node, TerraformStack)]
        found = stacks[-1].node.try_find_child(_ID) if stacks else None
        return found if isinstance(found, cls) else None

    def namespace_ready(self, namespace: str) -> TerraformResource:
        """The resource to wait for before putting anything into `namespace`.

        It is an empty Secret. The Helm provider takes a cluster that it cannot read for an empty one, and would plan
        to install everything again; reading this Secret fails that plan instead.
        """
        if namespace not in self._guards:
            metadata = {
                "generate_name": GUARD_NAME,  # so that stacks, apps and lost states never fight over a name
                "namespace": namespace,
                "labels": {"app.kubernetes.io/managed-by": "gatehouse", **Helper.GUARD.labels},
            }
            guard = add_resource(
                self, "kubernetes_secret_v1", logical_id(Role.GUARD, namespace), {"metadata": metadata}
            )
            self._guards[namespace] = guard
            if self.cluster.create_namespaces:
                self._namespace_releases[namespace] = self._add_namespace(namespace)
                self.coordinator.order(guard, after=self._namespace_releases[namespace])
            self.coordinator.order(self._namespace_releases.get(namespace, guard), after=self.plan_checks.resource)
        return self._guards[namespace]

    def _add_namespace(self, namespace: str) -> TerraformResource:
        """Adds an empty release. Helm makes the namespace if it is missing, and never deletes it."""
        settings = {
            **self.objects_chart(),
            "name": release_name("gatehouse", self.stack.node.id),
            "namespace": namespace,
            "create_namespace": True,
            "upgrade_install": True,  # it holds nothing, so taking over one that a lost state left is harmless
            "wait": False,
            "max_history": MAX_RELEASE_HISTORY,
        }
        return add_resource(self, "helm_release", logical_id("namespace", namespace), settings)

    def objects_chart(self) -> dict[str, object]:
        """The settings that point a release at the bundled chart."""
        return {
            "chart": self.asset(OBJECTS_ASSET, OBJECTS_CHART),
            "version": OBJECTS_CHART_VERSION,  # or planning a release that has upgrade_install would ask the cluster
            # Helm parses the API's schema again for each object, only to find that the server does the checking.
            "disable_openapi_validation": True,
            "lifecycle": {"ignore_changes": ["disable_openapi_validation"]},  # it is not worth an upgrade
        }

    def asset(self, name: str, source: Path) -> str:
        """Copies `source` into the stack, at a path that depends only on `name` and the content."""
        found = self.node.try_find_child(name)
        asset = found if isinstance(found, TerraformAsset) else TerraformAsset(self, name, path=str(source))
        return f"./{asset.path}"

    def text_asset(self, name: str, file_name: str, text: str) -> str:
        """Adds `text` to the stack as a file, and returns its path."""
        source = Path(tempfile.mkdtemp(dir=self._scratch.name), file_name)
        source.write_text(text, encoding="utf-8")
        return self.asset(name, source)

    @cached_property
    def _scratch(self) -> "tempfile.TemporaryDirectory[str]":
        """A folder that lives as long as the stack, because CDKTF copies from it only at the end of synth."""
        return tempfile.TemporaryDirectory(prefix="gatehouse-")

    @cached_property
    def sensitive_variables(self) -> set[str]:
        return {v.friendly_unique_id for v in self._members if isinstance(v, TerraformVariable) and v.sensitive}

    @cached_property
    def resources(self) -> list[TerraformResource]:
        """The stack's Terraform resources. Only for use at synth, when the user's all exist."""
        return [member for member in self._members if isinstance(member, TerraformResource)]

    @cached_property
    def _members(self) -> list[IConstruct]:
        """The stack's constructs. Only for use at synth, when they all exist."""
        members: list[IConstruct] = []
        pending = list(self.stack.node.children)
        while pending:
            if not isinstance(member := pending.pop(), TerraformStack):
                members.append(member)
                pending.extend(member.node.children)
        return members

    def _join_users_resources(self) -> None:
        """Adds default providers if the user has none, and orders our resources after the user's namespaces."""
        providers = [m for m in self._members if isinstance(m, TerraformProvider) and not isinstance(m, Provider)]
        defaults = {provider.terraform_resource_type for provider in providers if provider.alias is None}
        for name, settings in self.connection.provider_settings().items():
            if name not in defaults:
                Provider(self, name, settings, aliased=False)

        addresses = Counter(f"{r.terraform_resource_type}.{r.friendly_unique_id}" for r in self.resources)
        for resource in self.resources:
            address = f"{resource.terraform_resource_type}.{resource.friendly_unique_id}"
            if addresses[address] > 1 and resource.node.id != address:
                self.coordinator.report(resource, f"has the address {address}, like another resource; change its id")
            if resource_kind(resource) == "kubernetes_namespace":
                name = block(resource_settings(resource, ["kubernetes_namespace"], ""), "metadata").get("name", "")
                if first := self._namespace_releases.get(name) or self._guards.get(name):
                    self.coordinator.order(first, after=resource)

    def _write_declared(self) -> None:
        if self.coordinator.problems or not self.coordinator.for_deploy:
            return
        self.declared["cluster"] = self.connection.declared
        self.connection.file()
        folder = stack_folder(self.stack)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FILE_NAME).write_text(json.dumps(self.declared, indent=1, sort_keys=True) + "\n", encoding="utf-8")


def path_for_terraform(stack: TerraformStack, file: str | os.PathLike[str]) -> str:
    """Returns `file` relative to the stack's folder, where Terraform runs, so it is the same in every checkout."""
    if is_token(text := os.fspath(file)) or text.startswith("~"):
        return text
    path = Path(text)
    if path.is_absolute() and not path.is_relative_to(Path.cwd()):
        return str(path)
    return os.path.relpath(Path.cwd() / path, stack_folder(stack))
