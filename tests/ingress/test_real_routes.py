"""examples/company_edge.py and more routes in one deploy, each asked for from another network namespace."""

import importlib.util
import json
import re
import ssl
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from urllib.parse import quote

import dns.message
import grpc
import httpx
import pytest

from constructs_lib import (
    BasicAuth,
    Cors,
    ForwardAuth,
    IngressController,
    RateLimit,
    Secret,
    SecretRef,
    ServiceRef,
    Split,
)
from gatehouse.cluster import NODE_IP
from gatehouse.cluster.credentials import write_certificate
from tests.support import echo, stock_traefik
from tests.support.apps import SIGNED_IN, htpasswd, query_over_grpc, start_apps
from tests.support.live import Load, answers, eventually
from tests.support.outside import Outside, request
from tests.support.project import ROOT, Project

HOME, APPS = "ingress-public", "apps"
OFFICE, BRANCH, STRANGER, PROXY, NAS = "203.0.113.5", "203.0.113.200", "198.51.100.9", "198.51.100.1", "192.0.2.40"
ADA = ("ada", "p4ss-71c0")
TEXT = '${HOME} %{x} $1 "quoted" \\ {{ env "HOME" }} `a`, b'
MIDDLEWARES = "traefik.ingress.kubernetes.io/router.middlewares"
VALUES = {"dynamic": {"http": {"middlewares": {"marked": {"headers": {"customResponseHeaders": {"X-Mark": "yes"}}}}}}}


def add_edge(stack):
    spec = importlib.util.spec_from_file_location("company_edge", ROOT / "examples/company_edge.py")
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    return example.add_edge(stack, replicas=1)


def app(name):
    return ServiceRef(name, APPS, [8080])


def build(stack, **guards):
    """`guards` are those of changing.example.test, and of a path under it that an open route also covers."""
    public, api, users = add_edge(stack), app("api"), BasicAuth(SecretRef("users", "htpasswd"), "Our site")
    authorities = Secret(stack, "cas", namespace=APPS, files={"clients": "client.crt", "apps": "app.crt"})
    if guards:  # the Secret comes and goes with its guard
        guards["auth"] = BasicAuth(Secret(stack, "more", namespace=APPS, files={"auth": "htpasswd"}).ref("auth"))
    public.publish(api, host="changing.example.test", **guards)
    public.publish(api, host="under.example.test")
    if guards:
        public.publish(api, host="under.example.test", path="/private", **guards)

    public.publish(api, host="paths.example.test")
    public.publish(app("admin"), host="paths.example.test", path="/a", exact=True, rewrite="/b")
    public.publish(app("shop"), host="paths.example.test", path=re.compile(r"/v(\d+)/(.*)"), rewrite="/$2/$1x")
    public.publish(app("canary"), host="paths.example.test", path="/v1/longer")
    public.publish(api, host="paths.example.test", path="/admin", auth=users)
    public.publish(api, host="paths.example.test", path="/admin/health", unguarded=True)
    public.publish(api, host="paths.example.test", path=re.compile("/staff/(.*)"), auth=users)
    public.redirect("paths.example.test", path="/old", to="https://new.example.test/new", permanent=False)
    public.publish(api, host="*.wild.example.test", path="/x", auth=users, redirect=False)
    public.publish(app("shop"), host="*.wild.example.test", redirect=False)

    public.publish(app("shop"), host="staff.wild.example.test", auth=users, redirect=False)

    sign_in = ForwardAuth(app("sso"), "/auth?a=b", headers=["X-User", "X-Asked"], sign_in="https://sso.test/start?x=1")
    public.publish(
        api, host="login.example.test", auth=sign_in, cors=Cors(["https://*.example.test"], credentials=True)
    )
    public.publish(api, host="down.example.test", auth=ForwardAuth(app("absent")))
    public.publish(api, host="no-users.example.test", auth=BasicAuth(SecretRef("later", "users")))
    public.publish(api, host="mtls.example.test", client_ca=authorities.ref("clients"))
    public.publish(api, host="limits.example.test", max_body_size=1000, timeout=1)
    public.publish(api, host="limits.example.test", path="/rate", rate_limit=RateLimit(per_minute=1, burst=2))
    headers = {
        "request_headers": {"X-Text": TEXT, "X-Gone": None},
        "response_headers": {"X-Powered-By": None, "X-Text": TEXT},
    }
    public.publish(api, host="headers.example.test", **headers)
    public.publish(Split([(app("shop"), 1), (app("absent"), 9), (api, 0)]), host="split.example.test")
    for host, name, key in (("good", None, "apps"), ("name", "other.test", "apps"), ("ca", None, "clients")):
        checked = {"backend_ca": authorities.ref(key), "backend_name": name}
        public.publish(app("vault"), host="tls.example.test", path=f"/{host}", protocol="https", **checked)

    here = {"namespace": HOME, "replicas": 1, "keep_client_address": True, "trusted_proxies": [PROXY]}
    behind = IngressController(stack, "behind", **here, values=VALUES)
    behind.publish(api, host="behind.test", allow=[OFFICE], annotations={MIDDLEWARES: "marked@file"})
    IngressController(stack, "balanced", **here, proxy_protocol=True).publish(api, host="behind.test", allow=[OFFICE])


