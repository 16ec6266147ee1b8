"""Answers the probes of a router's pod, and logs why it is not ready. With --leave, it hands the routes over."""

import argparse
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from constructs_lib.headscale.reconciler.kube import ACCOUNT, Kube, core_path
from constructs_lib.headscale.reconciler.web import without_keys
from constructs_lib.headscale.routers.monitor import names
from constructs_lib.headscale.routers.monitor.client import Client
from constructs_lib.headscale.routers.monitor.judging import Monitor
from constructs_lib.headscale.routers.monitor.relay import Relay


def serve_probes(monitor: Monitor, address: str) -> None:
    """It listens on the pod's address alone, because Tailscale leads the tailnet to the pod's loopback."""

    class Probe(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            passes = {"/started": monitor.may_start, "/ready": not monitor.fault, "/alive": not monitor.needs_restart}
            self.send_response_only(200 if passes.get(self.path) else 503)
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address else socket.AF_INET

    threading.Thread(target=Server((address, names.PORT), Probe).serve_forever, daemon=True).start()


def watch(client: Client) -> None:
    env, kube = os.environ, Kube()
    path = core_path((ACCOUNT / "namespace").read_text(), "secrets", env["STATE"])
    relay = Relay(env["RELAY"], Path(names.CERTIFICATE)) if "RELAY" in env else None
    monitor = Monitor(client, env["SERVER"], env["ROUTES"].split(","), relay, lambda: kube.request("GET", path))
    serve_probes(monitor, env["POD_IP"])
    said = None
    while True:
        monitor.look()
        if (line := names.NOT_READY + monitor.fault if monitor.fault else names.READY) != said:
            print(without_keys(" ".join(line.split())), flush=True)
            said = line
        time.sleep(1 if monitor.fault else 2)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--leave", action="store_true")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # a container's first process has no default for it
    client = Client(Path(names.SOCKET))
    if parser.parse_args().leave:
        with suppress(OSError):
            client.withdraw_routes()
    else:
        watch(client)


if __name__ == "__main__":
    main()
