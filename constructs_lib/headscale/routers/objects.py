"""The Kubernetes objects of a SubnetRouter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from constructs_lib import contract
from constructs_lib.checks.errors import ConfigError
from constructs_lib.headscale.reconciler.approvals import STATE_LABEL, WANTED
from constructs_lib.headscale.reconciler.names import AUTH_KEY
from constructs_lib.headscale.routers.monitor import names
from constructs_lib.kube.escaping import Lines
from constructs_lib.kube.image import Image
from constructs_lib.kube.merging import merged
from constructs_lib.kube.quantity import Resources
from constructs_lib.pods import deployment
from constructs_lib.pods.deployment import Object

_RBAC = "rbac.authorization.k8s.io"
_KEY_FOLDER = "/etc/tailscale-key"
_FLAGS = "TS_EXTRA_ARGS"
_MONITOR = ["python3", "-B", "-m", "constructs_lib.headscale.routers.monitor"]
_PROGRAM = ("routers/monitor/*.py", *(f"reconciler/{n}.py" for n in ("approvals", "headscale", "kube", "names", "web")))
_MONITOR_RESOURCES = Resources(cpu="5m", memory="32Mi")
_HANDOVER_SECONDS = 3  # a stopping pod still forwards, while machines learn that another has its routes


@cache
def _program() -> dict[str, Lines]:
    """The monitor's modules, by their paths in the pod."""
    package = Path(__file__).parent.parent
    files = sorted(file for pattern in _PROGRAM for file in package.glob(pattern))
    return {
        file.relative_to(package.parent.parent).as_posix(): Lines(
            f"{file.parent.name}.{file.name}", tuple(file.read_text(encoding="ascii").splitlines())
        )
        for file in files
    }


@dataclass(frozen=True)
class RelayAddress:
    """Where a pod reaches the embedded relay without leaving the cluster."""

    host: str
    port: int
    cluster_ip: str


