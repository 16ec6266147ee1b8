"""The containers that reload a headscale server's policy and records, and the hooks that wait for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from constructs_lib.checks.errors import Problems
from constructs_lib.contract import Helper
from constructs_lib.headscale.config import CONFIG_FILE, FOLDER, SOCKET_FOLDER
from constructs_lib.headscale.reloader import names
from constructs_lib.headscale.reloader.report import CONTAINER, READY_FILE
from constructs_lib.headscale.settings import DATA_FOLDER
from constructs_lib.kube.escaping import Lines
from constructs_lib.kube.image import Image
from constructs_lib.kube.merging import merged
from constructs_lib.kube.quantity import Resources
from constructs_lib.pods import deployment
from constructs_lib.pods.deployment import Object

_RBAC = "rbac.authorization.k8s.io"
_PACKAGE = "/app/headscale"
_BESIDE_THE_SERVER = [f"reloader/{name}.py" for name in ("__main__", "process", "reloading", "report")]
_IN_THE_HOOK = ["reloader/report.py", "reloader/wait.py", *(f"reconciler/{n}.py" for n in ("kube", "names", "web"))]
_RESOURCES = Resources(cpu="10m", memory="24Mi")


@cache
def _source(path: str) -> Lines:
    """Its name has its folder in it, as each file of a release needs a name of its own."""
    text = (Path(__file__).parent / path).read_text(encoding="ascii")
    return Lines(path.replace("/", "."), tuple(text.splitlines()))


def _items(paths: list[str]) -> list[Object]:
    return [{"key": _source(path).name, "path": path} for path in paths]


def check_pod_spec(problems: Problems, pod_spec: Mapping[str, Any]) -> None:
    if not pod_spec.get("shareProcessNamespace", True) and not pod_spec.get("hostPID"):
        problems.add("pod_spec turns shareProcessNamespace off, but a sidecar signals the server; remove that")


@dataclass(frozen=True, kw_only=True)
class Reloader:
    server: str
    namespace: str
    labels: Mapping[str, str]
    image: Image
    pod_spec: Mapping[str, Any]
    timeout: int

    @property
    def _name(self) -> str:
        return self.server + names.SUFFIX

    @property
    def program(self) -> Object:
        """A ConfigMap. Only the files that run beside the server restart it when they change."""
        return merged(self._mounted()[0], {"data": {_source(path).name: _source(path) for path in _IN_THE_HOOK}})

    def added_to(self, pod: Object) -> Object:
        # A probe that only runs at the start: the pod gets no traffic until it has its policy, and then stays ready.
        has_policy = ["python3", "-IS", "-c", f"import os; os.stat('{SOCKET_FOLDER}/{READY_FILE}')"]
        probe = {"exec": {"command": has_policy}, "periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 86400}
        server = pod["containers"][0]["name"]
        return {
            **pod,
            **({} if self.pod_spec.get("hostPID") else {"shareProcessNamespace": True}),
            "initContainers": [
                *pod.get("initContainers", ()),
                {**self._beside(server, names.PREPARING), "args": ["prepare"]},
            ],
            "containers": [*pod["containers"], {**self._beside(server, CONTAINER), "startupProbe": probe}],
            "volumes": [*pod["volumes"], self._mounted()[1]],
        }

    def hooks(self) -> list[Object]:
        """Helm's error names only the pod that failed. A rollback has its own pod, so the first one's log stays."""
        main = {
            **self._container("wait", names.WAIT_COMMAND),
            "args": [f"--seconds={self.timeout * 9 // 10}", self.namespace, self.server],  # gives up before Helm does
            "volumeMounts": [{"name": CONTAINER, "mountPath": _PACKAGE}],
        }
        access = {
            "serviceAccountName": self._name,
            "automountServiceAccountToken": True,
            "volumes": [{"name": CONTAINER, "configMap": {"name": self._name, "items": _items(_IN_THE_HOOK)}}],
        }
        events = {"policy-not-in-force-see-log": "post-install,post-upgrade", "policy-rollback": "post-rollback"}
        pods = (
            deployment.hook_pod(
                f"{self.server}-{name}", Helper.WAIT, main, self.pod_spec, events=when, deleted="hook-succeeded"
            )
            for name, when in events.items()
        )
        return [*(merged(pod, {"spec": access}) for pod in pods), *self._account()]

    def _mounted(self) -> tuple[Object, Object]:
        files = [_source(path) for path in _BESIDE_THE_SERVER]
        config_map, volume = deployment.mounted_files(self._name, self.labels, files)
        version = volume["configMap"]["items"][0]
        return config_map, merged(
            volume, {"name": CONTAINER, "configMap": {"items": [version, *_items(_BESIDE_THE_SERVER)]}}
        )

    def _container(self, name: str, command: list[str], **security: object) -> Object:
        container = deployment.container(name, self.image, _RESOURCES, readOnlyRootFilesystem=True, **security)
        return {**container, "workingDir": "/app", "command": command}

    def _beside(self, server: str, name: str) -> Object:
        """It runs as the server's user, who alone may signal it."""
        ids = {
            key: value
            for container in self.pod_spec.get("containers") or ()
            if (container.get("name") or server) == server
            for key, value in (container.get("securityContext") or {}).items()
            if key in ("runAsUser", "runAsGroup", "runAsNonRoot")
        }
        folders = {CONTAINER: _PACKAGE, "config": FOLDER, "data": DATA_FOLDER, "socket": SOCKET_FOLDER}
        return {
            **self._container(name, names.COMMAND, **ids),
            "env": [{"name": "HEADSCALE_CONFIG", "value": f"{FOLDER}/{CONFIG_FILE}"}],
            "volumeMounts": [{"name": volume, "mountPath": path} for volume, path in folders.items()],
        }

    def _account(self) -> list[Object]:
        metadata, pod = {"name": self._name, "labels": Helper.WAIT.labels}, f"{self.server}-0"
        allowed = (("configmaps", self.server, "get"), ("pods", pod, "patch"), ("pods/log", pod, "get"))
        rules = [
            {"apiGroups": [""], "resources": [resource], "resourceNames": [name], "verbs": [verb]}
            for resource, name, verb in allowed
        ]
        binding = {
            "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": self._name},
            "subjects": [{"kind": "ServiceAccount", "namespace": self.namespace, "name": self._name}],
        }
        return [
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
            {"apiVersion": f"{_RBAC}/v1", "kind": "Role", "metadata": metadata, "rules": rules},
            {"apiVersion": f"{_RBAC}/v1", "kind": "RoleBinding", "metadata": metadata, **binding},
        ]
