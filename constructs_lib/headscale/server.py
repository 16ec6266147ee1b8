"""The headscale control server."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from constructs import Construct

from constructs_lib.checks.arguments import LABEL, is_ip_address, release_name
from constructs_lib.checks.errors import ConfigError, Problems, checks_types
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import HEADSCALE
from constructs_lib.dns.server.coredns import CoreDns
from constructs_lib.headscale import config as configuration
from constructs_lib.headscale.additions import Additions, with_dns, with_policy
from constructs_lib.headscale.backup.part import Backups
from constructs_lib.headscale.backup.settings import Backup
from constructs_lib.headscale.config import Keys, Nameserver
from constructs_lib.headscale.config_keys import checked_overrides
from constructs_lib.headscale.config_rules import RANGES, Rules
from constructs_lib.headscale.controller import HeadscaleController
from constructs_lib.headscale.lockout import DNS_PORT, Lockout, Surroundings
from constructs_lib.headscale.policy import HeadscalePolicy
from constructs_lib.headscale.pre_auth_key import PreAuthKey
from constructs_lib.headscale.reloader_objects import Reloader, check_pod_spec
from constructs_lib.headscale.routers import subnet_router
from constructs_lib.headscale.routers.private_ingress import PrivateIngress
from constructs_lib.headscale.routers.subnet_router import RoutedServer
from constructs_lib.headscale.server_objects import CONTAINER, HTTP, STUN_PORT_NAME, ServerPod, service_ports
from constructs_lib.headscale.settings import Derp, Oidc, Postgres
from constructs_lib.headscale.user import HeadscaleUser
from constructs_lib.ingress.calls import StoredTls, Tls
from constructs_lib.ingress.controller import IngressController
from constructs_lib.ingress.options import RouteDefaults
from constructs_lib.ingress.records import Dns
from constructs_lib.kube.image import Image, as_image
from constructs_lib.kube.merging import merged
from constructs_lib.kube.quantity import Resources
from constructs_lib.pods import deployment
from constructs_lib.resources.secret import order_after_secrets
from constructs_lib.resources.volume import Volume
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.claims import Unique
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS, Release
from constructs_lib.synth.service import ServiceSettings, add_service
from constructs_lib.synth.values import Values

DEFAULT_IMAGE = "docker.io/headscale/headscale:0.29.8"
DEFAULT_CLAIM = "headscale-data"
_CONTROLLER_SUFFIX = "-controller"
_MAX_NAME_LENGTH = deployment.MAX_STATEFUL_SET_NAME_LENGTH - len(_CONTROLLER_SUFFIX)
_WRITER = Unique[str, str]("a server on the claim {}/{}", "give each a volume= of its own")


class Headscale(RoutedServer):
    """A headscale control server. It has one pod, which takes a new policy or extra record without a restart.

    `.url` is the address that clients log in to, `.service` its Service, and `.volume` the claim with its data.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        namespace: Its Kubernetes namespace.
        host: The name that clients log in to, with an optional port.
        base_domain: The domain under which machines are named. It is required while `magic_dns` is on. Default: none.
        name: The name of its objects. Default: `id`.
        ingress: The controller that publishes `host`. Default: none, so publish `.service` yourself.
        tls: The certificate, as for `publish`. Default: none.
        prefixes: The IPv4 and IPv6 ranges of the machines' addresses. Default: Tailscale's two ranges.
        magic_dns: Whether machines can be reached by name. Default: True.
        nameservers: The resolvers for machines, as addresses or `CoreDns` constructs. Default: none.
        override_local_dns: Whether machines use `nameservers` instead of their own resolvers. Default: they do if any
            are given.
        split_dns: The resolvers for particular domains. `host` and the OIDC provider must resolve without the tailnet.
            Default: none.
        search_domains: Search domains for machines. Default: none.
        extra_records: The address, or addresses, of more names inside the tailnet. Default: none.
        derp: The relays. Default: Tailscale's public relays.
        oidc: An OpenID Connect provider for logins. Default: none.
        database: A PostgreSQL database. Default: SQLite, on the volume.
        volume: The volume for the server's private key and its SQLite database. Default: a retained 1Gi claim named
            "headscale-data".
        backup: Which copies of the database and keys are taken. None takes none, and turns `gatehouse backup` off.
            Default: one before each change of `image`, with no schedule.
        policy: Who may reach what. Default: none, which allows everything.
        image: An image of headscale 0.29. Default: "docker.io/headscale/headscale:0.29.8".
        resources: The pod's requests and limits. Default: 50m of CPU and 128Mi of memory, with no limits.
        config: Keys of headscale's own configuration file, which are merged over ours. Default: none.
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
        backup: Backup | None = Backup(),
        policy: HeadscalePolicy | None = None,
        image: str | Image = DEFAULT_IMAGE,
        resources: Resources = Resources(memory="128Mi"),
        config: Mapping[str, Any] | None = None,
        pod_spec: Mapping[str, Any] | None = None,
        timeout: int = DEFAULT_TIMEOUT_SECONDS,
        depends_on: Sequence[Construct] = (),
    ) -> None:
        with Arguments(Headscale, locals(), name_limit=_MAX_NAME_LENGTH) as arguments:
            service = ServiceSettings(ports=service_ports(derp)).checked(arguments)
            host_name, port = configuration.split_host(arguments, host)
            if tls is not None and ingress is None:
                arguments.add("tls ends at the ingress; pass ingress= too")
            url = f"{'http' if ingress and tls is None else 'https'}://{host_name}{port}"
            keys = configuration.server_keys(arguments, url, prefixes, has_policy=policy is not None)
            keys |= configuration.dns_keys(
                arguments,
                base_domain=base_domain,
                magic_dns=magic_dns,
                nameservers=nameservers,
                override_local_dns=override_local_dns,
                split_dns=split_dns,
                search_domains=search_domains,
                extra_records=extra_records,
            )
            keys |= (
                configuration.derp_keys(derp) | configuration.database_keys(database) | configuration.oidc_keys(oidc)
            )
            keys = _with_overrides(arguments, keys, config)
            self._pod = ServerPod(
                name=arguments.name,
                image=_checked_image(arguments, image),
                resources=resources,
                pod_spec=deployment.checked_pod_spec(arguments, pod_spec),
                derp=derp,
                metrics_address=str(keys.get("metrics_listen_addr", "")),
                oidc_secret=oidc.client_secret if oidc else None,
                database_password=database.password if database else None,
            )
            check_pod_spec(arguments, self._pod.pod_spec)
            if not arguments.found:
                configuration.files(keys, None if policy is None else policy.to_dict())  # refuses what does not fit
            self._python = arguments.image(deployment.PYTHON_IMAGE)
            self._backups = Backups(arguments, backup, database, volume)
            _check_neighbours(arguments, volume, [secret.namespace for secret in self._pod.secrets])
        arguments.warnings.extend(_warnings(keys, policy, stun_proxied=bool(ingress and not derp.host_port)))
        self._start(arguments)
        self.url: str = keys["server_url"]
        """The address for `tailscale up --login-server`."""
        self.policy = policy
        self._keys, self._ingress = keys, ingress
        self._additions: list[Additions | Callable[[], Additions]] = []
        self._timeout, self._has_oidc = timeout, oidc is not None
        # The final dot keeps a search domain from answering for this name, and being sent the API key.
        self._api = f"http://{self.name}.{namespace}.svc.{self.cluster.domain}.:{HTTP.port}"
        self._container = f"{namespace}/{self.name}-0/{CONTAINER}"
        self.volume = self._take_volume(volume)
        self._backups.join(self)
        self._release = Release.rolling(self, timeout)
        self.service = add_service(self, service, self._pod.labels)
        if ingress is not None:
            ingress.publish(self.service, host=host_name, tls=tls)
            if derp.embedded and not derp.host_port:
                ingress.expose(self.service, port=derp.stun_port, service_port=STUN_PORT_NAME)
        # This renders after the steps of the constructs that are declared later, which may add to the server.
        self._at_synth(lambda: self._at_synth(self._render))

    @checks_types
    def add_user(
        self,
        user_name: str,
        *,
        pre_auth_key: PreAuthKey | None = None,
        namespace: str | None = None,
        name: str | None = None,
        retain: bool = True,
    ) -> HeadscaleUser:
        """Adds a `HeadscaleUser` to the server's stack, and a controller if the server does not have one yet.

        Args:
            user_name: The user's name in headscale.
            pre_auth_key: A key to keep in a Secret for this user. Default: none.
            namespace: The namespace of the resource and the key. Another one needs a `HeadscaleController` of your own.
                Default: the server's.
            name: The name of the Kubernetes resource. Default: made from `user_name`.
            retain: Whether the user and their machines stay when this is removed. To delete them, deploy once with it
                off, and then remove it. Default: True.
        """
        return self._user(user_name, namespace, name, pre_auth_key=pre_auth_key, retain=retain)

    @checks_types
    def shut_out(
        self, user_name: str, *, must_exist: bool = True, namespace: str | None = None, name: str | None = None
    ) -> HeadscaleUser:
        """Expires all the keys and machines of a user, and keeps them so while this is in the code. Nothing is deleted.

        It takes the place of that user's `add_user`, if there is one. Tagged machines belong to no user, and stay.

        Args:
            user_name: The user's name, email address or OIDC identifier in headscale.
            must_exist: Whether the deploy fails if headscale has no such user. Default: True.
            namespace: The namespace of the resource, as for `add_user`. Default: the server's.
            name: The name of the Kubernetes resource. Default: made from `user_name`.
        """
        return self._user(user_name, namespace, name, shut_out=True, must_exist=must_exist)

    def _user(self, user_name: str, namespace: str | None, name: str | None, **settings: Any) -> HeadscaleUser:
        controller = self._need_controller()
        if name is None:
            name = user_name if re.fullmatch(LABEL, user_name) else release_name("user", user_name)
        namespace = namespace or self.namespace
        if self.node.try_find_child(f"{name}.{namespace}"):
            fix = "for a second key, pass another name=; to shut them out, remove their add_user()"
            raise ConfigError(f"{self.node.path}: has the user {name} twice; {fix}")
        return HeadscaleUser(
            self,
            f"{name}.{namespace}",
            name=name,
            namespace=namespace,
            controller=controller,
            user_name=user_name,
            timeout=self._timeout,
            **settings,
        )

    @checks_types
    def private_ingress(
        self,
        id: str,
        *,
        namespace: str,
        address: str,
        dns: Dns = None,
        domains: Sequence[str] = (),
        name: str | None = None,
        replicas: int = 2,
        routers: int = 2,
        default_tls: StoredTls | None = None,
        route_defaults: RouteDefaults | None = None,
        access_log: bool | None = None,
        image: str | Image | None = None,
        router_image: str | Image = subnet_router.DEFAULT_IMAGE,
        pod_spec: Mapping[str, Any] | None = None,
        timeout: int = DEFAULT_TIMEOUT_SECONDS,
    ) -> IngressController:
        """Adds a controller with no public port, and a `SubnetRouter` for its address alone, to the server's stack.

        Only the tailnet resolves the hosts that it publishes.

        Args:
            id: Its id in the server.
            namespace: The controller's namespace. The router is in the server's.
            address: A free address of the cluster's Service range. The policy says who may reach it.
            dns: The public DNS. It gets no record, and synth checks that no private name clashes with its zones.
                Default: that of the server's `ingress`.
            domains: Domains that have only private hosts. A new host under one of them, or under `base_domain`, does
                not restart the server. Default: none.
            name: The name of the controller and its IngressClass. The router is NAME-router. Default: `id`.
            replicas: The number of the controller's pods. Default: 2.
            routers: The number of the router's pods. Default: 2.
            default_tls: As for `IngressController`. Default: none.
            route_defaults: As for `IngressController`. Default: nothing.
            access_log: Whether it logs each request. Default: it does not.
            image: Traefik's image. Default: as for `IngressController`.
            router_image: Tailscale's image. Default: "docker.io/tailscale/tailscale:v1.102.3".
            pod_spec: PodSpec fields for the controller's pods. The router takes only the placement. Default: none.
            timeout: Seconds to wait until each is ready. After that the deploy fails and is rolled back. Default: 300.
        """
        given = dict(locals())
        return PrivateIngress(given.pop("self"), **given)

    def _need_controller(self) -> HeadscaleController:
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
        return self.controller

    def _take_volume(self, given: Volume | None) -> Volume:
        volume = given or self._site.coordinator.shared(
            (self.cluster.identity, self.namespace, DEFAULT_CLAIM),
            lambda: Volume(self, "data", name=DEFAULT_CLAIM, namespace=self.namespace, size="1Gi"),
        )
        self._claim(_WRITER(self.namespace, volume.name))
        self._depends_on.append(volume)
        return volume

    def _add(self, additions: Additions | Callable[[], Additions]) -> None:
        """Adds another construct's part to the server. A function is called at synth."""
        self._additions.append(additions)

    def _render(self) -> None:
        additions = [each() if callable(each) else each for each in self._additions]
        keys = with_dns(self._keys, additions)
        policy = with_policy(None if self.policy is None else self.policy.to_dict(), additions)
        outcome = Lockout(keys, self._surroundings(additions, policy or {})).prevented()
        for warning in outcome.warnings:
            self._warn(warning)
        files = configuration.files(with_dns(keys, [Additions(extra_records=outcome.records)]), policy)
        pod = replace(self._pod, additions=additions)
        reloader = Reloader(
            server=self.name,
            namespace=self.namespace,
            labels=pod.labels,
            image=self._python,
            pod_spec=pod.pod_spec,
            timeout=self._timeout,
        )
        objects = pod.render(files, reloader, self.volume.name, order_after_secrets(self._release, pod.secrets))
        objects = [*self._backups.added_to(objects), *(reloader.hooks() if self.cluster.wait else ())]
        self._release.set_values(Values.for_objects(objects).with_program(reloader.program))

    def _surroundings(self, additions: Sequence[Additions], policy: Mapping[str, Any]) -> Surroundings:
        inside = [address for each in additions for addresses in each.split_dns.values() for address in addresses]
        inside += (each.addresses[0] for each in self.node.children if isinstance(each, PrivateIngress))
        if self._keys.keys() & {"dns.nameservers.split", "dns.nameservers.global"}:
            servers = (each for each in self.node.root.node.find_all() if isinstance(each, CoreDns))
            inside += (address for each in servers for address in (each.address, each.cluster_ip) if address)
        edge = self._ingress.addresses if self._ingress else ()
        routes = self._ingress.routes if self._ingress and edge and all(map(is_ip_address, edge)) else ()
        return Surroundings(
            inside=inside,
            edge=edge,
            edge_has_dns=any(each.port == DNS_PORT for each in self._ingress.ports) if self._ingress else False,
            published={each.host: edge for each in routes},
            policy=policy,
        )


