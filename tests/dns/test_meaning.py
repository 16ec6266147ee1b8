"""Records that load, but cannot do what they are for."""

import base64
import re
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicNumbers
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from hypothesis import given
from hypothesis import strategies as st

from constructs_lib import Caa, CoreDns, Dmarc, IngressController, OverlayZone, ReverseZone, ServiceRef, Spf, Zone
from constructs_lib.dns.zones.ignoring import CHECKS
from tests.support.project import ROOT, example_zone, refused

HEAD = "$TTL 300\n@ SOA ns1 hostmaster 1 7200 3600 1209600 300\n@ NS ns1\nns1 A 192.0.2.53\n"
FAULTS = Path(__file__).parent / "faults"


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Returns the warnings for records that start in line 5."""
    monkeypatch.chdir(tmp_path)

    def check(text):
        Path("db").write_text(HEAD + text)
        return Zone.from_file("db", origin="example.test").check()

    return check


def rsa_key(bits):
    key = RSAPublicNumbers(65537, 2 ** (bits - 1) + 1).public_key()
    return base64.b64encode(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).decode()


def includes(count):
    return " ".join(f"include:s{number}.example.net" for number in range(count))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ns-without-address", "4 target, 5 target"),
        ("cname-loop", "6 target, 7 target, 8 target"),
        ("export-quirks", "6 name, 6 target, 7 name"),
        ("mail", "8 target, 10 spf, 10 spf, 10 spf, 11 dmarc, 12 caa, 13 target"),
        ("windows-ttl", ""),
    ],
)
def test_each_faulty_line_of_a_file_gets_a_warning(name, expected):
    warnings = Zone.from_file(FAULTS / f"{name}.zone", origin="example.test").check()
    assert ", ".join(" ".join(re.fullmatch(r".*zone:(\d+): .*; .* \[(\w+)]", w).groups()) for w in warnings) == expected


# Each has one mistake, in its first line.
MISTAKES = [
    ("name", "_sip._tls.@ SRV 1 1 443 ns1", "write _sip._tls "),
    ("name", "a CNAME b.@\n* A 192.0.2.1", "write b "),
    ("name", r"\052.dev A 192.0.2.1", "write *.dev "),
    ("name", "www.* A 192.0.2.1", "only as a whole first label"),
    ("name", "*.lab NS ns1", "cannot be delegated"),
    ("name", "web* A 192.0.2.1", "only as a whole first label"),
    ("name", "a.example.test A 192.0.2.1", "the origin twice"),
    ("text", r'_dmarc TXT "v=DMARC1\\; p=none"', "the backslash"),
    ("text", "a TXT two words", "is not quoted"),
    ("ttl", "a 60 A 192.0.2.1\na 90 A 192.0.2.2", "several TTLs"),
    ("hidden", "x.lab MX 10 gone\nlab NS ns1", "is never served"),
    ("target", "a CNAME b\nx.b A 192.0.2.1\n* A 192.0.2.1", "b.example.test., which has no records"),
    ("target", "* CNAME gone", "leads in a circle"),
    ("target", "a CNAME web.eu\n*.x.eu A 192.0.2.1", "has no final dot"),
    ("target", "a CNAME web.example.net\n* A 192.0.2.1", "has no final dot"),
    ("target", "@ MX 10 mail.example.test\n*.test A 192.0.2.1", "has no final dot"),
    ("target", "@ MX 10 192.0.2.1.", "takes a name, not an address"),
    ("target", "@ MX 10 a\na TXT x\n* A 192.0.2.1", "has no address"),
    ("target", "@ MX 10 me@example.net.", "is not a host name"),
    ("target", "_a._tcp SRV 0 0 1 a\na CNAME ns1", "is a CNAME"),
    ("target", "lab NS a\na CNAME ns1", "is a CNAME"),
    ("target", "lab NS lab", "as glue"),
    ("target", "lab NS .", "is no server"),
    ("mx", "@ MX 0 .\n@ MX 10 ns1", "takes no mail"),
    ("mx", "@ MX 10 .", "takes no mail"),
    ("spf", '@ TXT "v=spf -all"', "is not read as SPF"),
    ("spf", '@ TXT "spf1 include:a.example.net -all"', "is not read as SPF"),
    ("spf", '@ TXT "v=spf1 ip4:0.0.0.0/0 -all"', "lets anyone send mail"),
    ("srv", "sip._tcp SRV 0 0 1 ns1", "no client looks"),
    ("srv", "_sip._tcp SRV 5060 1 0 ns1", "the port 0"),
    ("ds", f"@ DS 1 13 2 {'ab' * 32}", "in the parent zone"),
    ("ds", f"lab DS 1 13 2 {'ab' * 32}", "is not delegated"),
    ("digest", f"_25._tcp TLSA 1 3 1 {'ab' * 32}", "selector is 3"),
    ("spf", '@ SPF "v=spf1 -all"', "make it a TXT record"),
    ("spf", '@ TXT "v=spf1" "mx -all"', "is not read as SPF"),
    ("spf", '@ TXT " v=spf1 -all"', "is not read as SPF"),
    ("spf", '@ TXT "v=spf1 ip4:192.0.2.1" "ip4:192.0.2.2 -all"', "is not valid; write it like ip4:"),
    ("spf", '@ TXT "v=spf1 ip4:2001:db8::1 -all"', "is not valid"),
    ("spf", '@ TXT "v=spf1 ip4:192.0.2.0/255.255.255.0 -all"', "is not valid"),
    ("spf", '@ TXT "v=spf1 a/33 -all"', "is not valid"),
    ("spf", '@ TXT "v=spf1 a:192.0.2.1 -all"', "is not valid"),
    ("spf", '@ TXT "v=spf1 include=a.example.net -all"', "is not valid"),
    ("spf", '@ TXT "v=spf1 exists:%{z}.example.net -all"', "is not valid"),
    ("spf", '@ TXT "v=spf1 192.0.2.1 -all"', "write an address as ip4:"),
    ("spf", '@ TXT "v=spf1 mx \u2013all"', "has no term"),
    ("spf", '@ TXT "v=spf1 redirct=a.example.net"', "did you mean redirect?"),
    ("spf", '@ TXT "v=spf1 -all mx"', "is never reached"),
    ("spf", '@ TXT "v=spf1 redirect=a.example.net -all"', "has no effect"),
    ("spf", '@ TXT "v=spf1 redirect=a.example.net redirect=b.example.net"', "only one redirect="),
    ("spf", '@ TXT "v=spf1 mx all"', "lets anyone send"),
    ("spf", '@ TXT "v=spf1 ptr -all"', "`ptr` is slow"),
    ("spf", '@ TXT "v=spf1 include:ns1.example.test -all"', "has no SPF record"),
    ("spf", '@ TXT "v=spf1 include:example.test -all"', "leads in a circle"),
    ("spf", f'@ TXT "v=spf1 a mx {includes(9)} -all"', "at least 11 DNS lookups"),
    ("spf", f'@ TXT "v=spf1 a include:b.example.test -all"\nb CNAME c\nc TXT "v=spf1 {includes(9)}"', "at least 11"),
    ("dmarc", '_dmarc TXT "p=reject; v=DMARC1"', "is not read as DMARC"),
    ("dmarc", '_dmarc TXT "v=dmarc1; p=reject"', "is not read as DMARC"),
    ("dmarc", '_dmarc TXT "v=DMARC1; sp=none"', "has no policy"),
    ("dmarc", '_dmarc TXT "v=DMARC1; p=none pct=5"', "put `;` between"),
    ("dmarc", '_dmarc TXT "v=DMARC1; p=none; pct=101"', "from 0 to 100"),
    ("dmarc", '_dmarc TXT "v=DMARC1; p=none; p=reject"', "p= twice"),
    ("dmarc", '_dmarc TXT "v=DMARC1; p=none; adkin=s"', "did you mean adkim?"),
    ("dmarc", '_dmarc TXT "v=DMARC1; p=none; rua=a@example.test"', "like mailto:"),
    ("dmarc", '@ TXT "v=DMARC1; p=none"', "move the record to _dmarc.example.test."),
    ("dkim", 's._domainkey TXT "s.dkim.example.net"', "make this record a CNAME"),
    ("dkim", 's._domainkey TXT "v=DKIM1; k=rsa"', "has no key"),
    ("dkim", f's._domainkey TXT "v=DKIM1; p={rsa_key(2048)[:236]}"', "is not a whole rsa public key"),
    ("dkim", f's._domainkey TXT "k=ed25519; p={rsa_key(1024)}"', "is not a whole ed25519 public key"),
    ("dkim", f's._domainkey TXT "p={rsa_key(512)}"', "has 512 bits"),
    ("dkim", 's._domainkey TXT "k=rsa; v=DKIM1; p="', "is not its first tag"),
    ("dkim", 's._domainkey TXT "v=DKIM1; h=sha1; p="', "only sha256"),
    ("dkim", 's._domainkey TXT "v=DKIM1; k=dsa; p="', "use rsa or ed25519"),
    ("caa", '@ CAA 1 issue "ca.example"', "the CAA flags are 1"),
    ("caa", '@ CAA 128 future "x"', "no authority may issue"),
    ("caa", '@ CAA 0 issue "ca.example."', "allows no authority"),
    ("caa", '@ CAA 0 issuewild "https://ca.example"', "allows no authority"),
    ("caa", '@ CAA 0 iodef "a@example.test"', "like mailto:"),
]


@pytest.mark.parametrize(("name", "text", "words"), MISTAKES, ids=[text[:50] for _, text, _ in MISTAKES])
def test_a_mistake_gets_one_warning_that_only_its_own_check_silences(check, name, text, words):
    (found,) = check(text)
    assert (found.startswith("db:5: "), words in found, found.endswith(f" [{name}]")) == (True, True, True), found
    first, _, rest = text.partition("\n")
    assert check(f"{first} ; gatehouse: ignore {name} ; on purpose\n{rest}") == []
    assert check(f"{first} ; gatehouse: ignore {', '.join(set(CHECKS) - {name})}\n{rest}") == [found]


def test_every_check_has_a_mistake_here_and_a_row_in_the_docs():
    documented = re.findall(r"(?m)^\| `(\w+)` \|", (ROOT / "docs/zone-checks.md").read_text())
    assert {name for name, _, _ in MISTAKES} == set(CHECKS) == set(documented)


@pytest.mark.parametrize(
    "text",
    [
        "a CNAME web.eu\n*.eu A 192.0.2.1",
        "@ MX 10 mail.eu\n* A 192.0.2.1",
        "lab NS ns1.lab\nns1.lab AAAA ::1\na CNAME www.lab\n@ MX 10 mail.lab",
        "_acme-challenge.a CNAME a.acme\nacme NS ns1\n_acme-challenge CNAME later",
        "old DNAME example.net.\na CNAME www.old",
        f"lab NS ns.example.net.\nlab DS 1 13 2 {'ab' * 32}",
        '@ MX 0 .\n@ TXT "v=spf1 -all"\n*._domainkey TXT "v=DKIM1; p="\n_imap._tcp SRV 0 0 0 .',
        '@ TXT "v=spf1 A/24//64 +mx:example.net/28 ?ip6:2001:db8::/32 exists:%{ir}.%{v}._spf.%{d2} ra=abuse ~ALL "',
        f'@ TXT "v=spf1 {includes(10)} ip4:192.0.2.1 -all exp=why.example.net"\n@ TXT "spf2.0/pra ?all"',
        '@ TXT "v=spf1 include:a.example.test include:a.example.test -all"\na TXT "v=spf1 a"',
        r'_dmarc TXT "v=DMARC1\; p=Reject\; fo=1:d\; rua=mailto:a@example.net!10m, mailto:b@mail.example.test\;"',
        '_dmarc TXT "site-verification=1"\nexample.net._report._dmarc TXT "v=DMARC1"\n_domainkey TXT "v=DKIM1; o=-"',
        f's._domainkey TXT ( "v=DKIM1; t=y; p={rsa_key(2048)[:99]} "\n "{rsa_key(2048)[99:]}" )',
        f's._domainkey TXT "v=DKIM1; k=ed25519; p={base64.b64encode(bytes(32)).decode()}"',
        '@ CAA 128 ISSUE "ca.example; accounturi=https://ca.example/1; a=b"\n@ CAA 0 issuewild ";"',
        r"a\032b A 192.0.2.1",
    ],
    ids=lambda text: text[:50],
)
def test_a_correct_record_gets_no_warning(check, text):
    assert check(text) == []


@pytest.mark.parametrize(
    ("name", "text"), [("@", "v=spf1 a/{}"), ("_dmarc", "v=DMARC1; p=none; pct={}"), ("s._domainkey", "p=; n={}")]
)
def test_a_second_policy_names_the_first_and_either_can_silence_it(check, name, text):
    first, second = (f'{name} TXT "{text.format(number)}"' for number in (24, 25))
    (found,) = check(f"{first}\n{second}")
    assert re.match(r"db:6: .* record at db:5, and receivers need exactly one", found)
    ignore = "; gatehouse: ignore spf dmarc dkim"
    assert check(f"{first} {ignore}\n{second}") == check(f"{first}\n{second} {ignore}") == []


def test_a_comment_silences_only_the_record_that_it_is_in(check):
    found = check(
        "@ MX ( 10 ; Gatehouse: ignore target\n a )\n@ MX 20 a\n; gatehouse: ignore target\n@ MX 30 a\n"
        'b TXT "v=spf1 +all ; gatehouse: ignore spf"\n$GENERATE 1-3 c$ CNAME a ; gatehouse: ignore target'
    )
    assert {warning.split(":")[1] for warning in found} == {"7", "9", "10"}


@pytest.mark.parametrize(("words", "message"), [("taget", "there is no check 'taget'"), ("", "names no check")])
def test_a_comment_that_names_no_check_is_refused(check, words, message):
    with refused("db:5: ", message):
        check(f"a CNAME b ; gatehouse: ignore {words}")


def test_code_gets_the_same_warnings_and_can_silence_them():
    def warnings(**more):
        zone = Zone("example.test", nameservers=["ns1"])
        zone.add("@", "NS", "ns1", **more)
        zone.add("_dmarc", "TXT", r"v=DMARC1\; p=reject", **more)
        zone.add("a", "TXT", '"v=spf1 -all"', **more)
        zone.add_policy("@", Spf(include=["gone.example.test"]), **more)
        return [re.fullmatch(r"test_meaning.py:\d+: .* \[(\w+)]", warning)[1] for warning in zone.check()]

    assert warnings() == ["target", "text", "text", "spf"]
    assert warnings(ignore=["target", "text", "spf"]) == []
    with refused("test_meaning.py:", "write ignore=['spf']"):
        warnings(ignore="spf")
    with refused("there is no check 'all'"):
        warnings(ignore=["all"])


def test_a_flood_of_warnings_is_cut_short(check):
    found = check("$GENERATE 1-3000 a$ CNAME a${1}\na3001 CNAME a1")
    assert (len(found), found[-1]) == (101, "db: there are 2,901 more warnings; fix these to see them")


def test_warnings_are_judged_on_what_each_server_serves(project):
    def build(stack):
        zone, other = example_zone(), Zone("other.example", nameservers=["ns1.example.test."])
        for target in ("app", "x.apps", "inner", "x.corp", "ok.other.example.", "gone.other.example."):
            zone.add(f"to-{target.replace('.', '')}", "CNAME", target)
        zone.add("quiet", "CNAME", "gone", ignore=["target"])
        zone.add_policy("@", Dmarc("none", reports=["dmarc@other.example"]))
        other.add("ok", "A", "192.0.2.9")
        (private := OverlayZone(zone)).add("inner", "A", "10.0.0.1")
        stubs = {"corp.example.test": ["192.0.2.7"]}
        zones = [zone, other, ReverseZone("192.0.2.0/24", [zone])]
        dns = CoreDns(stack, "public", namespace="dns", zones=zones, stub_domains=stubs)
        CoreDns(stack, "private", namespace="dns", zones=[private])
        edge = IngressController(stack, "edge", namespace="edge", addresses=["192.0.2.1"], dns=dns)
        for host in ("app", "*.apps"):
            edge.publish(ServiceRef("web", "apps", [80]), host=f"{host}.example.test")

    project.synth_stack(build)
    notes = project.manifest["edge"]["annotations"]
    assert sorted(
        (n["constructPath"], re.search(r"(?:names|means|add) (\S+\.)[,; ]", n["message"])[1]) for n in notes
    ) == [
        ("edge/private", "x.corp.example.test."),
        ("edge/public", "example.test._report._dmarc.other.example."),
        ("edge/public", "gone.other.example."),
        ("edge/public", "inner.example.test."),
    ]


def test_the_builders_write_their_records():
    zone = example_zone()
    spf = Spf(addresses=["192.0.2.0/24", "2001:db8::1"], a=True, mx=True, include=["a.example.net"], others="softfail")
    zone.add_policy("@", spf, ttl=60)
    zone.add_policy("@", Dmarc("reject", subdomain_policy="none", percent=0, reports=["a@example.test", "b@b.example"]))
    zone.add_policy("@", Caa(["ca.example; a=b"], wildcard_issuers=[], reports=["a@example.test"]))
    zone.add_policy("a.example.test.", Dmarc("none", failure_reports=["f@a.test"], strict_spf=True, strict_dkim=True))
    zone.add_policy("_dmarc.b", Dmarc("quarantine"))
    zone.add_policy("c", Spf())
    zone.add_policy("c", Caa([]))
    assert [
        str(record).replace("example.test. ", "@ ") for record in zone.records if record.type in "TXT CAA".split()
    ] == [
        '@ 60 IN TXT "v=spf1 ip4:192.0.2.0/24 ip6:2001:db8::1 a mx include:a.example.net ~all"',
        '@ 300 IN CAA 0 iodef "mailto:a@example.test"',
        '@ 300 IN CAA 0 issue "ca.example; a=b"',
        '@ 300 IN CAA 0 issuewild ";"',
        '_dmarc.@ 300 IN TXT "v=DMARC1; p=reject; sp=none; pct=0; rua=mailto:a@example.test,mailto:b@b.example"',
        '_dmarc.a.@ 300 IN TXT "v=DMARC1; p=none; ruf=mailto:f@a.test; aspf=s; adkim=s"',
        '_dmarc.b.@ 300 IN TXT "v=DMARC1; p=quarantine"',
        'c.@ 300 IN TXT "v=spf1 -all"',
        'c.@ 300 IN CAA 0 issue ";"',
    ]
    assert zone.check() == []


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Spf(addresses=["192.0.2.256"]), "Spf: the SPF term 'ip4:192.0.2.256' is not valid"),
        (lambda: Spf(addresses=["mail.example.test"]), "write each member like '192.0.2.0/24'"),
        (lambda: Spf(include="a.example.net"), "write include=['a.example.net']"),
        (lambda: Spf(include=["a.example.net +all"]), "include has 'a.example.net +all'"),
        (lambda: Spf(include=[f"s{n}.example.net" for n in range(11)]), "at least 11 DNS lookups"),
        (lambda: Spf(others="pass"), "use one of fail, softfail, neutral"),
        (lambda: Dmarc("rejct"), "use one of none, quarantine, reject"),
        (lambda: Dmarc("none", percent=101), "percent is 101"),
        (lambda: Dmarc("none", reports=["mailto:a@example.test"]), "like 'dmarc@example.com'"),
        (lambda: Dmarc("none", reports=["a@example.test; p=reject"]), "like 'dmarc@example.com'"),
        (lambda: Caa(["letsencrypt.org."]), "no final dot"),
        (lambda: Caa("letsencrypt.org"), "write issuers=['letsencrypt.org']"),
        (lambda: example_zone().add_policy("@", "v=spf1 -all"), "policy is a str"),
    ],
)
def test_a_builder_refuses_a_mistake(build, message):
    with refused(message):
        build()


PIECES = [*"v=spf1 v=DMARC1; v=DKIM1; include: redirect= ip4: a mx all p= rua= mailto: example.test".split()]
PIECES += [*' ;:=/.@%-\\"\n\0é\udcff', "%{d}", "x" * 64]


@given(st.sampled_from(["@", "_dmarc", "s._domainkey"]), st.lists(st.sampled_from(PIECES), max_size=8))
def test_any_text_gets_warnings_of_one_line_and_no_traceback(name, pieces):
    zone = example_zone()
    for start in ("", "v=spf1 ", "v=DMARC1; rua=mailto:a@", "v=DKIM1; p="):
        zone.add(name, "TXT", start + "".join(pieces))
    assert all(
        re.fullmatch(r"test_meaning.py:\d+: .*; .* \[\w+]", each) and each.isprintable() for each in zone.check()
    )
