"""A machine with the real Tailscale client. Its one route leads to the node's address, so it can call nobody else."""

import json
import subprocess

from gatehouse.cluster import NODE_IP
from gatehouse.tools import Tools
from tests.support.live import eventually
from tests.support.outside import Outside
from tests.support.programs import program
from tests.support.project import run

# The client rewrites /etc/resolv.conf, and leaves a backup beside it.
_PRIVATE = 'mount --bind "$0" /etc && mount -t tmpfs tmpfs /run && exec "$@"'
_QUIET = {"TS_NO_LOGS_NO_SUPPORT": "true", "TS_DISABLE_PORTMAPPER": "true", "TS_DISABLE_UPNP": "true"}


class Laptop:
    """It has `address`, asks the edge's port 53 for names, and trusts the embedded cluster's certificate."""

    def __init__(self, embedded, folder, address):
        self.name, self.log = folder.name, folder / "tailscaled.log"
        (folder / "etc").mkdir(parents=True)
        (folder / "etc/resolv.conf").write_text(f"nameserver {NODE_IP}\noptions timeout:2 attempts:1\n")
        self._busybox = Tools.find().node_system / "busybox"
        self._outside = Outside(embedded, [address], routed=False)
        env = {
            **_QUIET,
            "PATH": f"{Tools.find().node_system}:/usr/sbin:/usr/bin:/sbin:/bin",
            "SSL_CERT_FILE": str(embedded.tls_files["tls.crt"]),
            "TS_LOGS_DIR": str(folder),
        }
        daemon = [program("tailscaled"), f"--statedir={folder / 'state'}"]
        command = ["unshare", "--mount", "sh", "-c", _PRIVATE, folder / "etc", *daemon]
        with self.log.open("w") as log:
            self._daemon = self._outside.call(subprocess.Popen, command, env=env, stdout=log, stderr=log)
        eventually(lambda: "Switching ipn state" in self.log.read_text())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._daemon.kill()
        self._daemon.wait()
        self._outside.close()

    def run(self, *command, **options):
        return run("nsenter", "--target", self._daemon.pid, "--mount", "--net", *command, **options)

    def tailscale(self, *arguments, **options):
        return self.run(program("tailscale"), *arguments, **options)

    def join(self, url, key, *options, expect=0):
        flags = [f"--login-server={url}", f"--authkey={key}", f"--hostname={self.name}", "--netfilter-mode=off"]
        return self.tailscale("up", *flags, "--accept-routes", "--timeout=60s", *options, expect=expect)

    @property
    def status(self):
        return json.loads(self.tailscale("status", "--json").stdout)

    def resolves(self, name):
        """The name's IPv4 addresses, from whichever resolver the machine uses now."""
        lines = self.run(self._busybox, "nslookup", "-type=A", f"{name}.", expect=None).stdout.partition("\n\n")[2]
        return sorted(line.split()[-1] for line in lines.splitlines() if line.startswith("Address"))

    def fetch(self, address, host="", seconds=3):
        """The page at an address with an optional port, or None."""
        wget = [self._busybox, "wget", "-qO-", "-Y", "off", "--header", f"Host: {host or address}"]
        done = self.run(self._busybox, "timeout", seconds, *wget, f"http://{address}/", expect=None)
        return None if done.returncode else done.stdout
