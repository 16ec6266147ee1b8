"""Where routes and records go, and in which order stacks deploy."""

import itertools
import json

import pytest

from constructs_lib import (
    ClusterStack,
    CoreDns,
    IngressController,
    Issuer,
    PodDnsConfig,
    ServiceRef,
    Workload,
    Zone,
)
from gatehouse.cluster import BUSYBOX_IMAGE
from tests.support.live import answers, eventually
from tests.support.project import addresses, example_zone, released
from tests.support.web import fetch

WEB = ServiceRef("web", "apps", [80])


def test_records_go_into_the_most_specific_zone_and_never_into_the_users(project):
    parent, child = example_zone(same="192.0.2.1"), Zone("eu.example.test", nameservers=["ns1.example.test."], ttl=60)
    before = parent.records

    def build(stack):
        dns = CoreDns(stack, "dns", namespace="dns", zones=[parent, child])
        CoreDns(stack, "other", namespace="dns", zones=[parent])
        public = IngressController(stack, "public", namespace="in", addresses=["192.0.2.1", "2001:DB8::1"], dns=dns)
        for host in ("same.example.test", "*.EU.example.test.", "bücher.example.test"):
            public.publish(WEB, host=host)
            public.publish(WEB, host=host, path="/more")
        public.publish(WEB, host="unlisted.example.test", record=False)
        public.publish(WEB, host="example.org", record=False)

    def address_lines(release, origin):
        text = released(stack, f"release_dns_{release}")[f"ConfigMap/{release}"]["data"][f"{origin}.zone"]
        return [line for line in text.splitlines() if " IN A" in line and not line.startswith("ns1")]

    stack = project.synth_stack(build)
    assert address_lines("dns", "example.test") == [
        "same.example.test. 300 IN A 192.0.2.1",
        "same.example.test. 300 IN AAAA 2001:db8::1",
        "xn--bcher-kva.example.test. 300 IN A 192.0.2.1",
        "xn--bcher-kva.example.test. 300 IN AAAA 2001:db8::1",
    ]
    assert address_lines("dns", "eu.example.test") == [
        "*.eu.example.test. 60 IN A 192.0.2.1",
        "*.eu.example.test. 60 IN AAAA 2001:db8::1",
    ]
    assert address_lines("other", "example.test") == ["same.example.test. 300 IN A 192.0.2.1"]
    assert parent.records == before


def test_an_issuer_is_asked_once_for_each_host(project):
    def build(stack):
        public = IngressController(stack, "public", namespace="in")
        public.publish(WEB, host="a.test", path="/x", tls=Issuer("acme"))
        public.publish(WEB, host="a.test", tls=Issuer("acme"))
        public.publish(WEB, host="*.a.test", tls=Issuer("own", "Issuer"))

    found = [
        (item["spec"]["tls"], {k: v for k, v in item["metadata"]["annotations"].items() if "cert-manager" in k})
        for item in released(project.synth_stack(build), "routes_apps_public_in").values()
    ]
    assert sorted(found, key=str) == [
        ([{"hosts": ["*.a.test"], "secretName": "a.test-wildcard-tls"}], {"cert-manager.io/issuer": "own"}),
        ([{"hosts": ["a.test"], "secretName": "a.test-tls"}], {"cert-manager.io/cluster-issuer": "acme"}),
        ([{"hosts": ["a.test"], "secretName": "a.test-tls"}], {}),
    ]


def test_traefik_needs_no_lookup_to_reach_our_own_dns(project):
    def build(stack):
        dns = CoreDns(stack, "dns", namespace="dns", zones=[example_zone()], cluster_ip="10.96.0.53")
        IngressController(stack, "public", namespace="in").expose(dns.service, port=53)

    config = released(project.synth_stack(build), "release_in_public")["ConfigMap/public"]["data"]["dynamic.yaml"]
    assert json.loads(config)["udp"]["services"]["53-udp"]["loadBalancer"]["servers"] == [
        {"address": "[10.96.0.53]:53"}
    ]


def test_the_order_of_calls_makes_no_difference(project):
    def synth(order):
        def build(stack):
            public = IngressController(stack, "public", namespace="in")
            for number in order:
                public.publish(WEB, host=f"h{number}.test")
                public.expose(WEB, port=2000 + number)

        return project.synth_stack(build)

    assert synth([1, 2, 3]) == synth([3, 1, 2])


