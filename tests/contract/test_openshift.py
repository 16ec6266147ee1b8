"""With `Cluster(openshift=True)`, every pod of every construct passes OpenShift's constraint restricted-v2."""

import json
from dataclasses import replace

import httpx
import pytest

from constructs_lib import CoreDns, Derp, Headscale, HelmRelease, IngressController, Volume, Workload
from constructs_lib.kube.admission import IDS, pod_of
from gatehouse.review.change import objects_of
from gatehouse.review.sources.code import compared
from tests.contract.catalog import build_all
from tests.support.live import answers, eventually
from tests.support.openshift import like_openshift
from tests.support.project import Project, example_zone, released
from tests.support.restricted_v2 import FIRST_ID

HOME = "openshift"
HERE = {"namespace": HOME}
CHARTED = {**HERE, "chart": CoreDns.OFFICIAL_CHART, "forward": ["192.0.2.9"]}
SIDECAR = {"containers": [{"name": "logs", "image": "busybox"}]}


def synth(project, build):
    return project.synth_stack(build, replace(project.offline, openshift=True))


def refusals(project):
    return [warning for warning in project.warnings if "restricted-v2" in warning]


def all_pods(project, *, openshift):
    """The pod spec of each workload and hook of the catalog, by its name."""
    project.synth_stack(lambda stack: build_all(stack, HOME), replace(project.offline, openshift=openshift))
    _, items = objects_of(compared("edge", None, project.stack_folder()).resources)
    return {item.name: pod for item in items if (pod := pod_of({**item.body, "kind": item.kind}))}


@pytest.fixture(scope="module")
def constrained(live, tmp_path_factory):
    with like_openshift(live, tmp_path_factory.mktemp("constraint"), HOME):
        yield


@pytest.mark.parametrize("openshift", [True, False])
def test_the_constraint_admits_every_pod_with_the_setting_and_none_without(live, constrained, project, openshift):
    specs = all_pods(project, openshift=openshift)
    assert len(specs) >= 11
    assert refusals(project) == []
    pods = (
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {**spec, "serviceAccountName": None}}
        for name, spec in specs.items()
    )
    dry_run = ("create", "-n", HOME, "-f", "-", "--dry-run=server")
    output = live.kubectl(*dry_run, input="\n".join(map(json.dumps, pods)), expect=None).output
    assert output.count("created (server dry run)" if openshift else "is not an allowed group") == len(specs), output


def test_an_edge_serves_and_writes_its_volume_under_the_assigned_id(live, constrained, tmp_path):
    def build(stack):
        dns = CoreDns(stack, "dns", **HERE, zones=[example_zone()], replicas=1)
        edge = IngressController(stack, "assigned", **HERE, replicas=1, service_type="ClusterIP")
        command = ["sh", "-c", "trap exit TERM; id -u >/data/index.html; httpd -f -p 8080 -h /data & wait"]
        volumes = {"/data": Volume(stack, "data", name="data", **HERE, size="1Gi")}
        web = Workload(stack, "web", **HERE, image="busybox", port=8080, command=command, volumes=volumes)
        edge.publish(web.service, host="app.example.test", timeout=30)  # the router serves this, not Traefik alone
        return dns

    Project(tmp_path).deploy(build, replace(live.cluster, openshift=True))
    url, host = f"http://127.0.0.1:{live.port(HOME, 'assigned', 80)}/", {"Host": "app.example.test"}
    eventually(lambda: httpx.get(url, headers=host, trust_env=False).text == f"{FIRST_ID}\n")
    assert answers(live.port(HOME, "dns"), "ns1.example.test") == ["192.0.2.53"]
    specs = [pod["spec"] for pod in live.every(HOME, "pods")]
    containers = [each for spec in specs for each in (*spec["containers"], *spec.get("initContainers", ()))]
    assert [each["securityContext"]["runAsUser"] for each in containers] == [FIRST_ID] * 4


def test_the_official_coredns_chart_and_its_hook_get_no_ids(project):
    stack = synth(project, lambda stack: CoreDns(stack, "dns", **CHARTED, pod_spec=SIDECAR))
    values = json.loads(stack["resource"]["helm_release"][f"release_{HOME}_dns"]["values"][0])
    (hook,) = released(stack, f"drain_{HOME}_dns").values()
    for context in (values["podSecurityContext"], hook["spec"]["securityContext"]):
        assert [context[key] for key in (*IDS, "runAsNonRoot")] == [None, None, None, True]
    assert refusals(project) == []


def _web(**settings):
    return lambda stack: Workload(stack, "web", **HERE, image="web:1", **settings)


def _edge(**settings):
    return lambda stack: IngressController(stack, "edge", **HERE, **settings)


def _tailnet(stack):
    names = {"host": "vpn.example.test", "base_domain": "ts.example.test"}
    Headscale(stack, "vpn", **HERE, **names, derp=Derp(embedded=True, urls=[], host_port=True))


def _chart(stack):
    CoreDns(stack, "dns", **CHARTED, values={"podSecurityContext": {"fsGroup": 1}})


def _raw(stack):
    spec = {"containers": [{"name": "a", "image": "a:1", "securityContext": {"privileged": True}}]}
    HelmRelease(
        stack, "raw", **HERE, objects=[{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec}]
    )


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (_web(user=1000), "the Deployment web has a fixed runAsUser, a fixed fsGroup, which"),
        (_web(pod_spec={"securityContext": {"fsGroup": 5}}), "has a fixed fsGroup, which"),
        (_web(pod_spec={"volumes": [{"name": "node", "hostPath": {"path": "/"}}]}), "has a hostPath volume"),
        (_web(pod_spec={"containers": [{"securityContext": {"capabilities": {"add": ["NET_RAW"]}}}]}), "NET_RAW"),
        (_web(pod_spec={"securityContext": {"sysctls": [{"name": "net.core.somaxconn", "value": "9"}]}}), "somaxconn"),
        (_edge(host_ports=True), f"add-scc-to-user CONSTRAINT -n {HOME} -z edge"),
        (_edge(host_network=True), "has hostNetwork, a fixed runAsUser"),
        (_edge(values={"pod_spec": {"hostPID": True}}), "has hostPID, which"),
        (_edge(engine="ingress-nginx", values={"controller": {"podSecurityContext": {}}}), "nonroot-v2"),
        (_tailnet, "the StatefulSet vpn has host ports"),
        (_chart, "its pod has a fixed fsGroup"),
        (_raw, "the Pod a has privileged"),
    ],
)
def test_what_the_constraint_would_refuse_gets_a_warning(project, build, words):
    synth(project, build)
    assert words in refusals(project)[0]
