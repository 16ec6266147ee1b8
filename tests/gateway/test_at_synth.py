"""What a Gateway writes, and what it refuses."""

import re

import pytest
from cdktf import TerraformVariable

from constructs_lib import (
    BasicAuth,
    ClusterStack,
    CoreDns,
    Cors,
    ExternalService,
    ForwardAuth,
    Gateway,
    IngressController,
    Issuer,
    Passthrough,
    RateLimit,
    RouteDefaults,
    SecretRef,
    ServicePort,
    ServiceRef,
    Split,
    Workload,
)
from constructs_lib.resources.crd_schema import mistakes
from gatehouse.review.documents import from_yaml
from tests.support.project import addresses, example_zone, refused, released

WEB, API = (ServiceRef(name, "apps", [80]) for name in ("web", "api"))
CA, LOGIN = SecretRef("ca", "ca.crt"), BasicAuth(SecretRef("users", "auth"))
RELEASE = "routes_apps_gateway_infra_shared"


def gateway(stack, name="shared", **settings):
    usual = {"http_listener": "web", "https_listener": "secure", "redirect_namespace": "apps"}
    return Gateway(stack, name, namespace="infra", **{**usual, **settings})


def routes_of(stack):
    return [body for body in released(stack, RELEASE).values() if body["apiVersion"].startswith("gateway.")]


def listeners_of(stack):
    return {
        (body["spec"]["hostnames"][0], parent["sectionName"]): "backendRefs" in body["spec"]["rules"][0]
        for body in routes_of(stack)
        for parent in body["spec"]["parentRefs"]
    }


REFUSED = [
    ({"allow": ["10.0.0.0/8"]}, "allow cannot be kept, as a standard Gateway API route has no allow-list; publish it"),
    ({"auth": LOGIN}, "auth cannot be kept"),
    ({"auth": ForwardAuth(API)}, "auth cannot be kept"),
    ({"client_ca": CA}, "client_ca cannot be kept"),
    ({"rate_limit": RateLimit(per_second=1)}, "rate_limit cannot be kept"),
    ({"max_body_size": "1M"}, "max_body_size cannot be kept"),
    ({"sticky": True}, "sticky cannot be kept"),
    ({"service": ExternalService("192.0.2.4", 80)}, "ExternalService cannot be kept"),
    ({"path": re.compile("/a.*")}, "path is a regular expression"),
    ({"tls": "certificate"}, "on a Gateway the listener holds it"),
    ({"tls": Issuer("acme")}, "on a Gateway the listener holds it"),
    ({"tls": Passthrough()}, "give the Gateway tls_listener="),
    ({"tls": Passthrough(), "path": "/a"}, "Passthrough takes one whole host"),
    ({"cors": Cors(["*"])}, "lists HTTPRouteCORS, give the Gateway supports=['cors']"),
    ({"cors": Cors(["app://a"], methods=["PURGE"])}, "cors has the method PURGE"),
    ({"timeout": 5}, "supports=['timeout']"),
    ({"protocol": "h2c"}, "appProtocol kubernetes.io/h2c"),
    ({"protocol": "https"}, "pass backend_ca=secret.ref('ca.crt')"),
    ({"service": ServiceRef("vault", "apps", [443])}, "its port looks like one for HTTPS"),
    ({"protocol": "https", "backend_ca": SecretRef("ca", "pem")}, "backend_ca must be the key ca.crt"),
    ({"protocol": "grpc", "path": "/a/b/c"}, "a GRPCRoute takes '/'"),
    ({"protocol": "grpc", "path": "/a", "strip_prefix": True, "timeout": 1}, "cannot have strip_prefix, timeout"),
    ({"request_headers": {"Host": "a.test"}}, "request_headers has Host"),
    ({"response_headers": {f"X-{n}": "a" for n in range(17)}}, "more than 16 headers"),
    ({"service": Split([(ServiceRef(f"s{n}", "apps", [80]), 1) for n in range(17)])}, "the Split has 17 Services"),
    ({"annotations": {"nginx.ingress.kubernetes.io/auth-url": "a"}}, "is for an Ingress"),
]


