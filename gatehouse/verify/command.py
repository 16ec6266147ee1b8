"""The arguments of `gatehouse verify`."""

from typing import Annotated
from urllib.parse import urlsplit

import typer

from gatehouse.errors import EXIT_CHECK_FAILED


def verify(
    server: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAMESPACE/NAME=]HOST[:PORT]",
            help="Ask here, instead of at the Service's load balancer, node port or cluster IP. May be repeated.",
        ),
    ] = None,
    allow_no_node: Annotated[
        bool, typer.Option("--allow-no-node", help="Exit 0 on an embedded cluster that has no node to run pods.")
    ] = False,
) -> None:
    """Ask the live servers for every record that the code declares, over UDP and TCP. Exits 3 on any difference.

    Example: GATEHOUSE_ENV=production gatehouse verify --server dns/dns=192.0.2.53
    """
    from gatehouse.project import declared_stacks
    from gatehouse.verify.live import Address, LiveCluster
    from gatehouse.verify.report import check_zones, print_report

    given = {name: Address(host, port) for name, host, port in map(_parse_server, server or ())}
    stacks = declared_stacks()
    known = [f"{dns['namespace']}/{dns['name']}" for stack in stacks for dns in stack.checks.get("dns", [])]
    for name in given.keys() - {"", *known}:
        raise typer.BadParameter(f"the app has no {name}; it has {', '.join(known) or 'none'}", param_hint="--server")
    for stack in stacks:
        if not given and (embedded := LiveCluster(stack).embedded) and embedded.control_plane_only:
            typer.echo(f"No pod ran, so nothing is served and nothing was verified.\n{embedded.no_node_notice}")
            raise typer.Exit(0 if allow_no_node else EXIT_CHECK_FAILED)
    results = [result for stack in stacks for result in check_zones(stack, given)]
    print_report(results)
    if any(result.differences for result in results):
        raise typer.Exit(EXIT_CHECK_FAILED)


def _parse_server(text: str) -> tuple[str, str, int]:
    name, _, address = text.rpartition("=")
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.netloc == address:
            return name, parts.hostname, parts.port or 53
    except ValueError:
        pass
    raise typer.BadParameter(f"{text!r} is not like 192.0.2.53:53 or [2001:db8::53]", param_hint="--server")
