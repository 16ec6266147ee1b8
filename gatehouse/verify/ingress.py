"""Checks a controller's routes and ports: by using each, and against the objects in the cluster."""

import ssl
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from constructs_lib.contract import DeclaredIngress, DeclaredPort, DeclaredRoute
from constructs_lib.kube.certificates import Certificate, described
from gatehouse.errors import CommandError
from gatehouse.review.judge import printable
from gatehouse.verify import probes
from gatehouse.verify.asking import ATTEMPTS
from gatehouse.verify.live import Address, LiveCluster, Object
from gatehouse.verify.objects import ControllerObjects
from gatehouse.verify.records import WILDCARD_PROBE

_LEFT_OVER = "the cluster still has it, but the code no longer does"


@dataclass
class EdgeResult:
    controller: str
    what: str
    service: str
    answers: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)
    example: list[str] | None = None
    """A command to try by hand."""
    certificate: Certificate | None = None
    """The one that was served."""
    tls_secret: str = ""


class LiveController:
    def __init__(
        self,
        declared: DeclaredIngress,
        live: LiveCluster,
        host: str | None,
        files: Mapping[tuple[str, str, str], Certificate],
    ) -> None:
        """`host` is the address from --server. With it, the check works even if the cluster cannot be read.

        `files` has the certificates of the declared Secrets, as `certificate_files` returns them.
        """
        self.declared, self.live, self._host, self._files = declared, live, host, files
        self.objects: ControllerObjects | None = None
        """Set by `check`, if the cluster can be read."""
        self._name = f"{declared['namespace']}/{declared['name']}"
        self._pending: list[tuple[EdgeResult, Callable[[], str]]] = []
        self._trust: dict[tuple[str, str | None], ssl.SSLContext] = {}

    def check(self) -> list[EdgeResult]:
        routes = [(route, self._route(route)) for route in self.declared["routes"]]
        ports = [(port, self._port(port)) for port in self.declared["ports"]]
        results = [result for _, result in routes + ports]
        with ThreadPoolExecutor(8) as pool:
            outcomes = pool.map(_with_retries, (probe for _, probe in self._pending))
            for (result, _), (passed, text) in zip(self._pending, outcomes, strict=True):
                (result.answers if passed else result.differences).append(text)
        try:
            # A 404 or silence may come from the app or from a broken route. Only the objects can tell which.
            objects = ControllerObjects(self.declared, self.live)
            for route, result in routes:
                result.differences.extend(objects.route_differences(route, not_found="http 404" in result.answers))
            for port, result in ports:
                result.differences.extend(objects.port_differences(port))
            self.objects = objects
        except CommandError:
            if self._host is None:
                raise
            for result in results:
                result.answers.append("objects not read")
        return results

    def leftovers(self, copies: Collection[str], how_to_remove: Callable[[Object], str]) -> Iterator[EdgeResult]:
        for what, service, ingress in self.objects.leftovers(copies) if self.objects else ():
            advice = how_to_remove(ingress) if ingress else f"deploy the stack {self.live.stack.id}"
            yield EdgeResult(self._name, printable(what), service, differences=[f"{_LEFT_OVER}; {advice}"])

    def _route(self, route: DeclaredRoute) -> EdgeResult:
        result = EdgeResult(self._name, route["host"] + route["path"], f"{route['namespace']}/{route['service']}")
        host, path = route["host"].replace("*", WILDCARD_PROBE.decode()), route["path"]
        if at := self._address(result, 80, "TCP"):
            self._pending.append((result, partial(probes.request, at, host, path, redirect=route["redirect"])))
            result.example = ["curl", "--connect-to", f"::{at}", f"http://{host}{path}"]
        if route["tls"] and (at := self._address(result, 443, "TCP")):
            source = namespace, secret = route["tls"]["namespace"], route["tls"]["secret"]
            if source not in self._trust:
                self._trust[source] = probes.trusting(self.live.certificates(namespace, secret) if secret else "")
            result.tls_secret = f"{namespace}/{secret}" if secret else ""
            file = self._files.get((self.live.stack.context, namespace, secret or ""))
            self._pending.append((result, partial(self._secure, result, at, host, path, self._trust[source], file)))
        return result

    def _secure(
        self, result: EdgeResult, at: Address, host: str, path: str, trust: ssl.SSLContext, file: Certificate | None
    ) -> str:
        served: list[bytes] = []
        answer = probes.request(at, host, path, tls=trust, on_certificate=served.append)
        result.certificate = certificate = Certificate.from_der(served[0])
        # A controller picks by name among all its certificates, so another declared one that covers the host may win.
        if file and certificate and certificate not in self._files.values():
            raise probes.ProbeError(
                f"the served certificate is {described([certificate])}, "
                f"but the file of the Secret {result.tls_secret} has one that is {described([file])}"
            )
        return answer

    def _port(self, port: DeclaredPort) -> EdgeResult:
        result = EdgeResult(self._name, f"{port['port']}/{port['protocol']}", port["service"])
        if at := self._address(result, port["port"], port["protocol"]):
            self._pending.append(
                (result, partial(probes.query if port["service_port"] == 53 else probes.connect, at, port["protocol"]))
            )
        return result

    def _address(self, result: EdgeResult, port: int, protocol: str) -> Address | None:
        if self._host is not None:
            return Address(self._host, port)
        wanted = self.declared["namespace"], self.declared["name"], port, protocol
        if (at := self.live.address(*wanted)) is None:
            result.differences.append(self.live.why_unreachable(*wanted))
        return at


def _with_retries(probe: Callable[[], str]) -> tuple[bool, str]:
    """Runs a probe with retries, because just after a deploy a node may not know a new Service yet."""
    for attempt in range(ATTEMPTS):
        time.sleep(attempt / 2)
        try:
            return True, probe()
        except probes.ProbeError as error:
            reason = str(error)
    return False, reason
