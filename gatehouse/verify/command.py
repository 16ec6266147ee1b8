"""The arguments of `gatehouse verify`."""

from typing import Annotated, Any
from urllib.parse import urlsplit

import typer

from gatehouse.errors import EXIT_CHECK_FAILED, CommandError


def verify(
    server: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAMESPACE/NAME=]HOST[:PORT]",
            help="Ask here, instead of at the Service's load balancer, node port or cluster IP. May be repeated. "
            "Without a name it is for every DNS server. A controller takes no port.",
        ),
    ] = None,
    allow_no_node: Annotated[
        bool, typer.Option("--allow-no-node", help="Exit 0 on an embedded cluster that has no node to run pods.")
    ] = False,
    sample: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Ask for N names and types of each zone, picked at random.")
    ] = None,
) -> None:
    """Ask the live system for every record, route and port that the code declares, and for objects that were
    edited by hand. Exits 3 on any difference.

    Example: GATEHOUSE_ENV=production gatehouse verify --server dns/dns=192.0.2.53
    """
    from gatehouse.project import declared_stacks
    from gatehouse.verify.drift import find_drift
    from gatehouse.verify.ingress import LiveController
    from gatehouse.verify.live import Address, LiveCluster
    from gatehouse.verify.report import print_report
    from gatehouse.verify.zones import check_zones

    given = {name: (host, port) for name, host, port in map(_parse_server, server or ())}
    stacks = declared_stacks()
    known = {
        _name(each): kind for stack in stacks for kind in ("dns", "ingress") for each in stack.checks.get(kind, [])
    }
    for name in given.keys() - {"", *known}:
        raise typer.BadParameter(f"the app has no {name}; it has {', '.join(known) or 'none'}", param_hint="--server")
    for name in (name for name, (_, port) in given.items() if port and known.get(name) == "ingress"):
        raise typer.BadParameter(f"{name} is asked at each of its ports; name its host alone", param_hint="--server")
    zones, edges, drifts = [], [], []
    for stack in stacks:
        live = LiveCluster(stack)
        if not given and (embedded := live.embedded) and embedded.control_plane_only:
            typer.echo(f"No pod ran, so nothing is served and nothing was verified.\n{embedded.no_node_notice}")
            raise typer.Exit(0 if allow_no_node else EXIT_CHECK_FAILED)
        for dns in stack.checks.get("dns", []):
            at = given.get(_name(dns)) or given.get("")
            zones += check_zones(dns, live, Address(at[0], at[1] or 53) if at else None, sample)
        for controller in stack.checks.get("ingress", []):
            at = given.get(_name(controller))
            edges += LiveController(controller, live, at[0] if at else None).check()
        try:
            drifts += find_drift(live, stack.releases)
        except CommandError as error:  # the rest needs no helm, and no right to read its Secrets
            typer.echo(f"Drift was not checked: {error}", err=True)
    print_report(zones, edges, drifts)
    if drifts or any(result.differences for result in zones) or any(result.differences for result in edges):
        raise typer.Exit(EXIT_CHECK_FAILED)


def _name(declared: dict[str, Any]) -> str:
    return f"{declared['namespace']}/{declared['name']}"


def _parse_server(text: str) -> tuple[str, str, int | None]:
    name, _, address = text.rpartition("=")
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.netloc == address:
            return name, parts.hostname, parts.port
    except ValueError:
        pass
    raise typer.BadParameter(f"{text!r} is not like 192.0.2.53:53 or [2001:db8::53]", param_hint="--server")
