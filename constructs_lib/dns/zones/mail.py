"""Checks the TXT records of one name that are meant as SPF, DMARC or DKIM."""

import re
from collections.abc import Iterator, Mapping

import dns.exception
import dns.name
from dns.name import Name
from dns.rdatatype import RdataType

from constructs_lib.dns.zones import mail_tags, spf
from constructs_lib.dns.zones.ignoring import ignored_at, warnings_at
from constructs_lib.dns.zones.node import Data, data_of
from constructs_lib.dns.zones.record import joined_text
from constructs_lib.dns.zones.view import View


def text_warnings(owner: Name, records: Mapping[Data, str], apex: Name, view: View) -> Iterator[str]:
    places: dict[str, list[str]] = {}
    for data, place in records.items():
        if r"\;" in (text := joined_text(data)):
            fix = "write `;` alone, as it needs no escape in code or between quotes"
            yield from warnings_at(place, [("text", rf"the backslash of `\;` is served too; {fix}")])
            text = text.replace(r"\;", ";")
        if check := _purpose(owner, text):
            yield from warnings_at(place, ((check, each) for each in _mistakes(check, owner, text, apex, view)))
            if check == "dkim" or spf.is_spf(text) or mail_tags.is_dmarc(text):
                places.setdefault(check, []).append(place)
    for check, (first, *others) in places.items():
        fix = "keep one, with a long key as several strings" if check == "dkim" else "merge them"
        text = f"{owner} has another {check.upper()} record at {first}, and receivers need exactly one; {fix}"
        for place in others if check not in ignored_at(first) else ():
            yield from warnings_at(place, [(check, text)])


def _purpose(owner: Name, text: str) -> str | None:
    """Returns the check for what a TXT record is meant to be, if there is one."""
    first, *rest = owner.labels
    if spf.is_meant_as_spf(text):
        return "spf"
    if b"_report" in rest:  # an agreement to get reports, which has no policy
        return None
    if mail_tags.is_dmarc(text) or (first == b"_dmarc" and re.search(r"dmarc|\bp\s*=", text, re.IGNORECASE)):
        return "dmarc"
    if first == b"_domainkey":  # the policy of DKIM's forerunner, which has no key
        return None
    if text.startswith("v=DKIM1") or (b"_domainkey" in rest and not first.startswith(b"_")):
        return "dkim"
    return None


def _mistakes(check: str, owner: Name, text: str, apex: Name, view: View) -> Iterator[str]:
    if check == "spf":
        yield from spf.mistakes(text, view)
    elif check == "dkim":
        yield from mail_tags.dkim_mistakes(text)
    else:
        yield from mail_tags.dmarc_mistakes(text)
        if owner.labels[0] == b"_dmarc":
            yield from _unwanted_reports(owner.parent(), text, view)
        elif owner == apex:  # any other name may be the target of a CNAME
            yield f"no receiver looks for DMARC at {owner}; move the record to _dmarc.{owner}"


def _unwanted_reports(domain: Name, text: str, view: View) -> Iterator[str]:
    """Another organization's domain must agree to get reports (RFC 7489, section 7.1)."""
    for receiver in mail_tags.report_domains(text):
        try:
            name = dns.name.from_text(f"{domain}_report._dmarc.{receiver}")
        except dns.exception.DNSException:
            continue
        # With no list of public suffixes, domains that share their last two labels count as one organization's.
        if name.labels[-3:] == domain.labels[-3:] or (node := view.follow(name)) is None:
            continue
        if not any(mail_tags.is_dmarc(joined_text(data)) for data in data_of(node, RdataType.TXT)):
            yield f'{receiver} has not agreed to get these DMARC reports; add {name} TXT "v=DMARC1"'
