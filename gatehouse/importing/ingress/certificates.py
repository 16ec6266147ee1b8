"""Gives each host its certificate, as a Secret's name or from cert-manager."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from constructs_lib.acme.existing import Issuer
from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_name
from constructs_lib.checks.errors import Problems
from constructs_lib.dns.host_name import parse_host
from constructs_lib.ingress.targets import Passthrough
from constructs_lib.routing.paths import covers
from gatehouse.importing.ingress.manifest import number, words
from gatehouse.importing.ingress.notes import Notes
from gatehouse.importing.ingress.route import Route
from gatehouse.importing.ingress.routes import Entry, Host
from gatehouse.importing.ingress.snippets import HSTS

_SPEC = {
    "common-name": "commonName",
    "duration": "duration",
    "renew-before": "renewBefore",
    "revision-history-limit": "revisionHistoryLimit",
    "usages": "usages",
    "private-key-algorithm": "privateKey.algorithm",
    "private-key-encoding": "privateKey.encoding",
    "private-key-rotation-policy": "privateKey.rotationPolicy",
    "private-key-size": "privateKey.size",
}


@dataclass(eq=False)
class Issued:
    """A Secret that cert-manager fills. It is written as an `Issuer` if that says it all, or as a `Certificate`."""

    namespace: str
    secret: str
    issuer: Issuer
    hosts: list[str]
    spec: dict[str, Any]
    served: set[str]

    @property
    def needs_certificate(self) -> bool:
        return bool(self.spec) or len(self.hosts) > 1 or set(self.hosts) != self.served


def issued_for(entries: Sequence[Entry]) -> dict[tuple[str, str], Issued]:
    """By the namespace and name of the Secret. The oldest Ingress that asks for one owns it."""
    found: dict[tuple[str, str], Issued] = {}
    for ingress, notes in {each.ingress: each.notes for each in entries}.items():
        with notes.trying("its cert-manager issuer"):
            issuer, spec = _issuer(notes), _spec(notes)
            for hosts, secret in ingress.tls:
                if issuer and secret and hosts:
                    names = [parse_host(host) for host in dict.fromkeys(hosts)]
                    found.setdefault(
                        (ingress.namespace, secret), Issued(ingress.namespace, secret, issuer, names, spec, set())
                    )
    return found


def _issuer(notes: Notes) -> Issuer | None:
    cluster = notes.take("cert-manager.io/cluster-issuer", "certmanager.k8s.io/cluster-issuer")
    local = notes.take("cert-manager.io/issuer", "certmanager.k8s.io/issuer")
    is_asked, kind = notes.is_on("kubernetes.io/tls-acme"), notes.take("cert-manager.io/issuer-kind")
    notes.take("acme.cert-manager.io/http01-edit-in-place")  # a solver's own Ingress works on the new controller
    if notes.take("cert-manager.io/issuer-group") not in ("", "cert-manager.io"):
        notes.leave(
            "cert-manager.io/issuer-group", "has no argument; nothing renews the Secret once the Ingress is gone"
        )
    elif cluster or local:
        return Issuer(cluster or local, "ClusterIssuer" if cluster or kind == "ClusterIssuer" else "Issuer")
    elif is_asked:
        notes.leave("kubernetes.io/tls-acme", "uses cert-manager's default issuer; name it in tls=Issuer(...)")
    return None


def _spec(notes: Notes) -> dict[str, Any]:
    spec: dict[str, Any] = {}
    for name, key in _SPEC.items():
        if text := notes.take(f"cert-manager.io/{name}"):
            value = words(text) if name == "usages" else number(text) if re.search("size|limit", name) else text
            outer, _, inner = key.partition(".")
            spec[outer] = {**spec.get(outer, {}), inner: value} if inner else value
    return spec


def secret_of(host: Host) -> tuple[Entry, str] | None:
    """The first Ingress with a `tls` section decides. It may name no Secret, and then gets the default one."""
    with_tls = [each for each in host.entries if each.ingress.tls]
    for entry in with_tls:
        named = [secret for names, secret in entry.ingress.tls if host.name in names]
        # For a host that is not named, it looks into each certificate, which the input does not have.
        likely = [
            secret for names, secret in entry.ingress.tls if not names or any(covers(n, host.name) for n in names)
        ]
        if named or likely:
            return entry, (named or likely)[0]
    return (with_tls[0], "") if with_tls else None


def add_tls(host: Host, issued: dict[tuple[str, str], Issued]) -> bool:
    """Returns whether the old controller has a certificate for the host."""
    controller, found = host.controller, secret_of(host)
    has_default = "default_tls" in controller.arguments
    routes = [each for each in host.routes if not isinstance(each.arguments.get("tls"), Passthrough)]
    has_own = found is not None and bool(found[1] and routes) and _add_secret(host, routes, *found, issued)
    if found and routes and not (found[1] or has_default):
        text = f"names no Secret for {host.name}, and the input has no default certificate; pass tls= or default_tls="
        found[0].notes.leave("tls", text, place=found[0].ingress.document.at("spec", "tls"))
    for route in host.routes:
        wanted = route.notes.is_on("ssl-redirect", controller.redirects) and found is not None
        is_forced = route.notes.is_on("force-ssl-redirect", controller.forces_redirect)
        if route.is_redirect:
            continue
        if route not in routes:  # it is passed through
            wanted = route.notes.is_on("ssl-redirect", controller.redirects)
        if route not in routes or has_own or has_default:
            route.arguments |= {} if wanted or is_forced else {"redirect": False}
        elif is_forced and not found:
            route.notes.leave(
                "force-ssl-redirect",
                "needs a certificate on the controller; pass tls=, or redirect in the proxy in front",
            )
        if route in routes and not (has_own or has_default):
            if "client_ca" in route.arguments:
                route.leave("asks for a client certificate, which needs HTTPS; pass tls=", guard=True)
            elif "auth" in route.arguments and (wanted or is_forced):
                route.leave("would now take its login over plain HTTP; pass tls=", guard=True)
        headers = route.arguments.get("response_headers", {})
        if (
            route in routes
            and (has_own or has_default)
            and controller.hsts
            and HSTS.lower() not in map(str.lower, headers)
        ):
            route.arguments["response_headers"] = {HSTS: controller.hsts, **headers}
    return found is not None


def _add_secret(
    host: Host, routes: Sequence[Route], entry: Entry, secret: str, issued: dict[tuple[str, str], Issued]
) -> bool:
    """A certificate holds for the whole host, so it is enough that the routes beside its Secret name it."""
    namespace, place = entry.ingress.namespace, entry.ingress.document.at("spec", "tls")
    with entry.notes.trying("tls", place=place):
        with Problems() as problems:
            check_name(problems, "tls", secret, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
        source = issued.get((namespace, secret))
        source = source if source and any(covers(each, host.name) for each in source.hosts) else None
        beside = [each for each in routes if host.namespace(each) == namespace]
        tls: object = source or secret
        if source and beside:
            source.served.add(host.name)
            entry.notes.change(
                "cert-manager goes on renewing each Secret for the old Ingress. Restart it once that is deleted, so "
                "that it renews the Secret for the new one"
            )
        elif source and source.issuer.kind == "ClusterIssuer":
            tls = source.issuer
            entry.notes.change("A host that only redirects, or leads out of the cluster, gets a new certificate")
        elif not beside:
            tls = secret
            text = f"is the Secret {secret}, which {host.name} now reads in {host.namespace(routes[0])}; copy it there"
            entry.notes.leave("tls", text, place=place)
        for route in beside or routes[:1]:
            route.arguments["tls"] = tls
        return True
    return False
