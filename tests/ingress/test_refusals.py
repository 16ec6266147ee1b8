"""What stops at synth."""

import re
from dataclasses import replace

import pytest
from cdktf import TerraformStack, TerraformVariable

from constructs_lib import (
    Chart,
    ClusterStack,
    CoreDns,
    IngressController,
    Issuer,
    PortAllocator,
    RollingUpdate,
    Secret,
    ServicePort,
    ServiceRef,
    Workload,
)
from tests.support.project import example_zone, refused

WEB, API = ServiceRef("web", "apps", [80]), ServiceRef("api", "apps", [8080, ServicePort(9090, name="metrics")])
BOTH = ServiceRef("both", "apps", [ServicePort(53, "TCP", "tcp"), ServicePort(53, "UDP", "udp")])
ENGINES = ["traefik", "ingress-nginx"]


def controller(stack, name="public", **settings):
    return IngressController(stack, name, namespace="ingress", **settings)


def with_dns(stack, zone, **settings):
    dns = CoreDns(stack, "dns", namespace="dns", zones=[zone])
    return controller(stack, addresses=["192.0.2.1"], dns=dns, **settings)


def problems(project, build):
    """The lines of the refusal, with line numbers left out."""
    with pytest.raises(RuntimeError, match="Validation failed") as refusal:
        project.synth(build)
    return re.sub(r"test_refusals\.py:\d+", "HERE", str(refusal.value))


