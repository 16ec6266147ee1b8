"""Applies one saved plan, and ends it early when a release fails for good or the user interrupts.

The Helm provider cannot be asked to stop waiting: it gives Helm no context. So Terraform is first interrupted, after
which it starts nothing more. Once the provider is busy only with releases that are to be undone, it is killed.
Terraform takes those for failed, keeps their old state, and releases its lock. They are then rolled back from here.
"""

import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from constructs_lib.contract import ROUTES_ADDRESS
from gatehouse.deploy.interrupts import Interrupts
from gatehouse.deploy.output import Output
from gatehouse.deploy.plans import Plan, in_parallel
from gatehouse.deploy.process import TerraformProcess
from gatehouse.deploy.progress import Progress, component_of
from gatehouse.deploy.rollback import releases_of
from gatehouse.deploy.watcher import Watcher
from gatehouse.errors import CommandError
from gatehouse.health import Cause, Kind

SETTLING_SECONDS = 1  # with no event for this long, Terraform has started all that it can, or has seen an interrupt
FINISHING_SECONDS = 2  # after a Ctrl-C, for releases that are nearly done; a CI runner kills a job after about 10
MAX_ERRORS = 3
MAX_ERROR_LINES = 6

_WAS_STOPPED = re.compile(r"(?i)execution halted|cancell?ed|Plugin did not respond|Plugin error")


@dataclass(frozen=True)
class EarlyStop:
    enabled: bool
    patience: int
    """How many more seconds a failure must last."""


@dataclass(frozen=True)
class Outcome:
    succeeded: bool
    failed: frozenset[str] = frozenset()
    """The addresses that failed or were cut off."""
    unfinished: frozenset[str] = frozenset()
    """The addresses whose planned change was not made, for whatever reason."""
    needs_repair: bool = False


