from pathlib import Path

import dns.zone
import pytest
from hypothesis import given
from hypothesis import strategies as st

from constructs_lib import ConfigError, Zone
from constructs_lib.dns.zones import zone_file
from tests.support.project import ROOT, refused

HEAD = "$TTL 300\n@ SOA ns1 hostmaster 1 7200 3600 1209600 300\n@ NS ns.example.net.\n"
CLEAN = (ROOT / "stacks/zones/example.test.zone").read_text()


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content):
        Path("db").write_bytes(content if isinstance(content, bytes) else content.encode())
        return Zone.from_file("db", origin="example.test")

    return read


def lines(zone):
    return [str(record) for record in zone.records[2:]]


@pytest.mark.parametrize(
    ("origin", "count"), [("example.org", 349), ("simple.com", 19), ("2.0.192.in-addr.arpa", 7), ("localhost", 7)]
)
def test_a_public_zone_has_the_records_that_dnspython_finds(public_zones, origin, count):
    path = public_zones / f"{origin}.zone"
    ours = Zone.from_file(path, origin=origin)
    theirs = dns.zone.from_file(str(path), origin, relativize=False)
    assert len(ours.records) == count
    assert {(name, data) for _, name, data in ours.parsed_records()} == {
        (name, data) for name, _, data in theirs.iterate_rdatas()
    }
    assert not [warning for warning in ours.check() if "final dot" in warning]


@pytest.mark.parametrize(
    ("origin", "message"),
    [("apex.com", "zone:8: a CNAME cannot be at apex.com."), ("unit.tests", "zone:60: TLSA data")],
)
def test_a_faulty_public_zone_is_refused_at_its_line(public_zones, origin, message):
    with refused(message):
        Zone.from_file(public_zones / f"{origin}.zone", origin=origin)


SAVED = {
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "tabs and trailing spaces": CLEAN.replace("    ", "\t").replace("\n", " \n"),
    "lower case": CLEAN.lower(),
    "upper case names": CLEAN.replace("www", "WWW").replace("example.test", "Example.TEST"),
    "Latin-1 comment": f"; caf\xe9\n{CLEAN}".encode("latin-1"),
    "a record twice": CLEAN + "www A 192.0.2.10\n",
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, content):
    assert read(content).records == read(CLEAN).records


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), "db is UTF-16 or binary; save it as UTF-8"),
        (f'{HEAD}a TXT "caf\xe9"'.encode("latin-1"), "db:4: the line is not UTF-8"),
        (f"{HEAD}a TXT \u201chello\u201d", "db:4: the text is in curly quotes"),
        (f"{HEAD}# a note", "db:4: a comment in a zone file starts with ';'"),
        (f"{HEAD}<<<<<<< HEAD", "db:4: this is a merge-conflict marker"),
        (f'{HEAD}a TXT "open', "db:4: a quote is not closed"),
        (f'{HEAD}a TXT half"open', "db:4: a quote is not closed"),
        (f"{HEAD}a MX ( 10\n mail", "db:4: '(' is never closed"),
        (f"{HEAD}a CNMAE b", "db:4: 'CNMAE' is not a record type; did you mean CNAME?"),
        (f"{HEAD}a 99999999999 A 192.0.2.1", "db:4: '99999999999' is not a TTL"),
        (f"{HEAD}a CH A 192.0.2.1", "db:4: the class is CH"),
        (f"{HEAD}$FOO bar", "db:4: '$FOO bar' is not a directive"),
        (f"{HEAD}a CNAME b\na CNAME c", "db:5: a.example.test. already has CNAME at db:4, and can have only one"),
        ("a A 192.0.2.1", "db:1: the record has no TTL"),
        ("", "db: example.test has no SOA record"),
    ],
)
def test_a_mistake_names_its_line_and_cause(read, content, message):
    with refused(message):
        read(content)


def test_every_mistake_is_listed_at_once_in_the_order_of_the_file(read):
    with pytest.raises(ConfigError) as refusal:
        read("$TTL 300\na A 192.0.2.256\nb A 192.0.2.1\nb CNAME c\nwww.other.test. A 192.0.2.1\n")
    starts = [
        "db:2: A data '192.0.2.256' is not valid",
        "db:4: b.example.test. already has A at db:3, and a CNAME must be alone",
        "db:5: www.other.test. is outside the zone",
        "db: example.test has no SOA record",
        "db: example.test has no NS record",
    ]
    assert all(problem.startswith(start) for problem, start in zip(refusal.value.problems, starts, strict=True))


