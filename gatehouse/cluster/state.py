"""A cluster's files."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Names inside the state folder, which is the working folder of every program.
CONTROL_SOCKET = "control.sock"
CERTIFICATE = "tls.crt"
KEY = "tls.key"
SERVICE_ACCOUNT_KEY = "service-account.key"
TOKENS = "tokens.csv"
INNER_KUBECONFIG = "inner-kubeconfig"


@dataclass(frozen=True)
class State:
    """`down` deletes only `folder` and `kubeconfig`, so `directory` may hold other files."""

    directory: Path

    @property
    def kubeconfig(self) -> Path:
        return self.directory / "kubeconfig"

    @property
    def folder(self) -> Path:
        return self.directory / "cluster-state"

    @property
    def site_certificate(self) -> Path:
        return self.folder / "site.crt"

    @property
    def site_key(self) -> Path:
        return self.folder / "site.key"

    @property
    def started(self) -> Path:
        """The mode and port of the last start that finished."""
        return self.folder / "started.json"

    @property
    def alive_lock(self) -> Path:
        """Locked by the cluster's processes together, so it is free exactly when they are all gone."""
        return self.folder / "alive.lock"

    @property
    def processes(self) -> Path:
        """The ids of the supervisor and of its process group. They mean nothing once `alive_lock` is free."""
        return self.folder / "processes.json"

    @property
    def cgroups(self) -> Path:
        return self.folder / "cgroups.json"

    @property
    def sources(self) -> Path:
        return self.folder / "sources.json"

    @property
    def mirror_key(self) -> Path:
        """What containerd sends to the image mirror, and no pod knows."""
        return self.folder / "mirror.key"

    @property
    def loaded(self) -> Path:
        """The archives of `gatehouse cluster load`."""
        return self.folder / "loaded"

    def log(self, program: str) -> Path:
        return self.folder / "logs" / f"{program}.log"


def read_json(path: Path) -> dict[str, Any]:
    """The file's object; empty when the file is missing, or was cut short by a power cut."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}


def write_json(path: Path, value: object) -> None:
    write_private(path, json.dumps(value, indent=2).encode())


def write_private(path: Path, content: bytes) -> None:
    """Replace the file in one step, readable by its owner alone."""
    draft = path.with_name(f"{path.name}.new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(content)
    draft.replace(path)
