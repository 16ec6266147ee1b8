import pytest
from hypothesis import given
from hypothesis import strategies as st

from constructs_lib import CoreDns, Record, Zone
from tests.support.project import example_zone, refused


def test_nameservers_make_a_zone_whole():
    zone = Zone("Example.Test.", nameservers=["ns1", "ns.example.net."], ttl=60)
    zone.add("bücher", "mx", "10 Mail", ttl=5)
    assert zone.records == (
        Record("example.test.", "SOA", "ns1.example.test. hostmaster.example.test. 1 7200 3600 1209600 60", 60),
        Record("example.test.", "NS", "ns.example.net.", 60),
        Record("example.test.", "NS", "ns1.example.test.", 60),
        Record("xn--bcher-kva.example.test.", "MX", "10 mail.example.test.", 5),
    )


def test_long_text_is_split_into_strings_that_join_to_it():
    zone = example_zone()
    zone.add("key", "TXT", 'a "b"; é' * 100)
    (data,) = (data for record, _, data in zone.parsed_records() if record.type == "TXT")
    assert [len(string) for string in data.strings] == [255, 255, 255, 135]
    assert b"".join(data.strings).decode() == 'a "b"; é' * 100


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a", "A", "2001:db8::1"), "write it like 192.0.2.1"),
        (("a", "A", "192.0.2.1\nb A 192.0.2.2"), "has a ';' or a second line"),
        (("a", "A", ["192.0.2.1"]), "one call per record"),
        (("a", "A", "192.0.2.1", -1), "ttl is -1"),
        (("a b", "A", "192.0.2.1"), "is not a name"),
        (("ns1", "CNAME", "b"), "a CNAME must be alone"),
        (("a", "ANY", "b"), "is a kind of query"),
        (("a", "TXT", "x" * 70_000), "an answer holds 65,000"),
    ],
)
def test_a_bad_record_names_its_call_and_leaves_the_zone_as_it_was(arguments, message):
    zone = example_zone()
    with refused("test_zone.py:", message):
        zone.add(*arguments)
    assert zone.records == example_zone().records


@pytest.mark.parametrize("origin", ["", "a b.test", "example.test {", None])
def test_an_origin_that_is_not_a_domain_is_refused(origin):
    with refused("the origin must be a domain"):
        Zone(origin)


def test_a_zone_with_no_soa_or_ns_stops_at_synth(project):
    with refused("edge/dns: zone a.test: a.test has no SOA", "edge/dns: zone b.test: b.test has no NS"):
        project.synth_stack(
            lambda stack: CoreDns(stack, "dns", namespace="dns", zones=[Zone("a.test"), Zone("b.test")])
        )


RECORDS = [("a", "A", "192.0.2.1"), ("A", "A", "192.0.2.2"), ("a", "TXT", "x"), ("b", "CNAME", "a"), ("*", "MX", "1 a")]


def _zone(records):
    zone = example_zone()
    for record in records:
        zone.add(*record)
    return zone


@given(st.permutations(RECORDS))
def test_the_order_of_records_makes_no_difference(records):
    assert _zone(records).records == _zone(RECORDS).records


def test_reordering_records_and_zones_synthesizes_the_same(project):
    def synth(step):
        zones = [_zone(RECORDS[::step]), Zone("other.test", nameservers=["ns"])][::step]
        return project.synth_stack(lambda stack: CoreDns(stack, "dns", namespace="dns", zones=zones))

    assert synth(1) == synth(-1)
