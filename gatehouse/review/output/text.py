"""Renders a report for a terminal or a log."""

import re
from collections.abc import Iterator, Sequence

import typer

from gatehouse.review.model import Finding, Level, Report
from gatehouse.review.output.alike import joined
from gatehouse.review.output.words import ACCEPTED_FILE, notes, shortened, tally, warnings

MAX_DETAILS = 4

_LABELS = {
    Level.BLOCKED: typer.style("BLOCKED  ", fg="red", bold=True),
    Level.ACCEPTED: typer.style("ACCEPTED ", fg="magenta"),
    Level.CHECK: typer.style("CHECK    ", fg="yellow"),
    Level.ROUTINE: " " * 9,
}


def render(report: Report, *, full: bool = False) -> str:
    """Returns the report with colours. `typer.echo` drops them when there is no terminal."""
    lines = [typer.style(warning, fg="yellow", bold=True) for warning in warnings(report)]
    for stack in report.stacks:
        lines.append(typer.style(f"{stack.name}: {tally(stack)}", bold=True))
        if stack.error:
            first, *rest = stack.error.splitlines()
            lines += [typer.style("ERROR    ", fg="red", bold=True) + first, *_details(rest, full=True)]
        for finding in stack.findings if full else joined(stack.findings):
            head, *details = finding_lines(finding, full=full)
            lines += [_LABELS[finding.level] + head, *details]
    if report.blocked:
        lines += [
            f"To accept a blocked change, commit its line in {ACCEPTED_FILE}:",
            *(f"  {name}" for name in report.blocked),
        ]
    # Breaks up `##[` and `::`, which a GitHub runner would take for commands.
    return re.sub(r"(?m)(?<=#)(?=#\[)|(?<=^ {9}:)(?=:)", " ", "\n".join([*lines, *notes(report)]))


def finding_lines(finding: Finding, *, full: bool = False) -> list[str]:
    return [finding.sentence if full else shortened(finding.sentence), *_details(finding.details, full=full)]


def _details(details: Sequence[str], *, full: bool) -> Iterator[str]:
    # The bar also keeps a line from being read as a command of the CI runner.
    cut = not full and len(details) > MAX_DETAILS + 1
    yield from (f"{'':9}| {line if full else shortened(line)}" for line in (details[:MAX_DETAILS] if cut else details))
    if cut:
        yield f"{'':9}| and {len(details) - MAX_DETAILS:,} more, which --full shows"
