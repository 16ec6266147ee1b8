"""Compares one of our controllers with an old one: its routes, and then its ports."""

from collections.abc import Iterator
from contextlib import suppress

from constructs_lib.contract import DeclaredPort
from gatehouse.errors import CommandError
from gatehouse.verify import probes
from gatehouse.verify.against.address import OldAddress, misuse
from gatehouse.verify.against.old_routes import OldRoute, old_routes
from gatehouse.verify.against.result import Comparison, Difference, Kind, Outcome, Unknown
from gatehouse.verify.against.routes import compare_routes
from gatehouse.verify.against.sides import Side
from gatehouse.verify.ingress import PORTS, LiveController
from gatehouse.verify.live import Address


def compare_controller(controller: LiveController, old: OldAddress, host: str | None) -> Comparison:
    """`host` is the address of ours from --server."""
    result, site, declared = Comparison(controller.name, str(old)), controller.site, controller.declared
    addresses = {"http": Address(old.host, old.http), "https": Address(old.host, old.https)}
    if addresses == site.addresses:
        raise misuse(f"{old} is the address of {controller.name} itself; give that of the old controller")
    service = declared["namespace"], declared["name"]
    for scheme in sorted(PORTS.keys() - site.addresses.keys()):
        why = controller.live.why_unreachable(*service, PORTS[scheme], "TCP")
        result.add(Difference(Kind.NO_ANSWER, f"Ours cannot be asked over {scheme.upper()}, as {why}"))
    compare_routes(result, site, Side(addresses), _old_routes(controller))
    for port in declared["ports"]:
        name = f"{port['port']}/{port['protocol']}"
        at = Address(host, port["port"]) if host else controller.live.address(*service, port["port"], port["protocol"])
        if old.has_usual_ports and at:
            result.requests += 1
            for outcome in port_differences(port, Address(old.host, port["port"]), at):
                result.add(outcome, name, name)
        else:
            why = "its number on the old side is not known" if at else "this machine has no way to ours"
            result.add(Unknown(f"the port, as {why}"), name)
    return result


def _old_routes(controller: LiveController) -> list[OldRoute]:
    """Empty if the cluster cannot be read, or this role may not list every Ingress."""
    with suppress(CommandError):
        live = controller.live
        return old_routes(live.every("ingress"), live.every("ingressclass"), controller.declared["class"])
    return []


def port_differences(port: DeclaredPort, old: Address, ours: Address) -> Iterator[Outcome]:
    had, has = (_is_open(port, at) for at in (old, ours))
    if had != has:
        yield Difference(Kind.NO_ANSWER, f"The port is open only on {'the old controller' if had else 'ours'}")
    else:
        yield Unknown("what the port leads to" if has else "the port, as it is closed on both sides")


def _is_open(port: DeclaredPort, at: Address) -> bool:
    with suppress(probes.ProbeError):
        return bool((probes.query if port["service_port"] == 53 else probes.connect)(at, port["protocol"]))
    return False
