"""Reads a stack's cluster, and finds where its Services can be reached from this machine."""

import base64
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from constructs_lib.checks.errors import ConfigError
from constructs_lib.kube.cluster_reader import ClusterReader
from gatehouse.cluster import EmbeddedCluster
from gatehouse.credentials import kubeconfig_of
from gatehouse.errors import CommandError
from gatehouse.project import DeclaredStack
from gatehouse.verify.api import Api, api_of
from gatehouse.verify.defaults import Via
from gatehouse.verify.reach import Address as Address
from gatehouse.verify.reach import Forwarded, port_of, ready_pod, why_out_of_reach
from gatehouse.verify.reach import outermost_address as outermost_address
from gatehouse.verify.releases import Revision, revisions
from gatehouse.verify.tunnel import LOOPBACK, tunnel_to

Object = dict[str, Any]

_RETRY_SECONDS = 10
_KINDS = {
    **{kind.lower(): ("v1", kind) for kind in ("ConfigMap", "Namespace", "Node", "Secret", "Service")},
    **{kind.lower(): ("networking.k8s.io/v1", kind) for kind in ("Ingress", "IngressClass")},
    "endpointslice": ("discovery.k8s.io/v1", "EndpointSlice"),
}


class LiveCluster:
    def __init__(self, stack: DeclaredStack, via: Via = Via.auto) -> None:
        self.stack, self._via = stack, via
        self._detours: dict[str, str | None] = {}
        self._choosing = threading.Lock()
        self._found: dict[tuple[str, str, str], Object] = {}
        self._listed: dict[str, list[Object]] = {}
        self._failure, self._retry_at = "", 0.0
        embedded = EmbeddedCluster.find()
        self.embedded = embedded if embedded.kubeconfig.resolve() == stack.kubeconfig else None

    def address(self, namespace: str, name: str, port: int, protocol: str) -> Address | None:
        """Returns where to reach a Service's port. It is `Forwarded` if the way leads through the API server.

        If there is none, `why_not_asked` says if that is only a limit of that way, and `why_unreachable` the rest.
        """
        service = self.find("service", namespace, name)
        if not service or (found := outermost_address(service, port, protocol, lambda: self.every("node"))) is None:
            return None
        if not self._detour(namespace, name):
            return Address(LOOPBACK, self.embedded.forward(*found)) if self.embedded else found
        slices = self.api.every(*_KINDS["endpointslice"], namespace, labels=f"kubernetes.io/service-name={name}")
        if protocol != "TCP" or not (pod := ready_pod(slices, port_of(service, port, protocol) or {})):
            return None
        return Forwarded(LOOPBACK, tunnel_to(self._kubeconfig(), self.stack.context, namespace, *pod).port)

    def why_not_asked(self, namespace: str, name: str, port: int, protocol: str) -> str | None:
        """Says why `address` returned None for a port that may well work. None if it did so for a fault."""
        exists = (service := self.find("service", namespace, name)) and port_of(service, port, protocol)
        if exists and protocol != "TCP" and self._detours.get(f"{namespace}/{name}"):
            return f"{protocol}, which cannot go through the API server"
        return None

    def why_unreachable(self, namespace: str, name: str, port: int, protocol: str) -> str:
        """Says why `address` returned None."""
        if not (service := self.find("service", namespace, name)):
            return f"the cluster has no Service {namespace}/{name}"
        if port_of(service, port, protocol) is None:
            return f"the Service {namespace}/{name} has no port {port}/{protocol}"
        if self._detours.get(f"{namespace}/{name}"):
            return f"the Service {namespace}/{name} has no ready pod for {port}/{protocol}"
        return f"the load balancer of the Service {namespace}/{name} has no address yet"

    @property
    def detours(self) -> dict[str, str]:
        """Why each Service was asked through the API server so far, by namespace/name."""
        return {service: reason for service, reason in sorted(self._detours.items()) if reason}

    def _detour(self, namespace: str, name: str) -> str | None:
        """Chooses the way once for all the ports of a Service."""
        with self._choosing:
            if (key := f"{namespace}/{name}") not in self._detours:
                if self._via is Via.api_server:
                    self._detours[key] = "--via says so"
                elif self._via is Via.auto and not self.embedded:
                    service = self.find("service", namespace, name)
                    self._detours[key] = why_out_of_reach(service, lambda: self.every("node"))
            return self._detours.get(key)

    def find(self, kind: str, namespace: str, name: str) -> Object:
        """Returns an object as it was when first asked for, or an empty dict if it does not exist."""
        if (kind, namespace, name) not in self._found:
            self._found[kind, namespace, name] = self.api.get(*_KINDS[kind], namespace, name)
        return self._found[kind, namespace, name]

    def every(self, kind: str) -> list[Object]:
        """Returns the objects of all namespaces, as they were when first asked for."""
        if kind not in self._listed:
            self._listed[kind] = self.api.every(*_KINDS[kind])
        return self._listed[kind]

    def certificates(self, namespace: str, secret: str) -> str:
        """The public part of a TLS Secret, as PEM. Empty if it cannot be read."""
        try:
            data = self.find("secret", namespace, secret).get("data", {})
        except CommandError:
            return ""
        parts = (base64.b64decode(data.get(key) or "") for key in ("tls.crt", "ca.crt"))
        return b"\n".join(parts).decode("ascii", errors="ignore")

    def revisions(self, namespace: str, name: str) -> list[Revision]:
        """Returns a release's deployed, failed and pending revisions, oldest first. Empty if it is not installed."""
        if os.environ.get("HELM_DRIVER", "") in ("", "secret", "secrets"):
            found = revisions(self.api, namespace, name)
        else:  # only helm can read its other stores
            with self.reader() as cluster:
                record = cluster.release(namespace, name)
            found = [Revision(record, datetime.fromisoformat(record["info"]["last_deployed"]))] if record else []
        return [] if found and found[-1].status == "uninstalled" else found

    def release(self, namespace: str, name: str) -> Object | None:
        """Returns Helm's latest record of a release, or None if there is no such release."""
        return next((revision.record for revision in reversed(self.revisions(namespace, name))), None)

    def object(self, namespace: str, wanted: Object) -> Object:
        """Returns the present state of a manifest's object, or an empty dict if it does not exist."""
        metadata = wanted["metadata"]
        return self.api.get(
            wanted["apiVersion"], wanted["kind"], metadata.get("namespace") or namespace, metadata["name"]
        )

    def helm(self, *arguments: str) -> str:
        with self.reader() as cluster:
            return cluster.helm(*arguments)

    @cached_property
    def api(self) -> Api:
        """Raises CommandError if the cluster does not answer. A silent one is waited for only once."""
        kubeconfig = self._kubeconfig()
        if time.monotonic() > self._retry_at:
            try:
                api = api_of(kubeconfig, self.stack.context)
                api.ping()
                return api
            except CommandError as error:
                self._failure, self._retry_at = f"{self.stack.id}: {error}", time.monotonic() + _RETRY_SECONDS
        raise CommandError(self._failure)

    @contextmanager
    def reader(self) -> Iterator[ClusterReader]:
        try:
            kubeconfig = self._kubeconfig()
            synthesized = kubeconfig.parent == self.stack.folder.resolve().parent.parent  # as for InCluster
            yield ClusterReader(kubeconfig, self.stack.context, temporary=self.stack.has_credentials or synthesized)
        except ConfigError as error:
            raise CommandError(f"{self.stack.id}: {error}") from None

    def _kubeconfig(self) -> Path:
        if self.embedded and not self.embedded.running:
            raise CommandError("the embedded cluster is not running; run `make deploy`")
        return kubeconfig_of(self.stack)
