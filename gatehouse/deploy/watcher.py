"""Watches the pods and load balancers that an apply waits for, as the providers say nothing until time runs out."""

import threading
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Self

from constructs_lib.contract import CERT_MANAGER_API, PROVIDER_ALIAS
from gatehouse.deploy.plans import Plan
from gatehouse.deploy.rollback import Release
from gatehouse.errors import CommandError
from gatehouse.health import Cause, Kind, causes
from gatehouse.health.certificates import not_issued
from gatehouse.health.load_balancers import waiting_for_address
from gatehouse.review.documents import at
from gatehouse.review.edge.waiter import ISSUED_ADDRESS, awaited_certificate
from gatehouse.review.model import Resource
from gatehouse.review.objects import items_of
from gatehouse.verify.api import ForbiddenError
from gatehouse.verify.live import LiveCluster

PERIOD_SECONDS = 2
CLOCK_SECONDS = 2  # the cluster gives its time, and dates its objects, in whole seconds


class Watcher:
    """Reads the cluster in a thread of its own, so that a slow API server never delays a Ctrl-C."""

    def __init__(self, plan: Plan, releases: Mapping[str, Release], patience: int) -> None:
        self._stack, self._releases, self._patience = plan.stack.declared, releases, patience
        self._balancers = _new_load_balancers(plan)
        self._certificates = _awaited_certificates(plan)
        self._watched: Collection[str] = ()
        self._final_since: dict[tuple[str, str, Kind], float] = {}
        self._ended = threading.Event()
        self.causes: dict[str, list[Cause]] = {}
        """By address, why a release's pods or a load balancer were last seen not to be ready."""
        self.failing: dict[str, list[Cause]] = {}
        """By address, the causes that will not heal, once they have lasted for the patience."""
        self.problem: str | None = None
        """Why the cluster could not be read at the last attempt."""

    def __enter__(self) -> Self:
        if self._releases or self._balancers:
            threading.Thread(target=self._run, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()

    def watch(self, addresses: Collection[str]) -> None:
        self._watched = {*self._releases, *self._balancers}.intersection(addresses)

    def _run(self) -> None:
        assert self._stack is not None
        live, started = LiveCluster(self._stack), time.monotonic()
        while not self._ended.wait(PERIOD_SECONDS):
            for address in self._watched:
                try:
                    found = self._causes(live, address)
                    began = live.api.now - timedelta(seconds=time.monotonic() - started + CLOCK_SECONDS)
                    # A pod that was failing before this deploy may be the one that it cures.
                    self._note(address, [replace(one, may_heal=one.may_heal or one.since < began) for one in found])
                    self.problem = None
                except CommandError as error:
                    self.problem = f"its pods cannot be watched, so only its timeout can end it: {error}"

    def _causes(self, live: LiveCluster, address: str) -> list[Cause]:
        if release := self._releases.get(address):
            found = causes(live, release.namespace, release.name)
            if pending := self._pending(live, address):  # the hook fails by itself, and its log says the same
                return [pending, *(cause for cause in found if cause.kind is not Kind.HOOK or not _gave_up(cause))]
            return found
        waiting = waiting_for_address(live.api, live.api.get("v1", "Service", *self._balancers[address]))
        return [waiting] if waiting else []

    def _pending(self, live: LiveCluster, address: str) -> Cause | None:
        with suppress(ForbiddenError):
            if names := self._certificates.get(address):
                return not_issued(live.api, live.api.get(CERT_MANAGER_API, "Certificate", *names))
        return None

    def last_causes(self, address: str) -> list[Cause]:
        """After a failure. A certificate is read again, as its hook can fail between two looks."""
        found = self.causes.get(address, [])
        with suppress(CommandError):
            if self._stack and (pending := self._pending(LiveCluster(self._stack), address)):
                return [pending, *(cause for cause in found if cause.kind not in (Kind.CERTIFICATE, Kind.STARTING))]
        return found

    def _note(self, address: str, found: list[Cause]) -> None:
        now, present = time.monotonic(), {(address, cause.subject, cause.kind): cause for cause in found}
        # A crashing container seems able to heal each time that it runs again, so a verdict lasts while its cause does.
        since = {key: at for key, at in self._final_since.items() if key[0] != address or key in present}
        self._final_since = {key: now for key, cause in present.items() if not cause.may_heal} | since
        lasting = [present[key] for key in present if now - self._final_since.get(key, float("inf")) >= self._patience]
        self.failing = {**self.failing, address: lasting}
        # When Helm's time runs out, its rollback deletes the pods, and what was known about them must stay.
        known = [cause for cause in found if cause.kind is not Kind.STARTING]
        if known or (found and address not in self.causes):
            self.causes = {**self.causes, address: known or found}


def _gave_up(hook: Cause) -> bool:
    """False if the hook that waits for a certificate broke, or could not read it."""
    return not any("Error" in line.partition(":")[0] or "cannot be read" in line for line in hook.log) and bool(
        hook.log
    )


def _awaited_certificates(plan: Plan) -> dict[str, tuple[str, str]]:
    """Returns the namespace and name of each, by the address of the release whose hook waits for it."""
    releases = ((address, at(change, "after")) for address, change in plan.changes.items())
    return {
        address: names
        for address, body in releases
        if address.startswith(ISSUED_ADDRESS)
        for item in items_of(Resource(address, "helm_release", None, body), body)
        if (names := awaited_certificate(item))
    }


def _new_load_balancers(plan: Plan) -> dict[str, tuple[str, str]]:
    """Returns the namespace and name of each by its address. The provider waits only for those that it creates."""
    if plan.stack.declared is None or plan.stack.declared.kubeconfig is None:
        return {}
    return {
        address: (body["metadata"]["namespace"], body["metadata"]["name"])
        for label, body in (at(plan.stack.terraform.config, "resource", "kubernetes_service_v1") or {}).items()
        if at(body, "provider") == f"kubernetes.{PROVIDER_ALIAS}"
        and at(body, "spec", "type") == "LoadBalancer"
        and "create" in (at(plan.changes, address := f"kubernetes_service_v1.{label}", "actions") or ())
    }
