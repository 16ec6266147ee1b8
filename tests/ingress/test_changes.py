"""Changes to a running controller. Each test that takes `edge` starts where the last one ended."""

import json
import time
from functools import partial

import pytest

from constructs_lib import CoreDns, IngressController, RollingUpdate, ServiceRef
from gatehouse.cluster import NODE_IP
from tests.support.live import Load, answers, ask, eventually
from tests.support.project import Project, example_zone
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
public.expose(dns.service, port=53000)  # above the node ports, so its own is derived
{more}
app.synth()
"""
NAMESPACE, NAME = "changes", "changed"
TCP_ONLY, TCP_AND_UDP = "public.expose(dns.service, port=5302, protocol='TCP')", "public.expose(dns.service, port=5302)"
OLD_HOST, WEB_PORT = "public.publish(web.service, host='old.example.test')", "public.expose(web.service, port=2280)"


class Edge:
    def __init__(self, live, project):
        self.live, self.project = live, project
        project.env = live.env

    def write(self, *lines, replicas=1):
        self.project.synth_app(APP.format(more="\n".join(lines), namespace=NAMESPACE, name=NAME, replicas=replicas))

    def verify(self, expect=0):
        return " ".join(self.project.gatehouse("verify", expect=expect).output.split())

    def ports(self):
        """The node port of each (port, protocol) of the Service."""
        service = self.live.get(NAMESPACE, "service", NAME)
        return {(port["port"], port["protocol"]): port["nodePort"] for port in service["spec"]["ports"]}

    def reach(self, port):
        return self.live.embedded.forward(NODE_IP, self.ports()[port, "TCP"])

    def answering(self):
        """The protocols that answer at port 5302, which must be those that the pods and the Service declare."""
        found = set()
        for protocol in ("TCP", "UDP"):
            try:
                if ask(self.reach(5302), "app.example.test", tcp=protocol == "TCP").answer:
                    found.add(protocol)
            except Exception as error:
                print(protocol, repr(error))
        (container,) = self.live.get(NAMESPACE, "deploy", NAME)["spec"]["template"]["spec"]["containers"]
        assert {port["protocol"] for port in container["ports"] if port["containerPort"] == 5302} == found
        assert {protocol for port, protocol in self.ports() if port == 5302} == found
        return found


@pytest.fixture
def tainted_node(live):
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "tainted", "labels": {"kubernetes.io/hostname": "tainted"}},
        "spec": {"taints": [{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]},
    }
    live.kubectl("create", "-f", "-", input=json.dumps(node))
    yield
    live.kubectl("delete", "node", "tainted")


@pytest.fixture
def deploy_on_the_node(live, project, namespace):
    """Deploys a controller on its node's own ports, and whatever `beside` adds, and checks that it serves."""
    http_port, dns_port = (live.embedded.forward(NODE_IP, port) for port in (80, 54))

    def deploy(version, beside=lambda stack: None, **setting):
        def build(stack):
            dns = CoreDns(stack, "dns", namespace=namespace, zones=[example_zone()], replicas=1)
            settings = {**setting, "response_headers": {"V": version}, "service_type": "ClusterIP"}
            public = IngressController(stack, "host", namespace=namespace, replicas=1, timeout=90, **settings)
            public.expose(dns.service, port=54)
            site(stack, "web", namespace)
            public.publish(ServiceRef("web", namespace, [8080]), host="a.test")
            beside(stack)

        project.deploy(build, live.cluster)
        eventually(lambda: fetch(http_port, "a.test").headers.get("V") == version)
        for tcp in (False, True):
            assert eventually(lambda tcp=tcp: answers(dns_port, "ns1.example.test", tcp=tcp)) == ["192.0.2.53"]

    yield deploy
    project.destroy()
    live.wait_for_old_pods(namespace)


@pytest.mark.long
def test_a_controller_on_its_nodes_network_serves_and_can_be_changed(deploy_on_the_node):
    for version in ("1", "2"):
        deploy_on_the_node(version, host_network=True)


