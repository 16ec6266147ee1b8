"""The mistakes that would open or kill a route, and what a controller says that it serves."""

import re

import pytest
from cdktf import App, TerraformVariable

from constructs_lib import (
    BasicAuth,
    ClusterStack,
    ConfigError,
    Cors,
    ExternalService,
    ForwardAuth,
    HelmRelease,
    IngressController,
    Passthrough,
    RateLimit,
    RouteDefaults,
    Secret,
    SecretRef,
    ServedPort,
    ServedRecord,
    ServiceRef,
    Split,
)
from gatehouse.cluster.credentials import write_certificate
from tests.support.project import refused, released

WEB, API = (ServiceRef(name, "apps", [80]) for name in ("web", "api"))
KEY = SecretRef("users", "auth")
LOGIN, OFFICE = BasicAuth(KEY), ["203.0.113.0/24"]
MIDDLEWARES = "traefik.ingress.kubernetes.io/router.middlewares"
OWN = {"login": {"basicAuth": {"usersFile": "/users"}}, "all": {"chain": {"middlewares": ["login"]}}}


def controller(stack, name="public", **settings):
    return IngressController(stack, name, namespace="ingress", **{"keep_client_address": True, **settings})


def dynamic(**http):
    return {"dynamic": {"http": http}}


def raw(stack, host, path="/", annotations=None, class_name="public"):
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    rule = {"host": host, "http": {"paths": [{"path": path, "pathType": "Prefix", "backend": backend}]}}
    name = host.partition(".")[0] or "any"
    ingress = {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"name": name, "annotations": annotations or {}},
        "spec": {"ingressClassName": class_name, "rules": [rule]},
    }
    HelmRelease(stack, f"raw-{name}", namespace="apps", objects=[ingress])


def problems(project, build):
    with pytest.raises(RuntimeError, match="Validation failed") as refusal:
        project.synth_stack(build)
    return [
        re.sub(r"test_route_mistakes\.py:\d+", "HERE", line.strip()) for line in str(refusal.value).splitlines()[1:]
    ]


def assert_each_once(lines, expected):
    """Each line is one of `expected`, so that a refusal of something right fails too."""
    assert [text for text in expected if sum(text in line for line in lines) != 1] == []
    assert [line for line in lines if not any(text in line for text in expected)] == []


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: BasicAuth("ada:secret"), "users is a str; pass a SecretRef"),
        (lambda: BasicAuth(KEY, 'a"; b'), "realm is"),
        (lambda: ForwardAuth("sso.example.test"), "write a URL such as"),
        (lambda: ForwardAuth("https://ada:secret@sso.test/"), "has a user name, which would be in every plan"),
        (lambda: ForwardAuth("http://localhost:4180/"), "its own pod or node"),
        (lambda: ForwardAuth(WEB, "auth"), "write a path such as"),
        (lambda: ForwardAuth(WEB, headers="X-User"), "headers must be a list"),
        (lambda: ForwardAuth(WEB, sign_in="https://a.test/?rd=$request_uri"), "write a URL"),
        (lambda: RateLimit(burst=5), "give one of per_second and per_minute"),
        (lambda: Cors(["https://a.test/"]), "as a browser sends it"),
        (lambda: Cors(["https://a.test:443"]), "as a browser sends it"),
        (lambda: Cors(["*"], credentials=True), "goes with neither credentials"),
        (lambda: Split([(WEB, 1)]), "two Services or more"),
        (lambda: Split([(WEB, 0), (API, 0)]), "every weight is 0"),
        (lambda: Split([(WEB, 1), (ServiceRef("web", "b", [80]), 1)]), "an Ingress reaches only one namespace"),
        (lambda: ExternalService("http://nas", 80), "with no scheme or port"),
        (lambda: ExternalService("::ffff:127.0.0.1", 80), "its own pod or node"),
        (lambda: RouteDefaults(allow=[]), "would let nobody in"),
        (lambda: RouteDefaults(allow=["::ffff:10.0.0.0/104"]), "write them as IPv4"),
        (lambda: RouteDefaults(allow="10.0.0.0/8"), "allow must be a list"),
        (lambda: RouteDefaults(allow=["10.1.2.3/8"]), "write 10.0.0.0/8 for the range, or 10.1.2.3 for the one"),
        (lambda: RouteDefaults(request_headers={"X-A": "a\r\nX-B: b"}), "use printable ASCII"),
        (lambda: RouteDefaults(request_headers={"Authorization": "Bearer secret"}), "would be in every plan"),
    ],
)
def test_a_wrong_value_names_its_fix_and_quotes_no_password(make, message):
    with pytest.raises(ConfigError, match=re.escape(message)) as refusal:
        make()
    assert "secret" not in str(refusal.value)


