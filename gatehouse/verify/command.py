"""The arguments of `gatehouse verify`."""

from enum import StrEnum
from typing import Annotated
from urllib.parse import urlsplit

import typer

from gatehouse.errors import EXIT_CHECK_FAILED
from gatehouse.verify.defaults import EXPIRY_DAYS, Via


class Format(StrEnum):
    text = "text"
    json = "json"


ViaOption = Annotated[
    Via,
    typer.Option(
        help="How to reach a Service. auto goes through the API server if a node port, cluster IP or private load "
        "balancer is silent, and says so."
    ),
]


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
    against: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAMESPACE/NAME=]HOST[:HTTP,HTTPS]",
            help="Instead of the usual checks, send the old controller at this address and ours the same requests, "
            "and list each difference. Give both ports if they are not 80 and 443. If the app has several "
            "controllers, name one; may then be repeated.",
        ),
    ] = None,
    allow_no_node: Annotated[
        bool, typer.Option("--allow-no-node", help="Exit 0 on an embedded cluster that has no node to run pods.")
    ] = False,
    sample: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Ask for N names and types of each zone, picked at random.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also exit 3 for a warning, or if something could not be checked.")
    ] = False,
    expiry_days: Annotated[
        int,
        typer.Option(
            min=0, max=36500, metavar="DAYS", help="Warn of a certificate or key that expires within this time."
        ),
    ] = EXPIRY_DAYS,
    via: ViaOption = Via.auto,
    output: Annotated[Format, typer.Option("--format", help="How to print the results.")] = Format.text,
) -> None:
    """Check that the cluster has everything that the code declares, that its pods are healthy, that every record,
    route and port is served, that your own checks pass, and that nothing was edited by hand. Exits 3 on any difference.

    Example: GATEHOUSE_ENV=production gatehouse verify --server dns/dns=192.0.2.53
    """
    from gatehouse.project import declared_stacks
    from gatehouse.verify import as_json
    from gatehouse.verify.against.address import parse_against
    from gatehouse.verify.report import print_report
    from gatehouse.verify.run import Options, verify_stacks

    servers = {name: (host, port) for name, host, port in map(parse_server, server or ())}
    options = Options(
        servers=servers,
        against=[*map(parse_against, against or ())],
        sample=sample,
        allow_no_node=allow_no_node,
        strict=strict,
        expiry_days=expiry_days,
        via=via,
    )
    with declared_stacks() as stacks:
        results = verify_stacks(stacks, options)
    if output is Format.json:
        typer.echo(as_json.render(results))
    else:
        print_report(results)
    if not results.passed:
        raise typer.Exit(EXIT_CHECK_FAILED)


def parse_server(text: str) -> tuple[str, str, int | None]:
    name, _, address = text.rpartition("=")
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.netloc == address:
            return name, parts.hostname, parts.port
    except ValueError:
        pass
    raise typer.BadParameter(f"{text!r} is not like 192.0.2.53:53 or [2001:db8::53]", param_hint="--server")
