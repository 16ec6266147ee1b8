"""Subnet routers and private ingresses, at synth and in a review."""

import json
import re

import pytest
from cdktf import TerraformVariable

from constructs_lib import (
    CoreDns,
    Derp,
    Headscale,
    HeadscalePolicy,
    IngressController,
    ServiceRef,
    SubnetRouter,
)
from gatehouse.review.exposure.values import Way
from gatehouse.review.judge import judge
from tests.review.plans import lines_of, two_synths
from tests.support.project import example_zone, refused, released

WIKI = ServiceRef("wiki", "apps", [80])
ADDRESS, TAG = "10.96.0.80", "tag:office-router"


def _vpn(stack, *, host="vpn.example.test", **arguments):
    zone = example_zone(**{"shop": "192.0.2.7", "eu.docs": "192.0.2.8"})
    dns = CoreDns(stack, "dns", namespace="dns", zones=[zone])
    public = IngressController(stack, "public", namespace="edge", addresses=["192.0.2.1"], dns=dns)
    public.publish(WIKI, host="blog.example.test")
    names = {"namespace": "hs", "host": host, "base_domain": "ts.example.test"}
    return Headscale(stack, "vpn", **names, ingress=public, tls="tls", derp=Derp(embedded=True, urls=[]), **arguments)


def _router(stack, vpn=None, **arguments):
    return SubnetRouter(stack, "office", **{"namespace": "hs", "server": vpn or _vpn(stack), **arguments})


def _private(stack, *hosts, server=None, **arguments):
    inside = _vpn(stack, **server or {}).private_ingress("private", namespace="in", **{"address": ADDRESS, **arguments})
    for host in hosts:
        inside.publish(WIKI, host=host)
    return inside


def _file(stack, name):
    """One of the server's files, from whichever of its ConfigMaps has it."""
    maps = (item for key, item in released(stack, "release_hs_vpn").items() if key.startswith("ConfigMap/"))
    return json.loads(next(item["data"][name] for item in maps if name in item["data"]))


def test_with_no_policy_its_routes_are_approved_and_everything_stays_allowed(project):
    stack = project.synth_stack(lambda stack: _router(stack, routes=["10.0.0.0/24", "FD00::1"], exit_node=True))
    policy, tag = _file(stack, "policy.json"), [project.built.tag]
    assert policy["autoApprovers"] == {"routes": {"10.0.0.0/24": tag, "fd00::1/128": tag}, "exitNode": tag}
    assert not {"acls", "grants"} & policy.keys()


def test_the_users_policy_keeps_its_rules_and_needs_no_entry_for_the_router(project):
    given = HeadscalePolicy(acls=[], auto_approvers={"routes": {"10.0.0.0/24": ["ann@"]}})
    stack = project.synth_stack(lambda stack: _router(stack, _vpn(stack, policy=given), routes=["10.0.0.0/24"]))
    policy = _file(stack, "policy.json")
    assert (policy["acls"], policy["tagOwners"]) == ([], {"tag:office-router": []})
    assert policy["autoApprovers"] == {"routes": {"10.0.0.0/24": ["ann@", "tag:office-router"]}}


@pytest.mark.parametrize("rule", [{"dst": ["10.0.0.0/24"], "via": [TAG]}, {"dst": [TAG]}])
def test_a_rule_can_name_a_routers_tag_in_the_way_that_the_error_says(project, rule):
    grants = [{"src": ["ann@"], "ip": ["*"], **rule}]
    for others in ({}, {"tag:offices-router": []}):
        with refused("the tag of a subnet router, give it no owners: tag_owners={'tag:office-router': []}"):
            HeadscalePolicy(grants=grants, tag_owners=others)
    given = HeadscalePolicy(grants=grants, tag_owners={TAG: []})
    stack = project.synth_stack(lambda stack: _router(stack, _vpn(stack, policy=given), routes=["10.0.0.0/24"]))
    policy = _file(stack, "policy.json")
    assert (policy["grants"], policy["tagOwners"]) == (grants, {project.built.tag: []})


def test_a_server_on_another_port_gets_a_service_with_that_port_for_its_relay(project):
    stack = project.synth_stack(lambda stack: _router(stack, _vpn(stack, host="vpn.example.test:8443"), exit_node=True))
    services = stack["resource"]["kubernetes_service_v1"]
    relay, public = (services[f"service_edge_{name}"]["spec"] for name in ("office-relay", "public"))
    assert (relay["type"], relay["selector"]) == ("ClusterIP", public["selector"])
    assert [(port["port"], port["target_port"]) for port in relay["port"]] == [(8443, "https")]


