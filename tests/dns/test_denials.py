"""What a signed zone says of the names and types that it lacks, judged by Unbound and by `gatehouse verify`."""

import os
import random
import time
from contextlib import ExitStack, suppress

import dns.flags
import dns.message
import dns.query
import pytest
from dns.rcode import NOERROR, NXDOMAIN, SERVFAIL

from constructs_lib import ConfigError, CoreDns, DnssecKey, Zone
from constructs_lib.dns.server import relay
from constructs_lib.dns.zones.aliases import Aliases
from constructs_lib.dns.zones.dnssec import write_key
from gatehouse.verify.denials import flaw
from tests.support import unbound
from tests.support.coredns import free_port, serving, verified, version
from tests.support.live import ask, eventually
from tests.support.project import example_zone

SEED, ZONES, QUESTIONS = int(os.environ.get("GATEHOUSE_SEED", 1)), int(os.environ.get("GATEHOUSE_SIGNED_ZONES", 8)), 25
PROVES_DELEGATIONS = (1, 11, 0)  # an older CoreDNS that signs each answer cannot prove that one is unsigned
LABELS = ["a", "m", "z", "_s"]
DATA = {"A": "192.0.2.1", "AAAA": "2001:db8::1", "TXT": "text", "MX": "10 ns1"}
WITH_CHALLENGES = [
    ("*", "A", "192.0.2.1"),
    ("*.a", "A", "192.0.2.1"),
    ("*.z", "CNAME", "ns1"),
    ("_acme", "NS", "ns1"),
    ("_acme-challenge", "CNAME", "m._acme"),
    ("_acme-challenge.a", "CNAME", "none._acme"),
    ("_acme-challenge.m", "CNAME", "m._acme"),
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


def random_name(chance):
    return ".".join(chance.choices(LABELS, k=chance.randint(1, 3)))


def random_zone(chance, origin):
    """Half of them have no wildcard, as those are served another way. Loops of CNAMEs are left out."""
    records, wildcards = [], chance.choice([0, 0.35])
    for _ in range(chance.randint(2, 12)):
        name, kind = random_name(chance), chance.choice([*DATA, "CNAME", "CNAME", "NS"])
        target = chance.choice([random_name(chance), *(each[0].replace("*", "w") for each in records)])
        if kind != "NS" and chance.random() < wildcards:
            name, target = chance.choice(["*", f"*.{name}", f"*.{name}", f"a.*.{name}"]), "ns1"
        with suppress(ConfigError):
            zone = zone_of(origin, more := [*records, (name, kind, {**DATA, "NS": "ns1"}.get(kind, target))])
            parsed = list(zone.parsed_records())
            ends = (Aliases([zone]).follow(data) for record, _, data in parsed if record.type == "CNAME")
            hidden = (zone.cut_above(owner) not in (None, owner if r.type == "NS" else None) for r, owner, _ in parsed)
            if all(end.name for end in ends) and not any(hidden):
                records = more
    return zone_of(origin, records)


def random_questions(chance, zone):
    for _ in range(QUESTIONS):
        known = chance.choice(zone.records).name.replace("*", chance.choice(["0", "w", "zz", "w.w", "*"]))
        above = known.partition(".")[2] if known != str(zone.apex) else known
        names = [known, known, above, f"{chance.choice(LABELS)}.{known}", f"{random_name(chance)}.{zone.apex}"]
        yield chance.choice(names), chance.choice([*DATA, "CNAME", "SRV", "CAA", "DS"])


def children_of(chance, folder, zone, *, has_secondary):
    """Yields the zone at each delegation, with its key or None. The parent gets the DS record."""
    is_signed_whole = has_secondary and not any("*" in record.name for record in zone.records)
    for cut in {r.name: None for r in zone.records if r.type == "NS" and r.name != str(zone.apex)}:
        is_unsigned = chance.random() < 0.5 or cut.startswith("_acme.")
        key = None
        if not is_unsigned or (version() < PROVES_DELEGATIONS and not is_signed_whole):
            key = DnssecKey.from_file(write_key(cut, folder))
            zone.add(cut, "DS", key.ds.partition(" DS ")[2])
        yield zone_of(cut, [("m", "TXT", "text")]), key


@pytest.mark.parametrize("has_secondary", [False, True])
def test_random_questions_to_random_zones_validate(project, has_secondary):
    chance, folder = random.Random(SEED), project.folder
    zones = [zone_of("c.test", WITH_CHALLENGES), *(random_zone(chance, f"z{n}.test") for n in range(ZONES))]
    questions = [(zone, *each) for zone in zones for each in random_questions(chance, zone)]
    hosts = ("x", "x.a", "x.z", *(record[0] for record in WITH_CHALLENGES))
    questions += [(zones[0], f"{host}.c.test.", "TXT") for host in hosts]
    children = dict(each for zone in zones for each in children_of(chance, folder, zone, has_secondary=has_secondary))
    secondary, more_keys = free_port(), list(filter(None, children.values()))
    stack, keys = signed(project, zones, children, more_keys, secondaries=[f"127.0.0.1:{secondary}"] * has_secondary)
    failed = []
    with ExitStack() as running:
        servers = [primary := running.enter_context(serving(stack, folder, keys=[*keys, *more_keys]))]
        if has_secondary:
            origins = [zone.origin for zone in zones]
            eventually(lambda: all(ask(primary, origin, "AXFR", tcp=True).answer for origin in origins))
            servers.append(running.enter_context(unbound.local_secondary(folder, secondary, origins, primary)))
        for server in servers:
            elsewhere = {child.origin: primary for child in children}
            port = running.enter_context(unbound.local_validator(folder, server, keys, elsewhere))
            for zone, name, kind in (each for each in questions if each[1:] != (str(each[0].apex), "DS")):
                reply = signed_reply(port, name, kind)
                cut = reply.rcode() != SERVFAIL and zone.cut_above(reply.canonical_name())
                may_be_insecure = any(child.apex == cut and not key for child, key in children.items())
                if reply.rcode() not in (NOERROR, NXDOMAIN) or not (may_be_insecure or reply.flags & dns.flags.AD):
                    failed.append(f"{name} {kind} at {servers.index(server)}: Unbound")
                if not cut and (why := flaw(signed_reply(server, name, kind), [keys[zones.index(zone)]])):
                    failed.append(f"{name} {kind} at {servers.index(server)}: {why}")
        failed += [line for outcome in verified(project, primary).values() for line in outcome.differences]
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
    zone = zone_of("example.test", [("*", "A", "192.0.2.9"), ("db", "CNAME", "ns1.lab"), ("lab", "NS", "ns1")])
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


def test_only_a_secondary_gets_a_relayed_zone(project):
    stack, keys = signed(project, [example_zone(**{"*": "192.0.2.9"})], secondaries=[f"127.0.0.1:{free_port()}"])
    with serving(stack, project.folder, keys=keys) as port:
        eventually(lambda: ask(port, "example.test", "AXFR", tcp=True).answer)
        assert not ask(port, "example.test", "AXFR", tcp=True, source="127.0.0.2").answer
