"""The program behind `daemon.launch`. It leaves two processes, in a process group of their own:

    keeper          stays on the host, and tidies up when the supervisor ends for any reason
      supervisor    runs the cluster's programs; with a node, it is PID 1 of the cluster's namespaces

It answers with one line on standard output, then closes it.
"""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

from gatehouse.cluster import cgroups, isolation, linux
from gatehouse.cluster.daemon import READY, REFUSED
from gatehouse.cluster.state import State, write_json
from gatehouse.cluster.supervisor import Supervisor


def main(state: State, isolated: bool, lock: int) -> None:
    write_json(state.processes, {"group": os.getpgrp()})
    if os.fork():
        os._exit(0)
    hierarchies: list[cgroups.Hierarchy] = []
    if isolated:
        try:
            linux.unshare(linux.CLONE_NEWPID)  # applies to children only
            hierarchies = cgroups.plan()
        except OSError as error:
            _answer(f"{REFUSED}{error}")
            return
        write_json(state.cgroups, {"folders": [str(hierarchy.folder) for hierarchy in hierarchies]})
    if supervisor := os.fork():
        _keep(state, supervisor, hierarchies)
        return
    if isolated:
        try:
            isolation.enter(state, hierarchies)
        except (OSError, subprocess.CalledProcessError) as error:
            _answer(f"{REFUSED}{error}")
            return
    asyncio.run(Supervisor(state, lock).serve(on_ready=lambda: _answer(READY)))


def _keep(state: State, supervisor: int, hierarchies: list[cgroups.Hierarchy]) -> None:
    try:
        write_json(state.processes, {"group": os.getpgrp(), "supervisor": supervisor})
        _answer("")
        os.waitpid(supervisor, 0)
        cgroups.remove([hierarchy.folder for hierarchy in hierarchies])
    finally:
        # With no PID namespace, nothing else ends the programs of a dead supervisor.
        os.killpg(os.getpgrp(), signal.SIGKILL)


def _answer(line: str) -> None:
    print(line, flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())


if __name__ == "__main__":
    main(State(Path(sys.argv[1])), sys.argv[2] == "isolated", int(sys.argv[3]))
