"""Makes random edits to a deployed edge, and asks the real Traefik and CoreDNS what each one has opened.

Every host, zone and port is edited by itself, so one deploy tries many edits. GATEHOUSE_EXPOSURE_ROUNDS asks for more
deploys, and GATEHOUSE_EXPOSURE_SEED for other edits.
"""

import json
import os
import random
import re
import shutil
from dataclasses import dataclass

import dns.message
import dns.query
import pytest
from cdktf import TerraformResource

from constructs_lib import BasicAuth, CoreDns, IngressController, SecretRef, ServiceRef, Volume, Workload, Zone
from constructs_lib.routing.traefik import MIDDLEWARES
from gatehouse.cluster import NODE_IP
from gatehouse.review.judge import judge
from gatehouse.review.model import Level
from gatehouse.review.sources.code import compared
from gatehouse.review.sources.plan import read_plan
from tests.support.apps import htpasswd, start_apps
from tests.support.live import IDLE, eventually
from tests.support.outside import Outside, request
from tests.support.project import Project

ROUNDS = int(os.environ.get("GATEHOUSE_EXPOSURE_ROUNDS", "1"))
SEED = int(os.environ.get("GATEHOUSE_EXPOSURE_SEED", "0"))

HOME, APPS = "exposure", "exposure-apps"
OFFICE, STRANGER = "203.0.113.65", "198.51.100.65"
HTTP_PORT, DNS_PORT = 31480, 31453
HOSTS = [f"h{number}.test" for number in range(40)]
RAW_HOSTS = [f"raw{number}.test" for number in range(4)]
ROUTER_HOSTS = [f"router{number}.test" for number in range(6)]
ZONES = [f"z{number}.test" for number in range(8)]
PORTS = range(31460, 31466)
PATHS = ["/", "/admin", "/admin/users", "/api"]
ASKED = [*PATHS, "/admin/other", "/administrator"]
LOSSES = ["no longer has an address", "no longer has a mail server", "hides 1 record", "to the new, empty volume"]

GUARDS = {
    "none": {},
    "login": {"auth": BasicAuth(SecretRef("users", "auth"))},
    "office": {"allow": [OFFICE]},
    "nobody": {"allow": ["192.0.2.0/24"]},
    "everyone": {"allow": ["0.0.0.0/0"]},
}
MIDDLEWARE = {
    "none": {"compress": {}},
    "login": {"basicAuth": {"users": [htpasswd(ada="p4ss").strip()]}},
    **{name: {"ipAllowList": {"sourceRange": GUARDS[name]["allow"]}} for name in ("office", "nobody", "everyone")},
}


@dataclass(frozen=True)
class Route:
    edge: str
    guard: str
    exact: bool = False


def some_route(chance):
    return Route(chance.choice(["public", "public", "private"]), chance.choice([*GUARDS]), chance.random() < 0.2)


def edited(old, chance):
    """Makes one edit, or none, to each host, zone and port."""
    new = {}
    for host in HOSTS:
        routes, path = dict(old.get(host, {})), chance.choice(PATHS)
        if not old:
            routes = {each: some_route(chance) for each in chance.sample(PATHS, chance.randint(1, 3))}
        elif path in routes and chance.random() < 0.4:
            del routes[path]
        else:
            routes[path] = some_route(chance)
        new[host] = routes
    new |= {host: (chance.choice(PATHS), chance.choice([*GUARDS])) for host in (*RAW_HOSTS, *ROUTER_HOSTS)}
    new |= {zone: chance.choice(["outer", "inner"]) for zone in ZONES}
    new |= {port: chance.choice([None, "shop", "admin"]) for port in PORTS}
    return new


def with_the_usual_mistakes(state, side):
    """The edits that every run has, whatever the seed."""
    login, shop = Route("public", "login"), {"/": Route("public", "none")}
    return state | {
        "h0.test": {**shop, "/admin": Route(("private", "public")[side], "none")},
        "h1.test": {"/": Route("public", ("office", "everyone")[side])},
        "h2.test": shop if side else {"/": login},
        "z0.test": ("inner", "outer")[side],
    }


