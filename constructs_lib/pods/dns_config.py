"""A pod's DNS policy and settings, and their forms in a pod spec and in the Kubernetes provider."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable

from constructs_lib.checks.errors import (
    ConfigError,
    ConfigWarning,
    Problems,
    checks_types,
    nearest,
    shown,
)
from constructs_lib.checks.tokens import is_token
from constructs_lib.pods import resolver
from constructs_lib.pods.resolver import MAX_NAMESERVERS, Option, ResolvConf

if TYPE_CHECKING:
    from constructs_lib.synth.cdk import TerraformResource

Policy = Literal["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"]
OptionValue = str | int | float | None  # a number token is a float


@runtime_checkable
class DnsServer(Protocol):
    """A server in the app that can be given as a nameserver, such as a CoreDns."""

    name: str
    namespace: str
    cluster_ip: str | None
    address: str

    def has_wildcard_under(self, domain: str) -> bool: ...


@dataclass(frozen=True, init=False)
class PodDnsConfig:
    """A pod's DNS policy, and the nameservers, searches and options that are added to what the policy provides.

    The constructor refuses what the API server would refuse, and options that would do nothing. Limits that depend on
    the pod are checked where the config is used, or by `check`.

    Args:
        policy: "ClusterFirst", "ClusterFirstWithHostNet", "Default" or "None". Default: "ClusterFirst".
        nameservers: IP addresses, or `CoreDns` constructs. Default: none.
        searches: Search domains. Default: none.
        options: Resolver options, such as `{"ndots": 2, "rotate": None}`. None is for an option with no value. Default:
            none.
    """

    policy: Policy
    nameservers: tuple[str | DnsServer, ...]
    searches: tuple[str, ...]
    options: tuple[Option, ...]
    warnings: tuple[str, ...] = field(compare=False, repr=False)

    def __init__(
        self,
        *,
        policy: Policy = "ClusterFirst",
        nameservers: Sequence[str | DnsServer] = (),
        searches: Sequence[str] = (),
        options: Mapping[str, OptionValue] | Iterable[tuple[str, OptionValue]] = (),
    ) -> None:
        advice: list[str] = []
        with Problems("PodDnsConfig").check_types(PodDnsConfig, locals()) as problems:
            if policy is None:
                problems.add("policy is None; write the string 'None', or leave it out for ClusterFirst")
            servers = problems.members("nameservers", nameservers)
            for server in servers:
                if not isinstance(server, DnsServer) and not is_token(nameservers):
                    resolver.check_nameserver(problems, advice, server)
            if len(servers) > MAX_NAMESERVERS:
                problems.add(f"nameservers has {len(servers)} entries; keep at most {MAX_NAMESERVERS}")
            if policy == "None" and not nameservers:
                problems.add("policy 'None' starts from no nameserver; give at least one")
            domains = problems.members("searches", searches)
            if not is_token(searches):
                resolver.check_searches(problems, domains)
            pairs = _option_pairs(problems, options)
            for name, value in pairs:
                resolver.check_option(problems, advice, name, value)
        repeated = [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]
        advice.extend(f"option {name} is given twice and only the last counts; drop the others" for name in repeated)
        vars(self).update(policy=policy, nameservers=servers, searches=domains, options=pairs, warnings=tuple(advice))

    @classmethod
    @checks_types
    def from_kubernetes(cls, pod_spec: Mapping[str, Any]) -> "PodDnsConfig":
        """Reads the DNS settings of a pod spec.

        Args:
            pod_spec: A dict with `dnsPolicy` and `dnsConfig`, either of which may be missing or None.
        """
        with Problems("from_kubernetes") as problems:
            for key in problems.keyed("pod_spec", pod_spec).keys() - {"dnsPolicy", "dnsConfig"}:
                if key in ("spec", "template", "nameservers", "searches", "options") or str(key).lower().startswith(
                    "dns"
                ):
                    problems.add(
                        f"got a dict with {shown(key)}; pass the pod's spec, which has dnsPolicy and dnsConfig"
                    )
        return cls._read(pod_spec.get("dnsPolicy") or "ClusterFirst", pod_spec.get("dnsConfig"), "dnsConfig", "options")

    @classmethod
    @checks_types
    def from_terraform(cls, blocks: object, *, policy: Policy = "ClusterFirst") -> "PodDnsConfig":
        """Reads the `dns_config` of a resource of the Kubernetes provider.

        Args:
            blocks: One block, a list of at most one, or None.
            policy: The pod's `dns_policy`, which is not part of the block. Default: "ClusterFirst".
        """
        if isinstance(blocks, list | tuple):
            if len(blocks) > 1:
                raise ConfigError(f"dns_config has {len(blocks)} blocks; a pod has at most one")
            blocks = blocks[0] if blocks else None
        return cls._read(policy, blocks, "dns_config", "option")

    @classmethod
    def _read(cls, policy: Policy, body: object, place: str, options_key: str) -> "PodDnsConfig":
        options = []
        with Problems(place) as problems:
            fields = _fields(problems, body, ("nameservers", "searches", options_key))
            for item in problems.members(options_key, fields.get(options_key) or ()):
                option = _fields(problems, item, ("name", "value"))
                if not isinstance(option.get("value"), str | None):
                    problems.add(f"option {option.get('name')} has the value {shown(option['value'])}; quote it")
                options.append((option.get("name", ""), option.get("value")))
        return cls(
            policy=policy,
            nameservers=fields.get("nameservers") or (),
            searches=fields.get("searches") or (),
            options=options,
        )

    def to_kubernetes(self) -> dict[str, Any]:
        """Returns the fields of a pod spec: `dnsPolicy`, and `dnsConfig` unless it is empty."""
        body = self._write("options")
        return {"dnsPolicy": self.policy, **({"dnsConfig": body} if body else {})}

    def to_terraform(self) -> list[dict[str, Any]]:
        """Returns the provider's `dns_config`: a list of one block, or of none if there are no settings."""
        body = self._write("option")
        return [body] if body else []

    def _write(self, options_key: str) -> dict[str, Any]:
        body = {
            "nameservers": [server if isinstance(server, str) else server.address for server in self.nameservers],
            "searches": list(self.searches),
            options_key: [
                {"name": name} if value is None else {"name": name, "value": value} for name, value in self.options
            ],
        }
        return {key: value for key, value in body.items() if value}

    @checks_types
    def resolv_conf(
        self,
        *,
        namespace: str = "default",
        cluster_dns: str | Sequence[str] = "10.96.0.10",
        cluster_domain: str = "cluster.local",
        node_resolv_conf: str = "",
        host_network: bool = False,
    ) -> str:
        """Returns the /etc/resolv.conf that the kubelet would write for a pod with these settings.

        The options are sorted, because the kubelet's order varies. A CoreDns with no `cluster_ip` is shown as
        `<namespace/name>`.

        Args:
            namespace: The pod's namespace. Default: "default".
            cluster_domain: The cluster's DNS domain. Default: "cluster.local".
            host_network: Whether the pod is on its node's network. Default: False.
            cluster_dns: The address, or addresses, of the cluster's DNS. Default: "10.96.0.10".
            node_resolv_conf: The text of the node's own file. Default: "".
        """
        base = ResolvConf.parse(node_resolv_conf)
        if self.policy == "None":
            base = ResolvConf()
        elif self._uses_cluster_dns(host_network):
            base = ResolvConf(
                [cluster_dns] if isinstance(cluster_dns, str) else list(cluster_dns),
                [*_cluster_searches(namespace, cluster_domain), *base.searches],
                {"ndots": str(resolver.CLUSTER_NDOTS)},
            )
        return str(base.merged(self._shown_nameservers(), self.searches, self.options).cut())

    @checks_types
    def check(
        self, *, namespace: str = "default", cluster_domain: str = "cluster.local", host_network: bool = False
    ) -> list[str]:
        """Raises `ConfigError` for settings that such a pod would silently lose, and returns any warnings.

        Args:
            namespace: The pod's namespace. Default: "default".
            cluster_domain: The cluster's DNS domain. Default: "cluster.local".
            host_network: Whether the pod is on its node's network. Default: False.
        """
        with Problems() as problems:
            if host_network and self.policy == "ClusterFirst":
                problems.add(
                    "policy ClusterFirst acts as Default on a host-network pod; "
                    "use 'ClusterFirstWithHostNet' for cluster names, or say 'Default'"
                )
            # Every policy but None starts from at least one nameserver: the cluster's, or the node's.
            servers, room = set(self._shown_nameservers()), MAX_NAMESERVERS - (self.policy != "None")
            if len(servers) > room:
                problems.add(
                    f"nameservers has {len(servers)} entries, but {self.policy} leaves room for {room}; "
                    'drop one, or use policy="None"'
                )
            first = _cluster_searches(namespace, cluster_domain) if self._uses_cluster_dns(host_network) else []
            kept = ResolvConf(searches=first).merged((), self.searches, ()).cut().searches
            if lost := [search for search in self.searches if search not in kept]:
                problems.add(
                    f"the kubelet would cut {len(lost)} of the searches, from {shown(lost[0])} on: it keeps "
                    f"{resolver.MAX_SEARCH_DOMAINS} in {resolver.MAX_SEARCH_CHARACTERS} characters, and {self.policy} "
                    f"puts {len(first)} first; drop some"
                )
        return [*self.warnings, *self._server_warnings(host_network)]

    def attach(self, resource: "TerraformResource") -> None:
        """Sets this on a pod that you declared with the Kubernetes provider.

        Args:
            resource: A Deployment, StatefulSet, DaemonSet, Job, CronJob or Pod.
        """
        from constructs_lib.pods.attaching import set_dns  # imported here, so that a PodDnsConfig does not start Node

        set_dns(resource, self.policy, self.to_terraform(), self.check)

    @checks_types
    def merged_into(self, values: Mapping[str, Any], *, at: str = "") -> dict[str, Any]:
        """Returns a copy of a chart's values with `dnsPolicy` and `dnsConfig` added.

        Args:
            values: The chart's values.
            at: The dotted path at which the chart reads pod settings. Default: "", which is the top.
        """
        with Problems(f"values.{at}" if at else "values") as problems:
            merged = pod = problems.keyed("values", values)
            for key in filter(None, at.split(".")):
                if not isinstance(inner := pod.get(key) or {}, Mapping):
                    problems.add(
                        f"{key} is {shown(inner)}, not a dict; point at= to where the chart keeps pod settings"
                    )
                    inner = {}
                pod[key] = dict(inner)
                pod = pod[key]
            if pod.get("dnsConfig") or (pod.get("dnsPolicy") or self.policy) != self.policy:
                problems.add("already has a dnsConfig or another dnsPolicy; set them in one place")
            advice = self.check(host_network=pod.get("hostNetwork") is True)
        for warning in advice:
            warnings.warn(warning, ConfigWarning, stacklevel=3)
        pod.update(self.to_kubernetes())
        return merged

    def _uses_cluster_dns(self, host_network: bool) -> bool:
        return self.policy == "ClusterFirstWithHostNet" or (self.policy == "ClusterFirst" and not host_network)

    def _shown_nameservers(self) -> list[str]:
        return [s if isinstance(s, str) else s.cluster_ip or f"<{s.namespace}/{s.name}>" for s in self.nameservers]

    def _server_warnings(self, host_network: bool) -> Iterable[str]:
        default = resolver.CLUSTER_NDOTS if self._uses_cluster_dns(host_network) else 1
        ndots = dict(self.options).get("ndots") or str(default)
        for server in self.nameservers:
            if isinstance(server, str):
                continue
            if self.policy != "None":
                yield (
                    f"{self.policy} puts another nameserver before {server.namespace}/{server.name}, and resolvers "
                    'take its "no such name" as final; use policy="None", or have that one forward the zone'
                )
            for search in self.searches:
                if ndots.isdigit() and int(ndots) > 1 and not is_token(search) and server.has_wildcard_under(search):
                    yield (
                        f"with ndots:{ndots}, the wildcard *.{search} captures outside names such as "
                        "example.com; set options={'ndots': 1}"
                    )


def _cluster_searches(namespace: str, domain: str) -> list[str]:
    return [f"{namespace}.svc.{domain}", f"svc.{domain}", domain]


def _option_pairs(problems: Problems, options: Iterable[Any]) -> tuple[Option, ...]:
    pairs: list[Option] = []
    for item in options.items() if isinstance(options, Mapping) else problems.members("options", options):
        match item:
            case (name, None | True):
                pairs.append((name, None))
            case (name, str() | int() | float() as value):
                pairs.append((name, str(value)))
            case _:
                problems.add(f"options has {shown(item)}; write them like {{'ndots': 2, 'rotate': None}}")
    return tuple(pairs)


def _fields(problems: Problems, body: object, known: Sequence[str]) -> Mapping[str, Any]:
    if body is None:
        return {}
    if not isinstance(body, Mapping):
        problems.add(f"got {shown(body)}; expected an object with {', '.join(known)}")
        return {}
    for key in body:
        if key not in known:
            problems.add(f"{shown(key)} is not a field here; use {nearest(str(key), known) or ', '.join(known)}")
    return body
