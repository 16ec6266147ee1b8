import json

import pytest
from constructs import Construct
from dns.rcode import REFUSED

from constructs_lib import Chart, DnsZoneManager, IngressController, ServiceRef
from tests.contract.catalog import CHART
from tests.support.live import IDLE, answers, ask, eventually
from tests.support.project import example_zone, refused, released

ZONE = "$TTL 60\n@ SOA ns admin {serial} 1 2 3 4\n@ NS ns\nwww A 192.0.2.{serial}\n"


def test_what_a_second_pod_writes_is_served_and_outlives_a_rename_a_destroy_and_a_new_deploy(live, project, namespace):
    zone = example_zone()
    zone.add("cdn", "CNAME", "elsewhere.invalid.")

    def deploy(id, name="dns"):
        def build(stack):
            settings = {"claim_name": "zones", "zones": [zone], "replicas": 1, "api": {"owner": "dns-team"}}
            manager = DnsZoneManager(Construct(stack, id), id, name=name, namespace=namespace, **settings)
            manager.add_writer("writer", image="busybox", command=IDLE)

        project.deploy(build, live.cluster)
        return live.port(namespace, name)

    def write(path, text):
        script = 'mkdir -p "$(dirname "$0")" && printf %s "$1" > "$0.new" && mv "$0.new" "$0"'
        live.exec(namespace, "deploy/writer", "sh", "-c", script, f"{api['mountPath']}/{path}", text)

    def served(port):
        return [answers(port, name) for name in ("www.file.test", "www.block.example.test", "ns1.example.test")]

    port = deploy("first")
    api = live.get(namespace, "configmap", "dns-zones")["data"]
    server = f"dns.{namespace}.svc.cluster.local"
    assert api == {"claimName": "zones", "mountPath": "/etc/zones", "server": server, "owner": "dns-team"}
    assert served(port) == [[], [], ["192.0.2.53"]]
    assert answers(port, "cdn.example.test") == ["elsewhere.invalid."]
    assert ask(port, "elsewhere.invalid").rcode() == REFUSED
    outputs = json.loads(project.terraform("output", "-json").stdout)
    assert "ns1.example.test. IN A 192.0.2.53" in outputs[f"delegation_{namespace}_dns"]["value"]["example.test"]

    write("file.test.zone", ZONE.format(serial=1))
    write("gone.test.zone", ZONE.format(serial=1))
    eventually(lambda: answers(port, "www.gone.test") == answers(port, "www.file.test") == ["192.0.2.1"])
    write("file.test.zone", ZONE.format(serial=2))
    live.exec(namespace, "deploy/writer", "rm", "/etc/zones/gone.test.zone")
    # As the origin's controller lays them out.
    write("block/zone.db", ZONE.format(serial=3))
    write("block/coredns.conf", "block.example.test:53 {\nfile /etc/zones/block/zone.db\nhealth\nready\nreload\n}\n")
    write("coredns.conf", "import */coredns.conf")
    expected = [["192.0.2.2"], ["192.0.2.3"], ["192.0.2.53"]]
    eventually(lambda: served(port) == expected and not answers(port, "www.gone.test"))
    project.assert_no_changes()

    claim = live.get(namespace, "pvc", "zones")["metadata"]["uid"]
    project.terraform("state rm", "terraform_data.gatehouse_servers")  # accepts the outage of a rename
    assert served(deploy("second", name="renamed")) == expected
    project.destroy()
    assert live.get(namespace, "deploy", "renamed") is None
    assert served(deploy("third")) == expected
    assert live.get(namespace, "pvc", "zones")["metadata"]["uid"] == claim


def test_a_chart_writer_waits_for_the_volume_and_an_ingress_publishes_into_its_zones(project):
    def build(stack):
        manager = DnsZoneManager(
            stack, "dns", namespace="dns", claim_name="zones", zones=[example_zone()], api_config_map=None
        )
        manager.add_writer("controller", chart=Chart.folder(CHART), values={"text": manager.mount_path})
        public = IngressController(stack, "public", namespace="edge", addresses=["192.0.2.1"], dns=manager)
        public.publish(ServiceRef("web", "apps", [80]), host="app.example.test")

    stack = project.synth_stack(build)
    releases = stack["resource"]["helm_release"]
    for name in ("release_dns_controller", "release_dns_dns"):
        assert "helm_release.volume_dns_zones" in releases[name]["depends_on"]
    assert "release_dns_api-dns" not in releases
    assert (
        "app.example.test. 300 IN A 192.0.2.1"
        in released(stack, "release_dns_dns")["ConfigMap/dns"]["data"]["example.test.zone"]
    )


@pytest.mark.parametrize(
    ("arguments", "messages"),
    [
        ({"mount_path": "/a b {", "size": "1", "replicas": 0}, ["mount_path is", "size is", "replicas is"]),
        ({"mount_path": "/etc/coredns"}, ["a folder of its own"]),
        ({"claim_name": None}, ["claim_name None"]),
        ({"api_config_map": None, "api": {"a b": 1}}, ["no ConfigMap", "write it as a string", "key 'a b'"]),
    ],
)
def test_its_mistakes_are_listed_with_those_of_the_server(project, arguments, messages):
    with refused("edge/dns: ", *messages):
        project.synth_stack(lambda s: DnsZoneManager(s, "dns", namespace="dns", **{"claim_name": "zones", **arguments}))
