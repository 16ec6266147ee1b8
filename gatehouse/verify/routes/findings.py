"""What was learnt about one link of a request's way from DNS to a pod."""

from dataclasses import dataclass
from enum import StrEnum


class Link(StrEnum):
    """In the order in which `explain` prints them. These are values in its JSON, so a released one never changes."""

    RECORD = "record"
    ROUTER = "router"  # the subnet router of a private ingress
    CONTROLLER = "controller"
    ROUTE = "route"
    GUARDS = "guards"
    CERTIFICATE = "certificate"
    SERVICE = "service"
    PODS = "pods"

    def ok(self, text: str, brief: str = "") -> "Finding":
        return Finding(self, Verdict.OK, text, brief)

    def failed(self, text: str) -> "Finding":
        return Finding(self, Verdict.FAILED, text)

    def note(self, text: str) -> "Finding":
        return Finding(self, Verdict.NOTE, text)

    def not_asked(self, text: str) -> "Finding":
        return Finding(self, Verdict.NOT_ASKED, text)


class Verdict(StrEnum):
    OK = "ok"
    FAILED = "failed"
    NOT_ASKED = "not-asked"
    NOTE = "note"  # a fact that is no check, such as what the code says


@dataclass(frozen=True)
class Finding:
    link: Link
    verdict: Verdict
    text: str
    brief: str = ""
    """A few words for the table of `verify`."""

    @property
    def failed(self) -> bool:
        return self.verdict is Verdict.FAILED
