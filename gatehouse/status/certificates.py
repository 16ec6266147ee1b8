"""Adds issuers and certificates: where they come from, when they expire, and why one is pending."""

from constructs_lib.acme.programs.pending import is_issued
from gatehouse.health.certificates import Trouble, expiry_of, issuer_trouble
from gatehouse.review.documents import at, items
from gatehouse.review.edge.certificates import (
    ISSUER_KINDS,
    IssuerKey,
    is_cert_managers,
    is_staging,
    issuer_asked_by,
    request_of,
    server_of,
)
from gatehouse.review.objects import item_of
from gatehouse.review.secret_text import without_shapes
from gatehouse.status.row import Expiry, Row
from gatehouse.verify.certificates import Wanted
from gatehouse.verify.live import LiveCluster, Object


def add_cert_managers(row: Row, live: LiveCluster, namespace: str, body: Object) -> None:
    """Takes one object that a release declares."""
    if not is_cert_managers(body):
        return
    item = item_of(body, namespace, "")
    if item.kind in ISSUER_KINDS:
        if server := server_of(body):
            host = without_shapes(server).partition("//")[2].partition("/")[0]
            row.hosts.append(f"issuer {item.name} at {host}" + " (staging)" * is_staging(server))
        _add_trouble(row, "", issuer_trouble(live.api, IssuerKey(*item.key)))
    elif item.kind == "Certificate":
        request = request_of(item)
        row.plumbing = False  # that of a route belongs to no construct of the user's
        row.hosts += request.hosts
        wanted = Wanted(item.namespace, str(at(body, "spec", "secretName")), request.hosts, request.issuer, item.name)
        if expires := expiry_of(_add_state(row, live, wanted)):
            row.expires.append(Expiry(f"certificate {wanted.secret}", expires))


def add_asked_for(row: Row, live: LiveCluster, ingress: Object) -> None:
    """The certificates that an Ingress asks an issuer for."""
    namespace = ingress["metadata"]["namespace"]
    if issuer := issuer_asked_by(namespace, ingress["metadata"].get("annotations")):
        for tls in (each for each in items(ingress["spec"].get("tls")) if each.get("secretName")):
            _add_state(row, live, Wanted(namespace, tls["secretName"], items(tls.get("hosts")), issuer))


def _add_state(row: Row, live: LiveCluster, wanted: Wanted) -> Object:
    found, trouble = wanted.read(live.api)
    state = "is not being renewed" if found and is_issued(found) else "is not issued"
    _add_trouble(row, f"The certificate {wanted.subject} {state}: ", trouble)
    return found


def _add_trouble(row: Row, start: str, trouble: Trouble | None) -> None:
    if trouble:
        lines = [*(f"{start}{reason}" for reason in trouble.reasons), *filter(None, [trouble.advice])]
        row.faults += [line for line in lines if line not in row.faults]
