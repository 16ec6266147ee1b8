"""The headscale control server."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from constructs import Construct

from constructs_lib.checks.arguments import LABEL, check_number, release_name
from constructs_lib.checks.errors import ConfigError, Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import HEADSCALE
from constructs_lib.headscale import config as configuration
from constructs_lib.headscale.config import Keys, Nameserver
from constructs_lib.headscale.config_keys import checked_overrides
from constructs_lib.headscale.config_rules import RANGES, Rules
from constructs_lib.headscale.controller import HeadscaleController, ManagedServer
from constructs_lib.headscale.policy import HeadscalePolicy
from constructs_lib.headscale.pre_auth_key import PreAuthKey
from constructs_lib.headscale.server_objects import CONTAINER, HTTP, STUN_PORT_NAME, ServerPod, service_ports
from constructs_lib.headscale.settings import Derp, Oidc, Postgres
from constructs_lib.headscale.user import HeadscaleUser
from constructs_lib.ingress.controller import IngressController
from constructs_lib.ingress.publishing import Tls
from constructs_lib.kube.image import Image, as_image
from constructs_lib.kube.merging import merged
from constructs_lib.kube.quantity import Resources
from constructs_lib.pods import deployment
from constructs_lib.resources.secret import order_after_secrets
from constructs_lib.resources.volume import Volume
from constructs_lib.synth.component import Arguments, Dependency
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS
from constructs_lib.synth.service import ServedComponent, ServiceSettings

DEFAULT_IMAGE = "docker.io/headscale/headscale:0.29.8"
DEFAULT_CLAIM = "headscale-data"
_CONTROLLER_SUFFIX = "-controller"


class Headscale(ServedComponent, ManagedServer):
    """Clients log in to `host`, which may have a port. `ingress` publishes it, with `tls` as in `publish`.

    Machines are named under `base_domain`. They ask `nameservers` instead of their own resolvers, unless
    `override_local_dns` is False, and ask those of `split_dns` for its domains. `extra_records` has addresses by name.
    The server's key and its SQLite database are on `volume`, or else on a retained claim named "headscale-data".
    `config` is the escape hatch: keys of headscale's own file, which go over ours. `pod_spec` places the pod.
    There is one pod, so every change restarts the server.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        namespace: str,
        host: str,
        base_domain: str | None = None,
        name: str | None = None,
        ingress: IngressController | None = None,
        tls: Tls | None = None,
        prefixes: Sequence[str] = tuple(RANGES.values()),
        magic_dns: bool = True,
        nameservers: Sequence[Nameserver] = (),
        override_local_dns: bool | None = None,
        split_dns: Mapping[str, Nameserver | Sequence[Nameserver]] | None = None,
        search_domains: Sequence[str] = (),
        extra_records: Mapping[str, str | Sequence[str]] | None = None,
        derp: Derp = Derp(),
        oidc: Oidc | None = None,
        database: Postgres | None = None,
        volume: Volume | None = None,
        policy: HeadscalePolicy | None = None,
        image: str | Image = DEFAULT_IMAGE,
        resources: Resources = Resources(memory="128Mi"),
        config: Mapping[str, Any] | None = None,
        pod_spec: Mapping[str, Any] | None = None,
        timeout: int = DEFAULT_TIMEOUT_SECONDS,
        depends_on: Sequence[Dependency] = (),
    ) -> None:
        limit = deployment.MAX_STATEFUL_SET_NAME_LENGTH - len(_CONTROLLER_SUFFIX)
        with Arguments(scope, id, name=name, namespace=namespace, depends_on=depends_on, name_limit=limit) as arguments:
            with Problems() as types:  # what the other checks take apart
                types.typed("derp", derp, Derp)
                types.typed("resources", resources, Resources)
                types.typed("ingress", ingress, IngressController, optional=True)
                types.typed("volume", volume, Volume, optional=True)
                types.typed("policy", policy, HeadscalePolicy, optional=True)
                for argument, value, kind in (("oidc", oidc, Oidc), ("database", database, Postgres)):
                    if not isinstance(value, kind | None):  # not quoted back, as it may hold a secret
                        types.add(f"{argument} is a {type(value).__name__}; pass {kind.__name__}(...)")
            arguments.typed("magic_dns", magic_dns, bool)
            arguments.typed("override_local_dns", override_local_dns, bool, optional=True)
            check_number(arguments, "timeout", timeout, 1)
            service = ServiceSettings(ports=service_ports(derp))
            service.check(arguments)
            host_name, port = "host.invalid", ""
            with arguments.catching():
                host_name, port = configuration.split_host(host)
            if tls is not None and ingress is None:
                arguments.add("tls ends at the ingress; pass ingress= too")

            url = f"{'http' if ingress and tls is None else 'https'}://{host_name}{port}"
            overrides = checked_overrides(arguments, arguments.keyed("config", config))
            keys = {
                **configuration.server_keys(arguments, url, prefixes, has_policy=policy is not None),
                "dns.base_domain": base_domain.lower().removesuffix(".")
                if isinstance(base_domain, str)
                else base_domain,
                "dns.magic_dns": magic_dns,
                "dns.override_local_dns": bool(nameservers) if override_local_dns is None else override_local_dns,
                **configuration.dns_keys(
                    arguments,
                    nameservers=nameservers,
                    split_dns=split_dns,
                    search_domains=search_domains,
                    extra_records=extra_records,
                ),
                **configuration.derp_keys(derp),
                **configuration.database_keys(database),
                **(configuration.oidc_keys(oidc) if oidc else {}),
            }
            keys = merged(keys, overrides)
            keys = {key: value for key, value in keys.items() if value is not None}
            Rules(arguments, keys, overrides).check()
            self._secrets = [*([oidc.client_secret] if oidc else []), *([database.password] if database else [])]
            _check_neighbours(arguments, volume, [secret.namespace for secret in self._secrets])
            pod_spec = deployment.checked_pod_spec(arguments, pod_spec)
            running = arguments.site.cluster.image(image)
            _check_version(arguments, as_image(image))
            rules = None if policy is None else policy.to_dict()
            files = [] if arguments.found else [configuration.config_file(keys)]
            self._pod = ServerPod(
                name=arguments.name,
                image=running,
                resources=resources,
                files=files if rules is None else [*files, configuration.json_file(configuration.POLICY_FILE, rules)],
                derp=derp,
                oidc_secret=oidc.client_secret if oidc else None,
                database_password=database.password if database else None,
                pod_spec=pod_spec,
            )
        arguments.warnings.extend(_warnings(keys, rules, stun_proxied=bool(ingress and not derp.host_port)))
        super().__init__(arguments)
        self.url: str = keys["server_url"]
        """For `tailscale up --login-server`."""
        self.policy = policy
        self._timeout, self._has_oidc = timeout, oidc is not None
        # With its final dot, no search domain can answer for it and be sent the API key.
        self._api = f"http://{self.name}.{namespace}.svc.{self.cluster.domain}.:{HTTP.port}"
        self._container = f"{namespace}/{self.name}-0/{CONTAINER}"

        self.volume = volume or self._site.coordinator.shared(
            (self.cluster.identity, namespace, DEFAULT_CLAIM),
            lambda: Volume(self, "data", name=DEFAULT_CLAIM, namespace=namespace, size="1Gi"),
        )
        self._claim(f"a server on the claim {namespace}/{self.volume.name}", "give each a volume= of its own")
        self._depends_on.append(self.volume)
        self._add_rolling_release(timeout)
        self.service = self._add_service(service, self._pod.labels)
        if ingress is not None:
            ingress.publish(self.service, host=host_name, tls=tls)
            if derp.embedded and not derp.host_port:
                ingress.expose(self.service, port=derp.stun_port, service_port=STUN_PORT_NAME)
        self._site.coordinator.at_synth(self, self._render)

    def add_user(
        self,
        user_name: str,
        *,
        pre_auth_key: PreAuthKey | None = None,
        namespace: str | None = None,
        name: str | None = None,
        retain: bool = True,
    ) -> HeadscaleUser:
        """A `HeadscaleUser` in the server's stack, and by default in its namespace.

        Unless the server has been given a `HeadscaleController`, this adds one that acts in that namespace alone.
        """
        if not isinstance(user_name, str):
            raise ConfigError(f"{self.node.path}: add_user got {shown(user_name)}; give the user's name")
        if self.controller is None:
            HeadscaleController(
                self,
                "controller",
                name=self.name + _CONTROLLER_SUFFIX,
                namespace=self.namespace,
                server=self,
                pod_spec={key: value for key, value in self._pod.pod_spec.items() if key in deployment.PLACEMENT},
                timeout=self._timeout,
            )
        assert self.controller is not None
        if name is None:
            name = user_name if re.fullmatch(LABEL, user_name) else release_name("user", user_name)
        namespace = namespace or self.namespace
        if self.node.try_find_child(f"{name}.{namespace}"):
            raise ConfigError(f"{self.node.path}: has the user {name} twice; for a second key, pass another name=")
        return HeadscaleUser(
            self,
            f"{name}.{namespace}",
            name=name,
            namespace=namespace,
            controller=self.controller,
            user_name=user_name,
            pre_auth_key=pre_auth_key,
            retain=retain,
            timeout=self._timeout,
        )

    def _render(self) -> None:
        versions = order_after_secrets(self._site, self._release, self.namespace, self._secrets)
        self._set_objects(self._pod.render(self.volume.name, versions))


