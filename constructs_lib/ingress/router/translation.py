"""Turns the objects of a cluster into the routers of one controller.

Each route has its routers around the priority P that Traefik would give it:

    P + 2  redirects to HTTPS on a node port
    P + 1  serve a route that has a behaviour
    P      closes that route, if Traefik has refused the ones above; or is Traefik's own, for a plain route
    P - 1  serves a plain route for the moment in which it gains or loses a behaviour, as Traefik reads that by itself
"""

import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from constructs_lib.ingress.router import rules
from constructs_lib.ingress.router.backends import Backend, pem
from constructs_lib.ingress.router.certificate import default_certificate
from constructs_lib.ingress.router.chain import allowed, chain
from constructs_lib.ingress.router.cluster import Snapshot, Unservable
from constructs_lib.ingress.router.config import Config, digest
from constructs_lib.ingress.router.entries import Entry, by_host
from constructs_lib.ingress.router.rules import call
from constructs_lib.ingress.router.solvers import solver_entries
from constructs_lib.routing import traefik
from constructs_lib.routing.behaviour import may_be_guarded, secrets_of
from constructs_lib.routing.paths import Path

_USUAL_PORTS = (80, 443)
_TOP_PRIORITY = 2**31


class Translation:
    def __init__(
        self, snapshot: Snapshot, settings: traefik.RouterSettings, certificate: dict[str, str] | None = None
    ) -> None:
        """`certificate` is the last good default certificate, which stays in use while its Secret is wrong."""
        self.certificate = certificate
        self._snapshot, self._settings = snapshot, settings
        self.config = Config()
        self.problems: set[str] = set()
        """What is closed, and why."""
        self.fatal: str | None = None
        """Why a new pod must take no traffic."""
        self._node_ports = self._find_node_ports()
        self._add_default_certificate()
        self._hosts = by_host(snapshot, settings["class_name"])
        for entries in self._hosts.values():
            tls = self._client_authority(entries)
            for entry in entries:
                self._add(entry, entries, tls)
            if any(may_be_guarded(each.behaviour) and "passthrough" not in each.behaviour for each in entries):
                self._refuse_hidden_dots(entries[0].host, tls)
        for solver in solver_entries(snapshot, self._hosts):
            with suppress(Unservable):  # cert-manager reports a challenge that is not answered
                self._answer_challenge(solver)

    def _answer_challenge(self, solver: Entry) -> None:
        name = f"challenge-{digest([solver.host, solver.path.text])}"
        router = {"entryPoints": [traefik.HTTP], "rule": rules.whole(solver), "priority": _TOP_PRIORITY}
        service = Backend(solver, self._snapshot, self.config).http(name)
        _add_router(self.config, name, {**router, "service": service}, None)

    def _refuse_hidden_dots(self, host: str, tls: str | None) -> None:
        """This outranks every route of a host that has a guard, including other people's Ingresses."""
        rule = f"{call('Host', host)} && {call('PathRegexp', rules.HIDDEN_DOTS)}"
        router = {
            "rule": rule,
            "priority": -1 if host.startswith("*") else _TOP_PRIORITY,
            "middlewares": [self.config.refusing(400)],
        }
        _add_router(self.config, f"dots-{digest(host)}", router, tls)

    def _find_node_ports(self) -> tuple[int, int] | None:
        service = self._snapshot.service(self._settings["namespace"], self._settings["name"]) or {"spec": {}}
        numbers = {port.get("name"): port.get("nodePort") for port in service["spec"].get("ports", ())}
        pair = numbers.get("http"), numbers.get("https")
        return (pair[0], pair[1]) if pair[0] and pair[1] and pair != _USUAL_PORTS else None

    def _add_default_certificate(self) -> None:
        if name := self._settings["default_tls"]:
            try:
                self.certificate = default_certificate(self._snapshot, self._settings["namespace"], name)
            except Unservable as error:
                self.fatal = f"There is no default certificate: {error}."
                self.problems.add(self.fatal)
        if self.certificate:
            self.config.add("tls.stores", "default", {"defaultCertificate": self.certificate})

    def _client_authority(self, entries: Sequence[Entry]) -> str | None:
        """Adds the TLS options of a host that asks for client certificates. All its routers must name the same."""
        for entry in (entry for entry in entries if "client_ca" in entry.behaviour):
            with suppress(Unservable):  # the route itself reports this
                self._check(entry)
                files = [pem(self._snapshot, entry.behaviour["client_ca"])]
                options = {"clientAuth": {"caFiles": files, "clientAuthType": "RequireAndVerifyClientCert"}}
                return self.config.add("tls.options", digest(files), options)
        return None

    def _check(self, entry: Entry) -> None:
        """Whoever can write an Ingress must not reach further through it than their own namespace."""
        home = self._settings["namespace"]
        if entry.broken:
            raise Unservable(entry.broken)
        for secret in secrets_of(entry.behaviour).values():
            if secret["namespace"] not in (entry.namespace, home):
                raise Unservable(f"it may not read Secrets in the namespace {secret['namespace']}")
        if "external" in entry.behaviour and entry.namespace != home:
            raise Unservable(f"only an Ingress in the namespace {home} may lead out of the cluster")

    def _add(self, entry: Entry, siblings: Sequence[Entry], tls: str | None) -> None:
        readable = re.sub(r"[^a-z0-9]+", "-", f"{entry.host}{entry.path.text}".lower())[:48].strip("-")
        name, priority = f"{readable}-{digest([entry.host, entry.path.keys])}", traefik.priority(entry.host, entry.path)
        passthrough = "passthrough" in entry.behaviour
        if not entry.native:
            only = {"entryPoints": [traefik.HTTP]} if passthrough else {}
            closing = {"rule": rules.whole(entry), "priority": priority, "middlewares": [traefik.CLOSED], **only}
            _add_router(self.config, f"{name}-closed", closing, tls)
        own = Config()  # so that a route that fails halfway leaves nothing
        try:
            self._check(entry)
            rule = rules.exclusive(entry, siblings)
            if entry.behaviour.get("redirect") and self._node_ports:
                self._redirect_node_port(own, f"{name}-node-port", rule, priority + 2)
            if passthrough:
                self._pass_through(own, name, entry, priority + 1)
            elif not entry.foreign:
                self._serve(own, name, entry, rule, tls)
            self.config.take(own)
        except Exception as error:  # one route must never take the others down
            if not entry.native:
                reason = error if isinstance(error, Unservable) else f"it cannot be read ({type(error).__name__})"
                self.problems.add(f"{entry} is closed: {reason}.")
        for keys in entry.behaviour.get("guarded_paths", ()):
            host, path = keys.get("host", entry.host), Path.of(keys)
            if not any(each.path == path for each in self._hosts.get(host, ())):
                self.problems.add(f"{host}{path.text} is closed: the Ingress that guards it is missing.")

    def _serve(self, config: Config, name: str, entry: Entry, rule: str, tls: str | None) -> None:
        behaviour, priority = entry.behaviour, traefik.priority(entry.host, entry.path) + (-1 if entry.native else 1)
        if "client_ca" in behaviour:
            pem(self._snapshot, behaviour["client_ca"])
        service = traefik.NOTHING if "redirect_to" in behaviour else Backend(entry, self._snapshot, config).http(name)
        # Traefik has no conditions inside a router, so each kind of request gets a router of its own.
        peers: list[tuple[str, list[str], list[str]]] = [("", [], [])]
        if (proxies := self._settings["trusted_proxies"]) and behaviour.keys() & {
            "allow",
            "rate_limit",
            "forward_auth",
        }:
            trusted = rules.either(call("ClientIP", network) for network in proxies)
            proxied = f"({trusted} && {call('HeaderRegexp', 'X-Forwarded-For', '.')})"
            peers = [("", [f"!{proxied}"], []), ("-proxied", [proxied], proxies)]
        bodies: list[tuple[str, list[str], bool]] = [("", [], False)]
        if "max_body_size" in behaviour:
            fits = rules.body_fits(behaviour["max_body_size"])
            bodies = [("", [fits], False), ("-counted", [f"!{fits}"], True)]
        for (peer, from_peer, proxies), (body, with_body, counts) in itertools.product(peers, bodies):
            router = {
                "rule": " && ".join([rule, *from_peer, *with_body]),
                "priority": priority,
                "middlewares": chain(config, self._snapshot, behaviour, proxies=proxies, counts_body=counts),
                "service": service,
            }
            _add_router(config, f"{name}{peer}{body}", router, tls)

    def _redirect_node_port(self, config: Config, name: str, rule: str, priority: int) -> None:
        assert self._node_ports
        http, https = map(str, self._node_ports)
        router = {
            "entryPoints": [traefik.HTTP],
            "rule": f"{rule} && {call('Header', 'X-Forwarded-Port', http)} && Header(`X-Forwarded-Proto`, `http`)",
            "priority": priority,
            "middlewares": [config.middleware("redirectScheme", scheme="https", port=https, permanent=True)],
        }
        _add_router(config, name, router, None)

    def _pass_through(self, config: Config, name: str, entry: Entry, priority: int) -> None:
        guards = []
        if "allow" in entry.behaviour:
            guards = [config.add("tcp.middlewares", name, {"ipAllowList": {"sourceRange": allowed(entry.behaviour)}})]
        router = {"entryPoints": [traefik.HTTPS], "rule": call("HostSNI", entry.host), "tls": {"passthrough": True}}
        service = Backend(entry, self._snapshot, config).tcp(name)
        config.add("tcp.routers", name, {**router, "middlewares": guards, "service": service})
        if entry.behaviour.get("redirect"):
            redirect = {"entryPoints": [traefik.HTTP], "middlewares": [traefik.TO_HTTPS, traefik.CLOSED]}
            _add_router(config, name, {**redirect, "rule": rules.whole(entry), "priority": priority}, None)


def _add_router(config: Config, name: str, router: dict[str, Any], tls: str | None) -> None:
    """With TLS options, a router serves only HTTPS. So the route then needs a second one for HTTP."""
    router = {"service": traefik.NOTHING, **router}
    if tls and "entryPoints" not in router:
        config.add("http.routers", f"{name}-tls", {**router, "entryPoints": [traefik.HTTPS], "tls": {"options": tls}})
        router["entryPoints"] = [traefik.HTTP]
    config.add("http.routers", name, router)
