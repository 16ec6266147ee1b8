import httpx
import pytest
from cdktf import TerraformVariable
from dns.rcode import REFUSED

from constructs_lib import CoreDns, Resources, Zone
from tests.support.live import answers, ask
from tests.support.project import example_zone, refused, released


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give it zones=, forward= or both"),
        ({"zones": ["example.test"]}, "pass Zone objects"),
        ({"zones": [example_zone(), example_zone()]}, "zones has example.test twice"),
        ({"forward": ["dns.example.com"]}, "give an IP address"),
        ({"forward": ["192.0.2.1 {\n}"]}, "give an IP address"),
        ({"forward": ["10.96.0.53"], "cluster_ip": "10.96.0.53"}, "CoreDNS exits on a loop"),
        ({"forward": [f"192.0.2.{n}" for n in range(16)]}, "CoreDNS takes at most 15"),
        ({"forward": ["192.0.2.1"], "replicas": 0}, "replicas is 0"),
        ({"forward": ["192.0.2.1"], "node_port": 30053}, "use service_type='NodePort'"),
        ({"forward": ["192.0.2.1"], "node_port": 53, "service_type": "NodePort"}, "--service-node-port-range"),
    ],
)
def test_a_mistake_names_its_place_and_fix(project, arguments, message):
    with refused("edge/dns: ", message):
        project.synth_stack(lambda stack: CoreDns(stack, "dns", namespace="dns", **arguments))


def test_replicas_resources_and_the_budget_reach_the_objects(project):
    settings = {"replicas": 5, "max_unavailable": 2, "resources": Resources(cpu="250m", memory="1Gi")}
    stack = project.synth_stack(lambda s: CoreDns(s, "dns", namespace="dns", zones=[example_zone()], **settings))
    objects = released(stack, "release_dns_dns")
    assert objects["PodDisruptionBudget/dns"]["spec"]["maxUnavailable"] == 2
    spec = objects["Deployment/dns"]["spec"]
    assert spec["replicas"] == 5
    assert spec["template"]["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "250m", "memory": "1Gi"}


def test_it_forwards_caches_and_counts(live, project, namespace):
    def build(stack):
        back = CoreDns(stack, "back", namespace=namespace, zones=[example_zone(www="192.0.2.1")], replicas=1)
        own = Zone("own.test", nameservers=["ns"])
        CoreDns(stack, "front", namespace=namespace, zones=[own], forward=[back], cache_seconds=20, replicas=1)

    project.deploy(build, live.cluster)
    front, back = live.port(namespace, "front"), live.port(namespace, "back")
    assert ask(back, "own.test", "NS").rcode() == REFUSED
    assert answers(front, "own.test", "NS") == ["ns.own.test."]
    for tcp in (False, True):
        assert answers(front, "www.example.test", tcp=tcp) == ["192.0.2.1"]
    assert ask(front, "www.example.test").answer[0].ttl <= 20

    (pod,) = live.get(namespace, "pods", "-l", "app.kubernetes.io/instance=front")["items"]
    port = live.embedded.forward(pod["status"]["podIP"], int(pod["metadata"]["annotations"]["prometheus.io/port"]))
    assert "coredns_cache_hits_total" in httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text


def test_a_record_from_a_token_is_checked_and_served_when_the_token_changes(live, project, namespace):
    def build(stack):
        zone = example_zone()
        for kind in ("A", "AAAA", "CNAME"):
            zone.add(kind, kind, TerraformVariable(stack, kind, type="string").string_value)
        CoreDns(stack, "dns", namespace=namespace, zones=[zone], replicas=1)

    project.env = {"TF_VAR_A": "192.0.2.1", "TF_VAR_AAAA": "2001:DB8::1", "TF_VAR_CNAME": "lb.example.net"}
    project.deploy(build, live.cluster)
    port = live.port(namespace, "dns")
    assert answers(port, "aaaa.example.test", "AAAA") == ["2001:db8::1"]
    assert answers(port, "cname.example.test", "CNAME") == ["lb.example.net."]

    project.env["TF_VAR_A"] = "192.0.2.1\n@ CNAME x"
    assert "regex" in project.apply(expect=1).output
    project.env["TF_VAR_A"] = "192.0.2.2"
    project.apply()
    assert answers(port, "a.example.test") == ["192.0.2.2"]
