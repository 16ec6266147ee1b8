"""What the process that runs the rules hands back."""

from dataclasses import dataclass, field

from gatehouse.review.model import Level
from gatehouse.rules import Objection


@dataclass
class Outcome:
    objections: list[tuple[str, Objection]] = field(default_factory=list)
    """Each with the name of its rule."""
    files: set[str] = field(default_factory=set)
    """The absolute paths of the modules that the rules imported, and of the files that they opened."""

    def fail(self, rule: str, what: str) -> None:
        """Blocks the review, because a rule that did not run to its end has approved nothing."""
        self.objections.append((rule, Objection(Level.BLOCKED, "", f"{what}; correct the rule")))