def test_a_call_that_cannot_work_is_refused(project):
    calls = {
        "not every engine reads '(?!": {"path": re.compile("/(?!admin)")},
        "start it with '/'": {"path": re.compile(".*")},
        "at most re.IGNORECASE": {"path": re.compile("/a", re.VERBOSE)},
        "end the regular expression with $": {"path": re.compile("/a"), "exact": True},
        "rewrite has $2, but path has 1 groups": {"path": re.compile("/(a)"), "rewrite": "/$2"},
        "rewrite would send all that is under /a to one path": {"path": "/a", "rewrite": "/"},
        "rewrite is '/$host'": {"path": re.compile("/a"), "rewrite": "/$host"},
        "strip_prefix needs a path": {"strip_prefix": True},
        "would stall gRPC": {"protocol": "grpc", "max_body_size": 1},
        "protocol is 'GRPC'; use one of": {"protocol": "GRPC"},
        "pass protocol='https' or 'grpcs'": {"backend_ca": KEY},
        "client_ca needs HTTPS": {"client_ca": KEY},
        "a route reads Secrets only in": {"auth": BasicAuth(SecretRef("a", "b", namespace="other"))},
        "so it cannot have auth, timeout": {"tls": Passthrough(), "auth": LOGIN, "timeout": 1},
        "Passthrough takes one whole host": {"tls": Passthrough(), "path": "/a"},
        "max_body_size is above the controller's, 1M": {"max_body_size": "2M"},
        "timeout is 0": {"timeout": 0},
        "Gatehouse writes": {"annotations": {"gatehouse/route": "{}"}},
        "'logn@file', which does not exist; did you mean login?": {"annotations": {MIDDLEWARES: "logn@file"}},
        "does not say where it is": {"annotations": {MIDDLEWARES: "login"}},
        "does not run the provider kubernetescrd": {"annotations": {MIDDLEWARES: "apps-a@kubernetescrd"}},
        "proxy-body-size; use the argument": {"annotations": {"nginx.ingress.kubernetes.io/proxy-body-size": "1m"}},
        "arranges a route's routers itself": {"annotations": {"traefik.ingress.kubernetes.io/router.priority": "1"}},
    }

    def build(stack):
        public = controller(stack, max_body_size="1M", values=dynamic(middlewares=OWN))
        for number, arguments in enumerate(calls.values()):
            public.publish(WEB, host=f"h{number}.test", **arguments)
        public.publish(WEB, host="late.test", allow=[TerraformVariable(stack, "office", type="string").string_value])
        blind = controller(stack, "blind", keep_client_address=False)
        blind.publish(WEB, host="a.test", allow=OFFICE)
        blind.publish(WEB, host="b.test", rate_limit=RateLimit(per_second=1))
        proxied = controller(stack, "proxied", keep_client_address=False, trusted_proxies=OFFICE)
        proxied.publish(WEB, host="a.test", allow=OFFICE)
        proxied.publish(WEB, host="b.test", allow=OFFICE, tls=Passthrough())

    more = [
        "allow is a CDKTF token",
        "edge/blind: publish(apps/web) at HERE: allow needs the client's address",
        "rate_limit needs the client's address",
        "or proxy_protocol=True if it is behind a proxy",
    ]
    assert_each_once(problems(project, build), [*calls, *more])


def test_routes_that_contradict_each_other_are_refused(project):
    def build(stack):
        public = controller(stack)
        public.publish(WEB, host="vault.a.test", tls=Passthrough())
        public.publish(API, host="vault.a.test", path="/api")
        public.publish(WEB, host="vault.b.test", tls=Passthrough())
        public.publish(WEB, host="*.b.test")
        public.publish(WEB, host="mtls.test", path="/a", tls="tls", client_ca=KEY)
        public.publish(WEB, host="mtls.test", path="/b", unguarded=True)
        public.redirect("loop.test", to="https://loop.test")
        public.redirect("fine.test", exact=True, to="https://fine.test/app")
        public.publish(WEB, host="sso.test", auth=ForwardAuth(API, sign_in="https://sso.test/start"))
        public.publish(WEB, host="fine.test", path="/app", auth=ForwardAuth(API, sign_in="https://fine.test/app/start"))
        public.publish(API, host="fine.test", path="/app/start", unguarded=True)

    expected = [
        "passes all of vault.a.test through to its app",
        "Traefik would end its TLS for *.b.test",
        "TLS does for all of mtls.test before the path is known",
        "to is https://loop.test, which leads back here",
        "sign_in is https://sso.test/start, which needs that very login",
    ]
    assert_each_once(problems(project, build), expected)


