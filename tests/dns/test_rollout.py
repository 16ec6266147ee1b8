"""Green means served: changes by `cdktf deploy`, under a steady stream of queries that are never retried."""

import time

from tests.support.live import Load

APP = """
import os
from cdktf import App
from constructs_lib import ClusterStack, CoreDns, Zone
from constructs_lib.dns.server.config import DEFAULT_IMAGE
from gatehouse.embedded import embedded_cluster

zone = Zone("example.test", nameservers=["ns1"])
zone.add("www", "A", os.environ["ADDRESS"])
app = App()
CoreDns(
    ClusterStack(app, "edge", cluster=embedded_cluster()),
    "dns",
    namespace=os.environ["NAMESPACE"],
    zones=[zone],
    replicas=int(os.environ["REPLICAS"]),
    image=os.environ.get("IMAGE", DEFAULT_IMAGE),
    timeout=int(os.environ.get("TIMEOUT", 300)),
)
app.synth()
"""


def deployer(live, project, namespace, replicas):
    """Installs a server that answers 192.0.2.1, and returns a function that changes it."""

    def synth(**settings):
        project.env = {**live.env, "NAMESPACE": namespace, "REPLICAS": str(replicas), **settings}
        project.synth_app(APP)

    def deploy(expect=0, **settings):
        synth(**settings)
        return project.cdktf("deploy", "--auto-approve", expect=expect).output

    synth(ADDRESS="192.0.2.1")
    project.apply()
    return deploy


def test_a_changed_record_is_served_when_deploy_returns_and_no_query_is_lost(live, project, namespace):
    deploy = deployer(live, project, namespace, replicas=2)
    asked = (live.port(namespace, "dns"), "www.example.test")
    with Load.of_queries(*asked) as load, Load.from_the_same_ports(*asked) as pinned:
        assert load.results_after(0) == {"['192.0.2.1']"}
        deploy(ADDRESS="192.0.2.2")
        returned = time.monotonic()
        assert load.results_after(returned) == pinned.results_after(returned) == {"['192.0.2.2']"}
        live.wait_for_old_pods(namespace)
    assert load.lost == 0
    assert pinned.lost <= 1


def test_a_bad_image_fails_rolls_back_and_loses_no_query_and_the_corrected_deploy_works(live, project, namespace):
    deploy = deployer(live, project, namespace, replicas=1)
    with Load.of_queries(live.port(namespace, "dns"), "www.example.test") as load:
        output = deploy(ADDRESS="192.0.2.2", IMAGE="gatehouse.invalid/missing:1", TIMEOUT="10", expect=1)
        assert "rolled back" in " ".join(output.split())
        assert load.results_after(0) == {"['192.0.2.1']"}
        (container,) = live.get(namespace, "deploy", "dns")["spec"]["template"]["spec"]["containers"]
        assert "missing" not in container["image"]

        deploy(ADDRESS="192.0.2.2")
        assert load.results_after(time.monotonic()) == {"['192.0.2.2']"}
        live.wait_for_old_pods(namespace)
    assert load.lost == 0
