"""Reads a cluster with the helm and kubectl commands. Only `gatehouse repair` changes one through it."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from constructs_lib.checks.errors import ConfigError

Object = dict[str, Any]

TIMEOUT_SECONDS = 330  # beyond Helm's own wait
# A server that no client can dial, because of its port. It stands where a client would otherwise try localhost.
NO_SERVER = "https://the-cluster-is-not-known.invalid:99999"


def cluster_environment() -> dict[str, str]:
    """The environment for helm and kubectl, without the variables that take them past the kubeconfig they are given."""
    redirecting = ("HELM_KUBE", "KUBERNETES_SERVICE_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(redirecting)}
    return {**kept, "KUBERNETES_MASTER": NO_SERVER}


@dataclass(frozen=True)
class ClusterReader:
    kubeconfig: Path
    context: str
    temporary: bool = False
    """True if the kubeconfig is one that Gatehouse wrote, which a person cannot use afterwards."""

    @property
    def helm_flags(self) -> list[str]:
        """The flags for a helm command that a person is told to run."""
        return ["--kube-context=YOUR_CONTEXT"] if self.temporary else self._helm_flags

    @property
    def kubectl_flags(self) -> list[str]:
        """The same for kubectl."""
        return [flag.replace("--kube-context=", "--context=", 1) for flag in self.helm_flags]

    @property
    def _helm_flags(self) -> list[str]:
        return [f"--kubeconfig={self.kubeconfig}", f"--kube-context={self.context}"]

    @property
    def _kubectl_flags(self) -> list[str]:
        return [f"--kubeconfig={self.kubeconfig}", f"--context={self.context}", "--request-timeout=20s"]

    def helm(self, *arguments: str, given: str = "", absent: str | None = None) -> str:
        return self._run("helm", *self._helm_flags, *arguments, given=given, absent=absent)

    def change(self, *arguments: str) -> None:
        self._run("helm", *self._helm_flags, *arguments, verb="change")

    def get(self, *arguments: str, given: str = "") -> str:
        return self._run("kubectl", *self._kubectl_flags, "get", *arguments, given=given)

    def annotate(self, *arguments: str) -> None:
        self._run("kubectl", *self._kubectl_flags, "annotate", "--overwrite", *arguments, verb="change")

    def release(self, namespace: str, name: str) -> Object | None:
        """Returns the release as Helm last deployed it, or None if there is no such release."""
        status = self.helm("status", "-n", namespace, name, "-o", "json", absent="release: not found")
        return json.loads(status) if status else None

    def objects(self, namespace: str, wanted: Iterable[Mapping[str, Any]]) -> list[Object]:
        """Returns the `wanted` objects that exist, with their managed fields."""
        heads = [
            {
                "apiVersion": item["apiVersion"],
                "kind": item["kind"],
                "metadata": {
                    "name": item["metadata"]["name"],
                    "namespace": item["metadata"].get("namespace") or namespace,
                },
            }
            for item in wanted
        ]
        flags = ("--filename=-", "--output=json", "--ignore-not-found", "--show-managed-fields")
        found = json.loads((heads and self.get(*flags, given="\n".join(map(json.dumps, heads)))) or "{}")
        return list(found["items"]) if "items" in found else [found] if found else []

    def _run(
        self, program: str, *arguments: str, given: str = "", absent: str | None = None, verb: str = "read"
    ) -> str:
        """Runs a program. A failure whose message contains `absent` is not an error, and returns no text."""
        if shutil.which(program) is None:
            raise ConfigError(f"{program} is not on PATH; install it, or run `. .tools/activate`")
        try:
            result = subprocess.run(
                [program, *arguments],
                capture_output=True,
                encoding="utf-8",
                input=given,
                timeout=TIMEOUT_SECONDS,
                env=cluster_environment(),
            )
        except subprocess.TimeoutExpired:
            raise ConfigError(f"cannot {verb} the cluster {self.context!r}: no answer in {TIMEOUT_SECONDS} s") from None
        if result.returncode and not (absent and absent in result.stderr):
            reason = (result.stderr.strip().splitlines() or [f"{program} failed"])[-1]
            raise ConfigError(f"cannot {verb} the cluster {self.context!r}: {reason}")
        return result.stdout
