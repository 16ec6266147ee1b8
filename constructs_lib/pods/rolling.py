"""How a Deployment replaces its pods."""

import math
import re
from dataclasses import dataclass

from constructs_lib.checks.errors import checks_types, shown, value_problems
from constructs_lib.checks.tokens import is_token


@dataclass(frozen=True, kw_only=True)
class RollingUpdate:
    """How a Deployment replaces its pods. Each value is a number of pods, or a share such as "50%".

    Args:
        max_surge: How many extra pods may run during a rollout. Default: "100%".
        max_unavailable: How many pods may be missing during a rollout. Default: 0.
    """

    max_surge: int | str = "100%"
    max_unavailable: int | str = 0

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            for name, value in vars(self).items():
                is_share = isinstance(value, str) and re.fullmatch(r"(100|[0-9]{1,2})%", value)
                if not is_share and (type(value) is not int or value < 0):
                    problems.add(f"{name} is {shown(value)}; use a whole number, or a share from '0%' to '100%'")
            if not problems.found and not _count(self.max_surge, 100) and not _count(self.max_unavailable, 100):
                problems.add("max_surge and max_unavailable are both 0, so no pod could be replaced; raise one")

    @checks_types
    def counts(self, replicas: int) -> tuple[int, int]:
        """Returns how many pods may be extra, and how many missing. Kubernetes rounds the first up and the second down.

        Args:
            replicas: The number of pods.
        """
        return math.ceil(_count(self.max_surge, replicas)), math.floor(_count(self.max_unavailable, replicas))

    @checks_types
    def warnings(self, replicas: int) -> list[str]:
        """Returns a warning if these settings allow every pod to be down.

        Args:
            replicas: The number of pods.
        """
        if not is_token(replicas) and self.counts(replicas)[1] >= replicas:
            return [
                "rolling_update lets every pod be down, so a deploy would not wait for any pod; lower max_unavailable"
            ]
        return []


def _count(value: int | str, replicas: int) -> float:
    return value if isinstance(value, int) else int(value.removesuffix("%")) * replicas / 100
