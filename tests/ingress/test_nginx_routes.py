"""What routes and settings become on ingress-nginx, and what is refused there."""

import json
import re

import pytest

from constructs_lib import (
    BasicAuth,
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
    ServicePort,
    ServiceRef,
    Split,
)
from constructs_lib.routing.behaviour import behaviour_in
from constructs_lib.routing.foreign import NGINX, nginx_guard_keys, nginx_guards
from constructs_lib.routing.paths import Path
from tests.support.project import refused, released

WEB, NEXT, THIRD = (ServiceRef(name, "apps", [80]) for name in ("web", "next", "third"))
USERS, CA = SecretRef(name="users", key="auth"), SecretRef(name="ca", key="ca.crt")
SNIPPETS = {"controller": {"allowSnippetAnnotations": True, "config": {"annotations-risk-level": "Critical"}}}


class Rendered:
    def __init__(self, project, build, **settings):
        def with_controller(stack):
            given = {"engine": "ingress-nginx", "keep_client_address": True, **settings}
            build(IngressController(stack, "public", namespace="edge", **given), stack)

        stack = project.synth_stack(with_controller)
        releases = stack["resource"]["helm_release"]
        self.values = json.loads(releases["release_edge_public"]["values"][0].replace("$${", "${"))
        self.controller = self.values["controller"]
        self.config = self.controller["config"]
        self.objects = [
            each for name in releases if name.startswith("routes") for each in released(stack, name).values()
        ]

    def of(self, kind):
        return [each for each in self.objects if each["kind"] == kind]


def publish(project, target=WEB, settings=None, **arguments):
    return Rendered(project, lambda public, _: public.publish(target, host="a.test", **arguments), **settings or {})


def annotations(ingress):
    return {k.removeprefix(NGINX): v for k, v in ingress["metadata"]["annotations"].items() if k.startswith(NGINX)}


def entry(ingress):
    return ingress["spec"]["rules"][0]["http"]["paths"][0]


def raw(stack, path="/", given=None):
    paths = [{"path": path, "pathType": "ImplementationSpecific", "backend": {"service": {"name": "web"}}}]
    ingress = {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"name": "raw", "annotations": given or {}},
        "spec": {"ingressClassName": "public", "rules": [{"host": "a.test", "http": {"paths": paths}}]},
    }
    HelmRelease(stack, "raw", namespace="apps", objects=[ingress])


def test_a_plain_route_has_only_its_redirect_annotation(project):
    (ingress,) = publish(project, path="/api").objects
    assert ingress["metadata"]["annotations"] == {f"{NGINX}ssl-redirect": "false"}
    assert (entry(ingress)["path"], entry(ingress)["pathType"]) == ("/api", "Prefix")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"allow": ["2001:db8::/32", "203.0.113.7"]}, {"whitelist-source-range": "203.0.113.7/32,2001:db8::/32"}),
        ({"auth": BasicAuth(USERS)}, {"auth-type": "basic", "auth-secret": "apps/users", "auth-realm": "Restricted"}),
        ({"rate_limit": RateLimit(per_minute=5, burst=15)}, {"limit-rpm": "5", "limit-burst-multiplier": "3"}),
        ({"max_body_size": "2K"}, {"proxy-body-size": "2048"}),
        ({"timeout": 9}, {"proxy-read-timeout": "9", "proxy-next-upstream-timeout": "9"}),
        ({"request_headers": {"host": "b.test:81"}}, {"upstream-vhost": "b.test:81"}),
        ({"protocol": "grpc"}, {"backend-protocol": "GRPC"}),
        ({"target": ServiceRef("web", "apps", [443]), "protocol": "http"}, {}),
        (
            {"path": "/api", "strip_prefix": True},
            {"rewrite-target": "/$1", "x-forwarded-prefix": "/api", "use-regex": "true"},
        ),
        (
            {"cors": Cors(["https://*.b.test"], methods=["PUT"])},
            {
                "enable-cors": "true",
                "cors-allow-origin": "https://*.b.test",
                "cors-allow-methods": "PUT",
                "cors-allow-headers": "Authorization,Content-Type",
                "cors-allow-credentials": "false",
                "cors-max-age": "600",
            },
        ),
        (
            {"client_ca": CA, "tls": "a", "redirect": False},
            {
                "auth-tls-secret": "apps/ca",
                "auth-tls-verify-client": "on",
                "auth-tls-verify-depth": "10",
                "auth-tls-pass-certificate-to-upstream": "true",
                "auth-tls-match-cn": "CN=|.",
            },
        ),
    ],
)
def test_a_behaviour_becomes_annotations(project, arguments, expected):
    (ingress,) = publish(project, **arguments).objects
    assert annotations(ingress) == {"ssl-redirect": "false", **expected}
    assert behaviour_in(ingress["metadata"]["annotations"])


