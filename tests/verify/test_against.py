"""`verify --against` between two small servers on loopback. test_switching.py has real controllers."""

import itertools
import json
import random
import socket
import ssl
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler

import grpc
import pytest
import typer
from typer.testing import CliRunner

from gatehouse.verify import as_json
from gatehouse.verify.against import output
from gatehouse.verify.against.address import OldAddress, by_controller, parse_against
from gatehouse.verify.against.controller import port_differences
from gatehouse.verify.against.old_routes import old_routes
from gatehouse.verify.against.result import Comparison, Kind, Usual
from gatehouse.verify.against.routes import compare_routes
from gatehouse.verify.against.sides import Side
from gatehouse.verify.live import Address
from gatehouse.verify.results import Results
from gatehouse.verify.routes.client import trusting
from gatehouse.verify.routes.site import Site
from gatehouse.verify.routes.source import Source
from tests.importing.ingresses import ingress
from tests.support.certificates import write_certificate
from tests.support.echo import Server

SECRET = "s3cret"
NO_ROUTE = 404, {"Gatehouse-Answer": "no-route"}, "404 page not found\n"
CORS = {"cors": {"origins": ["https://b.test"], "methods": ["GET"]}}
TLS = {"tls": {"namespace": "apps", "secret": "tls"}}


def nginx_page(status, **headers):
    page = f"<html>\r\n<head><title>{status}</title></head>\r\n<body>\r\n<hr><center>nginx</center>\r\n</body></html>"
    return status, {"Content-Type": "text/html", **headers}, page


def route(path="/", host="a.test", tls=None, **behaviour):
    fields = {"namespace": "apps", "service": "web", "host": host, "path": path, "tls": tls, "redirect": bool(tls)}
    return {**fields, "behaviour": {"path": path, **behaviour}}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        reply = self.server.reply
        if self.headers["Host"].endswith(".invalid"):
            reply = self.server.default
        else:
            self.server.log.append((self.command, self.path, dict(self.headers)))
        status, headers, body = reply(self) if callable(reply) else reply
        self.send_response_only(status)
        for name, text in headers.items():
            self.send_header(name, text)
        self.end_headers()
        for chunk in [body] if isinstance(body, str) else body:
            self.wfile.write(chunk.encode())

    do_GET = do_OPTIONS = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def compare():
    """Each side is a status, headers and a body, or a function from the request to those."""

    def serve(stack, reply, default, files):
        server = stack.enter_context(Server(("127.0.0.1", 0), Handler))
        server.reply, server.default, server.log = reply, default, []
        if files:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(files["tls.crt"], files["tls.key"])
            server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        stack.callback(server.shutdown)
        return server

    def compare(old, ours, *routes, default=None, certificates=(None, None), trust="", ingresses=()):
        with ExitStack() as stack:
            defaults = default or nginx_page(404), (404, {}, NO_ROUTE[2])
            servers = [serve(stack, *each) for each in zip((old, ours), defaults, certificates, strict=True)]
            scheme = "https" if certificates[0] else "http"
            at = [{scheme: Address(*server.socket.getsockname())} for server in servers]
            source = Source.between("127.0.0.1", "127.0.0.1")
            site = Site(addresses=at[1], routes=routes or [route()], source=source, trust=lambda _: trusting(trust))
            olds = old_routes(ingresses, [], "public")
            compare_routes(result := Comparison("edge/public", "old.test"), site, Side(at[0]), olds)
        result.logs, result.text = [server.log for server in servers], "\n".join(output.lines(result))
        assert SECRET not in result.text + as_json.render(Results(against=[result]))
        return result

    return compare


def test_both_sides_get_the_same_requests_at_every_edge_and_none_can_change_anything(compare):
    result = compare((200, {}, "a"), (200, {}, "a"), route("/api", **CORS))
    assert result.passed
    assert result.logs[0] == result.logs[1]
    assert [(method, path, headers.get("Origin")) for method, path, headers in result.logs[0]] == [
        ("GET", "/api", None),
        ("GET", "/api/gatehouse-verify", None),
        ("GET", "/api?gatehouse-verify=a%20b&b=1", None),
        ("GET", "/api/", None),
        ("GET", "/API", None),
        ("GET", "/apis", None),
        ("GET", "/", None),
        ("OPTIONS", "/api", "https://b.test"),
        ("OPTIONS", "/api", "https://gatehouse-verify.invalid"),
        ("GET", "/api", "https://b.test"),
    ]
    assert result.requests == 10


