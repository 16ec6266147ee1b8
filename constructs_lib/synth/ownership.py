"""Gives each component one owning stack, and lets it move to another stack of its cluster in any deploy order.

A component has an owner record in the cluster, which names its stack and its resources. A stack forgets, instead of
destroying, whatever another stack declares. It imports a component that is new to it, if the record names a stack of
the same app, and it refuses one whose record names any other.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from constructs_lib.checks.arguments import release_name
from constructs_lib.checks.tokens import is_token, terraform_text
from constructs_lib.contract import (
    ARRIVED,
    HANDS_OVER,
    NO_PROJECT,
    OWNER_NAME,
    PLUMBING,
    RECORD_ADDRESS,
    RECORDS,
    REMOVED_STACK_STEPS,
    SECRET_TYPE,
    Helper,
    Owner,
    Role,
)
from constructs_lib.kube.cluster_settings import ClusterSettings
from constructs_lib.synth.cdk import TerraformResource, TerraformStack
from constructs_lib.synth.cluster_pin import FIRST_APPLY
from constructs_lib.synth.coordinator import Coordinator
from constructs_lib.synth.plan_checks import PlanChecks, formatted, literal
from constructs_lib.synth.terraform import Blocks, expression, logical_id, stack_folder

_VERSIONED = "kubernetes_(config_map|secret)_v1[.][a-z]+-"
_NAMES = f"local.{PLUMBING}names"  # the namespace/name of each component of the stack, by its key
_UNKNOWN_IN_A_PLAN = re.compile(r"\$\{(?!var\.|data\.terraform_remote_state\.)")


@dataclass
class Holding:
    """The Helm and Kubernetes resources of one component, which move together."""

    role: str
    namespace: str
    name: str
    ids: dict[str, str] = field(default_factory=dict)
    """What `terraform import` takes, by address."""
    resources: dict[str, TerraformResource] = field(default_factory=dict)
    after: set[str] = field(default_factory=set)
    """More addresses to apply before the record names this stack."""

    @property
    def key(self) -> str:
        return logical_id(self.role, self.namespace, self.name)

    @property
    def record_address(self) -> str:
        return RECORD_ADDRESS + self.key

    @property
    def record_metadata(self) -> dict[str, str]:
        return {"namespace": self.namespace, "name": release_name(OWNER_NAME, f"{self.role}.{self.name}")}

    @property
    def has_versions(self) -> bool:
        """True if it has files for pods that get a new address when they change, such as a generated ConfigMap."""
        return any(re.match(_VERSIONED, address) for address in self.ids)

    def add(self, resource: TerraformResource, settings: Mapping[str, Any]) -> None:
        address, name = resource.node.id, settings.get("metadata", settings).get("name")
        self.resources[address] = resource
        self.ids[address] = f"{self.namespace}/{name}" if name else f"${{{address}.id}}"


class Ownership:
    """What one stack owns."""

    def __init__(self, stack: TerraformStack, cluster: ClusterSettings, blocks: Blocks, checks: PlanChecks) -> None:
        self._stack, self._cluster, self._blocks, self._checks = stack, cluster, blocks, checks
        self._id = stack.node.id
        self._peers: list[Ownership] = Coordinator.of(stack).shared((cluster.identity, "owners"), list)
        self._peers.append(self)
        self._holdings: dict[str, Holding] = {}
        self._watched: dict[str, Holding] = {}
        self.adopts = False
        """True if its plan imports what runs. A refusal must then come in the plan, as an apply saves imports first."""
        self.project = ""
        """Tells this app from another that has the same stack ids, if its backend has a name for it."""

    def holding(self, role: str, namespace: str, name: str) -> Holding:
        new = Holding(role, namespace, name)
        return self._holdings.setdefault(new.key, new)

    def still_owns(self, holding: Holding) -> str:
        """Returns an expression that is true while another stack has yet to take over `holding` from this one."""
        self._watched[holding.key] = holding
        return f'try(local.{RECORDS}_in_plan["{holding.key}"]["{Owner.STACK}"], "") == {literal(self._id)}'

    def render(self) -> None:
        """Writes the Terraform blocks. It must run last, when every resource of the app exists."""
        others = [peer for peer in self._peers if peer is not self]
        own = {address for each in self._holdings.values() for address in (*each.ids, each.record_address)}
        theirs = {a for peer in others for each in peer._holdings.values() for a in (*each.ids, each.record_address)}
        for address in sorted(theirs - own):
            self._blocks.append("removed", {"from": address, "lifecycle": {"destroy": False}})
        versioned = {key: each for peer in self._peers for key, each in peer._holdings.items() if each.has_versions}
        self._watched |= versioned if others else {}
        if not self._holdings and not self._watched:
            return
        names = {key: f"{each.namespace}/{each.name}" for key, each in self._holdings.items()}
        self._blocks.local(_NAMES.removeprefix("local."), names or "${{}}")
        self._look_up_records()
        for holding in self._holdings.values():
            self._add_record(holding)
        self._refuse_strangers()
        if others:
            self._take_over()
            self._refuse_moves_that_cannot_work(versioned)

    @cached_property
    def _stack_ids(self) -> list[str]:
        return sorted(peer._id for peer in self._peers)

    @cached_property
    def _looks_in_plan(self) -> bool:
        """True if a move is possible. Otherwise the first plan reads no record, and so needs no cluster."""
        kubeconfig, _ = self._cluster.identity
        if len(self._peers) == 1 or self._makes_its_cluster:
            return False
        may_exist = bool(self._cluster.credentials) or is_token(kubeconfig) or Path(kubeconfig).exists()
        return may_exist and any(peer._may_have_state for peer in self._peers)

    @cached_property
    def _makes_its_cluster(self) -> bool:
        """True if the kubeconfig, the context or the host comes from one of the stack's own resources."""
        return bool(_UNKNOWN_IN_A_PLAN.search(expression(self._stack, "".join(self._cluster.identity))))

    @cached_property
    def _may_have_state(self) -> bool:
        backend = self._stack.ensure_backend_exists().to_terraform()["terraform"].get("backend", {})
        if "local" not in backend:
            return True
        # The stack's folder may not exist yet, so `..` in the path cannot be followed through it.
        state = Path(stack_folder(self._stack), backend["local"].get("path", "terraform.tfstate")).resolve()
        return state.is_file() and state.stat().st_size > 0

    def _look_up_records(self) -> None:
        wanted = {key: each.record_metadata for key, each in sorted((self._holdings | self._watched).items())}
        lookup = {
            "for_each": wanted,
            "metadata": {"name": "${each.value.name}", "namespace": "${each.value.namespace}"},
            "depends_on": [] if self._looks_in_plan or self.adopts else [FIRST_APPLY],
        }
        found, fields = self._blocks.data_source(SECRET_TYPE, RECORDS, lookup), "found.metadata[0].annotations"
        exists = f'try({fields}["{Owner.STACK}"], "") != ""'
        records = self._blocks.local(RECORDS, f"${{{{ for key, found in {found} : key => {fields} if {exists} }}}}")
        self._blocks.local(f"{RECORDS}_in_plan", f"${{{records}}}" if self._looks_in_plan else "${{}}")

    def _add_record(self, holding: Holding) -> None:
        """Adds the record. It is a Secret with no data, as every role that can use Helm may write Secrets."""
        annotations = {
            Owner.STACK: terraform_text(self._id),
            Owner.STACKS: terraform_text(" ".join(self._stack_ids)),
            Owner.PROJECT: self.project or NO_PROJECT,
            Owner.RESOURCES: json.dumps(holding.ids, sort_keys=True),
        }
        body = {
            "metadata": {**holding.record_metadata, "labels": Helper.OWNER.labels, "annotations": annotations},
            "depends_on": sorted({*holding.ids, *holding.after}),
            # So that moving the state to another backend changes nothing.
            "lifecycle": {"ignore_changes": [f'metadata[0].annotations["{Owner.PROJECT}"]']},
        }
        self._blocks.resource(SECRET_TYPE, f"{Role.OWNER}_{holding.key}", body)

    def _refuse_strangers(self) -> None:
        """Refuses a component that belongs to another app, or to a stack that has left the code."""
        owner, project = f'record["{Owner.STACK}"]', f'try(record["{Owner.PROJECT}"], "{NO_PROJECT}")'
        foreign = f"!contains([{', '.join(map(literal, self._stack_ids))}], {owner})"
        if projects := sorted({peer.project for peer in self._peers} - {""}):
            foreign += f" || !contains({json.dumps([NO_PROJECT, *projects])}, {project})"
        ours = f"contains(keys({_NAMES}), key) && ({foreign})"
        strangers = self._blocks.local(
            f"{PLUMBING}foreign", f"${{{{ for key, record in local.{RECORDS} : key => {owner} if {ours} }}}}"
        )
        secret = f"data.{SECRET_TYPE}.{RECORDS}[key].metadata[0]"
        deletion = formatted("  kubectl delete secret -n %s %s", f"{secret}.namespace", f"{secret}.name")
        message = formatted(
            "A stack that is not in this app, %s, owns %s. If that stack is another app's, use other names here. Or "
            f"did it leave the code? {REMOVED_STACK_STEPS} Only if no other Terraform state has them any more, "
            "run this, and then `gatehouse repair`:\n%s",
            f'join(" or ", distinct(values({strangers})))',
            f'join(", ", [for key in keys({strangers}) : {_NAMES}[key]])',
            f'join("\\n", [for key in keys({strangers}) : {deletion}])',
        )
        problems = self._checks.refuse("strangers", f"length({strangers}) == 0 ? [] : [{message}]")
        # A destroy only warns of a condition, but does stop at an expression that fails. This one waits for the checks,
        # so that any other plan gives the condition's clearer message.
        stop = f"[{self._checks.resource.node.id}, length({problems}) == 0 ? true : tobool({problems}[0])][1]"
        self._blocks.local(f"{PLUMBING}no_strangers", f"${{{stop}}}")

    def _take_over(self) -> None:
        # An instance keeps the time of the plan that made it, so only that plan finds its own time there.
        arrived = {
            "for_each": f"${{{_NAMES}}}",
            "input": "${plantimestamp()}",
            "lifecycle": {"ignore_changes": ["input"]},
        }
        self._blocks.resource("terraform_data", ARRIVED, arrived)
        is_new = f'try(terraform_data.{ARRIVED}[key].input, "") == plantimestamp()'
        ids = f'jsondecode(record["{Owner.RESOURCES}"])'
        arriving = self._blocks.local(
            f"{PLUMBING}arriving", f"${{{{ for key, record in local.{RECORDS}_in_plan : key => {ids} if {is_new} }}}}"
        )
        for key, holding in sorted(self._holdings.items()):
            record_id = "{namespace}/{name}".format_map(holding.record_metadata)
            self._import(holding.record_address, f'can({arriving}["{key}"]) ? ["{record_id}"] : []')
            for address, resource in sorted(holding.resources.items()):
                if not address.startswith(SECRET_TYPE) and not resource.to_terraform().get("import"):
                    self._import(address, f'try([{arriving}["{key}"]["{address}"]], [])')

    def _import(self, address: str, ids: str) -> None:
        self._blocks.append("import", {"for_each": f"${{toset({ids})}}", "to": address, "id": "${each.value}"})

    def _refuse_moves_that_cannot_work(self, versioned: Mapping[str, Holding]) -> None:
        owner, listed = f'record["{Owner.STACK}"]', f'keys(jsondecode(record["{Owner.RESOURCES}"]))'
        arrives = f"contains(keys({_NAMES}), key) && {owner} != {literal(self._id)}"
        leaves = f"!contains(keys({_NAMES}), key) && {owner} == {literal(self._id)}"
        if versioned:  # the old stack can only forget an address that the code still has
            addresses = sorted(address for each in versioned.values() for address in each.ids)
            known = self._blocks.local(f"{PLUMBING}versions", addresses)
            gone = f'[for each in setsubtract({listed}, {known}) : each if can(regex("^{_VERSIONED}", each))]'
            message = formatted(
                "The component %s moves between stacks while its content changes, so the old stack would delete what "
                "the running pods use. Deploy the move first, and the change afterwards.",
                "key",
            )
            both = f"(({arrives}) || ({leaves})) && length({gone}) > 0"
            self._checks.refuse("changed_moves", f"[for key, record in local.{RECORDS}_in_plan : {message} if {both}]")
        if not self._looks_in_plan:
            fix = (
                "needs a cluster that is known before the plan. For one deploy, write the Cluster's kubeconfig and "
                "context as text, or the host of its Credentials"
                if self._makes_its_cluster
                else "needs the Terraform states, and synth found none at the paths of the local backends. Put them "
                "there, or run `gatehouse repair` if they are lost"
            )
            message = formatted(f"The component %s moves between stacks, which {fix}.", "key")
            self._checks.refuse(
                "blind_moves", f"[for key, record in local.{RECORDS} : {message} if ({arrives}) || ({leaves})]"
            )
        elif secrets := sorted(a for each in self._holdings.values() for a in each.ids if a.startswith(SECRET_TYPE)):
            self._blocks.add("variable", HANDS_OVER, {"type": "bool", "default": False})
            moved = f"setintersection({listed}, {json.dumps(secrets)})"
            message = formatted(
                "%s moves here from the stack %s, but Terraform cannot import its Secret without storing the values. "
                "Deploy with `gatehouse deploy`, or run `gatehouse repair` first; both hand it over without them.",
                f"{_NAMES}[key]",
                owner,
            )
            needs_help = f"{arrives} && length({moved}) > 0 && !var.{HANDS_OVER}"
            self._checks.refuse(
                "moved_secrets", f"[for key, record in local.{RECORDS}_in_plan : {message} if {needs_help}]"
            )
