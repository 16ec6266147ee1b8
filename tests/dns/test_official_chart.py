import json
import time

import pytest

from constructs_lib import Chart, CoreDns, DnssecKey, DnsZoneManager, PodDnsConfig, Workload, Zone
from constructs_lib.checks.yaml_file import read_documents
from constructs_lib.dns.server.chart_keys import unknown_keys
from constructs_lib.dns.zones.dnssec import write_key
from gatehouse.cluster import COREDNS_IMAGE
from tests.review.plans import lines_of, review_of
from tests.support.live import IDLE, Load, answers
from tests.support.project import example_zone, refused

APP = """
import os
from cdktf import App
from constructs_lib import Chart, ClusterStack, CoreDns, Zone
from gatehouse.embedded import embedded_cluster

zone = Zone("example.test", nameservers=["ns1"])
zone.add("www", "A", "192.0.2.1")
app = App()
stack = ClusterStack(app, "edge", cluster=embedded_cluster())
chart = Chart.folder(os.environ["GATEHOUSE_COREDNS_CHART"])
CoreDns(stack, "dns", namespace=os.environ["NAMESPACE"], chart=chart, zones=[zone], {})
app.synth()
"""
API = "kubernetes.default.svc.cluster.local"


def values_of(project, **arguments):
    arguments = {"zones": [example_zone()], "chart": CoreDns.OFFICIAL_CHART, **arguments}
    stack = project.synth_stack(lambda stack: CoreDns(stack, "dns", namespace="dns", **arguments))
    return json.loads(stack["resource"]["helm_release"]["release_dns_dns"]["values"][0])


def test_we_know_every_key_of_the_chart_and_write_no_other(project, public_charts):
    (defaults,) = read_documents(public_charts / "coredns-1.46.2.values.yaml")
    assert not list(unknown_keys(defaults))
    assert not list(unknown_keys(values_of(project, cluster_dns=True, cluster_ip="10.96.0.53")))


def test_tcp_is_served_and_the_probes_have_their_plugins(project):
    values = values_of(project, forward=["192.0.2.1"], values={"extraVolumes": [{"name": "own", "emptyDir": {}}]})
    assert all(zone["use_tcp"] for server in values["servers"] for zone in server["zones"])
    plugins = [(each["name"], each.get("parameters")) for server in values["servers"] for each in server["plugins"]]
    assert {("health", ":8080"), ("ready", ":8181")} <= {*plugins}
    assert (values["isClusterService"], values["rollingUpdate"]["maxUnavailable"]) == (False, 0)
    assert values["extraVolumes"] == [{"name": "own", "emptyDir": {}}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": {"replicacount": 3}}, "did you mean replicaCount?"),
        (
            {"values": {"prometheus": {"monitor": {"enable": True}}}},
            "'prometheus.monitor.enable', which the chart would",
        ),
        ({"values": {"service": "dns"}}, "pass a dict"),
        ({"values": {"servers": [{"port": 53}]}}, "use plugins= or corefile="),
        ({"values": {"service": {"name": "x"}}}, "use service_name="),
        ({"pod_spec": {"hostNetwork": True}}, "which the chart cannot set"),
        ({"chart": "coredns"}, "use Chart.repository"),
    ],
)
def test_a_value_that_the_chart_would_ignore_is_refused(project, arguments, message):
    with refused("edge/dns: ", message):
        values_of(project, **arguments)


def test_the_charts_own_rollout_is_honoured_with_a_warning(project):
    assert (
        values_of(project, replicas=1, values={"rollingUpdate": {"maxUnavailable": 1}})["rollingUpdate"][
            "maxUnavailable"
        ]
        == 1
    )
    assert any("lets every pod be down" in warning for warning in project.warnings)


