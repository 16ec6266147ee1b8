"""The official ingress-nginx chart, rendered with our values and applied. Its controller cannot run here."""

import json
import os
import re
from dataclasses import replace

import pytest

from constructs_lib import (
    Chart,
    ExternalService,
    Image,
    IngressController,
    Issuer,
    RollingUpdate,
    ServicePort,
    ServiceRef,
    Split,
)
from constructs_lib.ingress.engines.nginx import Nginx
from tests.contract.catalog import CHART
from tests.support.live import eventually
from tests.support.project import run
from tests.support.web import fetch, site

DNS = ServiceRef("dns", "dns", [ServicePort(53, "UDP", "dns"), ServicePort(53, "TCP", "dns-tcp")])
ORIGIN = {
    "engine": "ingress-nginx",
    "class_name": "dodo-public",
    "controller_value": "k8s.io/dodo-public",
    "spread": "required",
    "rolling_update": RollingUpdate(max_surge="50%", max_unavailable="30%"),
    "http_node_port": 1080,
    "https_node_port": 1443,
    "addresses": ["192.0.2.1"],
    "max_body_size": "200M",
    "response_headers": {"X-Frame-Options": None, "X-Price": "$5 {{ x }}"},
    "image": Image.parse("mirror.example.test/ingress-nginx/controller:v1.8.0", pull_policy="Always"),
    "values": {"controller": {"config": {"large": 1048576, "text": "{{ user }}", "flag": True}}},
}


def test_every_value_that_we_set_is_one_that_the_chart_has(project, public_charts):
    def build(stack):
        IngressController(stack, "x", namespace="x", **ORIGIN, host_ports=True).expose(DNS, port=53)

    def unknown(ours, theirs, path=""):
        for key, value in ours.items():
            if key not in theirs:
                yield f"{path}{key}"
            elif isinstance(value, dict) and theirs[key]:
                yield from unknown(value, theirs[key], f"{path}{key}.")

    (project.folder / "chart/templates").mkdir(parents=True)
    (project.folder / "chart/Chart.yaml").write_text((CHART / "Chart.yaml").read_text())
    (project.folder / "chart/templates/all.yaml").write_text("{{ toJson .Values }}")
    values = public_charts / "ingress-nginx-4.15.1.values.yaml"
    theirs = json.loads(run("helm", "template", project.folder / "chart", "-f", values).stdout.splitlines()[-1])
    cluster = replace(project.offline, node_port_range=(1, 32767))
    release = project.synth_stack(build, cluster)["resource"]["helm_release"]["release_x_x"]
    assert (release["chart"], release["version"]) == ("ingress-nginx", "4.15.1")
    # The chart's templates read these two, which its values have only as comments.
    assert list(unknown(json.loads(release["values"][0]), theirs)) == ["controller.image.registry", "fullnameOverride"]
    image = theirs["controller"]["image"]
    assert (
        Nginx.default_image
        == f"{theirs['global']['image']['registry']}/{image['image']}:{image['tag']}@{image['digest']}"
    )


@pytest.fixture
def chart():
    if not (folder := os.environ.get("GATEHOUSE_NGINX_CHART")):
        pytest.skip("GATEHOUSE_NGINX_CHART does not name a folder with the ingress-nginx chart 4.15.1")
    return Chart.folder(folder)


