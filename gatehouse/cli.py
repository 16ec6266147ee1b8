"""The command line. Each command imports what it needs when it runs, so that `--help` stays quick."""

import shlex
import sys
from typing import Annotated

import typer

from gatehouse.errors import EXIT_CHECK_FAILED, EXIT_ERROR, CommandError
from gatehouse.review.command import review
from gatehouse.verify.command import verify

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
cluster = typer.Typer(no_args_is_help=True, help="The embedded Kubernetes cluster.")
app.add_typer(cluster, name="cluster")
app.command()(review)
app.command()(verify)


@app.callback()
def gatehouse() -> None:
    """The network edge of a Kubernetes cluster. Exit codes: 0 fine, 1 error, 2 wrong usage, 3 a check said no."""


@app.command()
def setup() -> None:
    """Install Node, cdktf, Terraform, the providers and the cluster's programs into .tools."""
    from gatehouse.tools import Tools
    from gatehouse.tools.setup import set_up

    tools = Tools.find()
    set_up(tools, typer.echo)
    typer.echo(f"The tools are ready. For a shell that has them: . {shlex.quote(str(tools.root / 'activate'))}")


@cluster.command()
def up(
    node: Annotated[bool, typer.Option(help="Run pods; with --no-node, start the control plane alone.")] = True,
) -> None:
    """Start the cluster, or repair it, and wait until it is usable."""
    from gatehouse.cluster import EmbeddedCluster

    embedded = EmbeddedCluster.find()
    if not embedded.running:
        typer.echo("Starting the embedded cluster")
    embedded.up(node=node)
    typer.echo(embedded.status().text)


@cluster.command()
def down() -> None:
    """Stop the cluster and discard its data."""
    from gatehouse.cluster import EmbeddedCluster

    EmbeddedCluster.find().down()
    typer.echo("The embedded cluster is down.")


@cluster.command()
def status() -> None:
    """Say whether the cluster runs. Exits with 3 when it does not."""
    from gatehouse.cluster import EmbeddedCluster

    found = EmbeddedCluster.find().status()
    typer.echo(found.text)
    if not found.running:
        raise typer.Exit(EXIT_CHECK_FAILED)


def main() -> None:
    try:
        app(prog_name="gatehouse")
    except CommandError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(EXIT_ERROR)
