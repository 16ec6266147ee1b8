"""The class, the protocols and the ownership of a load balancer's Service, as synth writes them."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from constructs_lib import ConfigMapGenerator, CoreDns, IngressController, ServicePort, ServiceRef
from constructs_lib.kube.adoption_rules import MANAGED, losses, removable
from constructs_lib.kube.load_balancers import AWS_TCP_UDP
from constructs_lib.synth.own_fields import all_but
from tests.support.cloud import ANNOTATIONS, AWS_CLASS
from tests.support.project import example_zone, refused

BOTH = ServiceRef("dns", "dns", [ServicePort(53, "TCP", "tcp"), ServicePort(53, "UDP", "udp")])
GKE = "networking.gke.io/l4-regional-"
KEYS = st.text("ab-./", min_size=1, max_size=4)


def dns(stack, name="dns", **more):
    return CoreDns(stack, name, namespace="edge", zones=[example_zone()], **{"service_type": "LoadBalancer", **more})


def controller(stack, name, *exposed, **more):
    made = IngressController(stack, name, namespace="edge", service_type="LoadBalancer", **more)
    for service in exposed:
        made.expose(service, port=53)


@given(st.sets(KEYS), KEYS)
def test_the_provider_ignores_exactly_the_keys_that_we_do_not_write(ours, other):
    for key in (*ours, other):
        assert bool(re.search(all_but(ours), key)) == (key not in ours)
    assert not re.search(all_but(ours), f"gatehouse/{other}")


def test_aws_is_told_of_a_port_with_both_protocols_and_gke_gets_a_warning(project):
    def build(stack):
        dns(stack, "aws", load_balancer_class=AWS_CLASS)
        dns(stack, "inside", service_type="ClusterIP")
        dns(stack, "gke", load_balancer_class=f"{GKE}external")
        dns(stack, "gke-internal", service_annotations={"networking.gke.io/load-balancer-type": "Internal"})
        controller(stack, "unknown", BOTH)
        controller(stack, "web", service_annotations={"cloud.google.com/neg": "{}"})
        ConfigMapGenerator(stack, "files", namespace="edge", literals=["a=b"], labels={"team": "x"})

    stack = project.synth_stack(build)
    services = {body["metadata"]["name"]: body for body in stack["resource"]["kubernetes_service_v1"].values()}
    told = {name for name, body in services.items() if body["metadata"]["annotations"].get(AWS_TCP_UDP) == "true"}
    assert told == {"aws", "unknown"}
    assert ["GKE may serve one or neither" in warning for warning in project.warnings] == [True]
    assert {name for name, body in services.items() if "lifecycle" not in body} == {"aws", "gke"}

    ours, users = sorted(stack["provider"]["kubernetes"], key=lambda body: "alias" not in body)
    assert not users.keys() & {"ignore_annotations", "ignore_labels"}
    assert all(re.search(ours["ignore_annotations"][0], key) for key in ANNOTATIONS)
    assert not re.search(ours["ignore_annotations"][0], AWS_TCP_UDP)
    assert not re.search(ours["ignore_labels"][0], "team")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda s: dns(s, service_type="NodePort", load_balancer_class=AWS_CLASS), "no effect on a NodePort Service"),
        (lambda s: dns(s, load_balancer_class="an nlb"), "is not a class"),
        (lambda s: dns(s, load_balancer_class=""), "is not a class"),
        (lambda s: dns(s, load_balancer_class=5), "load_balancer_class"),
        (lambda s: dns(s, service_annotations={AWS_TCP_UDP: "false"}), "port 53 has TCP and UDP"),
        (lambda s: controller(s, "c", BOTH, load_balancer_class=f"{GKE}external-legacy"), "cannot have TCP and UDP"),
    ],
)
def test_a_load_balancer_that_cannot_work_is_refused(project, build, message):
    with refused(message):
        project.synth_stack(build)


def test_adoption_keeps_the_class_and_once_the_service_is_marked_the_annotations_of_others():
    def lost(annotations, **spec):
        live = {"kind": "Service", "metadata": {"annotations": annotations}}
        live["spec"] = {"type": "LoadBalancer", "loadBalancerClass": AWS_CLASS}
        return list(losses(live, {"metadata": {}, "spec": {"type": "LoadBalancer", **spec}}, removable(live)))

    assert len(lost(ANNOTATIONS)) == len(ANNOTATIONS)
    assert lost(ANNOTATIONS | MANAGED) == []
    assert lost({}, loadBalancerClass="a") == [f'its loadBalancerClass is "{AWS_CLASS}", and cannot change to "a"']
