"""Checks a signed zone as a resolver would, starting from the DS records that its parent is given."""

from collections.abc import Iterable, Iterator, Sequence

from dns.name import Name
from dns.rdatatype import RdataType

from constructs_lib.dns.zones.dnssec import DnssecKey
from gatehouse.verify.asking import NoAnswerError, ask
from gatehouse.verify.denials import flaw
from gatehouse.verify.live import Address


def signature_differences(
    server: Address, protocol: str, origin: Name, parent: Sequence[str], questions: Iterable[tuple[Name, RdataType]]
) -> Iterator[str]:
    """Checks the keys, and then validates the answer to each of `questions`.

    It checks each key on its own, because during a rollover the parent may have the DS record of only one.
    """
    wanted = {line for line in parent if " IN DS " in line}
    if not wanted:
        return
    try:
        replies = [ask(server, protocol, origin, kind, signed=True) for kind in (RdataType.DNSKEY, RdataType.SOA)]
    except NoAnswerError as error:
        yield f"{origin} DNSKEY: no answer ({error})"
        return
    served = (data for rrset in replies[0].answer if rrset.rdtype == RdataType.DNSKEY for data in rrset)
    keys = {key.ds: key for key in (DnssecKey(origin.to_text(), data) for data in served)}
    for record in sorted(wanted ^ keys.keys()):
        what = "is declared, but not served" if record in wanted else "is still served, but the code no longer has it"
        yield f"the key {record.split()[3]} {what}"
    trusted = [keys[record] for record in sorted(wanted & keys.keys())]
    for key in trusted:
        for reply in replies:
            sets = sorted(reply.answer, key=lambda rrset: rrset.rdtype == RdataType.RRSIG)
            if len(sets) != 2 or not key.signed(*sets):
                yield f"{origin} {reply.question[0].rdtype.name} has no valid signature of the key {key.tag}"
    for name, kind in questions if trusted else ():
        try:
            if why := flaw(ask(server, protocol, name, kind, signed=True), trusted, at_cut=kind == RdataType.DS):
                yield f"{name} {kind.name}: validating resolvers answer SERVFAIL, as {why}"
        except NoAnswerError as error:
            yield f"{name} {kind.name}: no answer ({error})"
            return
