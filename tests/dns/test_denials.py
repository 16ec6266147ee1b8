"""What a signed zone says of the names and types that it lacks, judged by Unbound and by `gatehouse verify`."""

import random
from contextlib import suppress

import dns.flags
import dns.message
import dns.query
import pytest
from dns.rcode import SERVFAIL

from constructs_lib import ConfigError, CoreDns, DnssecKey, Zone
from constructs_lib.dns.server import served_zones
from constructs_lib.dns.zones.dnssec import write_key
from gatehouse.verify.denials import flaw
from tests.support import unbound
from tests.support.coredns import serving, verified
from tests.support.project import example_zone, refused

SEED, ZONES, QUESTIONS = 1, 12, 40
LABELS = ["a", "m", "z", "_s"]
DATA = {"A": "192.0.2.1", "AAAA": "2001:db8::1", "TXT": "text", "MX": "10 ns1"}
WAYS = {"for-each-answer": {}, "ahead": {"secondaries": ["192.0.2.54"]}}


def signed_reply(port, name, kind):
    return dns.query.tcp(dns.message.make_query(name, kind, want_dnssec=True), "127.0.0.1", 10, port)


def signed(project, zones, way):
    keys = [DnssecKey.from_file(write_key(zone.origin, project.folder)) for zone in zones]
    settings = {"zones": zones, "dnssec_keys": keys, **WAYS[way]}
    return project.synth_stack(lambda stack: CoreDns(stack, "dns", namespace="dns", **settings)), keys


def test_a_wildcard_beside_other_names_is_refused_as_resolvers_and_verify_would_refuse_it(project, monkeypatch):
    zone = example_zone(**{"*": "192.0.2.9", "*.alone": "192.0.2.9", "*.apps": "192.0.2.9", "db.apps": "192.0.2.8"})
    with refused("under *.example.test. lacks a type while alone.example.test. exists", "under *.apps.example.test."):
        signed(project, [zone], "ahead")
    monkeypatch.setattr(served_zones, "_unprovable_wildcards", lambda zone: ())
    stack, keys = signed(project, [zone], "ahead")
    with serving(stack, project.folder, keys=keys) as server, unbound.on_loopback(project.folder, server, keys) as port:
        assert signed_reply(port, "www.alone.example.test", "AAAA").flags & dns.flags.AD
        differences = verified(project, server)["example.test"].differences
        for difference in differences:
            assert signed_reply(port, *difference.partition(":")[0].split()).rcode() == SERVFAIL, difference
    why = "validating resolvers answer SERVFAIL, as nothing proves that the name lacks that type"
    assert {f"zzzz-gatehouse-verify.{under}example.test. HINFO: {why}" for under in ("", "apps.")} <= {*differences}


def random_name(chance):
    return ".".join(chance.choices(LABELS, k=chance.randint(1, 3)))


def random_zone(chance, origin, way):
    """Records are left out where synth would refuse them."""
    records = [("ns1", "A", "192.0.2.53")]

    def zone_of(listed):
        zone = Zone(origin, nameservers=["ns1"])
        for record in listed:
            zone.add(*record)
        return zone

    for _ in range(chance.randint(2, 12)):
        name, kind = random_name(chance), chance.choice([*DATA, "CNAME"])
        if chance.random() < 0.3 and (way, kind) != ("ahead", "CNAME"):
            name = f"*.{name}" if chance.random() < 0.8 else "*"
        # A CNAME leads to an earlier name, or to one that nothing covers, so there is no loop.
        target = chance.choice([*(each[0].replace("*", "w") for each in records if each[1] != "CNAME"), "gone.ns1"])
        with suppress(ConfigError):
            zone = zone_of(more := [*records, (name, kind, DATA.get(kind, target))])
            if way != "ahead" or not any(served_zones._unprovable_wildcards(zone)):
                records = more
    return zone_of(records)


@pytest.mark.parametrize("way", WAYS)
def test_random_questions_to_random_zones_validate(project, way):
    chance = random.Random(SEED)
    zones = [random_zone(chance, f"z{number}.test", way) for number in range(ZONES)]
    assert any(record.name.startswith("*") for zone in zones for record in zone.records)
    stack, keys = signed(project, zones, way)
    failed = []
    with serving(stack, project.folder, keys=keys) as server, unbound.on_loopback(project.folder, server, keys) as port:
        for zone, key in zip(zones, keys, strict=True):
            for _ in range(QUESTIONS):
                known = chance.choice(zone.records).name.replace("*", chance.choice(["0", "w", "zz", "w.w"]))
                name = chance.choice([known, f"{chance.choice(LABELS)}.{known}", f"{random_name(chance)}.{zone.apex}"])
                question = name, chance.choice([*DATA, "CNAME", "SRV"])
                ours = flaw(signed_reply(server, *question), [key])
                if ours or not signed_reply(port, *question).flags & dns.flags.AD:
                    failed.append((*question, ours))
    assert failed == []


def test_a_denial_with_any_part_of_its_proof_missing_is_a_flaw(project):
    stack, keys = signed(project, [example_zone(**{"*.apps": "192.0.2.9"})], "ahead")
    with serving(stack, project.folder, keys=keys) as server:
        assert verified(project, server)["example.test"].differences == []
        for host, kind in (("zz", "A"), ("ns1", "MX"), ("apps", "A"), ("x.apps", "MX"), ("x.apps", "A")):
            reply = signed_reply(server, f"{host}.example.test", kind)
            assert flaw(reply, keys) is None
            whole = list(reply.authority)
            parts = [each for each in whole if "NSEC" in (each.rdtype.name, each.covers.name)]
            assert parts
            for part in parts:
                reply.authority = [each for each in whole if each is not part]
                assert flaw(reply, keys), part
