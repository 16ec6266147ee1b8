"""What cert-manager is asked for on one side of a deploy, and which hosts are served with each Secret."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from constructs_lib.contract import CERT_MANAGER_API
from constructs_lib.routing.behaviour import ANNOTATION
from constructs_lib.routing.paths import covers
from gatehouse.review.documents import at, from_json, items, mapping
from gatehouse.review.edge.controller import default_certificates, is_traefiks
from gatehouse.review.edge.route import class_of, hosts_of
from gatehouse.review.objects import Item
from gatehouse.review.pod_template import TEMPLATE

ISSUER_ANNOTATIONS = {"cert-manager.io/cluster-issuer": "ClusterIssuer", "cert-manager.io/issuer": "Issuer"}
ISSUER_KINDS = tuple(ISSUER_ANNOTATIONS.values())
MAX_NAMED_HOSTS = 4

ObjectKey = tuple[str, str, str]


class IssuerKey(NamedTuple):
    """It equals the key of the issuer's object."""

    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, kind: object, namespace: str, name: object) -> "IssuerKey":
        return cls(str(kind), namespace * ("Cluster" not in str(kind)), str(name))

    def __str__(self) -> str:
        return f"{self.kind} {f'{self.namespace}/' * bool(self.namespace)}{self.name}"


class Request(NamedTuple):
    hosts: tuple[str, ...]
    issuer: IssuerKey
    source: Item
    """The Certificate, or the Ingress or Gateway that names the issuer in an annotation."""

    def covers(self, host: str) -> bool:
        return any(each == host or covers(each, host) for each in self.hosts)


class Use(NamedTuple):
    secret: str
    """As namespace/name."""
    source: ObjectKey
    """The object that names the Secret."""


def is_cert_managers(body: Any) -> bool:
    return bool(at(body, "apiVersion") == CERT_MANAGER_API)


def is_staging(server: object) -> bool:
    """True for the URL of an ACME server whose certificates are only for tests."""
    host = str(server).partition("//")[2].partition("/")[0]
    return "staging" in host or host.endswith(".test-api.pki.goog")


def server_of(issuer: Any) -> str | None:
    return str(server) if (server := at(issuer, "spec", "acme", "server")) else None


def issuer_asked_by(namespace: str, annotations: Any) -> IssuerKey | None:
    named = ((kind, at(annotations, key)) for key, kind in ISSUER_ANNOTATIONS.items())
    other = at(annotations, "cert-manager.io/issuer-kind")
    return next((IssuerKey.of(other or kind, namespace, name) for kind, name in named if name), None)


def request_of(certificate: Item) -> Request:
    spec = at(certificate.body, "spec")
    names = [*items(at(spec, "dnsNames")), *filter(None, [at(spec, "commonName")])]
    kind, name = at(spec, "issuerRef", "kind") or "Issuer", at(spec, "issuerRef", "name")
    return Request(tuple(dict.fromkeys(map(str, names))), IssuerKey.of(kind, certificate.namespace, name), certificate)


def listed(names: Iterable[str]) -> str:
    named = list(dict.fromkeys(names))
    more = len(named) - MAX_NAMED_HOSTS
    return ", ".join(named) if more <= 1 else f"{', '.join(named[:MAX_NAMED_HOSTS])} and {more:,} more"


