"""The Kubernetes objects of a HeadscaleController, and the pods that wait for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from constructs_lib import contract
from constructs_lib.checks.arguments import release_name
from constructs_lib.contract import Restart
from constructs_lib.headscale.reconciler import names
from constructs_lib.kube.escaping import Lines
from constructs_lib.kube.image import Image
from constructs_lib.kube.merging import merged
from constructs_lib.kube.quantity import Resources
from constructs_lib.kube.refs import SecretRef
from constructs_lib.pods import deployment
from constructs_lib.pods.deployment import Object

# These names are the same for every controller, so Helm refuses a second one in a namespace, even from another app.
_SHARED_NAME = "headscale-controller"
_WAITER = contract.WAIT_ACCOUNT
_RBAC = "rbac.authorization.k8s.io"
_FIRST_KEY_FOLDER = "/etc/first-api-key"


@cache
def _program() -> list[Lines]:
    files = sorted(Path(names.__file__).parent.glob("*.py"))
    return [Lines(file.name, tuple(file.read_text(encoding="ascii").splitlines())) for file in files]


def _rule(resource: str, verbs: str, *, name: str | None = None, group: str = "") -> Object:
    only = {"resourceNames": [name]} if name else {}
    return {"apiGroups": [group], "resources": [resource], "verbs": verbs.split(), **only}


def _grant(name: str, namespace: str, accounts: Sequence[tuple[str, str]], *rules: Object) -> list[Object]:
    common = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": name, "namespace": namespace}}
    subjects = [{"kind": "ServiceAccount", "namespace": where, "name": who} for where, who in accounts]
    binding = {"roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": name}, "subjects": subjects}
    return [{**common, "kind": "Role", "rules": rules}, {**common, "kind": "RoleBinding", **binding}]


def _account(namespace: str, name: str) -> Object:
    return {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}}


@dataclass(frozen=True, kw_only=True)
class ControllerPod:
    name: str
    namespace: str
    namespaces: Sequence[str]
    server: str
    first_key: str | SecretRef
    """Where the first API key comes from: the server's container, as namespace/pod/container, or a user's Secret."""
    image: Image
    resources: Resources
    pod_spec: Mapping[str, Any]

    def render(self, secret_versions: str) -> list[Object]:
        selector = contract.selector(names.CONTROLLER, self.name)
        program, volume = deployment.mounted_files(_SHARED_NAME, selector, _program())
        arguments = [f"--server={self.server}", f"--home={self.namespace}", f"--namespaces={','.join(self.namespaces)}"]
        volumes, main = [volume], self._container("controller", names.PACKAGE, arguments)
        if isinstance(self.first_key, SecretRef):
            main["args"].append(f"--first-key-file={_FIRST_KEY_FOLDER}/key")
            main["volumeMounts"].append({"name": "first-key", "mountPath": _FIRST_KEY_FOLDER})
            items = [{"key": self.first_key.key, "path": "key"}]
            volumes.append({"name": "first-key", "secret": {"secretName": self.first_key.name, "items": items}})
        else:
            main["args"].append(f"--first-key-from={self.first_key}")
        ready, alive = ({"httpGet": {"path": path, "port": names.PROBE_PORT}} for path in ("/ready", "/alive"))
        spec = {**deployment.pod(main | deployment.probes(ready, alive)), **_as_account(_SHARED_NAME, volumes)}
        annotations: dict[str, str] = {Restart.SECRETS: secret_versions}
        spec = deployment.with_pod_spec(spec, self.pod_spec, listens=[names.PROBE_PORT])
        return [
            deployment.single_pod(self.name, selector, spec, annotations),
            *(
                merged(program, {"metadata": {"namespace": each}})
                for each in sorted({self.namespace, *self.namespaces})
            ),
            *self._permissions(),
        ]

    def _permissions(self) -> list[Object]:
        own, waiters = [(self.namespace, _SHARED_NAME)], [(namespace, _WAITER) for namespace in self.namespaces]
        objects = [_account(*account) for account in (*own, *waiters)]
        state = (("secrets", names.API_KEY_SECRET), ("configmaps", names.LEDGER))
        rules = [_rule(kind, "get create patch", name=name) for kind, name in state]
        objects += _grant(f"{_SHARED_NAME}-state", self.namespace, own, *rules)
        objects += _grant(f"{_WAITER}-ledger", self.namespace, waiters, _rule("configmaps", "get", name=names.LEDGER))
        for namespace in self.namespaces:
            objects += _grant(
                _SHARED_NAME,
                namespace,
                own,
                _rule(names.PLURAL, "list", group=names.GROUP),
                _rule(f"{names.PLURAL}/status", "patch", group=names.GROUP),
                _rule("secrets", "get list create update delete"),
            )
            rule = _rule(names.PLURAL, "get delete", group=names.GROUP)
            objects += _grant(_WAITER, namespace, [(namespace, _WAITER)], rule)
        if isinstance(self.first_key, str):
            namespace, pod, _ = self.first_key.split("/")
            # A WebSocket is a `get`, and from Kubernetes 1.35 needs `create` too.
            objects += _grant(f"{pod}-first-api-key", namespace, own, _rule("pods/exec", "get create", name=pod))
        return objects

    def waiting_pods(self, namespace: str, name: str, timeout: int, ready: Sequence[str]) -> list[Object]:
        """Returns the hooks that make a user's release wait until the controller has applied it.

        `ready` has the flags of the first hook, and then the state that it waits for.
        """
        # The hook gives up before Helm does, so that its log says why.
        arguments = [f"--home={self.namespace}", f"--seconds={timeout * 9 // 10}", namespace, name]
        pods = []
        for (*flags, until), events in ((ready, "post-install,post-upgrade"), (["gone"], "pre-delete")):
            main = self._container("wait", f"{names.PACKAGE}.wait", [*flags, *arguments, until])
            pod = deployment.hook_pod(
                release_name(f"until-{until}", name),
                contract.Helper.WAIT,
                main,
                self.pod_spec,
                events=events,
                deleted="hook-succeeded",
            )
            pod["spec"] |= _as_account(_WAITER, [{"name": "config", "configMap": {"name": _SHARED_NAME}}])
            pods.append(pod)
        return pods

    def _container(self, name: str, module: str, arguments: list[str]) -> Object:
        return {
            **deployment.container(name, self.image, self.resources, readOnlyRootFilesystem=True),
            "workingDir": "/app",
            "command": ["python3", "-B", "-m", module],
            "args": arguments,
            "volumeMounts": [{"name": "config", "mountPath": f"/app/{names.PACKAGE}"}],
        }


def _as_account(name: str, volumes: Sequence[Object]) -> Object:
    return {"serviceAccountName": name, "automountServiceAccountToken": True, "volumes": volumes}
