"""The real cert-manager, from its chart, gets certificates from Pebble through our DNS and ingress.

It needs cert-manager's five programs in GATEHOUSE_PROGRAMS, and its chart in GATEHOUSE_CERT_MANAGER_CHART.
"""

import base64
import json
import os
import socket
import ssl
import time
from types import SimpleNamespace

import pytest

from constructs_lib import DnssecKey
from constructs_lib.acme.challenge_server import DEFAULT_IMAGE
from constructs_lib.dns.zones.dnssec import write_key
from gatehouse.cluster import NODE_IP, control
from gatehouse.cluster.state import State
from tests.support import unbound
from tests.support.live import Load, answers, eventually
from tests.support.pebble import MANAGEMENT_PORT, Pebble
from tests.support.programs import from_debian, needs
from tests.support.project import Project, run
from tests.support.web import fetch

PROGRAMS = [f"cert-manager-{name}" for name in ("controller", "webhook", "cainjector", "acmesolver", "startupapicheck")]
CHART = os.environ.get("GATEHOUSE_CERT_MANAGER_CHART")
pytestmark = [needs(*PROGRAMS), pytest.mark.skipif(not CHART, reason="GATEHOUSE_CERT_MANAGER_CHART is not set")]

RESOLVER_PORT, PRIVATE_ADDRESS = 5311, "10.96.0.80"
APP = """
from cdktf import App
from constructs_lib import *
from gatehouse.embedded import embedded_cluster
from tests.support.web import site

app = App()
stack = ClusterStack(app, "edge", cluster=embedded_cluster())
zone = Zone("example.test", nameservers=["ns1"])
zone.add("ns1", "A", {node!r})
zone.add("*", "A", {node!r})
zone.add("@", "CAA", '0 issue "pebble.test"')
keys = [DnssecKey.from_file({key!r})]
dns = CoreDns(stack, "dns", namespace="dns", zones=[zone], dnssec_keys=keys, replicas=1)

pebble = dict(email="ops@example.test", server={url!r}, ca_bundle={trust!r}, caa_name="pebble.test")
resolver = "{node}:{resolver}"
values = {{"dns01RecursiveNameservers": resolver, "dns01RecursiveNameserversOnly": True,
          "extraArgs": [f"--acme-http01-solver-nameservers={{resolver}}"]}}
issuer = AcmeIssuer(stack, "pebble", dns=dns, chart=Chart.folder({chart!r}), values=values, **pebble)
by_http = AcmeIssuer(stack, "by-http", **pebble)
solver = {{"http01": {{"ingress": {{"ingressClassName": "nginx", "serviceType": "ClusterIP"}}}}}}
AcmeIssuer(stack, "theirs", solvers=[solver], **pebble)

wildcard = Certificate(stack, "wildcard", namespace="ingress", hosts=["example.test", "*.example.test"], issuer=issuer)
public = IngressController(stack, "public", namespace="ingress", addresses=[{node!r}], dns=dns, default_tls=wildcard,
                           http_node_port=80, https_node_port=443, keep_client_address=True, replicas=2)
public.expose(dns.service, port=53)
private = IngressController(stack, "private", namespace="private", service_type="ClusterIP", cluster_ip={private!r},
                            replicas=1)
web = site(stack, "web", "apps")
public.publish(web.service, host="example.test")
public.publish(web.service, host="app.example.test")
public.publish(web.service, host="guarded.http.example.test", tls=by_http, allow=["203.0.113.0/24"])
public.publish(web.service, host="plain.http.example.test", tls=Issuer("theirs"), allow=["203.0.113.0/24"])
private.publish(web.service, host="wiki.corp.example.test", tls=issuer)
{more}
app.synth()
"""


@pytest.fixture(scope="module")
def edge(live, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("certificates"))
    project.env = live.env
    _, libraries, knot = from_debian("knot", "usr/sbin/knotd")
    run("env", libraries, "gatehouse", "cluster", "load", knot, "--name", DEFAULT_IMAGE, env=live.env)
    key = write_key("example.test", project.folder)
    unbound.validator(live, project.folder, RESOLVER_PORT, "example.test", NODE_IP, DnssecKey.from_file(key).ds)
    pebble = Pebble(project.folder, NODE_IP, f"{NODE_IP}:{RESOLVER_PORT}")
    control.run(State(live.embedded.directory), control.Program("pebble", pebble.command))
    root = eventually(lambda: pebble.root(f"127.0.0.1:{live.embedded.forward(NODE_IP, MANAGEMENT_PORT)}"))
    settings = {"node": NODE_IP, "key": str(key), "url": pebble.url, "trust": pebble.trust, "chart": CHART}

    def write(more=""):
        project.synth_app(APP.format(**settings, resolver=RESOLVER_PORT, private=PRIVATE_ADDRESS, more=more))

    write()
    deployed = run("cdktf", "deploy", "--auto-approve", "--no-color", cwd=project.folder, env=live.env, timeout=1200)
    ports = {"public": live.embedded.forward(NODE_IP, 443), "private": live.embedded.forward(PRIVATE_ADDRESS, 443)}
    project.env = {**live.env, "SSL_CERT_FILE": str(root)}
    return SimpleNamespace(project=project, write=write, root=root, output=deployed.output, **ports)


