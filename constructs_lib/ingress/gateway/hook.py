"""The hook that holds a release of routes open until the gateway has accepted them, and the objects that it needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from constructs_lib.checks.arguments import short_hash
from constructs_lib.contract import GATEWAY_WAIT, Helper
from constructs_lib.ingress.gateway.objects import GROUP
from constructs_lib.ingress.gateway.waiter import acceptance
from constructs_lib.kube.escaping import Lines
from constructs_lib.kube.image import Image
from constructs_lib.kube.quantity import Resources
from constructs_lib.pods import access, deployment
from constructs_lib.pods.deployment import Object
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.values import Values

_PACKAGE = "waiter"
_POD = "gateway-has-not-accepted-the-routes-see-log-"  # of a hook that failed, Helm's error has only the name


@cache
def _program() -> list[Lines]:
    files = sorted(Path(acceptance.__file__).parent.glob("*.py"))
    return [Lines(file.name, tuple(file.read_text(encoding="ascii").splitlines())) for file in files]


@dataclass(frozen=True)
class Hook:
    image: Image
    pod_spec: Mapping[str, Any]
    timeout: int

    @classmethod
    def checked(cls, arguments: Arguments, pod_spec: Mapping[str, Any] | None, timeout: int) -> Self:
        fields = deployment.checked_placement(arguments, pod_spec)
        return cls(arguments.image(deployment.PYTHON_IMAGE), fields, timeout)

    def beside(self, routes: list[Object], namespace: str, release: str) -> Values:
        """The hook finds the routes by their release, so it stays the same while they change."""
        suffix, kinds = short_hash(release), sorted({each["kind"] for each in routes})
        name = GATEWAY_WAIT + suffix
        program, volume = deployment.mounted_files(name, Helper.WAIT.labels, _program())
        main = {
            **deployment.container(
                "wait", self.image, Resources(cpu="10m", memory="32Mi"), readOnlyRootFilesystem=True
            ),
            "workingDir": "/app",
            "command": ["python3", "-B", "-m", _PACKAGE],
            # It gives up before Helm does, so that the error names it.
            "args": [f"--seconds={self.timeout * 4 // 5}", namespace, release, *kinds],
            "volumeMounts": [{"name": volume["name"], "mountPath": f"/app/{_PACKAGE}"}],
        }
        pod = deployment.hook_pod(
            _POD + suffix,
            Helper.WAIT,
            main,
            self.pod_spec,
            events="post-install,post-upgrade",
            deleted="hook-succeeded",
        )
        pod["spec"] |= {"serviceAccountName": name, "automountServiceAccountToken": True, "volumes": [volume]}
        return Values.for_objects([*routes, pod, *_account(name, namespace, kinds)]).with_program(program)


def _account(name: str, namespace: str, kinds: list[str]) -> list[Object]:
    rule = {"apiGroups": [GROUP], "resources": [acceptance.PLURALS[kind] for kind in kinds], "verbs": ["list"]}
    return [access.account(name, Helper.WAIT.labels), *access.granted(name, namespace, Helper.WAIT.labels, [rule])]
