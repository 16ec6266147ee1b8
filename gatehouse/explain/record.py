"""Asks whether a host's name leads to a controller."""

import socket
from collections.abc import Iterator, Mapping, Sequence
from ipaddress import ip_address

import dns.name
import dns.rcode
from dns.rdatatype import RdataType

from constructs_lib.checks.arguments import is_ip_address
from constructs_lib.contract import DeclaredDns, DeclaredGateway, DeclaredIngress
from constructs_lib.routing.paths import covers
from gatehouse.explain.followed import followed_targets, handed_findings
from gatehouse.explain.tailnet import extra_record_findings
from gatehouse.verify.asking import NoAnswerError, ask
from gatehouse.verify.live import LiveCluster
from gatehouse.verify.routes.findings import Finding, Link, Verdict
from gatehouse.verify.run import Servers, dns_server

Server = DeclaredIngress | DeclaredGateway


def record_findings(
    host: str, controller: Server | None, clusters: Sequence[LiveCluster], given: Servers
) -> list[Finding]:
    """With no `controller`, no route matches the path. A private ingress may still have the host."""
    for live in clusters:
        for each in (each for each in live.stack.declared.get("ingress", ()) if "tailnet" in each):
            if each is controller or (not controller and any(covers(route["host"], host) for route in each["routes"])):
                return extra_record_findings(host, each, live) or _without_extra_record(host, each, clusters, given)
    return [*_asked(host, controller, clusters, given), *handed_findings(host, controller, clusters)]


def _without_extra_record(
    host: str, controller: DeclaredIngress, clusters: Sequence[LiveCluster], given: Servers
) -> list[Finding]:
    """A DNS server that lacks a private host is no failure, as the tailnet may ask another."""
    found = [each for each in _from_zones(host, controller, clusters, given) if each.verdict is Verdict.OK]
    server = controller["tailnet"]["server"]
    return found or [Link.RECORD.not_asked(f"a DNS server of your own, as {server} has no extra record for {host}")]


def _asked(host: str, controller: Server | None, clusters: Sequence[LiveCluster], given: Servers) -> list[Finding]:
    """One server that leads to the controller is enough, as a private and a public one may answer differently."""
    source, targets = followed_targets(controller, clusters)
    if controller and targets:
        controller = controller.copy()
        controller["addresses"] = targets
    if found := _from_zones(host, controller, clusters, given, source):
        return [each for each in found if each.verdict is Verdict.OK] or found
    if given or all(live.embedded for live in clusters):  # public DNS says nothing about such an address
        return [Link.RECORD.not_asked(f"no zone of this app has {host}")]
    return [_from_resolver(host, controller)]


def _from_zones(
    host: str, controller: Server | None, clusters: Sequence[LiveCluster], given: Servers, source: str = ""
) -> list[Finding]:
    name, others = dns.name.from_text(host), _other_servers(host, controller, clusters)
    return [
        _from_server(host, controller, server, live, given, source, others)
        for live in clusters
        for server in live.stack.declared.get("dns", ())
        if any(name.is_subdomain(dns.name.from_text(zone["origin"])) for zone in server["zones"])
    ]


def _other_servers(host: str, controller: Server | None, clusters: Sequence[LiveCluster]) -> dict[str, str]:
    """The app's other controllers and gateways that have the host, as while it moves, by their addresses or names."""
    found = {}
    for declared in (live.stack.declared for live in clusters):
        servers: list[Server] = [*declared.get("ingress", ()), *declared.get("gateways", ())]
        for each in servers:
            is_other = controller and each["routes"] is not controller["routes"]
            if is_other and any(covers(route["host"], host) for route in each["routes"]):
                for address in followed_targets(each, clusters)[1] or each.get("addresses", ()):
                    found[address.lower().removesuffix(".")] = f"{each['namespace']}/{each['name']}"
    return found


