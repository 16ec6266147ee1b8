"""One TCP or UDP port of the edge."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from constructs_lib.checks.arguments import short_hash
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import DeclaredPort, stream_name
from constructs_lib.ingress.backend import Backend
from constructs_lib.ingress.settings import HTTP_PORT, HTTPS_PORT
from constructs_lib.kube.refs import ServicePort


@dataclass(frozen=True, kw_only=True)
class Stream:
    port: int
    node_port: int | None
    backend: Backend

    @property
    def protocol(self) -> str:
        return self.backend.port.protocol

    @property
    def name(self) -> str:
        return stream_name(self.port, self.protocol)

    @property
    def target(self) -> str:
        return f"{self.backend}:{self.backend.port.port}"

    @property
    def declared(self) -> DeclaredPort:
        return {
            "name": self.name,
            "port": self.port,
            "protocol": self.protocol,
            "node_port": self.node_port,
            "service": str(self.backend),
            "service_port": None if is_token(self.target) else self.backend.port.port,
        }

    @property
    def service_port(self) -> ServicePort:
        return ServicePort(self.port, self.backend.port.protocol, self.name)


def container_name(base: str, streams: Sequence[Stream]) -> str:
    """Helm patches a container's ports by number, and loses one where a number has two protocols.

    It patches containers by name. So while a number is there twice, the name follows the ports, and the container is
    replaced whole.
    """
    numbers = Counter([HTTP_PORT, HTTPS_PORT, *(stream.port for stream in streams)])
    if max(numbers.values()) == 1:
        return base
    return f"{base}-{short_hash(' '.join(stream.name for stream in streams))[:6]}"
