import pytest

from constructs_lib import CoreDns, OverlayZone, ReverseZone, Zone
from tests.support.live import answers
from tests.support.project import example_zone, refused


def lines(zone, *kinds):
    return [f"{record.name} {record.type} {record.value}" for record in zone.records if record.type in kinds]


def test_an_overlay_hides_by_name_and_type_and_follows_its_base():
    public = example_zone(www="192.0.2.1", mail="192.0.2.25")
    private = OverlayZone(public)
    for name, kind, value in (("www", "A", "10.0.0.1"), ("docs", "A", "10.0.0.2"), ("mail", "CNAME", "www")):
        private.add(name, kind, value)
    for name, kind, value in (("www", "AAAA", "2001:db8::1"), ("www", "TXT", "later"), ("docs", "CNAME", "www")):
        public.add(name, kind, value)
    assert lines(private, "A", "AAAA", "CNAME", "TXT") == [
        "docs.example.test. A 10.0.0.2",
        "mail.example.test. CNAME www.example.test.",
        "ns1.example.test. A 192.0.2.53",
        "www.example.test. A 10.0.0.1",
        'www.example.test. TXT "later"',
    ]
    assert not any("10.0.0." in line for line in lines(public, "A"))


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        (
            "192.0.2.0/24",
            ["53.2.0.192.in-addr.arpa. PTR ns1", "200.2.0.192.in-addr.arpa. PTR a", "200.2.0.192.in-addr.arpa. PTR b"],
        ),
        ("192.0.2.0/26", ["53.0/26.2.0.192.in-addr.arpa. PTR ns1"]),
        ("10.0.0.0/8", ["1.0.0.10.in-addr.arpa. PTR inside"]),
        ("2001:db8::/32", ["1." + "0." * 23 + "8.b.d.0.1.0.0.2.ip6.arpa. PTR a"]),
    ],
)
def test_a_reverse_zone_has_each_address_of_its_network(network, expected):
    forward = example_zone(a="192.0.2.200", b="192.0.2.200", inside="10.0.0.1", **{"*": "192.0.2.9"})
    reverse = ReverseZone(network, [forward])
    forward.add("a", "AAAA", "2001:db8::1")
    assert sorted(lines(reverse, "PTR")) == sorted(f"{line}.example.test." for line in expected)
    assert lines(reverse, "NS") == [f"{reverse.origin}. NS ns1.example.test."]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"network": "192.0.2.1/24"}, "not a network"),
        ({"network": "192.0.0.0/22"}, "one for each /24"),
        ({"zones": []}, "list the Zone objects"),
        ({"nameservers": ["ns1"]}, "end it with a dot"),
    ],
)
def test_a_reverse_zone_refuses(arguments, message):
    with refused(message):
        ReverseZone(**{"network": "192.0.2.0/24", "zones": [Zone("a.test")], **arguments})


def test_the_two_sides_get_their_own_answers_forwards_and_backwards(live, project, namespace):
    def build(stack):
        public = example_zone(www="192.0.2.1", shop="192.0.2.1")
        private = OverlayZone(public)
        private.add("www", "A", "10.0.0.1")
        reverse = ReverseZone("192.0.2.0/24", [public])
        reverse.add("1", "PTR", "www.example.test.")
        CoreDns(stack, "public", namespace=namespace, zones=[public, reverse], replicas=1)
        CoreDns(
            stack, "private", namespace=namespace, zones=[private, ReverseZone("10.0.0.0/8", [private])], replicas=1
        )

    project.deploy(build, live.cluster)
    public, private = live.port(namespace, "public"), live.port(namespace, "private")
    assert [answers(port, "www.example.test") for port in (public, private)] == [["192.0.2.1"], ["10.0.0.1"]]
    assert answers(private, "shop.example.test") == ["192.0.2.1"]
    assert (
        answers(public, "1.2.0.192.in-addr.arpa", "PTR")
        == answers(private, "1.0.0.10.in-addr.arpa", "PTR")
        == ["www.example.test."]
    )
