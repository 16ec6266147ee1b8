"""What a signed zone says of the names and types that it lacks, judged by Unbound and by `gatehouse verify`."""

import os
import random
import time
from contextlib import ExitStack, suppress

import dns.flags
import dns.message
import dns.name
import dns.query
import pytest
from dns.rcode import NOERROR, NXDOMAIN, SERVFAIL

from constructs_lib import ConfigError, CoreDns, DnssecKey, Zone
from constructs_lib.dns.server import relay
from constructs_lib.dns.zones.aliases import Aliases
from constructs_lib.dns.zones.dnssec import write_key
from constructs_lib.dns.zones.ordering import missorted
from gatehouse.verify.denials import flaw
from tests.support import unbound
from tests.support.coredns import free_port, serving, verified, version
from tests.support.live import answers, ask, eventually
from tests.support.project import example_zone

SEEDS, ZONES, QUESTIONS = int(os.environ.get("GATEHOUSE_SIGNED_SEEDS", 1)), 8, 25
PROVES_ABSENCE = (1, 12, 4)  # from a zone signed whole, an older CoreDNS may not prove that a deep name is absent
PROVES_DELEGATIONS = (1, 11, 0)  # an older CoreDNS that signs each answer cannot prove that one is unsigned
LABELS = ["a", "m", "z", "_s"]
MISSORTED = ["a", "a-123", "a0", "a-1-b", "a-1", "ab"]  # CoreDNS puts `a-1` before `a`
DATA = {"A": "192.0.2.1", "AAAA": "2001:db8::1", "TXT": "text", "MX": "10 ns1"}
WITH_CHALLENGES = [
    ("*", "A", "192.0.2.1"),
    ("*.a", "A", "192.0.2.1"),
    ("*.z", "CNAME", "ns1"),
    ("_challenges", "NS", "ns1"),
    ("_acme-challenge", "CNAME", "m._challenges"),
    ("_acme-challenge.a", "CNAME", "none._challenges"),
    ("_acme-challenge.m", "CNAME", "m._challenges"),
]


def signed_reply(port, name, kind):
    return dns.query.tcp(dns.message.make_query(name, kind, want_dnssec=True), "127.0.0.1", 30, port)


def signed(project, zones, others=(), more_keys=(), **more):
    """Returns the stack, and a new key for each of `zones`. `others` are served too."""
    keys = [DnssecKey.from_file(write_key(zone.origin, project.folder)) for zone in zones]
    settings = {"zones": [*zones, *others], "dnssec_keys": [*keys, *more_keys], **more}
    return project.synth_stack(lambda stack: CoreDns(stack, "dns", namespace="dns", **settings)), keys


def zone_of(origin, records):
    zone = Zone(origin, nameservers=["ns1"])
    for record in [("ns1", "A", "192.0.2.53"), *records]:
        zone.add(*record)
    return zone


def random_name(chance, labels):
    return ".".join(chance.choices(labels, k=chance.randint(1, 3)))


def random_zone(chance, origin, has_secondary):
    """Half have no wildcard, as those are served another way. What synth would warn of is left out."""
    records, wildcards, labels = [], chance.choice([0, 0.35]), chance.choice([LABELS, LABELS, MISSORTED])
    for _ in range(chance.randint(2, 12)):
        name, kind = random_name(chance, labels), chance.choice([*DATA, "CNAME", "CNAME", "NS"])
        target = chance.choice([random_name(chance, labels), *(each[0].replace("*", "w") for each in records)])
        if kind != "NS" and chance.random() < wildcards:
            name, target = chance.choice(["*", f"*.{name}", f"*.{name}", f"a.*.{name}"]), "ns1"
        with suppress(ConfigError):
            zone = zone_of(origin, more := [*records, (name, kind, {**DATA, "NS": "ns1"}.get(kind, target))])
            parsed = list(zone.parsed_records())
            ends = (Aliases([zone]).follow(data) for record, _, data in parsed if record.type == "CNAME")
            hidden = (zone.cut_above(owner) not in (None, owner if r.type == "NS" else None) for r, owner, _ in parsed)
            if all(end.name for end in ends) and not any(hidden) and not (has_secondary and is_missorted(zone)):
                records = more
    return zone_of(origin, records)


def random_questions(chance, zone):
    for _ in range(QUESTIONS):
        known = chance.choice(zone.records).name.replace("*", chance.choice(["0", "w", "zz", "w.w", "*"]))
        above = known.partition(".")[2] if known != str(zone.apex) else known
        other = random_name(chance, chance.choice([LABELS, MISSORTED]))
        names = [known, known, above, f"{other}.{known}", f"{other}.{zone.apex}"]
        name, kind = dns.name.from_text(chance.choice(names)), chance.choice([*DATA, "CNAME", "SRV", "CAA", "DS"])
        if kind != "DS" or (name != zone.apex and zone.cut_above(name) in (None, name)):  # or another zone has it
            yield name, kind


def is_signed_whole(zone):
    """True if the primary of secondaries answers from its signed file."""
    return not any("*" in record.name for record in zone.records)


