import pytest

from constructs_lib import CoreDns, IngressController, OverlayZone, ReverseZone, ServiceRef, Zone
from tests.support.coredns import serving, verified
from tests.support.live import answers
from tests.support.project import example_zone, refused

WEB = ServiceRef("web", "apps", [80])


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


def controller(stack, name, dns, hosts, **settings):
    edge = IngressController(stack, name, namespace=name, dns=dns, **settings)
    for host in hosts.split():
        edge.publish(WEB, host=f"{host}.example.test")
    return edge


def test_published_hosts_show_through_an_overlay_and_reach_a_reverse_zone(project):
    def build(stack):
        zone = example_zone()
        zone.add("www", "CNAME", "both")
        view = OverlayZone(middle := OverlayZone(zone))
        middle.add("own", "A", "10.0.0.2")
        view.add("shop", "TXT", "private")
        reverse = [ReverseZone(network, [view]) for network in ("192.0.2.0/24", "10.0.0.0/8")]
        private = CoreDns(stack, "private", namespace="dns", zones=[view, *reverse])
        public = CoreDns(stack, "dns", namespace="dns", zones=[zone, ReverseZone("192.0.2.0/24", [zone])])
        controller(stack, "outer", public, "shop own both www *.apps", addresses=["192.0.2.1", "2001:db8::1"])
        controller(stack, "inner", private, "both wiki", addresses=["10.0.0.1"])

    def pointers(port, name):
        return [each.removesuffix(".example.test.") for each in answers(port, f"{name}.in-addr.arpa", "PTR")]

    stack = project.synth_stack(build)
    assert project.warnings == []
    with serving(stack, project.folder, "private") as port:
        found = {
            host: [each for kind in ("A", "AAAA") for each in answers(port, f"{host}.example.test", kind)]
            for host in ("shop", "x.apps", "own", "both")
        }
        outer = ["192.0.2.1", "2001:db8::1"]
        assert found == {"shop": outer, "x.apps": outer, "own": ["10.0.0.2"], "both": ["10.0.0.1"]}
        assert answers(port, "www.example.test") == ["10.0.0.1", "both.example.test."]
        assert (pointers(port, "1.2.0.192"), pointers(port, "1.0.0.10")) == (["shop"], ["both", "wiki"])
        assert [each.differences for each in verified(project, port, "private").values()] == [[], [], []]
    with serving(stack, project.folder) as port:
        assert pointers(port, "1.2.0.192") == ["both", "own", "shop"]
        assert answers(port, "wiki.example.test") == []


def test_an_overlay_follows_a_load_balancer_and_warns_of_a_host_that_it_cannot_take(project):
    def build(stack):
        view = OverlayZone(zone := example_zone())
        view.add("named", "TXT", "private")
        first, second = (CoreDns(stack, name, namespace="dns", zones=[zone]) for name in ("first", "second"))
        balanced = controller(stack, "balanced", first, "shop twice", service_type="LoadBalancer")
        controller(stack, "fixed", second, "twice named", addresses=["lb.example.net"])
        # The controller must not wait for the address of a server that waits for it.
        balanced.expose(CoreDns(stack, "private", namespace="dns", zones=[view]).service, port=53)

    stack = project.synth_stack(build)
    text = stack["resource"]["helm_release"]["release_dns_private"]["values"][0]
    assert ("shop.example.test." in text, "twice" in text, "lb.example.net" in text) == (True, False, False)
    assert "precondition" in stack["resource"]["helm_release"]["release_dns_private"]["lifecycle"]
    for words in ("twice.example.test. does not show through", "named.example.test. does not show through"):
        assert any(words in warning for warning in project.warnings)
    assert "_dns_private" not in str(stack["resource"]["helm_release"]["release_balanced_balanced"])
