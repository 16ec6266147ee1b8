"""A user of a tailnet."""

import re
from collections.abc import Sequence

from constructs import Construct

from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, release_name
from constructs_lib.checks.errors import ConfigError, nearest, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.headscale.controller import HeadscaleController, ManagedServer
from constructs_lib.headscale.policy import HeadscalePolicy
from constructs_lib.headscale.policy_words import user_alias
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
        shut_out: Whether to expire all of the user's keys and machines, and keep them so. No user is made or deleted,
            and `user_name` may also be an email address or an OIDC identifier. Default: False.
        must_exist: With `shut_out`, whether the deploy fails if headscale has no such user. Default: True.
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
        shut_out: bool = False,
        must_exist: bool = True,
        timeout: int = DEFAULT_TIMEOUT_SECONDS,
        depends_on: Sequence[Construct] = (),
    ) -> None:
        with Arguments(HeadscaleUser, locals(), name_limit=MAX_SUBDOMAIN_LENGTH, dots=True) as arguments:
            user_name = arguments.name if user_name is None else user_name
            if shut_out:
                _check_shut_out(arguments, user_name, controller, has_more=pre_auth_key is not None or not retain)
            elif not must_exist:
                arguments.add("must_exist is only for shut_out=True; remove it")
            elif not isinstance(user_name, str) or not re.fullmatch(USER_NAME, user_name):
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
        has_oidc = controller.server._has_oidc if isinstance(controller.server, ManagedServer) else None
        if "@" in user_name and has_oidc and not shut_out:
            arguments.warnings.append(
                f"if {user_name} later logs in through OIDC, headscale makes a second user of that name, and does not "
                "start with a policy that names them; declare people only after their first login"
            )
        arguments.depends_on.append(controller)
        self._start(arguments)
        self.user_name = user_name
        shared = self._site.coordinator.shared
        first, its_retain, is_shut_out = shared((controller, user_name), lambda: (self, retain, shut_out))
        if is_shut_out != shut_out:
            self._site.coordinator.report(self, f"{first.node.path} is the same user; keep only the one that shuts out")
        elif its_retain != retain:
            self._site.coordinator.report(self, f"{first.node.path} is the same user; give both the same retain=")
        self._key = pre_auth_key
        self._claim(OBJECT(f"{PLURAL}.{GROUP}", namespace, self.name))
        if pre_auth_key is not None:
            self._claim(OBJECT("Secret", namespace, pre_auth_key.secret_name, fix="give the key another secret_name="))
        spec, added_fields = user_spec(user_name, pre_auth_key, retain=retain)
        ready = [*["--added-fields"] * added_fields, "ready"]
        if shut_out:
            spec["shutOut"] = {"enabled": True, "watchLogins": has_oidc is not False}
            ready = ["--added-fields", *["--must-exist"] * must_exist, "shut-out"]
        objects = [{"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": {"name": self.name}, "spec": spec}]
        if self.cluster.wait:
            objects += controller._pod.waiting_pods(namespace, self.name, timeout, ready)
        release = Release.rolling(self, timeout, name=release_name("headscaleuser", self.name), role="headscaleuser")
        release.set_objects(objects)

    @property
    def key(self) -> SecretRef:
        """A reference to its pre-auth key, for the `env` of a Workload."""
        if self._key is None:
            raise ConfigError(f"{self.node.path}: has no key; pass pre_auth_key=PreAuthKey(secret_name=...)")
        return SecretRef(self._key.secret_name, AUTH_KEY, namespace=self.namespace)


def _check_shut_out(arguments: Arguments, user_name: object, controller: object, *, has_more: bool) -> None:
    if has_more:
        arguments.add("someone who is shut out gets no key, and is not deleted; remove pre_auth_key and retain")
    if not isinstance(user_name, str) or is_token(user_name) or not re.fullmatch(r"\S*[^\s@]", user_name):
        arguments.add(f"the user name is {shown(user_name)}; write out a name with no '@' at its end, or an email")
        return
    server = controller.server if isinstance(controller, HeadscaleController) else None
    # headscale cannot refuse one user's login, so for a moment a new machine has whatever the policy gives its user.
    if isinstance(server, ManagedServer) and server.policy and (places := _naming(server.policy, user_name)):
        arguments.add(f"{user_name} is shut out, but the policy has them in {', '.join(places)}; take them out there")


def _naming(policy: HeadscalePolicy, user_name: str) -> list[str]:
    """Returns the places in a policy that give something to a user by name."""
    fields = policy.to_dict()
    approvers = fields.get("autoApprovers", {})
    lists = {
        **fields.get("groups", {}),
        **{f"the owners of {tag}": owners for tag, owners in fields.get("tagOwners", {}).items()},
        **{f"the approvers of {route}": each for route, each in approvers.get("routes", {}).items()},
        "the approvers of exit nodes": approvers.get("exitNode", ()),
    }
    for field in ("acls", "grants", "ssh"):
        lists |= {f"{field}[{index}].src": rule["src"] for index, rule in enumerate(fields.get(field, ()))}
    return [
        place
        for place, aliases in lists.items()
        if any("@" in alias and user_alias(alias.strip()) == user_alias(user_name) for alias in aliases)
    ]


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
            if tag not in (*defined, *controller.server._router_tags):
                fix = f"did you mean {meant}?" if (meant := nearest(tag, defined)) else "add it there"
                arguments.add(f"its key has {tag}, which is not in the policy's tagOwners; {fix}")