def test_an_auth_server_is_told_the_real_request(project):
    auth = ForwardAuth(NEXT, "/auth", headers=["X-User"], sign_in="https://sso.test/start")
    rendered = publish(project, auth=auth)
    (ingress,), (headers,) = rendered.of("Ingress"), rendered.of("ConfigMap")
    assert annotations(ingress) == {
        "ssl-redirect": "false",
        "auth-url": "http://next.apps.svc.cluster.local:80/auth",
        "auth-response-headers": "X-User",
        "auth-signin": "https://sso.test/start",
        "auth-proxy-set-headers": f"apps/{headers['metadata']['name']}",
    }
    assert headers["data"]["X-Forwarded-Uri"] == "$request_uri"


def test_response_headers_get_a_config_map_whose_name_follows_them(project):
    one, two = (publish(project, response_headers={"X-Price": text, "Server": None}) for text in ("$5", "$6"))
    (headers,) = one.of("ConfigMap")
    assert headers["data"] == {"X-Price": "$5", "Server": " "}
    assert annotations(one.of("Ingress")[0])["custom-headers"] == f"apps/{headers['metadata']['name']}"
    assert two.of("ConfigMap")[0]["metadata"]["name"] != headers["metadata"]["name"]
    assert "X-Price" in one.config["global-allowed-response-headers"].split(",")


def test_a_backends_ca_checks_only_its_own_route(project):
    rendered = publish(project, protocol="https", backend_ca=CA)
    wanted = {"proxy-ssl-secret": "apps/ca", "proxy-ssl-verify": "on", "proxy-ssl-name": "web.apps.svc"}
    assert wanted.items() <= annotations(rendered.objects[0]).items()
    assert rendered.config["proxy-ssl-location-only"] == "true"


def test_a_split_is_a_canary_whose_total_is_above_100(project):
    rendered = publish(project, Split([(WEB, 3), (NEXT, 1), (THIRD, 0)]), sticky=True, tls="a")
    main, canary = sorted(rendered.objects, key=lambda each: each["metadata"]["name"])
    assert annotations(main)["affinity"] == "cookie"
    shares = {"canary": "true", "canary-weight": "100", "canary-weight-total": "400"}
    assert canary["metadata"]["annotations"] == {NGINX + name: text for name, text in shares.items()}
    assert [entry(each)["backend"]["service"]["name"] for each in (main, canary)] == ["web", "next"]
    (only,) = publish(project, Split([(WEB, 0), (NEXT, 1)])).objects
    assert entry(only)["backend"]["service"]["name"] == "next"


def test_a_server_outside_is_an_external_name_or_an_endpoint(project):
    (service,) = publish(project, ExternalService("NAS.test", 5000)).of("Service")
    assert service["spec"] == {"type": "ExternalName", "externalName": "nas.test", "ports": [{"port": 5000}]}
    rendered = publish(project, ExternalService("192.0.2.40", 5000))
    (service,), (endpoints,) = rendered.of("Service"), rendered.of("EndpointSlice")
    assert endpoints["metadata"]["labels"]["kubernetes.io/service-name"] == service["metadata"]["name"]
    assert (endpoints["endpoints"][0]["addresses"], endpoints["ports"][0]["port"]) == (["192.0.2.40"], 5000)


def test_a_redirect_changes_only_what_the_controller_reloads(project):
    values = {"controller": {"config": {"location-snippet": "# mine"}}}
    before = Rendered(project, lambda *_: None, values=values)
    after = Rendered(
        project, lambda public, _: public.redirect("a.test", path="/old", to="https://b.test/new"), values=values
    )
    assert {**after.controller, "config": None} == {**before.controller, "config": None}
    _, line, mine = after.config["location-snippet"].splitlines()
    pattern, answer = re.fullmatch(r'if \(\S+ ~ "(.*)"\) \{ return (.*); \}', line).groups()
    service = entry(after.of("Ingress")[0])["backend"]["service"]
    assert re.match(pattern, f"edge-{service['name']}-{service['port']['name']} /old/x?y")[1] == "/x?y"
    assert (answer, mine) == ('308 "https://b.test/new$1"', "# mine")


