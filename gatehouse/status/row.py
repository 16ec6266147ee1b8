"""What the cluster has of one component."""

from dataclasses import dataclass, field
from datetime import datetime

from gatehouse.health import Cause, Failure


@dataclass(frozen=True)
class Expiry:
    what: str
    at: datetime


@dataclass
class Row:
    component: str
    """The construct's path."""
    namespace: str
    plumbing: bool = False
    """True for a part that the user did not declare, such as a release of routes. Only its troubles are shown."""
    ready: int = 0
    wanted: int = 0
    versions: list[str] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)
    ports: list[str] = field(default_factory=list)
    volumes: list[str] = field(default_factory=list)
    expires: list[Expiry] = field(default_factory=list)
    last_backup: datetime | None = None
    """When a schedule last copied its data."""
    absent: list[str] = field(default_factory=list)
    """The declared resources that the cluster does not have."""
    pending: str = ""
    """Helm's status, while a deploy runs or after one was killed."""
    causes: list[Cause] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """What is wrong apart from its pods."""
    failures: list[Failure] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    """The API server's refusals."""

    @property
    def state(self) -> str:
        states = {
            "deploying": self.pending,
            "missing": self.absent,
            "unhealthy": self.causes or self.faults,
            "last deploy failed": self.failures,
            "partly read": self.unread,
        }
        return next((state for state, applies in states.items() if applies), "ok")