def _with_overrides(problems: Problems, ours: Keys, config: Mapping[str, Any] | None) -> Keys:
    """Merges the `config` argument over our settings, and checks the result as headscale would."""
    overrides = checked_overrides(problems, problems.keyed("config", config))
    keys = {key: value for key, value in merged(ours, overrides).items() if value is not None}
    Rules(problems, keys, overrides).check()
    return keys


def _check_neighbours(arguments: Arguments, volume: Volume | None, secret_namespaces: Sequence[str | None]) -> None:
    for namespace in secret_namespaces:
        if namespace not in (None, arguments.namespace):
            arguments.add(f"a Secret of oidc or database is in the namespace {namespace}; declare it in this one")
    if volume is None:
        return
    if (volume.cluster.identity, volume.namespace) != (arguments.cluster.identity, arguments.namespace):
        arguments.add(f"{volume.node.path} is in another namespace or cluster; declare it in this one")
    if not volume.access_mode.startswith("ReadWriteOnce"):
        arguments.add(
            f"{volume.node.path} is {volume.access_mode}, but the server is its one writer; use ReadWriteOnce"
        )


def _checked_image(arguments: Arguments, image: str | Image) -> Image:
    with suppress(ConfigError):  # a reference that cannot be read is reported below
        _check_version(arguments, as_image(image))
    return arguments.image(image)