@pytest.mark.parametrize("engine", ENGINES)
def test_every_mistake_is_listed_at_once_with_both_sides(project, engine):
    def build(app):
        edge, other = (ClusterStack(app, id, cluster=project.offline) for id in ("edge", "other"))
        zone = example_zone()
        zone.add("docs", "CNAME", "www")
        public = with_dns(edge, zone, engine=engine, default_class=True, http_node_port=30080)
        allocator = PortAllocator(port_range=(31000, 31000))
        private = controller(other, "private", engine=engine, default_class=True, port_allocator=allocator)
        public.publish(WEB, host="app.example.test", path="/a")
        public.publish(API, host="APP.Example.test.", path="/a/", service_port=8080)
        public.publish(WEB, host="docs.example.test")
        public.publish(WEB, host="old.example.test")
        zone.add("old", "A", "192.0.2.9")
        public.publish(WEB, host="example.org")
        public.publish(API, host="x.example.test", service_port=81)
        public.expose(WEB, port=2222)
        public.expose(BOTH, port=2222)
        private.expose(BOTH, port=53, node_port=30080, protocol="UDP")
        public.expose(WEB, port=443)
        public.expose(WEB, port=25, node_port=25)
        private.expose(WEB)
        private.expose(BOTH)

    text = problems(project, build)
    for expected in (
        "publish(apps/api) at HERE: the route app.example.test/a is also declared by edge/public, publish(apps/web) at",
        "edge/public, publish(apps/web) at HERE points docs.example.test. at 192.0.2.1, but HERE gives it CNAME www.",
        "points old.example.test. at 192.0.2.1, but HERE gives it A 192.0.2.9",
        "example.org is outside every zone of its dns (example.test); add the zone, or pass record=False",
        "Service apps/api has no TCP port 81; it has 8080/TCP, 9090/TCP (metrics)",
        "expose(apps/both) at HERE: port 2222/TCP of ingress/public is also declared by edge/public, expose(apps/web)",
        "expose(apps/both) at HERE: node port 30080 is also declared by edge/public, http_node_port at HERE",
        f"{engine} keeps port 443/TCP for itself",
        "node_port 25 is outside the cluster's range, 30000 to 32767",
        "--service-node-port-range",
        "other/private: the default class is also declared by edge/public",
        "the range 31000 to 31000 of ports.lock is full",
    ):
        assert expected in text
    assert not (project.folder / "ports.lock").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"host": "https://a.example.test"}, "with no scheme or port"),
        ({"host": "a.example.test:8443"}, "with no scheme or port"),
        ({"host": "a.*.example.test"}, "write a DNS name"),
        ({"host": "192.0.2.1"}, "write a DNS name"),
        ({"host": "a..example.test"}, "is not a DNS name"),
        ({"host": None}, "host is None"),
        ({"path": "api"}, "write a prefix such as '/api'"),
        ({"path": ""}, "write a prefix"),
        ({"path": "/a/*"}, "write a prefix"),
        ({"path": "/a/../b"}, "write a prefix"),
        ({"path": "/a//b"}, "write a prefix"),
        ({"path": "/`) || Host(`x"}, "write a prefix"),
        ({"tls": True}, "tls is True; pass a Secret, the name of one, a Certificate or an issuer"),
        ({"tls": "apps/cert"}, "is not a Kubernetes name"),
        ({"record": True}, "the controller has no dns"),
        ({"service": API}, "has several ports; pass service_port= one of 8080/TCP, 9090/TCP (metrics)"),
        ({"service": ServiceRef("u", "apps", [ServicePort(53, "UDP")])}, "has no TCP port; it has 53/UDP"),
        ({"service": "web"}, "got a str; pass a construct's .service"),
    ],
)
def test_a_bad_route_is_refused(project, arguments, message):
    arguments = {"service": WEB, "host": "a.example.test", **arguments}
    with refused("edge/public: publish(", "test_refusals.py:", message):
        project.synth_stack(lambda stack: controller(stack).publish(arguments.pop("service"), **arguments))


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {}, "has no port; pass port=, or give the controller port_allocator="),
        ({}, {"port": "53"}, "port is '53'; use a whole number from 1 to 65535"),
        ({}, {"port": 53, "protocol": "udp"}, "protocol is 'udp'"),
        ({}, {"port": 53, "protocol": "UDP"}, "has no UDP port"),
        ({"service_type": "ClusterIP"}, {"port": 53, "node_port": 30053}, "no effect on a ClusterIP Service"),
        ({"engine": "ingress-nginx"}, {"port": 8181}, "ingress-nginx keeps port 8181/TCP"),
        ({"port_allocator": PortAllocator(port_range=(50000, 50010))}, {}, "--service-node-port-range"),
    ],
)
def test_a_bad_port_is_refused(project, settings, arguments, message):
    with refused("edge/public: expose(apps/web)", message):
        project.synth_stack(lambda stack: controller(stack, **settings).expose(WEB, **arguments))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"engine": "nginx"}, "use one of traefik, ingress-nginx"),
        ({"values": {"static": {"providers": {"kubernetesIngress": {"endpoint": "x"}}}}}, "learns of its class"),
        ({"controller_value": "k8s.io/public"}, "only ingress-nginx takes a value of your own"),
        ({"chart": Chart.oci("oci://charts.example.test/x", "1.0.0")}, "Traefik uses none"),
        ({"values": {"controller": {}}}, "which the engine traefik would ignore"),
        ({"values": {"pod_spec": {"nodeselector": {}}}}, "did you mean nodeSelector?"),
        ({"values": {"static": []}}, "pass a dict of Traefik's static configuration"),
        ({"engine": "ingress-nginx", "values": {"static": {}}}, "which the engine ingress-nginx would ignore"),
        ({"engine": "ingress-nginx", "values": {"tcp": {"22": "a/b:22"}}}, "use expose()"),
        ({"engine": "ingress-nginx", "values": {"controller": {"service": {}}}}, "use service_type="),
        ({"engine": "ingress-nginx", "controller_value": "a: b"}, "write a domain and a path"),
        ({"addresses": ["https://lb.example.net"]}, "list the IP addresses"),
        ({"addresses": "192.0.2.1"}, "addresses must be a list"),
        ({"http_node_port": 80}, "--service-node-port-range"),
        ({"max_body_size": "200 megabytes"}, "a size such as '200M'"),
        ({"response_headers": {"X-A": "a\r\nX-B: b"}}, "use printable ASCII"),
        ({"response_headers": {"X-A": "a", "x-a": "b"}}, "name each once"),
        ({"spread": True}, "use one of preferred, required, none"),
        ({"host_network": "false"}, "use True or False"),
        ({"engine": ["x"]}, "use one of traefik"),
        ({"image": ""}, "its name is ''"),
        ({"replicas": 0}, "replicas is 0"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(project, settings, message):
    with refused("edge/public: ", message):
        project.synth_stack(lambda stack: controller(stack, **settings))


def test_a_rollout_that_could_never_move_is_refused():
    with refused("both 0"):
        RollingUpdate(max_surge="0%")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"engine": "ingress-nginx"}, "retired"),
        ({"replicas": 1, "rolling_update": RollingUpdate(max_unavailable=1)}, "lets every pod be down"),
        ({"host_ports": True, "rolling_update": RollingUpdate(max_unavailable="30%")}, "needs more than 3 nodes"),
        ({"max_body_size": "1M"}, "server-sent events"),
        ({"rolling_update": RollingUpdate(max_surge="50%", max_unavailable="30%")}, None),
        ({}, None),
    ],
)
def test_warnings(project, settings, message):
    project.synth_stack(lambda stack: controller(stack, **settings))
    assert [message in warning for warning in project.warnings] == ([True] if message else [])