def test_host_ports_and_required_spreading_do_not_deadlock_beside_a_node_that_takes_no_pod(
    live, namespace, tainted_node, deploy_on_the_node
):
    origin = {"spread": "required", "rolling_update": RollingUpdate(max_surge="50%", max_unavailable="30%")}
    for version in ("1", "2"):
        settings = {"namespace": namespace, "timeout": 90, "response_headers": {"V": version}, **origin}
        deploy_on_the_node(version, partial(IngressController, id="spread", **settings), host_ports=True)
        assert live.get(namespace, "deploy", "spread")["status"]["updatedReplicas"] == 3


@pytest.fixture(scope="module")
def edge(live, tmp_path_factory):
    edge = Edge(live, Project(tmp_path_factory.mktemp("changes")))
    edge.write(TCP_ONLY, OLD_HOST, replicas=3)
    edge.project.apply()
    eventually(lambda: answers(edge.reach(5302), "app.example.test", tcp=True))  # once kube-proxy knows the Services
    yield edge
    live.kubectl("delete", "namespace", NAMESPACE, "--wait=false")


def test_opening_a_port_and_udp_beside_tcp_under_load_loses_no_request_and_moves_no_node_port(live, edge):
    assert edge.answering() == {"TCP"}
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
        edge.write(TCP_AND_UDP, OLD_HOST, WEB_PORT, replicas=3)
        edge.project.cdktf("deploy", "--auto-approve")
        assert fetch(edge.reach(2280), "any").text == "web"
        live.wait_for_old_pods(NAMESPACE)
        load.results_after(time.monotonic())
    assert load.lost == 0
    assert pinned.lost <= 1
    assert edge.ports() == {**before, (2280, "TCP"): 2280, (5302, "UDP"): before[5302, "TCP"]}
    assert edge.answering() == {"TCP", "UDP"}


def test_udp_is_removed_from_beside_tcp(edge):
    edge.write(TCP_ONLY, OLD_HOST, WEB_PORT)
    assert "5302/UDP at" in edge.verify(expect=3)
    edge.project.apply()
    assert edge.answering() == {"TCP"}
    edge.project.assert_no_changes()


def test_removing_a_publish_removes_route_and_record_and_verify_sees_each_state(live, edge):
    http_port, dns_port = edge.reach(80), live.port(NAMESPACE, "dns")
    assert (answers(dns_port, "old.example.test"), fetch(http_port, "old.example.test").text) == (["192.0.2.1"], "web")
    output = edge.verify()
    assert f"old.example.test/ {NAMESPACE}/web http 200 ok" in output
    assert f"2280/TCP {NAMESPACE}/web connects ok" in output

    edge.write(TCP_ONLY, WEB_PORT, "public.publish(web.service, host='new.example.test', tls='missing')")
    output = edge.verify(expect=3)
    assert "old.example.test. A: 192.0.2.1 is still served, but the code no longer has it" in output
    assert f"old.example.test/ at {NAMESPACE}/{NAME}: the cluster still has it, but the code no longer does" in output
    assert "got 404 and no redirect to https" in output
    assert "CERTIFICATE_VERIFY_FAILED" in output
    assert f"the controller has no Ingress {NAMESPACE}/new-example-test-" in output

    other = f"ServiceRef('dns', '{NAMESPACE}', [9153])"  # at 53, verify would wait 18 s for the web server's DNS answer
    route, port = f"public.publish({other}, host='old.example.test')", f"public.expose({other}, port=2280, node_port=9)"
    edge.write(TCP_ONLY, route, port)
    output = edge.verify(expect=3)
    assert "differs from the code in its Service, port, TLS or annotations" in output
    assert "declared the node port 9, got 2280" in output
    assert f"it leads to {NAMESPACE}/web:8080" in output

    wrong = f"public.publish(ServiceRef('web', '{NAMESPACE}', [81]), host='wrong.test', record=False)"
    edge.write(TCP_ONLY, WEB_PORT, wrong)
    edge.project.apply()
    assert (answers(dns_port, "old.example.test"), fetch(http_port, "old.example.test").status_code) == ([], 404)
    assert fetch(http_port, "app.example.test").text == "web"

    live.kubectl("scale", "-n", NAMESPACE, "deploy/web", "--replicas=0")
    eventually(lambda: not any(pod["metadata"]["name"].startswith("web-") for pod in live.every(NAMESPACE, "pods")))
    output = edge.verify(expect=3)
    assert "got 503: no pod of the Service answers" in output
    assert "closed the connection at once" in output
    assert f"Service {NAMESPACE}/web has no TCP port 81" in output
