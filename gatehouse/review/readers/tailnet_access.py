"""Says who on a tailnet gains or loses what between two policies."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache

from constructs_lib.checks.arguments import MAX_PORT
from constructs_lib.headscale.policy_access import Access, Right, Use, includes, may_be_the_same
from constructs_lib.headscale.policy_words import (
    ANY_ADDRESS,
    EVERY,
    INTERNET,
    MEMBERS,
    NOT_ROOT,
    SELF,
    TAGGED,
    kind_of,
    network,
)
from constructs_lib.headscale.routers.reach import sources_for
from gatehouse.review.model import Level

MAX_INLINE = 4  # the others go into a finding's details

_SOURCES = {
    ANY_ADDRESS: "everyone, at any address,",
    EVERY: "everyone",
    MEMBERS: "every user",
    TAGGED: "every tagged machine",
}
_TARGETS = {
    EVERY: "every address",
    MEMBERS: "every user's machines",
    TAGGED: "every tagged machine",
    SELF: "their own machines",
    INTERNET: "the internet",
}
# headscale checks these rights only when they are used.
_OUTLASTS = {
    Use.TAG: "machines that have a tag keep it, until `headscale nodes tag` or `expire`",
    Use.ROUTE: "routes and exit nodes that are approved stay so, until `headscale nodes approve-routes`",
}
_ALL_PORTS = (0, MAX_PORT)

Line = tuple[Level, str, list[str]]


def gains_and_losses(old: Access, new: Access, routers: Collection[str] = ()) -> Iterator[Line]:
    """Those who gain or lose the same share a line, which leaves out what a wider line has said.

    `routers` has the tags of our own subnet routers, which stop offering a route when they lose its approval.
    """
    people = sorted({*old.sources, *new.sources} - _SOURCES.keys())
    for level, verb, before, after in ((Level.CHECK, "gain", old, new), (Level.ROUTINE, "lose", new, old)):
        hosts = {**before.host_names, **after.host_names}
        added: dict[str, frozenset[Right]] = {}
        alike: dict[object, frozenset[Right]] = {}
        sharing: dict[frozenset[Right], list[str]] = defaultdict(list)
        for who in (*_SOURCES, *people):
            key = before.rules_for(who), after.rules_for(who), includes(MEMBERS, who)
            if key not in alike:
                alike[key] = _beyond(after.rights(who), before.rights(who))
            added[who] = alike[key]
        for who, rights in added.items():
            wider = [name for name in _SOURCES if name != who and _is_among(who, name)]
            if own := rights.difference(*(added[name] for name in wider)):
                sharing[own].append(who)
        for rights, names in sharing.items():
            subjects = [_source(name, hosts, rights, added) for name in names]
            who, more_people = shortened(subjects, " and ")
            what, more_rights = shortened(phrases(rights, hosts))
            uses = {right.use for right in rights} if verb == "lose" and not {*names} <= {*routers} else ()
            left = "".join(f"; {text}" for use, text in _OUTLASTS.items() if use in uses)
            text = f"{who} {verb}{'s' * (len(names) == 1)} {what}{left}"
            yield Level.CHECK if left else level, text, [*more_people, *more_rights]


def reach_of(access: Access, sources: Iterable[str]) -> list[str]:
    """Describes the connections that the machines of these users and tags can make, also under a similar name."""
    names = {name for source in sources for name in (source, *(u for u in access.users if may_be_the_same(u, source)))}
    rights = {right for name in names for right in access.rights(name) if right.use is Use.CONNECT}
    return phrases(_beyond({right for right in rights if right.target not in (SELF, *names)}, ()), access.host_names)


def who_reaches(access: Access, route: str, tag: str) -> list[str]:
    """Names those whom the rules let through the router with that tag, to some part of `route`."""
    found = sources_for(access, route, tag)
    widest = (
        each for each in found if not any(_is_among(each, wider) for wider in _SOURCES.keys() & {*found} - {each})
    )
    return [_source(each, access.host_names, frozenset(), {}).removesuffix(",") for each in widest]


def shortened(texts: Sequence[str], last: str = ", and ") -> tuple[str, list[str]]:
    """Returns a list in words, and the members that did not fit."""
    rest = list(texts[MAX_INLINE:])
    *first, end = [*texts[:MAX_INLINE], *[f"{len(rest):,} more"] * bool(rest)]
    return f"{', '.join(first)}{last}{end}" if first else end, rest


def _is_among(who: str, wider: str) -> bool:
    return wider == ANY_ADDRESS or (who != ANY_ADDRESS and not network(who) and includes(wider, who))


def _source(
    name: str, hosts: Mapping[str, str], rights: frozenset[Right], added: Mapping[str, frozenset[Right]]
) -> str:
    if name not in _SOURCES:
        return _target(name, hosts) if network(name) else name
    shared = {right for right in rights if right.target != SELF}
    has_exceptions = any(_is_among(who, name) and not shared <= its for who, its in added.items())
    return _SOURCES[name] + " (unless another rule covers it)" * has_exceptions


def _by_protocol(rights: Iterable[Right]) -> set[Right]:
    """Replaces a rule with no protocol by one for each that a client then lets through."""
    found = set()
    for right in rights:
        if right.use is Use.CONNECT and not right.detail:
            pings = ("icmp", "ipv6-icmp") if (right.first, right.last) == _ALL_PORTS else ()
            found |= {right._replace(detail=protocol) for protocol in ("tcp", "udp", *pings)}
        else:
            found.add(right)
    return found


def _beyond(rights: Iterable[Right], others: Iterable[Right]) -> frozenset[Right]:
    """Returns the parts of `rights` that `others` do not give."""
    held = _by_protocol(others)
    by_target: dict[str, list[Right]] = defaultdict(list)
    for right in held:
        by_target[right.target].append(right)
    around = cache(lambda target: [each for name in by_target if includes(name, target) for each in by_target[name]])
    found = set()
    for right in _by_protocol(rights) - held:
        start = right.first
        for first, last in sorted((each.first, each.last) for each in around(right.target) if _gives(each, right)):
            if start < first and start <= right.last:
                found.add(right._replace(first=start, last=min(first - 1, right.last)))
            start = max(start, last + 1)
        if start <= right.last:
            found.add(right._replace(first=start))
    return frozenset(found)


def _gives(held: Right, wanted: Right) -> bool:
    if wanted.use in (Use.SSH, Use.SSH_CHECK):
        # A check comes before an accept in the client's list, so neither stands for the other.
        ordinary = held.detail == NOT_ROOT and wanted.detail != "root" and not wanted.detail.startswith("localpart:")
        return (held.use, held.terms) == (wanted.use, wanted.terms) and (held.detail == wanted.detail or ordinary)
    exit_only = held.use is Use.ROUTE and INTERNET in (held.target, wanted.target) and held.target != wanted.target
    return (held.use, held.detail) == (wanted.use, wanted.detail) and held.via in ("", wanted.via) and not exit_only


def phrases(rights: Collection[Right], hosts: Mapping[str, str]) -> list[str]:
    grouped: dict[tuple[int, str, str, str], list[Right]] = defaultdict(list)
    for right in rights:
        grouped[list(Use).index(right.use), right.target, right.via, right.terms].append(right)
    return [_phrase(grouped[key], hosts) for key in sorted(grouped)]


def _phrase(rights: Sequence[Right], hosts: Mapping[str, str]) -> str:
    use, target, _, via, _, _, terms = rights[0]
    to, details = _target(target, hosts), sorted({right.detail for right in rights})
    match use:
        case Use.CONNECT:
            return f"{to} on {_services(rights)}" + f" via {via}" * bool(via)
        case Use.SSH | Use.SSH_CHECK:
            accounts = " or ".join("any account but root" if each == NOT_ROOT else each for each in details)
            return (
                f"SSH to {to} as {accounts}" + " after a check" * (use is Use.SSH_CHECK) + f" ({terms})" * bool(terms)
            )
        case Use.APP:
            return f"the capability {' and '.join(details)} on {to}"
        case Use.TAG:
            return f"the right to give a machine {target}"
        case Use.ROUTE:
            return "approval as an exit node" if target == INTERNET else f"approval of routes within {target}"
        case Use.ATTRIBUTE:
            return f"the attribute {' and '.join(details)}"


def _target(name: str, hosts: Mapping[str, str]) -> str:
    if net := network(name):
        text = str(net.network_address) if net.num_addresses == 1 else name
        return f"{hosts[name]} ({text})" if name in hosts else text
    return f"the machines of {name}" if kind_of(name) == "user" else _TARGETS.get(name, name)


def _services(rights: Iterable[Right]) -> str:
    ranges: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for right in sorted(rights, key=lambda right: (right.detail, right.first)):
        listed = ranges[right.detail]
        if listed and right.first <= listed[-1][1] + 1:
            listed[-1] = listed[-1][0], max(listed[-1][1], right.last)
        else:
            listed.append((right.first, right.last))
    both = ranges.get("tcp") if ranges.get("tcp") == ranges.get("udp") else None
    said = []
    if both:
        said.append(_ports(both, ""))
        hidden = ("tcp", "udp", *(("icmp", "ipv6-icmp") if both[0][0] == 0 or both[-1][1] == MAX_PORT else ()))
        ranges = {protocol: listed for protocol, listed in ranges.items() if protocol not in hidden}
    for protocol, listed in ranges.items():
        name = f"protocol {protocol}" if protocol.isdigit() else protocol.upper()
        said.append(_ports(listed, f"{name} ") if protocol in ("tcp", "udp", "sctp") else name)
    return " and ".join(said)


def _ports(ranges: Sequence[tuple[int, int]], protocol: str) -> str:
    if list(ranges) == [_ALL_PORTS]:
        return f"every {protocol}port"
    is_one = len(ranges) == 1 and ranges[0][0] == ranges[0][1]
    listed = ",".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges)
    return f"{protocol}port{'s' * (not is_one)} {listed}"
