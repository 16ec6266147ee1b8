"""An ingress controller that only a tailnet reaches, and the names of its hosts on that tailnet.

The hosts are extra records, which each machine answers by itself. So there is no DNS server to reach or to allow in the
policy, and a name does not time out for a machine that the policy leaves out.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from constructs_lib.checks.arguments import is_ip_address
from constructs_lib.checks.errors import Call, ConfigError, Problems, shown
from constructs_lib.dns.host_name import parse_host
from constructs_lib.dns.server.coredns import CoreDns
from constructs_lib.headscale.additions import Additions
from constructs_lib.headscale.policy_access import Access
from constructs_lib.headscale.routers.reach import sources_for
from constructs_lib.headscale.routers.subnet_router import (
    SUFFIX,
    RoutedServer,
    SubnetRouter,
    check_replicas,
    checked_route,
    namespaces_of,
)
from constructs_lib.ingress.calls import Draft
from constructs_lib.ingress.controller import IngressController
from constructs_lib.ingress.gateway.gateway import Gateway
from constructs_lib.ingress.records import Dns
from constructs_lib.kube.image import Image, as_image
from constructs_lib.pods.deployment import PLACEMENT
from constructs_lib.synth.claims import Unique

_HOST = Unique[str, str]("on the tailnet of {}, the host {}", "publish it on one private ingress")


class PrivateIngress(IngressController):
    """What `Headscale.private_ingress` returns. `.router` is its `SubnetRouter`."""

    _is_private = True

    def __init__(
        self,
        server: RoutedServer,
        id: str,
        *,
        address: str,
        dns: Dns,
        domains: Sequence[str],
        routers: int,
        router_image: str | Image,
        **controller: Any,
    ) -> None:
        with Problems(f"{server.node.path}/{id}") as problems:
            if "/" in address or not address:
                problems.add(f"address is {shown(address)}; give one free address of the cluster's Service range")
            elif is_ip_address(route := checked_route(problems, "address is", address).partition("/")[0]):
                address = route
            check_replicas(problems, "routers", routers)
            with problems.catching():
                as_image(router_image)
            private = [_checked_domain(problems, each) for each in problems.members("domains", domains)]
        super().__init__(server, id, service_type="ClusterIP", cluster_ip=address, addresses=[address], **controller)
        self._server, self._domains = server, private
        self._public = dns if dns is not None or server._ingress is None else server._ingress.dns
        self._hosts: dict[str, Call] = {}
        namespaces = namespaces_of(server)
        self.router = SubnetRouter(
            self,
            "router",
            name=self.name + SUFFIX,
            namespace=server.namespace if server.namespace in namespaces else namespaces[0],
            server=server,
            routes=[address],
            replicas=routers,
            image=router_image,
            pod_spec={key: value for key, value in (controller["pod_spec"] or {}).items() if key in PLACEMENT},
            timeout=controller["timeout"],
        )
        server._add(self._names)
        self._at_synth(self._check_public_names)
        if server.policy and not sources_for(Access(server.policy.to_dict()), address, self.router.tag):
            self._warn(f"the server's policy lets nobody reach its address; add a rule whose dst is {address}")

    def _add_route(
        self, call: Call, method: Callable[..., None], given: Mapping[str, Any], draft: Callable[[], Draft]
    ) -> None:
        def named() -> Draft:
            drafted = draft()
            if given["record"] is not False:
                self._add_host(drafted.route.host, call)
            return drafted

        # Its records are the tailnet's, so record=True needs no `dns`.
        super()._add_route(call, method, {**given, "record": None} if given["record"] is True else given, named)

    def _render(self) -> None:
        super()._render()
        self._site.declared["ingress"][-1]["tailnet"] = {
            "server": f"{self._server.namespace}/{self._server.name}",
            "router": f"{self.router.namespace}/{self.router.name}",
            "hosts": sorted(self._hosts),
        }

    def _add_host(self, host: str, call: Call) -> None:
        if host.startswith("*"):
            raise ConfigError("a tailnet has no wildcard records; publish each host, or pass record=False")
        if any(host == str(each["name"]).lower() for each in self._server._keys.get("dns.extra_records", ())):
            raise ConfigError(f"{host} is in the server's extra_records too; remove it there, or pass record=False")
        if self._hosts.setdefault(host, call) is call:
            self._claim(_HOST(self._server.node.path, host), call)

    def _names(self) -> Additions:
        """A split entry with no resolver has a machine ask Tailscale for a name, which then has the record."""
        keys = self._server._keys
        asks_for_all = keys.get("dns.override_local_dns") and keys.get("dns.nameservers.global")
        asked = [*self._domains, *([keys["dns.base_domain"]] if keys.get("dns.magic_dns") else [])]
        alone = [] if asks_for_all else [host for host in self._hosts if not any(_is_in(host, d) for d in asked)]
        return Additions(
            split_dns={name: [] for name in sorted([*self._domains, *alone])},
            extra_records=dict.fromkeys(self._hosts, self.addresses),
        )

    def _check_public_names(self) -> None:
        """The tailnet finds nothing under a split entry but its extra records."""
        split, public = self._names().split_dns, dict(self._public_names())
        with Problems() as problems:
            for name, source in public.items():
                labels = name.split(".")
                above = next((each for n in range(len(labels)) if (each := ".".join(labels[n:])) in split), None)
                if name in self._hosts:
                    problems.add(f"{self._hosts[name]}: {name} is private, but {source}; use another name for one")
                elif above:
                    place = f"{self._hosts[above]}: {above}" if above in self._hosts else f"domains has {above}, which"
                    problems.add(
                        f"{place} would hide {name} from every machine on the tailnet, and {source}; "
                        "use a private name that has no public one under it"
                    )

    def _public_names(self) -> Iterator[tuple[str, str]]:
        """Yields each name that must resolve in public, and why."""
        for server in self._public if isinstance(self._public, list | tuple) else [self._public]:
            for zone in server.zones if isinstance(server, CoreDns) else ():
                for _, name, _ in zone.final().parsed_records():
                    if not name.labels[0].startswith(b"_"):  # such as a challenge for its certificate
                        yield name.to_text(omit_final_dot=True).lower(), f"the public zone {zone.origin} has it"
        for each in self.node.root.node.find_all():
            if isinstance(each, IngressController | Gateway) and (each.dns or each is self._server._ingress):
                yield from ((route.host, f"{each.node.path} publishes it") for route in each.routes)
        yield str(urlsplit(self._server.url).hostname), "machines log in there"


def _checked_domain(problems: Problems, domain: str) -> str:
    try:
        if not (name := parse_host(domain)).startswith("*"):
            return name
    except ConfigError:
        pass
    problems.add(f"domains has {shown(domain)}; write a DNS name such as 'corp.example.com'")
    return ""


def _is_in(name: str, domain: str) -> bool:
    return f".{name}".endswith(f".{domain}")