def test_the_chart_gives_the_objects_that_the_settings_ask_for(live, project, namespace, chart):
    def deploy(protocol):
        def build(stack):
            public = IngressController(stack, "nginx", namespace=namespace, chart=chart, **ORIGIN)
            public.expose(DNS, port=53, node_port=1053, protocol=protocol)
            public.publish(ServiceRef("web", namespace, [80]), host="a.test", tls=Issuer("acme"))
            second = {"engine": "ingress-nginx", "host_network": True, "host_ports": True, "replicas": 2}
            IngressController(stack, "nginx-two", namespace=namespace, chart=chart, **second)

        project.deploy(build, replace(live.cluster, wait=False))
        spec = live.get(namespace, "deploy", "nginx-controller")["spec"]
        (container,) = spec["template"]["spec"]["containers"]
        service = live.get(namespace, "service", "nginx")["spec"]
        assert service["selector"] == spec["selector"]["matchLabels"]
        in_pod = {(port["name"], port["protocol"]) for port in container["ports"]}
        assert in_pod == {("metrics", "TCP"), *((port["targetPort"], port["protocol"]) for port in service["ports"])}
        return spec, container, {(port["port"], port["protocol"], port["nodePort"]) for port in service["ports"]}

    web = {(80, "TCP", 1080), (443, "TCP", 1443)}
    try:
        assert deploy("TCP")[2] == {*web, (53, "TCP", 1053)}
        spec, container, ports = deploy(None)
        assert ports == {*web, (53, "TCP", 1053), (53, "UDP", 1053)}
        project.assert_no_changes()

        assert (spec["replicas"], spec["strategy"]["rollingUpdate"]) == (
            3,
            {"maxSurge": "50%", "maxUnavailable": "30%"},
        )
        (spread,) = spec["template"]["spec"]["topologySpreadConstraints"]
        assert (spread["whenUnsatisfiable"], spread["labelSelector"]) == ("DoNotSchedule", spec["selector"])
        assert container["image"] == "mirror.example.test/ingress-nginx/controller:v1.8.0"
        assert container["imagePullPolicy"] == "Always"
        assert {
            "--controller-class=k8s.io/dodo-public",
            "--ingress-class=dodo-public",
            "--election-id=nginx-leader",
            "--publish-status-address=192.0.2.1",
        } <= set(container["args"])
        assert not [word for word in container["args"] if "publish-service" in word or "webhook" in word]
        assert live.get(namespace, "ingressclass", "dodo-public")["spec"] == {"controller": "k8s.io/dodo-public"}
        data = {item["metadata"]["name"]: item.get("data") for item in live.get(namespace, "configmaps")["items"]}
        assert data["nginx-tcp"] == data["nginx-udp"] == {"53": "dns/dns:53"}
        assert data["nginx-custom-add-headers"] == {"X-Frame-Options": "", "X-Price": "${literal_dollar}5 {{ x }}"}
        wanted = {"proxy-body-size": "200M", "large": "1048576", "text": "{{ user }}", "flag": "true"}
        assert wanted.items() <= data["nginx-controller"].items()
        (route,) = live.get(namespace, "ingress")["items"]
        assert route["spec"]["ingressClassName"] == "dodo-public"
        assert route["metadata"]["annotations"]["nginx.ingress.kubernetes.io/ssl-redirect"] == "true"

        second = live.get(namespace, "deploy", "nginx-two-controller")["spec"]
        pod = second["template"]["spec"]
        assert (pod["hostNetwork"], pod["dnsPolicy"]) == (True, "ClusterFirstWithHostNet")
        assert second["strategy"]["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}
        assert [port["hostPort"] for port in pod["containers"][0]["ports"]] == [80, 443]
        assert pod["containers"][0]["image"] == Nginx.default_image
        assert {"--controller-class=k8s.io/nginx-two", "--election-id=nginx-two-leader"} <= set(
            pod["containers"][0]["args"]
        )
        strict = ("--dry-run=server", "--validate=strict")
        live.kubectl("apply", "-f", "-", *strict, input=live.helm("get", "manifest", "-n", namespace, "nginx"))

        assert deploy("TCP")[2] == {*web, (53, "TCP", 1053)}
    finally:
        project.destroy()


def test_changing_the_engine_keeps_the_calls_and_the_services_addresses(live, project, namespace, chart):
    def deploy(cluster, **engine):
        def build(stack):
            public = IngressController(stack, "swap", namespace=namespace, replicas=1, **engine)
            web = site(stack, "web", namespace)
            public.publish(web.service, host="a.test")
            public.expose(web.service, port=2282)

        project.deploy(build, cluster)
        service = live.get(namespace, "service", "swap")["spec"]
        return service["clusterIP"], service["ports"]

    before = deploy(replace(live.cluster, wait=False), engine="ingress-nginx", chart=chart)
    assert deploy(live.cluster) == before
    assert live.get(namespace, "deploy", "swap-controller") is None
    port = live.port(namespace, "swap", 80)
    eventually(lambda: fetch(port, "a.test").text == "web")


def test_the_api_server_takes_each_kind_of_route_and_its_changes(live, project, namespace, chart):
    web, canary = (ServiceRef(name, namespace, [80]) for name in ("web", "canary"))

    def deploy(outside):
        def build(stack):
            public = IngressController(stack, "kinds", namespace=namespace, engine="ingress-nginx", chart=chart)
            public.publish(Split([(web, 9), (canary, 1)]), host="a.test", path=re.compile("/a|/b"), rewrite="/c")
            public.publish(ExternalService(outside, 80), host="b.test", response_headers={"Server": None, "A": outside})
            public.redirect("c.test", to="https://a.test")

        project.deploy(build, replace(live.cluster, wait=False))
        made = live.get(namespace, "endpointslices,configmaps", "-l", "app.kubernetes.io/name=gatehouse-route")["items"]
        return sorted(str(each.get("data") or each["endpoints"][0]["addresses"]) for each in made)

    try:
        assert deploy("192.0.2.40") == ["['192.0.2.40']", "{'A': '192.0.2.40', 'Server': ' '}"]
        assert deploy("nas.test") == ["{'A': 'nas.test', 'Server': ' '}"]
        assert deploy("2001:db8::1")[0] == "['2001:db8::1']"
        assert len(live.get(namespace, "ingress")["items"]) == 4
        project.assert_no_changes()
    finally:
        project.destroy()
