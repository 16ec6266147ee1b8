"""Makes the routes of one host from the rules that name it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from constructs_lib.checks.errors import ConfigError
from constructs_lib.ingress.options import speaks_https
from constructs_lib.ingress.targets import ExternalService, Passthrough, Split
from constructs_lib.kube.refs import ServicePort
from constructs_lib.routing.paths import Path
from constructs_lib.synth.service_ref import ServiceRef
from gatehouse.importing.ingress import guards, services, shape
from gatehouse.importing.ingress.controller import Controller
from gatehouse.importing.ingress.manifest import Ingress, Objects, Rule, number, texts
from gatehouse.importing.ingress.notes import Notes
from gatehouse.importing.ingress.paths import ROOT, Location, location
from gatehouse.importing.ingress.remainder import for_other_tools
from gatehouse.importing.ingress.route import Redirect, Route
from gatehouse.importing.ingress.snippets import Snippet, headers_of, read_snippet, redirect_to, set_header

_EVERYONE = "0.0.0.0/0,::/0"


@dataclass(frozen=True)
class Entry:
    ingress: Ingress
    notes: Notes
    rule: Rule


class Host:
    """`entries` are in the order in which ingress-nginx reads them, the oldest Ingress first."""

    def __init__(self, name: str, entries: Sequence[Entry], controller: Controller, objects: Objects) -> None:
        self.name, self.controller, self._objects = name, controller, objects
        self.entries = [each for each in entries if not each.notes.is_on("canary")]
        self._canaries = [each for each in entries if each.notes.is_on("canary")]
        self.notes = list(dict.fromkeys(each.notes for each in self.entries))
        self.as_regex = any(
            each.notes.is_on("use-regex") or each.notes.peek("rewrite-target") not in ("", each.rule.path)
            for each in self.entries
        )
        self.unwritten: list[tuple[Ingress, Rule]] = []
        """The rules that no route could be made from."""
        # A server-snippet holds for the whole host, whichever Ingress has it.
        self._server = [read_snippet(notes, "server-snippet") for notes in self.notes if notes.peek("server-snippet")]
        self.routes = [route for entry in self.entries if (route := self._route(entry))]
        for entry in self._canaries:
            self._add_canary(entry)
        for notes in self.notes:
            self._add_app_root(notes)

    def _route(self, entry: Entry) -> Route | None:
        ingress, notes, rule = entry.ingress, entry.notes, entry.rule
        with notes.trying(f"the path {rule.path}", place=ingress.document.at(*rule.keys)):
            where = location(rule, as_regex=self.as_regex)
            snippet = read_snippet(notes, "configuration-snippet")
            redirects = [each.redirect for each in (*self._server, snippet)]
            redirects += [shape.redirect(notes), shape.rewrite_as_redirect(notes, where)]
            redirects.append(self.controller.own_redirects.get(str(rule.port)))
            target: ServiceRef | ExternalService | Redirect | None = next(filter(None, redirects), None)
            if target is None and not rule.service:
                if not rule.is_fallback:
                    raise ConfigError("its backend is no Service; publish one")
                notes.remark(f"A rule for {self.name} has no backend, so it serves nothing by itself.")
                return None
            target = target or services.target(self._objects, notes, ingress.namespace, rule.service, rule.port)
            return Route(ingress, notes, rule, self.name, where, where.plain, target)
        self.unwritten.append((ingress, rule))
        return None

    def _add_canary(self, entry: Entry) -> None:
        """ingress-nginx reads no other annotation of a canary."""
        notes, rule = entry.notes, entry.rule
        weight, total = (
            number(notes.take("canary-weight")) or 0,
            max(100, number(notes.take("canary-weight-total")) or 0),
        )
        for name in notes.unread("canary-by-"):
            notes.leave(name, "has no argument; a Split shares requests by weight alone")
        if ignored := [name for name in notes.unread() if "/" not in name]:
            notes.remark(f"ingress-nginx ignores these on a canary: {', '.join(ignored)}.")
        same = (each for each in self.routes if (each.rule.path, each.rule.path_type) == (rule.path, rule.path_type))
        with notes.trying("canary"):
            if not (main := next(same, None)) or not isinstance(main.target, ServiceRef):
                raise ConfigError(f"no Ingress in the input leads {self.name}{rule.path} to one Service; pass that too")
            side = services.target(self._objects, notes, entry.ingress.namespace, rule.service, rule.port)
            if not isinstance(side, ServiceRef):
                raise ConfigError("its Service is outside the cluster, which a Split cannot reach")
            weight = min(weight, total)
            divisor = 1 if total == 100 else math.gcd(weight, total)
            main.target = Split([(main.target, (total - weight) // divisor), (side, weight // divisor)])
            notes.remark(f"This canary is in the Split of {main.ingress}.")
            notes.change("A canary gets its share of its own path, and not of the other paths of the main Service")

    def _add_app_root(self, notes: Notes) -> None:
        if root := notes.take("app-root"):
            entry, path = next(each for each in self.entries if each.notes is notes), Path("/", "exact")
            rule, target = (
                replace(entry.rule, path="/", is_fallback=False),
                redirect_to(root, "app-root", permanent=False),
            )
            self.routes.insert(0, Route(entry.ingress, notes, rule, self.name, Location(path, path), path, target))

    def auth_server_at(self, path: str, asking: str) -> ServiceRef | None:
        """The Service that gets this path as it is. `asking` is the host of the route that needs the login."""
        route = max((each for each in self.routes if each.path.matches(path)), key=lambda e: e.path.rank, default=None)
        if route and (self._asks_auth_server(route.notes) or (asking == self.name and route.path == ROOT)):
            # An app that answers 200 to any path would let everyone in.
            raise ConfigError(f"it leads to the app of {route.ingress}; pass the Ingress of the auth server too")
        is_plain = route and not any(map(route.notes.peek, ("rewrite-target", "backend-protocol", "auth-type")))
        target = route.target if route and is_plain else None
        return target if isinstance(target, ServiceRef) and not speaks_https(target.ports[0]) else None

    def _asks_auth_server(self, notes: Notes) -> bool:
        is_global = bool(self.controller.config.peek("global-auth-url")) and notes.is_on("enable-global-auth", True)
        return is_global or bool(notes.peek("auth-url"))

    def add_arguments(self, service_at: guards.ServiceAt) -> None:
        for route in self.routes:
            if not route.is_redirect:
                route.arguments |= self._guards(route, service_at) | self._shape(route)
        self._share_guards()
        if passing := next((each for each in self.routes if each.notes.is_on("ssl-passthrough")), None):
            self._pass_through(passing)

    def namespace(self, route: Route) -> str:
        """Where the route's Secrets must be."""
        return route.ingress.namespace if isinstance(route.target, ServiceRef | Split) else self.controller.namespace

    def _reach(self, route: Route) -> guards.Reach:
        return guards.Reach(route.ingress.namespace, self.namespace(route), self.controller.namespace)

    def _guards(self, route: Route, service_at: guards.ServiceAt) -> dict[str, Any]:
        notes, config, namespace = route.notes, self.controller.config, route.ingress.namespace
        in_snippet = read_snippet(notes, "configuration-snippet").allow
        inherited = [] if any(map(notes.peek, guards.ALLOW)) else self.controller.allow.get("allow", [])
        found = guards.allow(notes, inherited, in_snippet)
        for snippet in (each for each in self._server if each.allow and "allow" not in found):
            found |= guards.allow(notes, snippet.allow)
        forward = guards.forward_auth(notes, self._objects, namespace, self.name, service_at)
        if notes.is_on("enable-global-auth", True) and not notes.peek("auth-url"):
            forward = guards.forward_auth(config, self._objects, namespace, self.name, service_at, "global-")
        basic = guards.basic_auth(notes, self._reach(route))
        if basic and forward:
            notes.leave("auth-secret", "is given beside an auth server, and a route has one auth=; choose", guard=True)
        found |= {"auth": auth} if (auth := forward or basic) else {}
        if notes.take("satisfy") == "any" and len(found) > 1:
            notes.leave("satisfy", "has no argument, so a request must now pass both allow= and auth=")
        return found | guards.rate_limit(notes)

    def _shape(self, route: Route) -> dict[str, Any]:
        notes, controller, own = route.notes, self.controller, Snippet()
        if value := notes.take("upstream-vhost"):
            set_header(notes, "upstream-vhost", own, "Host", value, request=True)
        if (value := notes.take("x-forwarded-prefix")) and notes.peek("rewrite-target"):
            set_header(notes, "x-forwarded-prefix", own, "X-Forwarded-Prefix", value, request=True)
        if reference := notes.take("custom-headers"):
            if not (headers := self._objects.take("ConfigMap", route.ingress.namespace, reference)):
                notes.leave("custom-headers", "names a ConfigMap that is not in the input; pass that too")
            for header, text in texts(headers and headers.get("data")).items():
                set_header(
                    notes, "custom-headers", own, header, text.strip().replace("$", "${literal_dollar}"), request=False
                )
        found = shape.protocol(notes, self._reach(route)) | shape.cors(notes) | shape.sticky(notes)
        found |= headers_of([*controller.snippets, *self._server, read_snippet(notes, "configuration-snippet"), own])
        found["max_body_size"] = shape.body_size(notes) if notes.peek("proxy-body-size") else controller.body_size
        found["timeout"] = shape.timeout(notes) if notes.peek("proxy-read-timeout") else controller.timeout
        found["annotations"] = for_other_tools(notes, route.ingress)
        if found["max_body_size"] and found["protocol"].startswith("grpc"):
            notes.change("A gRPC route has no limit on the body; set one in the server")
            del found["max_body_size"]
        if found["protocol"] == "http" and not any(map(speaks_https, _ports(route.target))):
            del found["protocol"]
        return {name: value for name, value in found.items() if value}

    def _share_guards(self) -> None:
        """A client certificate and a server-snippet hold for every path of the host."""
        home, used = self.controller.namespace, {self.namespace(each) for each in self.routes if not each.is_redirect}
        common = used.pop() if len(used) == 1 else ""  # all routes of a host must name the very same Secret
        found = {
            e.ingress: guards.client_ca(e.notes, guards.Reach(e.ingress.namespace, common, home))
            for e in {e.notes: e for e in self.entries}.values()
        }
        given = [(ingress, ca) for ingress, ca in found.items() if ca]
        shared = [name for notes in self.notes for name in notes.undecided if name.startswith(("server-", "auth-tls-"))]
        for route in self.routes:
            route.undecided |= dict.fromkeys(shared)
            if given and not route.is_redirect:
                asking, route.arguments["client_ca"] = given[0]
                if any(other != given[0][1] for _, other in given):
                    route.leave(f"has the client_ca of {asking}, and its host has another too; choose", guard=True)
        for route in [each for each in self.routes if each.is_redirect and given]:
            route.leave("is a redirect, which a host with client_ca cannot have; have the app redirect")
            self.routes.remove(route)
            self.unwritten.append((route.ingress, route.rule))

    def _pass_through(self, asking: Route) -> None:
        root = next((each for each in self.routes if each.path == ROOT and not each.is_redirect), None)
        if not self.controller.passes_through:
            asking.notes.remark("ssl-passthrough has no effect, as the old controller lacks --enable-ssl-passthrough.")
        elif root is None or self.name.startswith("*") or isinstance(root.target, Split):
            for route in self.routes:  # the app may ask for a client certificate
                route.leave("has ssl-passthrough, which needs one whole host and one Service", guard=True)
        else:
            if root.notes.peek("denylist-source-range") == _EVERYONE:  # ours, which closes plain HTTP
                root.notes.take("denylist-source-range")
            if others := sorted(root.arguments.keys() & {"auth", "client_ca", "rate_limit"}):
                root.leave(
                    f"is passed through, so it cannot have {', '.join(others)}; leave that to the app", guard=True
                )
            root.notes.change("A host that is passed through serves no plain HTTP, and its allow-list holds for TLS")
            root.arguments = {name: root.arguments[name] for name in ("allow", "annotations") if name in root.arguments}
            root.arguments["tls"] = Passthrough()
            for route in (each for each in self.routes if each is not root):
                route.leave("gets only plain HTTP, as its host is passed through; move it to another host")
            self.routes = [root]


def _ports(target: object) -> list[ServicePort]:
    if isinstance(target, Split):
        return [service.ports[0] for service, _ in target.weights]
    if isinstance(target, ExternalService):
        return [ServicePort(target.port)]
    return list(target.ports) if isinstance(target, ServiceRef) else []