class Apply:
    def __init__(self, plan: Plan, early_stop: EarlyStop, output: Output, interrupts: Interrupts) -> None:
        self._plan, self._early_stop, self._output, self._interrupts = plan, early_stop, output, interrupts
        self._releases = releases_of(plan)
        self._watcher = Watcher(plan, self._releases, early_stop.patience)
        actions = {address: change["actions"] for address, change in plan.changes.items()}
        self._progress = Progress(plan.stack.name, actions, output)
        self._explained: set[str] = set()
        self._cut_off: set[str] = set()
        self._interrupted_at = 0.0

    def run(self) -> Outcome:
        began, progress, text = datetime.now(UTC), self._progress, []
        with self._watcher, TerraformProcess(self._plan.stack.terraform, "apply", str(self._plan.file)) as terraform:
            for events in terraform.batches():
                for event in events:
                    self._output.log(self._plan.stack.name, event.get("@message", ""))
                    progress.record(event)
                text += [event["@message"] for event in events if event.get("type") == "text"]
                self._watch()
                self._stop_if_wanted(terraform)
        progress.finish()
        if terraform.exit_code == 0:
            return Outcome(succeeded=True)
        self._cut_off = (self._cut_off | {address for address, _ in progress.running}) & progress.unfinished
        self._report(terraform, text)
        undone = in_parallel(lambda address: self._undo(address, began), sorted(self._cut_off))
        return Outcome(
            succeeded=False,
            failed=frozenset(progress.errored | self._cut_off | {error.address for error in terraform.errors} - {""}),
            unfinished=frozenset(progress.unfinished),
            needs_repair=terraform.killed_by is not None or not all(undone),
        )

    def _watch(self) -> None:
        running = {address for address, action in self._progress.running if action != "delete"}
        self._watcher.watch(running)
        for address in sorted(running - self._explained):
            if found := self._watcher.failing.get(address):
                self._explain(address, "is failing", found)
            elif found := [each for each in self._watcher.causes.get(address, ()) if each.kind is Kind.LOAD_BALANCER]:
                self._explain(address, "is waiting", found)  # the cloud tries again, so this stops nothing
        reasons = {address: found[0].sentence for address, found in self._watcher.causes.items()}
        self._progress.remind(dict.fromkeys(running, self._watcher.problem) if self._watcher.problem else reasons)

    def _stop_if_wanted(self, terraform: TerraformProcess) -> None:
        now, running = time.monotonic(), self._progress.running
        undoable = {
            (address, action)
            for address, action in running
            if action != "delete" and address in self._releases and self._releases[address].can_be_undone
        }
        hopeless = {step for step in undoable if self._early_stop.enabled and self._watcher.failing.get(step[0])}
        # Helm rolls routes back at once when their hook fails. If that were cut off, a second rollback would miss the
        # rest of them, as Helm patches a custom resource only with what differs between two revisions.
        hopeless = {step for step in hopeless if not step[0].startswith(ROUTES_ADDRESS)}
        if not terraform.interrupted:
            only_hopeless = running and running == hopeless and now - self._progress.changed_at >= SETTLING_SECONDS
            if self._interrupts.count or only_hopeless:
                self._interrupted_at = now
                terraform.interrupt()
                if self._interrupts.count:
                    self._progress.say("interrupted; undoing what is in progress, and releasing the lock")
            return
        waited, in_helm = now - self._interrupted_at, {step for step in running if "helm_release." in step[0]}
        expendable = undoable if self._interrupts.count and waited >= FINISHING_SECONDS else hopeless
        # A second Ctrl-C stops waiting for the releases that cannot be undone.
        if in_helm and waited >= SETTLING_SECONDS and (in_helm <= expendable or self._interrupts.count > 1):
            for address in {address for address, _ in in_helm} - self._cut_off:
                self._output.log(self._plan.stack.name, f"{address}: Gatehouse ends the Helm provider's wait")
                self._cut_off.add(address)
            terraform.kill_providers("helm")

    def _explain(self, address: str, verdict: str, found: list[Cause]) -> None:
        self._explained.add(address)
        component = component_of(address) or address
        for cause in found:
            text = cause.text if cause.subject == component else cause.sentence
            text, log = self._plan.scrub([text, "\n".join(cause.log)])
            self._progress.say(f"{component} {verdict}: {self._output.cleaned(text)}", *self._output.quoted(log))
            self._output.log(self._plan.stack.name, f"{address} {verdict}: {text}\n{log}")

    def _report(self, terraform: TerraformProcess, text: list[str]) -> None:
        """Prints Terraform's errors, except those that only say that it was stopped from here."""
        say, quoted = self._progress.say, self._output.quoted
        for address in sorted(self._progress.errored - self._explained - self._cut_off):
            self._explain(address, "was not ready", self._watcher.last_causes(address))
        errors = [
            error
            for error in terraform.errors
            if error.address not in self._cut_off and not (terraform.interrupted and _WAS_STOPPED.search(error.summary))
        ]
        for error in errors[:MAX_ERRORS]:
            subject = (error.address and (component_of(error.address) or error.address)) or "Terraform"
            say(
                f"{subject} failed:", *quoted(*self._plan.scrub([f"{error.summary}\n{error.detail}"]))[:MAX_ERROR_LINES]
            )
        if len(errors) > MAX_ERRORS:
            say(f"and {len(errors) - MAX_ERRORS} more errors, which the log has")
        if terraform.killed_by:
            say(f"Terraform was ended by a signal ({terraform.killed_by})")
        elif not terraform.errors and not terraform.interrupted:
            lines = quoted(*self._plan.scrub(["\n".join(text)]))
            say(f"Terraform exited with code {terraform.exit_code}", *lines[:MAX_ERROR_LINES])

    def _undo(self, address: str, began: datetime) -> bool:
        component, release = component_of(address) or address, self._releases.get(address)
        if release is None or not release.can_be_undone:
            self._progress.say(f"{component} was cut off, and cannot be undone from here")
            return False
        try:
            self._progress.say(f"{component} {release.undo(began)}")
        except CommandError as error:
            self._progress.say(f"{component} could not be rolled back:", *self._output.quoted(str(error)))
            return False
        return True
