"""The DNS records of the hosts that a controller or a gateway serves."""

import ipaddress
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.arguments import LABEL, is_ip_address
from constructs_lib.checks.errors import Call, ConfigError, Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.dns.external import ExternalDns, overruled
from constructs_lib.dns.server.coredns import CoreDns
from constructs_lib.dns.zones.published import record_type
from constructs_lib.ingress import stack_order
from constructs_lib.ingress.backend import FindAddress
from constructs_lib.ingress.route import Route
from constructs_lib.ingress.served import ServedRecord
from constructs_lib.routing.records import HANDED, KEPT_OUT, DeclaredRecords, external_dns_annotations
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.cdk import Token
from constructs_lib.synth.component import Component
from constructs_lib.synth.load_balancer import LoadBalancer
from constructs_lib.synth.plan_checks import literal
from constructs_lib.synth.service_ref import ServiceRef
from constructs_lib.synth.site import Site

Dns = CoreDns | ExternalDns | Sequence[CoreDns | ExternalDns] | None
Source = Sequence[str] | LoadBalancer
"""What records point at: addresses, one host name, or whatever a load balancer gets."""

# At least two labels, and the last starts with a letter, so that a mistyped IP address is not taken for a name.
_HOST_NAME = rf"(?=.{{1,253}}$)({LABEL}\.)+(?=[a-z]){LABEL}\.?"
_AWS = r"service\.beta\.kubernetes\.io/aws-load-balancer-|service\.k8s\.aws/|eks\.amazonaws\.com/"


def _given(dns: object) -> Sequence[object]:
    return () if dns is None else dns if isinstance(dns, list | tuple) else [dns]


def _members(dns: Dns) -> list[CoreDns | ExternalDns]:
    return list(dict.fromkeys(each for each in _given(dns) if isinstance(each, CoreDns | ExternalDns)))


def check_addresses(problems: Problems, addresses: Sequence[str]) -> None:
    """`addresses` are IP addresses and tokens, or else one host name."""
    for address in addresses:
        if is_token(address) or is_ip_address(address):
            continue
        if not isinstance(address, str) or not re.fullmatch(_HOST_NAME, address.lower()):
            problems.add(
                f"addresses has {shown(address)}; list the IP addresses at which clients reach it, or one host name"
            )
        elif len(addresses) > 1:
            problems.add(f"addresses has the name {address} and more, but a CNAME must be alone; give only the name")


def check_dns(arguments: Arguments, dns: Dns, *, has_source: bool) -> None:
    targets = _members(dns)
    for each in _given(dns):
        if not isinstance(each, CoreDns | ExternalDns):
            arguments.add(f"dns has {type_of(each)}; pass a CoreDns, an ExternalDns, or a list of those")
    if targets and not has_source:
        arguments.add(
            "has a dns, but nothing for its records to point at; pass addresses=, where clients reach it, or "
            "service_type='LoadBalancer'"
        )
    if any(isinstance(each, CoreDns) and each._site.coordinator is not arguments.site.coordinator for each in targets):
        arguments.add("dns is in another App; declare both in one")


def balancer_of(
    owner: Component, service: ServiceRef, annotations: Mapping[str, str], kind: str | None
) -> LoadBalancer:
    """Returns the load balancer of a Service with these annotations, whose `loadBalancerClass` is `kind`."""
    is_aws = any(re.match(_AWS, text) for text in (*annotations, kind or ""))
    return LoadBalancer.of_service(owner._site, service, has_name=is_aws)


def _external_by_owner(anyone: Component) -> dict[Component, list[ExternalDns]]:
    """The controllers and gateways of a cluster that hand hosts to external-dns."""
    return anyone._site.coordinator.shared((anyone.cluster.identity, "external-dns"), dict)


