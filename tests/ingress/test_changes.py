"""Changes to a running controller."""

import json
import time

import pytest

from constructs_lib import CoreDns, IngressController, RollingUpdate, ServiceRef
from gatehouse.cluster import NODE_IP
from tests.support.live import Load, answers, ask, eventually
from tests.support.project import example_zone
from tests.support.web import fetch, site

APP = """
from cdktf import App
from constructs_lib import ClusterStack, CoreDns, IngressController, ServiceRef, Workload, Zone
from gatehouse.embedded import embedded_cluster

app = App()
stack, home = ClusterStack(app, "edge", cluster=embedded_cluster()), dict(namespace="{namespace}")
dns = CoreDns(stack, "dns", zones=[Zone("example.test", nameservers=["ns1"])], replicas=1, **home)
serve = ["sh", "-c", "echo -n web > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait"]
web = Workload(stack, "web", image="busybox", command=serve, port=8080, **home)
public = IngressController(stack, "{name}", addresses=["192.0.2.1"], dns=dns, replicas={replicas}, **home)
public.publish(web.service, host="app.example.test")
{more}
app.synth()
"""


class Edge:
    def __init__(self, live, project, namespace, name, replicas=1):
        self.live, self.project = live, project
        self.settings = {"namespace": namespace, "name": name, "replicas": replicas}
        project.env = live.env

    def write(self, *lines):
        self.project.synth_app(APP.format(more="\n".join(lines), **self.settings))

    def deploy(self, *lines):
        self.write(*lines)
        self.project.apply()

    def verify(self, expect=0):
        return " ".join(self.project.gatehouse("verify", expect=expect).output.split())

    def ports(self):
        """The node port of each (port, protocol) of the Service."""
        service = self.live.get(self.settings["namespace"], "service", self.settings["name"])
        return {(port["port"], port["protocol"]): port["nodePort"] for port in service["spec"]["ports"]}

    def reach(self, port):
        return self.live.embedded.forward(NODE_IP, self.ports()[port, "TCP"])


def test_opening_another_port_under_load_loses_no_request_and_moves_no_node_port(live, project, namespace):
    edge = Edge(live, project, namespace, "loaded", replicas=3)
    dns = "public.expose(dns.service, port=53000)"  # above the node ports, so its own is derived
    edge.deploy(dns)
    before, dns_port, http_port = edge.ports(), edge.reach(53000), edge.reach(80)
    with (
        Load.from_the_same_ports(dns_port, "app.example.test") as pinned,
        Load(
            lambda: answers(dns_port, "app.example.test", timeout=5),
            lambda: answers(dns_port, "app.example.test", tcp=True, timeout=5),
            lambda: fetch(http_port, "app.example.test").raise_for_status().text,
        ) as load,
    ):
        assert load.results_after(0) == {"['192.0.2.1']", "web"}
        edge.write(dns, "public.expose(web.service, port=2280)")
        project.cdktf("deploy", "--auto-approve")
        assert fetch(edge.reach(2280), "any").text == "web"
        live.wait_for_old_pods(namespace)
        load.results_after(time.monotonic())
    assert load.lost == 0
    assert pinned.lost <= 1
    assert edge.ports() == {**before, (2280, "TCP"): 2280}


def test_udp_is_added_beside_tcp_and_removed_again(live, project, namespace):
    edge = Edge(live, project, namespace, "protocols")
    tcp_only = "public.expose(dns.service, port=5302, protocol='TCP')"

    def answering():
        found = set()
        for protocol in ("TCP", "UDP"):
            try:
                if ask(edge.reach(5302), "app.example.test", tcp=protocol == "TCP").answer:
                    found.add(protocol)
            except Exception as error:
                print(protocol, repr(error))
        (container,) = live.get(namespace, "deploy", "protocols")["spec"]["template"]["spec"]["containers"]
        assert {port["protocol"] for port in container["ports"] if port["containerPort"] == 5302} == found
        assert {protocol for port, protocol in edge.ports() if port == 5302} == found
        return found

    edge.deploy(tcp_only)
    assert answering() == {"TCP"}
    edge.deploy("public.expose(dns.service, port=5302)")
    assert answering() == {"TCP", "UDP"}
    edge.write(tcp_only)
    assert "5302/UDP at" in edge.verify(expect=3)
    edge.deploy(tcp_only)
    assert answering() == {"TCP"}
    project.assert_no_changes()


