"""Where clients reach a Service, and whether this machine can do the same."""

import socket
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from typing import Any, NamedTuple

Object = dict[str, Any]

CONNECT_SECONDS = 3
MAX_PORTS_TRIED = 4


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Forwarded(Address):
    """A local port that leads to one pod through the API server. It ends with this process."""


def port_of(service: Object, port: int, protocol: str) -> Object | None:
    return next((p for p in service["spec"].get("ports", ()) if (p["port"], p["protocol"]) == (port, protocol)), None)


def outermost_address(service: Object, port: int, protocol: str, nodes: Callable[[], list[Object]]) -> Address | None:
    """Returns the address that clients use: the load balancer, or else a node port, or else the cluster IP."""
    if (entry := port_of(service, port, protocol)) is None:
        return None
    for balancer in service.get("status", {}).get("loadBalancer", {}).get("ingress", []):
        if host := balancer.get("ip") or balancer.get("hostname"):  # an entry may have only the errors of its ports
            return Address(host, port)
    if service["spec"].get("type") == "LoadBalancer":
        return None
    if "nodePort" in entry:
        ready = [
            node["status"]
            for node in nodes()
            if any((c["type"], c["status"]) == ("Ready", "True") for c in node["status"].get("conditions", []))
        ]
        for kind in ("ExternalIP", "InternalIP"):
            for found in (a["address"] for status in ready for a in status["addresses"] if a["type"] == kind):
                return Address(found, entry["nodePort"])
    return Address(service["spec"]["clusterIP"], port)


def why_out_of_reach(service: Object, nodes: Callable[[], list[Object]]) -> str | None:
    """Says why this machine seems to have no way to a Service. None if it has one, or if silence would be an outage.

    A refused connection shows that there is a way. A load balancer that is open to the world is always asked itself.
    """
    ports = [each["port"] for each in service["spec"].get("ports", ()) if each["protocol"] == "TCP"]
    addresses = [at for port in ports[:MAX_PORTS_TRIED] if (at := outermost_address(service, port, "TCP", nodes))]
    if not addresses or _is_open_to_the_world(service, addresses[0]):
        return None
    with ThreadPoolExecutor(len(addresses)) as pool:
        return None if any(pool.map(_responds, addresses)) else f"this machine gets no answer from {addresses[0]}"


def _is_open_to_the_world(service: Object, at: Address) -> bool:
    ranges = service["spec"].get("loadBalancerSourceRanges") or ["0.0.0.0/0"]
    if service["spec"].get("type") != "LoadBalancer" or not any(each.strip().endswith("/0") for each in ranges):
        return False
    try:
        return any(ip_address(str(each[4][0])).is_global for each in socket.getaddrinfo(*at))
    except OSError:
        return True  # clients cannot resolve its name either


def _responds(at: Address) -> bool:
    try:
        socket.create_connection(at, CONNECT_SECONDS).close()
    except OSError as error:
        return isinstance(error, ConnectionError)
    return True


def ready_pod(slices: Iterable[Object], port: Object) -> tuple[str, int] | None:
    """Returns a pod to which a Service sends the connections of `port`, and the pod's own port."""
    found = (
        (endpoint["targetRef"]["name"], target["port"])
        for each in slices
        for target in each.get("ports") or ()
        if (target.get("name", ""), target["protocol"]) == (port.get("name", ""), port["protocol"])
        for endpoint in each.get("endpoints") or ()
        if endpoint.get("conditions", {}).get("ready", True) and endpoint.get("targetRef", {}).get("kind") == "Pod"
    )
    return min(found, default=None)
