"""Reports cert-manager's ACME issuers, and the certificates that come from another server after the deploy."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from constructs_lib.contract import LETS_ENCRYPT, LETS_ENCRYPT_STAGING
from gatehouse.review.change import Change, Changes
from gatehouse.review.clauses import Clause, check, findings, routine
from gatehouse.review.documents import at, has_only, items, mapping
from gatehouse.review.edge.certificates import (
    ISSUER_KINDS,
    Certificates,
    IssuerKey,
    is_cert_managers,
    is_staging,
    listed,
    server_of,
)
from gatehouse.review.edge.challenges import is_challenge_servers
from gatehouse.review.fields import arrow, show
from gatehouse.review.model import Finding, Level

_ACME = ("spec", "acme")
_SERVERS = {LETS_ENCRYPT: "Let's Encrypt", LETS_ENCRYPT_STAGING: "Let's Encrypt's staging server"}
_HTTP = "selector dnsNames http01 ingress ingressClassName class serviceType"
_DNS = "selector dnsNames dns01 cnameStrategy rfc2136 nameserver tsigKeyName tsigAlgorithm tsigSecretSecretRef name key"


def read(changes: Changes, old: Certificates, new: Certificates) -> Iterator[Finding]:
    issuers = [each for each in changes.of(*ISSUER_KINDS) if is_cert_managers(each.after or each.before)]
    acme = [each for each in issuers if all(server_of(side) for side in (each.before, each.after) if side)]
    renamed = _renamed(acme)
    for change in acme:
        if change not in renamed.values():
            yield from _issuer(changes, renamed.get(change, change), change, old, new)
    for change in (each for each in issuers if each.removed):
        key = _key(change)
        if key not in new.issuers and (hosts := _hosts_of(key, new)):
            yield Finding(Level.CHECK, str(key), f"is removed, so nothing renews the certificates of {listed(hosts)}")
    yield from _moves(changes, old, new, {(_key(was), _key(becomes)) for becomes, was in renamed.items()})


def _key(change: Change) -> IssuerKey:
    return IssuerKey(change.kind, change.namespace, change.name)


def _renamed(issuers: list[Change]) -> dict[Change, Change]:
    """Maps each new issuer to the removed one whose name differs only by `-staging`."""
    gone = {_key(each)._replace(name=each.name.removesuffix("-staging")): each for each in issuers if each.removed}
    keys = ((each, _key(each)._replace(name=each.name.removesuffix("-staging"))) for each in issuers if each.created)
    return {each: gone[key] for each, key in keys if key in gone}


def _hosts_of(issuer: IssuerKey, side: Certificates) -> list[str]:
    return sorted({host for each in side.requests.values() if each.issuer == issuer for host in each.hosts})


def _named(server: str | None) -> str:
    return _SERVERS.get(str(server)) or show(server)


def _issuer(changes: Changes, was: Change, change: Change, old: Certificates, new: Certificates) -> Iterator[Finding]:
    """`was` is `change`, unless the issuer had another name."""

    def take(field: str) -> tuple[Any, Any]:
        return was.take(*_ACME, field)[0], change.take(*_ACME, field)[1]

    servers, emails, accounts, bundles = map(take, ("server", "email", "privateKeySecretRef", "caBundle"))
    subject, hosts = str(_key(change if was.created else was)), _hosts_of(_key(change), new)
    ways = _ways(was, was.old, changes), _ways(change, change.new, changes)
    rest = (_other_fields(was, was.old), _other_fields(change, change.new))
    for each in {was, change}:  # a field that this reader does not know leaves the object to be listed
        each.reported = not each.edited and (each.removed or not rest[1] or rest[0] == rest[1])
    if change.removed:
        if not hosts:
            used = _hosts_of(_key(change), old)
            others = ", so nothing renews a certificate that something outside this app gets from it"
            yield Finding(Level.ROUTINE if used else Level.CHECK, subject, f"is removed{others * (not used)}")
        return
    if was.created:
        untrusted = ", whose certificates no client trusts" * is_staging(servers[1])
        by = f", by {' or '.join(ways[1])}" if ways[1] else ""
        yield Finding(Level.ROUTINE, subject, f"gets certificates from {_named(servers[1])}{untrusted}{by}")
        return
    clauses = list(_solvers(was, change, ways, old, new))
    if emails[0] != emails[1]:
        clauses.append(routine(f"email {arrow(*emails)}"))
    if accounts[0] != accounts[1] and servers[0] == servers[1]:
        clauses.append(routine("registers another account"))
    if bundles[0] != bundles[1]:
        clauses.append(check("trusts other authorities for the ACME server's own certificate"))
    moves = f"moves from {_named(servers[0])} to {_named(servers[1])}" + f", as {change.name}" * (was is not change)
    of = f" for {listed(hosts)}" * bool(hosts)
    if is_staging(servers[1]) and not is_staging(servers[0]):
        when = " from the next renewal" * (was is change)
        yield Finding(Level.BLOCKED, subject, f"{moves}, so clients get untrusted certificates{of}{when}")
    elif was is not change:
        clauses.insert(0, routine(f"{moves}, and the certificates{of} are issued again"))
    elif is_staging(servers[0]) and not is_staging(servers[1]):
        clauses.insert(
            0, check(f"{moves}, but the untrusted certificates stay until they are renewed; run `cmctl renew` for each")
        )
    elif servers[0] != servers[1]:
        clauses.insert(0, check(f"{moves}; existing certificates stay until they are renewed"))
    if change.edited and not clauses and servers[0] == servers[1] and _only_follows(change, changes):
        clauses.append(routine("its solvers are for other hosts"))
    yield from findings(subject, clauses)


def _other_fields(change: Change, side: Any) -> Any:
    return at(change.unexplained_in(side), "spec")


def _only_follows(change: Change, changes: Changes) -> bool:
    """True if its solvers change, and nothing else in the stack tells why."""
    before, after = change.get(*_ACME, "solvers")
    return before != after and not changes.explained_elsewhere and not changes.of("Certificate", "Ingress")


def _ways(change: Change, side: Any, changes: Changes) -> list[str]:
    """Marks the solvers that Gatehouse writes as explained, and names them."""
    objects = changes.everywhere_before if side is change.old else changes.everywhere
    ours = tuple(
        f"{i.name}.{i.namespace}.svc." for i in objects if i.kind == "StatefulSet" and is_challenge_servers(i.body)
    )
    solvers, found = items(at(side, *_ACME, "solvers")), []
    for index, solver in enumerate(solvers):
        ingress, server = at(solver, "http01", "ingress"), str(at(solver, "dns01", "rfc2136", "nameserver"))
        if has_only(solver, _HTTP) and (name := at(ingress, "ingressClassName") or at(ingress, "class")):
            found.append(f"HTTP-01 through the ingress {name}")
        elif has_only(solver, _DNS) and server.startswith(ours):
            found.append("DNS-01 in the app's own zones")
        else:
            continue
        change.explain(solvers, index)
    if not change.unexplained_in(solvers):
        change.explain(mapping(at(side, *_ACME)), "solvers")
    return list(dict.fromkeys(found))


def _solvers(
    was: Change, change: Change, ways: tuple[list[str], list[str]], old: Certificates, new: Certificates
) -> Iterator[Clause]:
    hosts = _hosts_of(_key(change), new)
    if lost := [host for host in hosts if old.solver(_key(was), host) and not new.solver(_key(change), host)]:
        yield check(f"has no solver for {listed(lost)} any more, so renewal fails")
    yield from (routine(f"now proves hosts by {way}") for way in ways[1] if way not in ways[0])
    yield from (routine(f"no longer proves hosts by {way}") for way in ways[0] if way not in ways[1])


def _moves(
    changes: Changes, old: Certificates, new: Certificates, renamed: set[tuple[IssuerKey, IssuerKey]]
) -> Iterator[Finding]:
    """The certificates that this stack gives another issuer, and the hosts that it gives another certificate."""
    changed = {(each.kind, each.namespace, each.name) for each in changes.all}
    untrusted: dict[IssuerKey, list[str]] = defaultdict(list)
    moved: dict[tuple[IssuerKey, IssuerKey], list[str]] = defaultdict(list)
    for secret, request in new.requests.items():
        had = old.requests.get(secret)
        if had and had.issuer != request.issuer and request.source.key in changed:
            if (had.issuer, request.issuer) in renamed:
                continue
            if new.is_staging(request.issuer) and not old.is_staging(had.issuer):
                untrusted[request.issuer] += request.hosts
            elif request.source.kind == "Certificate" or old.is_staging(had.issuer):
                moved[had.issuer, request.issuer] += request.hosts
    for key, use in new.served.items() if any(new.is_staging(each.issuer) for each in new.requests.values()) else ():
        before, now = old.served.get(key), new.requests.get(use.secret)
        if not before or not now or not new.is_staging(now.issuer) or not {use.source, now.source.key} & changed:
            continue
        had = old.requests.get(before.secret)
        was_trusted = not had or (had.covers(key[1]) and not old.is_staging(had.issuer))
        if was_trusted and (not had or before.secret != use.secret) and now.covers(key[1]):
            untrusted[now.issuer].append(key[1])
    for issuer, hosts in untrusted.items():
        guess = "" if issuer in new.issuers else " by its name"
        text = f"is for staging{guess}, so clients get untrusted certificates for {listed(sorted(hosts))}"
        yield Finding(Level.BLOCKED, str(issuer), text)
    for (before_issuer, issuer), hosts in moved.items():
        text = f"takes over from the {before_issuer}, and the certificates for {listed(sorted(hosts))} are issued again"
        if issuer in new.issuers:
            yield Finding(Level.ROUTINE, str(issuer), text)
        else:
            yield Finding(Level.CHECK, str(issuer), f"{text}, if the cluster has that issuer; the code does not")
