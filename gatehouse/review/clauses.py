"""Lays out the several things that a review says about one subject."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gatehouse.review.model import Finding, Level

MAX_LINE = 200  # the text report cuts the middle out of a line that is much longer


class Clause(NamedTuple):
    level: Level
    text: str
    about: tuple[str, ...] = ()
    """See `Finding.about`."""


def routine(text: str) -> Clause:
    return Clause(Level.ROUTINE, text)


def check(text: str, only_if: object = True, about: Iterable[str] = ()) -> Clause:
    return Clause(Level.CHECK, text, tuple(about)) if only_if else routine(text)


def findings(
    subject: str, clauses: Iterable[Clause], lead: Clause | None = None, path: Sequence[str] = ()
) -> list[Finding]:
    """Joins the clauses into one line, with those to check first.

    A routine clause that does not fit becomes a detail. One to check gets a line of its own, as details may be folded.
    """
    ordered = [*filter(None, [lead]), *sorted(clauses, key=lambda clause: clause.level)]
    lines, details = [ordered[:1]], list[str]()
    for clause in ordered[1:]:
        if not details and len(subject) + sum(len(each.text) + 2 for each in (*lines[-1], clause)) <= MAX_LINE:
            lines[-1].append(clause)
        elif clause.level is Level.ROUTINE:
            details.append(clause.text)
        else:
            lines.append([clause])
    return [
        Finding(
            min(clause.level for clause in line),
            subject,
            "; ".join(clause.text for clause in line),
            tuple(details) if line is lines[-1] else (),
            tuple(path) if line is lines[0] else (),
            about=tuple(topic for clause in line for topic in clause.about),
        )
        for line in lines
        if line
    ]
