"""A cgroup of the cluster's own in each hierarchy. It is the root of all that the node sees."""

import errno
import os
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gatehouse.errors import CommandError

ROOT = Path("/sys/fs/cgroup")
PREFIX = "gatehouse-"
NEEDED_CONTROLLERS = ("cpu", "memory", "pids")
REMOVE_SECONDS = 60


@dataclass(frozen=True)
class Hierarchy:
    controllers: str  # as in /proc/self/cgroup: "cpu,cpuacct", "name=systemd", or empty for cgroup v2
    folder: Path

    @property
    def mount_point(self) -> Path:
        return ROOT / self.controllers.removeprefix("name=")


def plan(root: Path = ROOT, membership: Path = Path("/proc/self/cgroup")) -> list[Hierarchy]:
    """Choose the folders, so that they can be recorded before they exist."""
    name = PREFIX + secrets.token_hex(6)
    if (root / "cgroup.controllers").exists():
        enabled = (root / "cgroup.subtree_control").read_text().split()
        if missing := [f"+{controller}" for controller in NEEDED_CONTROLLERS if controller not in enabled]:
            raise OSError(f"{root}/cgroup.subtree_control needs {' '.join(missing)}")
        # Version 2 gives no controllers to the children of a cgroup that has processes, as the caller's has.
        return [Hierarchy("", root / name)]
    hierarchies = []
    for line in membership.read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        top = root / controllers.removeprefix("name=")
        if controllers and top.is_dir():
            # Under the caller's cgroup, so that its limits hold. A container has that cgroup mounted as the top.
            parent = top / own.lstrip("/")
            hierarchies.append(Hierarchy(controllers, (parent if parent.is_dir() else top) / name))
    if not hierarchies:
        raise OSError(f"no cgroups are mounted in {root}")
    return hierarchies


def join(hierarchies: Sequence[Hierarchy]) -> None:
    """Make the folders, and move this process into them."""
    for hierarchy in hierarchies:
        hierarchy.folder.mkdir()
        if "cpuset" in hierarchy.controllers:  # a new version 1 cpuset is empty, and takes no process
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (hierarchy.folder / setting).write_text((hierarchy.folder.parent / setting).read_text())
        (hierarchy.folder / "cgroup.procs").write_text("0")


def delegate() -> None:
    """Inside the cgroup namespace, on version 2: leave the root empty, so that pods can have its controllers."""
    (ROOT / "node").mkdir()
    (ROOT / "node/cgroup.procs").write_text("0")
    available = (ROOT / "cgroup.controllers").read_text().split()
    (ROOT / "cgroup.subtree_control").write_text(" ".join(f"+{controller}" for controller in available))


def remove(folders: Sequence[Path]) -> None:
    """Remove the folders and their children, waiting for killed processes to leave them."""
    deadline = time.monotonic() + REMOVE_SECONDS
    for top in folders:
        while top.exists():
            try:
                for folder, _, _ in os.walk(top, topdown=False):
                    Path(folder).rmdir()
            except OSError as error:
                if error.errno not in (errno.EBUSY, errno.ENOENT, errno.ENODEV) or time.monotonic() > deadline:
                    raise CommandError(f"cannot remove the cgroup {top}: {error}") from error
                time.sleep(0.05)