def is_missorted(zone, *more):
    return any(missorted([*(name for _, name, _ in zone.parsed_records()), *more], zone.apex))


def children_of(chance, folder, zone, *, has_secondary):
    """Yields the zone at each delegation, with its key or None. The parent gets the DS record."""
    for cut in {r.name: None for r in zone.records if r.type == "NS" and r.name != str(zone.apex)}:
        is_unsigned = chance.random() < 0.5 or cut.startswith("_challenges.")
        key = None
        if not is_unsigned or (version() < PROVES_DELEGATIONS and not (has_secondary and is_signed_whole(zone))):
            key = DnssecKey.from_file(write_key(cut, folder))
            zone.add(cut, "DS", key.ds.partition(" DS ")[2])
        yield zone_of(cut, [("m", "TXT", "text")]), key


@pytest.mark.parametrize("seed", range(1, SEEDS + 1))
@pytest.mark.parametrize("has_secondary", [False, True])
def test_random_questions_to_random_zones_validate(project, seed, has_secondary):
    """The exceptions are the limits of CoreDNS that docs/dnssec.md lists."""
    chance, folder = random.Random(seed), project.folder
    zones = [
        zone_of("c.test", WITH_CHALLENGES),
        *(random_zone(chance, f"z{n}.test", has_secondary) for n in range(ZONES)),
    ]
    questions = [(zone, *each) for zone in zones for each in random_questions(chance, zone)]
    hosts = ("x", "x.a", "x.z", *(record[0] for record in WITH_CHALLENGES))
    questions += [(zones[0], f"{host}.c.test.", "TXT") for host in hosts]
    children = dict(each for zone in zones for each in children_of(chance, folder, zone, has_secondary=has_secondary))
    secondary, more_keys = free_port(), list(filter(None, children.values()))
    stack, keys = signed(project, zones, children, more_keys, secondaries=[f"127.0.0.1:{secondary}"] * has_secondary)
    failed, unsigned = [], {child.apex for child, key in children.items() if not key}
    whole = [zone for zone in zones if has_secondary and is_signed_whole(zone)]
    with ExitStack() as running:
        servers = [primary := running.enter_context(serving(stack, folder, keys=[*keys, *more_keys]))]
        if has_secondary:
            origins = [zone.origin for zone in zones]
            eventually(lambda: all(ask(primary, origin, "AXFR", tcp=True).answer for origin in origins))
            servers.append(running.enter_context(unbound.local_secondary(folder, secondary, origins, primary)))
        for server in servers:
            elsewhere = {child.origin: primary for child in children}
            port = running.enter_context(unbound.local_validator(folder, server, keys, elsewhere))
            for zone, name, kind in questions:
                direct = signed_reply(server, name, kind)
                if kind == "DS" and direct.canonical_name() != name and zone.cut_above(direct.canonical_name()):
                    continue
                is_lacking = server == primary and zone in whole and direct.rcode() == NXDOMAIN
                if is_lacking and (version() < PROVES_ABSENCE or is_missorted(zone, direct.canonical_name())):
                    continue
                reply = signed_reply(port, name, kind)
                cut = reply.rcode() != SERVFAIL and zone.cut_above(reply.canonical_name())
                may_be_insecure = cut and (cut in unsigned or (cut.parent() != zone.apex and zone not in whole))
                if reply.rcode() not in (NOERROR, NXDOMAIN) or not (may_be_insecure or reply.flags & dns.flags.AD):
                    failed.append(f"{name} {kind} at {servers.index(server)}: Unbound")
                if not cut and (why := flaw(direct, [keys[zones.index(zone)]])):
                    failed.append(f"{name} {kind} at {servers.index(server)}: {why}")
        outcomes = verified(project, primary)
    for zone in zones:
        lines, is_excused = outcomes[zone.origin].differences, zone in whole and version() < PROVES_ABSENCE
        failed += [line for line in lines if not is_excused or "the name does not exist" not in line]
    assert not failed, "\n".join(failed)


def test_verify_and_unbound_agree_on_an_unsigned_delegation(project):
    zones = [zone_of("example.test", [("lab", "NS", "ns1")])]
    stack, keys = signed(project, zones, [zone_of("lab.example.test", [])])
    with (
        serving(stack, project.folder, keys=keys) as server,
        unbound.local_validator(project.folder, server, keys, {"lab.example.test": server}) as port,
    ):
        is_refused = signed_reply(port, "ns1.lab.example.test", "A").rcode() == SERVFAIL
        differences = verified(project, server)["example.test"].differences
    assert is_refused == (version() < PROVES_DELEGATIONS)
    assert ["nothing proves that the delegation is unsigned" in line for line in differences] == [True] * is_refused


