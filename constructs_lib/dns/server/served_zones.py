"""Turns a CoreDns's zones into what its pods mount, at synth."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import FILLER, DeclaredRecord, DeclaredZone
from constructs_lib.dns.corefile import rules
from constructs_lib.dns.corefile.rules import zone_name
from constructs_lib.dns.corefile.syntax import Block, Parser, split_words
from constructs_lib.dns.server import config, shards, token_records
from constructs_lib.dns.server.challenges import Challenges
from constructs_lib.dns.server.config import ZoneText
from constructs_lib.dns.server.following import Following
from constructs_lib.dns.server.hidden import hidden_records
from constructs_lib.dns.server.resources import DATE_SERIAL, ServerResources
from constructs_lib.dns.server.whole_config import ServerConfig
from constructs_lib.dns.zones.derived import delegation
from constructs_lib.dns.zones.ordering import missorted
from constructs_lib.dns.zones.published import PublishedRecords
from constructs_lib.dns.zones.record import Record, served_name
from constructs_lib.dns.zones.view import View
from constructs_lib.dns.zones.zone import Zone
from constructs_lib.kube.escaping import Lines
from constructs_lib.kube.objects import ObjectId


class ServedZones:
    def __init__(
        self,
        published: PublishedRecords,
        server: ServerConfig,
        resources: ServerResources,
        warn: Callable[[str], None],
        challenges: Challenges | None,
    ) -> None:
        answers = server.answers
        self._answers, self._resources, self._warn = answers, resources, warn
        self._serials: list[str] = []
        self.relayed: set[str] = set()
        """The zones that CoreDNS would answer wrongly from their signed files."""
        zones = sorted(published.served_zones(warn, server.taken_zones), key=lambda zone: zone.apex)
        for warning in hidden_records(zones, server.taken_zones, {key.origin for key in answers.keys}):
            warn(warning)
        zones = challenges.added(zones, answers.keys, answers.secondaries) if challenges else zones
        self.view = View(zones)
        self.forwarded = {zone.origin: challenges.address for zone in challenges.zones} if challenges else {}
        """The address of the server that has each zone of challenges."""
        self._following = Following(published, resources)
        texts = [ZoneText.of(zone, self._late_data) for zone in zones]
        self._following.add_conditions()
        with Problems() as problems:
            for text in texts:
                problems.add(*self._signing_problems(text))
        self.fingerprints = {zone_name(text.origin): text.file.fingerprint for text in texts}
        records = (record for text in texts for record in text.records)
        self.aliases = {r.name for r in records if r.type in ("CNAME", "DNAME") or self._following.source(r)}
        self.files, data = shards.split([self._file(zone, text) for zone, text in zip(zones, texts, strict=True)])
        for text in (text for text in texts if answers.keys_of(text.origin)):
            if not answers.signs_ahead or zone_name(text.origin) in self.relayed:
                for warning in _deniable_mail(text):
                    warn(warning)
        self.shards = [resources.shard(id, each) for id, each in data.items()]
        self.key_secrets = {config.key_name(key): resources.key_secret(key) for key in answers.keys}
        parents = {
            zone.origin: self._for_parent(zone) for zone in zones if answers.zone_folder or answers.keys_of(zone.origin)
        }
        if parents:
            resources.delegation_output(parents)
        self.declared = [self._declared(text, parents.get(text.origin, ())) for text in texts]
        """Returns the zones as `gatehouse verify` reads them."""

    @property
    def changing(self) -> list[str]:
        """The tokens whose values change whenever a record does."""
        return [*self._serials, *self.shards]

    def _late_data(self, record: Record) -> str:
        return self._following.data(record) or f"{record.type} {token_records.record_value(record)}"

    def _signing_problems(self, text: ZoneText) -> Iterator[str]:
        if self._answers.keys_of(text.origin):
            for record in text.records:
                if record.type in ("CDNSKEY", "CDS", "DNSKEY", "NSEC", "RRSIG"):
                    yield f"{record.place}: its keys make the {record.type} records of this zone; remove yours"
                    return

    def _file(self, zone: Zone, text: ZoneText) -> Lines:
        if not self._answers.secondaries:
            return text.file
        if not self._answers.keys_of(text.origin):
            self._serials.append(self._resources.serial(text))
            return text.with_serial(self._serials[-1])
        if text.serial >= DATE_SERIAL:
            self._warn(
                f"{text.origin} is signed, so its serial is the Unix time, which is below the {text.serial} that its "
                "secondaries may hold; have each transfer it anew once, and then write the serial as 1"
            )
        places = {name: record.place for record, name, _ in zone.parsed_records()}
        if any(b"*" in name.labels for name in places):
            self.relayed.add(zone_name(text.origin))
        for short, long in missorted((name for name in places if zone.cut_above(name) in (None, name)), zone.apex):
            self._warn(
                f"{places.get(long) or places.get(short) or text.origin}: with secondaries, CoreDNS signs {long} and "
                f"{short} in the wrong order, so validating resolvers may take either for absent; rename one, or drop "
                "secondaries= or the zone's key"
            )
        # CoreDNS gives a wrong proof of absence under a name that has no record of its own, so each such name gets one.
        fillers = (f"{served_name(name)} {zone.ttl} IN {FILLER}" for name in zone.empty_names())
        return Lines(text.file.name, (*text.file.lines, *fillers))

    def _for_parent(self, zone: Zone) -> list[str]:
        lines = [f"{name} IN {kind.name} {value}" for name, kind, value in delegation(zone)]
        return lines + [key.ds for key in self._answers.keys_of(zone.origin)]

    def _declared(self, text: ZoneText, for_parent: Sequence[str]) -> DeclaredZone:
        unknown = "SOA" if self._answers.secondaries else None
        declared: DeclaredZone = {
            "origin": text.origin,
            "fingerprint": text.file.fingerprint,
            "file": text.file.name,
            "records": [
                DeclaredRecord(r.name, r.ttl, r.type, None if r.type == unknown or is_token(r.value) else r.value)
                for r in text.records
                if not self._following.source(r)
            ],
            "parent": [
                f"{line.rpartition(' ')[0]} (known at apply)" if is_token(line) else line for line in for_parent
            ],
        }
        if followed := self._following.declared(text.records):
            declared["followed"] = followed
        return declared


def _deniable_mail(text: ZoneText) -> Iterator[str]:
    """When CoreDNS signs each answer, a denial lists a fixed set of types, which has MX only at the apex."""
    soa, *others = text.records
    first = next((record for record in others if record.type == "MX" and record.name != soa.name), None)
    if first and soa.ttl:
        yield (
            f"{first.place}: CoreDNS signs each answer of {text.origin}, and a resolver that was denied another type "
            f"at {first.name} may then deny its MX records too; give the SOA record the TTL 0, so that no denial is "
            "cached, or give that name a zone of its own"
        )


def lost_answers(adopted: Mapping[ObjectId, Mapping[str, Any]], blocks: Sequence[Block]) -> Iterator[str]:
    """Describes the names that an adopted Corefile answers for, and that `blocks` would not."""
    for identity, item in adopted.items():
        if item["kind"] == "ConfigMap" and (text := (item.get("data") or {}).get("Corefile")):
            try:
                before = Parser(list(split_words(text, str(identity))), {}).blocks
            except ConfigError:
                continue
            if lost := sorted(rules.answered(before) - rules.answered(blocks)):
                yield (
                    f"{identity} answers for {', '.join(lost)}, and the code does not; declare that with zones=, "
                    "forward=, cluster_dns=, hosts= or plugins=. If it is adopted already, remove adopt=True"
                )
