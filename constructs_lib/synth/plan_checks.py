"""Refuses the edits that only what is deployed can show to be unsafe. Terraform makes these checks while it plans."""

import json
from collections import defaultdict
from dataclasses import dataclass, field

from constructs_lib.checks.tokens import terraform_text
from constructs_lib.contract import NODE_PORTS, PLUMBING, RENAME_STEPS, SERVERS, SWAP_STEPS
from constructs_lib.kube.cluster_settings import ClusterSettings
from constructs_lib.synth.cdk import TerraformResource, TerraformStack
from constructs_lib.synth.cluster_pin import FIRST_APPLY
from constructs_lib.synth.coordinator import Coordinator
from constructs_lib.synth.terraform import Blocks, add_resource


@dataclass
class _Declared:
    """What the app declares in one cluster."""

    servers: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The namespace/name of each server, by its class."""
    node_ports: dict[int, tuple[str, TerraformStack]] = field(default_factory=dict)
    """The Service that wants each fixed node port, and its stack."""


class PlanChecks:
    """The checks of one stack. They are conditions of `resource`, which everything else of ours waits for."""

    def __init__(self, stack: TerraformStack, cluster: ClusterSettings, blocks: Blocks, pin: TerraformResource) -> None:
        self._stack, self._blocks = stack, blocks
        # After the pin, because in the wrong cluster only its message is true.
        self.resource = add_resource(blocks, "terraform_data", f"{PLUMBING}checks", {"depends_on": [pin.node.id]})
        self._declared = Coordinator.of(stack).shared((cluster.identity, "plan checks"), _Declared)
        self._conditions: list[dict[str, str]] = []

    def add_server(self, kind: str, name: str) -> None:
        """Declares a construct whose clients would be cut off by a rename."""
        self._declared.servers[kind].append(name)

    def add_node_port(self, node_port: int, service: str) -> None:
        self._declared.node_ports.setdefault(node_port, (service, self._stack))

    def refuse(self, name: str, problems: str) -> str:
        """Fails the plan if `problems`, an expression for a list of sentences, has any. Returns the local for it."""
        local = self._blocks.local(PLUMBING + name, f"${{{problems}}}")
        self._conditions.append(
            {"condition": f"${{length({local}) == 0}}", "error_message": f'${{join("\\n\\n", {local})}}'}
        )
        self.resource.add_override("lifecycle.precondition", self._conditions)
        return local

    def render(self) -> None:
        if self._declared.servers:
            self._refuse_renames()
        self._refuse_held_node_ports()

    def _refuse_renames(self) -> None:
        """Remembers the names of each kind of server for as long as their number stays the same.

        Other names with the same number are a rename. Every stack checks that, as any of them may be applied first.
        """
        servers = {f"{kind}/{len(names)}": sorted(names) for kind, names in self._declared.servers.items()}
        now = self._blocks.local(SERVERS, servers)
        remembered = {"for_each": f"${{{now}}}", "input": "${each.value}", "lifecycle": {"ignore_changes": ["input"]}}
        self._blocks.resource("terraform_data", SERVERS, remembered)
        gone, new = f"setsubtract(was.input, {now}[key])", f"setsubtract({now}[key], was.input)"
        message = formatted(
            f"The %s %s is renamed to %s. {RENAME_STEPS} Only if the outage is acceptable, or this was deployed "
            f"in two steps already, run: terraform -chdir=%s state rm terraform_data.{SERVERS}",
            'split("/", key)[0]',
            f'join(", ", {gone})',
            f'join(", ", {new})',
            literal(f"cdktf.out/stacks/{self._stack.node.id}"),
        )
        self.refuse("renames", f"[for key, was in terraform_data.{SERVERS} : {message} if length({gone}) > 0]")

    def _refuse_held_node_ports(self) -> None:
        """Terraform updates each Service once, so one cannot take a node port that another has yet to give up."""
        everyone = self._declared.node_ports
        wanted = {str(port): service for port, (service, stack) in everyone.items() if stack is self._stack}
        # A stack that this one waits for gives up its ports in time.
        holders = {service for service, stack in everyone.values() if not self._stack.depends_on(stack)}
        if not wanted:
            return
        ports = self._blocks.local(NODE_PORTS, wanted)
        if len(holders) < 2:
            return
        metadata = {"namespace": '${split("/", each.key)[0]}', "name": '${split("/", each.key)[1]}'}
        lookup = {"for_each": dict.fromkeys(sorted(holders), ""), "metadata": metadata, "depends_on": [FIRST_APPLY]}
        found = self._blocks.data_source("kubernetes_service_v1", NODE_PORTS, lookup)
        message = formatted(f"Service %s takes the node port %s from %s. {SWAP_STEPS}", "taker", "port", "holder")
        holds = "holder != taker && contains(try(found.spec[0].port[*].node_port, []), tonumber(port))"
        self.refuse(
            "held_node_ports",
            f"flatten([for port, taker in {ports} : [for holder, found in {found} : {message} if {holds}]])",
        )


def literal(text: str) -> str:
    """Returns the expression for a string."""
    return terraform_text(json.dumps(text, ensure_ascii=False))


def formatted(message: str, *values: str) -> str:
    """Returns the expression for `message` with the value of one expression at each `%s`."""
    return f"format({', '.join([literal(message), *values])})"
