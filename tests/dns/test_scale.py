import json
import os
import random

import pytest

from constructs_lib import CoreDns, Zone
from constructs_lib.dns.server import shards
from constructs_lib.kube.escaping import Lines
from tests.review.plans import lines_of, review_of
from tests.support.live import Load, answers
from tests.support.project import example_zone, refused, run

HOSTS = int(os.environ.get("GATEHOUSE_RECORDS", "25000")) - 3  # enough to need several ConfigMaps
APP = """
import os
from cdktf import App
from constructs_lib import ClusterStack, CoreDns, Zone
from gatehouse.embedded import embedded_cluster

zones = [Zone.from_file("big.zone", origin="example.test")]
for number in range(499):
    zones.append(Zone(f"z{number}.test", nameservers=["ns1"]))
    zones[-1].add("www", "A", f"192.0.2.{number % 256}")
app = App()
stack = ClusterStack(app, "edge", cluster=embedded_cluster())
CoreDns(stack, "dns", namespace=os.environ["NAMESPACE"], zones=zones, replicas=1)
app.synth()
"""


def address(number):
    return f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"


@pytest.mark.long
def test_a_large_zone_and_500_zones_are_served_and_one_change_is_one_line(live, project, namespace):
    def synth(last):
        records = "".join(f"h{number} A {address(number)}\n" for number in range(HOSTS))
        (project.folder / "big.zone").write_text(f"$TTL 300\n@ SOA ns1 h 1 2 3 4 5\n@ NS ns1\n{records}www A {last}\n")
        run("python", "main.py", cwd=project.folder, env=project.env)

    project.write_app(APP)
    project.env = {**live.env, "NAMESPACE": namespace}
    synth("192.0.2.1")
    project.apply()
    port = live.port(namespace, "dns")
    for number in random.Random(1).sample(range(HOSTS), 2000):
        assert answers(port, f"h{number}.example.test") == [address(number)]
    assert all(answers(port, f"www.z{number}.test") == [f"192.0.2.{number % 256}"] for number in range(499))

    before = {item["metadata"]["name"] for item in live.every(namespace, "configmaps")}
    synth("192.0.2.2")
    assert lines_of(review_of(project)) == [
        "example.test: www A 192.0.2.1 -> 192.0.2.2 (cached for up to 300 s)",
        f"{namespace}/dns: restarts 1 pod, starting new ones first",
    ]
    with Load.of_queries(port, f"h{HOSTS - 1}.example.test") as load:
        output = project.terraform("apply", "plan.bin").output
    assert load.lost == 0
    assert "1 added, 2 changed, 1 destroyed" in output  # the release, and the owner record that lists the ConfigMap
    assert answers(port, "www.example.test") == ["192.0.2.2"]
    assert len(before ^ {item["metadata"]["name"] for item in live.every(namespace, "configmaps")}) == 2


def test_after_a_failed_deploy_a_new_pod_has_the_whole_old_zone_and_going_back_works(live, project, namespace):
    def deploy(text, expect=0, **arguments):
        zone = example_zone()
        for number in range(8):
            zone.add(f"t{number}", "TXT", text * 50_000)
        project.deploy(
            lambda s: CoreDns(s, "dns", namespace=namespace, zones=[zone], replicas=1, **arguments),
            live.cluster,
            expect,
        )

    def letters(port):
        return {answers(port, f"t{number}.example.test", "TXT", tcp=True)[0][1] for number in range(8)}

    deploy("a")
    deploy("b", expect=1, image="gatehouse.invalid/missing:1", timeout=5)
    live.kubectl("delete", "pods", "-n", namespace, "--all", "--grace-period=1")
    assert letters(live.port(namespace, "dns")) == {"a"}
    deploy("a")
    project.assert_no_changes()
    assert len(live.every(namespace, "configmaps", "-l", "gatehouse/zones-of")) == 1


def _lines(count, **changed):
    texts = {f"h{number}": "192.0.2.1" for number in range(count)} | changed
    return Lines(
        "a.zone", ("a. 1 IN SOA a. a. 1 2 3 4 5", *(f"{name}.a. 300 IN A {text}" for name, text in texts.items()))
    )


@pytest.mark.parametrize("change", [{"h7": "192.0.2.200"}, {"new": "192.0.2.1"}])
def test_every_line_is_in_one_part_and_a_change_touches_one_config_map(change):
    (own,), old = shards.split([_lines(40_000)])
    _, new = shards.split([_lines(40_000, **change)])
    parts = {name: text for data in old.values() for name, text in data.items()}
    included = [line for include in own.lines[1:] for line in parts[include.rpartition("/")[2]].splitlines()]
    assert sorted([own.lines[0], *included]) == sorted(_lines(40_000).lines)
    assert len(old) > 1
    assert all(len(json.dumps(data)) < 2**20 for data in old.values())
    assert sum(old[id] != new[id] for id in new) == 1


def test_zones_past_the_limit_stop_at_synth(project):
    zone = Zone("example.test", nameservers=["ns1"])
    for number in range(280):
        zone.add(f"t{number}", "TYPE65280", rf"\# 30000 {'00' * 30_000}")
    with refused("one server takes 16,777,216; split them"):
        project.synth_stack(lambda stack: CoreDns(stack, "dns", namespace="dns", zones=[zone]))
