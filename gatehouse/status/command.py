"""The arguments of `gatehouse status`."""

from typing import Annotated

import typer

from constructs_lib.contract import OFFLINE
from gatehouse.verify.command import Format


def status(output: Annotated[Format, typer.Option("--format", help="How to print it.")] = Format.text) -> None:
    """Show each component's ready pods, version, hosts, ports and volumes, what expires when, and why anything is
    unhealthy or failed to deploy. Exits 0 whenever the cluster could be read; `gatehouse verify` is the check.

    Example: GATEHOUSE_ENV=production gatehouse status
    """
    from gatehouse.project import declared_stacks
    from gatehouse.status.report import as_json, print_status
    from gatehouse.status.survey import survey

    # Offline, because `adopt=True` would refuse a release that is stuck, which is when this command is needed.
    with declared_stacks(**{OFFLINE: "1"}) as stacks:
        rows = survey(stacks)
    if output is Format.json:
        typer.echo(as_json(rows))
    else:
        print_status(rows)
