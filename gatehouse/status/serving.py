"""Finds the hosts, zones and ports that lead to a Service."""

from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime

import dns.rdata

from constructs_lib.contract import PORT_ANNOTATION, ROUTE_LABELS
from constructs_lib.ingress.gateway.waiter.acceptance import API_VERSION, PLURALS, objections
from constructs_lib.kube.certificates import certificates_in
from constructs_lib.routing.behaviour import ANNOTATION
from gatehouse.health.hiding import safe
from gatehouse.review.documents import at, from_json, items, mapping
from gatehouse.status.certificates import add_asked_for
from gatehouse.status.row import Expiry, Row
from gatehouse.verify.api import ForbiddenError
from gatehouse.verify.gateway_objects import places_of, routes_in
from gatehouse.verify.live import LiveCluster, Object
from gatehouse.verify.objects import paths_of
from gatehouse.verify.routes.issued_by import is_temporary


def add_ports(row: Row, service: Object) -> None:
    """Writes a port as kubectl does, with its node port after a colon, and adds where a controller sends it."""
    protocols: dict[tuple[str, str], list[str]] = defaultdict(list)
    for port in items(service["spec"].get("ports")):
        numbers = ":".join(str(port[field]) for field in ("port", "nodePort") if field in port)
        target = at(service, "metadata", "annotations", f"{PORT_ANNOTATION}{port.get('name')}")
        protocols[numbers, f" -> {target}" if target else ""].append(port["protocol"])
    row.ports += [f"{numbers}/{'+'.join(sorted(names))}{target}" for (numbers, target), names in protocols.items()]
    balancers = items(at(service, "status", "loadBalancer", "ingress"))
    row.hosts += filter(None, (each.get("ip") or each.get("hostname") for each in balancers))


def add_routes(row: Row, live: LiveCluster, service: Object) -> None:
    namespace, name = service["metadata"]["namespace"], service["metadata"]["name"]
    for ingress in live.api.every("networking.k8s.io/v1", "Ingress", namespace):
        behaviour = from_json(at(ingress, "metadata", "annotations", ANNOTATION))
        sides = [at(side, "service") for side in items(at(behaviour, "split"))]
        routes = [(host, path) for host, path, backend in paths_of(ingress) if name in (backend.get("name"), *sides)]
        row.hosts += [(host or "*") + path.rstrip("/") for host, path in routes]
        for tls in items(ingress["spec"].get("tls")) if routes else ():
            if secret := tls.get("secretName"):
                chain = certificates_in(live.certificates(namespace, secret).encode())
                row.expires += [
                    Expiry(f"certificate {secret}", each.expires) for each in chain[:1] if not is_temporary(each.der)
                ]
        if routes:
            try:
                add_asked_for(row, live, ingress)
            except ForbiddenError as error:
                row.unread.append(str(error))
    with suppress(ForbiddenError):  # Kubernetes' own roles do not cover the Gateway API, which most apps do not use
        for route in routes_in(live, namespace):
            row.hosts += [place.removesuffix("/") for place, services in places_of(route) if name in services]


def add_acceptance(row: Row, live: LiveCluster, namespace: str, body: Object) -> None:
    """Says why a gateway has not accepted one of a release's objects."""
    if body.get("apiVersion") == API_VERSION and body["kind"] in PLURALS:
        what = f"{body['kind']} {body['metadata'].get('namespace') or namespace}/{body['metadata']['name']}"
        if not (found := live.object(namespace, body)):
            row.absent.append(what)
        elif ROUTE_LABELS.items() <= mapping(at(found, "metadata", "labels")).items():
            row.faults += [safe(f"the {what}: {each.text}") for each in objections(found)]


def add_zones(row: Row, live: LiveCluster, service: Object) -> None:
    """The zones are those of the code. One that was signed elsewhere stops validating when a signature expires."""
    for server in live.stack.declared.get("dns", []):
        if (server["namespace"], server["service"]) == (service["metadata"]["namespace"], service["metadata"]["name"]):
            for zone in server["zones"]:
                origin = zone["origin"].rstrip(".") or "."
                row.hosts.append(f"zone {origin}")
                signatures = (
                    dns.rdata.from_text("IN", kind, text)
                    for _, _, kind, text in zone["records"]
                    if kind == "RRSIG" and text
                )
                if first := min((each.expiration for each in signatures), default=None):  # type: ignore[attr-defined]
                    row.expires.append(Expiry(f"signatures of {origin}", datetime.fromtimestamp(first, UTC)))