def test_a_difference_at_an_edge_names_the_request_and_its_usual_cause(compare):
    def ours(request):
        return (200, {}, "api") if request.path.partition("?")[0].split("/")[1] == "api" else NO_ROUTE

    def old(request):
        return (200, {}, "api") if request.path.lower().startswith("/api") else nginx_page(404)

    result = compare(old, ours, route("/api"))
    assert [(each.request, each.edge) for each in result.differences] == [
        ("GET http://a.test/API", "other letter case"),
        ("GET http://a.test/apis", "a longer name"),
    ]
    assert "answers 200, and ours answers 404 as it has no such route; ingress-nginx ignores letter" in result.text
    document = json.loads(as_json.render(Results(against=[result])))
    assert not document["passed"]
    assert document["against"][0]["differences"][0].keys() == {"kind", "route", "request", "edge", "text"}


def test_every_route_that_differs_is_named(compare):
    routes = [route(host=f"{name}.test") for name in "abcdefg"]
    text = compare(nginx_page(401), having(), *routes).text
    assert all(f"  GET http://{each['host']}/\n" in text for each in routes)


def to(url, status=302):
    return status, {"Location": url}, ""


def having(**headers):
    return 200, {name.replace("_", "-"): text for name, text in headers.items()}, "page"


@pytest.mark.parametrize(
    ("old", "ours", "kind", "words"),
    [
        (nginx_page(401), having(), Kind.GUARD, "ours answers 200, so it lets in a client that was refused"),
        (to("/a", 301), to("/a"), Kind.STATUS, "redirects with 301, and ours redirects with 302"),
        (to(f"//u:{SECRET}@b.test/x;{SECRET}?{SECRET}"), to("/y"), Kind.REDIRECT, "b.test/x, and ours to http://a."),
        (to("https://b.test:8443/"), to("https://b.test/"), Kind.REDIRECT, "to https://b.test:8443/, and ours"),
        (to(f"/in?rd={SECRET}"), to("/in?rd=b"), Kind.REDIRECT, "other values for the parameter rd"),
        (to(f"/in?{SECRET}"), to("/in"), Kind.REDIRECT, "Only the old redirect has a query"),
        (to("http://[x"), to("/"), Kind.REDIRECT, "to something that is no URL"),
        (having(X_Frame_Options="DENY"), having(), Kind.HEADER, '"DENY" on the old controller, and absent on ours'),
        (having(Cache_Control="\x1b[2J"), having(), Kind.HEADER, r'"\x1b[2J" on the old'),
        (having(X_Key=SECRET), having(X_Key="b"), Kind.HEADER, "The header x-key has another value"),
        (having(Set_Cookie=f"id={SECRET}"), having(), Kind.HEADER, "Only the old controller sends the cookie id"),
        (having(Set_Cookie=SECRET), having(), Kind.HEADER, "the cookie with no name"),
        (having(Set_Cookie="id=a; Secure"), having(Set_Cookie="id=a"), Kind.HEADER, "id has other attributes"),
        (having(Access_Control_Allow_Origin="*"), having(), Kind.CORS, "Only the old controller lets a page"),
        ((200, {}, SECRET), (200, {}, "other"), Kind.BACKEND, "The content differs, so another app answers"),
        ((200, {}, f'{{"app": "{SECRET}"}}'), (200, {}, '{"app": "b"}'), Kind.BACKEND, "in the JSON fields app"),
        ((200, {}, "[" * 5000), (200, {}, "b"), Kind.BACKEND, "The content differs"),
        ((404, {}, "No such user"), NO_ROUTE, Kind.BACKEND, "Ours answers 404 by itself"),
    ],
)
def test_a_difference_is_said_once_with_no_secret(compare, old, ours, kind, words):
    result = compare(old, ours)
    assert {each.kind for each in result.differences} == {kind}
    assert result.text.count(words) == 1, result.text
    assert not result.passed


