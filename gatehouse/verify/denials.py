"""Validates one reply of a signed zone as a resolver would, with the NSEC proofs of RFC 4035, section 5.4."""

from collections.abc import Sequence

import dns.message
import dns.rcode
import dns.rrset
from dns.name import Name
from dns.rdatatype import RdataType

from constructs_lib.dns.zones.dnssec import DnssecKey


def flaw(reply: dns.message.Message, keys: Sequence[DnssecKey], *, at_cut: bool = False) -> str | None:
    """Says why a validating resolver would refuse the reply. Of a chain of CNAMEs, it looks at the first.

    `at_cut` is for a question about the DS records of a delegation.
    """
    name, kind = reply.question[0].name, reply.question[0].rdtype
    if reply.rcode() not in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN):
        return f"the answer is {dns.rcode.to_text(reply.rcode())}"
    answers = [each for each in reply.answer if each.name == name and each.rdtype in (kind, RdataType.CNAME)]
    proofs = [each for each in reply.authority if each.rdtype in (RdataType.NSEC, RdataType.SOA)]
    signatures = {(s.name, s.covers): s for s in reply.answer + reply.authority if s.rdtype == RdataType.RRSIG}
    for records in answers + proofs:
        found = signatures.get((records.name, records.rdtype))
        if not found or not any(key.signed(records, found) for key in keys):
            return f"{records.name} {records.rdtype.name} has no valid signature"
    nsecs = [_as_signed(each, signatures[each.name, each.rdtype]) for each in proofs if each.rdtype == RdataType.NSEC]
    encloser = _closest_encloser(name, nsecs)
    if answers:
        labels = signatures[name, answers[0].rdtype][0].labels + 1  # with the root's
        is_proven = labels == len(name) - name.is_wild() or (encloser is not None and len(encloser) == labels)
        return None if is_proven else "nothing proves that the wildcard applies"
    if at_cut and not any(each.name == name and "NS" in _types(each) for each in nsecs):
        return "nothing proves that the delegation is unsigned; add its DS record, or use CoreDNS 1.11 or later"
    wildcard = None if encloser in (None, name) else Name((b"*", *name.labels[-len(encloser or ()) :]))
    if reply.rcode() == dns.rcode.NXDOMAIN:
        is_proven = wildcard is not None and _closest_encloser(wildcard, nsecs) not in (None, wildcard)
        return None if is_proven else "nothing proves that the name does not exist"
    is_proven = encloser == name or any(each.name in (name, wildcard) and _lacks(each, kind) for each in nsecs)
    return None if is_proven else "nothing proves that the name lacks that type"


def _as_signed(nsec: dns.rrset.RRset, signatures: dns.rrset.RRset) -> dns.rrset.RRset:
    """A wildcard's signature is valid under each name that it covers, but its NSEC record speaks only of itself."""
    labels = signatures[0].labels + 1
    owner = Name((b"*", *nsec.name.labels[-labels:])) if labels < len(nsec.name) else nsec.name
    return dns.rrset.from_rdata(owner, nsec.ttl, nsec[0])


def _closest_encloser(name: Name, nsecs: Sequence[dns.rrset.RRset]) -> Name | None:
    """Returns the nearest name at or above `name` that exists, if an NSEC record proves that `name` has no record."""
    for nsec in nsecs:
        start, end = nsec.name, nsec[0].next
        if start < name and (name < end or start.is_subdomain(end)):  # the last one leads back to the apex
            return name.split(max(name.fullcompare(other)[2] for other in (start, end)))[1]
    return None


def _lacks(nsec: dns.rrset.RRset, kind: RdataType) -> bool:
    return not {kind.name, "CNAME"} & _types(nsec)


def _types(nsec: dns.rrset.RRset) -> set[str]:
    return {*nsec[0].to_text().split()[1:]}
