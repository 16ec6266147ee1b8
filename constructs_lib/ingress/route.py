"""One host and path, and where it leads."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from constructs_lib.acme.existing import Issuer
from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, short_hash
from constructs_lib.checks.errors import Call
from constructs_lib.ingress.backend import Backend
from constructs_lib.routing.behaviour import Behaviour
from constructs_lib.routing.paths import Path


@dataclass(frozen=True, kw_only=True)
class Route:
    call: Call
    name: str
    """The name of its Ingress."""
    host: str
    behaviour: Behaviour
    annotations: Mapping[str, str] = field(default_factory=dict)
    """The ones that the code gives."""
    backend: Backend
    """The first Service of a split. For a route that leads to no Service, it is one that the engine must make."""
    tls: str | Issuer | None
    """A string is the name of a Secret."""
    redirect: bool
    requests_certificate: bool = False
    """True for the one route of a host that asks its Issuer for the certificate."""
    has_declared_ca: bool = False
    """True if the app declares the Secret of `client_ca`, so that synth has checked its keys."""

    @property
    def path(self) -> Path:
        return Path.of(self.behaviour)

    @property
    def is_plain(self) -> bool:
        """True if it only leads a prefix to a Service."""
        return self.behaviour.keys() == {"path"}

    @property
    def needs_service(self) -> bool:
        """True if its engine must make the Service `backend`, as an Ingress cannot do without one."""
        return "external" in self.behaviour or "redirect_to" in self.behaviour

    @property
    def target(self) -> str:
        if "external" in self.behaviour:
            return "{host}:{port}".format_map(self.behaviour["external"])
        return self.behaviour["redirect_to"]["url"] if "redirect_to" in self.behaviour else str(self.backend)

    def named(self, name: str) -> Self:
        backend = replace(self.backend, name=f"route-{short_hash(name)}") if self.needs_service else self.backend
        return replace(self, name=name, backend=backend)

    @property
    def secret_name(self) -> str | None:
        if not isinstance(self.tls, Issuer):
            return self.tls
        if self.tls.secret_name:
            return self.tls.secret_name
        domain = self.host.removeprefix("*.")
        name = f"{domain}-tls" if domain == self.host else f"{domain}-wildcard-tls"
        return name if len(name) <= MAX_SUBDOMAIN_LENGTH else f"{short_hash(self.host)}-tls"


def ingress_name(host: str, where: Path, owner: str) -> str:
    """Returns a readable name that no two releases share, because only one Helm release can own an object."""
    path = " ".join(map(str, where.keys.values()))
    readable = re.sub(r"[^a-z0-9]+", "-", f"{host.replace('*', 'any')}{path}".lower())[:48].strip("-")
    return f"{readable}-{short_hash(f'{owner} {host}{path}')}"
