"""Reads the objects of a live cluster with `kubectl get`. It never asks for a Secret."""

import json
import shutil
import subprocess

from constructs_lib.checks.errors import ConfigError
from gatehouse.importing.documents import Document, Place, unlisted

KINDS = "ingresses.networking.k8s.io,ingressclasses.networking.k8s.io,services,configmaps,deployments,daemonsets"
TIMEOUT_SECONDS = 300
CLUSTER = Place("cluster")


def read_cluster(context: str | None) -> list[Document]:
    if shutil.which("kubectl") is None:
        raise ConfigError("kubectl is not on PATH; install it, or run `. .tools/activate`")
    chosen = [f"--context={context}"] if context else []
    if not context:  # with no context, kubectl would try localhost
        _kubectl("config", "current-context")
    listed = _kubectl(*chosen, "get", KINDS, "--all-namespaces", "--output=json", "--request-timeout=60s")
    return list(unlisted(json.loads(listed), CLUSTER))


def _kubectl(*arguments: str) -> str:
    try:
        result = subprocess.run(
            ["kubectl", *arguments],
            capture_output=True,
            encoding="utf-8",
            stdin=subprocess.DEVNULL,
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ConfigError(f"cannot read the cluster: no answer in {TIMEOUT_SECONDS} s") from None
    if result.returncode:
        reason = (result.stderr.strip().splitlines() or ["kubectl failed"])[-1]
        raise ConfigError(f"cannot read the cluster: {reason}; check KUBECONFIG and --context")
    return result.stdout
