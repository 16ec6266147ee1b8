"""The input and the result of a review."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from gatehouse.review.exposure.values import Exposure

Body = dict[str, Any]

UNKNOWN = "(known at apply"  # how each such value starts
AT_APPLY = f"{UNKNOWN})"
# Topics of a finding about exposure, beside the kinds of guard. A port follows REACH, and a folder follows MOUNT.
REACH, MOUNT = "reach", "mount"
ACTION = "action invocation"  # the type of the resource that stands for an action which a plan runs
LEFT_OVER = " (left over)"  # after the address of a resource that a failed deploy replaced, but did not delete
TEAM_RULE = "team rule "  # how each subject and each detail starts that one of a team's own rules adds


@dataclass
class Resource:
    """One Terraform resource or output. A side is None where it does not exist. Sensitive values are already masked."""

    address: str
    type: str
    before: Body | None
    after: Body | None
    replaced: bool = False
    forgotten: bool = False
    imported: bool = False

    @property
    def id(self) -> tuple[object, object]:
        """Identifies the real object among the others of its type."""
        return (self.before or {}).get("namespace"), (self.before or {}).get("id")


@dataclass
class Stack:
    name: str
    resources: list[Resource] = field(default_factory=list)
    secrets: set[str] = field(default_factory=set)
    error: str | None = None
    caution: str | None = None
    """Something to check about the stack as a whole."""
    refusals: list["Finding"] = field(default_factory=list)
    """The changes that its resources do not show. Most are blocked."""


class Level(IntEnum):
    BLOCKED = 0
    ACCEPTED = 1
    CHECK = 2
    ROUTINE = 3


@dataclass(frozen=True)
class Finding:
    level: Level
    subject: str
    text: str
    details: Sequence[str] = ()
    path: Sequence[str] = ()
    """For the Markdown's diagram: the host or port that a client uses, the controller, and the Service.

    For a mount, its folder, its old claim and its new one.
    """
    follows: bool = False
    """True for a consequence, such as a restart. It is appended to another finding with the same subject."""
    about: Sequence[str] = ()
    """What it says of its subject's exposure. Such a finding comes first, and the comparison does not repeat it."""

    @property
    def rank(self) -> tuple[Level, bool]:
        """Its place in a report: by level, and in each level what is about exposure first."""
        return self.level, not self.about

    @property
    def sentence(self) -> str:
        return f"{self.subject}: {self.text}" if self.subject else self.text


@dataclass(frozen=True)
class StackReport:
    name: str
    findings: Sequence[Finding] = ()
    error: str | None = None

    def name_of(self, finding: Finding) -> str:
        """Returns the line that accepts a finding."""
        return f"{self.name}: {finding.sentence}"


@dataclass(frozen=True)
class Report:
    stacks: Sequence[StackReport]
    source: str
    """One of "live", "plan" and "code"."""
    notes: Sequence[str] = ()
    exposure: Exposure = field(default_factory=Exposure)
    """Who can reach what, before and after, over all the stacks."""
    edited_rules: Sequence[str] = ()
    """The files of the team's own rules that the change edits."""

    @property
    def blocked(self) -> list[str]:
        return [s.name_of(finding) for s in self.stacks for finding in s.findings if finding.level is Level.BLOCKED]
