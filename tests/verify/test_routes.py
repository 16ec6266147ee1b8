"""One deploy of routes of every kind, which kubectl then breaks. `verify`, `explain` and `status` each say how."""

import json
import shlex

import pytest

from constructs_lib import BasicAuth, IngressController, SecretRef, ServiceRef
from gatehouse.cluster.credentials import write_certificate
from gatehouse.project import declared_stack
from gatehouse.verify.live import LiveCluster
from gatehouse.verify.routes.raw import open_ingresses
from tests.support.apps import htpasswd, start_apps
from tests.support.live import eventually
from tests.support.project import Project, run

NAMESPACE = "seen"
APP = """
import re
from cdktf import App
from constructs_lib import *
from gatehouse.embedded import embedded_cluster

def service(name):
    return ServiceRef(name, "seen", [8080])

app = App()
stack = ClusterStack(app, "edge", cluster=embedded_cluster())
zone = Zone("seen.test", nameservers=["ns1"])
zone.add("ns1", "A", "192.0.2.53")
zone.add("astray", "A", "192.0.2.99")
dns = CoreDns(stack, "dns", namespace="seen", zones=[zone], replicas=1)
tls = Secret(stack, "tls", namespace="seen", type="kubernetes.io/tls", files={{"tls.crt": "a.crt", "tls.key": "a.key"}})
office = dict(office=dict(ipAllowList=dict(sourceRange=["203.0.113.0/24"])))
edge = IngressController(stack, "seen", namespace="seen", replicas=1, default_tls=tls, keep_client_address=True,
                         addresses=["192.0.2.7"], dns=dns, values=dict(dynamic=dict(http=dict(middlewares=office))))
web, users = service("web"), BasicAuth(SecretRef("users", "htpasswd"))
edge.publish(web, host="web.seen.test", cors=Cors(["https://*.seen.test"]), response_headers={{"X-Powered-By": None}})
edge.publish(web, host="web.seen.test", path="/one", exact=True)
edge.publish(web, host="web.seen.test", path=re.compile(r"/v(\\d+)/(users|teams)$"), rewrite="/$2")
edge.publish(web, host="astray.seen.test", record=False)
edge.publish(web, host="plain.seen.test", redirect=False)
edge.publish(web, host="basic.seen.test", auth=users)
edge.publish(web, host="sso.seen.test", auth=ForwardAuth(service("sso"), "/auth", sign_in="https://id.test/in?a=b"))
edge.publish(web, host="office.seen.test", allow=["203.0.113.0/24"])
edge.publish(web, host="inside.seen.test", allow=["10.0.0.0/8"])
edge.publish(web, host="mtls.seen.test", client_ca=SecretRef("users", "ca.crt"))
edge.publish(web, host="slow.seen.test", rate_limit=RateLimit(per_minute=1, burst=20))
edge.publish(Split([(web, 9), (service("canary"), 1)]), host="split.seen.test")
edge.publish(service("rpc"), host="rpc.seen.test", protocol="grpc")
edge.publish(service("moved"), host="moved.seen.test")
edge.publish(service("vault"), host="vault.seen.test", tls=Passthrough())
edge.publish(ExternalService("{outside}", 8080), host="nas.seen.test")
edge.redirect("www.seen.test", to="https://web.seen.test/new")
app.synth()
"""
NGINX_LOGIN = {"nginx.ingress.kubernetes.io/auth-url": "http://sso.seen/auth"}
OFFICE_ONLY = {"traefik.ingress.kubernetes.io/router.middlewares": "office@file"}


@pytest.fixture(scope="module")
def edge(live, tmp_path_factory):
    edge = Project(tmp_path_factory.mktemp("seen"))
    edge.env, folder = live.env, edge.folder
    write_certificate(folder / "a.crt", folder / "a.key", ["*.seen.test"])
    write_certificate(*(own := (folder / "b.crt", folder / "b.key")), ["vault.seen.test"])
    start_apps(live, NAMESPACE, ["web", "sso", "canary", "moved", "tls-vault"], tls=own, rpc="rpc")
    users = f"--from-literal=htpasswd={htpasswd(ada='p4ss')}", f"--from-file=ca.crt={own[0]}"
    live.kubectl("create", "secret", "generic", "-n", NAMESPACE, "users", *users)
    edge.source = APP.format(outside=live.get(NAMESPACE, "service", "web")["spec"]["clusterIP"])
    edge.synth_app(edge.source)
    edge.apply()
    yield edge
    live.kubectl("delete", "namespace", NAMESPACE, "--wait=false")


