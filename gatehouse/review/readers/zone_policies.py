"""Says what a change to an SPF, DMARC or CAA record does to a domain's mail and certificates."""

from collections.abc import Iterable, Iterator

import dns.exception
import dns.rdata
from dns.rdtypes.ANY.CAA import CAA

from constructs_lib.dns.zones import caa, mail_tags, spf
from constructs_lib.dns.zones.record import joined_text
from constructs_lib.dns.zones.view import View
from gatehouse.review.model import Finding, Level
from gatehouse.review.readers.zone_text import Records

_Key = tuple[str, str]

_OTHERS = {"-": "now fails SPF", "~": "now soft-fails SPF", "?": "is no longer judged by SPF"}
_TREATMENTS = {"none": "delivered", "quarantine": "quarantined", "reject": "rejected"}


def read(origin: str, old: Records, new: Records, keys: Iterable[_Key], lines: dict[_Key, str]) -> Iterator[Finding]:
    """Reads the changed `keys`. A finding that says all of a key's change takes its line from `lines` as a detail."""
    for key in keys:
        domain, is_all = key[0].removeprefix("_dmarc."), True
        if key[1] == "CNAME":
            was, now = ("".join(data for _, data in side.get(key, ())) for side in (old, new))
            said = [f"its DMARC policy {'now' if now else 'no longer'} comes from {now or was}"] if was != now else []
        elif key[1] == "CAA":
            said = list(_caa(*(_governing(key[0], origin, side) for side in (old, new))))
        else:
            texts = [{joined_text(data) for data in _parsed(key, side)} for side in (old, new)]
            is_policy = spf.is_spf if domain == key[0] else mail_tags.is_dmarc
            before, after = (sorted(filter(is_policy, side)) for side in texts)
            if before == after:
                continue
            said = list(_spf(before, after) if domain == key[0] else _dmarc(before, after, is_apex=domain == origin))
            is_all = all(is_policy(text) or spf.is_meant_as_spf(text) for text in texts[0] ^ texts[1])
        if said:
            details = (lines.pop(key),) if is_all else ()
            yield Finding(Level.CHECK, domain.removesuffix(".") or ".", "; ".join(said), details)


def _parsed(key: _Key, records: Records) -> Iterator[dns.rdata.Rdata]:
    for _, data in records.get(key, ()):
        try:
            yield dns.rdata.from_text("IN", key[1], data)
        except (dns.exception.DNSException, ValueError):
            continue


def _count(name: str, old: list[str], new: list[str]) -> str | None:
    """Receivers use a policy only if there is exactly one record of it."""
    if len(new) > 1:
        return f"has {len(new)} {name} records, so receivers use none"
    return f"no longer has its own {name} policy against forged mail" if old and not new else None


def _new_mistakes(old: Iterable[str], new: Iterable[str]) -> list[str]:
    """Returns what is newly wrong. Synth has given the fix, which follows the last semicolon."""
    known = set(old)
    return [mistake.rpartition("; ")[0] for mistake in new if mistake not in known]


def _spf(old: list[str], new: list[str]) -> Iterator[str]:
    if count := _count("SPF", old, new):
        yield count
        return
    mistakes = [[each for text in side for each in spf.mistakes(text, View(()))] for side in (old, new)]
    (before, was), (after, now) = (_senders(side[0] if len(side) == 1 else "") for side in (old, new))
    if gained := _only_in(after, before):
        yield f"SPF now lets {gained} send its mail"
    if lost := _only_in(before, after):
        yield f"SPF no longer lets {lost} send its mail"
    # The first term that matches decides, so order matters once a term refuses.
    if before != after and any(term[0] in "-~?" for term in (*before, *after)):
        yield "the senders that SPF refuses by name may change"
    if was != now and now in _OTHERS:  # `+all` is among the mistakes
        yield f"mail from any {'other ' * bool(after)}sender {_OTHERS[now]}"
    yield from _new_mistakes(*mistakes)


def _senders(text: str) -> tuple[list[str], str]:
    """Returns the terms that receivers reach, and the qualifier for other senders. With a redirect, that is empty."""
    terms = [(sign.strip("+"), name, rest) for sign, name, rest in spf.parse(text).terms]
    senders = ["".join(term) for term in terms if term[1] not in ("all", "exp")]
    ends = ("" if name == "redirect" else sign or "+" for sign, name, _ in terms if name in ("all", "redirect"))
    return senders, next(ends, "?")