def _check_neighbours(arguments: Arguments, volume: Volume | None, secret_namespaces: Sequence[str | None]) -> None:
    for namespace in secret_namespaces:
        if namespace not in (None, arguments.namespace):
            arguments.add(f"a Secret of oidc or database is in the namespace {namespace}; declare it in this one")
    if volume is None:
        return
    if (volume.cluster.identity, volume.namespace) != (arguments.site.cluster.identity, arguments.namespace):
        arguments.add(f"{volume.node.path} is in another namespace or cluster; a pod mounts only claims beside it")
    if not volume.access_mode.startswith("ReadWriteOnce"):
        arguments.add(
            f"{volume.node.path} is {volume.access_mode}, but the server is its one writer; use ReadWriteOnce"
        )


def _check_version(problems: Problems, image: Image) -> None:
    """Its database refuses a skipped minor version and an older one, and each version has other keys."""
    version = re.match(r"v?(\d+)(?:\.(\d+))?(?:[-.]|\Z)", image.tag or "")
    floats = image.name == HEADSCALE and not (
        image.digest or is_token(image.tag) or re.match(r"v?0\.29\.\d", image.tag or "")
    )
    if floats or (version and version.groups() != ("0", "29")):
        problems.add(f"image is {image}, but this configuration is for headscale 0.29; use a tag such as 0.29.8")


def _warnings(keys: Keys, policy: Mapping[str, Any] | None, *, stun_proxied: bool) -> list[str]:
    allowed = any(keys.get(f"oidc.allowed_{kind}") for kind in ("domains", "users", "groups"))
    targets = (target for rule in (policy or {}).get("nodeAttrs", ()) if rule.get("attr") for target in rule["target"])
    findings = {
        "its policy's nodeAttrs name users or groups, and headscale does not start while one of those users is "
        "missing; deploy the users first, or target a tag, autogroup:member or '*'": any(
            "@" in target or target.startswith("group:") for target in targets
        ),
        "is published with no tls=, so logins and its API are in clear": keys["server_url"].startswith("http://"),
        "lets in every account of its OIDC provider; give Oidc an allowed_ list": "oidc.issuer" in keys and not allowed,
        "its policy has no acls and no grants, so it allows everything; acls=[] allows nothing": (
            policy is not None and not {"acls", "grants"} & policy.keys()
        ),
        "its STUN port is behind the ingress, which hides each client's address, so more traffic is relayed; "
        "where the host's address is the server's node, use Derp(host_port=True)": (
            stun_proxied and keys["derp.server.enabled"]
        ),
    }
    return [warning for warning, holds in findings.items() if holds]