def test_what_the_standard_cannot_express_is_refused_with_its_call(project):
    def build(stack):
        shared = gateway(stack)
        for number, (arguments, _) in enumerate(REFUSED):
            gateway(stack, f"g{number}").publish(**{"service": WEB, "host": "a.test", **arguments})
        shared.redirect("a.test", to="https://b.test/?a=b", keep_path=False)
        shared.redirect("b.test", to="https://192.0.2.1")
        gateway(stack, "bare", redirect_namespace=None).redirect("c.test", to="https://b.test")
        gateway(stack, "guarded", route_defaults=RouteDefaults(auth=LOGIN)).publish(WEB, host="a.test")

    with pytest.raises(RuntimeError) as refusal:
        project.synth_stack(build)
    expected = [(f"g{number}", text) for number, (_, text) in enumerate(REFUSED)]
    expected += [("shared", "to has a query"), ("shared", "to has an address"), ("bare", "redirect_namespace=")]
    for name, text in [*expected, ("guarded", "auth cannot be kept")]:
        assert re.search(rf"edge/{name}: \w+\(.*test_at_synth.py:\d+.*{re.escape(text)}", str(refusal.value)), text


def test_mistakes_in_the_constructor_are_listed_together(project):
    with refused("names no listener", "supports has 'sticky'", "pod_spec has hostname", "redirect_namespace 'A'"):
        wrong = {"supports": ["sticky"], "pod_spec": {"hostname": "a"}, "redirect_namespace": "A"}
        project.synth_stack(lambda stack: Gateway(stack, "shared", namespace="infra", **wrong))
    for wrong in (["secure"], 443):
        with refused("https_listener is ", "pass a string or a dict"):
            project.synth_stack(lambda stack, wrong=wrong: gateway(stack, https_listener=wrong))
    with refused("'web' is given for two protocols", "in https_listener, host is"):
        project.synth_stack(lambda stack: gateway(stack, https_listener={"a.test": "web", "https://b": "b"}))


def test_routes_that_cannot_go_together_are_refused(project):
    def build(stack):
        dns = CoreDns(stack, "dns", namespace="dns", zones=[example_zone()])
        shared = gateway(stack, https_listener={"*.test": "secure"}, addresses=["192.0.2.1"], dns=dns)
        other = gateway(stack, "other", addresses=["192.0.2.2"], dns=dns)
        shared.publish(WEB, host="a.example.test")
        shared.publish(Split([(WEB, 1), (API, 1)]), host="a.example.test")
        shared.publish(API, host="a.example.test", path="/a.B", protocol="grpc")
        other.publish(WEB, host="a.example.test")
        other.publish(WEB, host="c.example.test", protocol="https", backend_ca=CA)
        shared.publish(WEB, host="a.invalid", record=False)
        shared.redirect("b.example.test", to="https://b.example.test")

    with refused(
        "the route a.example.test/ is also declared",
        "both an HTTPRoute and a GRPCRoute",
        "a.example.test would point at 192.0.2.2",
        "has another backend_ca or backend_name for apps/web",
        "https_listener is for *.test, and not for a.invalid",
        "which leads back here",
    ):
        project.synth_stack(build)


def test_a_host_that_moves_from_a_controller_does_not_lose_its_guard(project):
    def build(stack, **arguments):
        public = IngressController(stack, "public", name="shared", namespace="infra")
        public.publish(WEB, host="a.test")
        public.publish(WEB, host="a.test", path="/admin", auth=LOGIN)
        shared = gateway(stack)
        shared.publish(WEB, host="a.test", path="/open")
        shared.publish(WEB, host="a.test", **arguments)

    with refused("guards a.test/admin, which the gateway would serve to anyone"):
        project.synth_stack(build)
    stack = project.synth_stack(lambda stack: build(stack, unguarded=True))
    assert {f"helm_release.{RELEASE}", "helm_release.routes_apps_shared_infra"} <= addresses(stack)


