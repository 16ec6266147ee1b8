"""A key with which a user's machines join."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_name
from constructs_lib.checks.errors import shown, value_problems
from constructs_lib.headscale.reconciler.names import DEFAULT_LIFETIME

# A key is replaced in the last third of its life, which must be longer than one round of the controller.
MIN_LIFETIME = timedelta(minutes=5)
MAX_LIFETIME = timedelta(days=3650)
TAG = "tag:[a-z][-_.a-z0-9]*"


@dataclass(frozen=True, kw_only=True)
class PreAuthKey:
    """A key that lets a machine join without a login. Its Secret always has one that works, under `authkey`.

    Args:
        secret_name: The Secret that gets the key.
        reusable: Whether several machines can join with one key. Otherwise a used key is replaced. Default: False.
        ephemeral: Whether machines that joined with it are removed when they go offline. Default: False.
        tags: Tags such as "tag:ci". Machines that join then belong to the tags instead of the user. Default: none.
        expires_after: The key's lifetime. It is replaced after two thirds of that. Default: 90 days.
    """

    secret_name: str
    reusable: bool = False
    ephemeral: bool = False
    tags: Sequence[str] = ()
    expires_after: timedelta = DEFAULT_LIFETIME

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            check_name(problems, "secret_name", self.secret_name, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
            tags = problems.members("tags", self.tags)
            for tag in tags:
                if not re.fullmatch(TAG, str(tag)):
                    problems.add(f"tags has {shown(tag)}; write 'tag:' and a name in lower case, such as 'tag:ci'")
            object.__setattr__(self, "tags", tuple(sorted({str(tag) for tag in tags})))
            if not isinstance(self.expires_after, timedelta) or not MIN_LIFETIME <= self.expires_after <= MAX_LIFETIME:
                problems.add(f"expires_after is {shown(self.expires_after)}; pass a timedelta of 5 minutes to 10 years")