def test_an_open_path_under_a_guarded_one_must_be_meant(project):
    def build(stack):
        routers = {
            "guarded": {"rule": "Host(`f.test`)", "middlewares": ["all"], "service": "noop@internal"},
            "open": {"rule": "Host(`g.test`) && PathPrefix(`/users`)", "service": "noop@internal"},
        }
        public = controller(stack, values=dynamic(middlewares=OWN, routers=routers))
        for host in ("a.test", "b.test", "e.test", "g.test", "*.h.test", "meant.test"):
            public.publish(WEB, host=host, auth=LOGIN, allow=OFFICE if host == "b.test" else None)
        raw(stack, "c.test", annotations={MIDDLEWARES: "all@file"})
        public.publish(WEB, host="d.test", annotations={MIDDLEWARES: "login@file"})
        for host in ("a.test", "c.test", "d.test", "f.test", "x.h.test"):
            public.publish(API, host=host, path="/users")
        public.publish(API, host="a.test", path=re.compile(r"/v\d"))
        public.publish(API, host="b.test", path="/users", exact=True, auth=LOGIN)
        raw(stack, "e.test", "/users")
        # None of these is a mistake.
        public.publish(API, host="meant.test", path="/health", unguarded=True)
        public.publish(API, host="meant.test", path="/health/deep")
        public.publish(API, host="meant.test", path="/api", auth=ForwardAuth(API))
        public.redirect("meant.test", path="/old", to="https://a.test")
        raw(stack, "meant.test", "/raw", {"gatehouse/unguarded": "true"})
        public.publish(API, host="own.h.test")
        public.publish(WEB, host="beside.test", path="/admin", auth=LOGIN)
        public.publish(WEB, host="beside.test", path="/administer")

    lines = problems(project, build)
    assert (
        "edge/public: publish(apps/api) at HERE: a.test/users would be served with no login, though publish(apps/web) "
        "at HERE guards a.test/; pass auth= here too, or unguarded=True if that is meant"
    ) in lines
    expected = [
        *(f" {host}.test/users would be served with no login" for host in ("a", "c", "d", "e", "f", "g", "x.h")),
        r"a.test/v\d (a regular expression) would be served with no login",
        "b.test/users (exact) would be served with no allow-list",
    ]
    assert_each_once(lines, expected)


def test_a_raw_path_that_wins_by_its_priority_counts_too(project):
    def build(stack):
        public = controller(stack)
        public.publish(WEB, host="a.test", auth=LOGIN)
        public.publish(WEB, host="b.test", path="/admin", auth=LOGIN)
        raw(stack, "", "/internal/metrics/prometheus")
        raw(stack, "b.test", annotations={"traefik.ingress.kubernetes.io/router.priority": "100"})
        public.publish(WEB, host="fine.test", path="/admin", auth=LOGIN)
        raw(stack, "fine.test")

    expected = ["a.test/internal/metrics/prometheus would be served", "guards b.test/admin, and has a lower priority"]
    assert_each_once(problems(project, build), expected)


def test_a_changed_path_must_not_lead_round_a_guard(project):
    def build(stack):
        public = controller(stack)
        for host in ("a.test", "b.test", "fine.test"):
            public.publish(WEB, host=host, path="/admin", auth=LOGIN)
        public.publish(WEB, host="a.test", path="/api", strip_prefix=True)
        public.publish(WEB, host="b.test", path=re.compile("/x/(.*)"), rewrite="/$1")
        public.publish(WEB, host="fine.test", path=re.compile("/x/(.*)"), rewrite="/static/$1")
        public.publish(WEB, host="fine.test", path="/y", exact=True, rewrite="/health")
        public.publish(WEB, host="fine.test", path="/meant", strip_prefix=True, unguarded=True)
        public.publish(API, host="fine.test", path="/api", strip_prefix=True)

    with pytest.raises(RuntimeError) as refusal:
        project.synth_stack(build)
    lines = str(refusal.value).splitlines()[1:]
    assert ["it changes the path, so it can send apps/web the requests that" in line for line in lines] == [True] * 2


