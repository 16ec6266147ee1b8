"""Turns the name and port of a Service into what `publish` and `expose` take."""

from constructs_lib.checks.errors import ConfigError
from constructs_lib.contract import ROUTE_LABELS
from constructs_lib.ingress.targets import ExternalService
from constructs_lib.kube.refs import ServicePort
from constructs_lib.synth.service_ref import ServiceRef
from gatehouse.importing.documents import dig
from gatehouse.importing.ingress.manifest import Objects, listed, number, text
from gatehouse.importing.ingress.notes import Notes

_STAND_IN = 80


def port_number(objects: Objects, namespace: str, name: str, port: int | str) -> int | None:
    if isinstance(port, int):
        return port
    service = objects.find("Service", namespace, name)
    ports = listed(service.get("spec", "ports")) if service else []
    return next((number(text(dig(each, "port"))) for each in ports if dig(each, "name") == port), None)


def target(objects: Objects, notes: Notes, namespace: str, name: str, port: int | str) -> ServiceRef | ExternalService:
    if not port:
        raise ConfigError("its backend has no port; name one")
    found = port_number(objects, namespace, name, port)
    if found and (host := _outside(objects, namespace, name)):
        return ExternalService(host, found)
    if isinstance(port, int):
        return ServiceRef(name, namespace, [port])
    if not found:
        notes.remark(
            f"The route uses the port's name. {_STAND_IN} stands in for its number, which is not in the input."
        )
    return ServiceRef(name, namespace, [ServicePort(found or _STAND_IN, name=port)])


def _outside(objects: Objects, namespace: str, name: str) -> str:
    """The server behind an ExternalName, or behind a Service that our ingress-nginx engine made for an address."""
    service = objects.find("Service", namespace, name)
    if service and service.get("spec", "type") == "ExternalName":
        return text(service.get("spec", "externalName"))
    if service and service.get("metadata", "labels") == ROUTE_LABELS:
        for family in ("ipv4", "ipv6"):
            if endpoints := objects.take("EndpointSlice", namespace, f"{name}-{family}"):
                return text(endpoints.get("endpoints", 0, "addresses", 0))
    return ""
