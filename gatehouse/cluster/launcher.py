"""The program behind `daemon.launch`. It leaves these processes, in a process group of their own:

    keeper          stays on the host, and tidies up when the supervisor ends for any reason
      supervisor    runs the cluster's programs; with a node, it is PID 1 of the cluster's namespaces
      mirror        with a node, stays on the host's network and gets the images that containerd asks for

It answers with one line on standard output, then closes it.
"""

import asyncio
import os
import select
import signal
import socket
import subprocess
import sys
import traceback
from pathlib import Path
from typing import NoReturn

from gatehouse.cluster import cgroups, isolation, linux
from gatehouse.cluster.constants import LOOPBACK, MIRROR_PORT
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
    on_host, on_node = socket.socketpair()  # carries the mirror's listener out of the node's network
    if supervisor := os.fork():
        on_node.close()
        if isolated and not os.fork():
            _mirror(state, on_host)
        _keep(state, supervisor, hierarchies)
        return
    if isolated:
        try:
            isolation.enter(state, hierarchies)
            with socket.create_server((LOOPBACK, MIRROR_PORT)) as listener:
                socket.send_fds(on_node, [b"\0"], [listener.fileno()])
        except (OSError, subprocess.CalledProcessError) as error:
            _answer(f"{REFUSED}{error}")
            return
    asyncio.run(Supervisor(state, lock).serve(on_ready=lambda: _answer(READY)))


def _keep(state: State, supervisor: int, hierarchies: list[cgroups.Hierarchy]) -> None:
    try:
        write_json(state.processes, {"group": os.getpgrp(), "supervisor": supervisor})
        _answer("")
        while os.wait()[0] != supervisor:  # PID 1 of a namespace ends only once the mirror has been collected
            pass
        cgroups.remove([hierarchy.folder for hierarchy in hierarchies])
    finally:
        # With no PID namespace, nothing else ends the programs of a dead supervisor.
        os.killpg(os.getpgrp(), signal.SIGKILL)


def _mirror(state: State, from_node: socket.socket) -> NoReturn:
    try:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        for descriptor in socket.recv_fds(from_node, 1, 1)[1]:
            select.select([descriptor], [], [])  # most clusters never need the rest
            from gatehouse.cluster import mirror

            mirror.serve(state, socket.socket(fileno=descriptor))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


def _answer(line: str) -> None:
    print(line, flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())


if __name__ == "__main__":
    main(State(Path(sys.argv[1])), sys.argv[2] == "isolated", int(sys.argv[3]))
