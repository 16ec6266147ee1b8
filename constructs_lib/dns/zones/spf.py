"""Checks SPF records (RFC 7208)."""

import ipaddress
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import dns.exception
import dns.name
from dns.name import Name
from dns.rdatatype import RdataType

from constructs_lib.checks.errors import nearest, shown
from constructs_lib.dns.zones.node import data_of
from constructs_lib.dns.zones.record import joined_text
from constructs_lib.dns.zones.view import View

MAX_LOOKUPS = 10  # section 4.6.4

_EXAMPLES = {
    "all": "-all",
    "include": "include:_spf.example.com",
    "a": "a, a:mail.example.com or a/24",
    "mx": "mx, mx:example.com or mx/24",
    "ptr": "ptr:example.com",
    "ip4": "ip4:192.0.2.0/24",
    "ip6": "ip6:2001:db8::/32",
    "exists": "exists:%{i}._spf.example.com",
    "redirect": "redirect=_spf.example.com",
    "exp": "exp=why.example.com",
}
_MODIFIERS = ("redirect", "exp")
_LOOKING_UP = ("include", "a", "mx", "ptr", "exists", "redirect")
_TERM = re.compile(r"([-+~?]?)([a-z][-_.a-z0-9]*)(.*)", re.IGNORECASE | re.ASCII | re.DOTALL)
_MACRO = r"%(?:\{[slodiphv]\d*r?[-.+,/_=]*\}|[%_-])"
_DOMAIN = re.compile(rf"(?:{_MACRO}|[!-$&-~])*(?:{_MACRO}|\.(?!\d+\.?\Z)[a-z0-9](?:[-a-z0-9]*[a-z0-9])?\.?)", re.I)
_LENGTHS = re.compile(r"(?:/(?:3[0-2]|[12]?[0-9]))?(?://(?:12[0-8]|1[01][0-9]|[1-9]?[0-9]))?\Z")


@dataclass(frozen=True)
class Parsed:
    mistakes: tuple[str, ...]
    terms: tuple[tuple[str, str, str], ...]
    """The qualifier, the name and the rest of each valid term that receivers reach."""

    @cached_property
    def lookups(self) -> int:
        return sum(name in _LOOKING_UP for _, name, _ in self.terms)

    @cached_property
    def included(self) -> list[Name]:
        """The names whose SPF records it includes or redirects to, except for those with macros."""
        domains = (_name(rest[1:]) for _, name, rest in self.terms if name in ("include", "redirect"))
        return [domain for domain in domains if domain]


def is_spf(text: str) -> bool:
    return text[:7].lower() in ("v=spf1", "v=spf1 ")


def is_meant_as_spf(text: str) -> bool:
    return re.match(r"[\s\u201c\u201d]*(v\s*[=:]\s*spf\s*(1|\s[-+~?a-z])|spf1\s)", text, re.IGNORECASE) is not None


@lru_cache(maxsize=1024)
def parse(text: str) -> Parsed:
    if not is_spf(text):
        return Parsed((f"{shown(text)} is not read as SPF; start it with `v=spf1` and a space",), ())
    mistakes, seen, reached = [], set[str](), []
    terms = [(term, _TERM.fullmatch(term)) for term in text[6:].split(" ") if term]
    has_all = any(match and match[2].lower() == "all" for _, match in terms)
    for term, match in terms:
        sign, name, rest = (match[1], match[2].lower(), match[3]) if match else ("", term, "")
        if name not in _EXAMPLES:
            meant = nearest(name, _EXAMPLES)
            # Receivers skip a modifier that they do not know, so only a likely misspelling is a mistake.
            if meant or sign or not rest.startswith("=") or name == "v":
                fix = f"did you mean {meant}?" if meant else "remove it, or write an address as ip4:192.0.2.1"
                mistakes.append(f"SPF has no term {shown(term)}; {fix}")
        elif not _is_well_formed(sign, name, rest):
            mistakes.append(f"the SPF term {shown(term)} is not valid; write it like {_EXAMPLES[name]}")
        elif name in _MODIFIERS and name in seen:
            mistakes.append(f"SPF allows only one {name}=; remove {shown(term)}")
        elif name == "redirect" and has_all:
            mistakes.append(f"{shown(term)} has no effect in an SPF record with `all`; remove one of them")
        elif "all" in seen and name not in _MODIFIERS:
            mistakes.append(f"the SPF term {shown(term)} comes after `all`, so it is never reached; put `all` last")
        else:
            seen.add(name)
            reached.append((sign, name, rest))
            if sign in ("", "+") and (name == "all" or (name in ("ip4", "ip6") and rest.endswith("/0"))):
                mistakes.append(f"`{term}` lets anyone send mail as this domain; write -all or ~all")
            elif name == "ptr":
                mistakes.append("the SPF term `ptr` is slow, and some receivers skip it; use ip4: and ip6:")
    return Parsed(tuple(mistakes), tuple(reached))


def mistakes(text: str, view: View) -> Iterator[str]:
    """Yields what is wrong with a record, and with its use of the other SPF records in `view`."""
    record = parse(text)
    yield from record.mistakes
    for name in record.included:
        if _records_at(name, view) == []:
            yield f"SPF refers to {name}, which has no SPF record, and receivers treat that as an error; add one there"
    # Each step adds a lookup, so this ends soon however the records refer to each other.
    lookups = record.lookups
    pending = [(name, {text}) for name in record.included]
    while pending and lookups <= MAX_LOOKUPS:
        name, path = pending.pop()
        for inner in (_records_at(name, view) or [])[:1]:
            if inner in path:
                yield f"SPF leads in a circle through {name}; remove one include or redirect"
                return
            lookups += parse(inner).lookups
            pending += [(each, path | {inner}) for each in parse(inner).included]
    if lookups > MAX_LOOKUPS:
        yield (
            f"SPF takes at least {lookups} DNS lookups, and receivers give up after {MAX_LOOKUPS}; "
            "replace some include, a and mx terms with ip4: and ip6:"
        )


def _records_at(name: Name, view: View) -> list[str] | None:
    node = view.follow(name)
    return None if node is None else list(filter(is_spf, map(joined_text, data_of(node, RdataType.TXT))))


def _is_well_formed(sign: str, name: str, rest: str) -> bool:
    if name in _MODIFIERS:
        return not sign and rest.startswith("=") and _is_domain(rest[1:])
    if name in ("a", "mx"):
        rest = _LENGTHS.sub("", rest)
    if not rest:
        return name in ("all", "a", "mx", "ptr")
    if name == "all" or not rest.startswith(":"):
        return False
    if name not in ("ip4", "ip6"):
        return _is_domain(rest[1:])
    try:
        network = ipaddress.ip_network(rest[1:], strict=False)
    except ValueError:
        return False
    return name == f"ip{network.version}" and re.fullmatch(r"[^/%]+(/(0|[1-9][0-9]*))?", rest) is not None


def _is_domain(text: str) -> bool:
    if "%" in text:
        return _DOMAIN.fullmatch(text) is not None
    # The grammar allows any character, but a name with others is nearly always two terms with no space between them.
    return bool(re.fullmatch(r"[-.\w]+", text, re.ASCII) and _name(text) and _DOMAIN.fullmatch(text))


def _name(domain: str) -> Name | None:
    try:
        return None if "%" in domain else dns.name.from_text(domain)
    except dns.exception.DNSException:
        return None
