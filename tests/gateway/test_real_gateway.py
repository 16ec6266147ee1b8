"""One deploy through the real Traefik, which the test runs as another team's gateway."""

import json
from collections import Counter

import dns.message
import pytest

from gatehouse.cluster.credentials import write_certificate
from tests.support.apps import query_over_grpc, start_apps
from tests.support.gateway import CLUSTER_IP, their_gateway
from tests.support.live import eventually
from tests.support.project import Project

APPS = "gateway-apps"
APP = f"""
    from cdktf import App, TerraformOutput
    from constructs_lib import ClusterStack, Gateway, Passthrough, SecretRef, ServiceRef, Split
    from gatehouse.embedded import embedded_cluster

    app = App()
    stack = ClusterStack(app, "edge", cluster=embedded_cluster())
    shop, canary, rpc, vault = (ServiceRef(name, "{APPS}", [8080]) for name in ("shop", "canary", "rpc", "vault"))
    listeners = dict(http_listener="web", https_listener={{"*.example.test": "websecure"}}, tls_listener="raw")
    shared = Gateway(stack, "shared", namespace="infra", redirect_namespace="{APPS}", **listeners)
    shared.publish(Split([(shop, 3), (canary, 1)]), host="shop.example.test")
    headers = dict(request_headers={{"X-Text": "${{a}}"}}, response_headers={{"X-Powered-By": None, "X-Mark": "yes"}})
    shared.publish(canary, host="shop.example.test", path="/api", strip_prefix=True, **headers)
    shared.publish(shop, host="plain.test", path="/a", exact=True, rewrite="/b", redirect=False)
    shared.publish(rpc, host="rpc.example.test", protocol="grpc", path="/coredns.dns.DnsService")
    shared.publish(vault, host="checked.example.test", protocol="https", backend_ca=SecretRef("ca", "ca.crt"))
    shared.publish(vault, host="vault.test", tls=Passthrough())
    shared.redirect("www.example.test", to="https://shop.example.test")
    shared.redirect("www.example.test", path="/old", to="https://new.test:8443/new/", permanent=False)
    TerraformOutput(stack, "address", value=list(shared.records[0].values))

    Gateway(stack, "closed", namespace="infra", http_listener="web").publish(shop, host="refused.test")
    app.synth()
"""


@pytest.fixture(scope="module")
def edge(live, gateway_crds, tmp_path_factory):
    edge = Project(tmp_path_factory.mktemp("gateway"))
    edge.env = dict(live.env)
    edge.pairs = {name: (edge.folder / f"{name}.crt", edge.folder / f"{name}.key") for name in ("tls", "app")}
    write_certificate(*edge.pairs["tls"], ["*.example.test"])
    write_certificate(*edge.pairs["app"], [f"vault.{APPS}.svc"])
    start_apps(live, APPS, ["shop", "canary", "tls-vault"], tls=edge.pairs["app"], rpc="rpc")
    live.kubectl("create", "secret", "generic", "ca", "-n", APPS, f"--from-file=ca.crt={edge.pairs['app'][0]}")
    with their_gateway(live, gateway_crds, *edge.pairs["tls"]) as edge.gateway:
        edge.synth_app(APP)
        edge.terraform("version")  # which runs init while the pods start
        eventually(lambda: edge.gateway.get("http://any.test/").status_code == 404)
        live.kubectl("wait", "-n", APPS, "--for=condition=Available", "deployments", "--all", "--timeout=90s")
        edge.output = " ".join(edge.apply(expect=1).output.split())
        yield edge
    live.kubectl("delete", "namespace", APPS, "--wait=false")


def test_a_split_shares_requests_by_weight(edge):
    apps = Counter(edge.gateway.get("https://shop.example.test/").json()["app"] for _ in range(20))
    assert apps == {"shop": 15, "canary": 5}


@pytest.mark.parametrize(
    ("url", "status", "location"),
    [
        ("http://shop.example.test/a?b=c", 301, "https://shop.example.test/a?b=c"),
        ("http://www.example.test/a?b=c", 301, "https://shop.example.test/a?b=c"),
        ("https://www.example.test/", 301, "https://shop.example.test/"),
        ("https://www.example.test/old/a", 302, "https://new.test:8443/new/a"),
    ],
)
def test_redirects(edge, url, status, location):
    answer = edge.gateway.get(url)
    assert (answer.status_code, answer.headers["location"]) == (status, location)


def test_paths_and_headers_are_changed(edge):
    answer = edge.gateway.get("https://shop.example.test/api/users?a=b")
    seen, sent = answer.json(), answer.json()["headers"]
    assert (seen["app"], seen["path"], sent["x-forwarded-prefix"]) == ("canary", "/users?a=b", "/api")
    assert (sent["x-text"], answer.headers["x-mark"], answer.headers.get("x-powered-by")) == ("${a}", "yes", None)
    assert edge.gateway.get("http://plain.test/a?c").json()["path"] == "/b?c"
    assert edge.gateway.get("http://plain.test/a/more").status_code == 404


def test_a_grpc_call_is_answered(edge):
    query = dns.message.make_query("a.test", "A")
    at = f"127.0.0.1:{edge.gateway.port(443)}"
    reply = query_over_grpc(at, "rpc.example.test", edge.pairs["tls"][0], query.to_wire())
    assert query.is_response(dns.message.from_wire(reply))


@pytest.mark.parametrize("url", ["https://checked.example.test/", "https://vault.test:9443/"])
def test_an_app_that_speaks_tls_is_reached(edge, url):
    assert edge.gateway.get(url).json()["app"] == "vault"


def test_records_follow_the_status_of_the_gateway(edge):
    assert json.loads(edge.terraform("output", "-json", "address").stdout) == [CLUSTER_IP]


def test_a_route_that_is_not_accepted_fails_the_deploy_and_status_says_why(edge):
    assert edge.output.count("Error: ") == 1
    assert "pod gateway-has-not-accepted-the-routes-see-log-" in edge.output
    output = " ".join(edge.gatehouse("status", expect=None).output.split())
    assert "the listener 'web' of the Gateway infra/closed has not accepted it (NotAllowedByListeners)" in output


def test_verify_asks_each_route_and_says_why_one_is_no_longer_accepted(edge, live):
    narrowed = [{"op": "replace", "path": "/spec/listeners/2/allowedRoutes/namespaces/from", "value": "Same"}]
    live.kubectl("patch", "gateway", "-n", "infra", "shared", "--type=json", "-p", json.dumps(narrowed))
    eventually(lambda: "NotAllowed" in json.dumps(live.every(APPS, "tlsroutes")))
    output = edge.gatehouse("verify", expect=3).stdout
    rows = {
        words[1]: " ".join(words[2:]) for words in map(str.split, output.splitlines()) if "infra/" in "".join(words[:1])
    }
    assert {route for route, row in rows.items() if not row.endswith(" ok")} == {"refused.test/", "vault.test/"}
    assert len(rows) == 9
    assert "http 301, https 200" in rows["shop.example.test/"]
    assert "https gRPC 12" in rows["rpc.example.test/coredns.dns.DnsService"]
    assert "the listener 'raw' of the Gateway infra/shared has not accepted it (NotAllowedByListeners)" in output
    assert "was changed outside Terraform" not in output


def test_explain_follows_a_url_through_the_gateway(edge):
    output = edge.gatehouse("explain", "http://shop.example.test/api/users").stdout
    assert f"the gateway has accepted the HTTPRoute {APPS}/shop-example-test-api-" in output
    assert "over https, the app answers 200" in output