def test_a_nodes_own_port_is_not_taken_unasked_and_a_name_that_hides_from_a_wildcard_is_named(project):
    def build(stack):
        zone = example_zone()
        for name in ("shop", "_dmarc", "served"):
            zone.add(name, "TXT", "x")
        public = with_dns(stack, zone)
        public.publish(WEB, host="*.example.test")
        public.publish(WEB, host="served.example.test")
        return [public.expose(WEB, port=port).node_port for port in (22, 25)]

    project.synth_stack(build, replace(project.offline, node_port_range=(1, 32767)))
    assert project.built[0] >= 30000
    assert project.built[1] == 25
    first, second = project.warnings
    assert "shop.example.test. has other records, so *.example.test. gives it no address" in first
    assert "nodes use port 22 themselves" in second


def test_controllers_that_would_share_a_class_an_address_or_a_record_are_refused(project):
    def build(app):
        stack = ClusterStack(app, "edge", cluster=project.offline)
        nginx = {"engine": "ingress-nginx", "controller_value": "k8s.io/same"}
        first = with_dns(stack, example_zone(), **nginx)
        second = controller(stack, "second", addresses=["192.0.2.1", "192.0.2.2"], dns=first.dns, **nginx)
        controller(stack, "third", class_name="public")
        for name, issuer in (("left", "acme"), ("right", "own")):
            balanced = controller(stack, name, service_type="LoadBalancer", addresses=["192.0.2.7"])
            balanced.publish(WEB, host="a.test", tls=Issuer(issuer))
        for each in (first, second):
            each.publish(WEB, host="app.example.test")
            each.expose(WEB, port=2222)

    text = problems(project, build)
    assert "edge/second: the controller value k8s.io/same is also declared by edge/public" in text
    assert "edge/third: the IngressClass public is also declared by edge/public" in text
    assert "edge/right: port 80/TCP at 192.0.2.7 is also declared by edge/left" in text
    assert "has another certificate put into the Secret apps/a.test-tls; give one Issuer another secret_name=" in text
    assert "port 2222/TCP at 192.0.2.1 is also declared by edge/public, expose(apps/web)" in text
    assert "would point at 192.0.2.1, 192.0.2.2, but edge/public, publish(apps/web) at HERE points it at" in text


def test_a_record_that_would_never_be_served_or_half_agrees_is_refused(project):
    def build(app):
        zone = example_zone(six="192.0.2.1")
        zone.add("six", "AAAA", "2001:db8::9")
        zone.add("lab", "NS", "ns1")
        public = with_dns(ClusterStack(app, "edge", cluster=project.offline), zone)
        public.publish(WEB, host="six.example.test")
        public.publish(WEB, host="x.lab.example.test")

    text = problems(project, build)
    assert "gives it AAAA 2001:db8::9" in text
    assert "hands lab.example.test. elsewhere" in text


def test_certificates_that_could_not_be_served_are_refused(project):
    def build(app):
        stack = ClusterStack(app, "edge", cluster=project.offline)
        public = controller(stack)
        public.publish(WEB, host="a.test", tls=Secret(stack, "far", namespace="other", keys=["tls.crt", "tls.key"]))
        public.publish(WEB, host="b.test", tls=Secret(stack, "half", namespace="apps", keys=["tls.crt"]))
        public.publish(WEB, host="b.test", path="/x", tls=Issuer("acme"))
        public.publish(WEB, host="c.test", tls="-----BEGIN PRIVATE KEY-----\nhunter2")

    text = problems(project, build)
    assert "declare it in the namespace apps" in text
    assert "edge/half has no key tls.key" in text
    assert "gives b.test another certificate" in text
    assert "hunter2" not in text
    assert "pass a Secret, the name of one, a Certificate or an issuer" in text


def test_a_service_that_the_controller_cannot_reach_or_name_is_refused(project):
    from cdktf_cdktf_provider_kubernetes.service_v1 import ServiceV1

    def build(app):
        edge = ClusterStack(app, "edge", cluster=project.offline)
        far = ClusterStack(app, "far", cluster=replace(project.offline, context="far"))
        public, web = controller(edge), Workload(far, "web", namespace="apps", image="web:1", port=80)
        public.publish(web.service, host="a.test")
        public.expose(web.service, port=2222)
        own = ServiceV1(TerraformStack(app, "plain"), "own", metadata={"name": "own"}, spec={"port": [{"port": 80}]})
        public.publish(ServiceRef.from_resource(own), host="b.test")
        public.publish(ServiceRef("x", TerraformVariable(edge, "n", type="string").string_value, [80]), host="c.test")
        public.publish(ServiceRef("c", "a-b", [80]), host="d.test")
        public.publish(ServiceRef("b-c", "a", [80]), host="e.test")

    text = problems(project, build)
    assert text.count("the Service is in another cluster or app (stack far, context 'far')") == 2
    assert "the stack plain, which has no cluster; call cluster.attach(stack)" in text
    assert "known only to Terraform" in text
    assert "calls both a-b-c-80" in text


def test_a_call_after_synth_is_refused(project):
    project.synth_stack(controller)
    with refused("already been synthesized"):
        project.built.publish(WEB, host="a.test")
