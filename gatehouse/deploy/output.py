"""The screen and the log file of a deploy."""

import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import typer

from gatehouse.errors import CommandError
from gatehouse.review.judge import printable
from gatehouse.review.secrets import Scrubber

LOG_NAME = "gatehouse-deploy.log"


class Output:
    """Any thread may use it. A screen or a disk that fails does not end a deploy halfway."""

    def __init__(self, folder: Path) -> None:
        self.log_file = folder / LOG_NAME
        self._lock = threading.Lock()
        self._secrets: set[str] = set()
        self._scrub = Scrubber(())
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self.log_file.unlink(missing_ok=True)
            self.log_file.touch(mode=0o600)
        except OSError as error:
            raise CommandError(f"cannot write the log {self.log_file}: {error.strerror}") from None

    def hide(self, secrets: Iterable[str]) -> None:
        """Keeps these values out of the log, and out of what `quoted` returns."""
        with self._lock:
            self._secrets.update(secrets)
            self._scrub = Scrubber(self._secrets)

    def say(self, *lines: str) -> None:
        with self._lock, suppress(OSError):
            typer.echo("\n".join(lines), color=False if os.environ.get("NO_COLOR") else None)

    def log(self, stack: str, text: str) -> None:
        with self._lock, suppress(OSError), self.log_file.open("a", encoding="utf-8") as file:
            file.writelines(f"{stack}: {line}\n" for line in self._cleaned(text))

    def quoted(self, text: str) -> list[str]:
        """Returns another program's text as indented lines, with no secret and nothing that a terminal obeys."""
        return [f"    | {line}" for line in self._cleaned(text)]

    def cleaned(self, text: str) -> str:
        """The same as one line."""
        return " ".join(self._cleaned(text))

    def _cleaned(self, text: str) -> list[str]:
        lines = self._scrub([text])[0].splitlines()
        return [printable(line.expandtabs()).replace("##[", "# #[") for line in lines if line.strip()]
