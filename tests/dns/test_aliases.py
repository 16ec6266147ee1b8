"""A CNAME at a host that a controller publishes."""

import pytest

from constructs_lib import CoreDns, IngressController, ServiceRef, Zone
from gatehouse.review.judge import judge
from tests.review.plans import lines_of, two_synths
from tests.support.project import example_zone, refused, released

WEB = ServiceRef("web", "apps", [80])


def edge(records, hosts=("www",), addresses=("192.0.2.1",)):
    def build(stack):
        zone, other = example_zone(), Zone("other.test", nameservers=["ns1.example.test."])
        other.add("back", "CNAME", "example.test.")
        for record in records:
            zone.add(*record.split())
        dns = CoreDns(stack, "dns", namespace="dns", zones=[zone, other])
        public = IngressController(stack, "public", namespace="in", addresses=addresses, dns=dns)
        for host in hosts:
            public.publish(WEB, host=f"{host}.example.test".removeprefix("@."))

    return build


@pytest.mark.parametrize(
    ("records", "hosts"),
    [
        (["www CNAME @", "@ A 192.0.2.1"], ["www"]),
        (["www CNAME @"], ["www", "@"]),
        (["www CNAME Hop", "hop CNAME @"], ["@", "www", "hop"]),
        (["www CNAME back.other.test."], ["www", "@"]),
        (["www CNAME a.b.apps.example.test."], ["www", "*.apps"]),
    ],
)
def test_one_that_ends_at_the_controller_is_kept_and_gets_no_address(project, records, hosts):
    text = released(project.synth_stack(edge(records, hosts)), "release_dns_dns")["ConfigMap/dns"]["data"]
    kinds = [line.split()[3] for line in text["example.test.zone"].splitlines() if line.startswith("www.")]
    assert (kinds, project.warnings) == (["CNAME"], [])


@pytest.mark.parametrize(
    ("records", "outcome"),
    [
        (["www CNAME @", "@ A 192.0.2.9"], "CNAME example.test., which ends at 192.0.2.9"),
        (["www CNAME @", "@ A 192.0.2.1", "@ A 192.0.2.9"], "ends at 192.0.2.1, 192.0.2.9"),
        (["www CNAME @", "@ A 192.0.2.1", "@ AAAA 2001:db8::9"], "ends at 192.0.2.1, 2001:db8::9"),
        (["www CNAME @"], "ends at example.test. with no address"),
        (["www CNAME b", "* A 192.0.2.1", "a.b A 192.0.2.1"], "ends at b.example.test. with no address"),
        (["www CNAME cdn.example.org."], "ends at cdn.example.org., for which this server has no records"),
        (["www CNAME a.sub", "sub NS ns1", "a.sub A 192.0.2.1"], "for which this server has no records"),
        (["www CNAME a", "a CNAME www"], "leads in a circle"),
        (["www CNAME h0", *(f"h{n} CNAME h{n + 1}" for n in range(8)), "h8 A 192.0.2.1"], "more than 8 CNAMEs"),
    ],
)
def test_one_that_ends_anywhere_else_is_refused(project, records, outcome):
    with refused("points www.example.test. at 192.0.2.1, but test_aliases.py:", outcome, "or pass record=False"):
        project.synth_stack(edge(records))


def test_one_that_reaches_a_single_family_of_addresses_gets_a_warning(project):
    project.synth_stack(edge(["www CNAME @", "@ A 192.0.2.1"], addresses=["192.0.2.1", "2001:db8::1"]))
    assert any("does not lead to 2001:db8::1; add that to example.test." in each for each in project.warnings)


def test_the_review_of_publishing_it_has_the_route_and_no_record(tmp_path):
    stack = two_synths(tmp_path, edge(["www CNAME @"], ["@"]), edge(["www CNAME @"], ["@", "www"]))
    said = "\n".join(lines_of(judge([stack], "code")))
    assert "www.example.test: newly public" in said
    assert "dns/dns" not in said
    assert "192.0.2.1" not in said