def served(edge, host):
    context = ssl.create_default_context(cafile=edge.root)
    with socket.create_connection(("127.0.0.1", edge.public), 5) as plain:  # noqa: SIM117
        with context.wrap_socket(plain, server_hostname=host) as connection:
            return connection.getpeercert()["serialNumber"]


def challenge_server(live):
    (secret,) = live.every("cert-manager", "secrets", "-l", "app.kubernetes.io/name=acme-challenges")
    return secret["metadata"]["name"], secret["data"]["key"]


def test_when_the_deploy_ends_each_host_has_a_trusted_certificate(edge):
    for host in ("example.test", "app.example.test"):
        assert fetch(edge.public, host, trust=edge.root).text == "web"
    assert fetch(edge.private, "wiki.corp.example.test", trust=edge.root).text == "web"
    assert fetch(edge.public, "guarded.http.example.test", trust=edge.root).status_code == 403


def test_a_solver_of_another_class_gets_past_the_redirect_and_the_guard(edge):
    assert eventually(lambda: fetch(edge.public, "plain.http.example.test", trust=edge.root), 120).status_code == 403


def test_the_second_plan_is_empty_and_the_key_is_in_no_plan_state_or_release(live, edge):
    edge.project.assert_no_changes()
    name, stored = challenge_server(live)
    key = base64.b64decode(stored).decode()
    states = [path.read_text() for path in edge.project.folder.rglob("*.tfstate*")]
    texts = [
        *states,
        json.dumps(edge.project.plan_json()),
        edge.output,
        live.helm("get", "all", "-n", "cert-manager", name),
    ]
    assert states
    assert len(base64.b64decode(key)) == 32
    assert not any(secret in text for secret in (key, stored) for text in texts)


def test_verify_passes_and_status_has_the_expiry(edge):
    edge.project.gatehouse("verify")
    assert "certificate wildcard" in edge.project.gatehouse("status").stdout


def test_a_renewal_loses_no_request_and_outlasts_a_restart_of_the_challenge_server(live, edge):
    before, pods = served(edge, "app.example.test"), live.every("dns", "pods") + live.every("ingress", "pods")
    (name, key), resolver = challenge_server(live), live.embedded.forward(NODE_IP, RESOLVER_PORT)
    issuing = {"type": "Issuing", "status": "True", "reason": "ManuallyTriggered"}  # as `cmctl renew` does
    patch = json.dumps([{"op": "add", "path": "/status/conditions/-", "value": issuing}])
    with Load(lambda: fetch(edge.public, "app.example.test", trust=edge.root).text == "web") as load:
        live.kubectl(
            "patch", "-n", "ingress", "certificate/wildcard", "--subresource=status", "--type=json", "-p", patch
        )
        eventually(lambda: answers(resolver, "_apex._challenges.example.test", "TXT"), 120)
        live.kubectl("delete", "pod", "-n", "cert-manager", f"{name}-0")
        eventually(lambda: served(edge, "app.example.test") != before, 400)
        assert load.results_after(time.monotonic()) == {"True"}
    assert load.lost == 0
    assert challenge_server(live)[1] != key
    assert live.every("dns", "pods") + live.every("ingress", "pods") == pods
    edge.project.assert_no_changes()


def test_a_certificate_that_cannot_be_issued_fails_the_deploy_and_the_commands_say_why(edge):
    edge.write(
        'lost = Certificate(stack, "lost", namespace="apps", hosts=["lost.other.test"], issuer=by_http, timeout=40)\n'
        'public.publish(web.service, host="lost.other.test", tls=lost, record=False)'
    )
    reason = "lost.other.test, by HTTP-01: Waiting for HTTP-01 challenge propagation"
    assert reason in " ".join(edge.project.gatehouse("deploy", "--yes", expect=1).output.split())
    assert reason in " ".join(edge.project.gatehouse("verify", expect=3).output.split())
    assert reason in " ".join(edge.project.gatehouse("status").output.split())
    assert fetch(edge.public, "app.example.test", trust=edge.root).text == "web"
