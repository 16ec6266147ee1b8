"""The steps of docs/from-ingress-nginx.md, with a stock Traefik that reads nginx's annotations as the old side."""

import json
import re
import time

import pytest

from gatehouse.cluster.credentials import write_certificate
from tests.support import stock_traefik
from tests.support.apps import PORT, htpasswd, start_apps
from tests.support.live import Load, eventually
from tests.support.project import Project
from tests.support.web import fetch

HOME, APPS, OLD, NEW = "old-edge", "switching", "ingress-nginx-controller", "successor"
NGINX = "nginx.ingress.kubernetes.io/"
MAIN = """
from cdktf import App
from constructs_lib import ClusterStack
from gatehouse.embedded import embedded_cluster

app = App()
add_imported(ClusterStack(app, "edge", cluster=embedded_cluster()))
app.synth()
"""


def ingress(name, host, paths, *, tls=False, **annotations):
    """`paths` has the type of each path, and its Service."""
    rules = [
        {"path": path, "pathType": kind, "backend": {"service": {"name": service, "port": {"number": PORT}}}}
        for path, (kind, service) in paths.items()
    ]
    spec = {"ingressClassName": stock_traefik.NGINX_CLASS, "rules": [{"host": host, "http": {"paths": rules}}]}
    spec |= {"tls": [{"hosts": [host], "secretName": "tls"}]} if tls else {}
    metadata = {"name": name, "annotations": {NGINX + key.replace("_", "-"): text for key, text in annotations.items()}}
    return {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": spec}


WEB = {"/": ("Prefix", "web")}
CORS = {"enable_cors": "true", "cors_allow_origin": "https://shop.test"}
INGRESSES = [
    ingress("shop", "shop.test", {**WEB, "/cart": ("Prefix", "api"), "/ping": ("Exact", "api")}, tls=True),
    ingress("admin", "admin.test", WEB, tls=True, auth_type="basic", auth_secret="users", auth_realm="Staff"),
    ingress("api", "api.test", {"/v1": ("Prefix", "api")}, **CORS),
    # Its path has no letter, as the old side ignores case where it rewrites. The last test shows that difference.
    ingress(
        "strip",
        "strip.test",
        {"/2(/|$)(.*)": ("ImplementationSpecific", "api")},
        use_regex="true",
        rewrite_target="/$2",
    ),
    ingress("sso", "sso.test", WEB, auth_url=f"http://api.{APPS}.svc.cluster.local:{PORT}/auth"),
    ingress("moved", "moved.test", WEB, permanent_redirect="https://shop.test/new"),
    ingress("sticky", "sticky.test", WEB, affinity="cookie", proxy_body_size="8m"),
    ingress("framed", "framed.test", WEB, configuration_snippet='more_set_headers "X-Frame-Options: DENY";'),
    ingress("blog", "blog.test", WEB),
    ingress("canary", "blog.test", {"/": ("Prefix", "canary")}, canary="true", canary_weight="30"),
]


def apply(live, namespace, *items):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    live.kubectl("apply", "-n", namespace, "-f", "-", input=listed)


def add_old_service(live):
    ports = [{"name": name, "port": port, "targetPort": name} for name, port in (("http", 80), ("https", 443))]
    spec = {"selector": stock_traefik.LABELS, "ports": ports}
    apply(live, HOME, {"apiVersion": "v1", "kind": "Service", "metadata": {"name": OLD}, "spec": spec})


def imported(edge):
    """The controller goes beside the old Service, as the page asks, and has one pod to spare the machine."""
    program = edge.gatehouse("import", "--from-cluster", "--class", stock_traefik.NGINX_CLASS).stdout
    written = '"edge", namespace="edge"'
    assert program.count(written) == 1, program
    return program.replace(written, f'"{NEW}", namespace="{HOME}", replicas=1')


@pytest.fixture(scope="module")
def edge(live, tmp_path_factory):
    edge = Project(tmp_path_factory.mktemp("switching"))
    edge.env, edge.certificate, key = live.env, edge.folder / "tls.crt", edge.folder / "tls.key"
    write_certificate(edge.certificate, key, ["shop.test", "admin.test"])
    start_apps(live, APPS, ["web", "api", "canary"], replicas=2)
    live.kubectl("create", "namespace", HOME)
    with stock_traefik.stock_traefik(live, HOME, as_nginx=True):
        live.kubectl("create", "secret", "tls", "-n", APPS, "tls", "--cert", edge.certificate, "--key", key)
        live.kubectl("create", "secret", "generic", "-n", APPS, "users", f"--from-literal=auth={htpasswd(ada='p4ss')}")
        apply(live, APPS, *INGRESSES)
        edge.synth_app(imported(edge) + MAIN)
        add_old_service(live)  # the import would ask for the settings of the ingress-nginx behind it, and there is none
        edge.apply()
        edge.old = [live.port(HOME, OLD, port) for port in (80, 443)]
        edge.against = "verify", "--against", "127.0.0.1:{},{}".format(*edge.old)
        for port in (edge.old[0], live.port(HOME, NEW, 80)):
            eventually(lambda port=port: fetch(port, "blog.test").is_success and fetch(port, "framed.test").is_success)
        yield edge
    live.kubectl("delete", "namespace", HOME, APPS, "--wait=false")


def test_the_imported_routes_answer_as_the_old_ones_do(edge):
    (result,) = json.loads(edge.gatehouse(*edge.against, "--format", "json").stdout)["against"]
    assert result["differences"] == []
    assert result["requests"] > 60
    assert {each["what"]: each["routes"] for each in result["not_compared"] if each["routes"]} == {
        "the app itself, as a guard turns this command away": ["admin.test/", "sso.test/"],
        "the weights of a split, and the content of its apps": ["blog.test/"],
    }


def test_the_service_moves_to_the_new_pods_and_back_and_loses_no_request(live, edge):
    def point_at(selector):
        patch = [{"op": "replace", "path": "/spec/selector", "value": selector}]
        live.kubectl("patch", "service", "-n", HOME, OLD, "--type=json", "-p", json.dumps(patch))

    def pod(port, host, **options):
        return fetch(port, host, **options).json()["headers"]["x-forwarded-server"]

    requests = (lambda: pod(edge.old[0], "blog.test"), lambda: pod(edge.old[1], "shop.test", trust=edge.certificate))
    ours = live.get(HOME, "service", NEW)["spec"]["selector"]
    with Load(*requests) as load:
        for selector, is_old in ((ours, False), (stock_traefik.LABELS, True)):
            point_at(selector)
            eventually(lambda is_old=is_old: (requests[0]() == stock_traefik.NAME) == is_old)
            assert {name == stock_traefik.NAME for name in load.results_after(time.monotonic(), 30)} == {is_old}
    assert load.lost == 0


def test_planted_differences_are_found_and_nothing_else(live, edge):
    paths = {**WEB, "/cart": ("Prefix", "canary"), "/ping": ("Exact", "api")}
    apply(
        live,
        APPS,
        ingress("shop", "shop.test", paths, tls=True),
        ingress("moved", "moved.test", WEB, permanent_redirect="https://shop.test/newer"),
        ingress("framed", "framed.test", WEB, configuration_snippet='more_set_headers "X-Frame-Options: SAMEORIGIN";'),
        ingress("api", "api.test", {"/v1": ("ImplementationSpecific", "api")}, use_regex="true", **CORS),
        ingress("sticky", "sticky.test", WEB, auth_type="basic", auth_secret="users"),
        ingress("late", "late.test", WEB),
        ingress("blog", "blog.test", WEB, limit_rps="1000"),
    )
    eventually(lambda: fetch(edge.old[0], "late.test").is_success)
    eventually(lambda: fetch(edge.old[0], "sticky.test").status_code == 401)
    printed = edge.gatehouse(*edge.against, expect=3).stdout
    found = {url: text for text, url in re.findall(r"(?m)^(\S.*):\n  GET (\S+)", printed)}
    expected = {
        "http://blog.test/": "The old Ingress has a rate limit, and our route has none",
        "http://sticky.test/": "answers 401, and ours answers 200, so it lets in a client that was refused",
        "http://api.test/V1": "ours answers 404 as it has no such route; ingress-nginx ignores letter case",
        "http://api.test/v1s": "answers 200, and ours answers 404 as it has no such route",
        "http://late.test/": "answers 200, and ours answers 404 as it has no such route",
        "http://moved.test/": "redirects to https://shop.test/newer, and ours to https://shop.test/new",
        "https://shop.test/cart": "The content differs (in the JSON fields app)",
        "http://framed.test/": 'x-frame-options is "SAMEORIGIN" on the old controller, and "DENY" on ours',
    }
    assert list(found) == list(expected)
    assert all(words in found[url] for url, words in expected.items())
    assert f", {len(expected)} differences\n" in printed