def noisy(app="shop", **more):
    pods = random.Random(len(more))

    def reply(_):
        once, pod = uuid.uuid4().hex, pods.choice("ab")
        headers = {"Date": once, "ETag": once, "X-Pod": pod, "Set-Cookie": f"id={once}; Expires={once}", **more}
        return 200, headers, f"<h1>{app}</h1><input value={once}>pod {pod}\nX-Forwarded-Server: {len(more)}"

    return reply


def test_what_varies_is_no_difference_and_hides_none(compare):
    assert compare(noisy(), noisy(**{"X-Request-Id": "1"}), route("/a"), route("/b")).passed
    assert {each.kind for each in compare(noisy(), noisy("blog")).differences} == {Kind.BACKEND}


def test_a_weighted_split_is_no_difference_though_its_sides_answer_differently(compare):
    def split(seed):
        dice = random.Random(seed)
        return lambda _: dice.choice([(200, {"X-V": "1"}, "one"), (200, {}, "two"), (418, {}, "three")])

    result = compare(split(1), split(2), route("/a", split=[]))
    assert result.passed
    assert "a.test/a: the weights of a split" in result.text


def allowing(status, **more):
    def reply(request):
        allowed = request.headers["Origin"] == "https://b.test"
        headers = {"Access-Control-Allow-Origin": "https://b.test", **more} if allowed else {}
        return status if request.command == "OPTIONS" else 200, headers, ""

    return reply


@pytest.mark.parametrize(
    ("old", "ours", "behaviour", "usual"),
    [
        (to("https://a.test:30443/x", 308), to("https://a.test/x", 301), {}, {Usual.REDIRECT_STATUS}),
        (to("/x"), to("http://a.test:80/x"), {}, set()),
        (lambda _: to(f"/in?state={uuid.uuid4()}"), lambda _: to(f"/in?state={uuid.uuid4()}"), {}, set()),
        (nginx_page(403), (403, {"X-Content-Type-Options": "nosniff"}, "Forbidden"), {}, {Usual.ERROR_PAGES}),
        (nginx_page(403), (403, {}, "The auth server's page"), {"forward_auth": {}}, set()),
        (having(), having(Server="gunicorn", Vary="Origin", Strict_Transport_Security="a"), {}, {Usual.SERVER}),
        (nginx_page(400), nginx_page(421), {"client_ca": {}}, set()),
        (having(Set_Cookie="INGRESSCOOKIE=a"), having(Set_Cookie="route-0a1b2c3d=b"), {"sticky": True}, {Usual.STICKY}),
        (
            nginx_page(401, **{"WWW-Authenticate": 'Basic realm=""'}),
            (401, {"WWW-Authenticate": 'Basic realm="Login"'}, "401 Unauthorized\n"),
            {"basic_auth": {}},
            {Usual.REALM},
        ),
        (
            allowing(204, **{"Access-Control-Allow-Methods": "PUT, GET"}),
            allowing(200, **{"Access-Control-Allow-Methods": "GET,PUT"}),
            CORS,
            {Usual.PREFLIGHT},
        ),
    ],
)
def test_the_ways_of_each_engine_are_summed_up_and_fail_nothing(compare, old, ours, behaviour, usual):
    result = compare(old, ours, route(**behaviour))
    assert result.passed, result.text
    assert result.usual - {Usual.ERROR_PAGES} <= usual <= result.usual
    assert all(result.text.count(each) == 1 for each in usual)


def test_a_dropped_final_slash_is_usual_only_on_the_way_to_https(compare):
    def old(request):
        return to(f"https://a.test{request.path.removesuffix('/')}", 308)

    result = compare(old, lambda request: to(f"https://a.test{request.path}", 301), route("/a"))
    assert result.passed
    assert Usual.FINAL_SLASH in result.usual
    assert not compare(to("https://b.test/a"), to("https://b.test/a/")).passed


def test_a_default_backend_is_an_error_page_if_it_answers_404_and_a_difference_if_it_serves(compare):
    def side(missing):
        return lambda request: (200, {}, "a") if request.path.partition("?")[0] == "/a" else missing

    custom = 404, {}, "Our own sorry page"
    assert compare(side(custom), side(NO_ROUTE), route("/a", match="exact"), default=custom).passed
    (found,) = compare(having(), having(), default=having()).differences
    assert (found.kind, found.edge) == (Kind.STATUS, "a host that has no route")
    (found,) = compare(having(), having(), default=NO_ROUTE).differences
    assert "leads to a Traefik of Gatehouse" in found.text


