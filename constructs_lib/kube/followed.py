"""An object whose status says where DNS records should point."""

from dataclasses import dataclass, field

from constructs_lib.contract import PLUMBING
from constructs_lib.routing.records import FOLLOWS, DeclaredFollowed


@dataclass(frozen=True, kw_only=True)
class Followed:
    kind: str
    """Either "Service" or "Gateway"."""
    namespace: str
    name: str
    has_name: bool = field(default=False, compare=False)
    """True if synth can tell that its cloud gives it a host name, and no address."""

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"

    @property
    def role(self) -> str:
        """Starts the names of the Terraform blocks that read its status."""
        return f"{PLUMBING}follows-{self.kind.lower()}"

    @property
    def declared(self) -> DeclaredFollowed:
        return {"kind": self.kind, "namespace": self.namespace, "name": self.name}

    @property
    def mark(self) -> str:
        """Stands for its records in a Zone, and is the comment on their lines in the zone's file."""
        return f"{FOLLOWS}{self}"