def test_directives(read):
    Path("part").write_text("@ A 192.0.2.7\n$ORIGIN deeper\nx A 192.0.2.8\n")
    zone = read(
        f"{HEAD}$TTL 1h\na IN 5m A 192.0.2.1\n$INCLUDE part inner\n  AAAA ::1\nb A 192.0.2.2\n"
        '$ORIGIN sub\n$GENERATE 1-3/2 h${10,3,d} A 192.0.2.$\n$GENERATE 15-15 ${0,2,x} MX "10 m$"\n'
    )
    assert lines(zone) == [
        "a.example.test. 300 IN A 192.0.2.1",
        "a.example.test. 3600 IN AAAA ::1",
        "b.example.test. 3600 IN A 192.0.2.2",
        "inner.example.test. 3600 IN A 192.0.2.7",
        "x.deeper.inner.example.test. 3600 IN A 192.0.2.8",
        "0f.sub.example.test. 3600 IN MX 10 m15.sub.example.test.",
        "h011.sub.example.test. 3600 IN A 192.0.2.1",
        "h013.sub.example.test. 3600 IN A 192.0.2.3",
    ]


@pytest.mark.parametrize(
    ("first", "ttls"),
    [("", [0, 3600, 600, 3600, 9]), ("@ 100 NS ns1\n", [0, 0, 600, 600, 9]), ("$TTL 50\n", [0, 50, 600, 50, 9])],
    ids=["the SOA's minimum", "the last stated TTL", "$TTL"],
)
def test_a_record_with_no_ttl_gets_the_one_that_bind_gives_it(read, first, ttls):
    rest = "a 0 A 192.0.2.1\nb A 192.0.2.1\nc 600 A 192.0.2.1\nd A 192.0.2.1\n$TTL 9\ne A 192.0.2.1"
    zone = read(f"{first}@ IN SOA ns1 hostmaster ( 6 900 600 86400 3600 )\n@ NS ns1\n{rest}")
    assert [record.ttl for record in zone.records[2:]] == ttls


def test_an_include_cannot_loop_or_leave_the_project(read, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "private"
    outside.write_text("hunter2\n")
    Path("link").symlink_to(outside)
    with pytest.raises(ConfigError) as refusal:
        read(f"{HEAD}$INCLUDE db\n$INCLUDE {outside}\n$INCLUDE link\n$INCLUDE missing\n")
    causes = ("includes itself", "is outside the project", "is outside the project", "there is no zone file at missing")
    assert all(cause in problem for cause, problem in zip(causes, refusal.value.problems, strict=True))
    assert "hunter2" not in str(refusal.value)


def test_input_past_a_limit_is_refused_before_it_is_read(read):
    with refused("db:4: this takes the zone past 250,000 records"):
        read(f"{HEAD}$GENERATE 0-2000000000 h$ A 192.0.2.1")
    with refused("past 32 MiB"):
        read(b";" * (zone_file.MAX_BYTES + 1))


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (
            "a CNAME web.example.net",
            "db:4: web.example.net has no final dot, so it means web.example.net.example.test.",
        ),
        ("@ MX 10 mail.example.test", "db:4: mail.example.test has no final dot"),
        ("a.example.test A 192.0.2.1", "db:4: the name is a.example.test.example.test., with the origin twice"),
        ("a TXT v=spf1 -all", "db:4: the text is not quoted"),
        ("_dmarc TXT v=DMARC1; p=reject", "db:4: the text is not quoted, so it ends at `v=DMARC1;`"),
        ('a TXT "x" # comment', "db:4: the text is not quoted at `#`"),
        ("@ MX 10 192.0.2.1", "db:4: 192.0.2.1 is read as the name 192.0.2.1.example.test."),
        ("a CNAME https://example.com/", "db:4: https://example.com/ is read as the name"),
        ("IN A 192.0.2.1", "db:4: IN is in the first column"),
        ("a 60 A 192.0.2.1\na 90 A 192.0.2.2", "db:4: a.example.test. A has several TTLs and gets the lowest, 60"),
        ("lab NS ns.example.net.\nx.lab A 192.0.2.1", "db:5: x.lab.example.test. A is never served"),
    ],
)
def test_a_likely_slip_gets_a_warning(read, text, warning):
    (found,) = read(HEAD + text).check()
    assert found.startswith(warning)


def test_records_that_fit_no_answer_together_are_refused(read):
    with refused("db:4: the TXT records of a.example.test. have 90,390 bytes"):
        read(HEAD + "".join(f'a TXT "{letter * 30_000}"\n' for letter in "xyz")).check()


def test_a_relative_target_that_exists_gets_no_warning(read):
    assert read(f"{HEAD}a CNAME web.eu\nweb.eu A 192.0.2.1").check() == []


WORDS = '@ a * . .. \\ \\999 ( ) " "" ; $ $TTL $ORIGIN $GENERATE 1-2 ${ IN A MX TXT SOA SRV TYPE99 \\# 0 -1 ² é'.split()


@given(st.lists(st.sampled_from([*WORDS, "\n", "192.0.2.1"]), max_size=12))
def test_any_text_is_a_zone_or_a_clear_refusal(read, words):
    try:
        zone = read(HEAD + " ".join(words))
    except ConfigError as error:
        zone, problems = None, error.problems
    if zone is None:
        assert all(problem.startswith("db:") for problem in problems)
    else:
        lines = ("\\" * record.name.startswith("#") + str(record) for record in zone.records)
        assert read("\n".join(lines)).records == zone.records
