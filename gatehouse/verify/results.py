"""Everything that one run of the checks found."""

from dataclasses import dataclass, field

from gatehouse.verify.against.result import Comparison
from gatehouse.verify.defaults import Via
from gatehouse.verify.drift import Drift
from gatehouse.verify.ingress import EdgeResult
from gatehouse.verify.own_checks import CheckResult
from gatehouse.verify.problem import Problem
from gatehouse.verify.zones import ZoneResult


@dataclass
class Results:
    zones: list[ZoneResult] = field(default_factory=list)
    edges: list[EdgeResult] = field(default_factory=list)
    checks: list[CheckResult] = field(default_factory=list)
    against: list[Comparison] = field(default_factory=list)
    drifts: list[Drift] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    """Every other difference and warning. Both formats print any kind of Problem."""
    examples: list[list[str]] = field(default_factory=list)
    """Commands that ask for a route by hand."""
    compared: int = 0
    """How many releases, Services, Secrets and ConfigMaps were compared with the cluster."""
    unchecked: list[str] = field(default_factory=list)
    """A sentence for each thing that could not be checked."""
    detours: dict[str, str] = field(default_factory=dict)
    """Why each Service was asked through the API server, by namespace/name."""
    via: Via = Via.auto
    no_node: str = ""
    """Why the embedded cluster runs no pods, if nothing was verified for that reason."""
    allow_no_node: bool = False
    strict: bool = False

    @property
    def differs(self) -> bool:
        asked = any(result.differences for results in (self.zones, self.edges, self.checks) for result in results)
        asked |= not all(each.passed for each in self.against)
        return asked or bool(self.drifts) or not all(problem.warning for problem in self.problems)

    @property
    def passed(self) -> bool:
        if self.no_node:
            return self.allow_no_node
        unchosen = self.detours and self.via is Via.auto
        return not self.differs and not (self.strict and (self.problems or self.unchecked or unchosen))
