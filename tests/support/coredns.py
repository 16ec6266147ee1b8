"""The real CoreDNS as a process of the test, in a network namespace of its own or on loopback."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

import pytest

from constructs_lib.contract import ACME_ZONE, COMPANION, COREDNS_FOLDER, EMPTY_ZONE, KEY_FOLDER, RELAY_PORT
from constructs_lib.dns.server.config import SIGNED_FOLDER, key_name
from gatehouse.project import declared_stack
from gatehouse.tools import Tools
from gatehouse.verify.live import Address
from gatehouse.verify.records import ExpectedZone
from tests.support.live import ask
from tests.support.programs import program
from tests.support.project import released, run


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


def binary():
    path = program("coredns") or Tools.find().node_conda / "bin/coredns"
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this needs the node's programs")
    return path


@cache
def version():
    return tuple(map(int, re.search(r"CoreDNS-([\d.]+)", run(binary(), "-version").stdout)[1].split(".")))


def free_port():
    """A loopback port that is free for both TCP and UDP."""
    for _ in range(100):
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp, suppress(OSError):
            tcp.bind(("127.0.0.1", 0))
            udp.bind(tcp.getsockname())
            return tcp.getsockname()[1]
    raise AssertionError("no port is free")


@contextmanager
def running(command, log, port, origins, env=None):
    """Runs a DNS server, from when it has the SOA record of each origin until the block ends.

    With no origin, any reply will do.
    """
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env={**os.environ, **(env or {})})
    try:
        deadline, waiting = time.monotonic() + 30, list(origins) or ["."]
        while waiting:
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)
            with suppress(OSError):
                while waiting and (ask(port, waiting[-1], "SOA", tcp=True, timeout=20).answer or not origins):
                    waiting.pop()
        yield port
    finally:
        process.kill()
        process.wait()


@contextmanager
def serving(stack, folder, name="dns", keys=(), upstream=None, env=None, challenges=None):
    """Serves what was synthesized for a CoreDns in the namespace `dns`, and yields its loopback port.

    Only the paths and the ports change. The plugins that open other ports are left out, and so are secondaries that
    are not on loopback. It forwards to the loopback port `upstream`, and without that to nothing. `challenges`
    is the address of its challenge server.
    """
    files, port = released(stack, f"release_dns_{name}")[f"ConfigMap/{name}"]["data"], free_port()
    folder = folder / f"coredns-{port}"
    folder.mkdir()
    text = re.sub(r"(?m)^    (health [^}]*\}|(ready|prometheus) .*)\n", "", files["Corefile"])
    text = re.sub(r"    transfer \{\n(?! +to( \*| 127\.0\.0\.1:\d+)+\n)[^}]*\}\n", "", text)
    text = text.removeprefix(f"{EMPTY_ZONE}:1054 {{ }}\n")
    text = re.sub(r"(?m)^(\S+):1053 \{$", rf"\1:{port} {{\n    bind 127.0.0.1", text)
    text = re.sub(r"(?m)^    sign .*", rf"\g<0>\n        directory {SIGNED_FOLDER}", text)
    text = re.sub(r"(?m)^    (forward .*[^{\n]|loop)\n", "", text)
    if challenges:
        text = re.sub(rf"(?m)^{ACME_ZONE}\.\S+:{port} {{\n", rf"\g<0>    forward . {challenges}\n", text)
    inner = next(each for each in iter(free_port, None) if each != port)
    text = text.replace(":1053 {", f":{port} {{").replace(f":{RELAY_PORT} {{", f":{inner} {{")
    if upstream:
        text = text.replace("    cache ", f"    forward . 127.0.0.1:{upstream}\n    cache ")
    text = re.sub("|".join([KEY_FOLDER, COREDNS_FOLDER, SIGNED_FOLDER]), str(folder), text)
    for file, content in {**files, "Corefile": text}.items():
        (folder / file).write_text(re.sub(r"(?m)^(.* SOA \S+ \S+) «\d+»", r"\1 1", content))
    for key in keys:
        (folder / f"{key_name(key)}.key").write_text(f"{key.record}\n")
        (folder / f"{key_name(key)}.private").write_text(key.private_file.read_text())
    origins = [file.removesuffix(".zone") for file in files if file.endswith(".zone")]
    with ExitStack() as processes:
        if COMPANION in files:
            companion = subprocess.Popen([sys.executable, "-I", folder / COMPANION, folder / "Corefile", "0"])
            processes.callback(lambda: (companion.kill(), companion.wait()))
        yield processes.enter_context(
            running([binary(), "-conf", folder / "Corefile"], folder / "log", port, origins, env)
        )


def verified(project, port, name="dns"):
    """What `gatehouse verify` finds at that port over UDP, by origin."""
    (server,) = (each for each in declared_stack(project.stack_folder()).declared["dns"] if each["name"] == name)
    origins = [zone["origin"] for zone in server["zones"]]
    at = Address("127.0.0.1", port)
    return {zone["origin"]: ExpectedZone(zone, origins).check(at, "UDP", "") for zone in server["zones"]}
