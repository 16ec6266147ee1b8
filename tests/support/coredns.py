"""The real CoreDNS as a process of the test, in a network namespace of its own."""

import os
import subprocess
import time

import pytest

from gatehouse.tools import Tools
from tests.support.programs import program


def exits_at_start(corefile, env=None, wait=0):
    """Its last words if it does, and else nothing. `wait` is for an exit that comes after its banner."""
    tools = Tools.find()
    if not (tools.node_conda / "bin/coredns").exists() or os.geteuid():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this needs the node's programs, and root")
    script = '"$0" ip link set lo up && exec "$1" -conf "$2"'
    programs = [tools.node_system / "busybox", program("coredns") or tools.node_conda / "bin/coredns", corefile]
    log = corefile.with_name("coredns.log")
    with log.open("w") as output:
        process = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", script, *programs],
            stdout=output,
            stderr=output,
            env={**os.environ, **(env or {})},
        )
    try:
        deadline = time.monotonic() + 30
        while process.poll() is None and "CoreDNS-" not in log.read_text():
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)
        process.wait(wait)
        return log.read_text() or "exited"
    except subprocess.TimeoutExpired:
        return ""
    finally:
        process.kill()
        process.wait()
