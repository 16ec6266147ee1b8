"""The controller that keeps headscale's users and keys as the HeadscaleUser resources say."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from constructs import Construct

from constructs_lib.checks.arguments import check_name
from constructs_lib.headscale.controller_objects import ControllerPod
from constructs_lib.headscale.policy import HeadscalePolicy
from constructs_lib.headscale.reconciler.names import API_KEY_SECRET
from constructs_lib.headscale.resource import DEFINITION
from constructs_lib.kube.image import Image
from constructs_lib.kube.quantity import Resources
from constructs_lib.kube.refs import SecretRef
from constructs_lib.pods import deployment
from constructs_lib.resources.crd import CustomResourceDefinition
from constructs_lib.resources.secret import order_after_secrets
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.claims import OBJECT, Unique
from constructs_lib.synth.component import Component
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS, Release

DEFAULT_IMAGE = deployment.PYTHON_IMAGE
_NAMESPACE = Unique[str]("a HeadscaleController for the namespace {}", "give each namespaces of its own")


class ManagedServer(Component):
    """The part of a `Headscale` that its controller and its users read."""

    controller: "HeadscaleController | None" = None
    policy: HeadscalePolicy | None
    _has_oidc: bool
    _router_tags: tuple[str, ...] = ()
    """Tags that the policy gets at synth."""
    _api: str
    _container: str


class HeadscaleController(Component):
    """Keeps headscale's users and keys in line with the HeadscaleUser resources in some namespaces.

    `Headscale.add_user` adds one when it is needed. Declare your own to serve more namespaces or another server.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        namespace: Its Kubernetes namespace.
        server: A `Headscale`, on which it makes its own first API key, or the address of a server that runs elsewhere.
        name: The name of its release and its pod. Default: `id`.
        namespaces: The namespaces whose HeadscaleUsers it serves. Anyone who can create one there can join the tailnet
            as any user. Default: its own namespace.
        api_key: A first API key, which a server that runs elsewhere requires. Default: none.
        install_crds: Whether it installs the HeadscaleUser CRD. If not, the CRD must exist. An installed CRD is never
            removed. Default: True.
        image: Any image that has Python 3.11 or newer as `python3`. Default: "docker.io/library/python:3.13-slim".
        resources: The pod's requests and limits. Default: 10m of CPU and 48Mi of memory, with no limits.
        pod_spec: PodSpec fields that are merged over ours, such as `nodeSelector`. Its `containers` and `volumes`
            are merged by name, and a container with no name is the main one. Default: none.
        timeout: Seconds to wait until it is ready. After that the deploy fails and is rolled back. Default: 300.
        depends_on: Constructs or Terraform resources to apply first. Default: none.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        namespace: str,
        server: ManagedServer | str,
        name: str | None = None,
        namespaces: Sequence[str] | None = None,
        api_key: SecretRef | None = None,
        install_crds: bool = True,
        image: str | Image = DEFAULT_IMAGE,
        resources: Resources = Resources(cpu="10m", memory="48Mi"),
        pod_spec: Mapping[str, Any] | None = None,
        timeout: int = DEFAULT_TIMEOUT_SECONDS,
        depends_on: Sequence[Construct] = (),
    ) -> None:
        limit = deployment.MAX_STATEFUL_SET_NAME_LENGTH
        with Arguments(HeadscaleController, locals(), name_limit=limit) as arguments:
            allowed = [namespace] if namespaces is None else _checked_namespaces(arguments, namespaces)
            pod_spec = deployment.checked_pod_spec(arguments, pod_spec)
            if pod_spec.keys() & {"serviceAccountName", "automountServiceAccountToken"}:
                arguments.add("pod_spec names a service account, but the controller must use Gatehouse's; remove that")
            address, first_key = _access(arguments, server, api_key)
            self._pod = ControllerPod(
                name=arguments.name,
                namespace=namespace,
                namespaces=allowed,
                server=address,
                first_key=first_key,
                image=arguments.image(image),
                resources=resources,
                pod_spec=pod_spec,
            )
        self._start(arguments)
        self.namespaces = tuple(allowed)
        self.server = server
        for each in sorted({namespace, *allowed}):
            self._claim(_NAMESPACE(each))
        self._claim(OBJECT("Secret", namespace, API_KEY_SECRET, fix="the controller keeps its API key there"))
        self._depends_on += [self._site.namespace_ready(each) for each in allowed]
        if isinstance(server, ManagedServer):
            server.controller = self
            self._depends_on.append(server)
        if install_crds:
            self._depends_on += self._site.coordinator.shared(
                (self.cluster.identity, DEFINITION["metadata"]["name"]),
                lambda: CustomResourceDefinition(self, "crd", definitions=[DEFINITION]).releases,
            )
        self._release = Release.rolling(self, timeout)
        self._at_synth(self._render)

    def _render(self) -> None:
        secrets = [self._pod.first_key] if isinstance(self._pod.first_key, SecretRef) else []
        self._release.set_objects(self._pod.render(order_after_secrets(self._release, secrets)))


def _checked_namespaces(arguments: Arguments, namespaces: Sequence[str]) -> list[str]:
    listed = arguments.members("namespaces", namespaces)
    if not listed:
        arguments.add("namespaces is empty; list those whose HeadscaleUsers it serves")
    for namespace in listed:
        check_name(arguments, "namespaces", namespace)
    return sorted({str(namespace) for namespace in listed})


def _access(arguments: Arguments, server: object, api_key: object) -> tuple[str, str | SecretRef]:
    """Returns the server's address and the source of the first API key. Neither argument is quoted in a message."""
    if isinstance(server, ManagedServer):
        if api_key is not None:
            arguments.add("api_key is for a server that Gatehouse does not run; remove it")
        if server.cluster.identity != arguments.cluster.identity:
            arguments.add(f"{server.node.path} is in another cluster; pass its address and an api_key=")
        if server.controller is not None:
            arguments.add(
                f"{server.node.path} already has the controller {server.controller.node.path}; "
                "declare one for it, before its first add_user()"
            )
        return server._api, server._container
    if not isinstance(server, str) or not re.fullmatch(r"https?://([-\w.]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?/?", server):
        arguments.add("server must be a Headscale, or an address such as 'https://vpn.example.com'")
    elif not isinstance(api_key, SecretRef) or api_key.namespace not in (None, arguments.namespace):
        arguments.add("api_key must be a SecretRef in the controller's namespace that holds an API key of that server")
    else:
        return server.removesuffix("/"), api_key
    return "", ""