@pytest.fixture(scope="module")
def stock(live):
    with stock_traefik.stock_traefik(live) as running:
        yield running


@pytest.fixture(scope="module")
def edge(live, stock, tmp_path_factory):
    edge = Project(tmp_path_factory.mktemp("routes"))
    names = {
        "tls": ["example.test", "*.example.test"],
        "app": ["vault.example.test", "vault.apps.svc"],
        "client": ["a"],
    }
    edge.pairs = {name: (edge.folder / f"{name}.crt", edge.folder / f"{name}.key") for name in names}
    for name, hosts in names.items():
        write_certificate(*edge.pairs[name], hosts)
    (edge.folder / "htpasswd").write_text(
        "\ufeff# As Notepad saves it\r\n" + htpasswd(ada=ADA[1]).replace("\n", "\r\n")
    )
    served = ["admin", "grafana", "sso", "api", "shop", "canary", "tls-vault"]
    start_apps(live, APPS, served, tls=edge.pairs["app"], rpc="rpc", replicas=2)
    edge.outside = Outside(live.embedded, [OFFICE, BRANCH, STRANGER, PROXY, NAS])
    nas = edge.outside.call(echo.serve, "nas", 5000, NAS)
    edge.output = edge.deploy(build, live.cluster).output
    edge.ports = {
        (service["metadata"]["name"], port["name"]): port["nodePort"]
        for service in live.every(HOME, "services")
        for port in service["spec"]["ports"]
        if "nodePort" in port
    }

    def send(url, method="GET", *, source=OFFICE, controller="company", **options):
        port = edge.ports[controller, url.partition(":")[0]]
        return request(source, port, url, method, **{"trust": edge.pairs["tls"][0], **options})

    edge.send, edge.get = send, lambda *given, **options: edge.outside.call(send, *given, **options)
    eventually(
        lambda: (
            edge.get("https://nas.example.test/").is_success and edge.get("https://tls.example.test/good").is_success
        )
    )
    for controller in ("behind", "balanced"):
        eventually(lambda name=controller: edge.get("http://behind.test/", controller=name).is_success)
    yield edge
    nas.shutdown()
    nas.server_close()
    edge.outside.close()
    live.kubectl("delete", "namespace", HOME, APPS, "--wait=false")


def raw_request(edge, source, controller, text):
    with edge.outside.connect(source, edge.ports[controller, "http"]) as connection:
        connection.sendall(text.encode())
        return connection.makefile().readline().split(" ")[1]


@contextmanager
def answer_to(edge, host, start):
    """Sends the start of a request over TLS exactly as it is written, and gives the lines of the answer."""
    context = ssl.create_default_context(cafile=edge.pairs["tls"][0])
    plain = edge.outside.connect(OFFICE, edge.ports["company", "https"])
    with context.wrap_socket(plain, server_hostname=host) as connection, connection.makefile() as lines:
        connection.sendall(f"{start}Host: {host}\r\n\r\n".encode())
        yield lines


def test_every_host_has_its_record(live, edge):
    port = live.port(HOME, "dns")
    for host in ("admin", "www", "nas", "vault"):
        assert answers(port, f"{host}.example.test") == ["192.0.2.1"]


