"""One deploy of a public and a private Traefik, and what each then serves."""

import socket

import httpx
import pytest
from cdktf import TerraformVariable

from constructs_lib import IngressController, Secret
from gatehouse.cluster import NODE_IP
from gatehouse.cluster.credentials import write_certificate
from tests.support.live import eventually
from tests.support.project import Project
from tests.support.web import UPGRADE, fetch, first_line, site, tcp_server

NAMESPACE = "traefik"
TEXT = '${HOME} %{x} $(PATH) "quoted" \\ {{ env "HOME" }} {{{ `a` <no value>'
NOT_FOUND = "404 page not found\n"


@pytest.fixture(scope="module")
def edge(live, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("traefik"))
    project.trust, key = project.folder / "tls ${x}.crt", project.folder / "tls.key"
    write_certificate(project.trust, key, ["secure.test", "*.secure.test"])

    def build(stack):
        one, two = (site(stack, name, NAMESPACE).service for name in ("one", "two"))
        late = TerraformVariable(stack, "late", type="string").string_value
        public = IngressController(
            stack,
            "served",
            namespace=NAMESPACE,
            replicas=1,
            http_node_port=8080,
            https_node_port=8443,
            max_body_size="2M",
            response_headers={"X-Text": TEXT, "X-Late": f"<{late}>", "X-Frame-Options": None},
            values={"static": {"accessLog": {}}, "pod_spec": {"nodeSelector": {"kubernetes.io/os": "linux"}}},
        )
        private = IngressController(
            stack, "hidden", namespace=NAMESPACE, replicas=1, service_type="ClusterIP", default_class=True
        )
        files = {"tls.crt": project.trust, "tls.key": "tls.key"}
        secret = Secret(stack, "tls", namespace=NAMESPACE, type="kubernetes.io/tls", files=files)
        public.publish(one, host="a.test")
        public.publish(two, host="a.test", path="/api")
        public.publish(one, host="a.test", path="/api/v1")
        public.publish(one, host="*.wild.test")
        public.publish(two, host="*.wild.test", path="/a-long-path")
        public.publish(one, host="x.wild.test")
        public.publish(one, host="secure.test", tls=secret)
        public.publish(two, host="secure.test", path="/api")
        public.publish(two, host="*.secure.test", tls="tls", redirect=False)
        public.publish(tcp_server(stack, "socket", NAMESPACE, UPGRADE).service, host="socket.test")
        public.expose(tcp_server(stack, "banner", NAMESPACE, "echo hello; cat").service, port=22, node_port=2022)
        private.publish(two, host="private.test")
        private.publish(public.service, host="x.secure.test", service_port="https")
        private.publish(two, host="a.test")

    project.env = {"TF_VAR_late": TEXT}
    project.output = project.deploy(build, live.cluster).output
    project.http, project.https, project.ssh = (live.embedded.forward(NODE_IP, port) for port in (8080, 8443, 2022))
    project.private = live.port(NAMESPACE, "hidden", 80)
    # Terraform cannot wait for a controller to read its routes.
    eventually(lambda: (fetch(project.http, "a.test").text, fetch(project.private, "a.test").text) == ("one", "two"))
    yield project
    live.kubectl("delete", "namespace", NAMESPACE, "--wait=false")
    live.kubectl("delete", "ingressclass", "hidden")


@pytest.mark.parametrize(
    ("host", "path", "app"),
    [
        ("a.test", "/", "one"),
        ("A.TEST:8080", "/api", "two"),
        ("a.test", "/api/", "two"),
        ("a.test", "/apis", "one"),
        ("a.test", "/api/v1/x", "one"),
        ("y.wild.test", "/", "one"),
        ("y.wild.test", "/a-long-path", "two"),
        ("x.wild.test", "/a-long-path", "one"),
        ("wild.test", "/", NOT_FOUND),
        ("z.y.wild.test", "/", NOT_FOUND),
        ("other.test", "/loaded", NOT_FOUND),
    ],
)
def test_the_exact_host_and_then_the_longest_path_wins(live, edge, host, path, app):
    assert fetch(edge.http, host, path).text == app


def test_each_controller_serves_only_its_own_class(live, edge):
    assert fetch(edge.private, "private.test").text == "two"
    assert fetch(edge.http, "private.test").text == NOT_FOUND
    assert (fetch(edge.http, "a.test").text, fetch(edge.private, "a.test").text) == ("one", "two")