def _check_version(problems: Problems, image: Image) -> None:
    """Allows only 0.29, because each version has other keys, and the database cannot skip one or go back."""
    version = re.match(r"v?(\d+)(?:\.(\d+))?(?:[-.]|\Z)", image.tag or "")
    floats = image.name == HEADSCALE and not (
        image.digest or is_token(image.tag) or re.match(r"v?0\.29\.\d", image.tag or "")
    )
    if floats or (version and version.groups() != ("0", "29")):
        problems.add(f"image is {image}, but this configuration is for headscale 0.29; use a tag such as 0.29.8")


def _warnings(keys: Keys, given: HeadscalePolicy | None, *, stun_proxied: bool) -> list[str]:
    policy = None if given is None else given.to_dict()
    allowed = any(keys.get(f"oidc.allowed_{kind}") for kind in ("domains", "users", "groups"))
    targets = (target for rule in (policy or {}).get("nodeAttrs", ()) if rule.get("attr") for target in rule["target"])
    undecided = given._undecided_tests if given else []
    findings = {
        f"its policy's {', '.join(undecided[:5])}{' and more' * (len(undecided) > 5)} cannot be evaluated without "
        "the server's machines and users; test users and tags by the names that the rules have": bool(undecided),
        "its policy's nodeAttrs name users or groups, and headscale refuses the policy while one of those users is "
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