def test_a_stock_traefik_serves_none_of_our_routes_and_we_serve_none_of_its(live, edge, stock):
    ways = {
        "raw": ["--class=company"],
        "solver": ["--annotation=kubernetes.io/ingress.class=company"],  # cert-manager names a class in either way
        "theirs": [f"--class={stock_traefik.CLASS}"],
        "default": [],
    }
    for name, flags in ways.items():
        live.kubectl("create", "ingress", name, "-n", APPS, f"--rule={name}.test/*=api:8080", *flags)
    for name in ("theirs", "default"):
        eventually(lambda name=name: stock.get(f"http://{name}.test/").is_success)
    for name in ("raw", "solver"):
        eventually(lambda name=name: edge.get(f"http://{name}.test/").is_success)
    assert [edge.get(f"http://{name}.test/").status_code for name in ("theirs", "default")] == [404, 404]
    assert stock.rules() == {f'Host("{name}.test") && PathPrefix("/")' for name in ("theirs", "default")}

    def statuses():
        listed = [each for namespace in (APPS, HOME) for each in live.every(namespace, "ingresses")]
        return [(each, str(each["status"])) for each in listed if each["metadata"]["name"] not in ("theirs", "default")]

    eventually(lambda: all("192.0.2.1'" in text for each, text in statuses() if each["metadata"]["name"] in ways))
    assert stock_traefik.ADDRESS in str(live.get(APPS, "ingress", "theirs")["status"])
    ours = statuses()
    assert len(ours) > 30
    for ingress, status in ours:
        assert stock_traefik.ADDRESS not in status
        for rule in ingress["spec"]["rules"]:
            place = rule.get("host", "a.test").replace("*", "a") + quote(rule["http"]["paths"][0]["path"])
            assert [stock.get(f"{scheme}://{place}").status_code for scheme in ("http", "https")] == [404, 404], place
    live.kubectl("delete", "ingress", "-n", APPS, *ways)


def test_an_allow_list_lets_in_one_address_and_no_forged_header_helps_another(live, edge):
    url = "https://admin.example.test/"
    seen = edge.get(url, auth=ADA, headers={"X-Forwarded-For": STRANGER}).json()
    assert (seen["app"], seen["headers"]["x-forwarded-for"]) == ("admin", OFFICE)
    forged = {"X-Forwarded-For": OFFICE, "X-Real-Ip": OFFICE, "Forwarded": f"for={OFFICE}"}
    assert [edge.get(url, auth=ADA, source=STRANGER, headers=each).status_code for each in ({}, forged)] == [403, 403]
    eventually(lambda: f"{STRANGER} - " in live.kubectl("logs", "-n", HOME, "deploy/company").stdout)


def test_a_trusted_proxy_says_who_the_client_is_and_nobody_else_does(live, edge):
    def status(source, said):
        headers = {"X-Forwarded-For": said} if said else {}
        return edge.get("http://behind.test/", controller="behind", source=source, headers=headers).status_code

    assert [status(PROXY, OFFICE), status(PROXY, f"{STRANGER}, {OFFICE}"), status(OFFICE, STRANGER)] == [200] * 3
    assert [status(PROXY, f"{OFFICE}, {STRANGER}"), status(PROXY, None), status(STRANGER, OFFICE)] == [403] * 3
    assert edge.get("http://behind.test/", controller="behind").headers["X-Mark"] == "yes"


def test_the_proxy_protocol_counts_only_from_the_load_balancer(live, edge):
    def status(source, said):
        start = f"PROXY TCP4 {said} {NODE_IP} 1024 80\r\n"
        text = f"GET / HTTP/1.1\r\nHost: behind.test\r\nX-Forwarded-For: {OFFICE}\r\n\r\n"
        return raw_request(edge, source, "balanced", start + text)

    assert [status(PROXY, OFFICE), status(PROXY, STRANGER), status(STRANGER, OFFICE)] == ["200", "403", "403"]


def test_basic_auth_asks_for_a_password_and_keeps_it_from_the_app(live, edge):
    url = "https://paths.example.test/admin"
    assert edge.get(url).headers["WWW-Authenticate"] == 'Basic realm="Our site"'
    assert [edge.get(url, auth=each).status_code for each in (None, ("ada", "wrong"), ADA)] == [401, 401, 200]
    assert "authorization" not in edge.get(url, auth=ADA).json()["headers"]
    assert edge.get("http://paths.example.test/admin").status_code == 301  # it never asks without TLS


