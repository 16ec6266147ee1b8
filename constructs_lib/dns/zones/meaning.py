"""Finds records that are served as written, but cannot do what they are for."""

import re
from collections.abc import Iterator, Set

import dns.name
import dns.rdata
import dns.rdatatype
import dns.reversename
from dns.name import Name
from dns.rdatatype import RdataType
from dns.rdtypes.ANY.CAA import CAA
from dns.rdtypes.ANY.MX import MX
from dns.rdtypes.IN.SRV import SRV
from dns.rdtypes.tlsabase import TLSABase

from constructs_lib.dns.zones import caa, mail, spf
from constructs_lib.dns.zones.ignoring import Finding, ignored_at, warnings_at
from constructs_lib.dns.zones.node import Node, Nodes, RecordSet, cut_above, data_of, has_address
from constructs_lib.dns.zones.record import joined_text, targets
from constructs_lib.dns.zones.view import View

_CHECKED = frozenset(map(RdataType.make, "CAA CNAME DS MX NS SMIMEA SPF SRV TLSA".split()))
_AT_DELEGATION = (RdataType.NS, RdataType.DS, RdataType.NSEC, RdataType.RRSIG)
_PRIVATE_USE = 255  # in each of TLSA's fields (RFC 6698, section 7)


class Meaning:
    """Checks one zone's records, and looks their targets up in `view`. The `reported` targets have a warning."""

    def __init__(self, apex: Name, nodes: Nodes, view: View, reported: Set[Name]) -> None:
        self._apex, self._nodes, self._view, self._reported = apex, nodes, view, reported

    def warnings(self) -> Iterator[str]:
        servers = (data for node in self._nodes.values() for data in data_of(node, RdataType.NS))
        glue = {name for data in servers if not isinstance(data, str) for name in targets(data).values()}
        for owner, node in self._nodes.items():
            cut = cut_above(owner, self._apex, self._nodes)
            for (kind, _), records in node.items():
                yield from _several_ttls(owner, kind, records)
                if cut is None or (owner == cut and kind in _AT_DELEGATION):
                    yield from self._served(owner, node, kind, records)
                elif owner not in glue or kind not in (RdataType.A, RdataType.AAAA):
                    text = f"is never served, as {cut} is delegated or redirected elsewhere; move or remove it"
                    for place in records.places.values():
                        yield from warnings_at(place, [("hidden", f"{owner} {dns.rdatatype.to_text(kind)} {text}")])

    def _served(self, owner: Name, node: Node, kind: RdataType, records: RecordSet) -> Iterator[str]:
        if b"*" in b"".join(owner.labels[owner.is_wild() :]):  # RFC 4592, section 2.1.1
            text = f"`*` is a wildcard only as a whole first label, so {owner} matches no other name; list the names"
            for place in records.places.values():
                yield from warnings_at(place, [("name", text)])
        if kind == RdataType.TXT:
            yield from mail.text_warnings(owner, records.places, self._apex, self._view)
        elif kind in _CHECKED:
            for data, place in records.places.items():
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
        if data.rdtype == RdataType.NS and owner.is_wild():  # RFC 4592, section 4.2
            yield "name", f"{owner} is a wildcard, which cannot be delegated; give each name its own NS records"
        elif isinstance(data, MX) and data.exchange == dns.name.root:  # RFC 7505, section 3
            if data.preference or len(data_of(node, RdataType.MX)) > 1:
                yield "mx", f"`.` says that {owner} takes no mail; make `MX 0 .` its only MX record, or remove this"
        elif isinstance(data, SRV):  # RFC 2782
            starts = [label[:1] for label in owner.labels[:3]]  # an instance's name may come first (RFC 6763)
            if not owner.is_wild() and [b"_", b"_"] not in (starts[:2], starts[1:]):
                yield "srv", f"no client looks for an SRV record at {owner}; start its name like _imaps._tcp"
            if data.port == 0 and data.target != dns.name.root:
                yield "srv", f"the SRV record of {owner} has the port 0; write PRIORITY WEIGHT PORT TARGET"
        elif isinstance(data, CAA):
            yield from (("caa", each) for each in caa.mistakes(*caa.fields(data)))
        elif isinstance(data, TLSABase):
            yield from (("digest", each) for each in _digest_mistakes(data))
        elif data.rdtype == RdataType.DS and (owner == self._apex or not data_of(node, RdataType.NS)):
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
            if kind == RdataType.NS and owner != self._apex and target.is_subdomain(owner):
                glue = self._nodes.get(target, {})
                return None if has_address(glue) else "only that server could look up; add its A or AAAA record as glue"
            # A slash is for the classless reverse zones of RFC 2317.
            is_host = all(re.fullmatch(rb"[-\w/]*", label) for label in target.labels)
            return None if is_host else "is not a host name; use letters, digits and hyphens"
        if data_of(node, RdataType.CNAME):  # RFC 2181, section 10.3, and RFC 2782
            return "is a CNAME, and must not be; name the host that has the addresses"
        return None if has_address(node) else "has no address; correct the name, or add its A or AAAA record"


def _several_ttls(owner: Name, kind: RdataType, records: RecordSet) -> list[str]:
    if len(records.ttls) < 2 or any("ttl" in ignored_at(place) for place in records.places.values()):
        return []
    text = f"{owner} {dns.rdatatype.to_text(kind)} has several TTLs and gets the lowest, {min(records.ttls)}; use one"
    return warnings_at(records.place, [("ttl", text)])


def _digest_mistakes(data: TLSABase) -> Iterator[str]:
    """dnspython has checked the digest's length."""
    fields = (("usage", data.usage, 3), ("selector", data.selector, 1), ("matching type", data.mtype, 2))
    for field, value, most in fields:
        if most < value < _PRIVATE_USE:
            yield f"the {data.rdtype.name} record's {field} is {value}, so clients skip it; use 0 to {most}"
