"""Importing what the ingress-nginx engine renders gives the routes that it was rendered from."""

import json
import math
import os
import random
import re

from constructs_lib import (
    BasicAuth,
    Cors,
    ExternalService,
    ForwardAuth,
    IngressController,
    Issuer,
    Passthrough,
    RateLimit,
    SecretRef,
    ServicePort,
    ServiceRef,
    Split,
)
from constructs_lib.routing.behaviour import ANNOTATION
from tests.importing.ingresses import run_import
from tests.support.project import released

HOSTS = int(os.environ.get("GATEHOUSE_IMPORT_HOSTS", "80"))
PATHS = [
    {},
    {"path": "/api"},
    {"path": "/api/v1.2"},
    {"path": "/Files", "strip_prefix": True},
    {"path": "/health", "exact": True},
    {"path": "/old.html", "exact": True, "rewrite": "/new"},
    {"path": re.compile(r"/v(\d+)/(.*)"), "rewrite": "/$2/$1"},
    {"path": re.compile(r"/img/[a-z]+\.png$", re.IGNORECASE)},
]
SSO = ServiceRef("sso", "sso", [4180])
OPTIONS = {
    "allow": [["10.0.0.0/8"], ["2001:db8::/32", "203.0.113.7"]],
    "auth": [
        BasicAuth(SecretRef("users", "auth")),
        BasicAuth(SecretRef("staff", "auth"), realm="Staff only"),
        ForwardAuth(SSO, "/oauth2/auth", headers=["X-User"], sign_in="https://sso.test/start?a=b"),
        ForwardAuth("https://auth.test/check"),
    ],
    "rate_limit": [RateLimit(per_second=5), RateLimit(per_minute=60, burst=180)],
    "cors": [
        Cors(["*"]),
        Cors(["https://*.b.test"], credentials=True, expose_headers=["X-A"], methods=["GET"], max_age=5),
    ],
    "request_headers": [{"Host": "inside.test"}],
    "response_headers": [{"X-Frame-Options": "DENY", "Server": None}, {"X-Price": "$5"}],
    "max_body_size": ["200M", 1000],
    "timeout": [5, 3600],
    "sticky": [True],
    "annotations": [{"example.test/team": "shop"}],
}
BACKENDS = [
    {},
    {},
    {"protocol": "https"},
    {"protocol": "grpc"},
    {"protocol": "https", "backend_ca": SecretRef("ca", "ca.crt")},
]


def publish_host(edge, number):
    chance, host = random.Random(number), f"h{number}.example.test"
    namespace = chance.choice(["apps", "shop"])

    def service(name):
        return ServiceRef(f"{name}-{number}", namespace, [chance.choice([80, 443, ServicePort(80, name="web")])])

    kind = chance.random()
    if kind < 0.06:
        return edge.publish(service("own"), host=host, tls=Passthrough(), redirect=chance.random() < 0.5)
    if kind < 0.14:
        return edge.publish(ExternalService(chance.choice(["192.0.2.4", "nas.test"]), 5000), host=host)
    if kind < 0.26:
        flags = {name: chance.random() < 0.5 for name in ("permanent", "keep_path", "exact")}
        return edge.redirect(host, to="https://b.test/new", path=chance.choice(["/", "/old"]), **flags)
    tls = chance.choice([None, f"tls-{number}", Issuer("acme"), Issuer("own", "Issuer", secret_name=f"s{number}")])
    shared = {"tls": tls, "redirect": chance.random() < 0.7, "unguarded": True}
    if tls and chance.random() < 0.2:
        shared |= {"client_ca": SecretRef("clients", "ca.crt"), "redirect": False}
    for index, path in enumerate(chance.sample(PATHS, chance.randint(1, 4))):
        given = {name: chance.choice(values) for name, values in OPTIONS.items() if chance.random() < 0.25}
        given |= chance.choice(BACKENDS)
        if given.get("protocol") == "grpc":
            given.pop("max_body_size", None)
        target = service(f"app{index}")
        if "backend_ca" not in given and chance.random() < 0.15:
            canary = ServiceRef(f"canary{index}-{number}", namespace, target.ports)
            target = Split([(target, chance.randint(1, 99)), (canary, chance.randint(1, 20))])
        edge.publish(target, host=host, **path, **shared, **given)
    return None


