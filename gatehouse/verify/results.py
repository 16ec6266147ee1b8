"""Everything that one run of the checks found."""

from dataclasses import dataclass, field

from gatehouse.verify.drift import Drift
from gatehouse.verify.ingress import EdgeResult
from gatehouse.verify.own_checks import CheckResult
from gatehouse.verify.zones import ZoneResult


@dataclass
class Results:
    zones: list[ZoneResult] = field(default_factory=list)
    edges: list[EdgeResult] = field(default_factory=list)
    checks: list[CheckResult] = field(default_factory=list)
    drifts: list[Drift] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """A sentence for each thing that could not be checked."""
    no_node: str = ""
    """Why the embedded cluster runs no pods, if nothing was verified for that reason."""
    allow_no_node: bool = False

    @property
    def passed(self) -> bool:
        if self.no_node:
            return self.allow_no_node
        asked = (self.zones, self.edges, self.checks)
        return not self.drifts and not any(result.differences for results in asked for result in results)
