"""One load balancer under the stand-in for a cloud, from its first deploy on. The tests run in order."""

import os
import threading

import pytest

from gatehouse.review.model import Level
from tests.review.plans import review_of
from tests.support.cloud import ANNOTATIONS, AWS_CLASS, FINALIZER, LABELS, MARKED, REACHABLE, Cloud
from tests.support.live import eventually
from tests.support.project import Project

HOME = "under-a-cloud"
DEPLOYS = int(os.environ.get("GATEHOUSE_DEPLOYS", "2"))
REASON = "no subnet has the tag kubernetes.io/role/elb"
NO_ADDRESS = f"its load balancer has no address yet: SyncLoadBalancerFailed: {REASON}"
APP = """
from cdktf import App
from constructs_lib import *
from gatehouse.embedded import embedded_cluster

app = App()
stack = ClusterStack(app, "edge", cluster=embedded_cluster())
zone = Zone("example.test", nameservers=["ns1"])
zone.add("ns1", "A", "192.0.2.53")
CoreDns(stack, "dns", namespace={home!r}, zones=[zone], replicas=1, service_type="LoadBalancer", **{more!r})
app.synth()
"""


def synth(project, **more):
    project.synth_app(APP.format(home=HOME, more=more))


@pytest.fixture(scope="module")
def cloud(live):
    with Cloud(live, HOME, load_balancer_class=AWS_CLASS, marks=MARKED) as running:
        yield running
    live.kubectl("delete", "namespace", HOME, "--wait=false", "--ignore-not-found")


@pytest.fixture(scope="module")
def deployed(live, cloud, tmp_path_factory):
    """The cloud refuses the first deploy an address until that has had time to say so."""

    def relent():
        eventually(lambda: cloud.has_warned, 120)
        threading.Timer(3, cloud.give, (HOME, "dns", REACHABLE)).start()

    project = Project(tmp_path_factory.mktemp("cloud"))
    project.env = live.env
    synth(project)
    cloud.refuse(HOME, "dns", REASON)
    threading.Thread(target=relent, daemon=True).start()
    project.output = project.gatehouse("deploy", "--yes").output
    project.uid = live.get(HOME, "service", "dns")["metadata"]["uid"]
    return project


def test_a_deploy_says_why_it_waits_for_an_address_and_goes_on_when_there_is_one(deployed):
    assert f"{HOME}/dns is waiting: {NO_ADDRESS}" in deployed.output


def test_deploys_add_and_remove_our_annotations_and_leave_what_the_cloud_wrote(live, cloud, deployed):
    for number in range(DEPLOYS):
        synth(deployed, service_annotations={f"example.test/deploy-{number}": "yes"})
        deployed.apply()
    deployed.assert_no_changes()
    service = live.get(HOME, "service", "dns")
    metadata = service["metadata"]
    assert (metadata["uid"], metadata["finalizers"]) == (deployed.uid, [FINALIZER])
    assert service["spec"]["loadBalancerClass"] == AWS_CLASS
    assert [key for key in metadata["annotations"] if "example.test" in key] == [f"example.test/deploy-{DEPLOYS - 1}"]
    assert ANNOTATIONS.items() <= metadata["annotations"].items()
    assert LABELS.items() <= metadata["labels"].items()
    assert (cloud.stripped, cloud.deleted) == ([], [])


def test_an_import_reads_our_fields_alone_and_naming_the_class_that_it_has_changes_nothing(deployed):
    address = f"kubernetes_service_v1.service_{HOME}_dns"
    synth(deployed, service_annotations={f"example.test/deploy-{DEPLOYS - 1}": "yes"}, load_balancer_class=AWS_CLASS)
    deployed.terraform("state rm", address)
    deployed.terraform("import", address, f"{HOME}/dns")
    (change,) = (each["change"] for each in deployed.plan_json()["resource_changes"] if each["address"] == address)
    assert (change["after"]["metadata"], change["after"]["spec"]) == (
        change["before"]["metadata"],
        change["before"]["spec"],
    )


def test_another_class_is_blocked_and_verify_and_status_say_what_is_wrong(cloud, deployed):
    synth(deployed, load_balancer_class="example.test/other")
    (stack,) = review_of(deployed).stacks
    assert [each.text for each in stack.findings if each.level is Level.BLOCKED] == [
        "its load balancer is deleted and made again, because its class becomes example.test/other"
    ]
    cloud.refuse(HOME, "dns", REASON)
    verified = deployed.gatehouse("verify", expect=3).output
    assert "its class becomes example.test/other" in verified
    assert NO_ADDRESS in verified
    assert not [key for key in (*ANNOTATIONS, *LABELS) if key in verified]
    assert NO_ADDRESS in deployed.gatehouse("status", expect=None).output
