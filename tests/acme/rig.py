"""What was synthesized, served on loopback addresses by the real CoreDNS and Knot, with Unbound and Pebble beside it.

The servers have the port 53, so that the resolver finds them by the zone's own delegation.
"""

import base64
import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack, suppress

import dns.message
import dns.query
import dns.tsig
import dns.update
import pytest

from constructs_lib import contract
from constructs_lib.acme.knot import RUN_FOLDER
from constructs_lib.acme.programs import start
from tests.support import coredns, unbound
from tests.support.pebble import PORT, Pebble
from tests.support.programs import from_debian
from tests.support.project import released, run

_NETWORK = f"127.{os.getpid() >> 8 & 63 | 64}.{os.getpid() & 255}"
PRIMARY, SECONDARY, KNOT, RESOLVER, AUTHORITY = (f"{_NETWORK}.{number}" for number in range(1, 6))
KEY = base64.b64encode(bytes(range(32))).decode()


def ask(address, name, kind, **options):
    return dns.query.tcp(dns.message.make_query(name, kind, want_dnssec=True), address, 10, **options)


def update(zone, name, kind, value, *, key=KEY, at=KNOT, port=53):
    """Returns the code of the answer to an RFC 2136 update."""
    keyring = key and dns.tsig.Key(start.KEY_NAME, key)
    message = dns.update.UpdateMessage(zone, keyring=keyring)
    message.add(name, 60, kind, value)
    try:
        return dns.rcode.to_text(dns.query.udp(message, at, 5, port).rcode())
    except (dns.tsig.PeerBadSignature, dns.tsig.PeerBadKey):
        return "NOTAUTH"
    except dns.exception.FormError:  # Knot does not sign its refusal for a zone that it lacks
        return "UNSIGNED"


class Rig(ExitStack):
    def __init__(self, stack, folder, keys=()):
        if os.geteuid():
            (pytest.fail if os.environ.get("CI") else pytest.skip)("the port 53 needs root")
        super().__init__()
        self._stack, self._folder, self._keys = stack, folder, keys
        (name,) = (each for each in stack["resource"]["helm_release"] if "_acme-dns-" in each)
        objects = released(stack, name).items()
        (self._knot_files,) = (each["data"] for key, each in objects if key.startswith("ConfigMap/"))

    def _run(self, name, command, address, is_up):
        log = self._folder / f"{name}.log"
        with log.open("w") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output)
        self.callback(process.wait)
        self.callback(process.kill)
        deadline = time.monotonic() + 60
        while True:
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
            with suppress(OSError, EOFError):
                if is_up(address):
                    return process

    def _serve(self, name, command, address, origin="example.test"):
        return self._run(name, command, address, lambda at: ask(at, origin, "SOA").answer)

    def knot(self, challenges=()):
        """Starts it as its pod does, with the files that the pod's first container writes."""
        folder = self._folder / f"knot-{len(challenges)}"
        folder.mkdir()
        files = start.files(json.loads(self._knot_files[contract.KNOT_SETTINGS]), KEY, KNOT, challenges)
        files[start.OWN_CONFIG] = files[start.OWN_CONFIG].replace(f"0.0.0.0@{start.PORT}", f"{KNOT}@53")
        files["knot.conf"] = self._knot_files[contract.KNOT_CONFIG].replace(RUN_FOLDER, str(folder))
        for name, text in files.items():
            (folder / name).write_text(text)
        command = [*from_debian("knot", "usr/sbin/knotd"), "--config", folder / "knot.conf"]
        return self._serve("knot", command, KNOT, "_challenges.example.test")

    def primary(self):
        """Returns CoreDNS's own port. A second CoreDNS stands for the Service in front of it."""
        self._port = self.enter_context(coredns.serving(self._stack, self._folder, keys=self._keys, challenges=KNOT))
        front = self._folder / "front"
        front.write_text(f".:53 {{\n bind {PRIMARY}\n forward . 127.0.0.1:{self._port}\n}}\n")
        self._serve("front", [coredns.binary(), "-conf", front], PRIMARY)
        return self._port

    def _unbound(self, name, address, settings):
        config = self._folder / f"{name}.conf"
        own = f'    directory: "{self._folder}"\n    do-not-query-localhost: no\n    outgoing-interface: {address}\n'
        config.write_text(unbound.CONFIG.format(address=address, port=53) + own + settings)
        self._serve(name, [*from_debian("unbound", "usr/sbin/unbound"), "-d", "-c", config], address)

    def secondary(self):
        zone = f"auth-zone:\n    name: example.test\n    primary: 127.0.0.1@{self._port}\n    for-upstream: no\n"
        self._unbound("secondary", SECONDARY, f'{zone}stub-zone:\n    name: "."\n    stub-addr: {PRIMARY}\n')

    def resolver(self, server):
        """It starts each look-up at `server`, and validates if the zone has keys."""
        trust = "".join(f'    trust-anchor: "{key.ds}"\n' for key in self._keys)
        stubs = "".join(f'stub-zone:\n    name: "{zone}"\n    stub-addr: {server}\n' for zone in (".", "example.test"))
        self._unbound("resolver", RESOLVER, f"    trust-anchor-signaling: no\n{trust}{stubs}")

    def issue(self, solver, hosts):
        """Has lego get a certificate from Pebble, with the settings of cert-manager's solver. Returns its file."""
        pebble = Pebble(self._folder, AUTHORITY, f"{RESOLVER}:53")
        self._run("pebble", pebble.command, AUTHORITY, lambda at: not socket.create_connection((at, PORT)).close())
        env = {
            "LEGO_CA_CERTIFICATES": pebble.trust,
            "RFC2136_NAMESERVER": KNOT,
            "RFC2136_TSIG_KEY": solver["tsigKeyName"],
            "RFC2136_TSIG_ALGORITHM": solver["tsigAlgorithm"].lower().replace("hmac", "hmac-") + ".",
            "RFC2136_TSIG_SECRET": KEY,
            "RFC2136_SEQUENCE_INTERVAL": "0",
            "RFC2136_POLLING_INTERVAL": "0",
            "NO_PROXY": "*",
        }
        account = ["--server", pebble.url, "--email", "ops@example.test", "--accept-tos", "--path", self._folder]
        proving = ["--dns", "rfc2136", "--dns.resolvers", RESOLVER, "--dns.disable-cp"]
        names = (f"--domains={host}" for host in hosts)
        run(*from_debian("lego", "usr/bin/lego"), *account, *proving, *names, "run", env=env)
        return self._folder / "certificates" / f"{hosts[0]}.crt"