def app(path):
    return "admin" if path.startswith("/admin") else "shop"


def build(stack, state, number):
    services = {name: ServiceRef(name, APPS, [8080]) for name in ("shop", "admin")}
    dynamic = {"middlewares": {}, "routers": {}, "services": {}}
    for name in services:
        dynamic["services"][name] = {"loadBalancer": {"servers": [{"url": f"http://{name}.{APPS}.svc:8080"}]}}
    for host in (*RAW_HOSTS, *ROUTER_HOSTS):
        (path, guard), name = state[host], host.removesuffix(".test")
        dynamic["middlewares"][name] = MIDDLEWARE[guard]
        if host in ROUTER_HOSTS:
            rule = f"Host(`{host}`) && PathPrefix(`{path}`)"
            dynamic["routers"][name] = {"rule": rule, "middlewares": [name], "service": app(path)}
            continue
        raw = TerraformResource(stack, name, terraform_resource_type="kubernetes_ingress_v1")
        backend = {"service": {"name": app(path), "port": {"number": 8080}}}
        rule = {"host": host, "http": {"path": [{"path": path, "path_type": "Prefix", "backend": backend}]}}
        raw.add_override("provider", "kubernetes.gatehouse")
        raw.add_override("metadata", {"name": name, "namespace": APPS, "annotations": {MIDDLEWARES: f"{name}@file"}})
        raw.add_override("spec", {"ingress_class_name": "exposure-public", "rule": [rule]})

    here = {"namespace": HOME, "replicas": 1}
    outside = {"keep_client_address": True, "http_node_port": HTTP_PORT, "values": {"dynamic": {"http": dynamic}}}
    edges = {
        "public": IngressController(stack, "exposure-public", **here, **outside),
        "private": IngressController(stack, "exposure-private", **here, service_type="ClusterIP"),
    }
    for host in HOSTS:
        for path, route in state[host].items():
            guard = GUARDS[route.guard]
            others = (other for at, other in state[host].items() if at != path and other.edge == route.edge)
            marked = {"unguarded": True} if any(other.guard not in ("none", route.guard) for other in others) else {}
            edges[route.edge].publish(services[app(path)], host=host, path=path, exact=route.exact, **guard, **marked)
    edges["public"].publish(services["shop"], host=f"round{number}.test", **GUARDS["office"])
    for port in (port for port in PORTS if state[port]):
        edges["public"].expose(services[state[port]], port=port)

    zones = {server: [Zone(f"{server}.test", nameservers=["ns.other.test."])] for server in ("outer", "inner")}
    for origin in ZONES:
        zones[state[origin]].append(zone := Zone(origin, nameservers=["ns.other.test."]))
        zone.add("www", "A", "192.0.2.1")
    parent = zones["outer"][0]
    for name in ("a", "b", "c", "d", "www.child"):
        parent.add(name, "A", "192.0.2.1")
    if number:
        zones["outer"].append(Zone("child.outer.test", nameservers=["ns.other.test."]))
    else:
        parent.add("@", "A", "192.0.2.1")
        parent.add("@", "MX", "10 mail.other.test.")
    edges["public"].expose(CoreDns(stack, "outer", **here, zones=zones["outer"]).service, port=DNS_PORT)
    CoreDns(stack, "inner", **here, zones=zones["inner"])

    name = "new" if number else "old"
    data = Volume(stack, "data", name=name, namespace=APPS, size="1Mi")
    Workload(stack, name, namespace=APPS, image="busybox", command=IDLE, replicas=0, volumes={"/data": data})


