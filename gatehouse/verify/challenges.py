"""Checks the way of a DNS-01 challenge: from `_acme-challenge` through CoreDNS to the server that takes the updates."""

from collections.abc import Iterator, Mapping

import dns.name
import dns.rcode
from dns.rdatatype import RdataType

from constructs_lib.acme.programs.start import KEY_FIELD
from constructs_lib.contract import ACME_LABEL, ACME_ZONE, DeclaredChallenges, DeclaredDns, DeclaredZone
from gatehouse.verify.api import ForbiddenError
from gatehouse.verify.asking import NoAnswerError, ask
from gatehouse.verify.live import Address, LiveCluster
from gatehouse.verify.problem import Problem, ProblemKind


def forwarded_zones(zone: DeclaredZone) -> list[str]:
    """Returns the zone of its challenges, if it has one. CoreDNS answers for that, and so gives no referral."""
    origin = zone["origin"].removesuffix(".") + "."
    child = f"{ACME_ZONE}.{origin}"
    aliases = ((name, text or "") for name, _, kind, text in zone["records"] if kind == "CNAME")
    inside = {name: target.removesuffix(child) for name, target in aliases if target.endswith(f".{child}")}
    ours = (name == f"{ACME_LABEL}.{start.removeprefix('_apex.')}{origin}" for name, start in inside.items())
    return [child] if inside and all(ours) else []


def challenge_problems(
    challenges: DeclaredChallenges,
    server: DeclaredDns,
    live: LiveCluster,
    given: Address | None,
    unchecked: list[str],
    *,
    readable: bool,
) -> Iterator[Problem]:
    """`given` is the address from --server. A refusal is added to `unchecked`."""
    subject, found = f"{challenges['namespace']}/{challenges['name']}", []
    if given or readable:
        ways = (
            (each, given or live.address(server["namespace"], server["service"], 53, each)) for each in ("UDP", "TCP")
        )
        found += _path_differences(challenges, {protocol: address for protocol, address in ways if address})
    try:
        found += _key_differences(challenges, live) if readable else ()
    except ForbiddenError as error:
        unchecked.append(f"The key of the challenge server {subject} was not checked: {error}")
    if found:
        title = f"DNS-01 challenges do not work through {challenges['dns']}"
        advice = f"Check that the stack {live.stack.id} is deployed, and that the pod of {subject} is ready."
        yield Problem(ProblemKind.CHALLENGES, live.stack.id, subject, title, found, advice)


def _path_differences(challenges: DeclaredChallenges, addresses: Mapping[str, Address]) -> list[str]:
    """`addresses` says where to ask the CoreDns, by protocol."""
    found = (text for protocol, at in addresses.items() for text in _asked(challenges, at, protocol))
    return list(dict.fromkeys(found))


def _asked(challenges: DeclaredChallenges, server: Address, protocol: str) -> Iterator[str]:
    for zone, names in challenges["zones"].items():
        questions = [(zone, RdataType.SOA, None)]
        aliases = [(f"{ACME_LABEL}.{host}.", RdataType.CNAME, target) for host, target in names.items()]
        for name, kind, target in (*aliases, *questions):
            try:
                reply = ask(server, protocol, owner := dns.name.from_text(name), kind)
            except NoAnswerError as error:
                yield f"{name} {kind.name}: no answer from {challenges['dns']} ({error})"
                break
            values = [str(data) for each in reply.answer if (each.name, each.rdtype) == (owner, kind) for data in each]
            got = ", ".join(values) or f"{dns.rcode.to_text(reply.rcode())} with no record"
            if target and values != [target]:
                yield f"{name} CNAME: declared {target}, got {got}"
            elif not values:
                yield f"{name} SOA: got {got}, so {challenges['dns']} does not reach the server for challenges"


def _key_differences(challenges: DeclaredChallenges, live: LiveCluster) -> list[str]:
    """Only looks whether the key is there. Raises ForbiddenError."""
    namespace, name = challenges["namespace"], challenges["name"]
    if live.find("secret", namespace, name).get("data", {}).get(KEY_FIELD):
        return []
    fix = f"its pod writes a new one when it starts: kubectl delete pod -n {namespace} {name}-0"
    return [f"the Secret {namespace}/{name} has no key for cert-manager's updates; {fix}"]
