"""Makes saved plans, in a private folder."""

import itertools
import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from gatehouse.deploy.interrupts import Interrupts
from gatehouse.deploy.output import Output
from gatehouse.deploy.process import Diagnostic, TerraformProcess
from gatehouse.deploy.stacks import AppStack
from gatehouse.review.change import objects_of
from gatehouse.review.judge import scrubber
from gatehouse.review.model import Stack
from gatehouse.review.rendering.helm import Helm
from gatehouse.review.rendering.releases import Folders, rendered
from gatehouse.review.secrets import Scrubber
from gatehouse.review.sources.plan import read_plan
from gatehouse.terraform import MAX_PARALLEL_STACKS, TerraformError

_HAS_CHANGES = 2  # with -detailed-exitcode; forgetting, importing, moving and outputs all count

_T = TypeVar("_T")
_R = TypeVar("_R")


@dataclass(frozen=True)
class Plan:
    stack: AppStack
    reviewed: Stack
    """What the review reads. It has the error, if the plan failed."""
    file: Path | None = None
    """None if the plan failed or is put off."""
    has_changes: bool = False
    errors: Sequence[Diagnostic] = ()
    changes: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Terraform's description of each resource that changes, by address. It is not masked, so never print it."""

    @property
    def is_put_off(self) -> bool:
        return self.file is None and self.reviewed.error is None

    @property
    def has_work(self) -> bool:
        return self.has_changes or self.is_put_off

    @cached_property
    def scrub(self) -> Scrubber:
        """Also knows the Secrets inside a release's values. It is slow to make, so it is only for failures."""
        before, after = objects_of(self.reviewed.resources)
        return scrubber([*before, *after], [self.reviewed])


def in_parallel(work: Callable[[_T], _R], each: Sequence[_T]) -> list[_R]:
    with ThreadPoolExecutor(MAX_PARALLEL_STACKS) as pool:
        return list(pool.map(work, each))


class Planner:
    def __init__(self, private: Path, output: Output, interrupts: Interrupts) -> None:
        self._output, self._interrupts = output, interrupts
        self._helm = Helm(private)
        self._files = (private / f"{number}.plan" for number in itertools.count())

    def plan_first(self, stacks: Sequence[AppStack]) -> list[Plan]:
        """Plans every stack. One that lacks only an output which an earlier stack is about to write is put off."""
        with self._interrupts.deferred():
            plans = self._save(stacks)
            if any(plan.has_changes for plan in plans):  # otherwise the review has nothing to read
                plans = in_parallel(self._read, plans)
        changing = {plan.stack.name for plan in plans if plan.has_changes}
        return [_put_off(plan, changing) for plan in plans]

    def plan(self, stacks: Sequence[AppStack], *arguments: str) -> list[Plan]:
        with self._interrupts.deferred():
            return in_parallel(self._read, self._save(stacks, *arguments))

    def _save(self, stacks: Sequence[AppStack], *arguments: str) -> list[Plan]:
        files = {stack: next(self._files) for stack in stacks}
        return in_parallel(lambda stack: self._save_one(stack, files[stack], arguments), stacks)

    def _save_one(self, stack: AppStack, file: Path, arguments: Sequence[str]) -> Plan:
        reviewed, errors = Stack(stack.name, secrets=set(stack.secrets())), list[Diagnostic]()
        self._output.hide(reviewed.secrets)

        def has_changes() -> bool:
            if self._interrupts.count:
                return False
            text = []
            with TerraformProcess(stack.terraform, "plan", "-detailed-exitcode", f"-out={file}", *arguments) as run:
                for events in run.batches():
                    text += [event["@message"] for event in events if event.get("type") == "text"]
                    for event in events:
                        self._output.log(stack.name, event.get("@message", ""))
                    if self._interrupts.count:
                        run.interrupt()
            errors[:] = run.errors
            if run.exit_code not in (0, _HAS_CHANGES) or not file.is_file():  # a crash also exits with 2
                killed = [f"It was ended by a signal ({run.killed_by}); run `gatehouse repair`."] * bool(run.killed_by)
                raise stack.terraform.error("plan", "\n".join([*killed, *map(str, errors), *text]))
            return run.exit_code == _HAS_CHANGES

        try:
            return Plan(stack, reviewed, file, stack.terraform.initialized(has_changes))
        except TerraformError as error:
            return Plan(stack, replace(reviewed, error=str(error)), errors=errors)

    def _read(self, plan: Plan) -> Plan:
        if plan.file is None or self._interrupts.count:
            return plan
        try:
            document = plan.stack.terraform("show", "-json", str(plan.file))
        except TerraformError as error:
            return Plan(plan.stack, replace(plan.reviewed, error=str(error)))
        reviewed = read_plan(plan.stack.name, document, f"the plan of {plan.stack.name}")
        reviewed = rendered(reviewed, Folders(None, plan.stack.terraform.folder), self._helm)
        reviewed.secrets |= plan.reviewed.secrets
        self._output.hide(reviewed.secrets)
        changes = {
            entry["address"] + " (deposed)" * ("deposed" in entry): entry["change"]
            for entry in json.loads(document).get("resource_changes") or ()
            if entry["mode"] == "managed" and entry["change"]["actions"] != ["no-op"]
        }
        return replace(plan, reviewed=reviewed, changes=changes)


def _put_off(plan: Plan, changing: set[str]) -> Plan:
    """Any other error, such as a Secret's missing value, still stops the deploy before it changes anything."""
    waits = plan.errors and all(map(_lacks_remote_state, plan.errors))
    if not (waits and plan.stack.reads_remote_state and (earlier := plan.stack.needs & changing)):
        return plan
    caution = f"it reads another stack's state, so it is planned and reviewed after {', '.join(sorted(earlier))}"
    return Plan(plan.stack, replace(plan.reviewed, error=None, caution=caution))


def _lacks_remote_state(error: Diagnostic) -> bool:
    """True if the other stack has no state yet, or if its state may lack an output."""
    about = error.address or error.summary  # OpenTofu adds an error that has the address in its summary
    return about.startswith("data.terraform_remote_state.") or error.summary == "Unsupported attribute"