@pytest.mark.parametrize(
    "path",
    "/admin/x //admin /%61dmin /x/../admin /admin%2Fx /admin;a/x /%2Fadmin /x/..%2Fadmin /x/..;/admin /;/admin "
    "/admin/health/..%2F /admin/health/%2e%2e%2fx /admin/health%2F..%2Fx /staff%2Fx /staff;a/x".split(),
)
def test_no_other_spelling_of_a_guarded_path_reaches_the_app(live, edge, path):
    with answer_to(edge, "paths.example.test", f"GET {path} HTTP/1.1\r\n") as lines:
        assert next(lines).split()[1] in ("400", "401")


def test_forward_auth_passes_its_headers_and_no_client_can(live, edge):
    url = "https://grafana.example.test/"
    assert edge.get(url, headers={"X-User": "root"}).status_code == 401
    seen = edge.get(url, headers={**SIGNED_IN, "X-User": "root", "x_user": "root", "x.user": "root"}).json()
    assert (seen["app"], seen["headers"]["x-user"], seen["headers"].get("x_user")) == ("grafana", "ada", None)
    assert "x.user" not in seen["headers"]


def test_a_client_is_sent_to_sign_in_but_not_for_the_apps_own_401(live, edge):
    url = "https://login.example.test/a%20b?c=d&e=f"
    for method in ("GET", "POST"):
        moved = edge.get(url, method)
        assert (moved.status_code, moved.headers["location"]) == (
            302,
            f"https://sso.test/start?x=1&rd={quote(url, '')}",
        )
    forged = {"X-Forwarded-Uri": "/public", "X-Forwarded-Host": "other.test", "X-Forwarded-Method": "GET"}
    assert edge.get(url, "PUT", headers=SIGNED_IN | forged).json()["headers"]["x-asked"] == f"PUT {url}"
    assert edge.get("https://login.example.test/own-login", headers=SIGNED_IN).status_code == 401


def test_a_guard_that_cannot_work_closes_its_route_until_it_can(live, edge):
    assert edge.get("https://down.example.test/", headers=SIGNED_IN, timeout=30).status_code == 500
    closed = edge.get("https://no-users.example.test/", auth=ADA)
    assert (closed.status_code, closed.headers["Gatehouse-Answer"]) == (503, "closed")
    log = live.kubectl("logs", "-n", HOME, "deploy/company", "-c", "router").stdout
    assert "is closed: the Secret apps/later does not exist." in log
    live.kubectl("create", "secret", "generic", "later", "-n", APPS, f"--from-literal=users={htpasswd(ada=ADA[1])}")
    eventually(lambda: edge.get("https://no-users.example.test/", auth=ADA).is_success)


def test_a_solver_of_another_class_gets_past_the_redirect_and_the_guard_but_only_at_its_path(live, edge):
    def solver(name, path, service="solver"):
        backend = {"service": {"name": service, "port": {"number": 8089}}}
        paths = [{"path": path, "pathType": "Exact", "backend": backend}]
        spec = {"ingressClassName": "nginx", "rules": [{"host": "admin.example.test", "http": {"paths": paths}}]}
        return {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": name}, "spec": spec}

    ports = [{"port": 8089, "targetPort": live.get(APPS, "service", "api")["spec"]["ports"][0]["targetPort"]}]
    spec, start = {"selector": {"app": "echo"}, "ports": ports}, "/.well-known/acme-challenge"
    items = [
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "solver"}, "spec": spec},
        solver("elsewhere", "/other"),
        solver("no-solver", f"{start}/app", "admin"),
        solver("solver", f"{start}/token"),
    ]
    for item in items:
        item["metadata"]["labels"] = {"acme.cert-manager.io/http01-solver": "true"}
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    live.kubectl("apply", "-n", APPS, "-f", "-", input=manifest)
    eventually(lambda: edge.get(f"http://admin.example.test{start}/token", source=STRANGER).is_success)
    for path in ("/other", f"{start}/app", f"{start}/token/x"):
        assert edge.get(f"http://admin.example.test{path}", source=STRANGER).status_code == 301
    live.kubectl("delete", "-n", APPS, "-f", "-", input=manifest)