def old_ingress(path="/", name="web", host="a.test", of_class="nginx", **annotations):
    manifest = ingress(name, path, host=host, **annotations)
    manifest["spec"]["ingressClassName"] = of_class
    return manifest


def test_a_path_or_a_host_that_only_an_old_ingress_has_is_asked_too(compare):
    def old(request):
        return nginx_page(401) if request.path == "/admin" else having()

    def ours(request):
        return having() if request.headers["Host"] == "a.test" else NO_ROUTE

    assert "as no Ingress of ingress-nginx was found" in (blind := compare(old, ours)).text
    assert blind.passed
    olds = [old_ingress(), old_ingress("/admin", "admin", auth_type="basic"), old_ingress(name="b", host="b.test")]
    result = compare(old, ours, ingresses=[*olds, old_ingress(name="raw", host="c.test", of_class="public")])
    assert [(each.kind, each.request) for each in result.differences] == [
        (Kind.GUARD, "GET http://a.test/admin"),
        (Kind.STATUS, "GET http://b.test/"),
    ]


OFFICE = {"whitelist_source_range": "10.0.0.0/8, 192.0.2.1"}


def rate(count, seconds):
    return {"rate_limit": {"count": count, "seconds": seconds, "burst": 500}}


@pytest.mark.parametrize(
    ("annotations", "behaviour", "words"),
    [
        (OFFICE, {}, "has an allow-list, and our route has none"),
        (OFFICE, {"allow": ["10.0.0.0/7"]}, "has addresses that the old"),
        (OFFICE, {"allow": ["10.1.0.0/16", "::/0"]}, "has addresses that the old"),
        (OFFICE, {"allow": ["10.1.0.0/16", "192.0.2.1/32"]}, None),
        (OFFICE, {"middlewares": ["office@file"]}, None),
        ({"denylist_source_range": "10.0.0.0/8"}, {}, "has an allow-list"),
        ({**OFFICE, "auth_url": "http://sso"}, {"allow": ["10.0.0.0/8"]}, "has a login, and our route has none"),
        ({"limit_rps": "100"}, {}, "has a rate limit, and our route has none"),
        ({"limit_rpm": "100"}, rate(2, 1), "allows more than"),
        ({"limit_rpm": "100", "limit_rps": "100"}, rate(100, 1), "allows more than"),
        ({"limit_rps": "20"}, rate(20, 1), "or its burst allows more than"),
        ({"whitelist_source_range": "10.0.0.0/9,10.128.0.0/9"}, {"allow": ["10.0.0.0/8"]}, None),
        ({"limit_rps": "100"}, rate(6000, 60), None),
    ],
)
def test_a_guard_that_this_machine_does_not_meet_is_read_from_the_old_ingress(compare, annotations, behaviour, words):
    result = compare(having(), having(), route(**behaviour), ingresses=[old_ingress(**annotations)])
    assert [(each.kind, words in each.text) for each in result.differences] == [(Kind.GUARD, True)] * bool(words)


def test_a_guard_that_only_one_of_two_old_classes_has_is_no_difference(compare):
    olds = [old_ingress(**OFFICE), old_ingress(name="inner", of_class="nginx-inner")]
    result = compare(having(), having(), ingresses=olds)
    assert result.passed
    assert "a.test/: what only the Ingress of one of several classes shows (The old Ingress has an allow" in result.text


INSIDE = {"allow": ["10.0.0.0/8"]}


@pytest.mark.parametrize(
    ("old", "routes", "url"),
    [
        ({"path": "/(a|b)", "use_regex": "true"}, [route("/a", **INSIDE), route()], "a.test/b"),
        ({"path": "/a"}, [route("/a", match="exact", **INSIDE), route()], "a.test/a/gatehouse-verify"),
        ({"path": "/a"}, [route("/a", **INSIDE), route("/a/open")], "a.test/a/open"),
        ({"host": "*.a.test"}, [route(host="*.a.test", **INSIDE), route(host="b.a.test")], "b.a.test/"),
        ({"server_alias": "b.test"}, [route(**INSIDE), route(host="b.test")], "b.test/"),
    ],
)
def test_every_route_that_gets_requests_of_an_old_one_needs_its_guard(compare, old, routes, url):
    result = compare(having(), having(), *routes, ingresses=[old_ingress(**old, **OFFICE)])
    assert [(each.kind, each.request) for each in result.differences] == [(Kind.GUARD, f"GET http://{url}")]


