"""Finds the headscale server that a command is for, and stops and starts it."""

import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

import typer

from constructs_lib.contract import HEADSCALE, NAME_LABEL, OFFLINE
from constructs_lib.headscale.backup.copier import names
from constructs_lib.headscale.backup.copier.files import Refusal
from constructs_lib.headscale.backup.pods import backup_containers
from constructs_lib.kube.cluster_reader import cluster_environment
from gatehouse.credentials import kubeconfig_of
from gatehouse.errors import CommandError
from gatehouse.health.current import health_of_objects
from gatehouse.health.hiding import Hider
from gatehouse.health.workloads import is_ready, pod_spec
from gatehouse.project import declared_stacks
from gatehouse.review.documents import at
from gatehouse.verify.declared import declared_resources
from gatehouse.verify.live import LiveCluster, Object

WAIT_SECONDS = 300  # as long as a deploy waits by default
_LOOK_SECONDS = 0.3


@contextmanager
def chosen_server(wanted: str | None) -> Iterator["Server"]:
    """Within it, SIGTERM and SIGHUP act as Ctrl-C does, so that a stopped server is started again."""
    if shutil.which("kubectl") is None:
        raise CommandError("kubectl is not on PATH; install it, or run `. .tools/activate`")
    # Offline, because `adopt=True` would refuse a release that is stuck.
    with declared_stacks(**{OFFLINE: "1"}) as stacks:
        servers = [
            (stack, release.namespace, body["metadata"]["name"])
            for stack in stacks
            for release in declared_resources(stack)
            for body in (release.manifests if release.bundled else ())
            if body["kind"] == "StatefulSet" and at(body, "metadata", "labels", NAME_LABEL) == HEADSCALE
        ]
        if not servers:
            raise CommandError("the app has no Headscale, and nothing else is backed up")
        named = {f"{stack.id}/{namespace}/{name}": (stack, namespace, name) for stack, namespace, name in servers}
        found = [each for key, each in named.items() if wanted is None or f"/{key}".endswith(f"/{wanted}")]
        if len(found) != 1:
            short = [key.partition("/")[2] for key in named]
            choices = ", ".join(short if len({*short}) == len(short) else named)
            raise typer.BadParameter(f"name one of {choices}", param_hint="--server")
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.default_int_handler)
        stack, namespace, name = found[0]
        try:
            yield Server(LiveCluster(stack), namespace, name)
        except Refusal as refusal:
            raise CommandError(str(refusal)) from None


class Server:
    """The server as the cluster has it. After an upgrade that was rolled back, that is not what the code says."""

    def __init__(self, live: LiveCluster, namespace: str, name: str) -> None:
        self.live, self.namespace, self.name, self.subject = live, namespace, name, f"{namespace}/{name}"
        self._body = live.api.get("apps/v1", "StatefulSet", namespace, name)
        if not self._body:
            raise CommandError(f"the cluster has no headscale server {self.subject}; deploy the stack {live.stack.id}")
        self.spec = pod_spec(self._body)
        if not (containers := backup_containers(self.spec)):
            raise CommandError(f"{self.subject} was deployed without backups; deploy it, and not with backup=None")
        variables = {each["name"]: each.get("value") for each in containers[-1]["env"]}
        self.database: str = variables[names.DATABASE]
        self.image: str = self.spec["containers"][0]["image"]
        (data,) = (
            each["name"] for each in containers[-1]["volumeMounts"] if each["mountPath"] == variables[names.DATA]
        )
        claim = self.get("PersistentVolumeClaim", name := str(claim_in(self.spec, data)))
        if not claim:
            raise CommandError(f"the claim {namespace}/{name} is gone; `gatehouse repair` makes an empty one")
        if "deletionTimestamp" in claim["metadata"]:
            raise CommandError(
                f"the claim {namespace}/{name} is being deleted, so no other pod can use it; to keep its data, set "
                "persistentVolumeReclaimPolicy to Retain on its PersistentVolume now"
            )
        self.admits_one_pod = "ReadWriteOncePod" in claim["spec"]["accessModes"]

    @property
    def pod(self) -> Object:
        return self.get("Pod", f"{self.name}-0")

    def get(self, kind: str, name: str) -> Object:
        return self.live.api.get("v1", kind, self.namespace, name)

    def kubectl(self, *arguments: str, source: IO[bytes] | bytes = b"", target: IO[bytes] | None = None) -> str:
        """Returns its output, unless that goes to `target`. The kubeconfig is asked for anew, as a token may expire."""
        stack = self.live.stack
        flags = [f"--kubeconfig={kubeconfig_of(stack)}", f"--context={stack.context}", f"--namespace={self.namespace}"]
        done = subprocess.run(
            ["kubectl", *flags, *arguments],
            input=source if isinstance(source, bytes) else None,
            stdin=None if isinstance(source, bytes) else source,
            stdout=target or subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=cluster_environment(),
        )
        if done.returncode:
            said = Hider(self.live.api, self.namespace, self.spec).lines(done.stderr.decode(errors="replace"))
            lines = [line.removeprefix("error: ") for line in said if not line.startswith("command terminated with")]
            raise CommandError("\n".join(lines[-5:]) or f"kubectl {arguments[0]} exited with {done.returncode}")
        return (done.stdout or b"").decode(errors="replace")

    @contextmanager
    def stopped(self, *, stay: bool = False) -> Iterator[None]:
        """Starts it again and waits until it is ready. With `stay`, it is started only after a failure."""
        typer.echo(f"Stopping {self.subject}", err=True)
        starts = True
        try:
            self._scale(0)
            self.wait(lambda: not self.pod, f"the pod {self.subject}-0 has not stopped")
            yield
            starts = not stay
        finally:
            if starts:
                typer.echo(f"Starting {self.subject}", err=True)
                self._scale(1)
        if starts:
            self.wait(lambda: is_ready(self.pod), f"{self.subject} does not start", self._body)

    def wait(self, is_done: Callable[[], bool], failure: str, workload: Object | None = None) -> None:
        """Gives up early once the pods of `workload` have a fault that will not heal."""
        deadline = time.monotonic() + WAIT_SECONDS
        while not is_done():
            causes = health_of_objects(self.live, self.namespace, [workload]).causes if workload else []
            if time.monotonic() > deadline or any(not cause.may_heal for cause in causes):
                raise CommandError("\n  ".join([failure, *(line for cause in causes for line in cause.lines)]))
            time.sleep(_LOOK_SECONDS)

    def _scale(self, replicas: int) -> None:
        self.kubectl("scale", f"statefulset/{self.name}", f"--replicas={replicas}")


def claim_in(spec: object, volume: str) -> str | None:
    found = (each for each in at(spec, "volumes") or () if at(each, "name") == volume)
    return next((at(each, "persistentVolumeClaim", "claimName") for each in found), None)
