"""Checks a controller's routes and ports: by using each, and against the objects in the cluster."""

import ssl
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from constructs_lib.contract import DeclaredIngress, DeclaredPort, DeclaredRoute
from gatehouse.errors import CommandError
from gatehouse.verify import probes
from gatehouse.verify.asking import ATTEMPTS
from gatehouse.verify.live import Address, LiveCluster
from gatehouse.verify.objects import ControllerObjects
from gatehouse.verify.records import WILDCARD_PROBE

_LEFT_OVER = "the cluster still has it, but the code no longer does; deploy every stack"


@dataclass
class EdgeResult:
    controller: str
    what: str
    service: str
    answers: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)
    example: list[str] | None = None
    """A command to try by hand."""


class LiveController:
    def __init__(self, declared: DeclaredIngress, live: LiveCluster, host: str | None) -> None:
        """`host` is the address from --server. With it, the check works even if the cluster cannot be read."""
        self._declared, self._live, self._host = declared, live, host
        self._name = f"{declared['namespace']}/{declared['name']}"
        self._pending: list[tuple[EdgeResult, Callable[[], str]]] = []
        self._trust: dict[tuple[str, str | None], ssl.SSLContext] = {}

    def check(self) -> list[EdgeResult]:
        routes = [(route, self._route(route)) for route in self._declared["routes"]]
        ports = [(port, self._port(port)) for port in self._declared["ports"]]
        results = [result for _, result in routes + ports]
        with ThreadPoolExecutor(8) as pool:
            outcomes = pool.map(_with_retries, (probe for _, probe in self._pending))
            for (result, _), (passed, text) in zip(self._pending, outcomes, strict=True):
                (result.answers if passed else result.differences).append(text)
        try:
            # A 404 or silence may come from the app or from a broken route. Only the objects can tell which.
            objects = ControllerObjects(self._declared, self._live)
            for route, result in routes:
                result.differences.extend(objects.route_differences(route, not_found="http 404" in result.answers))
            for port, result in ports:
                result.differences.extend(objects.port_differences(port))
            results += [EdgeResult(self._name, *left, differences=[_LEFT_OVER]) for left in objects.leftovers()]
        except CommandError:
            if self._host is None:
                raise
            for result in results:
                result.answers.append("objects not read")
        return results

    def _route(self, route: DeclaredRoute) -> EdgeResult:
        result = EdgeResult(self._name, route["host"] + route["path"], f"{route['namespace']}/{route['service']}")
        host, path = route["host"].replace("*", WILDCARD_PROBE.decode()), route["path"]
        if at := self._address(result, 80, "TCP"):
            self._pending.append((result, partial(probes.request, at, host, path, redirect=route["redirect"])))
            result.example = ["curl", "--connect-to", f"::{at}", f"http://{host}{path}"]
        if route["tls"] and (at := self._address(result, 443, "TCP")):
            source = namespace, secret = route["tls"]["namespace"], route["tls"]["secret"]
            if source not in self._trust:
                self._trust[source] = probes.trusting(self._live.certificates(namespace, secret) if secret else "")
            self._pending.append((result, partial(probes.request, at, host, path, tls=self._trust[source])))
        return result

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
        wanted = self._declared["namespace"], self._declared["name"], port, protocol
        if (at := self._live.address(*wanted)) is None:
            result.differences.append(self._live.why_unreachable(*wanted))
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
