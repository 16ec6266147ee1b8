"""After a failure, plans the approved changes of a stack that do not need what failed.

One release has all the routes of a controller in a namespace, and it waits for all that they use. So Terraform alone
would hold back the routes of the healthy apps. This plans a temporary copy of the configuration, in which that release
does not wait for the failed app and keeps that app's routes as they were. The state then says what the cluster has, and
the next deploy plans the rest.
"""

import copy
import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from constructs_lib.contract import ROUTES_ADDRESS, TEMPORARY_CERTIFICATE, Role
from gatehouse.deploy.applying import Outcome
from gatehouse.deploy.graph import block_of, dependencies, downstream
from gatehouse.deploy.plans import Plan, Planner
from gatehouse.deploy.routes import CONTROLLER, without_held_routes
from gatehouse.deploy.stacks import AppStack
from gatehouse.errors import CommandError
from gatehouse.review.documents import at
from gatehouse.review.edge.controller import is_controllers_service
from gatehouse.review.model import Resource
from gatehouse.review.objects import Item, items_of
from gatehouse.terraform import Terraform
from gatehouse.verify.live import LiveCluster

_KINDS = {"kubernetes_service_v1": "Service", "kubernetes_secret_v1": "Secret"}
_FOR_CERTIFICATES = (f"helm_release.{Role.CERTIFICATE}_", f"helm_release.{Role.ISSUED}_")
_CONFIG = "cdk.tf.json"
_UNSAVED_STATE = "errored.tfstate"  # where Terraform puts a state that its backend did not take


