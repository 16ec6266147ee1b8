"""The images that the node has, through containerd's own client. It runs on the host, which can reach a registry."""

import ipaddress
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from constructs_lib.kube.image import Image
from gatehouse.cluster import images
from gatehouse.cluster.state import State, read_json
from gatehouse.errors import CommandError
from gatehouse.tools import Tools

_NETWORK_SETTINGS = re.compile(r"(?i)(https?|no)_proxy|SSL_CERT_(FILE|DIR)")


@dataclass(frozen=True)
class Manifest:
    media_type: str
    digest: str
    content: bytes


def network_settings() -> dict[str, str]:
    """The variables of this process that say how the host reaches a registry."""
    return {name: value for name, value in os.environ.items() if _NETWORK_SETTINGS.fullmatch(name)}


def stored_name(image: Image) -> str:
    """The name under which containerd keeps an image. A digest takes the place of the tag."""
    return str(replace(image, tag=None if image.digest else image.tag or "latest"))


class Store:
    def __init__(self, state: State, tools: Tools) -> None:
        self._state, self._tools = state, tools

    def manifest(self, name: str) -> Manifest | None:
        rows = self._ctr("images", "list", f'name=="{name}"').decode().splitlines()[1:]
        if not rows:
            return None
        _, media_type, digest, *_ = rows[0].split()
        return Manifest(media_type, digest, self._ctr("content", "get", digest))

    def add_archive(self, archive: Path, name: str | None = None) -> None:
        self._ctr("images", "import", *([f"--index-name={name}"] if name else []), archive)

    def add_local(self, wanted: Sequence[images.LocalImage]) -> None:
        with tempfile.NamedTemporaryFile(dir=self._state.folder, suffix=".tar") as archive:
            images.write_archive(wanted, Path(archive.name))
            self.add_archive(Path(archive.name))

    def pull(self, image: Image, settings: Mapping[str, str]) -> None:
        """Unlike `images pull`, which newer versions hand to the daemon, `content fetch` always uses this network."""
        plain = ["--plain-http"] if _is_loopback(image.registry) else []  # as Docker does
        self._ctr("content", "fetch", *plain, stored_name(image), env=settings)

    def export(self, name: str, archive: Path) -> None:
        self._ctr("images", "export", archive, name)

    def _ctr(self, *arguments: str | Path, env: Mapping[str, str] | None = None) -> bytes:
        socket = f"/proc/{read_json(self._state.processes)['supervisor']}/root/run/containerd/containerd.sock"
        options = [f"--address={socket}", "--connect-timeout=60s", "--namespace=k8s.io"]
        command = [self._tools.node_system / "ctr", *options, *arguments]
        done = subprocess.run(command, env=env or {}, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise CommandError(last_line.removeprefix("ctr: "))
        return done.stdout


def _is_loopback(registry: str) -> bool:
    host = urlsplit(f"//{registry}").hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
