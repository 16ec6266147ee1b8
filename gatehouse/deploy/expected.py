"""The earlier review that a deploy can be held to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gatehouse.deploy.differences import Statements, compare, statements, statements_of
from gatehouse.errors import CommandError
from gatehouse.project import read_json
from gatehouse.review.command import judged
from gatehouse.review.judge import printable
from gatehouse.review.model import Stack
from gatehouse.review.output import as_json
from gatehouse.review.sources.code import compare_with

_ONLY_IN_CODE = re.compile(r"(\w+ )?(provider|variable|data)\.[-\w.]+(:|$)")  # blocks that no plan has a change for


@dataclass(frozen=True)
class Expected:
    name: str
    shown: Statements | None = None
    """What a review's file says."""
    code: Sequence[Stack] | None = None
    """Or else the comparison of a revision with the code that is being deployed."""

    def differences(self, planned: Sequence[Stack], names: Sequence[str]) -> tuple[list[str], list[str]]:
        """Returns what only the plans say about the named stacks, and what only this review says."""
        shown = self.shown or {}
        if self.code is not None:
            # What both create is made from the same code, and could only differ in how well its values are known.
            new = _created(planned) & _created(self.code)
            shown, planned = statements(judged(_without(self.code, new), "code")), _without(planned, new)
        said, added, missing = statements(judged(planned, "live")), [], []
        for name in names:
            only_planned, only_shown = compare(shown.get(name, ()), said.get(name, ()))
            added += [f"{name}: {line}" for line in only_planned]
            missing += [f"{name}: {line}" for line in only_shown if not _ONLY_IN_CODE.match(line)]
        return added, missing


def expected_review(file: Path | None, base: str | None) -> Expected | None:
    if file is not None:
        return Expected(f"the review in {file}", shown=_read(file))
    if base is not None:
        return Expected(f"the review against {printable(base)}", code=compare_with(base))
    return None


def _created(stacks: Sequence[Stack]) -> set[tuple[str, str]]:
    return {(stack.name, each.address) for stack in stacks for each in stack.resources if each.before is None}


def _without(stacks: Sequence[Stack], resources: set[tuple[str, str]]) -> list[Stack]:
    return [
        replace(stack, resources=[each for each in stack.resources if (stack.name, each.address) not in resources])
        for stack in stacks
    ]


def _read(file: Path) -> Statements:
    """Reads what `gatehouse review --format json` wrote."""
    document, remake = read_json(file), "write it with `gatehouse review --format json`"
    try:
        if document["version"] != as_json.VERSION:
            raise CommandError(f"{file} is not a review of version {as_json.VERSION}; {remake}")
        if any(stack["error"] for stack in document["stacks"]):
            raise CommandError(f"{file} is a review that failed, so it approves nothing; correct that, and {remake}")
        return {
            printable(stack["name"]): [
                printable(line)
                for each in stack["findings"]
                for line in statements_of(each["subject"], each["text"], each["details"])
            ]
            for stack in document["stacks"]
        }
    except (LookupError, TypeError, AttributeError):
        raise CommandError(f"{file} is not laid out as a review; {remake}") from None
