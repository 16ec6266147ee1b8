"""Finds records that are served as written, but cannot do what they are for."""

import re
from collections.abc import Iterator, Mapping, Set
from typing import TYPE_CHECKING

import dns.exception
import dns.name
import dns.rdata
import dns.reversename
from dns.name import Name
from dns.rdatatype import RdataType
from dns.rdtypes.ANY.CAA import CAA
from dns.rdtypes.ANY.MX import MX
from dns.rdtypes.IN.SRV import SRV

from constructs_lib.dns.zones import caa, mail_tags, spf
from constructs_lib.dns.zones.ignoring import Finding, ignored_at, warnings_at
from constructs_lib.dns.zones.record import joined_text, targets
from constructs_lib.dns.zones.view import Node, View, data_of, has_address

if TYPE_CHECKING:
    from constructs_lib.dns.zones.zone import Data, Zone

_NAMING_A_HOST = (RdataType.MX, RdataType.NS, RdataType.SRV)
_CHECKED = frozenset((*_NAMING_A_HOST, RdataType.CNAME, RdataType.CAA, RdataType.DS, RdataType.SPF))


class Meaning:
    """Checks the records of `zone`, and looks their targets up in `view`. The `reported` targets have a warning."""

    def __init__(self, zone: "Zone", view: View, reported: Set[Name]) -> None:
        self._zone, self._view, self._reported = zone, view, reported

    def warnings(self, owner: Name, node: Node, kind: RdataType) -> Iterator[str]:
        """Yields the warnings for the records of one name and type."""
        if kind == RdataType.TXT:
            yield from self._texts(owner, data_of(node, kind))
        elif kind in _CHECKED:
            for data, place in data_of(node, kind).items():
                if not isinstance(data, str):
                    yield from warnings_at(place, self._record(owner, node, data))

    def _record(self, owner: Name, node: Node, data: dns.rdata.Rdata) -> Iterator[Finding]:
        for target in targets(data).values():
            if data.rdtype == RdataType.CNAME:
                mistake = self._alias(owner, target)
            else:
                mistake = self._host(owner, data.rdtype, target)
            if mistake and target not in self._reported:
                yield "target", f"the {data.rdtype.name} record of {owner} names {target}, which {mistake}"
        if isinstance(data, MX) and data.exchange == dns.name.root:  # RFC 7505, section 3
            if data.preference or len(data_of(node, RdataType.MX)) > 1:
                yield "mx", f"`.` says that {owner} takes no mail; make `MX 0 .` its only MX record, or remove this"
        elif isinstance(data, SRV):  # RFC 2782
            if not owner.is_wild() and [label[:1] for label in owner.labels[:2]] != [b"_", b"_"]:
                yield "srv", f"no client looks for an SRV record at {owner}; start its name like _imaps._tcp"
            if data.port == 0 and data.target != dns.name.root:
                yield "srv", f"the SRV record of {owner} has the port 0; write PRIORITY WEIGHT PORT TARGET"
        elif isinstance(data, CAA):
            found = caa.mistakes(data.flags, data.tag.decode(errors="replace"), data.value.decode(errors="replace"))
            yield from (("caa", each) for each in found)
        elif data.rdtype == RdataType.DS and (owner == self._zone.apex or not data_of(node, RdataType.NS)):
            yield "ds", f"{owner} is not delegated here; put its DS record beside its NS records in the parent zone"
        elif data.rdtype == RdataType.SPF and not any(map(spf.is_spf, map(joined_text, data_of(node, RdataType.TXT)))):
            yield "spf", "receivers do not read records of the type SPF; make it a TXT record"

    def _alias(self, owner: Name, target: Name) -> str | None:
        node = self._view.find(target)
        if node and data_of(node, RdataType.CNAME) and self._view.is_circular(target):
            return "leads in a circle of CNAMEs; point one of them at a name that has other records"
        if node is None or node:
            return None
        # A challenge's record exists only while a certificate is ordered, and RFC 2317 aliases even unused addresses.
        if owner.labels[0] == b"_acme-challenge" or owner.is_subdomain(dns.reversename.ipv4_reverse_domain):
            return None
        return "has no records; correct the name, add its records, or remove the CNAME"

    def _host(self, owner: Name, kind: RdataType, target: Name) -> str | None:
        if target == dns.name.root:  # it stands for no service, except in an NS record
            return "is no server; name one" if kind == RdataType.NS else None
        if (node := self._view.find(target)) is None:
            if kind == RdataType.NS and owner != self._zone.apex and target.is_subdomain(owner):
                glue = self._zone._nodes.get(target, {})
                return None if has_address(glue) else "only that server could look up; add its A or AAAA record as glue"
            # A slash is for the classless reverse zones of RFC 2317.
            is_host = all(re.fullmatch(rb"[-\w/]*", label) for label in target.labels)
            return None if is_host else "is not a host name; use letters, digits and hyphens"
        if data_of(node, RdataType.CNAME):  # RFC 2181, section 10.3, and RFC 2782
            return "is a CNAME, and must not be; name the host that has the addresses"
        return None if has_address(node) else "has no address; correct the name, or add its A or AAAA record"

    def _texts(self, owner: Name, records: Mapping["Data", str]) -> Iterator[str]:
        places: dict[str, list[str]] = {}
        for data, place in records.items():
            if r"\;" in (text := joined_text(data)):
                fix = "write `;` alone, as it needs no escape in code or between quotes"
                yield from warnings_at(place, [("text", rf"the backslash of `\;` is served too; {fix}")])
                text = text.replace(r"\;", ";")
            if check := _purpose(owner, text):
                yield from warnings_at(place, ((check, each) for each in self._text(owner, check, text)))
                if check == "dkim" or spf.is_spf(text) or mail_tags.is_dmarc(text):
                    places.setdefault(check, []).append(place)
        for check, (first, *others) in places.items():
            fix = "keep one, with a long key as several strings" if check == "dkim" else "merge them"
            for place in others if check not in ignored_at(first) else ():
                text = f"{owner} has another {check.upper()} record at {first}, and receivers need exactly one; {fix}"
                yield from warnings_at(place, [(check, text)])

    def _text(self, owner: Name, check: str, text: str) -> Iterator[str]:
        if check == "spf":
            yield from spf.mistakes(text, self._view)
        elif check == "dkim":
            yield from mail_tags.dkim_mistakes(text)
        else:
            yield from mail_tags.dmarc_mistakes(text)
            if owner.labels[0] == b"_dmarc":
                yield from self._unwanted_reports(owner.parent(), text)
            elif owner == self._zone.apex:  # any other name may be the target of a CNAME
                yield f"no receiver looks for DMARC at {owner}; move the record to _dmarc.{owner}"

    def _unwanted_reports(self, domain: Name, text: str) -> Iterator[str]:
        """Another organization's domain must agree to get reports (RFC 7489, section 7.1)."""
        for receiver in mail_tags.report_domains(text):
            try:
                name = dns.name.from_text(f"{domain}_report._dmarc.{receiver}")
            except dns.exception.DNSException:
                continue
            if name.labels[-3:] != domain.labels[-3:] and (node := self._view.follow(name)) is not None:
                if not any(mail_tags.is_dmarc(joined_text(data)) for data in data_of(node, RdataType.TXT)):
                    yield f'{receiver} has not agreed to get these DMARC reports; add {name} TXT "v=DMARC1"'


def _purpose(owner: Name, text: str) -> str | None:
    """Returns the check for what a TXT record is meant to be, if there is one."""
    first, *rest = owner.labels
    if spf.is_meant_as_spf(text):
        return "spf"
    if b"_report" in rest:  # an agreement to get reports, which has no policy
        return None
    if mail_tags.is_dmarc(text) or (first == b"_dmarc" and re.search(r"dmarc1|\bp\s*=", text, re.IGNORECASE)):
        return "dmarc"
    if text.startswith("v=DKIM1") or (b"_domainkey" in rest and not first.startswith(b"_")):
        return "dkim"
    return None