def test_the_same_arguments_give_the_same_answers_and_a_change_loses_no_query(live, project, namespace, coredns_chart):
    key = DnssecKey.from_file(write_key("example.test", project.folder))

    def synth(address):
        def build(stack):
            zone = example_zone(www=address)
            zone.add("odd", "TXT", "<no value> {{ .Values }} ${x}")
            settings = {
                "zones": [zone],
                "dnssec_keys": [key],
                "secondaries": ["10.200.0.1:5399"],
                "claim_name": "zones",
            }
            dns = DnsZoneManager(stack, "dns", namespace=namespace, chart=Chart.folder(coredns_chart), **settings)
            resolver = PodDnsConfig(policy="None", nameservers=[dns])
            Workload(stack, "app", namespace=namespace, image="busybox", command=IDLE, dns_config=resolver)

        project.synth_stack(build, live.cluster)

    live.kubectl("create", "namespace", namespace)
    live.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    synth("192.0.2.1")
    project.apply()
    project.assert_no_changes()
    port = live.port(namespace, "dns-coredns")
    assert answers(port, "odd.example.test", "TXT", tcp=True) == ['"<no value> {{ .Values }} ${x}"']
    assert len(answers(port, "example.test", "DNSKEY")) == 1
    assert "192.0.2.1" in live.exec(namespace, "deploy/app", "nslookup", "-type=A", "www.example.test")
    synth("192.0.2.2")
    assert lines_of(review_of(project)) == [
        "example.test: www A 192.0.2.1 -> 192.0.2.2 (cached for up to 300 s)",
        f"{namespace}/dns: its chart decides which pods restart",
    ]
    with Load.of_queries(port, "www.example.test") as load:
        project.apply()
        assert load.results_after(time.monotonic()) == {"['192.0.2.2']"}
    assert load.lost == 0


def test_a_release_of_the_helm_command_is_adopted_under_load_with_every_object(live, project, namespace, coredns_chart):
    def uids():
        manifest = live.helm("get", "manifest", "-n", namespace, "dns")
        found = json.loads(live.kubectl("get", "-n", namespace, "-f", "-", "-o", "json", input=manifest).stdout)[
            "items"
        ]
        return {(item["kind"], item["metadata"]["name"], item["metadata"]["uid"]) for item in found}

    repository, tag = COREDNS_IMAGE.split(":")
    settings = f"image.repository={repository},image.tag={tag},readinessProbe.initialDelaySeconds=0"
    live.helm("install", "dns", coredns_chart, "-n", namespace, "--create-namespace", "--wait", "--set", settings)
    live.kubectl("rollout", "status", "-n", namespace, "deploy/dns-coredns")
    before = uids()
    assert {kind for kind, _, _ in before} == {
        "ClusterRole",
        "ClusterRoleBinding",
        "ConfigMap",
        "Deployment",
        "Service",
    }
    project.env = {**live.env, "NAMESPACE": namespace}
    project.write_app(APP.format("adopt=True"))
    assert "answers for cluster.local, other names, and the code does not" in project.cdktf("synth", expect=1).output

    same = "cluster_dns=True, forward=['/etc/resolv.conf']"
    project.write_app(APP.format(f"{same}, adopt=True"))
    assert "Terraform takes it over" in project.gatehouse("review").stdout
    port = live.embedded.forward(live.get(namespace, "service", "dns-coredns")["spec"]["clusterIP"], 53)
    with Load.of_queries(port, API) as load:
        assert load.results_after(0) == {"['10.96.0.1']"}
        assert "1 imported" in project.cdktf("deploy", "--auto-approve").output
        assert answers(port, "www.example.test") == ["192.0.2.1"]
        live.wait_for_old_pods(namespace)
    assert load.lost == 0
    assert uids() >= before
    project.write_app(APP.format(same))
    assert "no changes" in project.gatehouse("review").stdout.lower()
    project.gatehouse("verify")
    project.destroy()


def test_large_zones_are_reviewed_by_record_and_the_move_onto_the_chart_is_blocked(
    live, project, namespace, coredns_chart
):
    def synth(address, *others, **arguments):
        zone = example_zone(www=address, **{f"h{number}": "192.0.2.9" for number in range(8000)})
        settings = {"zones": [zone, *others], "secondaries": ["10.200.0.1:5399"], "replicas": 1, **arguments}
        project.synth_stack(lambda stack: CoreDns(stack, "dns", namespace=namespace, **settings), live.cluster)

    chart, other = Chart.folder(coredns_chart), Zone("other.test", nameservers=["ns1"])
    synth("192.0.2.1", other, chart=chart)
    project.apply()
    project.assert_no_changes()
    assert answers(live.port(namespace, "dns-coredns"), "h7999.example.test") == ["192.0.2.9"]
    synth("192.0.2.2", other, chart=chart)
    assert lines_of(review_of(project)) == [
        "example.test: www A 192.0.2.1 -> 192.0.2.2 (cached for up to 300 s)",
        f"{namespace}/dns: its chart decides which pods restart",
    ]
    synth("192.0.2.2", chart=chart)
    assert lines_of(review_of(project))[0].startswith("BLOCKED zone other.test (2 records) is removed")
    synth("192.0.2.1", other)
    assert any(line.startswith(f"BLOCKED {namespace}/dns: moves off the") for line in lines_of(review_of(project)))