@dataclass(frozen=True, kw_only=True)
class RouterPods:
    name: str
    routes: Sequence[str]
    exit_node: bool
    replicas: int
    key_secret: str
    image: Image
    monitor_image: Image
    resources: Resources
    pod_spec: Mapping[str, Any]

    @property
    def _advertised(self) -> str:
        return ",".join([*self.routes, *names.EXIT_ROUTES * self.exit_node])

    def render(self, server: str, relay: RelayAddress | None) -> list[Object]:
        """`server` is the address of the server's own Service."""
        labels = contract.selector(names.APPLICATION, self.name)
        program, volume = deployment.mounted_files(self.name, labels, list(_program().values()))
        paths = {file.name: path for path, file in _program().items()}
        for item in volume["configMap"]["items"]:
            item["path"] = paths.get(item["key"], item["path"])
        spec = {
            **deployment.pod(self._tailscale(server, relay)),
            "initContainers": [self._monitor(server, relay)],
            "serviceAccountName": self.name,
            "automountServiceAccountToken": True,
            "topologySpreadConstraints": [deployment.spread(labels)],
            "volumes": [
                volume,
                {"name": "key", "secret": {"secretName": self.key_secret}},
                {"name": "run", "emptyDir": {}},
                {"name": "tmp", "emptyDir": {}},
            ],
            **({"hostAliases": [{"ip": relay.cluster_ip, "hostnames": [relay.host]}]} if relay else {}),
        }
        spec = deployment.with_pod_spec(spec, self.pod_spec, listens=[names.PORT])
        spec["containers"][0] = _keeping_flags(spec["containers"][0], self._flags(server))
        pods = merged(deployment.single_pod(self.name, labels, spec, {}), {"spec": {"replicas": self.replicas}})
        budget = [deployment.disruption_budget(self.name, labels, 1)] * (self.replicas > 1)
        return [program, pods, *budget, *self._state(labels)]

    def _state(self, labels: Mapping[str, str]) -> list[Object]:
        """A Secret for each pod's identity, and the right to write it. Helm leaves alone what Tailscale puts there."""
        states = [f"{self.name}-{number}-state" for number in range(self.replicas)]
        marks = {"labels": {**labels, STATE_LABEL: "true"}, "annotations": {WANTED: self._advertised}}
        metadata = {"name": self.name, "labels": labels}
        rule = {"apiGroups": [""], "resources": ["secrets"], "resourceNames": states}
        return [
            *({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, **marks}} for name in states),
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
            {
                "apiVersion": f"{_RBAC}/v1",
                "kind": "Role",
                "metadata": metadata,
                "rules": [{**rule, "verbs": ["get", "update", "patch"]}],
            },
            {
                "apiVersion": f"{_RBAC}/v1",
                "kind": "RoleBinding",
                "metadata": metadata,
                "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": self.name},
                "subjects": [{"kind": "ServiceAccount", "name": self.name}],
            },
        ]

    def _flags(self, server: str) -> str:
        # With TS_AUTH_ONCE, only the first start would apply these flags. A machine that logs in again stays itself.
        return " ".join(["--reset", f"--login-server={server}", *["--advertise-exit-node"] * self.exit_node])

    def _tailscale(self, server: str, relay: RelayAddress | None) -> Object:
        settings = {
            "TS_USERSPACE": "true",
            "TS_SOCKET": names.SOCKET,
            "TS_KUBE_SECRET": "$(POD_NAME)-state",
            "TS_KUBERNETES_READ_API_SERVER_ADDRESS_FROM_ENV": "true",
            "TS_AUTHKEY": f"file:{_KEY_FOLDER}/{AUTH_KEY}",
            "TS_HOSTNAME": "$(POD_NAME)",
            "TS_ROUTES": ",".join(self.routes),
            _FLAGS: self._flags(server),
            "TS_NO_LOGS_NO_SUPPORT": "true",
            "TS_DISABLE_PORTMAPPER": "true",
            "TS_LOGS_DIR": "/tmp",
            # Go still reads the image's folder of public authorities.
            **({"SSL_CERT_FILE": names.CERTIFICATE} if relay else {}),
        }
        return {
            **deployment.container(names.TAILSCALE, self.image, self.resources, readOnlyRootFilesystem=True),
            "env": [_field("POD_NAME", "metadata.name"), *_variables(settings)],
            "volumeMounts": [
                {"name": "key", "mountPath": _KEY_FOLDER, "readOnly": True},
                {"name": "run", "mountPath": names.FOLDER},
                {"name": "tmp", "mountPath": "/tmp"},
            ],
            "readinessProbe": _probe("/ready", period=1, failures=3),
            "livenessProbe": _probe("/alive", period=5, failures=3),
            "lifecycle": {"preStop": {"sleep": {"seconds": _HANDOVER_SECONDS}}},
        }

    def _monitor(self, server: str, relay: RelayAddress | None) -> Object:
        settings = {"STATE": "$(POD_NAME)-state", "SERVER": server, "ROUTES": self._advertised}
        settings |= {"RELAY": f"{relay.host}:{relay.port}"} if relay else {}
        fields = [_field("POD_NAME", "metadata.name"), _field("POD_IP", "status.podIP")]
        return {
            **deployment.container(
                names.CONTAINER, self.monitor_image, _MONITOR_RESOURCES, readOnlyRootFilesystem=True
            ),
            "restartPolicy": "Always",
            "workingDir": "/app",
            "command": _MONITOR,
            "env": [*fields, *_variables(settings)],
            "volumeMounts": [
                {"name": "config", "mountPath": "/app", "readOnly": True},
                {"name": "run", "mountPath": names.FOLDER},
            ],
            # Tailscale starts once the relay's certificate is saved. Restarting the monitor would not speed that up.
            "startupProbe": _probe("/started", period=1, failures=86400),
            # Otherwise headscale would wait 10 s for the pod to come back, before it chose another.
            "lifecycle": {"preStop": {"exec": {"command": [*_MONITOR, "--leave"]}}},
        }


def _keeping_flags(container: Object, ours: str) -> Object:
    """Puts our flags after those of `pod_spec`. Without them, Tailscale would take the key to its makers' server."""

    def kept(variable: Object) -> Object:
        if variable.get("valueFrom"):
            raise ConfigError(
                f"pod_spec gives {_FLAGS} a valueFrom, which would drop Gatehouse's flags; give it a value"
            )
        given = variable.get("value")
        return {"name": _FLAGS, "value": f"{given} {ours}" if given and given != ours else ours}

    return {**container, "env": [kept(each) if each["name"] == _FLAGS else each for each in container["env"]]}


def _field(name: str, path: str) -> Object:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def _variables(settings: Mapping[str, str]) -> list[Object]:
    return [{"name": name, "value": value} for name, value in settings.items() if value]


def _probe(path: str, *, period: int, failures: int) -> Object:
    action = {"httpGet": {"path": path, "port": names.PORT}}
    return {**action, "periodSeconds": period, "timeoutSeconds": 3, "failureThreshold": failures}