def test_a_client_certificate_is_needed_even_if_another_ingress_takes_the_host(live, edge):
    url, forged = "https://mtls.example.test/", {"X-Forwarded-Tls-Client-Cert": "a"}
    assert "x-forwarded-tls-client-cert-info" in edge.get(url, certificate=edge.pairs["client"]).json()["headers"]
    for certificate in (None, edge.pairs["app"]):
        with pytest.raises(httpx.TransportError):
            edge.get(url, certificate=certificate)
    assert edge.get("https://shop.example.test/", headers={"Host": "mtls.example.test"}).status_code == 421
    live.kubectl("create", "ingress", "beside", "-n", APPS, "--class=company", "--rule=mtls.example.test/x=api:8080")
    assert eventually(lambda: edge.get(url, headers=forged)).status_code in (403, 421)


def test_a_rate_limit_counts_each_client(live, edge):
    statuses = [
        edge.get("https://limits.example.test/rate", source=each).status_code for each in [OFFICE] * 3 + [BRANCH]
    ]
    assert statuses == [200, 200, 429, 200]


@pytest.mark.parametrize(
    ("url", "name", "path"),
    [
        ("https://example.test/api/users?a=%2F", "api", "/users?a=%2F"),
        ("https://example.test/api", "api", "/"),
        ("https://nas.example.test/a", "nas", "/a"),
        ("https://paths.example.test/a?q", "admin", "/b?q"),
        ("https://paths.example.test/a/", "api", "/a/"),
        ("https://paths.example.test/v2/a%20b?q", "shop", "/a%20b/2x?q"),
        ("https://paths.example.test/v1/longer/a", "canary", "/v1/longer/a"),
        ("https://paths.example.test/x/v2/a", "api", "/x/v2/a"),
        ("https://paths.example.test/admin/health", "api", "/admin/health"),
        ("https://paths.example.test/administer/a%2Fb", "api", "/administer/a%2Fb"),
        ("https://paths.example.test/queues/%2F/a", "api", "/queues/%2F/a"),
        ("https://split.example.test/", "shop", "/"),
        ("https://tls.example.test/good", "vault", "/good"),
        ("http://a.wild.example.test/y", "shop", "/y"),
    ],
)
def test_the_right_app_gets_the_right_path(live, edge, url, name, path):
    seen = edge.get(url).json()
    assert (seen["app"], seen["path"]) == (name, path)


@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("http://a.wild.example.test/x/y", 401),
        ("https://example.test/apis", 404),
        ("https://limits.example.test/slow", 504),
        ("https://tls.example.test/name", 500),
        ("https://tls.example.test/ca", 500),
    ],
)
def test_what_must_not_reach_an_app_gets_the_right_status(live, edge, url, status):
    assert edge.get(url).status_code == status


def test_redirects_go_where_they_should(live, edge):
    def moved(url, method="GET"):
        response = edge.get(url, method)
        return response.status_code, response.headers["location"]

    for scheme in ("http", "https"):
        assert moved(f"{scheme}://www.example.test/a%20b?c=d") == (301, "https://example.test/a%20b?c=d")
    assert moved("https://www.example.test/", "POST") == (308, "https://example.test/")
    assert moved("https://paths.example.test/old/a?b") == (302, "https://new.example.test/new/a?b")
    http, https = (edge.ports["company", name] for name in ("http", "https"))
    for host in ("under", "admin", "vault"):  # a plain route, a guarded one, and one that is passed through
        assert moved(f"http://{host}.example.test/a?b") == (301, f"https://{host}.example.test/a?b")
        assert moved(f"http://{host}.example.test:{http}/a?b") == (301, f"https://{host}.example.test:{https}/a?b")


def test_cors_answers_only_its_origins_and_before_the_login(live, edge):
    def allowed(url, origin):
        response = edge.get(url, "OPTIONS", headers={"Origin": origin, "Access-Control-Request-Method": "PUT"})
        assert response.status_code == 200
        return response.headers.get("Access-Control-Allow-Origin") == origin

    assert allowed("https://example.test/api/x", "https://example.test")
    assert not allowed("https://example.test/api/x", "https://other.test")
    assert allowed("https://login.example.test/", "https://a.example.test")
    assert not allowed("https://login.example.test/", "https://a.example.test.other.test")


