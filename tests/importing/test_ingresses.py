"""What each form of Ingress, and each setting of its controller, becomes."""

import json
import re

import pytest

from constructs_lib import (
    BasicAuth,
    Cors,
    ExternalService,
    ForwardAuth,
    Issuer,
    Passthrough,
    RateLimit,
    Resources,
    RouteDefaults,
    SecretRef,
    ServicePort,
    ServiceRef,
    Split,
)
from tests.importing.ingresses import HOST, ingress, run_import
from tests.importing.test_guards_kept import assert_synthesizes_or_refuses_on_purpose
from tests.support.project import refused

WEB = ServiceRef("web", "apps", [80])
ANY_PATH = "ImplementationSpecific"
ISSUER = {"cert-manager.io/cluster-issuer": "acme"}
HSTS = {"Strict-Transport-Security": "max-age=31536000; includeSubDomains"}


def service(name, namespace="apps", **spec):
    return {"kind": "Service", "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def config_map(name, data, namespace="ingress-nginx"):
    return {"kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}, "data": data}


def values(**config):
    return {"controller": {"config": {key.replace("_", "-"): text for key, text in config.items()}}}


def arguments(route):
    return {name: value for name, value in route.items() if name not in ("call", "service", "host")}


WHOLE = {
    "a prefix": (ingress("web", "/api/"), {"path": "/api"}),
    "an exact path": (ingress("web", "/api", kind="Exact"), {"path": "/api", "exact": True}),
    "nginx's own prefix": (ingress("web", "/a.b", kind=ANY_PATH), {"path": re.compile(r"/a\.b")}),
    "a stripped prefix": (
        ingress("web", "/api(/|$)(.*)", kind=ANY_PATH, rewrite_target="/$2"),
        {"path": "/api", "strip_prefix": True},
    ),
    "a rewrite": (
        ingress("web", "/a/(.*)", kind=ANY_PATH, rewrite_target="/b/$1"),
        {"path": re.compile("/a/(.*)", re.I), "rewrite": "/b/$1"},
    ),
    "a rewrite to one path": (
        ingress("web", "/a", rewrite_target="/"),
        {"path": re.compile("/a", re.I), "rewrite": "/"},
    ),
    "a rewrite that does nothing": (ingress("web", "/?(.*)", kind=ANY_PATH, rewrite_target="/$1"), {}),
    "the port 443": (ingress(port=443), {"protocol": "http"}),
    "no redirect": (ingress(tls="cert", ssl_redirect="false"), {"tls": "cert", "redirect": False}),
    "an issuer": (ingress(tls="cert", others=ISSUER), {"tls": Issuer("acme", secret_name="cert")}),
    "passthrough": (ingress(ssl_passthrough="true", backend_protocol="HTTPS"), {"tls": Passthrough()}),
    "addresses": (ingress(whitelist_source_range="10.1.2.3/8, 192.0.2.7"), {"allow": ["10.0.0.0/8", "192.0.2.7/32"]}),
    "addresses in a snippet": (
        ingress(configuration_snippet="allow 10.0.0.0/8; # us\ndeny all;"),
        {"allow": ["10.0.0.0/8"]},
    ),
    "a login": (
        ingress(auth_type="basic", auth_secret="apps/users", auth_realm="Staff!"),
        {"auth": BasicAuth(SecretRef("users", "auth"), "Staff")},
    ),
    "Authelia": (
        ingress(
            auth_url="http://authelia.sso.svc.cluster.local:9091/api/authz/auth-request", auth_signin="https://sso.test"
        ),
        {"auth": ForwardAuth(ServiceRef("authelia", "sso", [9091]), "/api/authz/forward-auth")},
    ),
    "a rate": (ingress(limit_rps="10"), {"rate_limit": RateLimit(per_second=10, burst=50)}),
    "limits": (
        ingress(proxy_body_size="1024m", proxy_read_timeout="600", proxy_buffer_size="16k"),
        {"max_body_size": "1G", "timeout": 600},
    ),
    "CORS": (
        ingress(
            enable_cors="true",
            cors_allow_origin="https://B.test:443",
            cors_allow_headers="X-A",
            cors_allow_methods="get",
        ),
        {"cors": Cors(["https://b.test"], methods=["GET"], headers=["X-A"], credentials=True, max_age=1728000)},
    ),
    "headers": (
        ingress(
            configuration_snippet="""more_set_headers "X-A: 1; b" 'X-B: "c"'; proxy_hide_header Server;
        proxy_set_header Upgrade $http_upgrade; proxy_set_header X-User "";"""
        ),
        {"request_headers": {"X-User": None}, "response_headers": {"X-A": "1; b", "X-B": '"c"', "Server": None}},
    ),
    "other tools": (
        ingress(others={"meta.helm.sh/release-name": "web", "a.test/team": "b"}),
        {"annotations": {"a.test/team": "b"}},
    ),
    "a fixed redirect": (
        ingress(permanent_redirect="https://b.test/x"),
        {"to": "https://b.test/x", "keep_path": False},
    ),
    "a rewrite to a URL": (
        ingress("web", "/(.*)", kind=ANY_PATH, rewrite_target="https://b.test/$1"),
        {"to": "https://b.test", "permanent": False},
    ),
    "a snippet that returns": (
        ingress("web", "/old", configuration_snippet="return 301 https://b.test$request_uri;"),
        {"to": "https://b.test/old", "path": "/old"},
    ),
    "a snippet that rewrites": (
        ingress(server_snippet="rewrite ^/(.*)$ https://b.test/$1 permanent;"),
        {"to": "https://b.test"},
    ),
}
GUARDS = {
    "denylist-source-range": {"denylist_source_range": "10.0.0.0/8"},
    "whitelist-source-range": {"whitelist_source_range": "office"},
    "auth-type": {"auth_type": "digest", "auth_secret": "users"},
    "auth-secret": {"auth_type": "basic", "auth_secret": "Not A Name"},
    "auth-secret-type": {"auth_type": "basic", "auth_secret": "users", "auth_secret_type": "auth-map"},
    "auth-url": {"auth_url": "http://sso.test/check?path=$request_uri"},
    "auth-snippet": {"auth_url": "http://sso.test/", "auth_snippet": "proxy_set_header X-Group admins;"},
    "auth-tls-verify-client": {"auth_tls_secret": "apps/ca", "auth_tls_verify_client": "optional"},
    "auth-tls-match-cn": {"auth_tls_secret": "apps/ca", "auth_tls_match_cn": "CN=me"},
    "configuration-snippet": {"configuration_snippet": "if ($http_x != 1) { return 403; }"},
    "server-snippet": {"server_snippet": "location /metrics { deny all; }"},
    "enable-modsecurity": {"enable_modsecurity": "true"},
    "limit-connections": {"limit_connections": "5"},
    "whitelist-source-ranges": {"whitelist_source_ranges": "10.0.0.0/8"},
    "/auth-url": {"others": {"auth-url": "http://sso.test"}},
    "ingress.kubernetes.io/auth-type": {"others": {"ingress.kubernetes.io/auth-type": "basic"}},
    "acme.test/auth-url": {"others": {"acme.test/auth-url": "http://sso.test"}},
    "rewrite-target": {"rewrite_target": "/public?x=1"},
}


@pytest.mark.parametrize(("manifest", "expected"), WHOLE.values(), ids=WHOLE)
def test_an_annotation_becomes_an_argument(manifest, expected):
    result = run_import(manifest)
    assert (list(map(arguments, result.routes)), result.leftovers) == ([expected], [])


@pytest.mark.parametrize("name", GUARDS)
def test_a_guard_that_has_no_argument_is_undecided(name):
    result = run_import(ingress(tls="cert", **GUARDS[name]))
    assert result.routes[0]["undecided"] == name
    assert [each.guard for each in result.leftovers] == [True]


def test_all_of_those_synthesize_or_are_refused_on_purpose(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    manifests = [each for each, _ in WHOLE.values()] + [ingress(tls="other", **each) for each in GUARDS.values()]
    texts = [
        json.dumps(each).replace(HOST, f"h{n}.test").replace('"web"', f'"web{n}"').replace('"cert"', f'"cert{n}"')
        for n, each in enumerate(manifests)
    ]
    result = run_import(*texts, values(denylist_source_range="10.0.0.0/8"), {"tcp": {"22": "git/git:22"}})
    assert assert_synthesizes_or_refuses_on_purpose(project, result)
    with refused("edge/edge: a guard is undecided: 'denylist-source-range'", "publish(apps/web"):
        project.synth_stack(result.build)
    result.text = re.sub(r'undecided="[^"]*",?', "", result.text)
    assert not assert_synthesizes_or_refuses_on_purpose(project, result)


def test_the_beta_api_with_no_namespace_a_named_port_and_a_default_backend():
    result = run_import(
        f"""
        apiVersion: extensions/v1beta1
        kind: Ingress
        metadata: {{name: old}}
        spec:
          backend: {{serviceName: web, servicePort: "80"}}
          rules:
            - host: {HOST}
              http: {{paths: [{{path: /api/, backend: {{serviceName: api, servicePort: http}}}}]}}
        """,
        service("api", ports=[{"name": "http", "port": 8080}]),
        namespace="apps",
    )
    api = ServiceRef("api", "apps", [ServicePort(8080, name="http")])
    assert (result.serving("/x")["service"], result.serving("/api/x")["service"], result.leftovers) == (WEB, api, [])


def test_a_rule_with_no_backend_gives_its_host_a_certificate():
    holder = ingress("holder", tls="cert")
    del holder["spec"]["rules"][0]["http"]
    result = run_import(holder, ingress())
    assert (list(map(arguments, result.routes)), result.leftovers) == ([{"tls": "cert"}], [])


def test_a_rule_with_no_host_needs_one():
    assert "name it with --host" in run_import(ingress(host=None)).summary
    assert run_import(ingress(host=None), host=HOST).serving("/")["service"] == WEB


def test_a_canary_pair_is_a_split():
    result = run_import(ingress("next", canary="true", canary_weight="10", canary_by_header="X-Next"), ingress())
    assert [each["service"] for each in result.routes] == [Split([(WEB, 90), (ServiceRef("next", "apps", [80]), 10)])]
    assert [each.text.split()[0] for each in result.leftovers] == ["canary-by-header"]


def test_oauth2_proxy_on_the_same_host_is_asked_through_its_service():
    login = {
        "auth_url": "https://$host/oauth2/auth",
        "auth_signin": "https://$host/oauth2/start?rd=$escaped_request_uri",
    }
    result = run_import(ingress(**login), ingress("sso", "/oauth2"))
    sso = ServiceRef("sso", "apps", [80])
    assert result.serving("/")["auth"] == ForwardAuth(sso, "/oauth2/auth", sign_in=f"https://{HOST}/oauth2/start")
    assert (result.serving("/oauth2/start")["unguarded"], result.leftovers) == (True, [])


@pytest.mark.parametrize("others", [[], [ingress("site")]])
def test_an_app_does_not_become_the_auth_server_when_that_is_not_in_the_input(others):
    guarded = ingress("admin", "/admin" if others else "/", auth_url="https://$host/oauth2/auth")
    route = run_import(guarded, *others).serving("/admin")
    assert (route.get("auth"), route["undecided"]) == (None, "auth-url")


def test_an_ingress_that_is_given_twice_keeps_the_guard_of_either_in_doubt():
    assert run_import(ingress(auth_url="http://sso.test"), ingress()).serving("/")["undecided"] == "auth-url"


def test_a_patch_by_itself_is_left_over():
    assert "kustomize build" in run_import({"kind": "Ingress", "metadata": {"name": "web"}}, host=HOST).summary


def test_only_the_annotations_of_external_dns_that_change_no_record_are_carried_over():
    def with_dns(**given):
        return run_import(ingress(others={f"external-dns.alpha.kubernetes.io/{k}": v for k, v in given.items()}))

    result = with_dns(ttl="120", hostname=HOST)
    assert (result.routes[0]["annotations"], result.leftovers) == ({"external-dns.alpha.kubernetes.io/ttl": "120"}, [])
    assert len(with_dns(target="192.0.2.1", hostname="b.test").leftovers) == 2


def test_a_client_certificate_and_a_server_snippet_hold_for_the_whole_host():
    asking = ingress("api", "/api", tls="cert", auth_tls_secret="apps/ca", server_snippet="deny 192.0.2.1;")
    root = run_import(asking, ingress()).serving("/")
    assert (root["client_ca"], root["undecided"]) == (SecretRef("ca", "ca.crt"), "server-snippet")


def test_a_guarded_path_keeps_the_spellings_that_another_rewrite_gave_it():
    stripping = ingress("api", "/api(/|$)(.*)", kind=ANY_PATH, rewrite_target="/$2")
    result = run_import(ingress(), stripping, ingress("admin", "/admin", allowlist_source_range="10.0.0.0/8"))
    assert [result.serving(path).get("allow") for path in ("/ADMIN", "/admins", "/x")] == [["10.0.0.0/8"]] * 2 + [None]
    assert "Paths keep their case" in result.summary


@pytest.mark.parametrize(
    "hidden",
    [ingress("b", "/a(?!b)", kind=ANY_PATH, use_regex="true"), ingress("b", "/a", permanent_redirect="https://$arg_x")],
)
def test_a_path_that_is_left_out_does_not_fall_to_a_shorter_one(hidden):
    assert "undecided" in run_import(ingress(), hidden).serving("/a")


def test_aliases_www_and_the_apps_root():
    result = run_import(
        ingress(server_alias="b.test", app_root="/app"), ingress("c", host="c.test", from_to_www_redirect="true")
    )
    assert result.serving("/x", "b.test")["service"] == WEB
    assert [result.serving("/", host)["to"] for host in (HOST, "www.c.test")] == [f"http://{HOST}/app", "http://c.test"]


def test_a_secret_for_several_hosts_is_one_certificate():
    manifest = ingress(tls="cert", others={**ISSUER, "cert-manager.io/private-key-size": "4096"})
    manifest["spec"]["tls"][0]["hosts"].append("b.test")
    assert run_import(manifest).serving("/")["tls"] == {
        "namespace": "apps",
        "hosts": [HOST, "b.test"],
        "issuer": Issuer("acme"),
        "secret_name": "cert",
        "spec": {"privateKey": {"size": 4096}},
        "wait": False,
    }


def test_an_external_name_is_an_external_service():
    result = run_import(ingress(), service("web", type="ExternalName", externalName="nas.test"))
    assert result.serving("/")["service"] == ExternalService("nas.test", 80)


def test_each_class_of_ingress_nginx_gets_a_controller_and_no_other_does():
    def of_class(name):
        manifest = ingress(name, host=f"{name}.test")
        manifest["spec"]["ingressClassName"] = name
        return manifest

    theirs = {"kind": "IngressClass", "metadata": {"name": "alb"}, "spec": {"controller": "ingress.k8s.aws/alb"}}
    manifests = [*map(of_class, ["nginx", "nginx-internal", "alb", "unknown"]), theirs]
    result = run_import(*manifests)
    assert [each.get("id") or each["host"] for each in result.record()] == [
        "edge",
        "nginx.test",
        "edge-internal",
        "nginx-internal.test",
    ]
    assert [each.subject for each in result.leftovers] == ["Ingress apps/unknown"]
    assert [each["host"] for each in run_import(*manifests, classes=("unknown",)).routes] == ["unknown.test"]


def test_an_ingress_that_the_old_controller_does_not_serve_is_not_published():
    manifest = ingress()
    del manifest["spec"]["ingressClassName"]
    assert run_import(manifest, values()).routes == []
    assert run_import(manifest, {"controller": {"watchIngressWithoutClass": True}}).serving("/")
    assert run_import(ingress(), {"controller": {"scope": {"enabled": True, "namespace": "other"}}}).routes == []


def test_the_defaults_of_ingress_nginx_are_kept_only_if_its_settings_are_known():
    manifests = [ingress(tls="cert"), ingress("b", "/b"), ingress("c", "/c", proxy_body_size="8m")]
    assert "route_defaults" not in (unknown := run_import(*manifests)).controller
    assert "limits a body to 1M and sends HSTS" in unknown.summary
    known = run_import(*manifests, values())
    assert known.controller["route_defaults"] == RouteDefaults(max_body_size="1M", response_headers=HSTS)
    assert [each.get("max_body_size") for each in known.routes] == [None, "8M", None]
    unlimited = run_import(*manifests, ingress("d", "/d", proxy_body_size="0"), values())
    assert [unlimited.serving(path).get("max_body_size") for path in ("/", "/d")] == ["1M", None]


def test_the_guards_in_the_controllers_settings_reach_each_route():
    settings = values(whitelist_source_range="10.0.0.0/8", global_auth_url="http://sso.test/auth")
    result = run_import(
        settings, ingress(), ingress("b", "/b", enable_global_auth="false", allowlist_source_range="::/1")
    )
    assert [(each.get("allow"), each.get("auth")) for each in result.routes] == [
        (["::/1"], None),
        (None, ForwardAuth("http://sso.test/auth")),
    ]
    assert result.controller["route_defaults"].allow == ("10.0.0.0/8",)


@pytest.mark.parametrize(
    "settings",
    [
        values(block_cidrs="192.0.2.0/24"),
        values(use_forwarded_headers=True),
        values(use_proxy_protocol=True),
        values(http_snippet="deny all;"),
        {"controller": {"service": {"loadBalancerSourceRanges": ["10.0.0.0/8"]}}},
        {"controller": {"scope": {"enabled": True}}},
        {"controller": {"extraArgs": {"configmap": "old/missing"}}},
        {"controller": {"scope": {"namespaceSelector": "exposed=true"}}},
        {"controller": {"service": {"enableHttp": False}}},
        {"controller": {"service": {"loadBalancerIP": "10.0.0.9"}}},
        {"controller": {"service": {"annotations": {"metallb.io/loadBalancerIPs": "192.168.0.9"}}}},
        values(bind_address="10.0.0.9"),
        {"tcp": {"22": "git/git:22::PROXY"}},
    ],
)
def test_a_guard_of_the_whole_controller_that_has_no_argument_is_undecided(settings):
    assert "undecided" in run_import(settings, ingress(allowlist_source_range="10.0.0.0/8")).controller


def test_a_controller_with_no_service_is_not_opened_on_the_nodes():
    assert run_import({"controller": {"service": {"enabled": False}}}).controller["service_type"] == "ClusterIP"


def test_a_global_login_that_no_ingress_uses_needs_no_decision():
    settings = values(global_auth_url="http://sso.test/auth", global_auth_signin="https://sso.test/")
    assert run_import(settings, ingress(enable_global_auth="false")).leftovers == []


@pytest.mark.parametrize("more", [{"force_ssl_redirect": "true"}, {}])
def test_a_login_does_not_move_to_plain_http(more):
    manifest = ingress(auth_type="basic", auth_secret="users", **more)
    assert more or "undecided" not in run_import(manifest).serving("/")
    manifest["spec"] |= {} if more else {"tls": [{"hosts": [HOST]}]}
    assert "undecided" in run_import(manifest).serving("/")


def test_an_alias_that_is_left_out_does_not_fall_to_an_open_wildcard():
    guarded = ingress(server_alias=r"~^admin\d+\.example\.test$,b.test", allowlist_source_range="10.0.0.0/8")
    result = run_import(guarded, ingress("rest", host="*.example.test"))
    assert "undecided" in result.serving("/", "admin1.example.test")
    assert result.serving("/", "b.test")["allow"] == ["10.0.0.0/8"]


def test_helm_values_and_the_objects_that_they_render_give_the_same_controller():
    config = {"use-proxy-protocol": "true", "proxy-real-ip-cidr": "10.0.0.0/8", "worker-processes": "4"}
    tcp, udp = {"2222": "git/git:ssh:PROXY"}, {"53": "dns/dns:5353"}
    exposure = {"type": "LoadBalancer", "externalTrafficPolicy": "Local"}
    private, resources = {"cloud.test/internal": "true"}, {"requests": {"cpu": 1, "memory": "90Mi"}}
    git = service("git", "git", ports=[{"name": "ssh", "port": 22}])
    controller = {
        "config": config,
        "replicaCount": 2,
        "resources": resources,
        "service": {**exposure, "annotations": private},
    }
    controller["extraArgs"] = {"default-ssl-certificate": "certs/wildcard"}
    flags = ["--configmap=$(POD_NAMESPACE)/c", "--tcp-services-configmap", "old/t", "--udp-services-configmap=old/u"]
    container = {
        "args": ["/nginx-ingress-controller", *flags, "--default-ssl-certificate=certs/wildcard"],
        "resources": resources,
    }
    pods = {"replicas": 2, "template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container]}}}
    front = service("front", "old", selector={"a": "b"}, **exposure)
    front["metadata"]["annotations"] = private
    objects = [config_map(name, data, "old") for name, data in zip("ctu", (config, tcp, udp), strict=True)]
    from_objects = run_import(
        {"kind": "Deployment", "metadata": {"name": "x", "namespace": "old"}, "spec": pods}, front, git, *objects
    )
    assert from_objects.text == run_import({"controller": controller, "tcp": tcp, "udp": udp}, git).text
    assert from_objects.leftovers == []
    assert from_objects.record() == [
        {
            "call": "controller",
            "id": "edge",
            "namespace": "certs",
            "service_type": "LoadBalancer",
            "keep_client_address": True,
            "service_annotations": private,
            "replicas": 2,
            "resources": Resources(cpu="1", memory="90Mi"),
            "default_tls": "wildcard",
            "trusted_proxies": ["10.0.0.0/8"],
            "proxy_protocol": True,
            "access_log": True,
            "route_defaults": RouteDefaults(max_body_size="1M", response_headers=HSTS),
        },
        {"call": "expose", "service": ServiceRef("git", "git", [22]), "port": 2222},
        {"call": "expose", "service": ServiceRef("dns", "dns", [ServicePort(5353, "UDP")]), "port": 53},
    ]


def test_the_port_maps_by_themselves():
    result = run_import(config_map("tcp-services", {"22": "git/git:22", "80": "a/b:80", "9": "a/b:name", "x": ""}))
    assert [each["port"] for each in result.record()[1:]] == [22]
    assert sorted(each.text.split()[2] for each in result.leftovers) == ["80", "9", "x"]


def test_the_charts_own_values_leave_nothing_over(public_charts):
    assert run_import((public_charts / "ingress-nginx-4.15.1.values.yaml").read_text()).leftovers == []


def test_the_settings_for_routes_become_defaults_when_there_is_no_route():
    settings = values(whitelist_source_range="10.0.0.0/8", hide_headers="Server")
    expected = RouteDefaults(allow=["10.0.0.0/8"], max_body_size="1M", response_headers={**HSTS, "Server": None})
    assert run_import(settings).controller["route_defaults"] == expected


def test_a_config_map_by_itself_guards_the_class_that_the_ingresses_have():
    manifest = ingress()
    manifest["spec"]["ingressClassName"] = "nginx-public"
    result = run_import(manifest, config_map("ingress-nginx-controller", {"global-auth-url": "http://sso.test/"}))
    assert [each.get("auth") for each in result.record()] == [None, ForwardAuth("http://sso.test/")]


def test_a_secret_of_another_namespace_must_be_copied_to_the_controllers():
    asking = ingress(tls="cert", auth_tls_secret="shared/ca")
    result = run_import(asking, ingress("b", "/b", namespace="shop"))
    assert [each["client_ca"] for each in result.routes] == [SecretRef("ca", "ca.crt", namespace="edge")] * 2
    assert "copy it to edge" in result.summary


def test_an_annotation_that_never_existed_is_named_and_one_that_was_removed_is_left_over():
    result = run_import(ingress(set_real_ip_from="10.0.0.0/8", secure_backends="true"))
    assert [each.text.split()[0] for each in result.leftovers] == ["secure-backends"]
    assert "set-real-ip-from" in result.text
    assert "set-real-ip-from" in result.summary


def test_no_secret_is_written():
    hidden = "s3cr3t-value"
    snippet = f'proxy_set_header X-Api-Key {hidden}; proxy_set_header X-A "Bearer {hidden}"; if ($a = {hidden}) {{ }}'
    manifests = [
        {"kind": "Secret", "metadata": {"name": "a"}, "stringData": {"a": hidden}},
        ingress(configuration_snippet=snippet, others={"dashboard.test/widget.key": hidden}),
        ingress("d", "/d", others={"a.test/webhook": hidden, "a.test/alerts": f"https://hooks.a.test/{hidden}"}),
        ingress(
            "f", "/f", auth_url=f"https://sso.test/?pwd={hidden}", others={"a.test/checks": f'{{"pass":"{hidden}"}}'}
        ),
        ingress("g", "/g", configuration_snippet=f"proxy_set_header X-Jwt {hidden};"),
        ingress("e", "/e", others={"a.test/probe": "Bearer s3cr3t"}),
        ingress("b", "/b", auth_url=f"https://me:{hidden}@sso.test/", auth_signin=f"https://sso.test/?token={hidden}"),
        ingress("c", "/c", permanent_redirect=f"https://b.test/?access_token={hidden}", mirror_target=hidden),
        {"controller": {"maxmindLicenseKey": hidden, "proxySetHeaders": {"X-Token": hidden}, "extraEnvs": [hidden]}},
        config_map("ingress-nginx-controller", {"ssl-session-ticket-key": hidden}),
    ]
    result = run_import(*manifests)
    assert "s3cr3t" not in result.text + result.summary


@pytest.mark.parametrize("text", ['{"token":7531}', '[{"name": "Authorization", "value": "7531"}]', "password : 7531"])
def test_a_secret_inside_an_annotation_is_not_written(text):
    result = run_import(ingress(others={"a.test/checks": text}))
    assert "7531" not in result.text + result.summary


@pytest.mark.parametrize(
    ("value", "is_written"),
    [("q8Zr2LmX0pVt7KcW", False), ("1b4e28ba-2fa1-11d2-883f-0016d3cca427", False), ("shop-frontend-eu-west-1", True)],
)
def test_a_request_header_with_a_random_value_is_not_written(value, is_written):
    result = run_import(ingress(configuration_snippet=f"proxy_set_header X-Origin {value};"))
    assert (value in result.text + result.summary) == is_written
    assert ("undecided" in result.serving("/")) != is_written


@pytest.mark.parametrize("name", ["authsig", "token[0]", "api.key.id"])
def test_a_parameter_whose_name_only_contains_that_of_a_secret_is_not_written(name):
    result = run_import(ingress(others={"a.test/checks": f"https://a.test/?{name}=7531"}))
    assert "7531" not in result.text + result.summary


def test_the_order_of_the_input_makes_no_difference():
    manifests = [ingress(f"a{n}", f"/{n}", tls="cert", others=ISSUER, limit_rps=str(n % 2 + 1)) for n in range(5)]
    assert run_import(*manifests).text == run_import(*reversed(manifests)).text
