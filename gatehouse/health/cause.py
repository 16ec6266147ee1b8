"""One reason why a pod or a load balancer is not ready."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

GRACE = timedelta(seconds=20)  # time for a second pull, a third start, or a Secret that a controller is still making


class Kind(StrEnum):
    IMAGE = "image"
    CRASH = "crash"
    PROBE = "probe"
    SCHEDULING = "scheduling"
    MISSING = "missing"  # a Secret, a ConfigMap, a key of one, or a claim
    REFUSED = "refused"  # the API server or the kubelet does not allow the pod
    ROUTER = "router"  # the sidecar of a Traefik pod keeps it from taking traffic
    LOAD_BALANCER = "load balancer"  # its controller has warned that it cannot give the Service an address
    HOOK = "hook"
    CERTIFICATE = "certificate"  # cert-manager has not issued one that a pod or a deploy waits for
    STARTING = "starting"  # nothing is known to be wrong


@dataclass(frozen=True)
class Cause:
    """Its text and log hold no control character, and no value of a Secret that the pod reads."""

    kind: Kind
    subject: str
    """The namespace and name of the Deployment, or of whatever else the release declares that makes the pod."""
    text: str
    since: datetime
    may_heal: bool
    """False once more waiting is not expected to help. That already allows for GRACE, so a deploy can stop at once."""
    log: tuple[str, ...] = ()

    @property
    def sentence(self) -> str:
        return f"{self.subject}: {self.text}"

    @property
    def lines(self) -> list[str]:
        """The sentence and the log. The bar keeps a log line from being read as a command of a CI runner."""
        return [self.sentence, *(f"  | {line}" for line in self.log)]


def distinct(found: Iterable[Cause]) -> list[Cause]:
    """Keeps one cause of each kind for each subject, as replicas fail alike. Those that will not heal come first."""
    kept: dict[tuple[str, Kind], Cause] = {}
    for cause in sorted(found, key=lambda cause: (cause.may_heal, cause.kind is Kind.STARTING, cause.since)):
        kept.setdefault((cause.subject, cause.kind), cause)
    return list(kept.values())
