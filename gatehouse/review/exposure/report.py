"""Puts the difference in exposure into the findings of the stacks, and leaves out what a reader has already said."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gatehouse.review.change import Changes
from gatehouse.review.clauses import MAX_LINE, Clause, findings
from gatehouse.review.exposure import mounts, records
from gatehouse.review.exposure.opened import openings
from gatehouse.review.exposure.snapshot import snapshot
from gatehouse.review.exposure.values import Exposure
from gatehouse.review.fields import count
from gatehouse.review.model import Finding, Level

MAX_ALIKE = 3  # when more subjects have the same sentence, they share one line


def exposure_of(names: Sequence[str], changes: Sequence[Changes]) -> Exposure:
    before = snapshot(zip(names, (each.before for each in changes), strict=True))
    return Exposure(before, snapshot(zip(names, (each.after for each in changes), strict=True)))


def with_exposure(
    exposure: Exposure, names: Sequence[str], changes: Sequence[Changes], by_stack: Mapping[str, list[Finding]]
) -> dict[str, list[Finding]]:
    """Takes and returns the findings of each stack, by its name."""
    found = {stack: list(listed) for stack, listed in by_stack.items()}
    told = {
        (finding.subject, topic)
        for listed in found.values()
        for finding in listed
        if finding.level is not Level.ROUTINE
        for topic in finding.about
    }
    said: dict[str, dict[str, list[Clause]]] = defaultdict(lambda: defaultdict(list))  # by stack and subject
    for each, clauses in openings(exposure):
        stack = next(side.stack for side in (each.after, each.before) if side)
        for clause in clauses:
            if not any((each.subject, topic) in told for topic in clause.about):
                said[stack][each.subject].append(clause)
    for stack, subjects in said.items():
        found[stack] = _joined(subjects, found[stack])
    before, after = [item for each in changes for item in each.before], [item for c in changes for item in c.after]
    for stack, finding in mounts.moved(exposure, before, after):
        if (finding.subject, *finding.about) not in told:
            found[stack].insert(0, finding)
    for stack, finding in records.published(exposure, before, after):
        found[stack].insert(0, finding)
    for stack, its_changes in zip(names, changes, strict=True):
        lost = mounts.dropped(exposure, before, its_changes.after, after)
        found[stack][:0] = (finding for finding in lost if (finding.subject, *finding.about) not in told)
    return found


def _joined(subjects: dict[str, list[Clause]], others: list[Finding]) -> list[Finding]:
    """Gives each subject one line, which begins with what the change opens and goes on with the edit that does it."""
    rest: list[Finding | None] = list(others)
    first: dict[str, int] = {}
    # A route that changes controllers has two findings. The one with a path is about the new route.
    for index, each in sorted(enumerate(others), key=lambda pair: not pair[1].path):
        if each.level is not Level.BLOCKED and not each.follows:
            first.setdefault(each.subject, index)
    lines: list[Finding] = []
    alike: dict[str, list[Finding]] = defaultdict(list)
    for subject, clauses in subjects.items():
        *more, line = findings(subject, dict.fromkeys(clauses))
        lines += more
        edit = others[first[subject]] if subject in first else None
        if edit and len(line.sentence) + len(edit.text) <= MAX_LINE:
            rest[first[subject]] = None
            lines.append(replace(edit, level=line.level, text=f"{line.text}; {edit.text}", about=line.about))
        else:
            alike[line.text].append(line)
    for text, group in alike.items():
        names = tuple(each.subject for each in group)
        many = replace(group[0], subject=f"{names[0]} and {count(len(names) - 1, 'other')}", text=text, details=names)
        lines += group if len(group) <= MAX_ALIKE else [many]
    return [*lines, *filter(None, rest)]