@pytest.fixture(scope="module")
def whole(edge):
    """What the commands print before anything is broken."""
    return edge.gatehouse("verify").stdout, edge.gatehouse(
        "explain", "http://web.seen.test/v2/teams?token=t0k3n"
    ).stdout


def ingress_of(live, host):
    return next(
        i["metadata"]["name"] for i in live.every(NAMESPACE, "ingress") if i["spec"]["rules"][0].get("host") == host
    )


def raw_ingress(name, host, path, annotations):
    backend = {"service": {"name": "web", "port": {"number": 8080}}}
    rule = {"host": host, "http": {"paths": [{"path": path, "pathType": "Prefix", "backend": backend}]}}
    metadata, spec = {"name": name, "annotations": annotations}, {"ingressClassName": "seen", "rules": [rule]}
    return {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": spec}


@pytest.fixture(scope="module")
def broken(live, edge, whole):
    """The JSON of `verify`, with a different fault in each of several routes."""

    def kubectl(*arguments, **options):
        live.kubectl("-n", NAMESPACE, *arguments, **options)

    def lead(service, port, app="echo"):
        spec = {"selector": {"app": app}, "ports": [{"port": 8080, "targetPort": port}]}
        kubectl("patch", "service", service, "--type=merge", "-p", json.dumps({"spec": spec}))

    raw = [
        raw_ingress("chart", "chart.seen.test", "/", NGINX_LOGIN),
        raw_ingress("hole", "office.seen.test", "/users", {}),
        raw_ingress("meant", "office.seen.test", "/health", {"gatehouse/unguarded": "true"}),
        raw_ingress("guarded", "office.seen.test", "/staff", OFFICE_ONLY),
    ]
    kubectl("apply", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": raw}))
    kubectl("patch", "secret", "users", "--type=json", "-p", '[{"op": "remove", "path": "/data/htpasswd"}]')
    kubectl("delete", "ingress", ingress_of(live, "plain.seen.test"))
    kubectl("annotate", "ingress", ingress_of(live, "sso.seen.test"), "--overwrite", 'gatehouse/route={"path": "/"}')
    lead("moved", 1)
    lead("canary", 9002, app="absent")
    lead("vault", 9004, app="absent")
    eventually(
        lambda: "vault.seen.test/ (" in live.kubectl("logs", "-n", NAMESPACE, "deploy/seen", "-c", "router").stdout
    )
    return json.loads(edge.gatehouse("verify", "--format=json", expect=3).stdout)


@pytest.mark.parametrize(
    "row",
    [
        "web.seen.test/ seen/web http 301, https 200, CORS ok",
        "web.seen.test/one (exact) seen/web http 301, https 200 ok",
        r"web.seen.test/v(\d+)/(users|teams)$ (a regular expression) seen/web http 301, https 200 ok",
        "plain.seen.test/ seen/web http 200, https 200 ok",
        "basic.seen.test/ seen/web http 301, https 401, needs a login ok",
        "sso.seen.test/ seen/web http 301, https 302, needs a login ok",
        "office.seen.test/ seen/web http 301, https 403, address refused ok",
        "inside.seen.test/ seen/web http 301, https 200 ok",
        "mtls.seen.test/ seen/web http 301, needs a certificate ok",
        "split.seen.test/ seen/web, seen/canary http 301, https 200 ok",
        "rpc.seen.test/ seen/rpc http 301, https gRPC 12 ok",
        "vault.seen.test/ seen/vault http 301, the app's TLS ok",
        ":8080 http 301, https 200 ok",
        "www.seen.test/ https://web.seen.test/new http 301, https 301 ok",
    ],
)
def test_each_kind_of_route_is_asked_for_in_its_own_way(live, whole, row):
    assert row in " ".join(whole[0].split())


def test_verify_says_what_it_could_not_ask_and_gives_a_request_over_https(live, whole):
    (admitted,) = (line for line in whole[0].splitlines() if "whether the allow-list refuses others" in line)
    assert admitted.startswith("  inside.seen.test/: ")
    command = shlex.split(whole[0].splitlines()[-1].removeprefix("Try it: "))
    assert command[-1].startswith("https://")
    assert json.loads(run(*command, "--silent", "--noproxy", "*").stdout)["app"] == "web"


@pytest.mark.parametrize(
    ("host", "difference"),
    [
        ("basic", "the controller has closed the route: the Secret seen/users has no key htpasswd"),
        ("plain", "over http, got 404 from the controller itself"),
        ("sso", "over https, got 200 with no login, so anyone gets in"),
        ("moved", "got 502, though the Service has a ready pod; check that the app listens on that port"),
        ("split", "Service seen/canary has no ready pod"),
        ("vault", "the controller has closed the route: the Service seen/vault has no ready pod"),
    ],
)
def test_each_fault_is_named(live, broken, host, difference):
    (route,) = (each for each in broken["routes_and_ports"] if each["route_or_port"] == f"{host}.seen.test/")
    assert difference in "\n".join(route["differences"])


def test_only_the_broken_routes_and_the_open_ingresses_fail(live, broken):
    failing = {each["route_or_port"].partition(".")[0] for each in broken["routes_and_ports"] if each["differences"]}
    assert failing == {"basic", "plain", "sso", "moved", "split", "vault"}
    problems = {(each["kind"], each["subject"]): each["details"] for each in broken["problems"]}
    assert problems.keys() == {("open-ingress", "seen/chart"), ("open-ingress", "seen/hole")}
    assert problems["open-ingress", "seen/chart"] == [*NGINX_LOGIN]
    assert "office.seen.test/users is served with no allow-list" in problems["open-ingress", "seen/hole"][0]


def test_explain_follows_a_request_from_its_record_to_its_pods(live, whole):
    output = " ".join(whole[1].split())
    assert output.startswith("http://web.seen.test/v2/teams record ok seen/dns answers 192.0.2.7 controller seen/seen")
    assert "(a regular expression), from publish(" in output
    assert "ok over http on the node port" in output
    assert "ok it is valid for web.seen.test until" in output
    assert output.endswith("ok seen/web has 1 of 1 pods ready No link fails.")
    assert "t0k3n" not in output


@pytest.mark.parametrize(
    ("url", "link", "text"),
    [
        ("astray.seen.test", "record", "answers 192.0.2.99, but the controller is at 192.0.2.7"),
        ("basic.seen.test", "route", "has closed the route"),
        ("office.seen.test/users/1", "guards", "The Ingress seen/hole opens a path"),
        ("moved.seen.test", "service", "or else pass protocol="),
        ("split.seen.test", "pods", "seen/canary has no ready pod"),
    ],
)
def test_explain_names_the_first_link_that_fails_and_its_line(live, edge, broken, url, link, text):
    (trace,) = json.loads(edge.gatehouse("explain", url, "--format=json", expect=3).stdout)["traces"]
    failure = trace["first_failure"]
    assert (failure["link"], text in failure["text"]) == (link, True), failure
    (line,) = (n for n, code in enumerate(edge.source.splitlines(), 1) if f'host="{url.partition("/")[0]}"' in code)
    assert failure["code"].endswith("the Ingress seen/hole" if link == "guards" else f":{line}")


@pytest.mark.parametrize(
    ("router", "cause"),
    [
        ({"middlewares": ["absent"]}, 'The router mine@file from values is broken: middleware "absent@file" does not'),
        ({"misspelt": "x"}, "Traefik refuses its dynamic configuration"),
    ],
)
def test_status_says_why_the_router_keeps_a_new_pod_from_taking_traffic(live, edge, broken, router, cause):
    dynamic = json.loads(live.get(NAMESPACE, "configmap", "seen")["data"]["dynamic.yaml"])
    dynamic["http"]["routers"]["mine"] = {"rule": "Path(`/mine`)", "service": "noop@internal", **router}
    patch = json.dumps({"data": {"dynamic.yaml": json.dumps(dynamic)}})
    live.kubectl("patch", "-n", NAMESPACE, "configmap", "seen", "-p", patch)
    live.kubectl("rollout", "restart", "-n", NAMESPACE, "deploy/seen")
    output = eventually(lambda: cause in (said := edge.gatehouse("status").stdout) and said)
    assert "seen/seen: its router keeps the pod from taking traffic" in output


def test_the_controllers_own_probe_opens_no_path_of_a_guarded_wildcard(live, edge, whole, tmp_path):
    def build(stack):
        controller = IngressController(stack, "seen", namespace=NAMESPACE)
        controller.publish(
            ServiceRef("web", NAMESPACE, [8080]), host="*.wild.test", auth=BasicAuth(SecretRef("a", "b"))
        )

    (project := Project(tmp_path)).synth_stack(build)
    (declared,) = declared_stack(project.stack_folder()).declared["ingress"]
    cluster = LiveCluster(declared_stack(edge.stack_folder()))
    assert "seen-probe" in [each["metadata"]["name"] for each in cluster.every("ingress")]
    assert "seen/seen-probe" not in [each.subject for each in open_ingresses(declared, "traefik", cluster)]