class Certificates:
    def __init__(self, objects: Sequence[Item]) -> None:
        self._objects = objects
        ours = [item for item in objects if is_cert_managers(item.body)]
        self.issuers = {IssuerKey(*item.key): item.body for item in ours if item.kind in ISSUER_KINDS}
        self.requests = dict(self._annotated())
        """By the Secret that each one fills, as namespace/name."""
        for item in (item for item in ours if item.kind == "Certificate"):
            self.requests[f"{item.namespace}/{at(item.body, 'spec', 'secretName')}"] = request_of(item)

    def _annotated(self) -> Iterator[tuple[str, Request]]:
        for item in (item for item in self._objects if item.kind in ("Ingress", "Gateway")):
            if issuer := issuer_asked_by(item.namespace, at(item.body, "metadata", "annotations")):
                named = list(_secrets_by_host(item))
                for secret in dict.fromkeys(secret for _, secret in named):
                    yield secret, Request(tuple(host for host, its in named if its == secret), issuer, item)

    def is_staging(self, issuer: IssuerKey) -> bool:
        """An issuer that the reviewed stacks do not have is judged by its name."""
        return is_staging(server_of(self.issuers[issuer])) if issuer in self.issuers else "staging" in issuer.name

    def solver(self, issuer: IssuerKey, host: str) -> Any:
        """The solver that cert-manager picks for a host, or None. Labels are not compared."""

        def rank(solver: Any) -> tuple[bool, bool] | None:
            names, zones = (items(at(solver, "selector", key)) for key in ("dnsNames", "dnsZones"))
            in_zone = any(f".{host}".endswith(f".{zone}") for zone in zones)
            able = "dns01" in mapping(solver) or not host.startswith("*")
            return (bool(names), in_zone) if able and (not names or host in names) and (not zones or in_zone) else None

        solvers = items(at(self.issuers.get(issuer), "spec", "acme", "solvers"))
        return max((each for each in solvers if rank(each)), key=lambda each: rank(each) or (), default=None)

    @cached_property
    def defaults(self) -> dict[str, Use]:
        """The default certificate of each ingress class that has one."""
        found = default_certificates(self._objects).items()
        return {name: Use(secret, item.key) for name, (secret, item) in found if secret}

    @property
    def controllers(self) -> set[tuple[str, str]]:
        """The namespace and name of each ingress controller."""
        served = (item for item in self._objects if item.kind == "Deployment" and is_traefiks(item.body))
        return {item.key[1:] for item in (*served, *(item for _, item in default_certificates(self._objects).values()))}

    @cached_property
    def served(self) -> dict[tuple[str, str], Use]:
        """The certificate of each host that has one, by its ingress class or its Gateway, and its name."""
        found: dict[tuple[str, str], Use] = {}
        hosts = []
        for item in (item for item in self._objects if item.kind in ("Ingress", "Gateway")):
            edge = class_of(item.body) if item.kind == "Ingress" else f"Gateway {item.namespace}/{item.name}"
            found |= {(edge, host): Use(secret, item.key) for host, secret in _secrets_by_host(item)}
            if not at(from_json(at(item.body, "metadata", "annotations", ANNOTATION)), "passthrough"):
                hosts += [(edge, host) for host in hosts_of(item.body)]
        for edge, host in hosts:
            use = found.get((edge, host)) or found.get((edge, f"*.{host.partition('.')[2]}")) or self.defaults.get(edge)
            found |= {(edge, host): use} if use else {}
        return found

    @cached_property
    def users(self) -> dict[str, list[str]]:
        """What uses each Secret: hosts, ingress classes and workloads."""
        found: dict[str, list[str]] = {}
        for (_, host), use in sorted(self.served.items()):
            found.setdefault(use.secret, []).append(host)
        for name, use in self.defaults.items():
            found.setdefault(use.secret, [f"the ingress {name}"])
        for item in (item for item in self._objects if item.kind in TEMPLATE):
            for volume in items(at(item.body, *TEMPLATE[item.kind], "spec", "volumes")):
                projected = (at(each, "secret", "name") for each in items(at(volume, "projected", "sources")))
                for name in filter(None, (at(volume, "secret", "secretName"), *projected)):
                    found.setdefault(f"{item.namespace}/{name}", []).append(f"{item.namespace}/{item.name}")
        return found

    def declares_secret(self, secret: str) -> bool:
        return any(item.kind == "Secret" and f"{item.namespace}/{item.name}" == secret for item in self._objects)


def _secrets_by_host(item: Item) -> Iterator[tuple[str, str]]:
    for entry in items(at(item.body, "spec", "tls")):
        if name := at(entry, "secretName"):
            yield from ((str(host), f"{item.namespace}/{name}") for host in items(at(entry, "hosts")))
    for listener in items(at(item.body, "spec", "listeners")):
        for reference in items(at(listener, "tls", "certificateRefs"))[:1] if at(listener, "hostname") else ():
            yield str(listener["hostname"]), f"{at(reference, 'namespace') or item.namespace}/{at(reference, 'name')}"