class Remainder:
    def __init__(self, approved: Plan, outcome: Outcome) -> None:
        self._approved, self._config = approved, copy.deepcopy(approved.stack.terraform.config)
        self._graph = dependencies(self._config)
        failed = {block_of(address) for address in outcome.failed}
        held = downstream(self._graph, failed)
        self._unapplied = failed | (held & {block_of(address) for address in outcome.unfinished})
        self._routes: dict[str, str] = {}
        """The first `values` entry of each routes release that goes ahead."""
        self.targets: list[str] = []
        for address in sorted(outcome.unfinished & approved.changes.keys()):
            # Nothing is deleted, because the pods that were rolled back may still need it.
            if approved.changes[address]["actions"] not in (["create"], ["update"]) or block_of(address) in failed:
                continue
            if block_of(address) not in held or (
                address.startswith(ROUTES_ADDRESS) and self._free_routes(address, held)
            ):
                self.targets.append(address)
        # A target brings in all that it waits for, such as the deletion of a shared ConfigMap's old version.
        pending = downstream(self._graph, [block_of(each) for each in self.targets if each not in self._routes]) - held
        for body in (self._body(block_of(address)) for address in self._routes):
            body["depends_on"] = [each for each in body.get("depends_on", ()) if each in pending]

    @contextmanager
    def planned(self, planner: Planner) -> Iterator[Plan]:
        """The plan must be applied inside the block. Raises CommandError if it has a change that was not approved."""
        with self._copy() as stack:
            (plan,) = planner.plan([stack], *(f"-target={address}" for address in self.targets))
            if plan.reviewed.error:
                raise CommandError(*plan.scrub([plan.reviewed.error]))
            if others := [address for address, change in plan.changes.items() if not self._allows(address, change)]:
                raise CommandError(f"planned again, {', '.join(others)} would change in a way that was not approved")
            yield plan

    def _free_routes(self, address: str, held: set[str]) -> bool:
        body = self._body(block_of(address))
        waits_for = held & {*body.get("depends_on", ())}
        if self._graph[block_of(address)] & held != waits_for:
            return False  # it also uses a value of something that is held
        # A Service is applied after its pods, so it is not ready if they are not.
        unready = {each for each in waits_for if {each, *self._graph[each]} & self._unapplied}
        values = without_held_routes(
            self._approved.changes[address], lambda kind, name: self._is_unready(body["namespace"], kind, name, unready)
        )
        if values is not None:
            self._routes[address] = values
        return values is not None

    def _is_unready(self, namespace: str, kind: str, name: str, unready: set[str]) -> bool:
        awaited = [list(self._certificates(each)) for each in unready if each.startswith(_FOR_CERTIFICATES)]
        if kind != "Service" and not all(awaited):
            return True  # the Certificate is in another stack, so any route with TLS may need it
        certificates = [each for found in awaited for each in found]
        if kind == CONTROLLER:
            services = (self._body(address) for address in unready)
            defaults = (at(each.body, "metadata", "annotations", TEMPORARY_CERTIFICATE) for each in certificates)
            return any(defaults) or any(is_controllers_service(str(at(b, "metadata", "name")), b) for b in services)
        if "/" in name:
            namespace, _, name = name.partition("/")
        for address in self._graph:
            metadata = self._body(address).get("metadata")
            identity = (_KINDS.get(address.partition(".")[0]), at(metadata, "namespace"), at(metadata, "name"))
            if identity == (kind, namespace, name):
                return address in unready
        filled = ((each.namespace, at(each.body, "spec", "secretName")) for each in certificates)
        if kind == "Secret" and (namespace, name) in filled:
            return True
        others = [address for address in unready if address.partition(".")[0] not in _KINDS]
        if kind != "Service" or not others or self._approved.stack.declared is None:
            return False
        # A chart made this Service, and only the cluster knows which release that was.
        service = LiveCluster(self._approved.stack.declared).find("service", namespace, name) if name else {}
        release = at(service, "metadata", "annotations", "meta.helm.sh/release-name")
        return release is None or any(self._body(address).get("name") == release for address in others)

    def _certificates(self, address: str) -> Iterator[Item]:
        """Yields the Certificate that a release makes or waits for. A controller's default one is temporary."""
        for release in (address, *self._graph[address]):  # a hook's release waits for that of its Certificate
            body = self._body(release)
            objects = items_of(Resource(release, release.partition(".")[0], None, body), body)
            yield from (item for item in objects if item.kind == "Certificate")

    def _body(self, address: str) -> dict[str, Any]:
        return at(self._config, "resource", *address.split(".")) or {}

    def _allows(self, address: str, change: Mapping[str, Any]) -> bool:
        if address not in self.targets or change["actions"] != (approved := self._approved.changes[address])["actions"]:
            return False
        after = approved["after"]
        if address in self._routes:
            after = {**after, "values": [self._routes[address], *after["values"][1:]]}
        return _agrees(after, approved.get("after_unknown"), change["after"])

    @contextmanager
    def _copy(self) -> Iterator[AppStack]:
        """The copy is beside the stack's folder, so that every relative path leads where it did."""
        stack = self._approved.stack
        with tempfile.TemporaryDirectory(dir=stack.terraform.folder.parent, prefix=".gatehouse-") as name:
            folder = Path(name)
            for entry in stack.terraform.folder.iterdir():
                if entry.name != _CONFIG:
                    (folder / entry.name).symlink_to(entry.absolute())
            for number, (address, values) in enumerate(self._routes.items()):
                (folder / f"gatehouse-routes-{number}.json").write_text(values, encoding="utf-8")
                self._body(block_of(address))["values"][0] = f'${{file("gatehouse-routes-{number}.json")}}'
            (folder / _CONFIG).write_text(json.dumps(self._config), encoding="utf-8")
            try:
                yield replace(stack, terraform=Terraform(folder, real_secrets=True))
            finally:
                if (unsaved := folder / _UNSAVED_STATE).is_file() and not unsaved.is_symlink():
                    unsaved.replace(stack.terraform.folder / _UNSAVED_STATE)


def _agrees(approved: Any, unknown: Any, planned: Any) -> bool:
    """Whether `planned` has every value that the approved plan knew."""
    if unknown is True:
        return True
    if isinstance(approved, dict) and isinstance(planned, dict):
        return all(_agrees(approved.get(key), at(unknown, key), planned.get(key)) for key in {*approved, *planned})
    if isinstance(approved, list) and isinstance(planned, list) and len(approved) == len(planned):
        masks = unknown if isinstance(unknown, list) and len(unknown) == len(approved) else [None] * len(approved)
        return all(map(_agrees, approved, masks, planned))
    return bool(approved == planned)
