"""The command line. Each command imports what it needs when it runs, so that `--help` stays quick."""

import gc
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from gatehouse.backup.command import backup, restore
from gatehouse.deploy.command import deploy
from gatehouse.errors import EXIT_CHECK_FAILED, EXIT_ERROR, CommandError
from gatehouse.explain.command import explain
from gatehouse.importing.command import import_
from gatehouse.init.command import init
from gatehouse.repair.command import repair
from gatehouse.review.command import review
from gatehouse.status.command import status as app_status
from gatehouse.tools.pins import Cli
from gatehouse.verify.command import verify

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
cluster = typer.Typer(no_args_is_help=True, help="The embedded Kubernetes cluster.")
app.add_typer(cluster, name="cluster")
app.command()(review)
app.command()(deploy)
app.command()(verify)
app.command("status")(app_status)
app.command()(explain)
app.command()(repair)
app.command()(backup)
app.command()(restore)
app.command()(init)
app.command("import")(import_)


@app.callback()
def gatehouse() -> None:
    """The network edge of a Kubernetes cluster. Exit codes: 0 fine, 1 error, 2 wrong usage, 3 a check said no."""


@app.command()
def setup(
    cli: Annotated[list[Cli] | None, typer.Option(help="The CLI to install. May be repeated. Default: cdktf.")] = None,
) -> None:
    """Install Node, the cdktf or cdktn CLI, Terraform, the providers and the cluster's programs into .tools."""
    from gatehouse.tools import Tools
    from gatehouse.tools.setup import set_up

    tools = Tools.find()
    set_up(tools, typer.echo, cli or [Cli.cdktf])
    typer.echo(f"The tools are ready. For a shell that has them: . {shlex.quote(str(tools.root / 'activate'))}")


@app.command()
def dnssec_key(
    origin: Annotated[str, typer.Argument(help="The zone, such as example.com.")],
    folder: Annotated[Path, typer.Option(help="Where to write the two files.")] = Path("keys"),
) -> None:
    """Make a key that signs a zone. Commit the .key file; git is told to ignore the .private one."""
    from constructs_lib.checks.errors import ConfigError
    from constructs_lib.dns.zones.dnssec import DnssecKey, write_key

    try:
        key = DnssecKey.from_file(file := write_key(origin, folder))
    except ConfigError as error:
        raise CommandError(str(error)) from None
    typer.echo(f"Give it to the CoreDns:  dnssec_keys=[DnssecKey.from_file({str(file)!r})]")
    typer.echo(
        f"Keep {key.private_file} in your secret store. A deploy reads that file, or its text from {key.variable}."
    )
    typer.echo(f"Once `gatehouse verify` passes, give the parent zone:\n{key.ds}")


@cluster.command()
def up(
    node: Annotated[bool, typer.Option(help="Run pods; with --no-node, start the control plane alone.")] = True,
    pull: Annotated[
        bool | None, typer.Option(help="Have the host pull the images that pods ask for. Default: as it was last set.")
    ] = None,
) -> None:
    """Start the cluster, or repair it, and wait until it is usable."""
    from gatehouse.cluster import EmbeddedCluster

    embedded = EmbeddedCluster.find()
    if not embedded.running:
        typer.echo("Starting the embedded cluster")
    embedded.up(node=node, pull=pull)
    typer.echo(embedded.status().text)


@cluster.command()
def load(
    source: Annotated[str, typer.Argument(help="An OCI or Docker archive, a Linux program, or an image to pull.")],
    name: Annotated[str | None, typer.Option(help="The image's name in the cluster. Default: its own.")] = None,
) -> None:
    """Put an image into the cluster, where it stays until `gatehouse cluster down`."""
    from gatehouse.cluster import EmbeddedCluster

    for loaded in EmbeddedCluster.find().load(source, name):
        typer.echo(f"Loaded {loaded}")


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
    gc.set_threshold(100_000)  # most of what a command allocates is its imports, which are never garbage
    sys.modules["httpx._main"] = None  # type: ignore[assignment]  # httpx does without its own command, a slow import
    try:
        app(prog_name="gatehouse")
    except CommandError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(EXIT_ERROR)
    finally:
        gc.freeze()  # or Python searches every object once more as it exits
