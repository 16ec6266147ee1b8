"""The registry mirror that containerd asks for every image. It runs on the host, and listens on the node's loopback.

It never sends a layer. It puts the image into containerd from outside, and answers with the manifest, whose content
containerd then finds that it has.
"""

import hmac
import re
import socket
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

from constructs_lib.checks.errors import ConfigError
from constructs_lib.kube.image import Image
from gatehouse.cluster import images
from gatehouse.cluster.constants import MIRROR_HEADER
from gatehouse.cluster.sources import Sources
from gatehouse.cluster.state import State
from gatehouse.cluster.store import Manifest, Store, stored_name
from gatehouse.errors import CommandError
from gatehouse.tools import Tools

IDLE_SECONDS = 5
_MANIFEST = re.compile(r"/v2/(?P<path>.+)/manifests/(?P<version>[^/]+)")


def serve(state: State, listener: socket.socket) -> None:
    """Takes one request at a time, as the kubelet pulls one image at a time."""

    class Handler(BaseHTTPRequestHandler):
        timeout = IDLE_SECONDS

        def do_GET(self) -> None:
            try:
                # A pod on the node's network can reach this port, and must not get a way out by it.
                if not hmac.compare_digest(self.headers.get(MIRROR_HEADER, "").encode(), state.mirror_key.read_bytes()):
                    raise CommandError("this mirror serves only containerd")
                manifest = _provided(state, _asked_for(self.path))
            except (CommandError, ConfigError, OSError) as error:
                # The pod's event quotes the status line, and nothing else.
                self.send_error(HTTPStatus.FORBIDDEN, " ".join(str(error).split()).encode("ascii", "replace").decode())
                return
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", manifest.media_type)
            self.send_header("Content-Length", str(len(manifest.content)))
            self.send_header("Docker-Content-Digest", manifest.digest)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(manifest.content)

        do_HEAD = do_GET

    server = HTTPServer(listener.getsockname(), Handler, bind_and_activate=False)
    server.socket = listener
    server.serve_forever()


def _asked_for(target: str) -> Image:
    url = urlsplit(target)
    asked, registries = _MANIFEST.fullmatch(url.path), parse_qs(url.query).get("ns")
    if not (asked and registries):
        raise CommandError("the node lacks a part of this image; load it again with `gatehouse cluster load`")
    return Image.parse(f"{registries[0]}/{asked['path']}{'@' if ':' in asked['version'] else ':'}{asked['version']}")


def _provided(state: State, image: Image) -> Manifest:
    store, sources, name = Store(state, Tools.find()), Sources.read(state), stored_name(image)
    if found := store.manifest(name):
        return found
    if program := sources.program(image.name):
        if image.digest:
            raise CommandError(f"the program {program.name} cannot stand in for a digest; name the image by its tag")
        store.add_local([images.program_image(name, program)])
    elif sources.pull:
        store.pull(image, sources.network)
    if found := store.manifest(name):
        return found
    raise CommandError("the embedded cluster lacks it; run `gatehouse cluster load`, or `gatehouse cluster up --pull`")
