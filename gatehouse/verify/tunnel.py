"""Carries TCP connections to a pod through the API server, with `kubectl port-forward`."""

import re
import selectors
import socket
import threading
from contextlib import suppress
from pathlib import Path

from gatehouse.errors import CommandError
from gatehouse.verify.kubectl import Kubectl, StartError

LOOPBACK = "127.0.0.1"
_CHUNK = 65536


class Tunnel:
    """A local port that leads to one port of a pod.

    kubectl gives up when the pod resets a connection, as a server may after it refuses a client. So the local port is
    this class's own, and kubectl is started again behind it.
    """

    def __init__(self, kubeconfig: Path, context: str, namespace: str, pod: str, port: int) -> None:
        self._cluster, self._pod = (kubeconfig, context), f"{namespace}/{pod}"
        self._arguments = ["port-forward", f"--address={LOOPBACK}", f"--namespace={namespace}", f"pod/{pod}"]
        self._arguments.append(f":{port}")
        self._lock = threading.Lock()
        self._kubectl = self._start()
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _start(self) -> Kubectl:
        try:
            return Kubectl(*self._cluster, lambda _: self._arguments)
        except StartError as error:
            raise CommandError(
                f"cannot reach the pod {self._pod} through the API server, for which the role must be able to "
                f"create pods/portforward: {error}"
            ) from None

    def _connect(self) -> socket.socket:
        with self._lock:
            # It logs the failure before it closes that connection, and exits a little later.
            if not self._kubectl.running or "an error occurred forwarding" in self._kubectl.log:
                self._kubectl.close()
                self._kubectl = self._start()
            port = int(re.findall(r":(\d+) ->", self._kubectl.first_line)[0])
        return socket.create_connection((LOOPBACK, port))

    def _accept(self) -> None:
        while True:
            threading.Thread(target=self._carry, args=(self._listener.accept()[0],), daemon=True).start()

    def _carry(self, client: socket.socket) -> None:
        """A failure closes the client's connection, which the check that made it reports."""
        with client, suppress(OSError, CommandError), self._connect() as pod, selectors.DefaultSelector() as waiting:
            for source, target in ((client, pod), (pod, client)):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                waiting.register(source, selectors.EVENT_READ, (source, target))
            while waiting.get_map():
                for source, target in (key.data for key, _ in waiting.select()):
                    if data := source.recv(_CHUNK):
                        target.sendall(data)
                    else:
                        waiting.unregister(source)
                        target.shutdown(socket.SHUT_WR)


_OPEN: dict[tuple[Path, str, str, str, int], Tunnel] = {}
_OPENING = threading.Lock()


def tunnel_to(kubeconfig: Path, context: str, namespace: str, pod: str, port: int) -> Tunnel:
    """Returns the one tunnel that all checks of that port share."""
    key = kubeconfig, context, namespace, pod, port
    with _OPENING:
        if key not in _OPEN:
            _OPEN[key] = Tunnel(*key)
        return _OPEN[key]
