"""An issuer that someone else declares."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_name
from constructs_lib.checks.errors import value_problems
from constructs_lib.checks.tokens import is_token

IssuerKind = Literal["ClusterIssuer", "Issuer"]


@dataclass(frozen=True)
class Issuer:
    """A cert-manager issuer that exists in the cluster, for the `tls` argument of `publish`, or a `Certificate`.

    Args:
        name: The issuer's name.
        kind: "ClusterIssuer", or "Issuer" for one in the namespace of the published Service. Default: "ClusterIssuer".
        secret_name: The Secret that gets the certificate. Default: a name made from the host.
    """

    name: str
    kind: IssuerKind = "ClusterIssuer"
    _: KW_ONLY
    secret_name: str | None = None

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            if not is_token(self.name):
                check_name(problems, "name", self.name, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
            if self.secret_name is not None:
                check_name(problems, "secret_name", self.secret_name, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
