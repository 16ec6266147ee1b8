"""A pod beside the server that lasts for one command. The server's own image has no tool that copies a file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from constructs_lib.contract import selector
from constructs_lib.headscale.backup import pods, postgres
from constructs_lib.headscale.backup.copier import names
from gatehouse.backup.server import Server
from gatehouse.health.workloads import is_ready
from gatehouse.review.documents import at
from gatehouse.verify.live import Object

APPLICATION = f"{names.APPLICATION}-command"
LIFETIME_SECONDS = 3600  # after this, a pod that a killed command left ends by itself


class Workbench:
    def __init__(self, server: Server, pod: str) -> None:
        self._server, self.pod = server, pod

    def run(self, *step: str, source: IO[bytes] | None = None, target: IO[bytes] | None = None) -> str:
        """Runs a step of the program."""
        flags = [f"--container={names.CONTAINER}", *(["--stdin"] if source else [])]
        command = ["exec", self.pod, *flags, "--", *names.COMMAND, *step]
        return self._server.kubectl(*command, source=source or b"", target=target).strip()

    def run_if_postgres(self, step: str) -> None:
        if self._server.database == names.POSTGRES:
            flag = f"--container={names.POSTGRES_CONTAINER}"
            self._server.kubectl("exec", self.pod, flag, "--", *postgres.COMMAND, step)


@contextmanager
def workbench(server: Server, claim: str | None) -> Iterator[Workbench]:
    """Name the second volume's `claim` only to read its copies, so that its faults keep nothing else from working."""
    remove_leftovers(server, running=False)
    pod = json.loads(server.kubectl("create", "-f-", "-ojson", source=json.dumps(_pod(server, claim)).encode()))
    name = pod["metadata"]["name"]
    try:
        server.wait(lambda: is_ready(server.get("Pod", name)), "the pod that reads the volume does not start", pod)
        yield Workbench(server, name)
    finally:
        _delete(server, [name])


def remove_leftovers(server: Server, *, running: bool, but: str = "") -> None:
    """Deletes the pods of earlier commands. With `running`, that also ends a step that one of them is still in."""
    labels = ",".join(f"{key}={value}" for key, value in selector(APPLICATION, server.name).items())
    found = server.live.api.every("v1", "Pod", server.namespace, labels=labels)
    over = [each for each in found if running or at(each, "status", "phase") in ("Succeeded", "Failed")]
    if doomed := [each["metadata"]["name"] for each in over if each["metadata"]["name"] != but]:
        _delete(server, doomed)
        server.wait(lambda: not any(server.get("Pod", name) for name in doomed), f"{doomed[0]} does not stop")


def _delete(server: Server, doomed: list[str]) -> None:
    server.kubectl("delete", "pod", *doomed, "--wait=false", "--ignore-not-found")


def _pod(server: Server, claim: str | None) -> Object:
    idle = dict.fromkeys((names.CONTAINER, names.POSTGRES_CONTAINER), ("idle", str(LIFETIME_SECONDS)))
    spec = pods.beside(server.spec, idle, claim)
    affinity = {key: value for key, value in server.spec.get("affinity", {}).items() if key == "nodeAffinity"}
    if node := at(server.pod, "spec", "nodeName"):  # a ReadWriteOnce claim admits the pods of one node
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": f"{server.name}{names.SUFFIX}-", "labels": selector(APPLICATION, server.name)},
        "spec": {**spec, "affinity": affinity, "terminationGracePeriodSeconds": 2},
    }
