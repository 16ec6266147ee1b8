"""Keeps a kubectl command running for as long as this process needs it."""

import atexit
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from constructs_lib.kube.cluster_reader import cluster_environment
from gatehouse.errors import CommandError

START_SECONDS = 20
MAX_SOCKET_FOLDER = 70  # a socket's whole path has at most 104 bytes on macOS

# The shell stops kubectl when its input closes, which happens even if this process is killed.
_UNTIL_INPUT_CLOSES = 'kubectl "$@" & exec >&-; read -r _; kill $! 2>/dev/null; rm -rf "$0"'
_OWN_LOG_LINE = re.compile(r"[IWEF]\d{4} ")


class StartError(Exception):
    """The message is kubectl's reason."""


class Kubectl:
    def __init__(self, kubeconfig: Path, context: str, arguments: Callable[[Path], Sequence[str]]) -> None:
        """Returns once the command has printed a line. `arguments` gets a private folder, which lasts until `close`."""
        if shutil.which("kubectl") is None:
            raise CommandError("kubectl is not on PATH; install it, or run `. .tools/activate`")
        short = len(tempfile.gettempdir()) <= MAX_SOCKET_FOLDER
        self.folder = Path(tempfile.mkdtemp(prefix="gatehouse-", dir=None if short else "/tmp"))
        words = [f"--kubeconfig={kubeconfig}", f"--context={context}", *arguments(self.folder)]
        with (self.folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                ["sh", "-c", _UNTIL_INPUT_CLOSES, self.folder, *words],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=cluster_environment(),
                start_new_session=True,  # a deploy still reads the cluster after a Ctrl-C
            )
        atexit.register(self.close)
        self.first_line = ""
        self._started = threading.Event()
        self._reading = threading.Thread(target=self._read, daemon=True)
        self._reading.start()
        in_time = self._started.wait(START_SECONDS)
        if not self.first_line:
            reason = (self.complaint or "kubectl failed") if in_time else f"no answer in {START_SECONDS} s"
            self.close()
            raise StartError(reason)

    @property
    def running(self) -> bool:
        return self._reading.is_alive()

    @property
    def log(self) -> str:
        try:
            return (self.folder / "log").read_text(errors="replace")
        except FileNotFoundError:
            return ""

    @property
    def complaint(self) -> str:
        """The last thing that kubectl, or the exec plugin that it ran, had to say to a person."""
        lines = [line.strip() for line in self.log.splitlines() if line.strip() and not _OWN_LOG_LINE.match(line)]
        return lines[-1].removeprefix("error: ")[:300] if lines else ""

    def close(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()
        self._process.wait()

    def _read(self) -> None:
        """Reads to the end, because kubectl would stop once the pipe is full."""
        assert self._process.stdout is not None
        with self._process.stdout as output:
            self.first_line = output.readline().decode(errors="replace")
            self._started.set()
            while output.readline():
                pass
