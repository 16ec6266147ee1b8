"""References to a Service's ports and to a Secret's keys."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

from constructs_lib.checks.arguments import MAX_PORT, MAX_SUBDOMAIN_LENGTH, check_data_key, check_name, check_number
from constructs_lib.checks.errors import ConfigError, value_problems
from constructs_lib.checks.tokens import is_token

Protocol = Literal["TCP", "UDP", "SCTP"]


@dataclass(frozen=True)
class ServicePort:
    """One port of a Service, on one protocol.

    Args:
        port: The port's number.
        protocol: "TCP", "UDP" or "SCTP". Default: "TCP".
        name: The port's name in the Service. Default: none.
    """

    port: int
    protocol: Protocol = "TCP"
    name: str | None = None

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            check_number(problems, "port", self.port, 1, MAX_PORT)
            if self.name is not None and not is_token(self.name):
                check_name(problems, "name", self.name)


@dataclass(frozen=True)
class SecretRef:
    """One key of a Secret. For a Secret that the app declares, use `secret.ref(key)`.

    Args:
        name: The Secret's name.
        key: The key.
        namespace: The Secret's namespace. Default: the namespace of the construct that uses it.
    """

    name: str
    key: str
    _: KW_ONLY
    namespace: str | None = None

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            if not is_token(self.name):
                check_name(problems, "name", self.name, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
            if not is_token(self.key):
                check_data_key(problems, self.key)

    def __format__(self, specification: str) -> str:
        raise ConfigError(
            f"the key {self.key} of Secret {self.name} cannot be part of a text; give it a variable of its own"
        )