def test_a_raw_ingress_is_checked_against_the_engine_of_its_class(project):
    nginx = "nginx.ingress.kubernetes.io/"

    def build(stack):
        controller(stack, default_class=True)
        raw(stack, "a.test", annotations={f"{nginx}auth-url": "https://sso.test/auth"})
        raw(stack, "b.test", annotations={f"{nginx}whitelist-source-range": "10.0.0.0/8"}, class_name=None)
        raw(stack, "c.test", annotations={MIDDLEWARES: "to-htps@file"})
        raw(stack, "d.test", annotations={MIDDLEWARES.removesuffix("s"): "to-https@file"})
        raw(stack, "e.test", annotations={f"{nginx}auth-url": "https://sso.test/auth"}, class_name="theirs")

    expected = [
        f"edge/raw-a: the Ingress apps/a in objects= at HERE: Traefik does not read the annotation {nginx}auth-url",
        "would let anyone in; publish the route with allow=",
        "did you mean to-https?",
        "did you mean router.middlewares?",
    ]
    assert_each_once(problems(project, build), expected)
    project.synth_stack(lambda stack: (controller(stack), raw(stack, "a.test", annotations={f"{nginx}x": "y"})))
    assert [f"does not read the annotation {nginx}x" in each for each in project.warnings] == [True]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"values": dynamic(middleware=OWN)}, "did you mean middlewares?"),
        ({"values": dynamic(middlewares={"a": {"basicAuht": {}}})}, "did you mean basicAuth?"),
        ({"values": dynamic(middlewares={"a": {"ipallowlist": {"sourceRanges": []}}})}, "did you mean sourceRange?"),
        ({"values": dynamic(middlewares={"a": {"chain": {"middlewares": ["b"]}}})}, "'b', which does not exist"),
        ({"values": dynamic(middlewares=OWN, routers={"a": {"middlewares": ["logn"]}})}, "did you mean login?"),
        ({"values": dynamic(routers={"a": {"service": "nas"}})}, "leads to the service 'nas', which does not exist"),
        ({"values": dynamic(middlewares={"gatehouse-closed": {}})}, "that start is Gatehouse's own"),
        ({"values": {"static": {"entryPoints": {"web": {"http": {"middlewares": ["a@file"]}}}}}}, "entry point web"),
        ({"proxy_protocol": True}, "list the load balancer's in trusted_proxies="),
        ({"trusted_proxies": ["0.0.0.0/0"]}, "any client could forge its address"),
        ({"default_tls": SecretRef("a", "b", namespace="apps")}, "declare it in the namespace ingress"),
        ({"pod_spec": {"hostname": "a"}, "values": {"pod_spec": {}}}, "move it all into pod_spec="),
    ],
)
def test_a_controller_with_a_wrong_setting_is_refused(project, settings, message):
    with refused(message):
        project.synth_stack(lambda stack: controller(stack, **settings))


def test_the_files_of_a_secret_are_checked_and_never_quoted(project):
    write_certificate(project.folder / "tls.crt", project.folder / "tls.key", ["*.a.test"])
    write_certificate(project.folder / "new.crt", project.folder / "new.key", ["mixed.test"])
    (project.folder / "users").write_text("ada:p4ss-71c0\n")

    def build(stack):
        tls = Secret(stack, "tls", namespace="ingress", files={name: name for name in ("tls.crt", "tls.key")})
        users = Secret(stack, "users", namespace="apps", files={"users": "users"})
        public = controller(stack, default_tls=tls)
        public.publish(WEB, host="a.a.test", auth=BasicAuth(users.ref("users")))
        public.publish(WEB, host="b.a.test", auth=LOGIN)
        public.publish(WEB, host="c.a.test", client_ca=users.ref("users"))
        public.publish(WEB, host="a.test")
        public.publish(WEB, host="plain.test", redirect=False)
        mixed = Secret(stack, "mixed", namespace="apps", files={"tls.crt": "new.crt", "tls.key": "tls.key"})
        public.publish(WEB, host="mixed.test", tls=mixed)

    lines = problems(project, build)
    expected = [
        "has no user name with a bcrypt, MD5 or SHA-1 hash on line 1",
        "edge/users has no key auth",
        "tls.key of edge/mixed is not the key of the first certificate in tls.crt",
        "has no certificate; give client_ca= a CA",
        "default_tls is for *.a.test, and not for a.test",
    ]
    assert_each_once(lines, expected)
    assert "p4ss" not in str(lines)


