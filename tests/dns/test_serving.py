"""Zones deployed by the cdktf command, and asked for with queries that share no code with `gatehouse verify`."""

import dns.flags
import dns.name
import dns.zone
from dns.rdatatype import NS

from tests.support.live import answers, ask
from tests.support.project import ROOT

ALL_TYPES = r"""
$TTL 300
@ SOA ns1 host\.master 1 7200 3600 1209600 300
@ NS ns1
ns1 A 192.0.2.53
t AAAA ::ffff:192.0.2.1
t AFSDB 1 ns1
t APL 1:192.0.2.0/24
t CAA 128 issue "ca.example; a=\"b\""
t CDS 1 13 2 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
t CERT PKIX 1 RSASHA256 AAAA
t CSYNC 1 3 A NS
t DNSKEY 256 3 13 AAAA
t EUI48 00-00-5e-00-53-2a
t HINFO "a b" ""
t HTTPS 1 . alpn=h2,h3 ipv4hint=192.0.2.1
t KX 1 ns1
t LOC 52 22 23.000 N 4 53 32.000 E -2.00m 1.00m 10000m 10m
t MX 0 .
t NAPTR 100 10 "u" "E2U+sip" "!^(.*)$!sip:\\1@example.test!" .
t OPENPGPKEY AAAA
t PTR ns1
t RP admin t
t SPF "v=spf1 -all"
t SRV 0 0 443 ns1
t SSHFP 4 2 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
t SVCB 1 ns1 port=8443
t TLSA 3 1 1 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
t URI 1 1 "https://example.test/a?b"
t TYPE65280 \# 2 abcd
t TXT "${HOME} %{x} {{ .Values }} {$HOME} <no value> \"; \\ \000\255 caf\195\169"
t TXT "a" "" "b"
empty TXT ""
a\.b\032c\$\'\(\200 A 192.0.2.9
alias CNAME ns1
far CNAME any.preview.example.test.
near CNAME any.wild.types.test.
*.wild A 192.0.2.21
$GENERATE 1-7 hop$ CNAME hop${1}
hop8 CNAME ns1
moved DNAME example.net.
last A 192.0.2.99
"""
CLASSLESS = "$TTL 300\n@ SOA ns.example. h.example. 1 2 3 4 5\n@ NS ns.example.\n1 PTR a.example.\n"

APP = """
from pathlib import Path
from cdktf import App
from constructs_lib import ClusterStack, CoreDns, Zone
from gatehouse.embedded import embedded_cluster

app = App()
zones = [Zone.from_file(path, origin=origin) for origin, path in {files!r}.items()]
CoreDns(ClusterStack(app, "edge", cluster=embedded_cluster()), "dns", namespace={namespace!r}, zones=zones, replicas=1)
app.synth()
"""


def deploy(live, project, namespace, files):
    project.env = live.env
    project.synth_app(APP.format(namespace=namespace, files={origin: str(path) for origin, path in files.items()}))
    project.apply()
    return live.port(namespace, "dns")


def assert_all_served(port, origin, path):
    """Returns how many records were asked for."""
    zone = dns.zone.from_file(str(path), origin, relativize=False)
    cuts = [name for name, _ in zone.iterate_rdatasets(NS) if name != zone.origin]
    for tcp in (False, True):
        for name, records in zone.iterate_rdatasets():
            reply = ask(port, name, records.rdtype, tcp=tcp)
            referred = any(name.is_subdomain(cut) for cut in cuts)
            assert bool(reply.flags & dns.flags.AA) != referred, (name, records)
            section = reply.authority + reply.additional if referred else reply.answer
            found = [(set(s), s.ttl) for s in section if (s.name, s.rdtype) == (name, records.rdtype)]
            assert found == [(set(records), records.ttl)], (name, records)
    return sum(len(records) for _, records in zone.iterate_rdatasets())


def test_a_real_zone_answers_for_every_record_over_udp_and_tcp(live, project, namespace, public_zones):
    path = public_zones / "example.org.zone"
    port = deploy(live, project, namespace, {"example.org": path})
    assert assert_all_served(port, "example.org", path) == 349
    assert "example.org 349 349 349 ok" in " ".join(project.gatehouse("verify").stdout.split())

    wildcards = [(n, s) for n, s in dns.zone.from_file(str(path), "example.org").iterate_rdatasets() if n.is_wild()]
    assert wildcards
    for name, records in wildcards:
        covered = dns.name.from_text("any.thing", name.parent().derelativize(dns.name.from_text("example.org")))
        assert len(answers(port, covered, records.rdtype)) == len(records)


def test_every_kind_of_record_and_name_is_served_as_written(live, project, namespace):
    files = {"types.test": project.folder / "types", "0/26.2.0.192.in-addr.arpa": project.folder / "classless"}
    for path, text in zip(files.values(), (ALL_TYPES, CLASSLESS), strict=True):
        path.write_text(text)
    files["example.test"] = ROOT / "stacks/zones/example.test.zone"
    port = deploy(live, project, namespace, files)
    assert [assert_all_served(port, origin, path) for origin, path in files.items()] == [46, 3, 14]
    project.gatehouse("verify")

    assert answers(port, "any.thing.preview.example.test") == ["192.0.2.20"]
    # The chains that synth accepts at a published host: to another zone, to a wildcard, and of the greatest length.
    for name, address in {"far": "192.0.2.20", "near": "192.0.2.21", "hop1": "192.0.2.53"}.items():
        assert address in answers(port, f"{name}.types.test"), name
    referral = ask(port, "host.lab.example.test")
    assert not referral.answer
    assert [str(records[0]) for records in referral.authority + referral.additional] == [
        "ns1.lab.example.test.",
        "192.0.2.54",
    ]
