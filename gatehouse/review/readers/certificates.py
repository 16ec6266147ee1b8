"""Reports what cert-manager is asked for, and each host that loses its certificate or its renewal."""

from collections import defaultdict
from collections.abc import Iterator

from constructs_lib.contract import TEMPORARY_CERTIFICATE
from gatehouse.review.change import Change, Changes
from gatehouse.review.clauses import Clause, check, findings, routine
from gatehouse.review.documents import at, mapping
from gatehouse.review.edge.certificates import Certificates, Request, is_cert_managers, listed, request_of, server_of
from gatehouse.review.edge.waiter import awaited_certificate
from gatehouse.review.exposure.assumed import stand_ins
from gatehouse.review.exposure.controllers import Controllers
from gatehouse.review.exposure.network import Network
from gatehouse.review.fields import arrow, differences
from gatehouse.review.model import Finding, Level
from gatehouse.review.objects import Item
from gatehouse.review.readers import certificate_records, issuers

_ANNOTATIONS = ("metadata", "annotations")
_SOLVER_CLASS = "acme.cert-manager.io/http01-override-ingress-class"
_HARMLESS = "duration renewBefore renewBeforePercentage revisionHistoryLimit privateKey subject signatureAlgorithm"


def read(changes: Changes) -> Iterator[Finding]:
    old, new = Certificates(changes.everywhere_before), Certificates(changes.everywhere)
    if not changes.all or not any(side.requests or side.issuers for side in (old, new)):
        return
    changed = {(each.kind, each.namespace, each.name) for each in changes.all}
    yield from issuers.read(changes, old, new)
    for change in changes.of("Certificate"):
        if all(is_cert_managers(side) for side in (change.before, change.after) if side is not None):
            yield from findings(f"Certificate {change.subject}", list(_certificate(change, old, new)))
    yield from _uncovered(changed, old, new)
    yield from _unrenewed(changed, old, new)
    yield from _not_awaited(changes, changed, old, new)
    yield from _temporary(changed, old, new)
    yield from _disclosed(changes, changed, old, new)
    yield from certificate_records.read(changes, new)


def _certificate(change: Change, old: Certificates, new: Certificates) -> Iterator[Clause]:
    had, has = (request_of(Item(change.kind, change.namespace, change.name, b, "")) for b in (change.old, change.new))
    secrets = [f"{change.namespace}/{name}" for name in change.take("spec", "secretName")]
    for path in (("dnsNames",), ("commonName",), ("issuerRef", "name"), ("issuerRef", "kind")):
        change.take("spec", *path)
    if all(group in (None, "cert-manager.io") for group in change.get("spec", "issuerRef", "group")):
        change.take("spec", "issuerRef")
    settings = [
        line
        for key in _HARMLESS.split()
        for each in differences(*change.take("spec", key), key)
        for line in each.lines()
    ]
    temporary, classes = (change.take(*_ANNOTATIONS, key) for key in (TEMPORARY_CERTIFICATE, _SOLVER_CLASS))
    # A field that this reader does not know leaves a new object to be listed.
    change.reported = change.removed or (change.created and not at(change.unexplained()[1], "spec"))
    if change.removed:
        if secrets[0] not in new.users or secrets[0] in new.requests:
            unknown = secrets[0] not in old.users and secrets[0] not in new.requests
            stays = f"; its Secret {secrets[0]} stays, and is no longer renewed" * (secrets[0] not in new.requests)
            yield check(f"is removed{stays}", unknown)
        else:
            yield routine("is removed")
        return
    asked = has.hosts if change.created else set(has.hosts) - set(had.hosts)
    unproved = sorted(host for host in asked if not new.solver(has.issuer, host))
    if unproved and server_of(new.issuers.get(has.issuer)):
        yield check(f"is not issued, as the {has.issuer} has no solver for {listed(unproved)}")
    elif change.created:
        untrusted = ", which is for staging, so no client trusts it" * new.is_staging(has.issuer)
        yield routine(f"is issued for {listed(has.hosts) or 'no host'}{_how(has, new)} by the {has.issuer}{untrusted}")
    else:
        if gained := [host for host in has.hosts if host not in had.hosts]:
            yield routine(f"is issued again, now also for {listed(gained)}")
        if lost := [host for host in had.hosts if host not in has.hosts]:
            yield routine(f"is no longer for {listed(lost)}")
        if secrets[0] != secrets[1]:
            yield routine(f"is issued again, into the Secret {secrets[1]} and not {secrets[0]}")
        if temporary[0] != temporary[1]:
            yield routine(
                f"{'now' if temporary[1] else 'no longer'} fills an empty Secret with a temporary certificate"
            )
        if classes[0] != classes[1]:
            yield routine(f"the ingress for its HTTP-01 challenges {arrow(*classes)}")
    yield from map(routine, settings)


