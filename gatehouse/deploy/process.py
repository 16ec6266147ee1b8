"""One `terraform plan` or `terraform apply`, and its stream of JSON events."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, Self

import psutil

from gatehouse.terraform import Terraform, program

POLL_SECONDS = 0.05

Event = dict[str, Any]


class Diagnostic(NamedTuple):
    """One of Terraform's errors. The code that it quotes is left out, because that can hold values."""

    summary: str
    detail: str
    address: str

    def __str__(self) -> str:
        return f"{f'{self.address}: ' if self.address else ''}{self.summary}\n{self.detail}".strip()


class TerraformProcess:
    """Runs in a session of its own, so that a Ctrl-C reaches it only through `interrupt`, and only once."""

    def __init__(self, terraform: Terraform, command: str, *arguments: str) -> None:
        self.errors: list[Diagnostic] = []
        self.interrupted = False
        # With a pipe, Terraform would die at its next line if this process were killed. With a file, it finishes.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - __exit__ closes it
        self._read, self._rest = 0, b""
        self._process = subprocess.Popen(
            [program(), command, "-json", "-input=false", "-no-color", *arguments],
            cwd=terraform.folder,
            env=terraform.env,
            stdin=subprocess.DEVNULL,
            stdout=self._file,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process.poll() is None:
            self.interrupt()
            self._process.wait()
        if self.killed_by:  # its providers would carry on alone
            self._signal(signal.SIGKILL)
        self._file.close()

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode

    @property
    def killed_by(self) -> str | None:
        """The signal that ended it, if one did."""
        code = self._process.returncode
        return (signal.strsignal(-code) or str(-code)) if code is not None and code < 0 else None

    def batches(self) -> Iterator[list[Event]]:
        """Yields the new events, often none, many times a second until Terraform has ended."""
        while self._process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(POLL_SECONDS)
            while chunk := os.pread(self._file.fileno(), 2**20, self._read):
                self._read, self._rest = self._read + len(chunk), self._rest + chunk
            *lines, self._rest = (self._rest + b"\n" * (self._process.returncode is not None)).split(b"\n")
            yield [self._event(line.decode(errors="replace")) for line in lines if line.strip()]

    def interrupt(self) -> None:
        """Has Terraform start nothing more, save its state, and release its lock when the running steps have ended."""
        if not self.interrupted:
            self.interrupted = True
            self._signal(signal.SIGINT)

    def kill_providers(self, name: str = "") -> None:
        """Ends the running steps of a provider, or of all. Terraform takes them for failed, and ends as usual."""
        with suppress(psutil.Error):
            for child in psutil.Process(self._process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    if child.name().startswith(f"terraform-provider-{name}"):
                        child.kill()

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def _event(self, line: str) -> Event:
        try:
            event = json.loads(line)
        except ValueError:
            event = None
        if not isinstance(event, dict):  # such as a crash, or an error in the arguments
            return {"type": "text", "@message": line}
        if found := event.get("diagnostic"):
            diagnostic = Diagnostic(*(found.get(field) or "" for field in Diagnostic._fields))
            event["@message"] = f"{str(found.get('severity')).capitalize()}: {diagnostic}"
            if found.get("severity") == "error":
                self.errors.append(diagnostic)
        return event
