"""Finds where a stack's Services can be reached from this machine."""

import base64
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from constructs_lib.checks.errors import ConfigError
from constructs_lib.kube.cluster_reader import ClusterReader
from gatehouse.cluster import EmbeddedCluster
from gatehouse.errors import CommandError
from gatehouse.project import DeclaredStack

Object = dict[str, Any]


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class LiveCluster:
    def __init__(self, stack: DeclaredStack) -> None:
        self._stack = stack
        self._read: dict[tuple[str, ...], Object] = {}
        embedded = EmbeddedCluster.find()
        self.embedded = embedded if embedded.kubeconfig.resolve() == stack.kubeconfig else None

    def address(self, namespace: str, name: str, port: int, protocol: str) -> Address | None:
        """Returns where to reach a Service's port, or None if there is no such port or its load balancer is pending."""
        service = self.find("service", namespace, name)
        found = outermost_address(service, port, protocol, lambda: self._get("nodes")["items"]) if service else None
        if found and self.embedded:
            return Address("127.0.0.1", self.embedded.forward(*found))
        return found

    def why_unreachable(self, namespace: str, name: str, port: int, protocol: str) -> str:
        """Says why `address` returned None."""
        if not (service := self.find("service", namespace, name)):
            return f"the cluster has no Service {namespace}/{name}"
        if _port_of(service, port, protocol) is None:
            return f"the Service {namespace}/{name} has no port {port}/{protocol}"
        return f"the load balancer of the Service {namespace}/{name} has no address yet"

    def find(self, kind: str, namespace: str, name: str) -> Object:
        """Returns an object, or an empty dict if it does not exist."""
        return self._get(kind, name, "--namespace", namespace, "--ignore-not-found")

    def every(self, kind: str) -> list[Object]:
        return list(self._get(kind, "--all-namespaces")["items"])

    def certificates(self, namespace: str, secret: str) -> str:
        """The public part of a TLS Secret, as PEM. Empty if it cannot be read."""
        template = r"--output=jsonpath={.data.tls\.crt} {.data.ca\.crt}"
        try:
            parts = self._kubectl("secret", secret, "--namespace", namespace, template).split()
        except CommandError:
            return ""
        return "\n".join(base64.b64decode(part).decode("ascii", errors="ignore") for part in parts)

    def _get(self, *arguments: str) -> Object:
        if arguments not in self._read:
            self._read[arguments] = json.loads(self._kubectl("--output=json", *arguments) or "{}")
        return self._read[arguments]

    def release(self, namespace: str, name: str) -> Object | None:
        with self.reader() as cluster:
            return cluster.release(namespace, name)

    def objects(self, namespace: str, wanted: Sequence[Object]) -> list[Object]:
        with self.reader() as cluster:
            return cluster.objects(namespace, wanted)

    def helm(self, *arguments: str) -> str:
        with self.reader() as cluster:
            return cluster.helm(*arguments)

    def _kubectl(self, *arguments: str) -> str:
        with self.reader() as cluster:
            return cluster.get(*arguments)

    @contextmanager
    def reader(self) -> Iterator[ClusterReader]:
        if self._stack.kubeconfig is None:
            raise CommandError(f"{self._stack.id}: only Terraform knows its cluster; name the server with --server")
        if self.embedded and not self.embedded.running:
            raise CommandError("the embedded cluster is not running; run `make deploy`")
        try:
            yield ClusterReader(self._stack.kubeconfig, self._stack.context)
        except ConfigError as error:
            raise CommandError(f"{self._stack.id}: {error}") from None


def _port_of(service: Object, port: int, protocol: str) -> Object | None:
    return next((p for p in service["spec"].get("ports", ()) if (p["port"], p["protocol"]) == (port, protocol)), None)


def outermost_address(service: Object, port: int, protocol: str, nodes: Callable[[], list[Object]]) -> Address | None:
    """Returns the address that clients use: the load balancer, or else a node port, or else the cluster IP."""
    if (entry := _port_of(service, port, protocol)) is None:
        return None
    for balancer in service.get("status", {}).get("loadBalancer", {}).get("ingress", []):
        return Address(balancer.get("ip") or balancer["hostname"], port)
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
