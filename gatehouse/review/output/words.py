"""The wording that the text and the Markdown reports share."""

from collections import Counter

from gatehouse.review.model import Level, Report, StackReport

ACCEPTED_FILE = "accepted-changes.txt"
MAX_VALUE_LENGTH = 240

_COUNTED = {Level.BLOCKED: "blocked", Level.ACCEPTED: "accepted", Level.CHECK: "to check", Level.ROUTINE: "routine"}


def tally(*stacks: StackReport) -> str:
    levels = Counter(finding.level for stack in stacks for finding in stack.findings)
    failed = sum(stack.error is not None for stack in stacks)
    parts = ["failed to plan" if len(stacks) == 1 else f"{failed} failed to plan"] * bool(failed)
    return (
        ", ".join([*parts, *(f"{levels[level]:,} {word}" for level, word in _COUNTED.items() if levels[level])])
        or "no changes"
    )


def warnings(report: Report) -> list[str]:
    """Returns what is said before anything else."""
    edited = shortened(", ".join(report.edited_rules))
    return [f"This change edits the team's review rules, in {edited}"] * bool(edited)


def notes(report: Report) -> list[str]:
    return [*report.notes, *["This compares code with code, and not with the live system."] * (report.source == "code")]


def shortened(line: str) -> str:
    """Cuts the middle out of long values. A long prefix that an old and a new value share is cut first."""
    parts = line.split(" -> ")
    if len(parts) == 2 and len(parts[1]) > MAX_VALUE_LENGTH and (start := parts[0].find(parts[1][:40])) >= 0:
        label, values = parts[0][:start], [parts[0][start:], parts[1]]
        alike = next((n for n, (a, b) in enumerate(zip(*values, strict=False)) if a != b), min(map(len, values)))
        old, new = (f"{value[:20]}[...]{value[alike - 20 :]}" if alike > 60 else value for value in values)
        parts = [label + old, new]
    text = " -> ".join(part if len(part) <= MAX_VALUE_LENGTH else f"{part[:160]}[...]{part[-75:]}" for part in parts)
    return text if len(text) <= 4 * MAX_VALUE_LENGTH else f"{text[: 4 * MAX_VALUE_LENGTH]}[...]"
