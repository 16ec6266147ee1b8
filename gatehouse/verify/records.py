"""Asks a DNS server for every record of a zone, and lists how its answers differ."""

import random
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice, zip_longest

import dns.edns
import dns.exception
import dns.flags
import dns.name
import dns.rcode
import dns.rdata
import dns.rdatatype
import dns.zone
from dns.name import Name
from dns.rdatatype import RdataType

from constructs_lib.contract import DeclaredZone
from constructs_lib.dns.zones.ordering import missorted
from gatehouse.verify.asking import NoAnswerError, ask
from gatehouse.verify.challenges import forwarded_zones
from gatehouse.verify.live import Address
from gatehouse.verify.signatures import signature_differences

PROTOCOLS = ("UDP", "TCP")
MAX_UNANSWERED = 10  # after this many, the server counts as gone
WILDCARD_PROBE = b"gatehouse-verify"
LAST_PROBE = b"zzzz-gatehouse-verify"  # sorts after the names beside it, so another NSEC record must cover it
MAX_PROVEN = 20  # names of each kind under which denials are validated


@dataclass
class RecordSet:
    name: Name
    type: RdataType
    ttl: int
    values: set[dns.rdata.Rdata] = field(default_factory=set)
    late: int = 0
    """The number of further records whose values only Terraform knows."""

    def __len__(self) -> int:
        return len(self.values) + self.late

    def __str__(self) -> str:
        return f"{self.name} {dns.rdatatype.to_text(self.type)}"


@dataclass
class Outcome:
    """The result for one zone over one protocol."""

    matched: int = 0
    differences: list[str] = field(default_factory=list)
    is_from_our_server: bool = False
    """True if the server named this version of the zone, which a secondary does not."""


