"""What a team's own review rules import. docs/review-rules.md shows how to write them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gatehouse.review.exposure.values import Endpoint, Exposure, Guard, Mount, Snapshot, Way
from gatehouse.review.model import Level

__all__ = ["Endpoint", "Exposure", "Finding", "Guard", "Level", "Mount", "Review", "Snapshot", "Way", "rule"]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One line of the review, before any rule has raised it and before any blocked change is accepted."""

    stack: str
    level: Level
    subject: str
    text: str
    details: tuple[str, ...] = ()


@dataclass(frozen=True)
class Objection:
    level: Level
    about: Finding | Endpoint | Mount | str
    reason: str


class Review:
    """What one rule gets. It can raise the level of a finding, or add a line; it cannot lower or remove one.

    Args:
        findings: The lines of all stacks. There are none if it is left out.
        exposure: Who can reach what, before and after. Nothing is reachable if it is left out.
    """

    def __init__(self, findings: Sequence[Finding] = (), exposure: Exposure | None = None) -> None:
        self.findings = tuple(findings)
        self.exposure = exposure or Exposure()
        self.objections: list[Objection] = []
        """What the rule has passed to `block` and `check`, for its unit tests."""

    def block(self, about: Finding | Endpoint | Mount | str, reason: str) -> None:
        """Raises a finding to blocked. For anything else, adds a blocked line with its name and then the reason."""
        self._object(Level.BLOCKED, about, reason)

    def check(self, about: Finding | Endpoint | Mount | str, reason: str) -> None:
        """Does the same at the level "to check". A finding that is blocked stays blocked."""
        self._object(Level.CHECK, about, reason)

    def _object(self, level: Level, about: object, reason: object) -> None:
        if not isinstance(about, Finding | Endpoint | Mount | str):
            raise TypeError(f"about is of type {type(about).__name__}; pass a Finding, an Endpoint, a Mount or a name")
        if isinstance(about, Finding) and about not in self.findings:
            raise ValueError("the finding is not in this review; pass one of review.findings")
        if not isinstance(reason, str) or not reason.strip():
            raise TypeError("the reason is not a text; say in a few words what is wrong")
        self.objections.append(Objection(level, about, reason))


Rule = Callable[[Review], None]
REGISTERED: list[Rule] = []


def rule(function: Rule) -> Rule:
    """Marks a function as a rule, in review_rules.py or in a module that it imports. The review shows its name."""
    REGISTERED.append(function)
    return function
