"""The Services and the Ingresses that a HelmRelease holds."""

import json

import pytest

from constructs_lib import Chart, Cluster, ClusterStack, HelmRelease, IngressController, ServicePort
from constructs_lib.synth.raw_ingresses import raw_ingresses
from tests.support.project import refused, released, run

REMOTE = Chart.repository("https://charts.example.com", "grafana", "1.2.3")


def service(name, *ports, **metadata):
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, **metadata}, "spec": {"ports": ports}}


def ingress(name, **metadata):
    return {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": name, **metadata}}


@pytest.mark.parametrize(
    ("release", "values"),
    [
        ("web", {}),
        ("my-shop-2", {"service": {"port": 8080}}),
        ("web", {"nameOverride": "store"}),
        ("web", {"fullnameOverride": "other"}),
        ("r" * 53, {"nameOverride": "abcdefgh-ijk"}),
    ],
)
def test_the_default_name_and_port_are_those_that_helm_renders(project, release, values):
    run("helm", "create", "shop", cwd=project.folder)
    folder = (project.folder / "shop").rename(project.folder / "vendored")
    (project.folder / "values.json").write_text(json.dumps(values))
    options = ("-f", project.folder / "values.json", "-s", "templates/service.yaml")
    rendered = run("helm", "template", release, folder, *options).stdout
    project.synth_stack(
        lambda stack: HelmRelease(stack, release, namespace="apps", chart=Chart.folder(folder), values=values).service()
    )
    assert f"\n  name: {project.built.name}\n" in rendered
    assert f"- port: {project.built.ports[0].port}\n" in rendered


def test_a_route_is_released_with_the_charts_stack_and_after_its_release(project):
    def build(app):
        edge, team = (ClusterStack(app, id, cluster=project.offline) for id in ("edge", "team"))
        release = HelmRelease(team, "graphs", namespace="apps", chart=REMOTE)
        IngressController(edge, "public", namespace="in").publish(release.service(port=3000), host="a.test")

    team = project.synth(build)["team"]
    assert "helm_release.release_apps_graphs" in team["resource"]["helm_release"]["routes_apps_public_in"]["depends_on"]
    (route,) = (each for each in released(team, "routes_apps_public_in").values() if each["kind"] == "Ingress")
    backend = route["spec"]["rules"][0]["http"]["paths"][0]["backend"]
    assert backend == {"service": {"name": "graphs-grafana", "port": {"number": 3000}}}


def test_a_service_in_objects_has_the_namespace_and_ports_that_are_written_there(project):
    objects = [service("dns", {"port": 80, "name": "http"}, {"port": 53, "protocol": "UDP"}, namespace="other")]
    project.synth_stack(lambda stack: HelmRelease(stack, "x", namespace="apps", objects=objects))
    whole = project.built.service()
    assert (whole.name, whole.namespace) == ("dns", "other")
    assert whole.ports == (ServicePort(80, "TCP", "http"), ServicePort(53, "UDP"))
    assert project.built.service("dns", port=53).ports == (ServicePort(53, "UDP"),)


TWO = {"objects": [service("front", {"port": 80}), service("back", {"port": 81})]}


@pytest.mark.parametrize(
    ("release", "arguments", "message"),
    [
        ({"chart": REMOTE}, {}, "cannot tell the port of the chart's Service; pass port="),
        ({"chart": REMOTE, "values": {"service": {"port": 80}}}, {"name": "other"}, "pass port="),
        ({"chart": REMOTE}, {"port": 0}, "port is 0; use a whole number"),
        ({"chart": REMOTE}, {"port": "http"}, "pass a whole number"),
        ({"chart": REMOTE}, {"name": "Web", "port": 80}, "'Web' is not a Kubernetes name"),
        ({"objects": []}, {}, "objects has no Service; add one"),
        (TWO, {}, "objects has Service apps/front, Service apps/back; pass name="),
        (TWO, {"name": "fromt"}, "did you mean front?"),
        (TWO, {"name": "front", "port": 81}, "has no port 81; use one of 80/TCP"),
    ],
)
def test_a_mistake_names_the_release_and_the_fix(project, release, arguments, message):
    with refused("edge/x: service(): ", message):
        project.synth_stack(lambda stack: HelmRelease(stack, "x", namespace="apps", **release).service(**arguments))


def test_raw_ingresses_are_found_in_every_stack_of_the_cluster_however_they_are_passed(project):
    from cdktf import TerraformResource

    found = {}
    backend = {"service": {"name": "web", "port": {"number": 80}}}

    def build(app):
        edge, team = (ClusterStack(app, id, cluster=project.offline) for id in ("edge", "team"))
        first = HelmRelease(edge, "first", namespace="apps", objects=[])
        first._at_synth(lambda: found.update({each.owner.node.path: each for each in raw_ingresses(first._site)}))
        listed = ingress("a", namespace="other")
        HelmRelease(team, "listed", namespace="apps", objects=[listed, service("a", {"port": 80})])
        listed["metadata"]["name"] = "edited-later"
        HelmRelease(team, "chart", namespace="apps", chart=REMOTE, values={"extraObjects": [ingress("b")]})
        manifest = TerraformResource(team, "manifest", terraform_resource_type="kubernetes_manifest")
        manifest.add_override("manifest", ingress("c", namespace="apps"))
        typed = TerraformResource(team, "typed", terraform_resource_type="kubernetes_ingress_v1")
        typed.add_override("metadata", {"name": "d", "annotations": {"a_b": "c"}})
        rule = {"host": "a.test", "http": {"path": [{"path": "/", "path_type": "Prefix", "backend": [backend]}]}}
        typed.add_override("spec", {"ingress_class_name": "public", "rule": [rule]})
        elsewhere = ClusterStack(app, "elsewhere", cluster=Cluster(context="other"))
        HelmRelease(elsewhere, "far", namespace="apps", objects=[ingress("e")])

    project.synth(build)
    assert {path: (each.namespace, each.body["metadata"]["name"]) for path, each in found.items()} == {
        "team/listed": ("other", "a"),
        "team/chart": ("apps", "b"),
        "team/manifest": ("apps", "c"),
        "team/typed": ("default", "d"),
    }
    assert found["team/listed"].place.startswith("the Ingress other/a in objects= at test_release_services.py:")
    assert found["team/typed"].body["metadata"]["annotations"] == {"a_b": "c"}
    assert found["team/typed"].body["spec"] == {
        "ingressClassName": "public",
        "rules": [{"host": "a.test", "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}],
    }
