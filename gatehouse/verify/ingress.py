"""Checks a controller's routes and ports: by using each, and against the objects in the cluster."""

import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from constructs_lib.core.declared import ROUTE_LABELS
from gatehouse.errors import CommandError
from gatehouse.verify import probes
from gatehouse.verify.live import Address, LiveCluster, Object
from gatehouse.verify.records import ATTEMPTS, WILDCARD_PROBE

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
    def __init__(self, declared: Mapping[str, Any], live: LiveCluster, host: str | None) -> None:
        """`host` is where the user said to reach it. The cluster then need not be readable."""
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
            # An app's own 404 or silence looks like that of a route or port that leads nowhere.
            ingresses, serving = self._ingresses(), self._serving()
            for route, result in routes:
                result.differences.extend(_route_differences(route, ingresses))
            for result in results:
                if result.service not in serving and not result.differences:
                    result.differences.append(f"Service {result.service} is missing, or has no ready pod")
            results.extend(self._leftovers(ingresses))
        except CommandError:
            if self._host is None:
                raise
            for result in results:
                result.answers.append("objects not read")
        return results

    def _route(self, route: Mapping[str, Any]) -> EdgeResult:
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

    def _port(self, port: Mapping[str, Any]) -> EdgeResult:
        result = EdgeResult(self._name, f"{port['port']}/{port['protocol']}", port["service"])
        if at := self._address(result, port["port"], port["protocol"]):
            self._pending.append(
                (result, partial(probes.query if port["dns"] else probes.connect, at, port["protocol"]))
            )
        return result

    def _address(self, result: EdgeResult, port: int, protocol: str) -> Address | None:
        if self._host is not None:
            return Address(self._host, port)
        at = self._live.address(self._declared["namespace"], self._declared["name"], port, protocol)
        if at is None:
            result.differences.append(f"the cluster has no Service {self._name} with port {port}/{protocol}; deploy it")
        return at

    def _ingresses(self) -> dict[tuple[str, str], Object]:
        """Those that the controller serves, by namespace and name."""
        name = self._declared["class"]
        if not any(item["metadata"]["name"] == name for item in self._live.every("ingressclass")):
            return {}
        ours = (item for item in self._live.every("ingress") if item["spec"].get("ingressClassName") == name)
        return {(item["metadata"]["namespace"], item["metadata"]["name"]): item for item in ours}

    def _serving(self) -> set[str]:
        """The Services that have somewhere to send traffic."""
        slices = [
            item["metadata"]
            for item in self._live.every("endpointslice")
            if any(endpoint.get("conditions", {}).get("ready", True) for endpoint in item.get("endpoints") or ())
        ]
        external = [item["metadata"] for item in self._live.every("service") if "externalName" in item["spec"]]
        return {
            *(f"{meta['namespace']}/{meta.get('labels', {}).get('kubernetes.io/service-name')}" for meta in slices),
            *(f"{meta['namespace']}/{meta['name']}" for meta in external),
        }

    def _leftovers(self, ingresses: Mapping[tuple[str, str], Object]) -> Iterator[EdgeResult]:
        routes = {(route["namespace"], route["ingress"]) for route in self._declared["routes"]}
        for key, item in ingresses.items():
            if key not in routes and ROUTE_LABELS.items() <= item["metadata"].get("labels", {}).items():
                for host, path, service in _paths(item):
                    yield EdgeResult(self._name, host + path, f"{key[0]}/{service}", differences=[_LEFT_OVER])
        ports = {(80, "TCP"), (443, "TCP"), *((port["port"], port["protocol"]) for port in self._declared["ports"])}
        found = self._live.find("service", self._declared["namespace"], self._declared["name"])
        for port in found.get("spec", {}).get("ports", []):
            if (port["port"], port["protocol"]) not in ports:
                yield EdgeResult(self._name, f"{port['port']}/{port['protocol']}", "", differences=[_LEFT_OVER])


def _with_retries(probe: Callable[[], str]) -> tuple[bool, str]:
    """Just after a deploy, a node may not have learnt of a new Service yet."""
    for attempt in range(ATTEMPTS):
        time.sleep(attempt / 2)
        try:
            return True, probe()
        except probes.ProbeError as error:
            reason = str(error)
    return False, reason


def _paths(ingress: Object) -> list[tuple[str, str, str]]:
    return [
        (rule.get("host", ""), entry.get("path", ""), entry["backend"].get("service", {}).get("name", ""))
        for rule in ingress["spec"].get("rules", [])
        for entry in rule.get("http", {}).get("paths", [])
    ]


def _route_differences(route: Mapping[str, Any], ingresses: Mapping[tuple[str, str], Object]) -> Iterator[str]:
    name = f"{route['namespace']}/{route['ingress']}"
    if (found := ingresses.get((route["namespace"], route["ingress"]))) is None:
        yield f"the controller has no Ingress {name}; deploy it"
    elif (paths := _paths(found)) != [(route["host"], route["path"], route["service"])]:
        sent = ", ".join(f"{host}{path} to {service}" for host, path, service in paths)
        yield f"the Ingress {name} sends {sent or 'nothing'}"
