"""Starts, stops and reaches an embedded cluster."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gatehouse.cluster import control, daemon
from gatehouse.cluster.constants import CONTEXT, LOOPBACK
from gatehouse.cluster.sources import Sources, programs_folder
from gatehouse.cluster.state import State, read_json
from gatehouse.errors import CommandError
from gatehouse.tools import Tools


@dataclass(frozen=True)
class Status:
    running: bool
    text: str


class EmbeddedCluster:
    """One cluster, with all of its state in `directory`. Its programs come from `Tools.find()`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()
        self._state = State(self.directory)

    @classmethod
    def find(cls) -> "EmbeddedCluster":
        """The cluster in $GATEHOUSE_CLUSTER, or else the one in the project's tools folder."""
        named = os.environ.get("GATEHOUSE_CLUSTER")
        return cls(Path(named) if named else Tools.find().cluster)

    @property
    def kubeconfig(self) -> Path:
        return self._state.kubeconfig

    @property
    def tls_files(self) -> dict[str, Path]:
        """A self-signed certificate for example.test and the names just under it, by the keys of a TLS Secret."""
        return {"tls.crt": self._state.site_certificate, "tls.key": self._state.site_key}

    @property
    def running(self) -> bool:
        """Whether a start finished and every program is still alive."""
        return self.status().running

    @property
    def control_plane_only(self) -> bool:
        """Whether the last start had no node. False for a cluster that was never started."""
        return bool(self.no_node_notice)

    @property
    def no_node_notice(self) -> str:
        """Why no pod runs here and how to get a node. Empty unless `control_plane_only`."""
        with self._explained():
            reason = read_json(self._state.started).get("no_node_reason")
        return f"No pod will run: this cluster is a control plane with no node, because {reason}." if reason else ""

    @property
    def sources(self) -> Sources:
        """Where the node gets the images that it lacks."""
        with self._explained():
            return Sources.read(self._state)

    def up(self, node: bool = True, pull: bool | None = None) -> None:
        """Start or repair the cluster, keeping its data, and return when it is usable.

        Where a node cannot run, or with `node=False`, this starts the control plane alone. With `pull`, the host pulls
        the images that pods ask for; None leaves that as it was.
        """
        from gatehouse.cluster import startup
        from gatehouse.cluster.store import network_settings

        tools, programs = Tools.find(), programs_folder()
        with self._exclusive():
            pull = self.sources.pull if pull is None else pull
            self._state.folder.mkdir(mode=0o700, exist_ok=True)
            Sources(pull, programs, network_settings() if pull else {}).write(self._state)
            obstacle = startup.node_obstacle(tools, wanted=node)
            last = read_json(self._state.started)
            if not (self.running and (last["obstacle"], last.get("programs")) == (obstacle, startup.PROGRAMS)):
                startup.start(self._state, tools, obstacle)

    def load(self, source: str, name: str | None = None) -> list[str]:
        """Puts an archive, a program or an image that the host pulls into the cluster, and returns the image names."""
        from gatehouse.cluster import loading
        from gatehouse.cluster.store import Store

        if not (status := self.status()).running or self.control_plane_only:
            raise CommandError(f"cannot load {source}. {self.no_node_notice if status.running else status.text}")
        with self._exclusive():
            return loading.load(self._state, Store(self._state, Tools.find()), source, name)

    def down(self) -> None:
        """End every process of the cluster and discard its data."""
        if not self.directory.exists():
            return
        with self._exclusive():
            if self._state.folder.exists():
                daemon.stop(self._state)
                self.kubeconfig.unlink(missing_ok=True)
                shutil.rmtree(self._state.folder)

    def status(self) -> Status:
        with self._explained():
            if not daemon.is_alive(self._state):
                kept = ", with the data that it had" if self._state.folder.exists() else ""
                return Status(False, f"The embedded cluster is not running. `gatehouse cluster up` starts it{kept}.")
            started = read_json(self._state.started)
            if not started:
                return Status(False, "The embedded cluster has not finished starting. Run `gatehouse cluster up`.")
            try:
                control.check_programs(self._state)
            except CommandError as error:
                return Status(False, f"The embedded cluster is broken: {error}\n`gatehouse cluster up` restarts it.")
        lines = [
            "The embedded cluster is running" + ("." if self.control_plane_only else ", with a node."),
            f"  API server  https://{LOOPBACK}:{started['api_port']}",
            f"  kubeconfig  {self.kubeconfig} (context {CONTEXT})",
            f"  logs        {self._state.log('supervisor').parent}",
            *([f"  programs    {self.sources.programs}"] if self.sources.programs else []),
            *(["  images      the host pulls those that pods ask for"] if self.sources.pull else []),
            self.no_node_notice,
        ]
        return Status(True, "\n".join(lines).rstrip())

    def forward(self, host: str, port: int) -> int:
        """A port on 127.0.0.1 that carries TCP and UDP to a Service, pod or node address.

        The same target gives the same port until the cluster stops or restarts.
        """
        if self.control_plane_only:
            raise CommandError(f"cannot forward to {host}:{port}. {self.no_node_notice}")
        with self._explained():
            return control.forward(self._state, host, port)

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        from filelock import FileLock

        with self._explained():
            self.directory.mkdir(parents=True, exist_ok=True)
            with FileLock(self.directory / "cluster.lock"):
                yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            raise CommandError(
                f"cannot use the embedded cluster in {self.directory}: {error}; "
                "run this as the user who started it, or name another folder in GATEHOUSE_CLUSTER"
            ) from error
        except OSError as error:
            raise CommandError(f"cannot use the embedded cluster in {self.directory}: {error}") from error