def test_a_rule_with_no_host_and_the_host_of_a_www_redirect_are_asked(compare):
    def old(request):
        return having() if request.headers["Host"] == "a.test" else to("http://a.test/")

    def default(request):
        return having() if request.path == "/status" else nginx_page(404)

    olds = [old_ingress(from_to_www_redirect="true"), old_ingress("/status", "status", host="")]
    result = compare(old, having(), default=default, ingresses=olds)
    assert {each.request for each in result.differences} == {
        "GET http://www.a.test/",
        "GET http://gatehouse-verify.invalid/status",
    }


def test_what_an_old_ingress_has_and_cannot_be_compared_is_named(compare):
    olds = [
        old_ingress(limit_connections="5"),
        old_ingress(name="next", canary="true", canary_by_header="X-Next"),
        old_ingress(r"/u/\p{L}+", "users", use_regex="true"),
    ]
    result = compare(having(), having(), ingresses=olds)
    assert result.passed
    assert "a.test/: the old Ingress's limit-connections, which" in result.text
    assert "a.test/: the old Ingress's canary-by-header, which" in result.text
    assert r"a.test/u/\p{L}+: any request, as no harmless one" in result.text


@pytest.mark.parametrize(("sides", "is_same"), [(["web", "next"], True), (["admin", "next"], False), ([], False)])
def test_the_services_of_a_canary_are_read_from_the_old_ingresses(compare, sides, is_same):
    olds = [old_ingress(), old_ingress(name="next", canary="true", canary_weight="20")]
    split = {"split": [{"service": each, "weight": 1} for each in sides]} if sides else {}
    result = compare(having(), having(), route(**split), ingresses=olds)
    assert result.passed == is_same
    assert ("The old Ingresses lead to apps/next and apps/web, and our route to" in result.text) != is_same


def test_an_old_side_that_takes_connections_and_answers_nothing_is_one_difference(compare):
    def hang_up(_):
        raise ConnectionResetError

    (found,) = compare(hang_up, having(), route("/a", **CORS), default=hang_up).differences
    assert found.text == "The old controller answers no request at old.test"


