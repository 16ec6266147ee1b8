"""An app that answers with the request that it got. It runs in a pod, so it uses only the standard library.

Usage: echo.py NAME=PORT... A name that starts with "tls-" serves HTTPS, with the files in /tls.
"""

import contextlib
import json
import signal
import socket
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        size, path = self.read_body(), self.path.partition("?")[0]
        if path.endswith("/events"):
            self.events()
            return
        if path.endswith("/slow"):
            time.sleep(2)
        status, headers = 401 if path.endswith("/own-login") else 200, {"X-Powered-By": "echo"}
        if path == "/auth":  # as oauth2-proxy answers
            signed_in = "session=good" in self.headers.get("Cookie", "")
            asked = "{X-Forwarded-Method} {X-Forwarded-Proto}://{X-Forwarded-Host}{X-Forwarded-Uri}"
            status, headers = (
                (202, {"X-User": "ada", "X-Asked": asked.format_map(self.headers)}) if signed_in else (401, {})
            )
        seen = {"app": self.server.name, "pod": socket.gethostname(), "path": self.path, "size": size}
        body = json.dumps({**seen, "headers": {name.lower(): text for name, text in self.headers.items()}}).encode()
        self.begin(status, {**headers, "Content-Length": len(body)})
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_POST = do_PUT = do_OPTIONS = answer

    def begin(self, status, headers):
        self.send_response(status)
        for name, text in headers.items():
            self.send_header(name, text)
        self.end_headers()

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            length = int(self.headers.get("Content-Length", 0))
            return sum(len(self.rfile.read(min(2**20, length - done))) for done in range(0, length, 2**20))
        size = 0
        while length := int(self.rfile.readline(), 16):
            size += len(self.rfile.read(length + 2)) - 2
        self.rfile.readline()
        return size

    def events(self):
        """A stream that lasts longer than any client waits for its first event."""
        self.begin(200, {"Content-Type": "text/event-stream", "Connection": "close"})
        with contextlib.suppress(OSError):
            for number in range(600):
                self.wfile.write(f"data: {number}\n\n".encode())
                time.sleep(0.1)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def server_bind(self):  # the usual one looks its own name up
        self.socket.bind(self.server_address)

    def handle_error(self, *_):
        pass


def serve(name, port, address=""):
    server = Server((address, port), Handler)
    server.name = name.removeprefix("tls-")
    if name != server.name:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("/tls/tls.crt", "/tls/tls.key")
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    for argument in sys.argv[1:]:
        serve(argument.partition("=")[0], int(argument.partition("=")[2]))
    signal.pause()