def test_verify_refuses_the_proofs_that_unbound_refuses(project, monkeypatch):
    monkeypatch.setattr(relay, "split", lambda answers, servers, *_: (servers, []))
    zone = example_zone(**{"*.alone": "192.0.2.9", "*.apps": "192.0.2.9", "db.apps": "192.0.2.8"})
    stack, keys = signed(project, [zone], secondaries=["192.0.2.54"])
    with (
        serving(stack, project.folder, keys=keys) as server,
        unbound.local_validator(project.folder, server, keys) as port,
    ):
        why = "validating resolvers answer SERVFAIL, as nothing proves that the name lacks that type"
        names = [f"{label}gatehouse-verify.apps.example.test." for label in ("", "zzzz-")]
        assert verified(project, server)["example.test"].differences == [f"{name} HINFO: {why}" for name in names]
        assert [signed_reply(port, name, "HINFO").rcode() for name in names] == [SERVFAIL] * 2

        for host, kind in (("zz", "A"), ("ns1", "MX"), ("alone", "A"), ("x.alone", "MX"), ("x.apps", "A")):
            reply = signed_reply(server, f"{host}.example.test", kind)
            assert signed_reply(port, f"{host}.example.test", kind).flags & dns.flags.AD
            assert flaw(reply, keys) is None
            whole = list(reply.authority)
            parts = [each for each in whole if "NSEC" in (each.rdtype.name, each.covers.name)]
            assert parts
            for part in parts:
                reply.authority = [each for each in whole if each is not part]
                assert flaw(reply, keys), part


def test_a_relayed_zone_follows_cnames_out_of_it_and_keeps_up_with_each_signing(project):
    zone = zone_of("example.test", [("*", "A", "192.0.2.9"), ("db", "CNAME", "ns1.lab")])
    zone.add("out", "CNAME", "ns1.other.test.")
    zone.add("loop", "CNAME", "loop.other.test.")
    others = [zone_of("lab.example.test", []), zone_of("other.test", [("loop", "CNAME", "loop.example.test.")])]
    stack, keys = signed(project, [zone], others, secondaries=[f"127.0.0.1:{free_port()}"])
    with serving(stack, project.folder, keys=keys) as port:

        def serials():
            replies = (ask(port, "example.test", kind, tcp=True) for kind in ("SOA", "AXFR"))
            return {reply.answer[0][0].serial if reply.answer else None for reply in replies}

        for host in ("db", "out"):
            assert ask(port, f"{host}.example.test").resolve_chaining().answer[0].address == "192.0.2.53"
        ask(port, "loop.example.test", timeout=20)
        (file,) = project.folder.glob("coredns-*/db.example.test.signed")
        serial = int((text := file.read_text()).split()[6])
        assert abs(serial - time.time()) < 3600
        eventually(lambda: serials() == {serial})
        file.with_name("new").write_text(text.replace(str(serial), str(serial + 1), 1))
        file.with_name("new").replace(file)
        eventually(lambda: serials() == {serial + 1})


def test_names_that_coredns_signs_in_the_wrong_order_get_a_warning_and_fail_verify(project):
    stack, keys = signed(
        project, [example_zone(api="192.0.2.1", **{"api-v2": "192.0.2.2"})], secondaries=["192.0.2.54"]
    )
    (warning,) = project.warnings
    assert "signs api-v2.example.test. and api.example.test. in the wrong order" in warning
    with serving(stack, project.folder, keys=keys) as port:
        assert ask(port, "example.test", "NSEC").answer[0][0].next.to_text() == "api-v2.example.test."  # and not api
        assert any(line.startswith("api-v2-0.") for line in verified(project, port)["example.test"].differences)


def test_an_mx_record_that_a_cached_denial_hides_gets_a_warning_whose_fix_works(project):
    zones = [Zone("warned.test"), Zone("fixed.test")]
    for zone, ttl in zip(zones, (300, 0), strict=True):
        zone.add("@", "SOA", "ns1 admin 1 7200 3600 1209600 300", ttl=ttl)
        for record in (("@", "NS", "ns1"), ("ns1", "A", "192.0.2.53"), ("lists", "MX", "10 ns1")):
            zone.add(*record)
    stack, keys = signed(project, zones)
    (warning,) = project.warnings
    assert "at lists.warned.test. may then deny its MX records too; give the SOA record the TTL 0" in warning
    with (
        serving(stack, project.folder, keys=keys) as server,
        unbound.local_validator(project.folder, server, keys, cache_seconds=300) as port,
    ):
        found = [answers(port, f"lists.{z.origin}", kind, timeout=30) for z in zones for kind in ("AAAA", "MX")]
        assert found[:2] == [[], []]
        # Unbound keeps a record with the TTL 0 until its second ends.
        assert eventually(lambda: answers(port, "lists.fixed.test", "MX"), 30) == ["10 ns1.fixed.test."]


def test_only_a_secondary_gets_a_relayed_zone(project):
    stack, keys = signed(project, [example_zone(**{"*": "192.0.2.9"})], secondaries=[f"127.0.0.1:{free_port()}"])
    with serving(stack, project.folder, keys=keys) as port:
        eventually(lambda: ask(port, "example.test", "AXFR", tcp=True).answer)
        assert not ask(port, "example.test", "AXFR", tcp=True, source="127.0.0.2").answer
