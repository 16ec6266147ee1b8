"""Which routes go ahead after a failure, from what two versions of an app synthesize."""

import json

from constructs_lib import IngressController, Secret, Workload
from gatehouse.deploy.graph import dependencies, downstream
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