def test_passthrough_turns_the_flag_on_and_keeps_the_clients_address(project):
    rendered = publish(project, tls=Passthrough())
    assert rendered.controller["extraArgs"]["enable-ssl-passthrough"] == "true"
    assert "real_ip_header proxy_protocol;" in rendered.config["http-snippet"]
    assert annotations(rendered.objects[0])["denylist-source-range"] == "0.0.0.0/0,::/0"


def test_beside_a_regular_expression_each_request_goes_where_it_would_on_traefik(project):
    regexes = [r"/api/v\d+/users/([a-z]+)/(posts|likes)", r"/(.*)\.png$", "/a|/b$"]
    paths = [Path("/"), Path("/", "exact"), Path("/api"), Path("/api", "exact"), Path("/api/v1/users/x"), Path("/a.b")]
    paths += [*(Path(text, "regex") for text in regexes), Path("/doc", "regex", ignore_case=True)]

    def build(public, _):
        for path in paths:
            given = re.compile(path.text, re.IGNORECASE * path.ignore_case) if path.match == "regex" else path.text
            public.publish(WEB, host="a.test", path=given, exact=path.match == "exact")
        public.publish(WEB, host="b.test", path="/api")

    locations = {}
    for ingress in Rendered(project, build).objects:
        if ingress["spec"]["rules"][0]["host"] == "a.test":
            keys = behaviour_in(ingress["metadata"]["annotations"]) or {"path": "/"}
            locations[entry(ingress)["path"]] = Path.of(keys)
        else:
            assert entry(ingress)["path"] == "/api"

    def as_python(text):
        scoped = text.replace("(?s-i)", "(?s-i:") + ")" * ("(?s-i)" in text)
        return "(?i)" + scoped.replace(r"\z", r"\Z")

    requests = "/ /x /api /api/ /apis /API /api/x.png /x.png /api/v1/users/x/posts /api/v1/users/y/posts /a.b /axb /b"
    for request in [*requests.split(), "/x/b", "/DOCS", "/doc.png", "/api\n"]:
        in_order = sorted(locations, key=lambda text: (len(text), text), reverse=True)
        served = next(locations[text] for text in in_order if re.match(as_python(text), request))
        matching = [path for path in paths if path.matches(request.replace("\n", "%0A"))]
        assert served == max(matching, key=lambda path: path.rank), request


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"request_headers": {"X-Team": "a"}}, "sets only Host on a route"),
        ({"request_headers": {"Host": "$http_x"}}, "write a host name"),
        ({"protocol": "h2c"}, "pass protocol='grpc' or 'http'"),
        ({"protocol": "grpcs", "backend_ca": CA}, "does not check the certificate of a gRPC server"),
        ({"protocol": "https", "backend_ca": CA, "backend_name": "192.0.2.4"}, "only against a DNS name"),
        ({"target": Split([(WEB, 1), (NEXT, 1), (THIRD, 1)])}, "ingress-nginx takes 2"),
        ({"target": Split([(WEB, 1), (ServiceRef("b", "apps", [443]), 1)])}, "one protocol to both"),
        ({"auth": BasicAuth(SecretRef(name="users", key="htpasswd"))}, "reads only the key auth"),
        ({"auth": BasicAuth(USERS, realm="a, b")}, "auth= needs the annotation auth-realm"),
        ({"auth": BasicAuth(USERS, realm="off")}, "turns nginx's login off"),
        ({"auth": BasicAuth(USERS), "path": "/.well-known/acme-challenge"}, "asks for no login"),
        ({"auth": ForwardAuth(NEXT, sign_in="https://sso.test/a%20b")}, "auth-signin"),
        ({"settings": {"route_defaults": RouteDefaults(auth=BasicAuth(USERS))}}, "allow-cross-namespace-resources"),
        ({"client_ca": CA, "tls": "a"}, "a Secret that the app does not declare; pass redirect=False"),
        ({"client_ca": CA, "tls": "a", "settings": {"trusted_proxies": ["10.0.0.1"]}}, "it has ended TLS"),
        ({"rate_limit": RateLimit(per_second=10, burst=15)}, "only a multiple of 10; use 20"),
        ({"path": "/a", "exact": True, "rewrite": "/b%20c"}, "rewrite-target"),
        ({"path": "/etc/nginx", "timeout": 1}, "ignores a path that has /etc/nginx"),
        ({"cors": Cors(["*"], headers=[])}, "a list of its own"),
        ({"tls": Passthrough(), "allow": ["10.0.0.1"]}, "checks no address with Passthrough"),
        ({"tls": Passthrough(), "target": ExternalService("b.test", 443)}, "only to a cluster IP"),
        ({"tls": Passthrough(), "settings": {"trusted_proxies": ["10.0.0.1"]}}, "trusts no proxy"),
        ({"timeout": 5, "annotations": {f"{NGINX}proxy-read-timeout": "6"}}, "which timeout= decides"),
        ({"allow": ["10.0.0.1"], "annotations": {f"{NGINX}allowlist-source-range": "::/0"}}, "which allow= decides"),
        ({"allow": ["10.0.0.1"], "annotations": {f"{NGINX}satisfy": "any"}}, "may skip one of the route's guards"),
        ({"annotations": {f"{NGINX}rewrite-target": "/"}}, "use rewrite= or strip_prefix="),
        ({"annotations": {"traefik.ingress.kubernetes.io/router.priority": "1"}}, "does not read"),
        (
            {
                "allow": ["10.0.0.1"],
                "settings": {"values": {"controller": {"config": {"annotations-risk-level": "Low"}}}},
            },
            "'annotations-risk-level': 'Medium'",
        ),
    ],
)
def test_what_it_cannot_honour_is_refused(project, arguments, message):
    with refused(message):
        publish(project, **arguments)


