"""Adds what a project's rules say to a report."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from gatehouse import rules
from gatehouse.review.judge import printable
from gatehouse.review.model import TEAM_RULE, Finding, Report, StackReport
from gatehouse.review.secrets import Scrubber
from gatehouse.review.team_rules.running import run_earlier_rules, run_rules

_EARLIER = "This is the rule as it was before this change, which cannot relax a rule for itself."


@dataclass(frozen=True)
class TeamRules:
    root: Path
    revision: str | None
    """The revision whose rules also apply."""

    def __call__(self, report: Report, scrub: Scrubber) -> Report:
        findings = [_for_rules(stack, finding) for stack in report.stacks for finding in stack.findings]
        review = rules.Review(findings, report.exposure)
        current = run_rules(review, self.root)
        notes: dict[tuple[str, rules.Objection], tuple[str, ...]] = dict.fromkeys(current.objections, ())
        if self.revision is not None:
            earlier, edited = run_earlier_rules(review, self.root, self.revision, current)
            notes = dict.fromkeys(earlier.objections, (_EARLIER,)) | notes
            report = replace(report, edited_rules=[printable(file) for file in edited])
        return _with_objections(report, notes, scrub)


def _for_rules(stack: StackReport, found: Finding) -> rules.Finding:
    return rules.Finding(
        stack=stack.name, level=found.level, subject=found.subject, text=found.text, details=tuple(found.details)
    )


def _with_objections(
    report: Report, notes: Mapping[tuple[str, rules.Objection], tuple[str, ...]], scrub: Scrubber
) -> Report:
    stacks = {stack.name: stack for stack in report.stacks}
    lines: dict[str, dict[object, Finding]] = {name: {} for name in stacks}
    places: dict[rules.Finding, list[int]] = {}
    for stack in report.stacks:
        for index, found in enumerate(stack.findings):
            lines[stack.name][index] = found
            places.setdefault(_for_rules(stack, found), []).append(index)
    texts = [text for name, objection in notes for text in (f"{TEAM_RULE}{name}", _sentence(objection))]
    clean = dict(zip(texts, map(printable, scrub(texts)), strict=True))
    for (name, objection), note in notes.items() if stacks else ():
        subject, text, about = clean[f"{TEAM_RULE}{name}"], clean[_sentence(objection)], objection.about
        note = tuple(f"{subject}: {line}" for line in note)
        its_lines = lines.get(getattr(about, "stack", ""), lines[min(stacks)])
        if isinstance(about, rules.Finding):
            for index in places[about]:
                found = its_lines[index]
                details = (f"{subject}: {text}", *note, *found.details)
                its_lines[index] = replace(found, level=min(found.level, objection.level), details=details)
        elif (same := its_lines.get((subject, text))) is None or objection.level < same.level:
            its_lines[subject, text] = Finding(objection.level, subject, text, note)
    return replace(report, stacks=[replace(stack, findings=[*lines[name].values()]) for name, stack in stacks.items()])


def _sentence(objection: rules.Objection) -> str:
    match objection.about:
        case rules.Endpoint(name=name) | str(name):
            return f"{name} {objection.reason}".strip()
        case rules.Mount(workload=workload, path=path):
            return f"{path} of {workload} {objection.reason}"
        case _:
            return objection.reason
