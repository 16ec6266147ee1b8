"""Compares two reviews, statement by statement."""

import re
from collections.abc import Collection, Iterable

from gatehouse.review.between_stacks import COPY_REMOVED, RECORDED
from gatehouse.review.model import AT_APPLY, TEAM_RULE, UNKNOWN, Report
from gatehouse.review.rest import NOT_UNDERSTOOD
from gatehouse.review.secret_text import NEW_SECRET, SECRET
from gatehouse.review.widening import REASONS

Statements = dict[str, list[str]]
"""For each stack, what its review says. Levels are left out, because the gate judges the real plan again."""

# Why a change is to check is a judgement too, and can depend on a value that only the plan knows.
_REASON = re.compile(f"(?:{'|'.join(map(re.escape, (NOT_UNDERSTOOD, *REASONS)))})(?=; |$)")
_HIDDEN = f"{re.escape(SECRET)}|{re.escape(NEW_SECRET)}"
_UNKNOWN_OR_HIDDEN = rf"{re.escape(UNKNOWN)}\)|{re.escape(UNKNOWN)} .*\)|{_HIDDEN}"


def statements(report: Report) -> Statements:
    return {
        stack.name: [line for each in stack.findings for line in statements_of(each.subject, each.text, each.details)]
        for stack in report.stacks
    }


def statements_of(subject: str, text: str, details: Iterable[str]) -> list[str]:
    """A review joins the statements about one subject, and which ones it joins depends on what else changes."""
    if text in (RECORDED, COPY_REMOVED):  # bookkeeping, which only a plan shows and which changes nothing for a client
        return []
    if subject.startswith(TEAM_RULE):  # like a level, it is a judgement, which the gate makes again
        return []
    details = [detail for detail in details if not detail.startswith(TEAM_RULE)]
    text = _REASON.sub("", text)
    parts = [f"{subject}: {part}" if subject else part for part in text.split("; ")]
    return [*parts, *(f"{subject or parts[0]}: {detail}" for detail in details)]


def compare(shown: Collection[str], planned: Collection[str]) -> tuple[list[str], list[str]]:
    """Returns the statements that were only planned, and those that were only shown.

    A value that the shown review did not know stands for any value. So does a hidden one, on either side. Only a
    plan has the attributes that a provider computes anew, so those count as shown if their resource is.
    """
    both = {*shown} & {*planned}
    only_shown, only_planned = ([line for line in dict.fromkeys(side) if line not in both] for side in (shown, planned))
    pairs = _fitting(shown, only_planned, _UNKNOWN_OR_HIDDEN)
    pairs += [(old, new) for new, old in _fitting(only_planned, only_shown, _HIDDEN)]
    fit_shown, fit_planned = {old for old, _ in pairs}, {new for _, new in pairs}
    subjects = {line.partition(": ")[0] for line in shown}
    computed = (line for line in only_planned if line.endswith(f" -> {AT_APPLY}"))
    fit_planned |= {line for line in computed if line.partition(": ")[0] in subjects}
    return (
        [line for line in only_planned if line not in fit_planned],
        [line for line in only_shown if line not in fit_shown],
    )


def _fitting(templates: Iterable[str], lines: Collection[str], gap: str) -> list[tuple[str, str]]:
    with_gaps = {template: parts for template in templates if len(parts := re.split(gap, template)) > 1}
    return [(template, line) for template, parts in with_gaps.items() for line in lines if _fits(parts, line)]


def _fits(parts: list[str], line: str) -> bool:
    """Whether `line` is `parts` with any text between them."""
    position = len(parts[0])
    for part in parts[1:-1]:
        if (found := line.find(part, position)) < 0:
            return False
        position = found + len(part)
    return line.startswith(parts[0]) and line[position:].endswith(parts[-1])
