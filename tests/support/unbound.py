"""Unbound in the embedded cluster's network: a secondary and a validator that share no code with CoreDNS."""

import re

from filelock import FileLock

from gatehouse.cluster import NODE_IP, control
from gatehouse.cluster.state import State
from gatehouse.tools import Tools, system
from tests.support.project import run

CONFIG = """
server:
    interface: {address}@{port}
    access-control: 0.0.0.0/0 allow
    username: ""
    chroot: ""
    pidfile: ""
    use-syslog: no
    do-ip6: no
    local-zone: "test." nodefault
    cache-max-ttl: 0
    cache-max-negative-ttl: 0
    val-log-level: 2
"""


def _unpacked():
    cache, folder = Tools.find().cache / "apt-unbound", Tools.find().root / "unbound"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "done").exists():
            folder.mkdir(exist_ok=True)
            system.unpack(["unbound"], cache, folder)
            plan = run(
                "apt-get", "-c", cache / "apt.conf", "--simulate", "--no-install-recommends", "install", "unbound"
            )
            if libraries := re.findall(r"(?m)^Inst (lib\S+)", plan.stdout):
                system.unpack(libraries, cache, folder)
            (folder / "done").touch()
    return folder


def start(live, folder, port, settings):
    """Runs it on the node's `port` until the cluster ends, and returns a loopback port that reaches it."""
    programs, config = _unpacked(), folder / f"unbound-{port}.conf"
    config.write_text(CONFIG.format(address=NODE_IP, port=port) + f'    directory: "{folder}"\n' + settings)
    libraries = ":".join(map(str, [*programs.glob("usr/lib/*-linux-*"), *programs.glob("lib/*-linux-*")]))
    command = ["/usr/bin/env", f"LD_LIBRARY_PATH={libraries}", programs / "usr/sbin/unbound", "-d", "-c", config]
    control.run(State(live.embedded.directory), control.Program(f"unbound-{port}", command))
    return live.embedded.forward(NODE_IP, port)


def validator(live, folder, port, origin, server, ds):
    settings = f'    trust-anchor: "{ds}"\nstub-zone:\n    name: {origin}\n    stub-addr: {server}\n'
    return start(live, folder, port, settings)


def secondary(live, folder, port, origins, primary):
    zone = "auth-zone:\n    name: {}\n    primary: {}\n    allow-notify: 10.0.0.0/8\n    for-upstream: no\n"
    return start(live, folder, port, "".join(zone.format(origin, primary) for origin in origins))
