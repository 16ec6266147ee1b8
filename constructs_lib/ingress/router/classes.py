"""Tells this pod's Traefik that the controller's IngressClass is one of Traefik's.

Traefik serves only classes whose `controller` has its own value, and a Traefik with no `ingressClass` option, such as
that of k3s, serves all of those. So the class in the cluster has another value, and our Traefik asks this server in
place of the API server. It answers for IngressClasses, and redirects every other request to the API server.
"""

import json
import os
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

from constructs_lib.routing import traefik

_VERSION = "networking.k8s.io/v1"
_CLASSES = f"/apis/{_VERSION}/ingressclasses"
_WATCH_SECONDS = 300  # Traefik then asks again


def serve(class_name: str, port: int) -> ThreadingHTTPServer:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    api_server = f"https://{f'[{host}]' if ':' in host else host}:{os.environ['KUBERNETES_SERVICE_PORT']}"
    unchanging = {"resourceVersion": "1"}
    kind = {"apiVersion": _VERSION, "kind": "IngressClass"}
    item = {**kind, "metadata": {"name": class_name, **unchanging}, "spec": {"controller": traefik.STOCK_CONTROLLER}}
    end = {**kind, "metadata": {**unchanging, "annotations": {"k8s.io/initial-events-end": "true"}}}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            query = parse_qs(url.query)
            if url.path != _CLASSES:
                self._redirect()
            elif "watch" not in query:
                self._send({**kind, "kind": "IngressClassList", "metadata": unchanging, "items": [item]})
            else:
                initial = [{"type": "ADDED", "object": item}, {"type": "BOOKMARK", "object": end}]
                self._send(*(initial if query.get("sendInitialEvents") == ["true"] else ()))
                time.sleep(_WATCH_SECONDS)

        def do_PUT(self) -> None:
            """Traefik writes the status of an Ingress. Closing with its body unread would reset the connection."""
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self._redirect()

        def _redirect(self) -> None:
            self.send_response(HTTPStatus.TEMPORARY_REDIRECT)
            self.send_header("Location", api_server + self.path)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def _send(self, *bodies: object) -> None:
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write("".join(f"{json.dumps(body)}\n" for body in bodies).encode())

        def handle(self) -> None:
            with suppress(ConnectionError):  # Traefik has stopped
                super().handle()

        def log_message(self, format: str, *args: Any) -> None:
            pass

    server = _Server(("127.0.0.1", port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


class _Server(ThreadingHTTPServer):
    request_queue_size = 64  # Traefik starts all its watches at once

    def server_bind(self) -> None:
        """The inherited one also looks up the host's name, which waits for a cluster DNS that may be down."""
        TCPServer.server_bind(self)
