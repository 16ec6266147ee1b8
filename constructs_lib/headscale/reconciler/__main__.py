"""Watches the resources, and runs a round when they change and at intervals."""

import argparse
import logging
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import api_key
from .approvals import Approvals
from .headscale import Headscale
from .kube import Kube
from .ledger import Ledger
from .names import PROBE_PORT
from .resources import View
from .shut_out import Ban, log_out
from .users import Round
from .web import Endpoint, Failure, without_keys

LOOK_SECONDS = 2.0
ROUND_SECONDS = 30.0  # each call costs headscale a bcrypt check
STUCK_SECONDS = 1800


class Controller:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._kube = options, Kube()
        self._namespaces = options.namespaces.split(",")
        self._watched: tuple[Headscale, list[Ban]] | None = None
        self._approvals = Approvals(self._kube, self._namespaces)
        self.ready = False
        self.last_seen = time.monotonic()

    def run(self) -> None:
        version, due, pause = None, 0.0, 0.0
        while True:
            self.last_seen = time.monotonic()
            try:
                view = View.of(self._kube, self._namespaces)
                if view.version != version or time.monotonic() >= due:
                    pause = min(ROUND_SECONDS, pause * 2 if view.version == version else LOOK_SECONDS)
                    version, due = view.version, time.monotonic() + pause
                    if self._round(view):
                        due, pause = time.monotonic() + ROUND_SECONDS, LOOK_SECONDS
                elif self._watched:
                    server, bans = self._watched
                    if log_out(server, bans, server.every("node", "nodes")):
                        due = 0.0  # the round puts a new user into the ledger
                self._approvals.report()
            except Failure as failure:
                logging.warning("%s", failure)
            except Exception:
                logging.exception("the round failed")
            time.sleep(LOOK_SECONDS)

    def _round(self, view: View) -> bool:
        for namespace, failure in view.unreadable.items():
            logging.warning("cannot read %s; is it there, and is the CRD installed? %s", namespace, failure)
        try:
            ledger, endpoint = Ledger(self._kube, self._options.home), Endpoint("Headscale", self._options.server)
            server, key = api_key.sign_in(self._kube, self._options.home, endpoint, ledger, self._first_key)
            self._approvals.server = server
            work = Round(self._kube, server, ledger, self._namespaces)
        except Failure as failure:
            for resource in view.resources:
                with suppress(Failure):
                    resource.report(self._kube, False, failure.reason, str(failure))
            raise
        try:
            settled = work.run(view, key)
        finally:
            bans = [work.bans[resource.id] for resource in view.resources if resource.watches_logins]
            self._watched = (server, bans) if bans else None
        self.ready |= len(view.unreadable) < len(self._namespaces)
        return settled

    def _first_key(self) -> str:
        if self._options.first_key_file:
            return api_key.from_file(self._options.first_key_file)
        return api_key.from_container(self._kube, self._options.first_key_from)


def serve_probes(controller: Controller) -> None:
    """A status and nothing else: the controller has no metrics."""

    class Probe(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            alive = time.monotonic() - controller.last_seen < STUCK_SECONDS
            self.send_response_only(
                {"/alive": 200 if alive else 503, "/ready": 200 if controller.ready else 503}.get(self.path, 404)
            )
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET

    threading.Thread(target=Server(("", PROBE_PORT), Probe).serve_forever, daemon=True).start()


class _WithoutKeys(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return without_keys(super().format(record))


def main() -> None:
    parser = argparse.ArgumentParser()
    for flag in ("--server", "--home", "--namespaces"):
        parser.add_argument(flag, required=True)
    first_key = parser.add_mutually_exclusive_group(required=True)
    first_key.add_argument("--first-key-from", metavar="NAMESPACE/POD/CONTAINER")
    first_key.add_argument("--first-key-file")
    handler = logging.StreamHandler()
    handler.setFormatter(_WithoutKeys("%(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # a container's first process has no default for it
    controller = Controller(parser.parse_args())
    serve_probes(controller)
    controller.run()


if __name__ == "__main__":
    main()
