"""A difference or a warning that needs no table: a title, some lines, and what to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from gatehouse.review.change import Changes
from gatehouse.review.judge import read, scrubber, tidied
from gatehouse.review.objects import Item
from gatehouse.review.output.text import finding_lines
from gatehouse.verify.declared import DeclaredResource


class ProblemKind(StrEnum):
    """These are the values of `kind` in the JSON output, so a released one never changes."""

    MISSING = "missing"
    DIFFERS = "differs"
    FAILED_DEPLOY = "failed-deploy"
    UNHEALTHY = "unhealthy"
    NO_ADDRESS = "no-address"
    HEADSCALE_USER = "headscale-user"
    HEADSCALE_POLICY = "headscale-policy"
    BACKUP = "backup"
    EXPIRING = "expiring"
    REMOVED_COMPONENT = "removed-component"
    REMOVED_STACK = "removed-stack"
    UNDECLARED_INGRESS = "undeclared-ingress"
    OPEN_INGRESS = "open-ingress"
    ISSUER = "issuer"
    CERTIFICATE = "certificate"
    RENEWAL = "renewal"
    STAGING = "staging"
    CHALLENGES = "challenges"


@dataclass(frozen=True)
class Problem:
    kind: ProblemKind
    stack: str
    subject: str
    title: str
    """A sentence without its full stop. It names the subject."""
    details: Sequence[str] = ()
    advice: str = ""
    warning: bool = False
    """True if it fails the run only with --strict."""


def missing(resource: DeclaredResource, state: str = "is not in the cluster") -> Problem:
    title = f"The code declares the {resource.kind} {resource.subject}, which {state}"
    return Problem(ProblemKind.MISSING, resource.stack.id, resource.subject, title, advice=deploy_it(resource))


def differs(resource: DeclaredResource, details: Sequence[str], advice: str = "") -> Problem:
    title = f"The code differs from the {resource.kind} {resource.subject} in the cluster"
    advice = advice or deploy_it(resource)
    return Problem(ProblemKind.DIFFERS, resource.stack.id, resource.subject, title, details, advice)


def deploy_it(resource: DeclaredResource) -> str:
    return f"Deploy the stack {resource.stack.id}."


def in_review_words(found: Sequence[Item], declared: Sequence[Item]) -> list[str]:
    """Says what a deploy would change, as a review would. The list is empty only if the two sides are equal."""
    if {item.key: item.body for item in found} == {item.key: item.body for item in declared}:
        return []
    findings = tidied(read(Changes(found, declared)), scrubber([*found, *declared]))
    lines = [line.strip() for finding in findings for line in finding_lines(finding, full=True)]
    return lines or ["a checksum, an empty value or the order of a list differs"]