@pytest.mark.parametrize("aliases", [[{"ip": "10.0.0.9", "hostnames": ["x.test"]}], None])
def test_pod_spec_adds_to_the_way_to_the_relay_and_to_the_flags_that_name_the_server(project, aliases):
    flags = {"name": "TS_EXTRA_ARGS", "value": "--shields-up"}
    pod_spec = {"hostAliases": aliases, "containers": [{"env": [flags]}]}
    stack = project.synth_stack(lambda stack: _router(stack, exit_node=True, pod_spec=pod_spec))
    values = stack["resource"]["helm_release"]["release_hs_office"]["values"][0]
    assert re.findall(r"hostnames\W+([\w.]+)", values) == ["vpn.example.test", *["x.test"] * bool(aliases)]
    assert re.search("--shields-up --reset --login-server=http://.* --advertise-exit-node", values)


def test_pod_spec_cannot_replace_them_with_what_synth_cannot_read(project):
    def late_aliases(stack):
        _router(stack, exit_node=True, pod_spec={"hostAliases": TerraformVariable(stack, "late").list_value})

    with refused("hostAliases is a CDKTF token, which would replace Gatehouse's"):
        project.synth_stack(late_aliases)
    flags = {"name": "TS_EXTRA_ARGS", "valueFrom": {"configMapKeyRef": {"name": "a", "key": "b"}}}
    with refused("would drop Gatehouse's flags"):
        project.synth_stack(lambda stack: _router(stack, exit_node=True, pod_spec={"containers": [{"env": [flags]}]}))


def test_every_mistake_of_a_router_is_listed_with_its_fix(project):
    def build(stack):
        late = TerraformVariable(stack, "late", type="string").string_value
        routes = ["10.0.0.1/24", "0.0.0.0/0", "100.64.0.0/24", "127.0.0.1", "wiki", late]
        _router(stack, namespace="apps", routes=routes, replicas=0)

    with refused(
        "write '10.0.0.0/24'",
        "exit_node=True",
        "the tailnet's own range",
        "'127.0.0.1', which no router can lead to",
        "'wiki'; write an IP address",
        "only Terraform knows",
        "replicas is 0",
        "namespaces=['apps', ...]",
    ):
        project.synth_stack(build)
    with refused("edge/office: leads nowhere"):
        project.synth_stack(_router)


@pytest.mark.parametrize(
    ("settings", "split"),
    [
        ({}, ["a.corp.example.test", "wiki.example.test"]),
        ({"domains": ["Corp.example.test"]}, ["corp.example.test", "wiki.example.test"]),
        ({"server": {"nameservers": ["192.0.2.53"]}}, []),
    ],
)
def test_only_names_that_a_machine_would_not_ask_tailscale_for_get_a_split_entry(project, settings, split):
    hosts = ("wiki.example.test", "a.corp.example.test", "b.ts.example.test")
    stack = project.synth_stack(lambda stack: _private(stack, *hosts, **settings))
    assert _file(stack, "config.json")["dns"].get("nameservers", {}).get("split", {}) == {name: [] for name in split}
    assert _file(stack, "policy.json")["autoApprovers"] == {"routes": {f"{ADDRESS}/32": ["tag:private-router"]}}
    assert "wiki.example.test" not in json.dumps(stack["resource"]["helm_release"]["release_dns_dns"])


@pytest.mark.parametrize(
    ("host", "settings", "words"),
    [
        ("shop.example.test", {}, "shop.example.test is private, but the public zone example.test"),
        ("blog.example.test", {}, "blog.example.test is private, but edge/public publishes it"),
        ("docs.example.test", {}, "docs.example.test would hide eu.docs.example.test from every machine"),
        ("wiki.example.test", {"domains": ["example.test"]}, "which would hide vpn.example.test"),
        ("*.dev.example.test", {}, "a tailnet has no wildcard records"),
        ("a.test", {"server": {"extra_records": {"a.test": "10.0.0.1"}}}, "in the server's extra_records too"),
        ("a.test", {"address": "10.96.0.0/24", "routers": 0}, "give one free address"),
    ],
)
def test_a_private_name_that_clashes_with_a_public_one_is_refused(project, host, settings, words):
    with refused(words):
        project.synth_stack(lambda stack: _private(stack, host, **settings))


