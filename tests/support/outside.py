"""A network namespace that is wired to an embedded cluster's node, as another machine would be.

Traffic that starts on the node keeps its address even where a real client's would not, so it shows nothing about that.
"""

import itertools
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil

from gatehouse.cluster import NODE_IP, linux
from gatehouse.cluster.state import State
from gatehouse.tools import Tools
from tests.support.project import run

_NUMBERS = itertools.count()


class Outside:
    """It has each of `addresses`, and reaches only the node. It ends when its threads and sockets do.

    With `routed`, the node is also its way to the addresses of Services and pods.
    """

    def __init__(self, embedded, addresses, routed=True):
        home, busybox = str(State(embedded.directory).folder), Tools.find().node_system / "busybox"
        node = next(
            process.pid
            for process in psutil.process_iter(["name", "environ"])
            if process.info["name"] == "kubelet" and (process.info["environ"] or {}).get("HOME") == home
        )
        self._first = ThreadPoolExecutor(1)
        self._first.submit(linux.unshare, linux.CLONE_NEWNET).result()
        link = f"outside{next(_NUMBERS)}"
        here = ["link add out0 type veth", f"link set veth0 name {link} netns {node}", "link set out0 up"]
        here += [*(f"address add {address}/32 dev out0" for address in addresses), f"route add {NODE_IP}/32 dev out0"]
        here += ["link set lo up", *[f"route add default via {NODE_IP}"] * routed]
        for command in here:
            self.call(run, busybox, "ip", *command.split())
        for command in (f"link set {link} up", *(f"route add {address}/32 dev {link}" for address in addresses)):
            run(busybox, "nsenter", "-t", node, "-n", busybox, "ip", *command.split())

    def call(self, function, *arguments, **keywords):
        """A namespace belongs to a thread, and to the threads and processes that it starts."""
        return self._first.submit(function, *arguments, **keywords).result()

    def connect(self, source, port):
        return self.call(socket.create_connection, (NODE_IP, port), 5, (source, 0))

    def close(self):
        self._first.shutdown()


def request(source, port, url, method="GET", *, trust=None, certificate=None, headers=None, timeout=10, **options):
    """One request from the address `source` to a node port, on a new connection. Run it in an Outside."""
    url, context = httpx.URL(url), ssl.create_default_context(cafile=trust) if trust else False
    if certificate:
        context.load_cert_chain(*certificate)
    with httpx.Client(transport=httpx.HTTPTransport(verify=context, local_address=source), timeout=timeout) as client:
        return client.request(
            method,
            url.copy_with(host=NODE_IP, port=port),
            headers={"Host": url.netloc.decode(), **(headers or {})},
            extensions={"sni_hostname": url.host},
            **options,
        )
