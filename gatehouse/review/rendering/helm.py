"""Runs Helm to fetch and render charts. It never reads a cluster."""

import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

FETCH_SECONDS = 15
RENDER_SECONDS = 20
MAX_MANIFEST_BYTES = 2**25  # Helm stores a release in 1 MiB, and manifests compress to about a twentieth
KUBERNETES_VERSION = "1.34.0"  # the same for every review, so that one of the code agrees with one of the cluster

_FAILED_AT = re.compile(r"[-\w.]+/(?:charts/[-\w.]+/)*templates/[-\w./]+(?::\d+)?")


class Unavailable(Exception):
    """A chart's objects cannot be had. The message says why, and never quotes Helm, which can print any value."""


class _TooSlow(Unavailable):
    pass


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """Everything but the chart that decides what a release renders."""

    name: str
    namespace: str
    values: tuple[str, ...]
    flags: tuple[str, ...]


class Helm:
    """Threads may share it. It fetches each chart once, and does not ask a repository again that was too slow."""

    def __init__(self, scratch: Path) -> None:
        """`scratch` is a private folder that the caller removes."""
        self._scratch = scratch
        self._fetched: dict[tuple[str, str, str], Path | Unavailable] = {}
        self._turns: dict[str, threading.Lock] = {}
        self._slow: dict[str, Unavailable] = {}

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="chart-", dir=self._scratch))

    def fetch(self, repository: str, chart: str, version: str) -> Path:
        key, server = (repository, chart, version), "/".join((repository or chart).split("/")[:3])
        with self._turns.setdefault(server, threading.Lock()):
            if key not in self._fetched:
                try:
                    self._fetched[key] = self._slow.get(server) or self._pull(*key)
                except _TooSlow as error:
                    self._fetched[key] = self._slow[server] = error
                except Unavailable as error:
                    self._fetched[key] = error
        if isinstance(found := self._fetched[key], Unavailable):
            raise Unavailable(str(found))
        return found

    def _pull(self, repository: str, chart: str, version: str) -> Path:
        folder = self.new_folder()
        flags = [f"--destination={folder}", f"--version={version}"]
        if repository.startswith(("http://", "https://")):
            flags += [f"--repo={repository}", f"--repository-cache={self.new_folder()}"]
        elif repository:  # a registry, or the name that `helm repo add` gave
            chart = f"{repository.rstrip('/')}/{chart}"
        self._run("fetch", ["pull", *flags, "--", chart], FETCH_SECONDS)
        if (archive := next(folder.iterdir(), None)) is None:
            raise Unavailable("Helm could not fetch the chart")
        return archive

    def render(self, chart: Path, inputs: Inputs, time_zone: str) -> str:
        """Returns the manifest of a first install, with its hooks and without its tests."""
        folder = self.new_folder()
        flags = [f"--namespace={inputs.namespace}", f"--kube-version={KUBERNETES_VERSION}", "--skip-tests"]
        for number, text in enumerate(inputs.values):
            (folder / str(number)).write_text(text, encoding="utf-8", errors="replace")
            flags.append(f"--values={number}")
        arguments = ["template", *flags, *inputs.flags, "--", inputs.name, str(chart.absolute())]
        return self._run("render", arguments, RENDER_SECONDS, folder, TZ=time_zone, KUBECONFIG=os.devnull)

    def _run(self, verb: str, arguments: Sequence[str], seconds: int, cwd: Path | None = None, **env: str) -> str:
        with tempfile.TemporaryFile(dir=self._scratch) as output:
            try:
                done = subprocess.run(
                    ["helm", *arguments],
                    cwd=cwd,
                    env={**os.environ, **env},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.PIPE,
                    timeout=seconds,
                )
            except FileNotFoundError:
                raise Unavailable("helm is not on PATH") from None
            except subprocess.TimeoutExpired:
                raise _TooSlow(f"Helm could not {verb} the chart in {seconds} s") from None
            except (OSError, ValueError):
                raise Unavailable("Helm could not be started with the release's settings") from None
            if done.returncode:
                place = _FAILED_AT.search(done.stderr.decode(errors="replace")) if verb == "render" else None
                raise Unavailable(f"Helm could not {verb} the chart" + (f" at {place[0]}" if place else ""))
            if output.tell() > MAX_MANIFEST_BYTES:
                raise Unavailable(f"the chart renders more than {MAX_MANIFEST_BYTES >> 20} MiB")
            output.seek(0)
            return output.read().decode(errors="replace")
