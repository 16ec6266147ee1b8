"""The arguments of `gatehouse verify`."""

from typing import Annotated
from urllib.parse import urlsplit

import typer

from constructs_lib.contract import Declared, DeclaredDns, DeclaredIngress
from gatehouse.errors import EXIT_CHECK_FAILED, CommandError


def verify(
    server: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAMESPACE/NAME=]HOST[:PORT]",
            help="Ask here, instead of at the Service's load balancer, node port or cluster IP. May be repeated. "
            "Name a CoreDns, a controller (with no port), or the Service of one of your own checks. "
            "Without a name, it applies to every CoreDns.",
        ),
    ] = None,
    allow_no_node: Annotated[
        bool, typer.Option("--allow-no-node", help="Exit 0 on an embedded cluster that has no node to run pods.")
    ] = False,
    sample: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Ask for N names and types of each zone, picked at random.")
    ] = None,
) -> None:
    """Check that the live system serves every record, route and port that the code declares, that your own checks
    pass, and that no object was edited by hand. Exits 3 on any difference.

    Example: GATEHOUSE_ENV=production gatehouse verify --server dns/dns=192.0.2.53
    """
    from gatehouse.project import USE_THE_APPS_COMMAND, declared_stacks
    from gatehouse.verify.drift import find_drift
    from gatehouse.verify.ingress import LiveController
    from gatehouse.verify.live import Address, LiveCluster
    from gatehouse.verify.own_checks import run_checks, service_of
    from gatehouse.verify.report import Results, print_report
    from gatehouse.verify.zones import check_zones

    given = {name: (host, port) for name, host, port in map(_parse_server, server or ())}
    stacks = declared_stacks()
    known: dict[str, str] = {}
    for stack in stacks:
        if unknown := ", ".join(sorted(stack.declared.keys() - Declared.__annotations__.keys())):
            raise CommandError(
                f"{stack.id} declares {unknown}, which this version cannot check; {USE_THE_APPS_COMMAND}"
            )
        known = {service_of(check): "check" for check in stack.declared.get("checks", [])} | known
        known |= {_name(each): "dns" for each in stack.declared.get("dns", [])}
        known |= {_name(each): "ingress" for each in stack.declared.get("ingress", [])}
    for name in given.keys() - {"", *known}:
        raise typer.BadParameter(f"the app has no {name}; it has {', '.join(known) or 'none'}", param_hint="--server")
    for name in (name for name, (_, port) in given.items() if port and known.get(name) == "ingress"):
        raise typer.BadParameter(f"{name} is asked at each of its ports; name its host alone", param_hint="--server")
    results, own = Results(), []
    for stack in stacks:
        live = LiveCluster(stack)
        if not given and (embedded := live.embedded) and embedded.control_plane_only:
            typer.echo(f"No pod ran, so nothing is served and nothing was verified.\n{embedded.no_node_notice}")
            raise typer.Exit(0 if allow_no_node else EXIT_CHECK_FAILED)
        for dns in stack.declared.get("dns", []):
            at = given.get(_name(dns)) or given.get("")
            results.zones += check_zones(dns, live, Address(at[0], at[1] or 53) if at else None, sample)
        for controller in stack.declared.get("ingress", []):
            at = given.get(_name(controller))
            results.edges += LiveController(controller, live, at[0] if at else None).check()
        own += [(check, live) for check in stack.declared.get("checks", [])]
        try:
            results.drifts += find_drift(live, stack.releases)
        except CommandError as error:  # the other checks work without helm, or the right to read its Secrets
            typer.echo(f"Drift was not checked: {error}", err=True)
    results.checks = run_checks(own, given)
    print_report(results)
    if not results.passed:
        raise typer.Exit(EXIT_CHECK_FAILED)


def _name(declared: DeclaredDns | DeclaredIngress) -> str:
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
