"""The parts of a headscale server's configuration that are values of their own."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.arguments import MAX_PORT, check_number
from constructs_lib.checks.errors import Problems, shown, value_problems
from constructs_lib.checks.tokens import is_token
from constructs_lib.kube.refs import SecretRef

SslMode = Literal["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]

TAILSCALE_RELAYS = "https://controlplane.tailscale.com/derpmap/default"
HTTP_PORT = 8080
DATA_FOLDER = "/var/lib/headscale"


def _freeze(value: object, problems: Problems, *fields: str) -> None:
    for field in fields:
        members = problems.members(field, getattr(value, field))
        for member in members:
            if not isinstance(member, str):
                problems.add(f"{field} has {shown(member)}; pass a list of strings")
        object.__setattr__(value, field, members)


def _check_url(problems: Problems, argument: str, url: object) -> None:
    if not is_token(url) and not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", str(url)):
        problems.add(f"{argument} must be an http:// or https:// address, with no password in it")


def _check_secret(problems: Problems, argument: str, value: object) -> None:
    if not isinstance(value, SecretRef):  # not quoted back, as it may be the secret
        problems.add(f"{argument} is {type_of(value)}; pass a SecretRef, such as secret.ref(key)")


@dataclass(frozen=True, kw_only=True)
class Derp:
    """The relays that carry traffic between machines that cannot reach each other directly.

    Args:
        embedded: Whether the headscale server is a relay too. Default: False.
        urls: Addresses of lists of other relays. Default: Tailscale's public list.
        stun_port: The UDP port on which the embedded relay answers STUN. Default: 3478.
        host_port: Whether that port is opened on the server's own node, instead of on the ingress. Default: False.
    """

    embedded: bool = False
    urls: Sequence[str] = (TAILSCALE_RELAYS,)
    stun_port: int = 3478
    host_port: bool = False

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            _freeze(self, problems, "urls")
            for index, url in enumerate(self.urls):
                _check_url(problems, f"urls[{index}]", url)
            # Clients are told the port that it listens on, so the edge cannot map another to it.
            check_number(problems, "stun_port", self.stun_port, 1024, MAX_PORT)
            if is_token(self.stun_port) or self.stun_port == HTTP_PORT:
                problems.add(f"stun_port must be known at synth, and cannot be {HTTP_PORT}; write another number")
            if self.host_port and not self.embedded:
                problems.add("host_port is for the embedded relay; pass embedded=True")


@dataclass(frozen=True, kw_only=True)
class Oidc:
    """Logins through an OpenID Connect provider. If no `allowed_` list is given, all of its accounts may join.

    Args:
        issuer: The provider's issuer address.
        client_id: The id that the provider gave headscale.
        client_secret: The key of a Secret, in the server's namespace, that has the client secret.
        scope: The scopes to ask for. Default: "openid", "profile" and "email".
        allowed_domains: The email domains that may join. Default: any.
        allowed_users: The email addresses that may join. Default: any.
        allowed_groups: The groups whose members may join. Default: any.
        pkce: Whether logins use PKCE. Default: True.
    """

    issuer: str
    client_id: str
    client_secret: SecretRef
    scope: Sequence[str] = ("openid", "profile", "email")
    allowed_domains: Sequence[str] = ()
    allowed_users: Sequence[str] = ()
    allowed_groups: Sequence[str] = ()
    pkce: bool = True

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            _check_url(problems, "issuer", self.issuer)
            if not isinstance(self.client_id, str) or not self.client_id:
                problems.add(f"client_id is {shown(self.client_id)}; give the provider's id for headscale, as a string")
            _check_secret(problems, "client_secret", self.client_secret)
            _freeze(self, problems, "scope", "allowed_domains", "allowed_users", "allowed_groups")
            if "/.well-known/" in str(self.issuer):
                problems.add("issuer is the address of its discovery document; end it before '/.well-known'")


@dataclass(frozen=True, kw_only=True)
class Postgres:
    """An existing PostgreSQL database, for headscale to use instead of SQLite.

    Args:
        host: The database server's host, without a port.
        password: The key of a Secret, in the server's namespace, that has the password.
        port: The database server's port. Default: 5432.
        name: The database's name. Default: "headscale".
        user: The database user. Default: "headscale".
        ssl_mode: PostgreSQL's `sslmode`. Default: "require".
    """

    host: str
    password: SecretRef
    port: int = 5432
    name: str = "headscale"
    user: str = "headscale"
    ssl_mode: SslMode = "require"

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            for field in ("host", "name", "user"):
                # headscale joins them into a connection string, unquoted. Not quoted back: a URL may hold a password.
                value = getattr(self, field)
                if not is_token(value) and not (isinstance(value, str) and re.fullmatch(r"[^\s'\\/]+", value)):
                    problems.add(f"{field} must be one word, with no quote or slash")
            if re.fullmatch(r"[^:]+:\d+", str(self.host)):
                problems.add("host has a port; pass that as port=")
            _check_secret(problems, "password", self.password)
            check_number(problems, "port", self.port, 1, MAX_PORT)
