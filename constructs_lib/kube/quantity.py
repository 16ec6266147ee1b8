"""Kubernetes quantities, and the resources that a container asks for."""

import re
from dataclasses import dataclass
from fractions import Fraction

from constructs_lib.checks.errors import Problems, shown
from constructs_lib.checks.tokens import is_token

_UNITS = {
    "": Fraction(1),
    "m": Fraction(1, 1000),
    **{unit: Fraction(1000**power) for power, unit in enumerate("kMGTPE", 1)},
    **{f"{unit}i": Fraction(1024**power) for power, unit in enumerate("KMGTPE", 1)},
}
MIN_BYTES = 2**20  # below this, the unit was forgotten, or `m` (a thousandth) was written for `M`


def amount(text: object) -> Fraction | None:
    match = re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)([a-zA-Z]*)", text) if isinstance(text, str) else None
    return Fraction(match[1]) * _UNITS[match[2]] if match and match[2] in _UNITS else None


def check_bytes(problems: Problems, argument: str, value: object) -> None:
    if not is_token(value) and (amount(value) or 0) < MIN_BYTES:
        problems.add(f"{argument} is {shown(value)}; write a size of at least 1Mi, such as '128Mi' or '1Gi'")


def _check_cpu(problems: Problems, argument: str, value: object) -> None:
    if not is_token(value) and (amount(value) or 0) < _UNITS["m"]:
        problems.add(f"{argument} is {shown(value)}; write cores as text, such as '100m' or '2'")


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What a container requests. It has no limits unless they are given."""

    cpu: str = "50m"
    memory: str = "64Mi"
    cpu_limit: str | None = None
    memory_limit: str | None = None

    def __post_init__(self) -> None:
        with Problems("Resources") as problems:
            for name, check in (("cpu", _check_cpu), ("memory", check_bytes)):
                request, limit = getattr(self, name), getattr(self, f"{name}_limit")
                check(problems, name, request)
                if limit is not None:
                    check(problems, f"{name}_limit", limit)
                if (most := amount(limit)) and (least := amount(request)) and least > most:
                    problems.add(f"{name} is {request}, above {name}_limit {limit}; lower the one or raise the other")

    def to_kubernetes(self) -> dict[str, dict[str, str]]:
        limits = {name: limit for name, limit in (("cpu", self.cpu_limit), ("memory", self.memory_limit)) if limit}
        return {"requests": {"cpu": self.cpu, "memory": self.memory}, **({"limits": limits} if limits else {})}
