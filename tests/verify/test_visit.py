"""Wrong answers that the real Traefik does not give, from servers on loopback, and the paths that are asked for."""

import re
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler

import grpc
import pytest

from gatehouse.cluster.credentials import write_certificate
from gatehouse.health.router import standing
from gatehouse.verify.live import Address
from gatehouse.verify.routes import visit
from gatehouse.verify.routes.client import trusting
from gatehouse.verify.routes.matching import HEALTH_CALL, harmless_call, sample_path
from gatehouse.verify.routes.site import Site
from gatehouse.verify.routes.source import Source
from tests.support.echo import Server

OFFICE = {"allow": ["203.0.113.0/24"]}
PASSWORD = {"basic_auth": {"realm": "Staff"}}
SIGN_IN = {"forward_auth": {"url": "http://sso", "service": "apps/sso", "sign_in": "https://id.test/in"}}
MOVED = {"redirect_to": {"url": "https://new.test/b", "permanent": True, "keep_path": True}}
CORS = {"cors": {"origins": ["https://a.test"], "methods": ["GET"]}}


@pytest.fixture(autouse=True)
def _no_pause_between_attempts(monkeypatch):
    monkeypatch.setattr(visit.time, "sleep", lambda _: None)


def route(path="/", **behaviour):
    fields = {"namespace": "apps", "service": "web", "host": "a.test", "path": path, "tls": None, "redirect": False}
    return {**fields, "behaviour": {"path": path, **behaviour}}


def said(port, asked, scheme="http", trust="", **more):
    """The findings for a route, each as "verdict: text"."""
    site = Site(
        addresses={scheme: Address("127.0.0.1", port)},
        routes=[asked],
        source=Source.between("127.0.0.1", "127.0.0.1"),
        trust=lambda _: trusting(trust),
        **more,
    )
    found = visit.Visit(site, asked, "a.test", asked["path"], [scheme]).findings()
    return "\n".join(f"{each.verdict}: {each.text}" for each in found)