class ExpectedZone:
    def __init__(self, declared: DeclaredZone, others: Sequence[str], sample: int | None = None) -> None:
        """`others` are the origins of all the zones on the same server. `sample` limits the names and types asked."""
        self.origin = dns.name.from_text(declared["origin"])
        self._fingerprint = declared["fingerprint"].encode()
        self.parent = declared.get("parent", [])
        """The records that its parent zone needs."""
        sets: dict[tuple[Name, RdataType, RdataType], RecordSet] = {}
        for name, ttl, kind, value in declared["records"]:
            data = None if value is None else dns.rdata.from_text("IN", kind, value)
            key = (dns.name.from_text(name), dns.rdatatype.from_text(kind), data.covers() if data else RdataType.NONE)
            records = sets.setdefault(key, RecordSet(key[0], key[1], ttl))
            if data is None:
                records.late += 1
            else:
                records.values.add(data)
        self._types = {(name, kind) for name, kind, _ in sets}
        self._glue = {data.target for key, s in sets.items() if key[1] == RdataType.NS for data in s.values}  # type: ignore[attr-defined]
        origins = (dns.name.from_text(other) for other in (*others, *forwarded_zones(declared)))
        self._children = [other for other in origins if other != self.origin and other.is_subdomain(self.origin)]
        self.sets = [records for records in sets.values() if self._can_be_served(records)]
        self.hidden = sum(map(len, sets.values())) - self.size
        """Records that no query can reach: those under a delegation or a DNAME."""
        self.asked = random.sample(self.sets, sample) if sample and sample < len(self.sets) else self.sets

    @property
    def size(self) -> int:
        return sum(map(len, self.sets))

    def check(self, server: Address, protocol: str, deployed: str) -> Outcome:
        """`deployed` is the zone file that the server was last given, or empty if that cannot be read."""
        outcome = Outcome()
        try:
            soa = ask(server, protocol, self.origin, RdataType.SOA)
        except NoAnswerError as error:
            return Outcome(differences=[f"no answer from {server} ({error})"])
        if not soa.flags & dns.flags.AA or not soa.answer:
            return Outcome(differences=[f"{server} does not serve this zone ({dns.rcode.to_text(soa.rcode())})"])
        unanswered: list[RecordSet] = []

        def compare(records: RecordSet) -> str | None:
            try:
                if len(unanswered) < MAX_UNANSWERED:
                    return next(self._differences(server, protocol, records), None)
            except NoAnswerError:
                unanswered.append(records)
            return f"{records}: no answer"

        with ThreadPoolExecutor(8) as pool:
            for records, difference in zip(self.asked, pool.map(compare, self.asked), strict=True):
                if difference is None:
                    outcome.matched += len(records)
                elif records.type != RdataType.DS and (child := self._child_with(records.name)):
                    outcome.differences.append(f"{difference}; the zone {child} hides it, so move it there")
                else:
                    outcome.differences.append(difference)
        outcome.differences.extend(
            signature_differences(server, protocol, self.origin, self.parent, self._needing_proof())
        )
        served = [option.to_wire() for option in soa.options if option.otype == dns.edns.OptionType.NSID]
        outcome.is_from_our_server = self._fingerprint in served
        if served and not outcome.is_from_our_server:
            outcome.differences.extend(self._leftovers(server, protocol, deployed))
            if not outcome.differences:
                cause = "a record was removed in the code" if self.asked is self.sets else "the sample missed how"
                outcome.differences.append(f"the server has another version of the zone: {cause}")
        return outcome

    def _needing_proof(self) -> Iterator[tuple[Name, RdataType]]:
        """Yields questions whose answers need an NSEC proof: for what the zone lacks, wildcards and delegations.

        It asks for DS only at a delegation.
        """
        owners = {records.name for records in self.sets}
        above = {name.split(depth)[1] for name in owners for depth in range(len(self.origin), len(name))}
        wildcards = {records.name.parent(): records.type for records in self.sets if records.name.is_wild()}
        kinds = (wildcards.keys(), above - owners, owners)
        cuts = sorted(name for name, kind in self._types if kind == RdataType.NS and name != self.origin)
        outermost = (cut for cut in cuts if self._delegation(RecordSet(cut, RdataType.A, 0)) == cut)
        yield from ((cut, RdataType.DS) for cut in islice(outermost, MAX_PROVEN) if not self._child_with(cut.parent()))
        for _, long in islice(missorted(owners, self.origin), MAX_PROVEN):
            name = Name((long.labels[0][:61] + b"-0", *long.labels[1:])) if len(long.to_digestable()) < 250 else long
            if not self._delegation(RecordSet(name, RdataType.A, 0)) and not self._child_with(name):
                yield name, RdataType.HINFO
        for parent in sorted({self.origin, *(name for names in kinds for name in sorted(names)[:MAX_PROVEN])}):
            hands_on = self._delegation(RecordSet(parent, RdataType.A, 0)) or (parent, RdataType.DNAME) in self._types
            if hands_on or self._child_with(parent) or len(parent.to_digestable()) > 230:
                continue
            yield parent, RdataType.HINFO
            for name in (Name((label, *parent.labels)) for label in (WILDCARD_PROBE, LAST_PROBE)):
                yield from ((name, kind) for kind in sorted({RdataType.HINFO, wildcards.get(parent, RdataType.HINFO)}))

    def _leftovers(self, server: Address, protocol: str, deployed: str) -> Iterator[str]:
        """Yields the records that are still served from the deployed zone file, but are no longer in the code."""
        try:
            zone = dns.zone.from_text(
                deployed, self.origin, relativize=False, check_origin=False, allow_directives=False
            )
            for name, records in zone.iterate_rdatasets():
                if (name, records.rdtype) not in self._types:
                    reply = ask(server, protocol, name, records.rdtype)
                    for found in reply.answer + reply.authority + reply.additional:
                        if (found.name, found.rdtype) == (name, records.rdtype):
                            left = RecordSet(name, records.rdtype, 0, set(found))
                            yield f"{left}: {_listed(left)} is still served, but the code no longer has it"
        except (dns.exception.DNSException, NoAnswerError):
            return

    def example(self) -> RecordSet:
        """A record to try by hand."""
        plain = (s for s in self.sets if s.type == RdataType.A and not s.name.is_wild() and not self._delegation(s))
        return next(plain, self.sets[0])

    def _delegation(self, records: RecordSet) -> Name | None:
        """Returns the delegation that these records are under. The server refers queries there, and does not answer."""
        last = len(records.name) - (records.type == RdataType.DS)  # a DS is on the parent's side of its own cut
        names = (records.name.split(depth)[1] for depth in range(len(self.origin) + 1, last + 1))
        return next((name for name in names if (name, RdataType.NS) in self._types), None)

    def _child_with(self, name: Name) -> Name | None:
        """Returns the other zone of this server that takes the queries for a name."""
        return max((child for child in self._children if name.is_subdomain(child)), key=len, default=None)

    def _can_be_served(self, records: RecordSet) -> bool:
        above = (records.name.split(depth)[1] for depth in range(len(self.origin), len(records.name)))
        if any((name, RdataType.DNAME) in self._types for name in above):
            return False
        is_glue = records.name in self._glue and records.type in (RdataType.A, RdataType.AAAA)
        cut = self._delegation(records)
        if cut is not None and self._child_with(records.name):  # that zone answers, so there is no referral to see
            return False
        return cut is None or is_glue or (records.name, records.type) == (cut, RdataType.NS)

    def _differences(self, server: Address, protocol: str, records: RecordSet) -> Iterator[str]:
        names = [records.name]
        cut = self._delegation(records)
        if records.name.is_wild() and cut is None and len(records.name.to_digestable()) < 240:
            names.append(Name((WILDCARD_PROBE, *records.name.labels[1:])))
        for name in names:
            reply = ask(server, protocol, name, records.type)
            # Delegations and their glue come in a referral, not as an answer.
            section = reply.answer if cut is None else reply.authority + reply.additional
            covers = next(iter(records.values)).covers() if records.values else RdataType.NONE
            found = [s for s in section if (s.name, s.rdtype, s.covers) == (name, records.type, covers)]
            values = {data for rrset in found for data in rrset}
            what = f"{name} {dns.rdatatype.to_text(records.type)}"
            extra = values - records.values
            if not values:
                yield f"{what}: declared {_listed(records)}, got {dns.rcode.to_text(reply.rcode())} with no record"
            elif records.values - values or len(extra) > records.late or (records.late and not extra):
                got = RecordSet(name, records.type, 0, values)
                same = next((i for i, (a, b) in enumerate(zip_longest(_text(records), _text(got))) if a != b), 0)
                yield f"{what}: declared {_listed(records, same)}, got {_listed(got, same)}"
            elif found[0].ttl != records.ttl:
                yield f"{what}: declared TTL {records.ttl}, got {found[0].ttl}"
            elif bool(reply.flags & dns.flags.AA) != (cut is None):
                yield f"{what}: the answer is {'authoritative, not a referral' if cut else 'not authoritative'}"


def _text(records: RecordSet) -> str:
    return ", ".join([*sorted(data.to_text() for data in records.values), *["(known at apply)"] * records.late])


def _listed(records: RecordSet, around: int = 0) -> str:
    """Returns the records as text. Long text is cut around the position `around`."""
    text = _text(records) if around < 100 else f"...{_text(records)[around - 20 :]}"
    return text if len(text) <= 120 else f"{text[:120]}..."