def answers(outside):
    """What each client outside the cluster gets, for every question that is answered with more than a refusal."""

    def app_at(source, port, url):
        reply = request(source, port, url, timeout=5)
        assert reply.status_code in (200, 401, 403, 404), (url, reply.status_code)
        return reply.status_code == 200 and reply.json()["app"]

    def at_port(port):
        try:
            outside.connect(STRANGER, port).close()
        except OSError:
            return None
        return outside.call(app_at, STRANGER, port, "http://port.test/")

    found = {
        (host, path, source): outside.call(app_at, source, HTTP_PORT, f"http://{host}{path}")
        for host in (*HOSTS, *RAW_HOSTS, *ROUTER_HOSTS)
        for path in ASKED
        for source in (OFFICE, STRANGER)
    }
    found |= {(f"{port}/TCP", "", STRANGER): at_port(port) for port in PORTS}
    for zone in ZONES:
        query = dns.message.make_query(f"www.{zone}", "A")
        reply = outside.call(dns.query.tcp, query, NODE_IP, 5, DNS_PORT, source=STRANGER)
        found[zone, "", STRANGER] = bool(reply.answer) and "an address"
    return {question: answer for question, answer in found.items() if answer}


def to_check(report):
    findings = (each for each in report.stacks[0].findings if each.level is not Level.ROUTINE and each.about)
    return sorted((each.sentence, *each.details) for each in findings)


def is_named(name, path, lines):
    """True if a line is about that host, zone or port, and about a path that has the request."""
    named = (re.findall(rf"(?<![\w.]){re.escape(name)}(/[\w/]*)?", text) for line in lines for text in line)
    return any(path.startswith(prefix) for prefixes in named for prefix in prefixes)


@pytest.fixture
def outside(live):
    start_apps(live, APPS, ["shop", "admin"])
    live.kubectl("create", "secret", "generic", "users", "-n", APPS, f"--from-literal=auth={htpasswd(ada='p4ss')}")
    outside = Outside(live.embedded, [OFFICE, STRANGER])
    yield outside
    outside.close()
    live.kubectl("delete", "namespace", HOME, APPS, "--wait=false", "--ignore-not-found")
    live.kubectl("delete", "ingressclass", "exposure-public", "exposure-private", "--ignore-not-found")


@pytest.mark.long
def test_whatever_a_random_edit_opens_is_to_check(live, outside, tmp_path):
    edge, chance, base = Project(tmp_path), random.Random(SEED), tmp_path / "base"

    def served(number):
        live.wait_for_old_pods(HOME)
        marker = f"http://round{number}.test/"
        eventually(lambda: outside.call(request, OFFICE, HTTP_PORT, marker).status_code == 200)
        return answers(outside)

    state = with_the_usual_mistakes(edited({}, chance), 0)
    edge.deploy(lambda stack: build(stack, state, 0), live.cluster)
    before = served(0)
    for number in range(1, ROUNDS + 1):
        shutil.rmtree(base, ignore_errors=True)
        shutil.copytree(edge.stack_folder(), base, ignore=shutil.ignore_patterns(".terraform"))
        state = edited(state, chance)
        state = with_the_usual_mistakes(state, 1) if number == 1 else state
        edge.synth_stack(lambda stack, state=state, number=number: build(stack, state, number), live.cluster)
        planned = judge([read_plan("edge", json.dumps(edge.plan_json()).encode(), "plan")], "live")
        lines = to_check(planned)
        assert lines == to_check(judge([compared("edge", base, edge.stack_folder())], "code"))
        assert number > 1 or all(loss in str(lines) for loss in LOSSES)

        edge.terraform("apply", "plan.bin")
        after = served(number)
        # A path that goes back to the app of a shorter path opens nothing, if it had no guard against that client.
        opened = {key for key, got in after.items() if key not in before or (got, before[key]) == ("admin", "shop")}
        assert [key for key in sorted(opened) if not is_named(*key[:2], lines)] == []
        names = {name for name, _, _ in opened}
        assert number > 1 or names >= {"h0.test", "h1.test", "h2.test", "z0.test"}
        quiet = [name for name in (*HOSTS, *ZONES) if name not in str(lines)]
        print(f"round {number}: {len(opened)} answers opened for {len(names)} names; {len(quiet)} names have no line")
        assert quiet  # or a review that names everything would pass
        before = after