def _how(request: Request, side: Certificates) -> str:
    solvers = (mapping(side.solver(request.issuer, host)) for host in request.hosts)
    kinds = {name for each in solvers for key, name in (("dns01", "DNS-01"), ("http01", "HTTP-01")) if key in each}
    return f" with {' and '.join(sorted(kinds))}" * bool(kinds)


def _uncovered(changed: set[tuple[str, str, str]], old: Certificates, new: Certificates) -> Iterator[Finding]:
    """The hosts that had a certificate, and are now served with one that is not for them."""
    for (edge, host), use in sorted(new.served.items()):
        before, request = old.served.get((edge, host)), new.requests.get(use.secret)
        if not before or not request or request.covers(host):
            continue
        had = old.requests.get(before.secret)
        if (not had or had.covers(host)) and {use.source, before.source, request.source.key} & changed:
            text = f"loses its certificate while it is still served, as the one in {use.secret} is not for it"
            yield Finding(Level.CHECK, host, text)


def _unrenewed(changed: set[tuple[str, str, str]], old: Certificates, new: Certificates) -> Iterator[Finding]:
    for secret, request in old.requests.items():
        if request.source.key in changed and secret not in new.requests and not new.declares_secret(secret):
            text = f"keeps the certificate in {secret}, which nothing in the code renews any more, so it will expire"
            users = new.users.get(secret, [])
            named = [user for user in users if "/" in user or request.covers(user)] or users
            yield from (Finding(Level.CHECK, user, text) for user in named)


def _not_awaited(
    changes: Changes, changed: set[tuple[str, str, str]], old: Certificates, new: Certificates
) -> Iterator[Finding]:
    """The hosts that leave a working certificate for a Secret that cert-manager has yet to fill."""
    awaited = {awaited_certificate(item) for item in changes.everywhere}
    for (edge, host), use in sorted(new.served.items()):
        before, request = old.served.get((edge, host)), new.requests.get(use.secret)
        if not before or not request or use.source not in changed or use.source[0] != "Ingress":
            continue
        is_new = use.secret != before.secret and use.secret not in old.requests and not old.declares_secret(use.secret)
        if is_new and request.source.key[1:] not in awaited:
            text = f"has no valid certificate until {use.secret} is issued, as no deploy waits for that"
            yield Finding(Level.CHECK, host, f"{text}; to keep its Secret, pass secret_name=")


def _temporary(changed: set[tuple[str, str, str]], old: Certificates, new: Certificates) -> Iterator[Finding]:
    """A running controller takes its new default certificate as soon as the Secret has any."""
    for name, use in new.defaults.items():
        request, before = new.requests.get(use.secret), old.defaults.get(name)
        is_new = use.secret not in old.requests and not (before and before.secret == use.secret)
        is_temporary = request and at(request.source.body, *_ANNOTATIONS, TEMPORARY_CERTIFICATE)
        if is_temporary and is_new and use.source in changed and use.source[1:] in old.controllers:
            text = f"may serve a self-signed certificate until {use.secret} is issued; deploy that Certificate first"
            yield Finding(Level.CHECK, "/".join(use.source[1:]), text)


def _disclosed(
    changes: Changes, changed: set[tuple[str, str, str]], old: Certificates, new: Certificates
) -> Iterator[Finding]:
    """The private hosts that an ACME certificate names for the first time."""
    named = {host for request in old.requests.values() for host in request.hosts}
    asked = {
        host: request
        for request in new.requests.values()
        if request.source.key in changed and server_of(new.issuers.get(request.issuer))
        for host in request.hosts
        if host not in named and not host.startswith("*")
    }
    if not asked:
        return
    whole = [*changes.everywhere, *stand_ins(changes.everywhere)]
    controllers, public = Controllers(whole, Network(whole)), defaultdict[str, bool](bool)
    for edge, host in (key for key in new.served if key[1] in asked):
        public[host] |= any(way.public for way in controllers.of(edge).ways)
    for host in sorted(host for host, is_public in public.items() if not is_public):
        record = " and its _acme-challenge record" * ("dns01" in mapping(new.solver(asked[host].issuer, host)))
        text = f"stays private, but its name becomes public through certificate transparency{record}"
        yield Finding(Level.ROUTINE, host, text)
