"""Reads hosts and paths out of Ingresses, a Gateway's routes, IngressRoutes and the routers in a Traefik's values."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from constructs_lib.contract import HELPER_LABEL, Helper
from constructs_lib.routing import traefik
from constructs_lib.routing.foreign import NGINX
from constructs_lib.routing.paths import Match, Path
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.edge.derived import has_route_label, is_canary
from gatehouse.review.edge.gateway import Gateways
from gatehouse.review.edge.gateway_fields import KINDS
from gatehouse.review.edge.route import ANY_HOST, Route, class_of, routes_in
from gatehouse.review.exposure import guards
from gatehouse.review.exposure.controllers import Controller, Controllers
from gatehouse.review.exposure.gateway_guards import GatewayGuards
from gatehouse.review.exposure.guards import listed, member
from gatehouse.review.exposure.network import TAILSCALE, Network, name_of, ordered
from gatehouse.review.exposure.values import Endpoint, Guard, Way
from gatehouse.review.objects import Item

ANY_CASE = "(?i)"  # starts the path of a regular expression that ignores case

_MATCHER = re.compile(r"""(!\s*)?(\w+)\(\s*((?:[`"][^`"]*[`"]\s*,?\s*)+)\)""")
_PATH_MATCHERS: dict[str, Match] = {"Path": "exact", "PathPrefix": "prefix", "PathRegexp": "regex"}
_PATH_TYPES: dict[str, Match] = {"Exact": "exact", "RegularExpression": "regex"}
_MAX_ROUTES_IN_A_RULE = 1000  # a rule with more hosts times paths counts as one for every host


class Routes:
    """The HTTP routes on one side of a deploy."""

    def __init__(self, objects: Sequence[Item], network: Network) -> None:
        self._network, self._controllers = network, Controllers(objects, network)
        self._gateway_guards = GatewayGuards(objects)
        self._of_gateways: dict[tuple[str, str], list[Route]] = defaultdict(list)
        for route in Gateways(objects).routes_in(objects).values():
            self._of_gateways[route.kind, route.ingress].append(route)

    def of(self, item: Item) -> Iterator[Endpoint]:
        match item.kind:
            case "Ingress" if not _is_probe(item) and not (has_route_label(item.body) and is_canary(item.body)):
                yield from self._ingress(item)
            case "IngressClass":
                yield from self._routers(self._controllers.of(item.name))
            case kind if kind in KINDS:
                yield from map(self._of_gateway, self._of_gateways[kind, name_of(item)])
            case "IngressRoute":
                yield from self._ingress_route(item)

    def _ingress(self, item: Item) -> Iterator[Endpoint]:
        controller = self._controllers.of(class_of(item.body))
        annotations = mapping(at(item.body, "metadata", "annotations"))
        if controller.name == TAILSCALE:
            funnel = annotations.get("tailscale.com/funnel") == "true"
            controller = replace(controller, ways=(Way.LOAD_BALANCER, Way.TAILNET) if funnel else (Way.TAILNET,))
        if has_route_label(item.body) and (ours := routes_in(item.namespace, item.name, item.body)):
            for route in ours.values():
                named = {traefik.MIDDLEWARES: route.behaviour.get("middlewares")}
                more = _by_annotations(controller, route.annotations | named, item.namespace)
                found = [*guards.of_behaviour(route.behaviour), *more]
                ports = tuple(self._network.address(*each) for each in route.ports)
                yield replace(_route(controller, route.host, route.path, found, route.targets), backend_ports=ports)
            return
        found = list(_by_annotations(controller, annotations, item.namespace))
        controller = self._at(controller, listed(annotations.get(f"{traefik.ROUTER}.entrypoints")))
        as_regex = controller.engine != "traefik" and (
            annotations.get(f"{NGINX}use-regex") == "true" or f"{NGINX}rewrite-target" in annotations
        )
        rules = items(at(item.body, "spec", "rules"))
        if default := at(item.body, "spec", "defaultBackend"):
            rules = [*rules, {"http": {"paths": [{"backend": default}]}}]
        for rule in rules:
            for entry in items(at(rule, "http", "paths")):
                text, service = str(at(entry, "path") or "/"), at(entry, "backend", "service", "name")
                path = _path(text, "regex" if as_regex else _PATH_TYPES.get(str(at(entry, "pathType")), "prefix"))
                host = str(at(rule, "host") or ANY_HOST)
                backends, port = (
                    [f"{item.namespace}/{service}"] * bool(service),
                    at(entry, "backend", "service", "port"),
                )
                ports = tuple(self._network.address(each, at(port, "number") or at(port, "name")) for each in backends)
                yield replace(_route(controller, host, path, found, backends), backend_ports=ports)

    def _at(self, controller: Controller, entry_points: Sequence[str]) -> Controller:
        """The controller with only the ways in to those of its entry points."""
        if controller.engine != "traefik" or not controller.static or not entry_points:
            return controller
        addresses = (str(member(controller.static, "entryPoints", name, "address")) for name in entry_points)
        numbers = [address.rpartition(":")[2].partition("/")[0] for address in addresses]
        ways = (way for pods in controller.pods for way in self._network.to_pods(pods, *numbers))
        return replace(controller, ways=ordered(ways), outer_guards=self._network.guards_of(controller.pods, *numbers))

    def _routers(self, controller: Controller) -> Iterator[Endpoint]:
        for name, router in mapping(member(controller.dynamic, "http", "routers")).items():
            points, service = listed(member(router, "entryPoints")), str(member(router, "service"))
            if service == "noop@internal" and (name.startswith(traefik.OURS) or points == [traefik.PROBE]):
                continue
            names, options = listed(member(router, "middlewares")), member(router, "tls", "options")
            servers = items(member(controller.dynamic, "http", "services", service, "loadBalancer", "servers"))
            yield from _of_rule(
                self._at(controller, points),
                str(member(router, "rule")),
                list(controller.traefik_guards(names, options, points)),
                [str(member(server, "url")) for server in servers] or [service],
            )

    def _ingress_route(self, item: Item) -> Iterator[Endpoint]:
        controller, spec = self._controllers.of(class_of(item.body)), item.body.get("spec")
        options = at(spec, "tls", "options") and guards.resource_name(at(spec, "tls", "options"), item.namespace)
        for route in items(at(spec, "routes")):
            names = [guards.resource_name(each, item.namespace) for each in items(at(route, "middlewares"))]
            found = list(controller.traefik_guards(names, options, listed(at(spec, "entryPoints"))))
            yield from _of_rule(controller, str(at(route, "match")), found, _services(item, at(route, "services")))

    def _of_gateway(self, route: Route) -> Endpoint:
        gateway = self._controllers.of(route.edge)
        found = [*guards.of_middlewares(route.behaviour.get("middlewares", ()), gateway.middlewares)]
        found += self._gateway_guards.of(route)
        ports = tuple(self._network.address(*each) for each in route.ports)
        return replace(_route(gateway, route.host, route.path, found, route.targets), backend_ports=ports)


def _is_probe(item: Item) -> bool:
    only_there = at(item.body, "metadata", "annotations", f"{traefik.ROUTER}.entrypoints") == traefik.PROBE
    labelled = at(item.body, "metadata", "labels", HELPER_LABEL) == Helper.PROBE
    return bool(only_there and (labelled or item.name.endswith("-probe")) and not has_route_label(item.body))


def _by_annotations(controller: Controller, annotations: dict[str, Any], namespace: str) -> Iterator[Guard]:
    """Each engine ignores the other's annotations."""
    if controller.engine != "traefik":
        yield from guards.of_nginx(annotations, controller.static, namespace)
    if controller.engine != "nginx":
        names, points = (listed(annotations.get(f"{traefik.ROUTER}.{key}")) for key in ("middlewares", "entrypoints"))
        yield from controller.traefik_guards(names, annotations.get(f"{traefik.ROUTER}.tls.options"), points)