def test_an_ingress_with_no_class_goes_to_the_default_one(live, edge):
    live.kubectl("create", "ingress", "classless", "-n", NAMESPACE, "--rule=classless.test/=one:8080")
    eventually(lambda: fetch(edge.private, "classless.test").text == "one")
    assert fetch(edge.http, "classless.test").text == NOT_FOUND


def test_tls_holds_for_every_path_of_its_host(live, edge):
    for path, app in (("/", "one"), ("/api/x?y=1", "two")):
        assert fetch(edge.https, "secure.test", path, trust=edge.trust).text == app
        moved = fetch(edge.http, "secure.test", path)
        assert (moved.status_code, moved.headers["location"]) == (301, f"https://secure.test{path}")
    assert fetch(edge.http, "secure.test", content=b"x").status_code == 308
    assert fetch(edge.https, "x.secure.test", trust=edge.trust).text == fetch(edge.http, "x.secure.test").text == "two"
    with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        fetch(edge.https, "a.test", trust=edge.trust)


def test_a_backend_that_speaks_https_is_reached(live, edge):
    assert fetch(edge.private, "x.secure.test").text == "two"


def test_headers_are_set_exactly_and_removed(live, edge):
    headers = fetch(edge.http, "a.test", "/cgi-bin/size").headers
    assert (headers["X-Text"], headers["X-Late"]) == (TEXT, f"<{TEXT}>")
    assert "X-Frame-Options" not in headers
    assert fetch(edge.private, "a.test", "/cgi-bin/size").headers["X-Frame-Options"] == "DENY"


def test_a_body_may_be_as_large_as_the_limit(live, edge):
    limit = 2 * 2**20
    assert fetch(edge.http, "a.test", "/cgi-bin/size", content=b"x" * limit).text.strip() == str(limit)
    with socket.create_connection(("127.0.0.1", edge.http), timeout=5) as connection:
        connection.sendall(f"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: {limit + 1}\r\n\r\n".encode())
        assert connection.makefile().readline().split()[1] == "413"


def test_a_websocket_passes_both_ways(live, edge):
    with socket.create_connection(("127.0.0.1", edge.http), timeout=5) as connection:
        stream = connection.makefile("rwb", buffering=0)
        stream.write(b"GET / HTTP/1.1\r\nHost: socket.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        status, *_ = iter(stream.readline, b"\r\n")
        assert b" 101 " in status
        for frame in (b"\x81\x03hi\n", b"\x81\x04bye\n"):
            stream.write(frame)
            assert stream.readline() == frame


def test_a_server_that_speaks_first_is_heard(live, edge):
    assert first_line(edge.ssh) == "hello"


def test_raw_values_take_effect_and_nothing_logs_an_error(live, edge):
    assert live.get(NAMESPACE, "deploy", "served")["spec"]["template"]["spec"]["nodeSelector"]
    fetch(edge.http, "a.test", "/logged")
    eventually(lambda: "GET /logged" in live.kubectl("logs", "-n", NAMESPACE, "deploy/served").stdout)
    assert " ERR " not in live.kubectl("logs", "-n", NAMESPACE, "deploy/hidden").stdout


def test_the_second_plan_is_empty_and_the_key_is_in_no_plan_or_state(live, edge):
    edge.assert_no_changes()
    stored = live.get(NAMESPACE, "secret", "tls")["data"]["tls.key"]
    written = edge.output + str(edge.plan_json()) + (edge.folder / "terraform.edge.tfstate").read_text()
    assert stored not in written
    assert (edge.folder / "tls.key").read_text().splitlines()[1] not in written


def test_a_pod_that_cannot_read_the_routes_takes_no_traffic(live, edge):
    live.kubectl("delete", "clusterrolebinding", f"gatehouse:{NAMESPACE}:hidden")
    live.kubectl("rollout", "restart", "-n", NAMESPACE, "deploy/hidden")

    def refusals():
        events = live.every(NAMESPACE, "events", "--field-selector=reason=Unhealthy")
        pod = live.newest_pod(NAMESPACE)
        return sum(e["count"] for e in events if e["involvedObject"]["name"] == pod and "404" in e["message"])

    eventually(lambda: refusals() >= 3)
    assert {fetch(edge.private, "private.test").text for _ in range(20)} == {"two"}
