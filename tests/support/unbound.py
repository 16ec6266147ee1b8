"""Unbound in the embedded cluster's network: a secondary and a validator that share no code with CoreDNS."""

from gatehouse.cluster import NODE_IP, control
from gatehouse.cluster.state import State
from tests.support.programs import from_debian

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


def start(live, folder, port, settings):
    """Runs it on the node's `port` until the cluster ends, and returns a loopback port that reaches it."""
    config = folder / f"unbound-{port}.conf"
    config.write_text(CONFIG.format(address=NODE_IP, port=port) + f'    directory: "{folder}"\n' + settings)
    command = [*from_debian("unbound", "usr/sbin/unbound"), "-d", "-c", config]
    control.run(State(live.embedded.directory), control.Program(f"unbound-{port}", command))
    return live.embedded.forward(NODE_IP, port)


def validator(live, folder, port, origin, server, ds):
    settings = f'    trust-anchor: "{ds}"\nstub-zone:\n    name: {origin}\n    stub-addr: {server}\n'
    return start(live, folder, port, settings)


def secondary(live, folder, port, origins, primary):
    zone = "auth-zone:\n    name: {}\n    primary: {}\n    allow-notify: 10.0.0.0/8\n    for-upstream: no\n"
    return start(live, folder, port, "".join(zone.format(origin, primary) for origin in origins))
