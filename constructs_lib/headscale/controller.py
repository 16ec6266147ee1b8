"""The controller that keeps headscale's users and keys as the HeadscaleUser resources say."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from constructs import Construct

from constructs_lib.checks.arguments import check_name, check_number
from constructs_lib.checks.errors import ConfigError
from constructs_lib.headscale.controller_objects import ControllerPod
from constructs_lib.headscale.policy import HeadscalePolicy
from constructs_lib.headscale.reconciler.names import API_KEY_SECRET
from constructs_lib.headscale.resource import DEFINITION
from constructs_lib.kube.image import Image
from constructs_lib.kube.quantity import Resources
from constructs_lib.kube.refs import SecretRef
from constructs_lib.pods import deployment
from constructs_lib.resources.crd import CustomResourceDefinition
from constructs_lib.resources.secret import order_after_secrets, secret_identity
from constructs_lib.synth.component import Arguments, Component, Dependency
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS, ReleasedComponent

DEFAULT_IMAGE = deployment.PYTHON_IMAGE


class ManagedServer(Component):
    """What a controller needs of a `Headscale`."""

    controller: "HeadscaleController | None" = None
    policy: HeadscalePolicy | None
    _has_oidc: bool
    _api: str
    _container: str


class HeadscaleController(ReleasedComponent):
    """Acts in `namespaces`, or else in its own. Whoever can create a HeadscaleUser there can join as any user.

    `server` is a `Headscale`, on which it makes its first API key itself, or the address of another server with
    `api_key` for a first key. `image` is any that has Python 3.11 or newer as `python3`.
    With `install_crds` off, the CRD must be there already; one that was installed stays.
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
        depends_on: Sequence[Dependency] = (),
    ) -> None:
        limit = deployment.MAX_STATEFUL_SET_NAME_LENGTH
        with Arguments(scope, id, name=name, namespace=namespace, depends_on=depends_on, name_limit=limit) as arguments:
            arguments.typed("install_crds", install_crds, bool)
            arguments.typed("resources", resources, Resources)
            check_number(arguments, "timeout", timeout, 1)
            allowed = [namespace] if namespaces is None else _checked_namespaces(arguments, namespaces)
            pod_spec = deployment.checked_pod_spec(arguments, pod_spec)
            if pod_spec.keys() & {"serviceAccountName", "automountServiceAccountToken"}:
                arguments.add("pod_spec names a service account, but its permissions are given to its own; remove that")
            address, first_key = _access(arguments, server, api_key)
            self._pod = ControllerPod(
                name=arguments.name,
                namespace=namespace,
                namespaces=allowed,
                server=address,
                first_key=first_key,
                image=arguments.site.cluster.image(image),
                resources=resources,
                pod_spec=pod_spec,
            )
        super().__init__(arguments)
        self.namespaces = tuple(allowed)
        self.server = server
        for each in sorted({namespace, *allowed}):
            self._claim(f"a HeadscaleController for the namespace {each}", "give each namespaces of its own")
        self._claim(secret_identity(namespace, API_KEY_SECRET), "the controller keeps its API key there")
        self._depends_on += [self._site.namespace_ready(each) for each in allowed]
        if isinstance(server, ManagedServer):
            server.controller = self
            self._depends_on.append(server)
        if install_crds:
            self._depends_on += self._site.coordinator.shared(
                (self.cluster.identity, DEFINITION["metadata"]["name"]),
                lambda: CustomResourceDefinition(self, "crd", definitions=[DEFINITION]).releases,
            )
        self._add_rolling_release(timeout)
        self._site.coordinator.at_synth(self, self._render)

    def _render(self) -> None:
        secrets = [self._pod.first_key] if isinstance(self._pod.first_key, SecretRef) else []
        self._set_objects(self._pod.render(order_after_secrets(self._site, self._release, self.namespace, secrets)))


def _checked_namespaces(arguments: Arguments, namespaces: Sequence[str]) -> list[str]:
    listed = arguments.members("namespaces", namespaces)
    if not listed:
        arguments.add("namespaces is empty; list those whose HeadscaleUsers it serves")
    for namespace in listed:
        check_name(arguments, "namespaces", namespace)
    return sorted({str(namespace) for namespace in listed})


def _access(arguments: Arguments, server: object, api_key: object) -> tuple[str, str | SecretRef]:
    """The server's address, and where the first API key comes from. Neither argument is quoted back."""
    if isinstance(server, ManagedServer):
        if api_key is not None:
            arguments.add("api_key is for a server that Gatehouse does not run; remove it")
        if server.cluster.identity != arguments.site.cluster.identity:
            arguments.add(f"{server.node.path} is in another cluster; pass its address and an api_key=")
        if server.controller is not None:
            arguments.add(
                f"{server.node.path} already has the controller {server.controller.node.path}; "
                "declare one for it, before its first add_user()"
            )
        return server._api, server._container
    if not isinstance(server, str) or not re.fullmatch(r"https?://([-\w.]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?/?", server):
        raise ConfigError("server must be a Headscale, or an address such as 'https://vpn.example.com'")
    if not isinstance(api_key, SecretRef) or api_key.namespace not in (None, arguments.namespace):
        raise ConfigError("api_key must be a SecretRef in the controller's namespace, to a key of that server")
    return server.removesuffix("/"), api_key
