"""The arguments of `gatehouse backup` and `gatehouse restore`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gatehouse.errors import EXIT_CHECK_FAILED

ServerOption = Annotated[
    str | None, typer.Option(metavar="NAMESPACE/NAME", help="Which headscale server, if the app has several.")
]
VolumeOption = Annotated[
    str | None, typer.Option(metavar="CLAIM", help="Read scheduled copies from this claim. Default: the schedule's.")
]
_ONLY_STORED = "it says where the copies in the cluster are, so pass --copy too"


def _named(copy: str | None) -> str | None:
    if copy == "":  # as from a variable that is not set
        raise typer.BadParameter("it is empty; name a copy from `gatehouse backup --list`")
    return copy


def backup(
    file: Annotated[Path | None, typer.Argument(help="A new file, or a folder to make one in.")] = None,
    list_copies: Annotated[bool, typer.Option("--list", help="List the copies that are in the cluster.")] = False,
    copy: Annotated[
        str | None, typer.Option(metavar="NAME", callback=_named, help="Fetch one of those, instead of a new one.")
    ] = None,
    stop: Annotated[
        bool, typer.Option("--stop", help="Stop the server meanwhile. Only a ReadWriteOncePod volume needs this.")
    ] = False,
    volume: VolumeOption = None,
    server: ServerOption = None,
) -> None:
    """Save a headscale server's database and private keys to a file, while it runs. Keep that file secret.

    Example: gatehouse backup ~/backups/vpn.tar.gz
    """
    if list_copies == (file is not None) or (list_copies and copy is not None):
        raise typer.BadParameter("name a file to write, or pass --list without one")
    if volume is not None and copy is None and not list_copies:
        raise typer.BadParameter(_ONLY_STORED, param_hint="--volume")
    from gatehouse.backup import saving
    from gatehouse.backup.server import chosen_server

    if file is not None:
        saving.check_target(file)
    with chosen_server(server) as found:
        if file is None:
            saving.print_copies(found, volume, stop=stop)
        else:
            saving.save(found, file, copy, volume, stop=stop)


def restore(
    file: Annotated[Path | None, typer.Argument(help="A file from `gatehouse backup`.")] = None,
    copy: Annotated[
        str | None,
        typer.Option(metavar="NAME", callback=_named, help="A copy in the cluster, from `gatehouse backup --list`."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do it without asking.")] = False,
    stay_stopped: Annotated[
        bool, typer.Option("--stay-stopped", help="Leave the server stopped, for a deploy of its old image to start.")
    ] = False,
    volume: VolumeOption = None,
    server: ServerOption = None,
) -> None:
    """Put a copy in the place of a headscale server's database and private keys. The server stops meanwhile.

    It checks the copy, asks first, and keeps what it replaces. Exits 3 if the answer is no.

    Example: gatehouse restore ~/backups/vpn.tar.gz
    """
    if (file is None) == (copy is None):
        raise typer.BadParameter("name either a file or a --copy")
    if volume is not None and copy is None:
        raise typer.BadParameter(_ONLY_STORED, param_hint="--volume")
    from gatehouse.backup import restoring
    from gatehouse.backup.server import chosen_server

    def confirm(question: str) -> None:
        typer.echo(question)
        if not yes and not (sys.stdin.isatty() and typer.confirm("Restore it?")):
            typer.echo("Nothing was changed. To restore it without this question, pass --yes.")
            raise typer.Exit(EXIT_CHECK_FAILED)

    source = restoring.checked(file) if file else str(copy)
    with chosen_server(server) as found:
        restoring.restore(found, source, volume, confirm, stay_stopped=stay_stopped)