def _review(tmp_path, before, after):
    return judge([two_synths(tmp_path, before, after)], "code")


def test_the_review_says_what_the_tailnet_gains_and_loses(tmp_path):
    report = _review(
        tmp_path,
        lambda stack: _router(stack, routes=["10.0.0.0/16", "192.0.2.9"]),
        lambda stack: _router(stack, routes=["10.0.1.0/24", "172.16.0.0/12"], exit_node=True),
    )
    assert [line for line in lines_of(report) if "hs/office" in line] == [
        "CHECK hs/office: machines on the tailnet that the policy allows can now reach every address of "
        "172.16.0.0/12 (1,048,576)",
        "CHECK hs/office: no longer leads the tailnet to 10.0.0.0/16, apart from 10.0.1.0/24",
        "CHECK hs/office: no longer leads the tailnet to 192.0.2.9",
        "CHECK hs/office: is now an exit node: machines that the policy allows can reach the internet from the "
        "cluster's address; restarts 2 pods, one at a time",
        "hs/office: adds the route 10.0.1.0/24, which it led to already",
    ]


def test_a_private_host_is_on_the_tailnet_and_not_public_and_restarts_nothing_under_a_private_domain(tmp_path):
    hosts, settings = ("a.corp.example.test", "b.corp.example.test"), {"domains": ["corp.example.test"]}
    report = _review(
        tmp_path, lambda stack: _private(stack, hosts[0], **settings), lambda stack: _private(stack, *hosts, **settings)
    )
    private = [each for each in report.exposure.after.endpoints if each.host in hosts]
    assert [(each.ways, each.public) for each in private] == [((Way.TAILNET,), False)] * 2
    text = "\n".join(lines_of(report))
    assert "b.corp.example.test: is now reached from the tailnet through private" in text
    assert "restart" not in text


@pytest.mark.parametrize(
    ("rule", "warns"),
    [
        ({"dst": ["10.96.0.8", "autogroup:internet"]}, True),
        ({"dst": [ADDRESS], "via": ["tag:other"]}, True),
        ({"dst": ["10.96.0.0/24"]}, False),
        ({"dst": ["*"]}, False),
    ],
)
def test_synth_warns_of_a_private_ingress_that_the_policy_lets_nobody_reach(project, rule, warns):
    policy = HeadscalePolicy(grants=[{"src": ["ann@"], "ip": ["*"], **rule}], tag_owners={"tag:other": []})
    project.synth_stack(lambda stack: _private(stack, server={"policy": policy}))
    assert (
        any(f"lets nobody reach its address; add a rule whose dst is {ADDRESS}" in w for w in project.warnings) == warns
    )


def test_the_review_names_who_loses_an_address_that_moves_away_from_the_policy(tmp_path):
    grants = [
        {"src": src, "dst": [dst], "ip": ["*"]} for src, dst in ((["ann@"], ADDRESS), (["*", "bob@"], "10.0.0.1"))
    ]

    def build(address, *routes):
        def declare(stack):
            vpn = _vpn(stack, policy=HeadscalePolicy(grants=grants))
            vpn.private_ingress("private", namespace="in", address=address)
            _router(stack, vpn, routes=routes, exit_node=True)

        return declare

    said = [
        line.partition("; restarts")[0]
        for line in lines_of(_review(tmp_path, build(ADDRESS), build("10.96.0.90", "10.0.0.0/30")))
    ]
    assert [line for line in said if line.startswith(("CHECK hs/private-router", "CHECK hs/office"))] == [
        "CHECK hs/office: machines on the tailnet that the policy allows can now reach every address of "
        "10.0.0.0/30 (4); it allows everyone",
        "CHECK hs/private-router: now leads the tailnet to 10.96.0.90 (Service in/private), but the policy lets nobody "
        "reach that",
        f"CHECK hs/private-router: no longer leads the tailnet to {ADDRESS} (Service in/private); the policy let "
        "ann@ reach it",
    ]


def test_a_removed_router_leaves_no_machine_that_reaches_anything_and_no_route(tmp_path):
    said = lines_of(_review(tmp_path, lambda stack: _router(stack, routes=["10.0.0.0/24"]), _vpn))
    assert [line for line in said if "headscale user" in line or "loses approval" in line] == [
        "headscale user office-router: its key is expired; its router's machines stay in headscale's list, offline",
        f"hs/vpn: on the tailnet, {TAG} loses approval of routes within 10.0.0.0/24, and the attribute "
        "disable-captive-portal-detection",
    ]