def publish_all(stack, engine):
    edge = IngressController(stack, "edge", namespace="edge", engine=engine, keep_client_address=True)
    for number in range(HOSTS):
        publish_host(edge, number)
    edge.expose(ServiceRef("git", "git", [22]), port=2222)
    edge.expose(ServiceRef("dns", "dns", [ServicePort(53, "UDP")]), port=5353)


def values_of(project, release):
    """Long values are in a file."""
    text = release["values"][0]
    file = re.fullmatch(r'\$\{file\("(.*)"\)\}', text)
    return (project.stack_folder() / file[1].replace("${path.module}", ".")).read_text() if file else text


def route_objects(project, stack):
    for name, release in stack["resource"]["helm_release"].items():
        release["values"] = [values_of(project, release)] if release.get("values") else []
        for each in released(stack, name).values() if name.startswith("routes_") else ():
            yield {**each, "metadata": {**each["metadata"], "namespace": release["namespace"]}}


def served(project, build):
    """What a Traefik controller is told, by host and path."""
    stack, routes = project.synth_stack(build), {}
    for each in (each for each in route_objects(project, stack) if each["kind"] == "Ingress"):
        annotations, (rule,) = each["metadata"].get("annotations", {}), each["spec"]["rules"]
        path = rule["http"]["paths"][0]
        plain = {"path": path["path"], **({"redirect": True} if "router.middlewares" in str(annotations) else {})}
        behaviour = json.loads(annotations[ANNOTATION]) if ANNOTATION in annotations else plain
        behaviour.pop("unguarded", None)  # it is a word to synth, and no annotation of nginx has it
        port = path["backend"]["service"]["port"]
        behaviour.setdefault("protocol", "https" if port == {"number": 443} else "http")
        for side in (sides := behaviour.get("split", [])):
            side["share"] = round(side["weight"] / math.fsum(each["weight"] for each in sides), 9)
        routes[rule["host"], path["path"], path["pathType"]] = {
            **behaviour,
            "split": [(side["service"], side["port"], side["share"]) for side in sides],
            "backend": (each["metadata"]["namespace"], path["backend"]),
            "tls": each["spec"].get("tls"),
            "annotations": {key: text for key, text in annotations.items() if not re.match("traefik|gatehouse", key)},
        }
    declared = json.loads((project.stack_folder() / "gatehouse.json").read_text())
    return routes, declared["ingress"][0]["ports"]


def test_seeded_routes_come_back_through_the_annotations_of_nginx(project):
    stack = project.synth_stack(lambda stack: publish_all(stack, "ingress-nginx"))
    objects = list(route_objects(project, stack))
    for each in objects:
        each["metadata"].get("annotations", {}).pop(ANNOTATION, None)
    assert "gatehouse/" not in json.dumps(objects)
    values = json.loads(stack["resource"]["helm_release"]["release_edge_edge"]["values"][0])
    result = run_import(values, *objects)
    # What is left is the controller's own: its pods' annotations, and the http-snippet that Passthrough needs.
    assert [each for each in result.leftovers if each.subject.startswith("Ingress")] == []
    result.text = re.sub(r'\n +undecided="http-snippet",', "", result.text)
    # The engine turns the chart's Service off and makes its own, which is not in the input.
    result.text = result.text.replace('service_type="ClusterIP"', "keep_client_address=True")

    before, after = served(project, lambda stack: publish_all(stack, "traefik")), served(project, result.build)
    assert after == before
    used = {key for route in before[0].values() for key, value in route.items() if value}
    assert used >= {
        "basic_auth",
        "forward_auth",
        "client_ca",
        "split",
        "redirect_to",
        "external",
        "passthrough",
        "rewrite",
    }