# Every way to share out DNS, the controller and an app over up to three stacks.
@pytest.mark.parametrize("places", ["".join(places) for places in itertools.product("abc", repeat=3)])
def test_no_placement_makes_a_cycle_or_reads_remote_state(project, places):
    def build(app):
        stacks = {id: ClusterStack(app, id, cluster=project.offline) for id in "abc"}
        dns = CoreDns(stacks[places[0]], "dns", namespace="dns", zones=[example_zone()])
        public = IngressController(stacks[places[1]], "public", namespace="in", addresses=["192.0.2.1"], dns=dns)
        resolver = PodDnsConfig(policy="None", nameservers=[dns])
        web = Workload(stacks[places[2]], "web", namespace="apps", image="web:1", port=80, dns_config=resolver)
        public.publish(web.service, host="app.example.test")
        public.expose(web.service, port=2222)
        public.expose(dns.service, port=53)

    stacks = project.synth(build)
    dns, ingress, app = places
    wanted = {(ingress, dns), (app, dns), *([(app, ingress)] if app != dns else [])}
    edges = {(id, other) for id, stack in project.manifest.items() for other in stack["dependencies"]}
    assert edges == {(first, second) for first, second in wanted if first != second}
    assert "helm_release.routes_apps_public_in" in addresses(stacks[app])
    assert "terraform_remote_state" not in json.dumps(stacks)


APP = """
from cdktf import App, TerraformStack
from cdktf_cdktf_provider_kubernetes.namespace_v1 import NamespaceV1
from cdktf_cdktf_provider_kubernetes.service_v1 import ServiceV1
from constructs_lib import ClusterStack, CoreDns, IngressController, ServiceRef, Workload, Zone
from gatehouse.embedded import embedded_cluster

app, cluster = App(), embedded_cluster()
zone = Zone("example.test", nameservers=["ns1"])
dns = CoreDns(ClusterStack(app, "dns", cluster=cluster), "dns", namespace="{namespace}", zones=[zone], replicas=1)
edge = ClusterStack(app, "ingress", cluster=cluster)
public = IngressController(edge, "stacks", namespace="{namespace}", addresses=["192.0.2.1"], dns=dns, replicas=1)
public.expose(dns.service, port=5301)

team = TerraformStack(app, "team")
cluster.attach(team)
home = NamespaceV1(team, "home", metadata=dict(name="stacks-team"))
serve = ["sh", "-c", "echo -n web > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait"]
web = Workload(team, "web", namespace="stacks-team", image="busybox", command=serve, port=8080)
spec = dict(selector={{"app.kubernetes.io/instance": "web"}}, port=[dict(port=81, targetPort="8080")])
own = ServiceV1(team, "own", metadata=dict(name="own", namespace=home.metadata.name), spec=spec)
public.publish(web.service, host="ours.example.test")
public.publish(ServiceRef.from_resource(own), host="own.example.test")
public.publish(ServiceRef("existing", "{namespace}", [80]), host="existing.example.test")
app.synth()
"""


def test_an_app_in_its_own_stack_publishes_through_the_edge_from_nothing(live, project, namespace):
    project.env = live.env
    live.kubectl("create", "namespace", namespace)
    serve = "echo -n web > /tmp/index.html; trap exit TERM; httpd -f -p 80 -h /tmp & wait"
    pod = ("existing", f"--image={BUSYBOX_IMAGE}", "--port=80", "--expose", "--command", "--", "sh", "-c", serve)
    eventually(lambda: live.get(namespace, "serviceaccount", "default"))
    live.kubectl("run", "-n", namespace, *pod)
    project.write_app(APP.format(namespace=namespace))
    project.cdktf("deploy", "*", "--auto-approve")
    project.gatehouse("verify")
    dns_port, http_port = live.port(namespace, "stacks", 5301), live.port(namespace, "stacks", 80)
    for host in ("ours.example.test", "own.example.test", "existing.example.test"):
        assert answers(dns_port, host) == ["192.0.2.1"]
        assert fetch(http_port, host).text == "web"
    for stack in ("dns", "ingress", "team"):
        project.assert_no_changes(stack)
    live.kubectl("delete", "namespace", "stacks-team", "--wait=false")