def test_a_service_of_a_split_has_no_other_route(project):
    def build(public, _):
        public.publish(Split([(WEB, 9), (NEXT, 1)]), host="a.test")
        public.publish(NEXT, host="b.test")

    with refused("ties a Split to its Services", "publish(apps/next)"):
        Rendered(project, build)


def test_the_routes_of_a_host_with_client_certificates_agree_on_plain_http(project):
    def build(public, stack, redirect):
        ca = Secret(stack, "ca", namespace="apps", keys=["ca.crt"]).ref("ca.crt")
        public.publish(WEB, host="a.test", client_ca=ca, tls="a")
        public.publish(WEB, host="a.test", path="/b", client_ca=ca, redirect=redirect)

    for ingress in Rendered(project, lambda *given: build(*given, redirect=True)).objects:
        assert annotations(ingress)["force-ssl-redirect"] == "true"
    with refused("one rule for client certificates on a host"):
        Rendered(project, lambda *given: build(*given, redirect=False))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({f"{NGINX}whitelist-source-ranges": "10.0.0.0/8"}, "did you mean whitelist-source-range?"),
        ({f"{NGINX}configuration-snippet": "deny all;"}, "'allow-snippet-annotations': 'true'"),
        ({f"{NGINX}auth-url": "http://a", f"{NGINX}auth-always-set-cookie": "yes"}, '"true" or "false"'),
        ({f"{NGINX}auth-secret": "users"}, "guards nothing without auth-type"),
        ({"ingress.kubernetes.io/auth-url": "http://a"}, f"start it with {NGINX}"),
        ({"traefik.ingress.kubernetes.io/router.middlewares": "a@file"}, "would skip any guard in it"),
    ],
)
def test_a_raw_ingress_that_the_controller_would_misread_is_refused(project, given, message):
    with refused("the Ingress apps/raw", message):
        Rendered(project, lambda _, stack: raw(stack, given=given))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({f"{NGINX}proxy-read-timeout": "60s"}, "a whole number, with no unit"),
        ({f"{NGINX}permanent-redirect": "https://b.test$request_uri"}, "ingress-nginx refuses"),
        ({f"{NGINX}secure-backends": "true"}, "has no annotation"),
    ],
)
def test_a_mistake_outside_a_guard_warns_on_a_raw_ingress_and_is_refused_on_a_route(project, given, message):
    Rendered(project, lambda _, stack: raw(stack, given=given))
    assert any(message in warning for warning in project.warnings)
    with refused(message):
        Rendered(project, lambda public, _: public.publish(WEB, host="a.test", annotations=given))


@pytest.mark.parametrize("settings", [{"values": SNIPPETS}, {"image": "mirror.test/controller:v1.8.0"}])
def test_a_snippet_passes_where_the_controller_allows_it_and_a_harmless_annotation_only_warns(project, settings):
    given = {f"{NGINX}configuration-snippet": "expires 1h;", "traefik.ingress.kubernetes.io/router.tls": "true"}
    Rendered(project, lambda _, stack: raw(stack, given=given), **settings)
    assert any("does not read the annotation traefik" in warning for warning in project.warnings)


def test_a_raw_path_that_would_lose_its_requests_is_refused(project):
    def build(public, stack):
        public.publish(WEB, host="a.test", path="/api", strip_prefix=True)
        raw(stack, "/api/admin")

    with refused("so /api would take the requests of /api/admin"):
        Rendered(project, build)