def test_headers_are_set_as_written_and_removed(live, edge):
    response = edge.get("https://headers.example.test/", headers={"X-Gone": "a", "X-Text": "b"})
    assert response.json()["headers"]["x-text"] == response.headers["X-Text"] == TEXT
    assert "x-gone" not in response.json()["headers"]
    assert "X-Powered-By" not in response.headers


def test_200_mb_may_be_uploaded_and_no_byte_more(live, edge):
    def upload(url, size, declared):
        chunks = (b"x" * min(2**20, size - done) for done in range(0, size, 2**20))
        return edge.get(url, "POST", content=chunks, headers={"Content-Length": str(size)} if declared else {})

    assert upload("https://example.test/api/upload", 200 * 2**20, True).json()["size"] == 200 * 2**20
    with answer_to(edge, "example.test", f"POST /api HTTP/1.1\r\nContent-Length: {200 * 2**20 + 1}\r\n") as lines:
        assert next(lines).split()[1] == "413"
    for declared in (True, False):
        assert upload("https://limits.example.test/", 1000, declared).json()["size"] == 1000
        assert upload("https://limits.example.test/", 1001, declared).status_code == 413


@pytest.mark.parametrize(
    "start", ["GET /api/events HTTP/1.1\r\n", "POST /api/events HTTP/1.1\r\nContent-Length: 0\r\n"]
)
def test_server_sent_events_flow_beside_a_body_limit(live, edge, start):
    with answer_to(edge, "example.test", start) as lines:
        events = (line.strip() for line in lines if line.startswith("data:"))
        assert [next(events) for _ in range(3)] == ["data: 0", "data: 1", "data: 2"]


def test_a_split_shares_by_weight_and_a_cookie_keeps_a_client_on_its_pod(live, edge):
    responses = [edge.get("https://shop.example.test/") for _ in range(20)]
    assert Counter(response.json()["app"] for response in responses) == {"shop": 18, "canary": 2}
    assert len({response.json()["pod"] for response in responses}) == 2
    first = next(response for response in responses if response.json()["app"] == "canary")
    cookies = {"Cookie": "; ".join(each.partition(";")[0] for each in first.headers.get_list("set-cookie"))}
    later = [edge.get("https://shop.example.test/", headers=cookies).json() for _ in range(6)]
    assert {(seen["app"], seen["pod"]) for seen in later} == {("canary", first.json()["pod"])}


def test_a_grpc_call_and_its_status_pass(live, edge):
    target = f"127.0.0.1:{live.embedded.forward(NODE_IP, edge.ports['company', 'https'])}", "rpc.example.test"
    query = dns.message.make_query("a.test", "A")
    assert query.is_response(dns.message.from_wire(query_over_grpc(*target, edge.pairs["tls"][0], query.to_wire())))
    with pytest.raises(grpc.RpcError, match="unknown method Absent"):
        query_over_grpc(*target, edge.pairs["tls"][0], query.to_wire(), "Absent")


def test_a_host_that_is_passed_through_shows_the_apps_own_certificate(live, edge):
    seen = edge.get("https://vault.example.test/", trust=edge.pairs["app"][0]).json()
    assert (seen["app"], "x-forwarded-for" in seen["headers"]) == ("vault", False)


def test_metrics_are_served_and_the_api_is_not(live, edge):
    (pod,) = live.every(HOME, "pods", "-l", "app.kubernetes.io/instance=company")
    port = live.embedded.forward(pod["status"]["podIP"], int(pod["metadata"]["annotations"]["prometheus.io/port"]))
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        assert "traefik_service_requests_total" in client.get("/metrics").text
        assert [client.get(path).status_code for path in ("/api/rawdata", "/api/http/routers")] == [404, 404]


def test_no_password_hash_is_in_the_output_the_state_or_a_log(live, edge):
    logs = live.kubectl("logs", "-n", HOME, "deploy/company", "--all-containers").stdout
    written = edge.output + logs + (edge.folder / "terraform.edge.tfstate").read_text()
    assert htpasswd(ada=ADA[1]).partition("}")[2].strip() not in written


