"""Shows the review of saved plans, and decides whether they may be applied."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

import typer

from gatehouse.deploy.differences import Statements, compare, statements
from gatehouse.deploy.expected import Expected
from gatehouse.deploy.output import Output
from gatehouse.deploy.plans import Plan
from gatehouse.errors import EXIT_CHECK_FAILED, EXIT_ERROR
from gatehouse.review.command import judged
from gatehouse.review.judge import Amend, printable
from gatehouse.review.model import Level, Report, Stack, StackReport
from gatehouse.review.output import text
from gatehouse.review.output.post import post
from gatehouse.review.output.words import shortened

MAX_LISTED_DIFFERENCES = 20


class Refused(Exception):
    """The plans are not applied. The message says why, as the end of a sentence."""

    def __init__(self, reason: str, exit_code: int = EXIT_CHECK_FAILED) -> None:
        super().__init__(reason)
        self.exit_code = exit_code


@dataclass(frozen=True, kw_only=True)
class Rules:
    yes: bool
    accepted: Sequence[str]
    of_the_team: Amend | None
    expected: Expected | None
    full: bool
    post_title: str | None
    """None if the review is not posted."""


class Gate:
    def __init__(self, rules: Rules, output: Output) -> None:
        self._rules, self._output = rules, output
        self._plans: dict[str, Plan] = {}
        self._removed: Sequence[Stack] = ()
        self._approved: Statements = {}

    def approve(self, plans: Sequence[Plan], removed: Sequence[Stack]) -> None:
        """Raises Refused unless the first plans of every stack may be applied. `removed` have left the code."""
        self._removed = removed
        report = self._review(plans)
        self._show(report, report)
        self._decide(report, plans, first=True)

    def approve_again(self, plans: Sequence[Plan]) -> None:
        """Passes new plans silently if they change nothing that the approved review lacked.

        Otherwise they go through the whole gate, as the first ones did.
        """
        whole, names = self._review(plans), {plan.stack.name for plan in plans}
        said = statements(whole)

        def differs(stack: StackReport) -> bool:
            if any(finding.level is Level.BLOCKED for finding in stack.findings):
                return True  # also in another stack, whose route these plans may have made public
            return stack.name in names and bool(stack.error or compare(self._approved[stack.name], said[stack.name])[0])

        if differing := [stack for stack in whole.stacks if differs(stack)]:
            self._output.say("", "Planned again, with changes that the review above did not have:")
            self._show(report := replace(whole, stacks=differing, notes=()), whole)
            self._decide(report, plans, first=False)

    def _review(self, plans: Sequence[Plan]) -> Report:
        """Judges the latest plans of all stacks together, because a line about one can depend on another."""
        self._plans |= {plan.stack.name: plan for plan in plans}
        planned = (self._plans[name].reviewed for name in sorted(self._plans))
        return judged([*planned, *self._removed], "live", self._rules.accepted, self._rules.of_the_team)

    def _show(self, report: Report, whole: Report) -> None:
        self._output.say(text.render(report, full=self._rules.full))
        if self._rules.post_title is not None:
            self._output.say(post(whole, printable(self._rules.post_title)))

    def _decide(self, report: Report, plans: Sequence[Plan], *, first: bool) -> None:
        if failed := [stack.name for stack in report.stacks if stack.error]:
            raise Refused(f"{', '.join(failed)} failed to plan", EXIT_ERROR)
        if report.blocked:
            raise Refused("a change is blocked")
        if expected := self._rules.expected:
            names = {*(stack.name for stack in report.stacks), *(expected.shown or () if first else ())}
            self._hold_to(expected, sorted(names - {plan.stack.name for plan in plans if plan.is_put_off}))
        if any(plan.has_changes for plan in plans) and not self._rules.yes:
            _ask()
        for name, lines in statements(report).items():
            self._approved.setdefault(name, []).extend(lines)

    def _hold_to(self, expected: Expected, names: Sequence[str]) -> None:
        added, missing = expected.differences([plan.reviewed for plan in self._plans.values()], names)
        self._list(f"The plan has these changes, and {expected.name} does not:", "+", added)
        self._list(f"The plan lacks these changes of {expected.name}:", "-", missing)
        # If the review is of this very code, a change that the plan lacks is live already, as when a job runs again.
        if added or (missing and expected.code is None):
            raise Refused(f"the changes differ from {expected.name}")

    def _list(self, title: str, sign: str, lines: Sequence[str]) -> None:
        listed = lines if self._rules.full else [shortened(line) for line in lines[:MAX_LISTED_DIFFERENCES]]
        more = [f"  and {len(lines) - len(listed):,} more, which --full shows"] * (len(lines) > len(listed))
        if lines:
            self._output.say(title, *(f"  {sign} {line}".replace("##[", "# #[") for line in listed), *more)


def _ask() -> None:
    if not sys.stdin.isatty():
        raise Refused("there is no terminal to ask at; pass --yes to approve the changes")
    try:
        agreed = typer.confirm("Apply these changes?")
    except typer.Abort:
        agreed = False
    if not agreed:
        raise Refused("the changes were not approved")
