"""A user of a tailnet."""

import re
from collections.abc import Sequence

from constructs import Construct

from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, release_name
from constructs_lib.checks.errors import ConfigError, nearest, shown
from constructs_lib.headscale.controller import HeadscaleController, ManagedServer
from constructs_lib.headscale.pre_auth_key import PreAuthKey
from constructs_lib.headscale.reconciler.names import AUTH_KEY, GROUP, KIND, PLURAL, USER_NAME, VERSION
from constructs_lib.headscale.resource import user_spec
from constructs_lib.kube.refs import SecretRef
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.claims import OBJECT
from constructs_lib.synth.component import Component
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS, Release


class HeadscaleUser(Component):
    """A user of a tailnet. A user that already exists in headscale is taken over as it is.

    A deploy returns when the user and the key exist. Removing the construct expires the key.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        namespace: Its Kubernetes namespace.
        controller: The controller that serves this namespace.
        name: The name of the Kubernetes resource. Default: `id`.
        user_name: The user's name in headscale. Default: `name`.
        pre_auth_key: A key to keep in a Secret for this user. Default: none.
        retain: Whether the user and their machines stay when this is removed. To delete them, deploy once with it off,
            and then remove it. Default: True.
        timeout: Seconds to wait until it is ready. After that the deploy fails and is rolled back. Default: 300.
        depends_on: Constructs or Terraform resources to apply first. Default: none.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        namespace: str,
        controller: HeadscaleController,
        name: str | None = None,
        user_name: str | None = None,
        pre_auth_key: PreAuthKey | None = None,
        retain: bool = True,
        timeout: int = DEFAULT_TIMEOUT_SECONDS,
        depends_on: Sequence[Construct] = (),
    ) -> None:
        with Arguments(HeadscaleUser, locals(), name_limit=MAX_SUBDOMAIN_LENGTH, dots=True) as arguments:
            user_name = arguments.name if user_name is None else user_name
            if not isinstance(user_name, str) or not re.fullmatch(USER_NAME, user_name):
                arguments.add(
                    f"the user name {shown(user_name)} is not allowed; use 2 or more characters: a letter, "
                    "then letters, digits, '-', '.', '_' and at most one '@'"
                )
            elif user_name.endswith("@"):
                arguments.add(f"the user name {shown(user_name)} ends in '@', which only a policy needs; drop the '@'")
            if not isinstance(pre_auth_key, PreAuthKey | None):  # not quoted back, as it may be a key
                arguments.add(f"pre_auth_key is {type_of(pre_auth_key)}; pass PreAuthKey(secret_name=...)")
            if isinstance(controller, HeadscaleController):
                _check_controller(
                    arguments, controller, pre_auth_key.tags if isinstance(pre_auth_key, PreAuthKey) else ()
                )
        if "@" in user_name and isinstance(controller.server, ManagedServer) and controller.server._has_oidc:
            arguments.warnings.append(
                f"if {user_name} later logs in through OIDC, headscale makes a second user of that name, and does not "
                "start with a policy that names them; declare people only after their first login"
            )
        arguments.depends_on.append(controller)
        self._start(arguments)
        self.user_name = user_name
        first, its_retain = self._site.coordinator.shared((controller, user_name), lambda: (self, retain))
        if its_retain != retain:
            self._site.coordinator.report(self, f"{first.node.path} is the same user; give both the same retain=")
        self._key = pre_auth_key
        self._claim(OBJECT(f"{PLURAL}.{GROUP}", namespace, self.name))
        if pre_auth_key is not None:
            self._claim(OBJECT("Secret", namespace, pre_auth_key.secret_name, fix="give the key another secret_name="))
        spec, added_fields = user_spec(user_name, pre_auth_key, retain=retain)
        objects = [{"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": {"name": self.name}, "spec": spec}]
        if self.cluster.wait:
            objects += controller._pod.waiting_pods(namespace, self.name, timeout, added_fields=added_fields)
        release = Release.rolling(self, timeout, name=release_name("headscaleuser", self.name), role="headscaleuser")
        release.set_objects(objects)

    @property
    def key(self) -> SecretRef:
        """A reference to its pre-auth key, for the `env` of a Workload."""
        if self._key is None:
            raise ConfigError(f"{self.node.path}: has no key; pass pre_auth_key=PreAuthKey(secret_name=...)")
        return SecretRef(self._key.secret_name, AUTH_KEY, namespace=self.namespace)


def _check_controller(arguments: Arguments, controller: HeadscaleController, tags: Sequence[str]) -> None:
    if controller.cluster.identity != arguments.cluster.identity:
        arguments.add(f"{controller.node.path} is in another cluster; declare the user in that cluster")
    if arguments.namespace not in controller.namespaces:
        arguments.add(
            f"{controller.node.path} acts only in {', '.join(controller.namespaces)}; before the first user, declare "
            f"HeadscaleController(..., server=, namespaces=[{shown(arguments.namespace)}, ...])"
        )
    if tags and isinstance(controller.server, ManagedServer) and controller.server.policy is not None:
        defined = controller.server.policy.to_dict().get("tagOwners", {})
        for tag in tags:
            if tag not in defined:
                fix = f"did you mean {meant}?" if (meant := nearest(tag, defined)) else "add it there"
                arguments.add(f"its key has {tag}, which is not in the policy's tagOwners; {fix}")
