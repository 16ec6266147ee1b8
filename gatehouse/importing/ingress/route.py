"""A call of `publish` or `redirect`, while it is being worked out."""

from dataclasses import dataclass, field
from typing import Any

from constructs_lib.ingress.targets import ExternalService, Split
from constructs_lib.routing.paths import Path
from constructs_lib.synth.service_ref import ServiceRef
from gatehouse.importing.ingress.manifest import Ingress, Rule
from gatehouse.importing.ingress.notes import Notes
from gatehouse.importing.ingress.paths import Location

ACCESS = ("allow", "auth", "client_ca")


@dataclass(frozen=True)
class Redirect:
    to: str
    """It may have `$scheme` and `$host`."""
    permanent: bool
    keep_path: bool
    source: str
    """The annotation that asks for it."""
    whole_path: bool = False
    """True if the route's own path is kept too."""


@dataclass(eq=False)
class Route:
    ingress: Ingress
    notes: Notes
    rule: Rule
    host: str
    location: Location
    path: Path
    target: ServiceRef | Split | ExternalService | Redirect
    arguments: dict[str, Any] = field(default_factory=dict)
    """With the library's own values."""
    undecided: dict[str, None] = field(default_factory=dict)
    """The guards that this route lacks, besides those of its whole Ingress."""

    @property
    def is_redirect(self) -> bool:
        return isinstance(self.target, Redirect)

    @property
    def guards(self) -> set[tuple[str, str]]:
        """Each guard with its value. One that is undecided counts too."""
        if self.is_redirect:
            return set()
        undecided = {(name, self.notes.subject) for name in (*self.notes.undecided, *self.undecided)}
        return undecided | {
            (name, repr(self.arguments[name])) for name in (*ACCESS, "rate_limit") if name in self.arguments
        }

    def leave(self, text: str, *, guard: bool = False) -> None:
        place = self.ingress.document.at(*self.rule.keys)
        comment = self.notes.program.leave(
            place, self.notes.subject, f"{self.host}{self.rule.path} {text}", guard=guard
        )
        self.notes.comments[comment] = None
        if guard:
            self.undecided["see the TODO above"] = None
