"""Puts a copy in the place of a server's data. The copy is checked before the server stops."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import typer

from constructs_lib.headscale.backup.copier import archive
from constructs_lib.headscale.backup.copier.files import Refusal
from gatehouse.backup.server import Server
from gatehouse.backup.volumes import second_claim
from gatehouse.backup.workbench import Workbench, remove_leftovers, workbench
from gatehouse.errors import CommandError
from gatehouse.health.hiding import safe


@dataclass(frozen=True)
class LocalCopy:
    path: Path
    manifest: archive.Manifest


def checked(path: Path) -> LocalCopy:
    try:
        return LocalCopy(path, archive.check(path))
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}; for a copy in the cluster, pass --copy") from None
    except Refusal as refusal:
        raise CommandError(safe(str(refusal))) from None


def restore(
    server: Server, source: LocalCopy | str, volume: str | None, confirm: Callable[[str], None], *, stay_stopped: bool
) -> None:
    """`source` is a file, or the name of a copy in the cluster. `confirm` returns only if the answer is yes."""

    def ask(summary: str) -> None:
        confirm(
            f"This replaces the database and keys of {server.subject}, in the cluster {server.live.stack.context}, "
            f"with the copy: {safe(summary)}.\n"
            "The server stops meanwhile. Machines that joined after that copy must log in again, and those that were "
            "removed since are back. Be sure that no deploy is running."
        )

    if isinstance(source, LocalCopy):
        archive.check_fit(source.manifest, server.database, server.image)
    claim = second_claim(server, volume) if isinstance(source, str) else None
    if server.admits_one_pod:
        ask(source if isinstance(source, str) else source.manifest.summary)
        remove_leftovers(server, running=True)
        with server.stopped(stay=stay_stopped), workbench(server, claim) as bench:
            _hand_over(bench, source)
            _replace(server, bench)
    else:
        with workbench(server, claim) as bench:
            ask(_hand_over(bench, source))
            remove_leftovers(server, running=True, but=bench.pod)
            with server.stopped(stay=stay_stopped):
                _replace(server, bench)
    if stay_stopped:
        typer.echo(f"{server.subject} is restored and stopped. Deploy another image=, or run `gatehouse repair`.")
    else:
        typer.echo(f"{server.subject} is restored and ready. Its machines connect again by themselves.")


def _hand_over(bench: Workbench, source: LocalCopy | str) -> str:
    if isinstance(source, str):
        return bench.run("receive", source)
    with source.path.open("rb") as content:
        return bench.run("receive", source=content)


def _replace(server: Server, bench: Workbench) -> None:
    try:
        bench.run_if_postgres("dump")
        if kept := bench.run("stage"):
            typer.echo(safe(kept))
        bench.run_if_postgres("load")
        bench.run("finish")
    except BaseException:
        typer.echo("The restore has not finished, and the server may not start until you run it again.", err=True)
        remove_leftovers(server, running=True)  # a step outlives its kubectl, and must not run beside the server
        raise
    typer.echo("The copy is in place.")
