"""Finds where a stack's Services can be reached from this machine."""

import json
import shutil
import subprocess
from collections.abc import Callable
from typing import Any, NamedTuple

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
        embedded = EmbeddedCluster.find()
        self.embedded = embedded if embedded.kubeconfig.resolve() == stack.kubeconfig else None

    def address(self, namespace: str, name: str, port: int, protocol: str) -> Address | None:
        """Where a port of a Service is reached, or None if the cluster has no such Service or port."""
        service = self._get("service", name, "--namespace", namespace, "--ignore-not-found")
        found = outermost_address(service, port, protocol, lambda: self._get("nodes")["items"]) if service else None
        if found and self.embedded:
            return Address("127.0.0.1", self.embedded.forward(*found))
        return found

    def _get(self, *arguments: str) -> Object:
        if self._stack.kubeconfig is None:
            raise CommandError(f"{self._stack.id}: only Terraform knows its cluster; name the server with --server")
        if self.embedded and not self.embedded.running:
            raise CommandError("the embedded cluster is not running; run `make deploy`")
        if (kubectl := shutil.which("kubectl")) is None:
            raise CommandError("kubectl is not on PATH; install it, run `. .tools/activate`, or use --server")
        cluster = [f"--kubeconfig={self._stack.kubeconfig}", f"--context={self._stack.context}"]
        command = [kubectl, *cluster, "--request-timeout=20s", "get", "--output=json", *arguments]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", stdin=subprocess.DEVNULL)
        if result.returncode:
            reason = (result.stderr.strip().splitlines() or ["kubectl failed"])[-1]
            raise CommandError(f"{self._stack.id}: cannot read the cluster {self._stack.context!r}: {reason}")
        return dict(json.loads(result.stdout or "{}"))


def outermost_address(service: Object, port: int, protocol: str, nodes: Callable[[], list[Object]]) -> Address | None:
    """The way in that is nearest to a client's: the load balancer, else a node port, else the cluster IP."""
    entry = next((p for p in service["spec"]["ports"] if (p["port"], p["protocol"]) == (port, protocol)), None)
    if entry is None:
        return None
    for balancer in service.get("status", {}).get("loadBalancer", {}).get("ingress", []):
        return Address(balancer.get("ip") or balancer["hostname"], port)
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
