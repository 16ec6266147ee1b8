"""A user of a tailnet."""

import re
from collections.abc import Sequence

from constructs import Construct

from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_number, release_name
from constructs_lib.checks.errors import ConfigError, nearest, shown
from constructs_lib.headscale.controller import HeadscaleController, ManagedServer
from constructs_lib.headscale.pre_auth_key import PreAuthKey
from constructs_lib.headscale.reconciler.names import AUTH_KEY, GROUP, KIND, PLURAL, USER_NAME, VERSION
from constructs_lib.headscale.resource import user_spec
from constructs_lib.kube.refs import SecretRef
from constructs_lib.resources.secret import secret_identity
from constructs_lib.synth.component import Arguments, Dependency
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS, ReleasedComponent


class HeadscaleUser(ReleasedComponent):
    """`user_name` is its name in headscale, and is `name` by default. One that exists already is taken as it is.

    A deploy returns when the user and its key exist. Removing it expires the key. The user and its machines stay,
    unless it was last deployed with `retain=False`.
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
        depends_on: Sequence[Dependency] = (),
    ) -> None:
        with Arguments(
            scope, id, name=name, namespace=namespace, depends_on=depends_on, name_limit=MAX_SUBDOMAIN_LENGTH, dots=True
        ) as arguments:
            user_name = arguments.name if user_name is None else user_name
            if not isinstance(user_name, str) or not re.fullmatch(USER_NAME, user_name):
                arguments.add(
                    f"the user name {shown(user_name)} is not allowed; use 2 or more characters: a letter, "
                    "then letters, digits, '-', '.', '_' and at most one '@'"
                )
            elif user_name.endswith("@"):
                arguments.add(f"the user name {shown(user_name)} is as a policy writes it; drop the '@'")
            if not isinstance(pre_auth_key, PreAuthKey | None):  # not quoted back, as it may be a key
                arguments.add(f"pre_auth_key is a {type(pre_auth_key).__name__}; pass PreAuthKey(secret_name=...)")
            arguments.typed("retain", retain, bool)
            check_number(arguments, "timeout", timeout, 1)
            arguments.typed("controller", controller, HeadscaleController)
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
        super().__init__(arguments)
        self.user_name = user_name
        first, its_retain = self._site.coordinator.shared((controller, user_name), lambda: (self, retain))
        if its_retain != retain:
            self._site.coordinator.report(self, f"{first.node.path} is the same user; give both the same retain=")
        self._key = pre_auth_key
        self._claim(f"{PLURAL}.{GROUP} {namespace}/{self.name}")
        if pre_auth_key is not None:
            self._claim(secret_identity(namespace, pre_auth_key.secret_name), "give the key another secret_name=")
        spec, added_fields = user_spec(user_name, pre_auth_key, retain=retain)
        objects = [{"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": {"name": self.name}, "spec": spec}]
        if self.cluster.wait:
            objects += controller._pod.waiting_pods(namespace, self.name, timeout, added_fields=added_fields)
        self._add_rolling_release(timeout, name=release_name("headscaleuser", self.name), role="headscaleuser")
        self._set_objects(objects)

    @property
    def key(self) -> SecretRef:
        """Its pre-auth key, as for a Workload's `env`."""
        if self._key is None:
            raise ConfigError(f"{self.node.path}: has no key; pass pre_auth_key=PreAuthKey(secret_name=...)")
        return SecretRef(self._key.secret_name, AUTH_KEY, namespace=self.namespace)


def _check_controller(arguments: Arguments, controller: HeadscaleController, tags: Sequence[str]) -> None:
    if controller.cluster.identity != arguments.site.cluster.identity:
        arguments.add(f"{controller.node.path} is in another cluster; declare the user beside it")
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