@pytest.mark.parametrize(
    ("given", "keys", "guards"),
    [
        ({"limit-rps": "5"}, 1, set()),
        ({"auth-tls-secret": "a/b", "auth-tls-verify-client": "optional"}, 1, set()),
        ({"configuration-snippet": "allow 10.0.0.0/8;\ndeny all;"}, 1, {"allow"}),
        ({"server-snippet": "# deny all;\nmore_set_headers 'X-Frame-Options: deny ';"}, 0, set()),
    ],
)
def test_guards_are_found_among_annotations(given, keys, guards):
    given = {NGINX + name: text for name, text in given.items()}
    assert (len(nginx_guard_keys(given)), nginx_guards(given)) == (keys, guards)


def test_the_controllers_settings_reach_the_chart(project):
    settings = {"default_tls": "wild", "trusted_proxies": ["10.0.0.0/8"], "access_log": False}
    rendered = publish(project, settings={**settings, "http_node_port": 30080, "https_node_port": 30443})
    assert rendered.controller["extraArgs"]["default-ssl-certificate"] == "edge/wild"
    assert annotations(rendered.objects[0])["force-ssl-redirect"] == "true"
    wanted = {"use-forwarded-headers": "true", "proxy-real-ip-cidr": "10.0.0.0/8", "disable-access-log": "true"}
    assert {**wanted, "limit-req-status-code": "429"}.items() <= rendered.config.items()
    assert "set $http_x_forwarded_proto $scheme;" in rendered.config["server-snippet"]
    assert '"https://$1:30443$2"' in rendered.config["http-snippet"]
    assert rendered.controller["podAnnotations"] == {"prometheus.io/scrape": "true", "prometheus.io/port": "10254"}
    assert not any("node port" in warning for warning in project.warnings)


def test_a_redirect_to_https_on_unknown_node_ports_warns(project):
    publish(project, tls="a")
    assert any("pass both http_node_port= and https_node_port=" in warning for warning in project.warnings)


def test_the_proxy_protocol_also_covers_tcp_ports_and_a_nodes_network_has_no_metrics(project):
    dns = ServiceRef("dns", "dns", [ServicePort(53, "UDP", "dns"), ServicePort(53, "TCP", "dns-tcp")])
    settings = {"trusted_proxies": ["10.0.0.1"], "proxy_protocol": True, "host_network": True}
    rendered = Rendered(project, lambda public, _: public.expose(dns, port=53), **settings)
    assert (rendered.values["tcp"], rendered.values["udp"]) == ({"53": "dns/dns:53:PROXY"}, {"53": "dns/dns:53"})
    assert "use-forwarded-headers" not in rendered.config
    assert "metrics" not in rendered.controller


def test_pod_spec_becomes_the_charts_values(project):
    main = {
        "volumeMounts": [{"name": "geo", "mountPath": "/geo"}],
        "securityContext": {"capabilities": {"add": ["NET_RAW"]}},
    }
    pod_spec = {
        "containers": [main, {"name": "logs", "image": "busybox:1"}],
        "volumes": [{"name": "geo", "emptyDir": {}}],
        "nodeSelector": {"edge": "yes"},
    }
    controller = Rendered(project, lambda *_: None, pod_spec=pod_spec).controller
    assert (controller["extraVolumeMounts"], controller["extraVolumes"]) == (main["volumeMounts"], pod_spec["volumes"])
    assert controller["containerSecurityContext"]["capabilities"]["add"] == ["NET_BIND_SERVICE", "NET_RAW"]
    assert [each["name"] for each in controller["extraContainers"]] == ["logs"]
    assert controller["nodeSelector"] == {"edge": "yes"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pod_spec": {"hostPID": True}}, "pod_spec has hostPID, which the ingress-nginx chart cannot take"),
        ({"pod_spec": {"containers": [{"args": ["--v=2"]}]}}, "pod_spec.containers[0] has args"),
        ({"pod_spec": {"initContainers": [{"name": "a", "image": "a:1", "args": ["{{"]}]}}, "would run as a template"),
        ({"pod_spec": {"hostname": "a"}, "values": {"controller": {"hostname": "b"}}}, "both set the chart's hostname"),
        (
            {
                "trusted_proxies": ["10.0.0.1"],
                "values": {"controller": {"config": {"proxy-real-ip-cidr": "0.0.0.0/0"}}},
            },
            "which trusted_proxies= decides",
        ),
    ],
)
def test_a_setting_that_the_chart_would_drop_is_refused(project, settings, message):
    with refused(message):
        Rendered(project, lambda *_: None, **settings)