def test_removing_a_publish_removes_route_and_record_and_verify_sees_each_state(live, project, namespace):
    edge = Edge(live, project, namespace, "removal")
    extra, port = "public.publish(web.service, host='old.example.test')", "public.expose(web.service, port=2281)"
    edge.deploy(extra, port)
    http_port, dns_port = edge.reach(80), live.port(namespace, "dns")
    assert (answers(dns_port, "old.example.test"), fetch(http_port, "old.example.test").text) == (["192.0.2.1"], "web")
    output = edge.verify()
    assert f"old.example.test/ {namespace}/web http 200 ok" in output
    assert f"2281/TCP {namespace}/web connects ok" in output

    edge.write(port, "public.publish(web.service, host='new.example.test', tls='missing')")
    output = edge.verify(expect=3)
    assert "old.example.test. A: 192.0.2.1 is still served, but the code no longer has it" in output
    assert f"old.example.test/ at {namespace}/removal: the cluster still has it, but the code no longer does" in output
    assert "got 404 and no redirect to https" in output
    assert "CERTIFICATE_VERIFY_FAILED" in output
    assert f"the controller has no Ingress {namespace}/new-example-test-" in output

    other = f"ServiceRef('dns', '{namespace}', [53])"
    edge.write(f"public.publish({other}, host='old.example.test')", f"public.expose({other}, port=2281, node_port=9)")
    output = edge.verify(expect=3)
    assert "differs from the code in its Service, port, TLS or annotations" in output
    assert "declared the node port 9, got 2281" in output
    assert f"it leads to {namespace}/web:8080" in output

    edge.deploy(port, f"public.publish(ServiceRef('web', '{namespace}', [81]), host='wrong.test', record=False)")
    assert (answers(dns_port, "old.example.test"), fetch(http_port, "old.example.test").status_code) == ([], 404)
    assert fetch(http_port, "app.example.test").text == "web"

    live.kubectl("scale", "-n", namespace, "deploy/web", "--replicas=0")
    live.wait_for_old_pods(namespace)
    output = edge.verify(expect=3)
    assert "got 503: no pod of the Service answers" in output
    assert "closed the connection at once" in output
    assert f"Service {namespace}/web has no TCP port 81" in output


def test_required_spreading_does_not_deadlock_beside_a_node_that_takes_no_pod(live, project, namespace):
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "tainted", "labels": {"kubernetes.io/hostname": "tainted"}},
        "spec": {"taints": [{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]},
    }
    origin = {"spread": "required", "rolling_update": RollingUpdate(max_surge="50%", max_unavailable="30%")}
    live.kubectl("create", "-f", "-", input=json.dumps(node))
    try:
        for version in ("1", "2"):
            settings = {"namespace": namespace, "timeout": 90, "response_headers": {"V": version}, **origin}
            project.deploy(lambda stack, s=settings: IngressController(stack, "spread", **s), live.cluster)
            assert live.get(namespace, "deploy", "spread")["status"]["updatedReplicas"] == 3
    finally:
        live.kubectl("delete", "node", "tainted")


@pytest.mark.parametrize("setting", ["host_ports", "host_network"])
def test_a_controller_on_its_nodes_own_ports_serves_and_can_be_changed(live, project, namespace, setting):
    def deploy(version):
        def build(stack):
            dns = CoreDns(stack, "dns", namespace=namespace, zones=[example_zone()], replicas=1)
            settings = {setting: True, "response_headers": {"V": version}, "service_type": "ClusterIP"}
            public = IngressController(stack, "host", namespace=namespace, replicas=1, timeout=90, **settings)
            public.expose(dns.service, port=54)
            site(stack, "web", namespace)
            public.publish(ServiceRef("web", namespace, [8080]), host="a.test")

        project.deploy(build, live.cluster)

    http_port, dns_port = (live.embedded.forward(NODE_IP, port) for port in (80, 54))
    try:
        for version in ("1", "2"):
            deploy(version)
            eventually(lambda version=version: fetch(http_port, "a.test").headers.get("V") == version)
            for tcp in (False, True):
                assert eventually(lambda tcp=tcp: answers(dns_port, "ns1.example.test", tcp=tcp)) == ["192.0.2.53"]
    finally:
        project.destroy()
        live.wait_for_old_pods(namespace)
