"""The steps of a deploy, from the first plan to the last apply."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gatehouse.credentials import forget_credentials
from gatehouse.deploy.applying import Apply, EarlyStop, Outcome
from gatehouse.deploy.gate import Gate, Rules
from gatehouse.deploy.interrupts import Interrupts
from gatehouse.deploy.moves import hand_over_secrets, keeps_copies, only_removes_copies
from gatehouse.deploy.output import Output
from gatehouse.deploy.plans import Plan, Planner, in_parallel
from gatehouse.deploy.progress import components_of
from gatehouse.deploy.remainder import Remainder
from gatehouse.deploy.stacks import AppStack, waves
from gatehouse.errors import CommandError
from gatehouse.review.sources.live import removed_from

MAX_NAMED_COMPONENTS = 8


class Deploy:
    def __init__(
        self, private: Path, rules: Rules, early_stop: EarlyStop, output: Output, interrupts: Interrupts
    ) -> None:
        """`private` is the folder for the saved plans."""
        self._early_stop, self._output, self._interrupts = early_stop, output, interrupts
        self._planner = Planner(private, output, interrupts)
        self._gate = Gate(rules, output)
        self.changed: set[str] = set()
        """The stacks in which an apply was started."""
        self.failed: dict[str, Outcome] = {}
        self.skipped: list[str] = []

    def run(self, stacks: Sequence[AppStack]) -> None:
        """Raises Refused if the gate says no, and Interrupted after a Ctrl-C. A failed apply is noted in `failed`."""
        plans = {plan.stack: plan for plan in self._planner.plan_first(stacks)}
        self._gate.approve(list(plans.values()), removed_from([stack.declared for stack in stacks if stack.declared]))
        for wave in waves(stacks):
            ready = [stack for stack in wave if not stack.needs & self.failed.keys()]
            self.skipped += [stack.name for stack in wave if stack not in ready and plans[stack].has_work]
            stale = [stack for stack in ready if stack.reads_what_others_apply and stack.needs & self.changed]
            plans |= {plan.stack: plan for plan in self.plan_again(stale)}
            with self._interrupts.deferred():
                given = [stack for stack in ready if hand_over_secrets(plans[stack], list(plans.values()))]
            plans |= {plan.stack: plan for plan in self.plan_again(given)}
            self.apply([plans[stack] for stack in ready])
        if not self.failed and (keeping := [stack for stack, plan in plans.items() if keeps_copies(plan)]):
            self.apply([plan for plan in self._planner.plan(keeping) if only_removes_copies(plan)])

    def plan_again(self, stacks: Sequence[AppStack]) -> list[Plan]:
        """Returns new plans that may be applied. A change that the approved review lacked goes through the gate."""
        if not stacks:
            return []
        plans = self._planner.plan(stacks)
        self._gate.approve_again(plans)
        return plans

    def apply(self, plans: Sequence[Plan]) -> None:
        """Applies approved plans side by side, except those that are empty."""
        plans = [plan for plan in plans if plan.has_changes]
        for plan, outcome in zip(plans, self._apply(plans), strict=True):
            if not outcome.succeeded:
                self._apply_remainder(plan)

    def _apply(self, plans: Sequence[Plan]) -> list[Outcome]:
        def one(plan: Plan) -> Outcome:
            name = plan.stack.name
            if self._interrupts.count:
                return Outcome(succeeded=False)
            self.changed.add(name)
            if not (outcome := Apply(plan, self._early_stop, self._output, self._interrupts).run()).succeeded:
                self.failed[name] = outcome
            forget_credentials()
            return outcome

        if plans and not self.changed:
            self._output.say("", f"Applying. Terraform's text is in {self._output.log_file}")
        with self._interrupts.deferred():
            return in_parallel(one, plans)

    def _apply_remainder(self, plan: Plan) -> None:
        """Applies what the failures held back without need. That is repeated if it brings more failures to light."""
        name = plan.stack.name
        outcome, known = self.failed[name], frozenset[str]()
        try:
            while outcome.failed > known and not outcome.needs_repair and (rest := Remainder(plan, outcome)).targets:
                known = outcome.failed
                with rest.planned(self._planner) as partial:
                    self._output.say(f"  {name}: applying the approved changes that do not need what failed")
                    (more,) = self._apply([partial])
                # A routes release that went ahead is still unfinished, but it must not be planned again.
                left = outcome.unfinished - (partial.changes.keys() - more.unfinished)
                outcome = replace(more, succeeded=False, failed=known | more.failed, unfinished=left)
        except CommandError as error:
            self._output.say(f"  {name}: the other changes must wait too:", *self._output.quoted(str(error)))
        self.failed[name] = outcome
        failed = components_of(outcome.failed)
        if waiting := [each for each in components_of(outcome.unfinished) if each not in failed]:
            more_text = f", and {len(waiting) - MAX_NAMED_COMPONENTS} more" * (len(waiting) > MAX_NAMED_COMPONENTS)
            self._output.say(f"  {name}: not applied: {', '.join(waiting[:MAX_NAMED_COMPONENTS])}{more_text}")