def _from_server(
    host: str,
    controller: Server | None,
    server: DeclaredDns,
    live: LiveCluster,
    given: Servers,
    source: str,
    others: Mapping[str, str],
) -> Finding:
    """`source` is the Service or Gateway that the controller's records follow, if they do."""
    title, service = f"{server['namespace']}/{server['name']}", (server["namespace"], server["service"], 53)
    at, protocol = dns_server(server, given) or live.address(*service, "UDP"), "UDP"
    if at is None and live.why_not_asked(*service, "UDP"):
        title, at, protocol = f"{title}, over TCP,", live.address(*service, "TCP"), "TCP"
    if at is None:
        return Link.RECORD.failed(live.why_unreachable(*service, protocol))
    try:
        replies = [ask(at, protocol, dns.name.from_text(host), kind) for kind in (RdataType.A, RdataType.AAAA)]
    except NoAnswerError as error:
        return Link.RECORD.failed(f"no answer from {title} at {at} ({error})")

    def values(*kinds: RdataType) -> Iterator[str]:
        sets = (records for reply in replies for records in reply.answer if records.rdtype in kinds)
        return (data.to_text() for records in sets for data in records)

    own, followed = controller.get("addresses", []) if controller else [], _followed(server)
    found = sorted(set(values(RdataType.A, RdataType.AAAA, RdataType.CNAME)))
    if not {*own} & {*found} and (other := next(filter(None, (others.get(x.removesuffix(".")) for x in found)), None)):
        return Link.RECORD.ok(f"{title} answers {', '.join(found)}, so clients go to {other}, which also has the host")
    if source and own and found:
        text = f"{title} answers {', '.join(found)}"
        if {*own} & {*found}:
            return Link.RECORD.ok(f"{text}, as in the status of {source}")
        if any(covers(each, host) for each in followed):
            return Link.RECORD.failed(f"{text}, but {source} is at {', '.join(own)}; deploy the stack {live.stack.id}")
    if addresses := sorted(values(RdataType.A, RdataType.AAAA)):
        text = f"{title} answers {', '.join(addresses)}"
        if not (elsewhere := _elsewhere(addresses, controller)):
            return Link.RECORD.ok(text)
        if controller and controller.get("trusted_proxies"):
            return Link.RECORD.not_asked(f"whether a proxy passes requests on: {text}{elsewhere}")
        return Link.RECORD.failed(text + elsewhere)
    if aliases := list(values(RdataType.CNAME)):
        return Link.RECORD.not_asked(f"where {aliases[-1]} leads, which {title} gives as the host's CNAME")
    authority = {records.rdtype for records in replies[0].authority}
    if RdataType.NS in authority and RdataType.SOA not in authority:
        return Link.RECORD.not_asked(f"the servers to which {title} delegates {host}")
    code = dns.rcode.to_text(replies[0].rcode())
    is_declared = host in followed or any(
        owner == f"{host}." and kind in ("A", "AAAA", "CNAME")
        for zone in server["zones"]
        for owner, _, kind, _ in zone["records"]
    )
    fix = f"the code has one, so deploy the stack {live.stack.id}" if is_declared else "the code gives it none"
    return Link.RECORD.failed(f"{title} has no address for {host} ({code}); {fix}")


def _followed(server: DeclaredDns) -> list[str]:
    return [each["name"].removesuffix(".") for zone in server["zones"] for each in zone.get("followed", ())]


def _from_resolver(host: str, controller: Server | None) -> Finding:
    """Another address is no failure here, as it may be that of a CDN or of a router in front."""
    try:
        addresses = sorted({str(each[4][0]) for each in socket.getaddrinfo(host, None)})
    except OSError as error:
        return Link.RECORD.failed(f"no zone of this app has {host}, and this machine cannot resolve it ({error})")
    text = f"this machine resolves it to {', '.join(addresses)}"
    if elsewhere := _elsewhere(addresses, controller):
        return Link.RECORD.not_asked(f"whether that address passes requests on: {text}{elsewhere}")
    return Link.RECORD.ok(text)


def _elsewhere(addresses: Sequence[str], controller: Server | None) -> str:
    """Returns the end of a sentence if the controller's addresses are known, and none of them is among `addresses`."""
    own = [each for each in controller.get("addresses", ()) if is_ip_address(each)] if controller else ()
    if not own or set(map(ip_address, own)) & set(map(ip_address, addresses)):
        return ""
    return f", but the controller is at {', '.join(own)}"
