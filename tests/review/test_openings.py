"""Edits that look everyday, each beside the everyday edit that it resembles."""

import re

import pytest

from constructs_lib import CoreDns, ServiceRef, Split, Volume, Workload
from gatehouse.review.output import as_json, markdown, text
from tests.review.routes import WEB, controller, reviewed_in_two_stacks
from tests.review.test_exposure import zone

HOSTS = [(f"h{number}", "A", "192.0.2.1") for number in range(9)]


def edits(side, one, two):
    def app(name, image, **more):
        return Workload(one, name, namespace="apps", image=f"registry.test:5000/{image}", port=8080, **more).service

    rule = f'Host(`raw.test`) && Header(`X-Pass`,`hunter{side}`) && Query("t", "hunter{side}")'
    raw = {"dynamic": {"http": {"routers": {"raw": {"rule": rule, "service": "api@internal"}}}}}
    public = controller(one, "traefik", values=raw)
    private = controller(one, "traefik", "private", service_type="ClusterIP", keep_client_address=None)
    shop, tool, queue = app("shop", "shop:1"), app("tool", "tool:1"), app("queue", "queue:1")
    public.publish((shop, tool)[side], host="swap.test")
    public.publish(Split([(shop, 1), (queue, 1)]) if side else shop, host="split.test")
    public.publish(app("other", "other:1") if side else shop, host="new.test")
    public.publish(Split([(shop, 9), (app("canary", "shop:2"), 1)]) if side else shop, host="canary.test")
    public.publish(ServiceRef("api", "apps", [80, 9090]), host="port.test", service_port=(80, 9090)[side])
    private.publish((shop, tool)[side], host="inside.test")
    for edge, host, rewrites in (
        (public, "wider.test", ("/public/$1", "/$1")),
        (public, "narrower.test", ("/$1", "/public/$1")),
        (private, "staff.test", ("/public/$1", "/$1")),
    ):
        edge.publish(WEB, host=host, path=re.compile("/(.*)"), rewrite=rewrites[side])

    inside = zone("corp.test", *HOSTS, ("vault", "CNAME", "vault.other.test."))
    apex = [("@", "MX", ("10 mail.other.test.", "0 .")[side]), ("@", "AAAA", "2001:db8::1")]
    outside = [
        inside if side else zone("corp.test", *HOSTS),
        zone("leak.test", *[("db", "A", "10.0.0.6"), ("www", "A", "192.0.2.6")] * side),
        zone("apex.test", *HOSTS, *apex, *[("@", "A", "192.0.2.1")] * (1 - side)),
    ]
    CoreDns(one, "outer", namespace="dns", zones=outside, service_type="LoadBalancer")
    moving = [zone("moves.test", *HOSTS), zone("shrinks.test", *HOSTS * (1 - side))]
    CoreDns(one, "inner", namespace="dns", zones=[inside, *[*moving, zone("goes.test")] * (1 - side)])
    CoreDns(two, "far", namespace="dns", zones=[zone("far.test"), *moving * side])

    for name, keeps in (("db", False), ("mq", True)):
        volume = Volume(one, f"{name}-data", name=name, namespace="apps", size="1Gi")
        app(f"{name}{side}", f"{name}:1", volumes={"/data": volume} if keeps or not side else {})


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return reviewed_in_two_stacks(tmp_path_factory.mktemp("openings"), edits)


def lines(report):
    return [f"{each.level.name} {each.sentence}" for stack in report.stacks for each in stack.findings]


@pytest.mark.parametrize(
    "start",
    [
        "CHECK swap.test: now opens apps/tool to the public",
        "CHECK split.test: now opens apps/queue to the public",
        "CHECK new.test: now opens apps/other to the public",
        "CHECK port.test: now opens port 9090 of apps/api to the public",
        "ROUTINE canary.test: ",
        "ROUTINE inside.test: ",
        "CHECK wider.test/(.*) (a regular expression): the public can now ask the app for /*",
        "ROUTINE narrower.test/",
        "ROUTINE staff.test/",
        "CHECK corp.test: now answers 1 private record publicly at dns/outer: vault.corp.test CNAME",
        "CHECK leak.test: now answers 1 private record publicly at dns/outer: db.leak.test A 10.0.0.6",
        "CHECK apex.test: no longer has an IPv4 address",
        "CHECK apex.test: no longer has a mail server",
        "CHECK moves.test: the zone moves from dns/inner to dns/far in another stack",
    ],
)
def test_each_edit_has_its_level(report, start):
    assert any(line.startswith(start) for line in lines(report)), "\n".join(lines(report))


def test_only_what_loses_data_is_blocked(report):
    assert sorted(line.partition(" (set")[0] for line in report.blocked) == [
        "one: apps/db1: /data moves from the volume apps/db to no volume, and starts empty",
        "one: shrinks.test: 9 of 11 records are removed",
        "one: zone goes.test (2 records) is removed from dns/inner",
    ]


def test_the_value_in_a_raw_rule_is_hidden(report):
    for output in (text.render(report, full=True), markdown.render(report, "Review"), as_json.render(report)):
        assert "X-Pass" in output
        assert "hunter" not in output
