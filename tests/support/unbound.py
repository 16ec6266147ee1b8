"""Unbound, in the cluster's network or on loopback: a secondary and a validator that share no code with CoreDNS."""

from gatehouse.cluster import NODE_IP, control
from gatehouse.cluster.state import State
from tests.support.coredns import free_port, running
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


def _on_loopback(folder, port, settings, origins, cache_seconds=0):
    own = f'    directory: "{folder}"\n    do-not-query-localhost: no\n    outgoing-interface: 127.0.0.1\n'
    own += "    do-not-query-address: 192.0.2.0/24\n    trust-anchor-signaling: no\n"
    own += f"    cache-max-ttl: {cache_seconds}\n    cache-max-negative-ttl: {cache_seconds}\n"
    config = folder / f"unbound-{port}.conf"
    config.write_text(CONFIG.format(address="127.0.0.1", port=port) + own + settings)
    command = [*from_debian("unbound", "usr/sbin/unbound"), "-d", "-c", config]
    return running(command, config.with_suffix(".log"), port, origins)


def local_validator(folder, server, keys, children=None, cache_seconds=0):
    """A context with the port of a validator that trusts `keys`, and asks only the loopback port `server`.

    `children` has the loopback port of each zone that is served elsewhere. With no cache, the server gets each
    question as it is.
    """
    settings = f"    qname-minimisation: no\n    aggressive-nsec: {'yes' if cache_seconds else 'no'}\n"
    settings += "".join(f'    trust-anchor: "{key.ds}"\n' for key in keys)
    for origin, port in (dict.fromkeys([".", *(key.origin for key in keys)], server) | (children or {})).items():
        settings += f'stub-zone:\n    name: "{origin}"\n    stub-addr: 127.0.0.1@{port}\n'
    return _on_loopback(folder, free_port(), settings, [keys[0].origin], cache_seconds)


def local_secondary(folder, port, origins, primary):
    """A context in which the loopback `port` serves what it has transferred from the loopback port `primary`."""
    settings = "    access-control: 127.0.0.0/8 refuse_non_local\n"  # so that it resolves nothing
    zone = "auth-zone:\n    name: {}\n    primary: 127.0.0.1@{}\n    for-upstream: no\n"
    settings += "".join(zone.format(origin, primary) for origin in origins)
    return _on_loopback(folder, port, settings, origins)
