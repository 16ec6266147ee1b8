"""Renders a report as a comment on a pull request."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

from gatehouse.review.model import Finding, Level, Report
from gatehouse.review.output import picture
from gatehouse.review.output.alike import joined
from gatehouse.review.output.words import ACCEPTED_FILE, notes, shortened, tally, warnings

GITHUB_LIMIT, GITLAB_LIMIT = 65_536, 1_000_000  # of a comment, in characters; counted here in bytes, to be safe
MAX_OPEN_ROUTINE = 10  # more are folded

_HEADINGS = {
    Level.BLOCKED: "\N{NO ENTRY} Blocked",
    Level.ACCEPTED: "\N{BALLOT BOX WITH CHECK}\ufe0f Accepted",
    Level.CHECK: "\N{WARNING SIGN}\ufe0f To check",
    Level.ROUTINE: "Routine",
}
_EXPOSURE = "\N{WARNING SIGN}\ufe0f To check: who can reach what"
_Line = tuple[str, Finding]  # with its stack's name


def render(report: Report, title: str, limit: int = GITHUB_LIMIT) -> str:
    """Returns the comment. If it is too long, details are dropped first, and then the least dangerous findings."""
    lines = sorted(
        ((stack.name, f) for stack in report.stacks for f in joined(stack.findings)), key=lambda line: line[1].rank
    )
    drawn = picture.of_exposure(report)

    def fits(text: str) -> bool:
        return len(text.encode()) <= limit

    for details in (None, 100, 10, 0):
        if fits(text := _page(report, title, lines, drawn, len(lines), details)):
            return text
    too_many = bisect_left(
        range(len(lines)), True, key=lambda shown: not fits(_page(report, title, lines, drawn, shown, 0))
    )
    text = _page(report, title, lines, drawn, max(0, too_many - 1), 0)
    return (
        text if fits(text) else f"{_heading(report, title)}\n\nThe rest is too long for a comment; see the job's log."
    )


def _heading(report: Report, title: str) -> str:
    first = (f"\n\n\N{WARNING SIGN}\ufe0f **{_inline(warning)}**" for warning in warnings(report))
    return f"### {_inline(title)}: {tally(*report.stacks)}{''.join(first)}"


def _page(
    report: Report, title: str, lines: Sequence[_Line], drawn: Sequence[str], shown: int, details: int | None
) -> str:
    parts = [_heading(report, title)]
    for stack in report.stacks:
        if stack.error:
            parts += [
                f"**\N{CROSS MARK} {_code(stack.name)} failed to plan**",
                _block([shortened(line) for line in stack.error.splitlines()]),
            ]
    for level, heading in _HEADINGS.items():
        found = [line for line in lines[:shown] if line[1].level is level]
        if level is Level.CHECK:
            if first := [line for line in found if line[1].about]:
                parts += [f"**{_EXPOSURE}**", _list(report, first, details)]
            parts += drawn
            found = found[len(first) :]
        listed = _list(report, found, details)
        if level is Level.ROUTINE and len(found) > MAX_OPEN_ROUTINE:
            parts.append(_folded(f"{len(found):,} routine changes", listed))
        elif found:
            parts += [f"**{heading}**", listed]
        if found and level is Level.BLOCKED:
            names = _block([f"{stack}: {finding.sentence}" for stack, finding in found])
            parts.append(_folded("How to accept", f"Commit the change's line in `{ACCEPTED_FILE}`:\n\n{names}"))
    parts += [] if drawn else picture.of_paths([finding.path for _, finding in lines if finding.path])
    left_out = Counter(finding.level for _, finding in lines[shown:])
    cut = [f"{number:,} {_HEADINGS[level].split(' ', 1)[-1].lower()}" for level, number in left_out.items()]
    lost = 0 if details is None else sum(max(0, len(finding.details) - details) for _, finding in lines[:shown])
    if cut or lost:
        what = ", ".join([*cut, *[f"{lost:,} lines of detail"] * bool(lost)])
        parts.append(f"**Cut to fit a comment:** {what}. `gatehouse review --full` prints everything.")
    return "\n\n".join([*parts, *(_inline(shortened(note)) for note in notes(report))])


def _list(report: Report, lines: Sequence[_Line], details: int | None) -> str:
    return "\n".join(_item(f"{stack}: " * (len(report.stacks) > 1), finding, details) for stack, finding in lines)


def _item(prefix: str, finding: Finding, details: int | None) -> str:
    item, shown = f"- {_inline(prefix + shortened(finding.sentence))}", finding.details[:details]
    if not shown:
        return item
    summary = f"{len(shown):,} of {len(finding.details):,} lines" if len(shown) < len(finding.details) else "Details"
    folded = _folded(summary, _block([shortened(line) for line in shown]))
    return item + "\n" + "".join(f"  {line}".rstrip(" ") + "\n" for line in folded.split("\n"))


def _folded(summary: str, content: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{content}\n\n</details>"


def _fence(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def _code(text: str) -> str:
    padded = f" {text} " if "`" in text else text
    return f"{_fence(text, 1)}{padded}{_fence(text, 1)}"


def _block(lines: Sequence[str]) -> str:
    text = "\n".join(lines)
    return f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}"


def _inline(text: str) -> str:
    """Puts each word that is not plain into a code span, so that it cannot become markup, a mention or a link."""

    def word(found: re.Match[str]) -> str:
        if found[0] == "->":
            return "\N{RIGHTWARDS ARROW}"
        opening = "(" * found[0].startswith("(")
        core = found[0].removeprefix(opening).rstrip(",;:)")
        # At the start of a line, a number could begin a list.
        if re.fullmatch(r"[A-Za-z]+('s)?\.?|\d*" if found.start() else r"[A-Za-z]+", core):
            return found[0]
        return opening + _code(core or " ") + found[0].removeprefix(opening + core)

    return re.sub(r"\S+", word, text.strip())
