"""Starts and ends a cluster's supervisor, from outside."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from gatehouse.cluster import cgroups
from gatehouse.cluster.state import State, read_json
from gatehouse.errors import CommandError
from gatehouse.tools import Tools

READY = "ready"
REFUSED = "refused: "
STOP_SECONDS = 60
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class IsolationRefused(Exception):
    """The host does not allow the namespaces, mounts or cgroups that a node needs."""


def is_alive(state: State) -> bool:
    """Whether any of the cluster's programs still runs."""
    try:
        with state.alive_lock.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (FileNotFoundError, NotADirectoryError):
        pass
    return False


def launch(state: State, tools: Tools, *, isolated: bool) -> None:
    """Start a detached supervisor, and return when it takes requests."""
    state.processes.unlink(missing_ok=True)
    log = state.log("supervisor")
    log.parent.mkdir(exist_ok=True)
    # Nothing else is inherited: proxy settings and ETCD_* variables would change what the programs do.
    environment = {
        "PATH": f"{tools.node_system}:{tools.node_conda / 'bin'}:{SYSTEM_PATH}",
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)]),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUTF8": "1",
        # These two, and the slow heartbeat of etcd, halve the processor time that an idle cluster takes.
        "GOMAXPROCS": "1",
        "GOGC": "300",
        "GATEHOUSE_TOOLS": str(tools.root),
        "HOME": str(state.folder),
        "ETCD_UNSUPPORTED_ARCH": "arm64",  # etcd 3.4 starts on Arm only with this, and ignores it elsewhere
    }
    if "LD_LIBRARY_PATH" in os.environ:  # some Python builds cannot start without it
        environment["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
    with state.alive_lock.open("wb") as lock, log.open("wb") as errors:
        fcntl.flock(lock, fcntl.LOCK_EX)
        mode = "isolated" if isolated else "plain"
        answer = subprocess.run(
            [sys.executable, "-m", "gatehouse.cluster.launcher", state.directory, mode, str(lock.fileno())],
            cwd=state.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            pass_fds=[lock.fileno()],
            start_new_session=True,
            encoding="utf-8",
        ).stdout.strip()
    if answer.startswith(REFUSED):
        raise IsolationRefused(answer.removeprefix(REFUSED))
    if answer != READY:
        raise CommandError(f"the cluster's supervisor did not start:\n{log.read_text(errors='replace')}")


def stop(state: State) -> None:
    """End every process of the cluster and remove its cgroups. etcd survives a kill, so all get SIGKILL."""
    deadline = time.monotonic() + STOP_SECONDS
    # While the lock is held the process group exists, so its id cannot have been given to anything else.
    while is_alive(state):
        if time.monotonic() > deadline:
            raise CommandError(f"processes of the cluster still hold {state.alive_lock} after {STOP_SECONDS} s")
        if group := read_json(state.processes).get("group"):
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
        time.sleep(0.05)
    cgroups.remove([Path(folder) for folder in read_json(state.cgroups).get("folders", [])])
    state.cgroups.unlink(missing_ok=True)
    state.processes.unlink(missing_ok=True)