def _services(item: Item, references: Any) -> list[str]:
    return [f"{at(each, 'namespace') or item.namespace}/{at(each, 'name')}" for each in items(references)]


def _of_rule(controller: Controller, rule: str, found: list[Guard], backends: list[str]) -> Iterator[Endpoint]:
    """Reads a rule of Traefik's. Where that is in doubt, it takes the rule to match more, and to guard less."""
    depth, alternatives = 0, [""]
    for piece in re.findall(r"""`[^`]*`|"[^"]*"|\|\||.""", rule, re.DOTALL):
        depth += (piece == "(") - (piece == ")")
        if piece == "||" and not depth:
            alternatives.append("")
        else:
            alternatives[-1] += piece
    for text in alternatives:
        hosts, paths, more = list[str](), list[Path](), list[Guard]()
        for negated, matcher, arguments in [] if re.search(r"!\s*\(", text) else _MATCHER.findall(text):
            values = re.findall(r"""[`"]([^`"]*)[`"]""", arguments)
            if matcher == "Host" and not negated:
                hosts += values
            elif matcher in _PATH_MATCHERS and not negated:
                paths += [_path(value.removeprefix("^"), _PATH_MATCHERS[matcher]) for value in values]
            elif "||" in text:
                continue
            elif matcher == "ClientIP" and not negated:
                more += guards.allow_list(values, "its rule")
            else:  # the value of a header or a parameter may be a secret
                more.append(Guard("other", f"the condition {'!' * bool(negated)}{matcher} on {values[0]}"))
        if len(hosts) * len(paths) > _MAX_ROUTES_IN_A_RULE:
            hosts = []
        for host in hosts or [ANY_HOST]:
            yield from (_route(controller, host, path, [*found, *more], backends) for path in paths or [Path("/")])


def _path(text: str, match: Match) -> Path:
    return Path(text.rstrip("/") or "/") if match == "prefix" or (text, match) == ("/", "regex") else Path(text, match)


def _route(controller: Controller, host: str, path: Path, found: Iterable[Guard], backends: list[str]) -> Endpoint:
    return Endpoint(
        kind="route",
        host=host.lower(),
        path=ANY_CASE * path.ignore_case + path.text,
        match=path.match,
        ways=controller.ways,
        through=controller.name,
        guards=tuple(sorted({*found, *controller.outer_guards})),
        backend=", ".join(backends),
    )
