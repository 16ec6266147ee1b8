"""Who can reach what, before and after, over all the stacks of an app."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from constructs_lib import CoreDns, ServiceRef, Volume, Workload, Zone
from constructs_lib.routing.foreign import NGINX
from constructs_lib.routing.traefik import MIDDLEWARES
from gatehouse.review.exposure.values import Guard, Mount, Way
from gatehouse.review.model import Level
from gatehouse.review.output import as_json, markdown
from tests.review.plans import k8s, manifest, release, report
from tests.review.routes import ENGINES, LOGIN, OFFICE, PASSWORD, WEB, controller, reviewed_in_two_stacks

ADMIN = ServiceRef("admin", "apps", [80])
HASH = "$apr1$H6uskkkW$IgXLP6ewTrSuBkTrqE8wj/"


def zone(origin, *records):
    made = Zone(origin, nameservers=["ns.other.test."])
    for record in records:
        made.add(*record)
    return made


def mixed(side, one, two, engine="traefik"):
    """Many edits at once, each to names of its own."""
    public = controller(one, engine)
    private = controller(one, engine, "private", service_type="ClusterIP", keep_client_address=None)
    public.publish(WEB, host="shop.test")
    (private, public)[side].publish(ADMIN, host="shop.test", path="/admin")
    public.publish(WEB, host="wiki.test", allow=["0.0.0.0/0" if side else "10.1.0.0/16"])
    public.publish(WEB, host="staff.test", **({} if side else LOGIN))
    (public, private)[side].publish(WEB, host="closing.test")
    private.publish(WEB, host="inside.test", path=("/a", "/b")[side])

    corp, hosts = zone("corp.test", ("db", "A", "10.0.0.1")), [(f"h{n}", "A", "192.0.2.1") for n in range(9)]
    apex = [] if side else [("@", "A", "192.0.2.1"), ("@", "MX", "10 mail.other.test.")]
    zones = [zone("example.test", ("api.dev", "A", "192.0.2.2"), *hosts, *apex)]
    zones += [corp, zone("dev.example.test")] * side
    outer = CoreDns(one, "outer", namespace="dns", zones=zones, forward=["192.0.2.53"] * side)
    CoreDns(one, "inner", namespace="dns", zones=[zone("lab.test"), *[corp] * (1 - side)])
    public.expose(outer.service, port=31053)

    for name, stack, image in (("db", one, "pg"), ("queue", (one, two)[side], "mq")):
        volume = Volume(stack, f"{name}-data", name=f"{name}-v{side}", namespace="apps", size="1Gi")
        renamed = f"{name}{side}" if name == "db" else name
        Workload(stack, renamed, namespace="apps", image=f"{image}:1", volumes={"/data": volume})


def said(found):
    return [f"{each.level.name} {each.sentence}" for stack in found.stacks for each in stack.findings if each.about]


@pytest.fixture(scope="module", params=ENGINES)
def edited(request, tmp_path_factory):
    return reviewed_in_two_stacks(tmp_path_factory.mktemp("mixed"), lambda *arguments: mixed(*arguments, request.param))


def test_a_mixed_change_says_each_opening_once(edited):
    assert sorted(said(edited)) == [
        "BLOCKED apps/db1: /data moves from the volume apps/db-v0 to the new, empty volume apps/db-v1",
        "BLOCKED apps/queue: /data moves from the volume apps/queue-v0 to the new, empty volume apps/queue-v1",
        "CHECK corp.test: is now answered publicly at dns/outer, by a node port; the zone moves from dns/inner to "
        "dns/outer",
        "CHECK dev.example.test: is now answered publicly at dns/outer, by a node port; hides 1 record of "
        "example.test: api.dev.example.test A",
        "CHECK dns/outer: is now an open resolver, reached by a node port; Corefile adds .:1053 (errors, "
        "prometheus :9153, cache 30, loop, forward . 192.0.2.53); restarts 2 pods, starting new ones first",
        "CHECK example.test: no longer has a mail server: removes @ MX 10 mail.other.test. (cached for up to 300 s)",
        "CHECK example.test: no longer has an address: removes @ A 192.0.2.1 (cached for up to 300 s)",
        "CHECK shop.test/admin: now opens apps/admin to the public; published through the ingress public to "
        "apps/admin, with no TLS",
        f"CHECK staff.test: no longer needs {PASSWORD}",
        "CHECK wiki.test: now allows every IPv4 address, and not only 10.1.0.0/16",
    ]


def test_what_opens_comes_before_the_other_changes_of_its_level(edited):
    checks = [bool(each.about) for each in edited.stacks[0].findings if each.level is Level.CHECK]
    assert checks == sorted(checks, reverse=True)
    assert not all(checks)


def test_the_values_and_the_json_have_both_sides(edited):
    before, after = ({each.name: each for each in side.endpoints} for side in vars(edited.exposure).values())
    assert (before["corp.test"].ways, after["corp.test"].ways) == ((Way.CLUSTER,), (Way.NODE_PORT,))
    assert before["wiki.test/"].guards == (Guard("allow-list", "10.1.0.0/16", ("10.1.0.0/16",)),)
    assert after["wiki.test/"].guards == ()
    assert after["edge/public 31053/UDP"].backend == "dns/outer:53"
    assert (
        Mount(workload="apps/queue", path="/data", claim="apps/queue-v1", stack="two") in edited.exposure.after.mounts
    )
    exposure = json.loads(as_json.render(edited))["exposure"]
    (login,) = (each for each in exposure["changes"] if each["subject"] == "staff.test")
    assert (login["text"], login["after"]["guards"], login["after"]["public"]) == ("no longer needs a login", [], True)
    assert len(exposure["after"]["endpoints"]) == len(edited.exposure.after.endpoints)


def test_the_picture_shows_the_way_in_before_and_after(edited):
    page = re.sub(r"#(\d+);", lambda found: chr(int(found[1])), markdown.render(edited, "Review"))
    names = dict(re.findall(r'(n\d+)\["(.*)"\]', page))
    arrows = {
        (names[a], style, label, names[b]) for a, style, label, b in re.findall(r'(n\d+) (\S+)\|"(.*)"\| (n\d+)', page)
    }
    assert arrows >= {
        ("cluster only: private", "-.->", "before", "shop.test/admin"),
        ("node port: public", "==>", "now", "shop.test/admin"),
        ("node port: public", "-.->", "before: login", "staff.test"),
        ("cluster only: dns/inner", "-.->", "before", "zone corp.test"),
        ("/data of apps/queue", "==>", "now", "volume apps/queue-v1"),
    }


def test_a_controller_that_becomes_public_names_its_routes_in_one_line(tmp_path):
    def build(side, one, two):
        edge = controller(one, "traefik", service_type=("ClusterIP", "LoadBalancer")[side], keep_client_address=None)
        web = Workload(two, "web", namespace="apps", image="a:1", port=80)
        for number in range(20):
            edge.publish(web.service, host=f"h{number}.test")

    (line,) = reviewed_in_two_stacks(tmp_path, build).stacks[1].findings
    assert (line.level, line.sentence) == (Level.CHECK, "h0.test and 19 others: is now public, by a load balancer")
    assert len(line.details) == 20


def test_guards_and_routers_in_a_controllers_values_are_read(tmp_path):
    def build(side, one, _):
        middlewares = {
            "office": {"ipAllowList": {"sourceRange": ["10.0.0.0/8" if side else "10.1.0.0/16"]}},
            "users": {"basicAuth": {"users": [f"ada:{HASH}"]}},
            "both": {"chain": {"middlewares": ["office", *["users"] * (1 - side)]}},
        }
        dashboard = {"rule": "Host(`t.test`) && (PathPrefix(`/api`) || Path(`/ui`))", "service": "api@internal"}
        values = {
            "dynamic": {"http": {"middlewares": middlewares, "routers": {"dashboard": dashboard} if side else {}}}
        }
        controller(one, "traefik", values=values).publish(WEB, host="a.test", annotations={MIDDLEWARES: "both@file"})

    found = reviewed_in_two_stacks(tmp_path, build)
    assert said(found) == [
        "CHECK a.test: now allows 10.0.0.0/8, and not only 10.1.0.0/16; no longer needs a login",
        "CHECK t.test/api: is now public, by a node port",
        "CHECK t.test/ui (exact): is now public, by a node port",
    ]
    assert HASH not in as_json.render(found)


def test_a_route_that_gets_an_app_that_was_guarded_or_had_no_route_is_to_check(tmp_path):
    def build(side, one, _):
        public = controller(one, "traefik")
        public.publish(ADMIN, host="admin.test", **OFFICE)
        public.publish((WEB, ADMIN)[side], host="a.test")
        public.publish(ServiceRef(f"shop{side}", "apps", [80]), host="b.test")

    assert said(reviewed_in_two_stacks(tmp_path, build)) == [
        "CHECK a.test: now opens apps/admin to the public; service apps/web -> apps/admin",
        "CHECK b.test: now opens apps/shop1 to the public; service apps/shop0 -> apps/shop1",
    ]


def ingress(annotations=None, edge="nginx", **spec):
    path = {"path": "/", "backend": {"service": {"name": "web", "port": {"number": 80}}}}
    rules = {"ingressClassName": edge, "rules": [{"host": "a.test", "http": {"paths": [path]}}]}
    return k8s("Ingress", metadata={"annotations": annotations or {}}, spec={**rules, **spec})


def http_route(*filters, path="/"):
    rule = {"matches": [{"path": {"value": path}}], "filters": filters, "backendRefs": [{"name": "web"}]}
    return k8s("HTTPRoute", spec={"parentRefs": [{"name": "gate"}], "hostnames": ["a.test"], "rules": [rule]})


def service(annotations=None, **spec):
    return k8s("Service", metadata={"annotations": annotations or {}}, spec={"ports": [{"port": 22}], **spec})


def nginx(**config):
    return {"controller": {"config": config}}


BASIC = {f"{NGINX}auth-type": "basic", f"{NGINX}auth-secret": "users"}
LIST = {f"{NGINX}whitelist-source-range": "10.1.0.0/16"}
SSO = k8s("Middleware", "sso", spec={"forwardAuth": {"address": "http://sso/"}})
BY_SSO = {"type": "ExtensionRef", "extensionRef": {"kind": "Middleware", "name": "sso"}}
UNSEEN = "is now public, by a way in that the review cannot see"
OTHERS = {
    "login": ([manifest(ingress(BASIC), ingress())], "a.test: no longer needs a login"),
    "either": (
        [manifest(ingress(BASIC | LIST), ingress(BASIC | LIST | {f"{NGINX}satisfy": "any"}))],
        "a.test: now allows every address, and not only 10.1.0.0/16; no longer needs a login",
    ),
    "controller's list": (
        [
            manifest(ingress(), ingress()),
            release(nginx(**{"whitelist-source-range": "10.1.0.0/16"}), nginx(), chart="ingress-nginx"),
        ],
        "a.test: now allows every address, and not only 10.1.0.0/16",
    ),
    "middleware": (
        [
            manifest(*[ingress({MIDDLEWARES: "apps-sso@kubernetescrd"})] * 2),
            manifest(SSO, {**SSO, "spec": {"compress": {}}}),
        ],
        "a.test: no longer needs a login",
    ),
    "default backend": (
        [manifest(ingress(), ingress(defaultBackend={"service": {"name": "admin"}}))],
        f"*: {UNSEEN}",
    ),
    "filter": ([manifest(SSO, SSO), manifest(http_route(BY_SSO), http_route())], "a.test: no longer needs a login"),
    "wider path": ([manifest(http_route(path="/shop"), http_route())], f"a.test: {UNSEEN}"),
    "funnel": (
        [manifest(ingress(edge="tailscale"), ingress({"tailscale.com/funnel": "true"}, "tailscale"))],
        "a.test: is now public, by a load balancer",
    ),
    "tailnet": (
        [manifest(service(), service({"tailscale.com/expose": "true"}))],
        "apps/x: opens 22/TCP from the tailnet",
    ),
    "external IP": (
        [manifest(service(), service(externalIPs=["192.0.2.1"]))],
        "apps/x: opens 22/TCP by a load balancer",
    ),
}


@pytest.mark.parametrize("name", OTHERS)
def test_objects_that_we_did_not_write_are_read(name):
    entries, sentence = OTHERS[name]
    assert said(report(*entries))[0].startswith(f"CHECK {sentence}")


def test_a_host_whose_route_goes_is_compared_with_the_wildcard_that_takes_its_requests():
    wildcard = {**ingress(), "metadata": {"name": "wild", "namespace": "apps"}}
    wildcard["spec"]["rules"][0]["host"] = "*.test"
    found = report(manifest(wildcard, wildcard), manifest(ingress(BASIC), None))
    assert said(found)[0].startswith("CHECK a.test: no longer needs a login")


def test_a_coredns_on_the_official_chart_is_read_from_its_values():
    server = {"zones": [{"zone": "corp.test"}], "plugins": [{"name": "file", "parameters": "/etc/coredns/corp"}]}
    found = report(
        release({"servers": [server]}, {"servers": [server], "serviceType": "LoadBalancer"}, chart="coredns")
    )
    assert "CHECK corp.test: is now answered publicly at apps/x, by a load balancer" in said(found)


def test_a_volume_is_followed_to_a_workload_with_another_name_in_another_stack(tmp_path):
    def build(side, one, two):
        for name, images in (("db", ("pg:1", "pg:2")), ("cache", ("a:1", "b:1"))):
            stack = (one, two)[side]
            volume = Volume(stack, f"{name}-data", name=f"{name}-v{side}", namespace="apps", size="1Gi")
            Workload(stack, f"{name}{side}", namespace="apps", image=images[side], volumes={f"/{name}": volume})

    assert said(reviewed_in_two_stacks(tmp_path, build)) == [
        "BLOCKED apps/db1: /db moves from the volume apps/db-v0 to the new, empty volume apps/db-v1",
        "CHECK apps/cache1: if it replaces apps/cache0, /cache moves from the volume apps/cache-v0 to the new, empty "
        "volume apps/cache-v1",
    ]


def test_a_guard_that_is_added_or_narrowed_opens_nothing():
    narrower = {f"{NGINX}whitelist-source-range": "10.1.2.0/24"}
    found = report(manifest(ingress(LIST), ingress(BASIC | narrower)), manifest(http_route(), http_route(BY_SSO)))
    assert said(found) == []


def test_a_secret_stays_out_of_the_values_and_the_picture():
    secret = k8s("Secret", stringData={"path": "hook-7f3a91"})
    login = {f"{NGINX}auth-url": "https://ada:pa55w0rd@sso.test/?token=t0k3n"}
    found = report(
        manifest(secret, secret), manifest(None, http_route(path="/hook-7f3a91")), manifest(ingress(login), ingress())
    )
    assert not re.search("7f3a91|pa55w0rd|t0k3n", as_json.render(found) + markdown.render(found, "Review"))
    assert len(said(found)) == 2


def _paths(value, path=()):
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, member in members:
        yield (*path, key)
        yield from _paths(member, (*path, key))


_POD = {"containers": [{"ports": [{"containerPort": 53, "hostPort": 53}]}], "volumes": [{"configMap": {"name": "x"}}]}
_OBJECTS = json.dumps(
    [
        ingress(BASIC | LIST | {MIDDLEWARES: "a@file"}),
        http_route(BY_SSO),
        SSO,
        service(type="LoadBalancer", selector={"a": "b"}, externalIPs=["192.0.2.1"], loadBalancerSourceRanges=["::/1"]),
        k8s("Deployment", spec={"template": {"metadata": {"labels": {"a": "b"}}, "spec": _POD}}),
        k8s("ConfigMap", data={"Corefile": ". {\nforward . 192.0.2.1\nacl {\nblock\n}\n}"}),
        k8s("Gateway", "gate", spec={"listeners": [{"hostname": "a.test"}]}),
        k8s("IngressRoute", spec={"routes": [{"match": "Host(`a`)", "middlewares": [{"name": "sso"}]}], "tls": {}}),
    ]
)
_PLACES = [path for path in _paths(json.loads(_OBJECTS)) if len(path) > 2 and path[-2:] != ("metadata", "name")]


@given(st.sampled_from(_PLACES), st.sampled_from([None, True, 5, "(", "(known at apply)", [], [[]], {}, {"a": []}]))
def test_any_value_in_any_field_is_reviewed(place, value):
    holder = objects = json.loads(_OBJECTS)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    found = report(*map(manifest, json.loads(_OBJECTS), objects))
    assert markdown.render(found, "Review")
    assert json.loads(as_json.render(found))["exposure"]["before"]["endpoints"]
