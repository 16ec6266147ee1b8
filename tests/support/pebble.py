"""Pebble, Let's Encrypt's ACME server for tests, from Debian's package."""

import json

import httpx

from tests.support.certificates import write_certificate
from tests.support.programs import from_debian

PORT, MANAGEMENT_PORT = 14000, 15000


class Pebble:
    """It listens at `address`, and looks every name up at the validating `resolver`."""

    def __init__(self, folder, address, resolver):
        folder = folder / "pebble"
        folder.mkdir()
        files = write_certificate(folder, host=address)
        self.folder, self.trust, self.url = folder, files["tls.crt"], f"https://{address}:{PORT}/dir"
        settings = {
            "listenAddress": f"{address}:{PORT}",
            "managementListenAddress": f"{address}:{MANAGEMENT_PORT}",
            "certificate": files["tls.crt"],
            "privateKey": files["tls.key"],
            "httpPort": 80,
            "tlsPort": 443,
        }
        (folder / "pebble.json").write_text(json.dumps({"pebble": settings}))
        env, libraries, program = from_debian("pebble", "usr/bin/pebble")
        steady = ["PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0", "PEBBLE_AUTHZREUSE=0"]
        self.command = [env, libraries, *steady, program, "-config", folder / "pebble.json", "-dnsserver", resolver]

    def root(self, address):
        """Writes the authority that it made at its start into a file. `address` reaches its management port."""
        with httpx.Client(verify=False, trust_env=False) as client:
            (self.folder / "root.pem").write_text(client.get(f"https://{address}/roots/0").raise_for_status().text)
        return self.folder / "root.pem"
