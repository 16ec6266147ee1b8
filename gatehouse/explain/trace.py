"""Follows a URL through each controller and gateway that has a route for it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from constructs_lib.contract import DeclaredRoute
from constructs_lib.routing.behaviour import access_guards
from constructs_lib.routing.paths import covers
from gatehouse.errors import CommandError
from gatehouse.explain.certificate import issuance_findings
from gatehouse.explain.pods import pod_findings
from gatehouse.explain.record import record_findings
from gatehouse.explain.tailnet import router_findings
from gatehouse.explain.url import Url
from gatehouse.project import DeclaredStack
from gatehouse.verify.declared import declared_resources
from gatehouse.verify.defaults import Via
from gatehouse.verify.gateway import LiveGateway, live_gateways
from gatehouse.verify.ingress import LiveController
from gatehouse.verify.live import Address, LiveCluster
from gatehouse.verify.routes.findings import Finding, Link
from gatehouse.verify.routes.matching import behaviour_of, path_of, services_of, target_of, winner
from gatehouse.verify.routes.raw import open_ingresses, raw_ingresses, routes_of
from gatehouse.verify.routes.visit import schemes_of
from gatehouse.verify.run import Servers, check_names, live_controllers
from gatehouse.verify.secrets import certificate_files


@dataclass(frozen=True)
class Trace:
    url: str
    """Without its query, which may hold a token."""
    findings: list[Finding]
    controller: str | None = None
    code: dict[Link, str] = field(default_factory=dict)
    """The call behind each link, with its file and line."""

    def of(self, link: Link) -> list[Finding]:
        return [each for each in self.findings if each.link is link]

    @property
    def first_failure(self) -> Finding | None:
        return next((each for link in Link for each in self.of(link) if each.failed), None)


def traces(stacks: Sequence[DeclaredStack], url: Url, given: Servers, via: Via = Via.auto) -> list[Trace]:
    """Raises CommandError if a cluster cannot be read, unless --server says where to ask."""
    check_names(stacks, given)
    clusters = [LiveCluster(stack, via) for stack in stacks]
    for embedded in (live.embedded for live in clusters if live.embedded and not given):
        if embedded.control_plane_only:
            raise CommandError(f"no request can be followed. {embedded.no_node_notice}")
    files = certificate_files(each for stack in stacks for each in declared_resources(stack))
    controllers, gateways = live_controllers(clusters, given, files), live_gateways(clusters, given)
    if not controllers and not gateways:
        raise CommandError("the app has no IngressController or Gateway, so it serves no URL")
    served = [(controller, _routes_of(controller)) for controller in controllers]
    found = [
        _through(controller, route, url, record_findings(url.host, controller.declared, clusters, given), clusters)
        for controller, routes in served
        if (route := winner(routes, url.host, url.path))
    ]
    found += [
        _through_gateway(gateway, route, url, record_findings(url.host, gateway.declared, clusters, given))
        for gateway in gateways
        if (route := gateway.winner(url.host, url.path))
    ]
    if found:
        return found
    every = [*(routes for _, routes in served), *(gateway.declared["routes"] for gateway in gateways)]
    no_route = Link.ROUTE.failed(_why_no_route(url, [route for routes in every for route in routes]))
    return [Trace(_shown(url, url.scheme or "http"), [*record_findings(url.host, None, clusters, given), no_route])]


def _routes_of(controller: LiveController) -> list[DeclaredRoute]:
    """The routes in the code, and those of the live Ingresses that a chart or a person has made."""
    raw = raw_ingresses(controller.declared, controller.site.engine, controller.live) if controller.objects else []
    declared = controller.declared["routes"]
    certificates = {route["host"]: route["tls"] for route in declared}  # a certificate belongs to the whole host
    others = [route for ingress in raw for route in routes_of(ingress) if route["host"]]
    for route in others:
        route["tls"] = route["tls"] or certificates.get(route["host"])
    return [*declared, *others]


def _why_no_route(url: Url, routes: Sequence[DeclaredRoute]) -> str:
    if paths := sorted({str(path_of(route)) for route in routes if covers(route["host"], url.host)}):
        return f"no route of {url.host} matches that path; it has {', '.join(paths)}"
    near = get_close_matches(url.host, {route["host"] for route in routes}, n=1, cutoff=0.9)
    return f"no controller has a route for {url.host}; " + (f"did you mean {near[0]}?" if near else "publish() one")


def _through(
    controller: LiveController, route: DeclaredRoute, url: Url, record: list[Finding], clusters: list[LiveCluster]
) -> Trace:
    has_https = "https" in schemes_of(route)
    scheme = url.scheme or ("https" if has_https else "http")
    schemes = ["http", "https"] if scheme == "http" and route["redirect"] else [scheme]
    asked, _ = controller.follow(route, url.host, url.target, schemes)
    findings = [*record, *_described(controller.name, controller.site.addresses, route, schemes)]
    untrusted = any(each.failed and each.link is Link.CERTIFICATE for each in asked)
    if controller.objects and "https" in schemes:  # before what was asked, so that the cause is the first failure
        findings += issuance_findings(route, controller.live, clusters, fails=untrusted)
    findings += asked
    if scheme == "https" and not has_https and untrusted:
        findings.append(Link.CERTIFICATE.failed(f"the code gives {url.host} no certificate; pass tls=, or use http"))
    findings += router_findings(controller.declared, controller.live)
    if (reason := controller.live.detours.get(controller.name)) and "tailnet" not in controller.declared:
        findings.append(
            Link.CONTROLLER.not_asked(f"its load balancer or node port, and any allow-list from outside: {reason}")
        )
    if controller.objects:
        findings += _in_cluster(controller, route)
    code = dict.fromkeys(Link, route.get("call", ""))
    code |= dict.fromkeys((Link.ROUTER, Link.CONTROLLER), controller.declared.get("call", ""))
    return Trace(_shown(url, scheme), findings, controller.name, {link: call for link, call in code.items() if call})


def _through_gateway(gateway: LiveGateway, route: DeclaredRoute, url: Url, record: list[Finding]) -> Trace:
    listeners, site = gateway.listeners_of(route), gateway.site_of(route)
    scheme = url.scheme or ("https" if "https" in listeners else "http")
    schemes = ["http", "https"] if scheme == "http" and route["redirect"] else [scheme]
    asked, _ = gateway.follow(route, url.host, url.target, schemes)
    findings = [*record, *_described(f"the Gateway {gateway.name}", site.addresses, route, schemes), *asked]
    if "https" in schemes and route["tls"]:
        findings.append(Link.CERTIFICATE.note(f"from the listener {listeners['https']!r}"))
    for service in services_of(route):
        findings += pod_findings(Link.PODS, gateway.live, service, ready=site.ready.get(service))
    code = dict.fromkeys(Link, route["call"]) | dict.fromkeys(
        (Link.CONTROLLER, Link.CERTIFICATE), gateway.declared["call"]
    )
    return Trace(_shown(url, scheme), findings, gateway.name, code)


def _described(
    server: str, addresses: Mapping[str, Address], route: DeclaredRoute, schemes: Sequence[str]
) -> Iterator[Finding]:
    """What the code says about each link."""
    behaviour = behaviour_of(route)
    if places := [str(addresses[scheme]) for scheme in schemes if scheme in addresses]:
        yield Link.CONTROLLER.note(f"{server}, asked at {' and '.join(places)}")
    yield Link.ROUTE.note(f"{route['host']}{path_of(route)}" + (f", from {route['call']}" if "call" in route else ""))
    if guards := sorted(access_guards(behaviour) | (behaviour.keys() & {"rate_limit"})):
        yield Link.GUARDS.note(f"it has {', '.join(f'{guard}=' for guard in guards)}")
    if "https" in schemes and route["tls"] and route["tls"]["secret"]:
        yield Link.CERTIFICATE.note(f"from the Secret {route['tls']['namespace']}/{route['tls']['secret']}")
    if sides := behaviour.get("split"):
        shares = (f"{route['namespace']}/{side['service']} (weight {side['weight']})" for side in sides)
        yield Link.SERVICE.note(", ".join(shares))
    elif "redirect_to" not in behaviour:
        yield Link.SERVICE.note(target_of(route) + ", outside the cluster" * ("external" in behaviour))


def _in_cluster(controller: LiveController, route: DeclaredRoute) -> Iterator[Finding]:
    live, ready = controller.live, controller.site.ready
    yield from pod_findings(Link.CONTROLLER, live, controller.name, ready=ready.get(controller.name))
    for problem in open_ingresses(controller.declared, controller.site.engine, live):
        if problem.subject == f"{route['namespace']}/{route['ingress']}":
            yield Link.GUARDS.failed("\n".join(filter(None, [problem.title, *problem.details, problem.advice])))
    for service in services_of(route):
        yield from pod_findings(Link.PODS, live, service, ready=ready.get(service))


def _shown(url: Url, scheme: str) -> str:
    return f"{scheme}://{url.host}{url.target.partition('?')[0]}"