@pytest.fixture
def server():
    """Answers with `server.reply(headers)`, which returns a status and headers, and counts the requests."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            server.count += 1
            status, headers = server.reply(self.headers)
            self.send_response_only(status)
            for name, text in headers.items():
                self.send_header(name, text)
            self.end_headers()

        do_GET = do_OPTIONS = answer

        def log_message(self, *_):
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        server.count, server.port = 0, server.socket.getsockname()[1]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("behaviour", "status", "headers", "failure"),
    [
        (OFFICE, 200, {}, "got 200, though this machine asks from a private address (127.0.0.1)"),
        (PASSWORD, 204, {}, "got 204 with no login, so anyone gets in"),
        (PASSWORD, 401, {"WWW-Authenticate": 'Basic realm="app"'}, "no request for the password of 'Staff'"),
        ({"client_ca": {}}, 200, {}, "got 200 with no client certificate"),
        (SIGN_IN, 401, {}, "no redirect to https://id.test/in"),
        (SIGN_IN, 302, {"Location": "https://u:s3cret@evil.test/?s3cret"}, "to https://evil.test/, not to https://id"),
        (SIGN_IN, 302, {"Location": "https://id.test/in?rd=http://b.test/"}, "told to return to http://b.test/, not"),
        (SIGN_IN, 302, {"Location": "http://[x"}, "it redirects to http://[x"),
        (SIGN_IN, 500, {}, "check that the auth server apps/sso answers"),
        ({**MOVED, "path": "/a"}, 301, {"Location": "https://new.test/b/a"}, "/b/a, not to https://new.test/b"),
        (MOVED, 302, {"Location": "https://new.test/b/"}, "got 302 and no permanent redirect"),
        (CORS, 200, {}, "a CORS preflight from https://a.test is not allowed"),
        (CORS, 200, {"Access-Control-Allow-Origin": "*"}, "is allowed, though cors does not list it"),
        ({"response_headers": {"X-A": "b"}}, 200, {}, "the response header X-A is missing"),
        ({"response_headers": {"X-A": "b"}}, 200, {"X-A": "s3cret"}, "X-A has another value"),
        ({"response_headers": {"X-A": None}}, 200, {"X-A": "s3cret"}, "X-A is not removed"),
        ({"external": {"host": "nas.test", "port": 80}}, 502, {}, "check that the pods can reach nas.test:80"),
        ({"protocol": "grpc"}, 200, {}, "over http with HTTP/2, no answer"),
    ],
)
def test_a_wrong_answer_fails_and_shows_no_secret(server, behaviour, status, headers, failure):
    server.reply = lambda _: (status, headers)
    found = said(server.port, route(**behaviour))
    assert re.search(f"(?m)^failed: .*{re.escape(failure)}", found), found
    assert "s3cret" not in found


def test_an_allow_list_that_believes_a_forged_address_fails_unless_this_machine_is_a_trusted_proxy(server):
    server.reply = lambda headers: (200 if headers["X-Forwarded-For"] == "203.0.113.1" else 403, {})
    assert "failed: over http, got 200 with a forged X-Forwarded-For" in said(server.port, route(**OFFICE))
    assert "failed" not in said(server.port, route(**OFFICE), believed=["127.0.0.0/8"])


def test_a_redirect_from_a_node_port_must_lead_to_the_other_node_port(server):
    server.reply = lambda _: (301, {"Location": "https://a.test/"})
    asked = {**route(), "redirect": True}
    assert said(server.port, asked) == "ok: over http, it redirects to https://a.test/"
    failure = "failed: over http on the node port 8080, it redirects to https://a.test/, not to https://a.test:8443/"
    assert failure in said(server.port, asked, node_ports=(8080, 8443))


@pytest.mark.parametrize(("burst", "requests"), [(1, 0), (3, 1), (8, 4)])
def test_half_of_a_rate_limits_burst_is_left_even_when_the_route_fails(server, burst, requests):
    server.reply = lambda _: (200, {})
    found = said(server.port, route(**PASSWORD, **CORS, rate_limit={"burst": burst}))
    assert server.count == requests
    assert ("so anyone gets in" if requests else "not-asked: some requests over http") in found


def test_a_route_that_cannot_be_asked_still_fails_if_the_router_has_closed_it(server):
    found = said(server.port, route(rate_limit={"burst": 1}), why_closed=lambda _: "its Secret is gone")
    assert "failed: the controller has closed the route: its Secret is gone" in found


def test_a_guard_is_tried_even_when_the_certificate_is_wrong_and_passthrough_must_reach_the_app(server, tmp_path):
    write_certificate(*(pair := (tmp_path / "crt", tmp_path / "key")), ["other.test"])
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(*pair)
    with Server(("127.0.0.1", 0), server.RequestHandlerClass) as secure:
        secure.socket = context.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=secure.serve_forever, args=(0.01,), daemon=True).start()
        port, server.reply = secure.socket.getsockname()[1], lambda _: (200, {})
        found = said(port, route(client_ca={}), "https", pair[0].read_text())
        server.reply = lambda _: (404, {"Gatehouse-Answer": "no-route"})
        ended = said(port, route(passthrough=True), "https")
        secure.shutdown()
    assert "Hostname mismatch" in found
    assert "failed: over https, got 200 with no client certificate" in found
    assert "failed: over https, the controller ends TLS itself" in ended


def test_the_status_of_a_real_grpc_health_call_is_read_from_its_trailers():
    service, method = HEALTH_CALL.split("/")[1:]
    serving = grpc.unary_unary_rpc_method_handler(lambda *_: b"\x08\x01")
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler(service, {method: serving})])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        assert said(port, route(protocol="grpc")) == "ok: over http, the app answers a gRPC call with status 0"
    finally:
        server.stop(None)


@pytest.mark.parametrize(
    ("behaviour", "call"),
    [
        ({"path": "/"}, HEALTH_CALL),
        ({"path": "/rpc", "strip_prefix": True}, f"/rpc{HEALTH_CALL}"),
        ({"path": "/shop.Orders"}, "/shop.Orders/GatehouseVerify"),
        ({"path": "/shop.Orders/DeleteAll", "match": "exact"}, None),
        ({"path": "/", "rewrite": "/shop.Orders/DeleteAll"}, None),
    ],
)
def test_no_grpc_call_can_run_a_method_of_the_app(behaviour, call):
    asked = route(**behaviour)
    assert harmless_call(asked, [asked]) == call


@pytest.mark.parametrize(
    ("expression", "path"),
    [
        (r"/v(\d+)/(.*)", "/v1/"),
        (r"/api(/|$)(.*)", "/api/"),
        (r"/[0-9a-f]{4}-[^/a]+\.(?:png|jpg)$", "/aaaa-1.png"),
        (r"/(taken|free)$", "/free"),
        (r"/taken$", None),
        (r"/\s+", None),
        (r"/\.\./x", None),
    ],
)
def test_a_regular_expression_gets_a_path_that_no_other_route_takes(expression, path):
    asked = route(expression, match="regex")
    assert sample_path(asked, [asked, route("/taken", match="exact"), route()]) == path


def test_a_prefix_is_asked_for_below_an_exact_route_with_the_same_path():
    asked = route("/a")
    assert sample_path(asked, [asked, route("/a", match="exact")]) == "/a/gatehouse-verify"


@pytest.mark.parametrize(
    ("own", "peer", "allow", "possible"),
    [
        ("198.51.100.9", "192.0.2.1", "203.0.113.0/24", False),
        ("203.0.113.9", "192.0.2.1", "203.0.113.0/24", True),
        ("192.168.1.5", "192.0.2.1", "203.0.113.0/24", True),  # NAT may give it any public address
        ("192.168.1.5", "192.0.2.1", "10.0.0.0/8", False),
        ("127.0.0.1", "127.0.0.1", "172.16.0.0/12", True),  # a port that Docker publishes
        ("::1", "::1", "2001:db8::/32", False),
    ],
)
def test_an_allow_list_must_refuse_only_an_address_that_is_surely_outside_it(own, peer, allow, possible):
    assert Source.between(own, peer).may_be_in([allow]) == possible


def test_a_problem_that_the_router_took_back_is_no_reason():
    lines = ["ERROR a is closed: x.", "ERROR b is closed: y.", "INFO No longer so: a is closed: x.", "INFO started"]
    assert standing("\n".join(f"2026-01-01 10:00:00,001 {line}" for line in lines)) == ["b is closed: y."]
