"""Puts the same edit to many subjects on one line. The JSON and `--full` keep a finding for each subject."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gatehouse.review.model import Finding, Level

MIN_ALIKE = 3
MAX_NAMES_LENGTH = 150

_RESTARTS = re.compile(r"\brestarts [\d,]+ pods?")


def joined(findings: Iterable[Finding]) -> list[Finding]:
    groups: dict[object, list[Finding]] = defaultdict(list)
    for index, finding in enumerate(findings):
        alone = finding.level < Level.CHECK or not finding.subject  # a blocked line is accepted by its exact text
        groups[index if alone else (finding.level, _for_many(finding.text), *finding.details)].append(finding)
    return [line for group in groups.values() for line in (_lines(group) if len(group) >= MIN_ALIKE else group)]


def _for_many(text: str) -> str:
    return _RESTARTS.sub("restarts their pods", text)


def _lines(group: Sequence[Finding]) -> Iterator[Finding]:
    """Every subject of a change to check is named. Those of a routine one are counted once the line is full."""
    rows: list[list[str]] = [[]]
    for finding in group:
        if rows[-1] and len(", ".join([*rows[-1], finding.subject])) > MAX_NAMES_LENGTH:
            rows.append([])
        rows[-1].append(finding.subject)
    first = group[0]
    subjects = [", ".join(row) for row in rows]
    if first.level is Level.ROUTINE and len(rows) > 1:
        subjects = [f"{subjects[0]} and {len(group) - len(rows[0]):,} more"]
    text = first.text if all(each.text == first.text for each in group) else _for_many(first.text)
    yield from (replace(first, subject=subject, text=text) for subject in subjects)
