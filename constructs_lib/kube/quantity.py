"""Kubernetes quantities, and the resources that a container asks for."""

import re
from dataclasses import dataclass
from fractions import Fraction

from constructs_lib.checks.errors import Problems, shown, value_problems
from constructs_lib.checks.tokens import is_token

_UNITS = {
    "": Fraction(1),
    **{unit: Fraction(1, 1000**power) for power, unit in enumerate("mun", 1)},
    **{unit: Fraction(1000**power) for power, unit in enumerate("kMGTPE", 1)},
    **{f"{unit}i": Fraction(1024**power) for power, unit in enumerate("KMGTPE", 1)},
}
MIN_BYTES = 2**20  # below this, the unit was forgotten, or `m` (a thousandth) was written for `M`


def amount(text: object) -> Fraction | None:
    """The value of a quantity such as `128Mi` or `129e6`, or None if `text` is not a quantity."""
    pattern = r"\+?([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE]([-+]?[0-9]{1,2})|([a-zA-Z]*))"
    match = re.fullmatch(pattern, text) if isinstance(text, str) else None
    if match is None or (match[3] or "") not in _UNITS:
        return None
    return Fraction(match[1]) * Fraction(10) ** int(match[2] or 0) * _UNITS[match[3] or ""]


def check_bytes(problems: Problems, argument: str, value: object) -> None:
    if not is_token(value) and (amount(value) or 0) < MIN_BYTES:
        problems.add(f"{argument} is {shown(value)}; write a size of at least 1Mi, such as '128Mi' or '1Gi'")


def _check_cpu(problems: Problems, argument: str, value: object) -> None:
    if not is_token(value) and (amount(value) or 0) < _UNITS["m"]:
        problems.add(f"{argument} is {shown(value)}; write cores as text, such as '100m' or '2'")


@dataclass(frozen=True, kw_only=True)
class Resources:
    """The CPU and memory that a container requests, and its limits.

    Args:
        cpu: The requested cores. Default: "50m".
        memory: The requested memory. Default: "64Mi".
        cpu_limit: The most cores that it may use. Default: no limit.
        memory_limit: The most memory that it may use. Default: no limit.
    """

    cpu: str = "50m"
    memory: str = "64Mi"
    cpu_limit: str | None = None
    memory_limit: str | None = None

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            for name, check in (("cpu", _check_cpu), ("memory", check_bytes)):
                request, limit = getattr(self, name), getattr(self, f"{name}_limit")
                check(problems, name, request)
                if limit is not None:
                    check(problems, f"{name}_limit", limit)
                if (most := amount(limit)) and (least := amount(request)) and least > most:
                    problems.add(
                        f"{name} is {request}, above {name}_limit {limit}; lower the request, or raise the limit"
                    )

    def to_kubernetes(self) -> dict[str, dict[str, str]]:
        """Returns the `resources` field of a container."""
        limits = {name: limit for name, limit in (("cpu", self.cpu_limit), ("memory", self.memory_limit)) if limit}
        return {"requests": {"cpu": self.cpu, "memory": self.memory}, **({"limits": limits} if limits else {})}
