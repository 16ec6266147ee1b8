"""The arguments of `gatehouse init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from gatehouse.tools.pins import Cli


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that is new or empty.")],
    source: Annotated[
        str | None,
        typer.Option(help="A wheel, a folder or a git+URL of Gatehouse. Default: where this one was installed from."),
    ] = None,
    cli: Annotated[Cli, typer.Option(help="Write the project for CDKTF, or for CDK Terrain.")] = Cli.cdktf,
) -> None:
    """Make a project that serves a starter zone, with a test and the workflows for pull requests."""
    from gatehouse.init.writing import write_project

    requirement = write_project(folder, source, cli)
    typer.echo(f"Wrote {folder}, which depends on {requirement}\nNext: cd {shlex.quote(str(folder))} && make deploy")