def unasked_records(controller: Component, hosts: Iterable[str], annotations: Mapping[str, str]) -> Iterator[str]:
    """Warns of each host of a raw Ingress that external-dns would take, where `publish` would keep it out."""
    marks = external_dns_annotations(controller=KEPT_OUT)
    for host in sorted(set(hosts)) if not marks.keys() & annotations.keys() else ():
        owners = [owner for owner, own in _external_by_owner(controller).items() if any(e._manages(host) for e in own)]
        if owners and controller not in owners:
            yield (
                f"external-dns will give {host} records, although {controller.node.path} has no ExternalDns for it; "
                f"to keep it out, set the annotations {' and '.join(marks)} to {KEPT_OUT!r}"
            )


class Records:
    """`in_status` says that external-dns finds a load balancer's address by itself, from the routes.

    `takes_target` says that it reads an address from a route's annotation, which it does only for an Ingress.
    """

    def __init__(
        self, owner: Component, dns: Dns, source: Source, *, in_status: bool = True, takes_target: bool = True
    ) -> None:
        self._owner, self._site, self._source, self._in_status = owner, owner._site, source, in_status
        self.servers = [each for each in _members(dns) if isinstance(each, CoreDns)]
        self._external = [each for each in _members(dns) if isinstance(each, ExternalDns)]
        self._takes_target = takes_target
        if self._external and not takes_target and not isinstance(source, LoadBalancer):
            owner._warn("external-dns ignores addresses=, and takes the gateway's status or its target annotation")
        self._hosts: set[str] = set()
        self._handed: dict[str, dict[str, str]] = {}  # the annotations of each host that external-dns gets
        self._read: Call | None = None
        self._in_cluster = _external_by_owner(owner)
        if self._external:
            self._in_cluster[owner] = self._external
        for server in self.servers:
            if isinstance(source, LoadBalancer):
                server.published.followed.add(source)
            else:
                self._prefer_after(self._site, server, stack_order.INGRESS_AFTER_DNS)

    def add(self, call: Call, host: str, record: bool | None, site: Site) -> None:
        """`record` is that argument of the call, and `site` the stack that deploys its route.

        The host goes to each member of `dns` that has a zone or a domain for it.
        """
        if record and not self.servers and not self._external:
            raise ConfigError("record is True, but the controller has no dns; give it dns= and addresses=")
        if record is False:
            return
        servers = [server for server in self.servers if server.published.zone_of(host)]
        external = [each for each in self._external if each._manages(host)]
        if (self.servers or self._external) and not servers and not external:
            raise ConfigError(self._outside(host))
        place = f"{self._owner.node.path}, {call}"
        for server in servers:
            server.published.add(host, self._source, place)
            self._prefer_after(site, server, stack_order.APP_AFTER_DNS)
        if external and host not in self._handed:
            self._hand_over(host, external, place)
        if self._read and host not in self._hosts:
            self._owner._warn(f"{call} adds {host} after {self._read} was read; read that after the last call")
        self._hosts.add(host)

    def address_of(self, server: CoreDns, call: Call) -> FindAddress:
        """A later construct may make the server follow a load balancer, so the answer waits for synth."""
        return cache(partial(self._address_of, server, call))

    def _address_of(self, server: CoreDns, call: Call) -> str | None:
        """Returns the address at which an exposed CoreDns is reached, or None if it must be reached by its name.

        A server that follows a load balancer is deployed after the controller, which so cannot wait for its address.
        """
        if server.cluster_ip or not server.published.followed:
            return server.cluster_ip or server.address
        self._owner._warn(
            f"{call}: {server.node.path} waits for a load balancer's address, so each query to it first asks cluster "
            "DNS for its Service; give it a cluster_ip= to save that"
        )
        return None

    def marked(self, route: Route) -> Route:
        """Adds what external-dns should read to a route's annotations. Only for use at synth.

        By default external-dns takes the host of every Ingress, so one that it should not have must say so.
        """
        if not self._in_cluster:
            return route
        ours = self._handed.get(route.host) or external_dns_annotations(controller=KEPT_OUT)
        for problem in overruled(route.annotations, has_ttl=any(key.endswith("/ttl") for key in ours)):
            self._site.coordinator.report(self._owner, f"{route.call}: {problem}")
        return replace(route, annotations={**ours, **route.annotations})

    @property
    def declared(self) -> DeclaredRecords:
        """What `gatehouse verify` needs to check what external-dns was handed."""
        follows = self._source.declared if isinstance(self._source, LoadBalancer) else None
        return {"follows": follows, "external_dns": sorted(self._handed)}

    def read(self) -> tuple[ServedRecord, ...]:
        """A token among the addresses stands for an IPv4 address."""
        self._read = self._read or Call(".records")
        by_type: dict[str, list[str]] = {}
        if isinstance(source := self._source, LoadBalancer):
            kind = source.token(partial(_first_type, source))
            values = source.token(lambda found: f"{found}[{_first_type(source, found)}]")
            by_type[Token.as_string(kind)] = Token.as_list(values)
        else:
            for address in source:
                by_type.setdefault(record_type(address).name, []).append(address)
        return tuple(
            ServedRecord(name=host, type=kind, values=tuple(by_type[kind]))
            for host in sorted(self._hosts)
            for kind in sorted(by_type)
        )

    def _prefer_after(self, site: Site, server: CoreDns, rank: int) -> None:
        self._site.coordinator.prefer_order(site.stack, after=server._site.stack, rank=rank)

    def _outside(self, host: str) -> str:
        origins = {zone.origin for server in self.servers for zone in server.zones}
        listed = ", ".join(sorted(origins.union(*(each.domains for each in self._external)))) or "it has none"
        fix = "add its domain to the ExternalDns" if self._external else "add the zone"
        return f"{host} is outside every zone of its dns ({listed}); {fix}, or pass record=False"

    def _hand_over(self, host: str, external: Sequence[ExternalDns], place: str) -> None:
        source, annotations = self._source, dict[str, str]()
        if isinstance(source, LoadBalancer):
            wanted = str(source)
            joined = source.token(lambda found: f'join(",", flatten(values({found})))')
            target = None if self._in_status else Token.as_string(joined)
        else:
            wanted = target = ",".join(sorted(map(_normal, source), key=lambda each: "" if is_token(each) else each))
        with Problems() as problems:
            for each in external:
                # Without an annotation to tell them apart, every external-dns of a cluster sees every route.
                key = (self._owner.cluster.identity, "external-dns", each.annotations, host)
                first, first_place = self._site.coordinator.shared(key, lambda: (wanted, place))
                if first != wanted:
                    problems.add(
                        f"{host} would point at {_shown(wanted)}, but {first_place} has external-dns point it at "
                        f"{_shown(first)}; pass record=False to one"
                    )
                ours = external_dns_annotations(
                    controller=HANDED, target=target if self._takes_target else None, ttl=each.ttl
                )
                for name, value in (*ours.items(), *each.annotations):
                    if annotations.setdefault(name, value) != value:
                        problems.add(f"two ExternalDns have {host}, and give it different {name}; make them agree")
        self._handed[host] = annotations


def _first_type(source: LoadBalancer, found: str) -> str:
    """Returns the expression for the one type that `records` can name at synth. An empty status is an error."""
    kinds = f'[for kind in ["A", "AAAA", "CNAME"] : kind if length({found}[kind]) > 0]'
    message = literal(f"{source} has no address in its status; deploy again when it has one")
    return f"(length({kinds}) > 0 ? {kinds}[0] : tostring(tobool({message})))"


def _normal(address: str) -> str:
    if is_token(address):
        return address
    is_name = record_type(address).name == "CNAME"
    return address.lower().removesuffix(".") if is_name else str(ipaddress.ip_address(address))


def _shown(target: str) -> str:
    return "(known at apply)" if is_token(target) else target