def _only_in(terms: list[str], others: list[str]) -> str:
    known = {term.lower() for term in others}
    return ", ".join(term for term in terms if term.lower() not in known and term[0] not in "-~?")


def _dmarc(old: list[str], new: list[str], *, is_apex: bool) -> Iterator[str]:
    if count := _count("DMARC", old, new):
        yield count
        return
    before, after = (mail_tags.dmarc_tags(side[0]) if len(side) == 1 else {} for side in (old, new))
    was, now = _treatments(before), _treatments(after)
    if not old and not is_apex:
        was = ["left to the domain above"] * len(now)
    for at, whose in enumerate(("mail", "subdomains' mail", "unknown subdomains' mail")):
        # Each follows the one before it unless it has a tag of its own.
        if was[at] != now[at] and (at == 0 or (was[at], now[at]) != (was[at - 1], now[at - 1])):
            yield f"{whose} that fails DMARC is now {now[at]}, not {was[at]}"
    for tag, name in (("aspf", "SPF"), ("adkim", "DKIM")):
        if (before.get(tag) == "s") != (after.get(tag) == "s"):
            yield f"DMARC {'now' if after.get(tag) == 's' else 'no longer'} needs {name} to pass for the exact domain"
    yield from _new_mistakes(
        *([each for text in side for each in mail_tags.dmarc_mistakes(text)] for side in (old, new))
    )


def _treatments(tags: dict[str, str]) -> list[str]:
    """Returns what becomes of failing mail from the domain, its subdomains, and those that do not exist."""
    share = f" in {tags['pct']}% of cases" if tags.get("pct", "100") != "100" else ""
    share += " as a test" * (tags.get("t") == "y")
    policy, found = "none", []
    for tag in ("p", "sp", "np"):
        policy = tags.get(tag, policy)
        found.append(_TREATMENTS[policy] + share if policy in ("quarantine", "reject") else _TREATMENTS["none"])
    return found


def _governing(name: str, origin: str, records: Records) -> list[CAA]:
    """Returns the CAA records of a name, or of the nearest name above it in the zone (RFC 8659, section 3)."""
    while (name, "CAA") not in records and name not in (origin, ""):
        name = name.partition(".")[2]
    return [data for data in _parsed((name, "CAA"), records) if isinstance(data, CAA)]


def _caa(old: list[CAA], new: list[CAA]) -> Iterator[str]:
    plain, wild = ([_issuers(side, tag) for side in (old, new)] for tag in (b"issue", b"issuewild"))
    changes = {"certificates": plain} if plain == wild else {"host certificates": plain, "wildcard certificates": wild}
    for what, (before, after) in changes.items():
        if before == after:
            continue
        if after is None:
            yield f"CAA no longer limits who may issue its {what}"
        elif before is None or not after:
            yield f"CAA now lets {f'only {_listed(after)}' if after else 'no authority'} issue or renew its {what}"
        else:
            if after - before:
                yield f"CAA now lets {_listed(after - before)} issue its {what}"
            if before - after:
                yield f"CAA no longer lets {_listed(before - after)} issue or renew its {what}"
    yield from _new_mistakes(
        *([each for data in side for each in caa.mistakes(*caa.fields(data))] for side in (old, new))
    )


def _issuers(records: list[CAA], tag: bytes) -> set[str] | None:
    """Returns the authorities that may issue, each with its parameters. None if any may."""
    if any(data.flags & caa.CRITICAL and caa.fields(data)[1].lower() not in caa.TAGS for data in records):
        return set()
    found = [data for data in records if data.tag.lower() == tag]
    if not found:
        return _issuers(records, b"issue") if tag == b"issuewild" else None
    parts = ([*map(str.strip, caa.fields(data)[2].split(";"))] for data in found)
    return {
        name.lower() + (f" ({', '.join(sorted(parameters))})" if parameters else "")
        for name, parameters in ((name, [*filter(None, rest)]) for name, *rest in parts)
        if name
    }


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names))
