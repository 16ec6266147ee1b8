"""The certificates that a user's own objects ask of a cert-manager ClusterIssuer."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from constructs import Construct

from constructs_lib.checks.errors import Call
from constructs_lib.contract import CERT_MANAGER_API
from constructs_lib.synth.raw_ingresses import raw_ingresses
from constructs_lib.synth.site import Site


class RawRequest(NamedTuple):
    issuer: str
    host: str
    """As written, so it may be a token or no host name."""
    place: str


def record_certificates(owner: Construct, site: Site, objects: Iterable[Mapping[str, Any]]) -> None:
    for body in (each for each in objects if (each["apiVersion"], each["kind"]) == (CERT_MANAGER_API, "Certificate")):
        match body.get("spec"):
            case {"issuerRef": {"kind": "ClusterIssuer", "name": str(issuer)}, "dnsNames": [*hosts]}:
                place = f"{owner.node.path}, {Call('the Certificate ' + str(body['metadata']['name']))}"
                _recorded(site).extend(RawRequest(issuer, str(host), place) for host in hosts)


def raw_requests(site: Site) -> Iterator[RawRequest]:
    """Yields those of the Certificates in `objects=`, and of annotated Ingresses. Call it in a step at synth."""
    yield from _recorded(site)
    for ingress in raw_ingresses(site):
        match ingress.body:
            case {
                "metadata": {"annotations": {"cert-manager.io/cluster-issuer": str(issuer)}},
                "spec": {"tls": [*tls]},
            }:
                listed = (each.get("hosts") for each in tls if isinstance(each, Mapping))
                hosts = (host for each in listed if isinstance(each, list | tuple) for host in each)
                yield from (
                    RawRequest(issuer, str(host), f"{ingress.owner.node.path}, {ingress.place}") for host in hosts
                )


def _recorded(site: Site) -> list[RawRequest]:
    return site.coordinator.shared((site.cluster.identity, "raw certificates"), list)