def test_defaults_reach_each_route_and_the_controller_says_what_it_serves(project):
    def build(stack):
        defaults = RouteDefaults(auth=LOGIN, max_body_size="1K", response_headers={"X-A": "a", "X-B": "b"})
        public = controller(stack, addresses=["192.0.2.1", "2001:db8::1"], route_defaults=defaults, default_tls="tls")
        public.publish(WEB, host="A.test", response_headers={"x-a": None}, allow=["203.0.113.7"])
        public.publish(API, host="b.test", protocol="grpc", unguarded=True, record=False)
        public.expose(WEB, port=30022)
        return public, public.records, public.redirect("c.test", to="https://a.test")

    project.synth_stack(build)
    public, records, _ = project.built
    a, b, c = public.routes
    assert [(each.host, each.target, each.guards) for each in (a, b, c)] == [
        ("a.test", "apps/web", ("allow", "auth")),
        ("b.test", "apps/api", ()),
        ("c.test", "https://a.test", ()),
    ]
    assert a.behaviour == {
        "path": "/",
        "redirect": True,
        "allow": ["203.0.113.7/32"],
        "basic_auth": {"secret": {"namespace": "ingress", "name": "users", "key": "auth"}, "realm": "Restricted"},
        "max_body_size": 1024,
        "response_headers": {"X-B": "b", "x-a": None},
    }
    assert "max_body_size" not in b.behaviour
    assert public.ports == (ServedPort(port=30022, protocol="TCP", node_port=30022, target="apps/web:80"),)
    assert records == (
        ServedRecord(name="a.test", type="A", values=("192.0.2.1",)),
        ServedRecord(name="a.test", type="AAAA", values=("2001:db8::1",)),
    )
    assert ["adds c.test after .records at" in each for each in project.warnings] == [True]


def test_a_route_changes_nothing_in_its_controller_and_waits_for_what_it_needs(project):
    def build(app, **guards):
        edge, apps = (ClusterStack(app, id, cluster=project.offline) for id in ("edge", "apps"))
        public = controller(edge)
        users = Secret(edge, "users", namespace="apps", keys=["auth"])
        public.publish(WEB, host="a.test", **guards)
        return apps, users

    before, after = project.synth(build)["edge"], project.synth(lambda app: build(app, auth=LOGIN))["edge"]
    releases = [stack["resource"]["helm_release"] for stack in (before, after)]
    assert releases[0]["release_ingress_public"] == releases[1]["release_ingress_public"]
    waits = {"kubernetes_secret_v1.secret_apps_users", "kubernetes_service_v1.service_ingress_public"}
    assert waits <= set(releases[1]["routes_apps_public_ingress"]["depends_on"])
    (ingress,) = released(after, "routes_apps_public_ingress").values()
    # A Traefik with no router, such as that of the last release, then serves it on no port that clients reach.
    assert ingress["metadata"]["annotations"]["traefik.ingress.kubernetes.io/router.entrypoints"] == "probe"


def test_an_open_route_leaves_a_guarded_path_alone_wherever_that_leads(project):
    """Otherwise it would serve the path while the guarded route moves to a Service in a later stack."""
    public = controller(ClusterStack(App(), "edge", cluster=project.offline))
    public.publish(WEB, host="a.test")
    public.publish(API, host="a.test", path="/admin", auth=LOGIN)
    assert public.routes[0].behaviour["guarded_paths"] == [{"path": "/admin"}]


@pytest.mark.parametrize(("keeps", "policy"), [(True, "Local"), (False, "Cluster"), (None, None)])
def test_keeping_the_clients_address_can_be_turned_off_again(project, keeps, policy):
    stack = project.synth_stack(lambda stack: controller(stack, keep_client_address=keeps))
    (service,) = stack["resource"]["kubernetes_service_v1"].values()
    assert service["spec"].get("external_traffic_policy") == policy


def test_pod_spec_adds_to_the_controllers_pod(project):
    pod_spec = {
        "volumes": [{"name": "logs", "emptyDir": {}}],
        "initContainers": [{"name": "first", "image": "a:1"}],
        "containers": [{"volumeMounts": [{"name": "logs", "mountPath": "/logs"}]}, {"name": "ship", "image": "a:1"}],
    }
    stack = project.synth_stack(lambda stack: controller(stack, pod_spec=pod_spec))
    pod = released(stack, "release_ingress_public")["Deployment/public"]["spec"]["template"]["spec"]
    names = {key: [each["name"] for each in pod[key]] for key in pod_spec}
    assert names == {
        "volumes": ["config", "tmp", "program", "routes", "logs"],
        "initContainers": ["router", "first"],
        "containers": ["traefik", "ship"],
    }
    assert pod["containers"][0]["volumeMounts"][-1]["mountPath"] == "/logs"
