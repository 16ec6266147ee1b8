"""Runs an installer's command."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from gatehouse.errors import CommandError

SHOWN_LINES = 15


def run(command: Sequence[str | Path], *, cwd: Path, env: Mapping[str, str] | None = None) -> None:
    """Run `command` quietly; a failure carries the end of its output."""
    done = subprocess.run(
        command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode:
        tail = "\n".join(done.stdout.decode(errors="replace").splitlines()[-SHOWN_LINES:])
        raise CommandError(f"{Path(command[0]).name} exited with {done.returncode}:\n{tail}")