def test_a_guard_is_added_tightened_and_removed_under_load(live, edge):
    urls = ["https://changing.example.test/", "https://under.example.test/private/a"]
    clients = {"office": {"auth": ADA}, "branch": {"auth": ADA, "source": BRANCH}, "anonymous": {}}
    pods = live.every(HOME, "pods")
    steps = [{"allow": ["203.0.113.0/24"]}, {"allow": [OFFICE]}, {}]
    loads = {
        name: Load(*(lambda url=url, how=how: edge.send(url, **how).status_code for url in urls), pause=0.1)
        for name, how in clients.items()
    }
    began, settled = [], []
    with ExitStack() as stack:
        for load in loads.values():
            edge.outside.call(stack.enter_context, load)
        for guards in steps:
            edge.synth_stack(lambda stack, guards=guards: build(stack, **guards), live.cluster)
            began.append(time.monotonic())
            edge.terraform("apply", "-auto-approve", "-refresh=false")
            settled.append(time.monotonic() + 1)  # Terraform cannot wait for a controller to read a route
            loads["office"].results_after(settled[-1], count=10)

    def statuses(client, start=0, end=float("inf")):
        return {sample.result for sample in loads[client].samples if start < sample.sent < end}

    for step, client in enumerate(("anonymous", "branch")):
        last = max(each.sent for each in loads[client].samples if each.result == 200 and each.sent < began[2])
        print(f"The last request that step {step} let in was sent {last - settled[step] + 1:+.2f} s from its end.")
    assert statuses("office") == {200}
    assert statuses("anonymous", settled[0], began[2]) == {401}
    assert (statuses("branch", end=began[1]), statuses("branch", settled[1], began[2])) == ({200}, {403})
    assert statuses("anonymous") | statuses("branch") == {200, 401, 403}
    assert statuses("anonymous", settled[2]) == statuses("branch", settled[2]) == {200}
    assert [pod["metadata"]["uid"] for pod in live.every(HOME, "pods")] == [pod["metadata"]["uid"] for pod in pods]


def test_an_edited_or_deleted_ingress_opens_nothing_and_breaks_no_other_route(live, edge):
    names = {
        (rule["host"], rule["http"]["paths"][0]["path"]): each["metadata"]["name"]
        for each in live.every(APPS, "ingresses")
        for rule in each["spec"]["rules"]
    }
    edited = json.dumps({"path": "/", "allow": "everyone"})
    live.kubectl(
        "annotate", "-n", APPS, "ingress", names["admin.example.test", "/"], "--overwrite", f"gatehouse/route={edited}"
    )
    live.kubectl(
        "delete", "-n", APPS, "ingress", names["paths.example.test", "/admin"], names["staff.wild.example.test", "/"]
    )
    for url in ("https://admin.example.test/", "https://paths.example.test/admin", "http://staff.wild.example.test/"):
        eventually(lambda url=url: edge.get(url).status_code == 503)
    assert edge.get("https://paths.example.test/").is_success


def test_a_pod_with_a_broken_router_from_values_takes_no_traffic(live, edge):
    dynamic = json.loads(live.get(HOME, "configmap", "behind")["data"]["dynamic.yaml"])
    dynamic["http"]["routers"]["mine"] = {"rule": "Hots(`a.test`)", "service": "noop@internal"}
    live.kubectl(
        "patch", "-n", HOME, "configmap", "behind", "-p", json.dumps({"data": {"dynamic.yaml": json.dumps(dynamic)}})
    )
    live.kubectl("rollout", "restart", "-n", HOME, "deploy/behind")

    def log():
        return live.kubectl("logs", "-n", HOME, live.newest_pod(HOME), "-c", "router", expect=None).stdout

    eventually(lambda: "The router mine@file from values is broken" in log())
    pod = live.get(HOME, "pod", live.newest_pod(HOME))
    with httpx.Client(trust_env=False) as client:
        ready = client.get(f"http://127.0.0.1:{live.embedded.forward(pod['status']['podIP'], 10254)}/routed")
    assert (ready.status_code, pod["status"]["initContainerStatuses"][0]["ready"]) == (404, False)
    assert edge.get("http://behind.test/", controller="behind").is_success