def test_each_route_is_on_the_listeners_for_its_host(project):
    def build(stack):
        shared = gateway(stack, https_listener={"*.test": "any", "*.b.test": "wild", "a.b.test": "own"})
        for host in ("a.b.test", "x.y.b.test", "b.test"):
            shared.publish(WEB, host=host, redirect=host != "b.test")
        return shared

    stack = project.synth_stack(build)
    serving = {("a.b.test", "own"), ("x.y.b.test", "wild"), ("b.test", "any"), ("b.test", "web")}
    assert listeners_of(stack) == {
        **dict.fromkeys(serving, True),
        ("a.b.test", "web"): False,
        ("x.y.b.test", "web"): False,
    }
    assert [(each.host, each.tls) for each in project.built.routes][:2] == [("a.b.test", True), ("b.test", True)]
    assert not any("_infra" in address.replace("_infra_shared", "") for address in addresses(stack))
    for settings, listener in (({"http_listener": None}, "secure"), ({"https_listener": None}, "web")):
        stack = project.synth_stack(lambda stack, given=settings: gateway(stack, **given).publish(WEB, host="a.test"))
        assert listeners_of(stack) == {("a.test", listener): True}


def test_every_object_fits_the_standard_crds(project, gateway_crds):
    def build(stack):
        shared = gateway(stack, tls_listener="raw", supports=["cors", "timeout"], wait=False)
        cors = Cors(["https://*.a.test"], credentials=True, expose_headers=["X-A"])
        shared.publish(WEB, host="*.a.test", path="/a", strip_prefix=True, cors=cors, timeout=3600)
        shared.publish(WEB, host="a.test", exact=True, rewrite="/b", response_headers={"A": None, "B": "b"})
        named = ServiceRef("rpc", "apps", [ServicePort(443, name="rpc")])
        for path in ("/", "/a.B", "/a.B/C"):
            shared.publish(named, host="rpc.test", path=path, protocol="grpcs", backend_ca=CA)
        shared.publish(WEB, host="raw.test", tls=Passthrough())
        shared.redirect("old.test", to="http://New.test.:8080/a", keep_path=False)

    stack = project.synth_stack(build)
    crds = (from_yaml(path.read_text())[0]["spec"] for path in gateway_crds.glob("*.yaml"))
    schemas = {crd["names"]["kind"]: crd["versions"][0]["schema"]["openAPIV3Schema"] for crd in crds}
    objects = list(released(stack, RELEASE).values())
    assert [found for body in objects for found in mistakes(schemas[body["kind"]], {"spec": body["spec"]})] == []
    assert [body["kind"] for body in objects].count("BackendTLSPolicy") == 1
    (rule,) = next(body["spec"]["rules"] for body in objects if "timeouts" in str(body))
    assert (rule["timeouts"], rule["filters"][1]["cors"]["allowCredentials"]) == ({"request": "3600s"}, True)


def test_routes_deploy_with_their_service_and_other_stacks_can_hold_a_copy(project):
    def build(app):
        edge, shop = (ClusterStack(app, id, cluster=project.offline) for id in ("edge", "shop"))
        port = TerraformVariable(shop, "port", type="number", default=80).number_value
        web = Workload(shop, "web", namespace="apps", image="web:1", port=8080)
        shared = gateway(edge)
        shared.publish(web.service, host="a.test")
        shared.publish(ServiceRef("late", "apps", [port], resource=web.service.resource), host="late.test")

    stacks = project.synth(build)
    own, held = (stacks[id]["resource"]["helm_release"][RELEASE] for id in ("shop", "edge"))
    assert "kubernetes_service_v1.service_apps_web" in own["depends_on"]
    assert (
        f"helm_release.{RELEASE}"
        in stacks["shop"]["resource"]["kubernetes_secret_v1"]["owner_release_apps_web"]["depends_on"]
    )
    assert "count" in held
