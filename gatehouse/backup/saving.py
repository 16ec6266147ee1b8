"""Fetches a copy into a file, and lists the copies that are in the cluster."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path

import typer

from constructs_lib.headscale.backup.copier import archive
from constructs_lib.headscale.backup.copier.files import Refusal, written
from constructs_lib.headscale.backup.copier.shelf import EXTENSION
from gatehouse.backup.server import Server
from gatehouse.backup.volumes import second_claim, unused_claims
from gatehouse.backup.workbench import Workbench, workbench
from gatehouse.errors import CommandError
from gatehouse.health.hiding import safe
from gatehouse.verify.api import ForbiddenError


def check_target(path: Path) -> None:
    folder = path if os.path.isdir(path) else path.parent  # noqa: PTH112 - Path's own raises in a closed folder
    if not os.access(folder, os.W_OK) or not folder.is_dir():
        raise CommandError(f"cannot write into {folder}; name a folder that exists and is yours")
    if folder != path and os.path.lexists(path):
        raise CommandError(f"{path} exists, and a backup replaces no file; name a new one, or a folder")


def save(server: Server, path: Path, copy: str | None, volume: str | None, *, stop: bool) -> None:
    with _opened(server, None if copy is None else second_claim(server, volume), stop=stop) as bench:
        if path.is_dir():
            name = f"{server.namespace}-{server.name}-{copy or format(datetime.now(UTC), '%Y%m%d-%H%M%S')}"
            path /= name.replace("/", "-") + EXTENSION
        check_target(path)
        if copy is None:
            bench.run_if_postgres("dump")
        try:
            with written(path) as file:
                bench.run("send", *([] if copy is None else [copy]), target=file)
                manifest = archive.check(Path(file.name))
        except OSError as error:
            raise CommandError(f"cannot write {path}: {error.strerror}") from None
        except Refusal:
            raise CommandError("the copy is damaged, or did not arrive whole, so nothing was saved") from None
    typer.echo(f"Saved {path}: {manifest.summary}.\nIt has the server's private keys, so keep it secret.")


def print_copies(server: Server, volume: str | None, *, stop: bool) -> None:
    claim = second_claim(server, volume)
    with _opened(server, claim, stop=stop) as bench:
        copies: dict[str, str] = json.loads(bench.run("listing"))
    for name, summary in copies.items():
        typer.echo(safe(f"{name:{max(map(len, copies))}}  {summary}"))
    if not copies:
        typer.echo(f"No copy of {server.subject} was found.", err=True)
    try:
        others = [name for name in unused_claims(server) if name != claim]
    except ForbiddenError:
        others = ["CLAIM"] * (claim is None)
    if others:
        flags = " or ".join(f"--volume {name}" for name in others)
        typer.echo(f"To list, save or restore the copies of an earlier schedule, pass {flags}.", err=True)


@contextmanager
def _opened(server: Server, claim: str | None, *, stop: bool) -> Iterator[Workbench]:
    if server.admits_one_pod and not stop:
        raise CommandError(
            f"the volume of {server.subject} is ReadWriteOncePod, so nothing can read it while the server runs; "
            "pass --stop"
        )
    with server.stopped() if stop else nullcontext(), workbench(server, claim) as bench:
        yield bench
