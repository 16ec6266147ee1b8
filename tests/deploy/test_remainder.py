"""Which routes go ahead after a failure, from what two versions of an app synthesize."""

import json
from types import SimpleNamespace

import pytest

from constructs_lib import BasicAuth, ExternalService, ForwardAuth, IngressController, Secret, Split, Workload
from gatehouse.deploy.graph import dependencies, downstream
from gatehouse.deploy.remainder import Remainder
from gatehouse.deploy.routes import without_held_routes

ROUTES = "routes_apps_public_edge"


def synth(project, routes, secured=()):
    def build(stack):
        public = IngressController(stack, "public", namespace="edge")
        apps = {name: Workload(stack, name, namespace="apps", image="a:1", port=80) for name in ("good", "bad")}
        tls = Secret(stack, "tls", namespace="apps", keys=["tls.crt", "tls.key"])
        for host, name in routes.items():
            public.publish(apps[name].service, host=f"{host}.test", tls=tls if host in secured else None)

    return project.synth_stack(build)


def going_ahead(before, after, held):
    change = {"before": before and before["resource"]["helm_release"][ROUTES]}
    change["after"] = after["resource"]["helm_release"][ROUTES]
    if (values := without_held_routes(change, lambda *used: used in held)) is None:
        return None
    rules = (json.loads(text)["spec"]["rules"][0] for text in json.loads(values)["objects"].values())
    return {
        rule["host"].removesuffix(".test"): rule["http"]["paths"][0]["backend"]["service"]["name"] for rule in rules
    }


def test_only_the_routes_that_lead_to_a_healthy_app_are_added_moved_or_removed(project):
    before = synth(project, {"to-bad": "good", "to-good": "bad", "gone-good": "good", "gone-bad": "bad"})
    after = synth(project, {"to-bad": "bad", "to-good": "good", "new-good": "good", "new-bad": "bad"})
    held = {("Service", "bad")}
    expected = {"to-bad": "good", "to-good": "good", "gone-bad": "bad", "new-good": "good"}
    assert going_ahead(before, after, held) == expected
    assert going_ahead(None, after, held) == {"to-good": "good", "new-good": "good"}
    assert going_ahead(before, after, {*held, ("Service", "good")}) is None


def test_a_route_waits_for_a_certificate_that_failed(project):
    after = synth(project, {"plain": "good", "secured": "good"}, secured=["secured"])
    assert going_ahead(None, after, {("Secret", "tls")}) == {"plain": "good"}


def test_a_failed_release_holds_its_service_and_the_routes_but_not_its_neighbour(project):
    graph = dependencies(synth(project, {"a": "good", "b": "bad"}))
    held = downstream(graph, ["helm_release.release_apps_bad"])
    assert held >= {"kubernetes_service_v1.service_apps_bad", f"helm_release.{ROUTES}"}
    assert not held & {"helm_release.release_apps_good", "kubernetes_service_v1.service_apps_good"}


def with_behaviour(project, engine, version=1):
    def build(stack):
        public = IngressController(stack, "public", namespace="edge", engine=engine)
        web, shop, canary = (
            Workload(stack, name, namespace="apps", image="a:1", port=80).service for name in ("web", "shop", "canary")
        )
        sso = Workload(stack, "sso", namespace="id", image="a:1", port=80).service
        users, ca = (
            Secret(stack, name, namespace="apps", keys=[key]).ref(key)
            for name, key in (("users", "auth"), ("ca", "ca.crt"))
        )
        public.publish(web, host="plain.test")
        public.publish(Split([(shop, 9), (canary, version)]), host="split.test", response_headers={"X-V": str(version)})
        public.publish(web, host="sso.test", auth=ForwardAuth(sso))
        public.publish(web, host="users.test")
        public.publish(web, host="users.test", path="/admin", auth=BasicAuth(users))
        public.publish(web, host="ca.test", protocol="https", backend_ca=ca)
        public.publish(ExternalService(f"192.0.2.{version}", 80), host="outside.test")

    return project.synth_stack(build)


def after_a_failure(config, failed, before=None, routes=ROUTES):
    """The objects of a routes release that go ahead."""
    address = f"helm_release.{routes}"
    sides = {"before": before and before["resource"]["helm_release"][routes]}
    change = {
        "actions": ["update" if before else "create"],
        **sides,
        "after": config["resource"]["helm_release"][routes],
    }
    stack = SimpleNamespace(terraform=SimpleNamespace(config=config), declared=None)
    outcome = SimpleNamespace(failed={failed}, unfinished={address})
    remainder = Remainder(SimpleNamespace(stack=stack, changes={address: change}), outcome)
    return json.loads(remainder._routes[address])["objects"] if remainder.targets else None


def objects_in(config, routes=ROUTES):
    return json.loads(config["resource"]["helm_release"][routes]["values"][0])["objects"]


def hosts_in(objects):
    ingresses = (json.loads(text) for key, text in objects.items() if key.startswith("Ingress/"))
    return {each["spec"]["rules"][0]["host"].removesuffix(".test") for each in ingresses}


@pytest.mark.parametrize("engine", ["traefik", "ingress-nginx"])
def test_a_route_waits_for_its_other_services_its_login_server_its_secrets_and_its_controller(project, engine):
    config = with_behaviour(project, engine)
    for failed, held in {
        "helm_release.release_apps_canary": {"split"},
        "helm_release.release_id_sso": {"sso"},
        "kubernetes_secret_v1.secret_apps_ca": {"ca"},
        "kubernetes_secret_v1.secret_apps_users": {"users"},  # the open route too, which would serve /admin
    }.items():
        assert hosts_in(objects_in(config)) - hosts_in(after_a_failure(config, failed)) == held, failed
    controller = "helm_release.release_edge_public"
    assert hosts_in(after_a_failure(config, controller)) == {"plain"}
    assert after_a_failure(config, controller, routes="routes_edge_public_edge") is None


def test_a_held_route_keeps_its_canary_and_its_headers_as_they_were(project):
    before, after = (with_behaviour(project, "ingress-nginx", version) for version in (1, 2))
    assert objects_in(before).keys() != objects_in(after).keys()
    assert after_a_failure(after, "helm_release.release_apps_canary", before) is None
    assert after_a_failure(after, "helm_release.release_id_sso", before) == objects_in(after)