@pytest.mark.parametrize("burst", [1, 2, 9, 40])
def test_the_routes_of_a_host_together_get_at_most_half_of_their_burst(compare, burst):
    limit = {"rate_limit": {"count": 1, "seconds": 60, "burst": burst}}
    result = compare(nginx_page(401), having(), route("/a", **limit), route("/b", **limit))
    assert [len(log) for log in result.logs] == [burst // 2] * 2
    assert "to leave half of the rate limit's burst" in result.text
    assert not result.passed
    assert ("nothing compared" if burst == 1 else "lets in a client") in result.text


def test_a_route_is_left_alone_once_a_side_says_that_its_limit_is_reached(compare):
    result = compare(nginx_page(429), having(), route("/a"))
    assert len(result.logs[0]) == 1
    assert not result.differences
    assert "has reached a rate limit" in result.text


def test_an_answer_with_no_end_is_read_only_in_part(compare):
    def endless(kind):
        return lambda _: (200, {"Content-Type": kind}, itertools.repeat("data: 1\n" * 4096, 10_000))

    assert compare(endless("video/mp4"), endless("video/mp4")).passed
    assert "its answer is a stream" in compare(endless("text/event-stream"), endless("text/event-stream")).text


def test_a_certificate_differs_if_clients_would_lose_trust_or_reach_another_app(compare, tmp_path):
    files = []
    for number, host in enumerate(["a.test", "a.test", "other.test"]):
        (tmp_path / str(number)).mkdir()
        files.append(write_certificate(tmp_path / str(number), host=host))
    trust = "".join((tmp_path / f"{number}/tls.crt").read_text() for number in (0, 2))
    secure, passed = route(**TLS), route(passthrough=True)
    assert compare(having(), having(), secure, certificates=[files[0]] * 2, trust=trust).passed
    (found,) = compare(having(), having(), secure, certificates=files[::2], trust=trust).differences
    assert found.kind is Kind.CERTIFICATE
    assert "Hostname mismatch" in found.text
    assert "does not trust the old one" in compare(having(), having(), secure, certificates=files[1:]).text
    assert compare(having(), having(), passed, certificates=[files[0]] * 2).passed
    assert "do not reach the same app" in compare(having(), having(), passed, certificates=files[:2]).text


def test_only_the_default_hsts_of_nginx_is_usual(compare, tmp_path):
    both = [write_certificate(tmp_path, host="a.test")] * 2
    default, own = (having(Strict_Transport_Security=f"max-age={age}; includeSubDomains") for age in (31536000, 5))
    result = compare(default, having(), route(**TLS), certificates=both)
    assert (result.passed, result.usual) == (True, {Usual.HSTS})
    assert '"max-age=5; includeSubDomains" on the old' in compare(own, having(), route(**TLS), certificates=both).text


def test_a_grpc_route_gets_only_the_health_call():
    called = []

    class Handlers(grpc.GenericRpcHandler):
        def __init__(self, is_served):
            self.is_served = is_served

        def service(self, details):
            called.append(details.method)
            return grpc.unary_unary_rpc_method_handler(lambda *_: b"") if self.is_served else None

    servers = [grpc.server(ThreadPoolExecutor(1), [Handlers(is_served)]) for is_served in (True, False)]
    old, ours = ({"http": Address("127.0.0.1", each.add_insecure_port("127.0.0.1:0"))} for each in servers)
    for each in servers:
        each.start()
    site = Site(addresses=ours, routes=[route(protocol="grpc")], source=None, trust=None)
    compare_routes(result := Comparison("edge/public", "old.test"), site, Side(old))
    for each in servers:
        each.stop(0)
    assert set(called) == {"/grpc.health.v1.Health/Check"}
    assert 'grpc-status is "0" on the old controller, and "12" on ours' in "\n".join(output.lines(result))


def test_an_address_where_nothing_listens_is_one_difference():
    with socket.create_server(("127.0.0.1", 0)) as listening, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        old, ours = Address(*closed.getsockname()), Address(*listening.getsockname())
        site = Site(addresses={"http": ours}, routes=[route()], source=None, trust=None)
        compare_routes(result := Comparison("edge/public", "old.test"), site, Side({"http": old}))
        (found,) = result.differences
        assert found.text == f"The old controller takes no connection for HTTP at {old} (Connection refused)"
        (port,) = port_differences({"protocol": "TCP", "service_port": 22}, ours, old)
        assert port.text == "The port is open only on the old controller"


def test_an_address_takes_a_name_and_both_ports():
    assert parse_against("lb.example.net") == OldAddress("", "lb.example.net", 80, 443)
    assert parse_against("edge/public=[2001:db8::1]:80,8443") == OldAddress("edge/public", "2001:db8::1", 80, 8443)
    assert by_controller([old := parse_against("a.test")], ["edge/public"]) == {"edge/public": old}


@pytest.mark.parametrize(
    "text", ["", "a:80", "a:0,1", "a:1,65536", "http://a", "a/b", "::1", "[x]", "a..b", "=a", "a b"]
)
def test_a_wrong_address_is_wrong_usage(text):
    from gatehouse.verify.command import verify

    (app := typer.Typer()).command()(verify)
    result = CliRunner().invoke(app, ["--against", text])
    assert result.exit_code == 2
    assert "192.0.2.1:30080,30443" in result.output


@pytest.mark.parametrize(
    ("given", "controllers", "words"),
    [
        (["a.test"], [], "has no IngressController"),
        (["a.test"], ["e/a", "e/b"], "name one, as in e/a=a.test"),
        (["e/c=a.test"], ["e/a"], "no IngressController 'e/c'; it has e/a"),
        (["a.test", "e/a=b.test"], ["e/a"], "two addresses"),
    ],
)
def test_an_address_must_be_for_one_controller(given, controllers, words):
    with pytest.raises(typer.BadParameter, match=words):
        by_controller(map(parse_against, given), controllers)
