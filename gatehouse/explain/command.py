"""The arguments of `gatehouse explain`."""

from typing import Annotated

import typer

from constructs_lib.contract import OFFLINE
from gatehouse.errors import EXIT_CHECK_FAILED
from gatehouse.verify.command import Format, ViaOption, parse_server
from gatehouse.verify.defaults import Via


def explain(
    url: Annotated[str, typer.Argument(help="Such as https://app.example.com/api. The scheme may be left out.")],
    server: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAMESPACE/NAME=]HOST[:PORT]", help="Where to ask, as in `gatehouse verify`."),
    ] = None,
    via: ViaOption = Via.auto,
    output: Annotated[Format, typer.Option("--format", help="How to print it.")] = Format.text,
) -> None:
    """Follow one request through its record, controller, route, guards, certificate, Service and pods, and name the
    first link that fails, with the line of code behind it. Exits 3 if a link fails.

    Example: gatehouse explain https://app.example.com/api
    """
    from gatehouse.explain.report import as_json, print_traces
    from gatehouse.explain.trace import traces
    from gatehouse.explain.url import Url
    from gatehouse.project import declared_stacks

    asked = Url.parse(url)
    servers = {name: (host, port) for name, host, port in map(parse_server, server or ())}
    # Offline, because `adopt=True` would refuse a release that is stuck, which is when this command is needed.
    with declared_stacks(**{OFFLINE: "1"}) as stacks:
        found = traces(stacks, asked, servers, via)
    if output is Format.json:
        typer.echo(as_json(found))
    else:
        print_traces(found)
    if any(trace.first_failure for trace in found):
        raise typer.Exit(EXIT_CHECK_FAILED)
