"""What a review says of each edit to a load balancer. One pair of synths has them all."""

import pytest

from constructs_lib import CoreDns
from constructs_lib.kube.load_balancers import AWS
from gatehouse.review.judge import judge
from tests.review.plans import entry, k8s, lines, release, two_synths
from tests.support.cloud import AWS_CLASS
from tests.support.project import example_zone

REMADE = "BLOCKED its load balancer is deleted and made again, because"
GKE_TYPE = "networking.gke.io/load-balancer-type"
NLB = {"load_balancer_class": AWS_CLASS}


def noted(key, value):
    return {"service_annotations": {key: value}}


# By name: the arguments before and after, and the start of the first line about it.
EDITS = {
    "class": (NLB, {"load_balancer_class": "a.test/b"}, f"{REMADE} its class becomes a.test/b"),
    "class-named": ({}, NLB, f"{REMADE} its class becomes {AWS_CLASS}"),
    "class-dropped": (NLB, {}, f"ROUTINE its load balancer keeps the class {AWS_CLASS}"),
    "ip": ({}, {"cluster_ip": "10.96.0.9"}, f"{REMADE} its cluster IP becomes 10.96.0.9"),
    "renamed": ({}, {"service_name": "other"}, f"{REMADE} the Service is renamed to other"),
    "type": (NLB, {"service_type": "NodePort"}, "BLOCKED its load balancer is deleted, and its address is given up"),
    "gained": ({"service_type": "NodePort"}, NLB, "CHECK Service type NodePort -> LoadBalancer"),
    "scheme": ({}, noted(f"{AWS}scheme", "internet-facing"), f"{REMADE} its scheme becomes internet-facing"),
    "scheme-dropped": (noted(f"{AWS}scheme", "internal"), {}, "CHECK"),
    "respelled": (noted(f"{AWS}internal", "true"), noted(f"{AWS}scheme", "internal"), "CHECK Service metadata"),
    "aws-type": ({}, noted(f"{AWS}type", "external"), f"BLOCKED {AWS}type"),
    "gke": (noted(GKE_TYPE, "Internal"), {}, f"{REMADE} it becomes external, and open to the internet"),
    "tier": ({}, noted("cloud.google.com/network-tier", "Standard"), f"{REMADE} its network tier becomes Standard"),
    "metallb": (
        noted("metallb.io/loadBalancerIPs", "192.0.2.1"),
        noted("metallb.io/loadBalancerIPs", "192.0.2.2"),
        "BLOCKED its load balancer gives up its address, because metallb.io/loadBalancerIPs becomes 192.0.2.2",
    ),
    "pinned": ({}, noted("metallb.io/loadBalancerIPs", "192.0.2.2"), "BLOCKED its load balancer gives up its address"),
    "azure": (
        {},
        noted("service.beta.kubernetes.io/azure-load-balancer-internal", "true"),
        "BLOCKED its load balancer gives up its address, because it becomes internal",
    ),
    "stays-internal": (
        {"load_balancer_class": "networking.gke.io/l4-regional-internal"},
        {},
        "ROUTINE its load balancer keeps the class",
    ),
    "harmless": ({}, noted("description", "DNS"), "ROUTINE Service metadata.annotations"),
}


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    def build(side):
        return lambda stack: [
            CoreDns(
                stack, name, namespace="e", zones=[example_zone()], **{"service_type": "LoadBalancer", **edit[side]}
            )
            for name, edit in EDITS.items()
        ]

    (stack,) = judge([two_synths(tmp_path_factory.mktemp("balancers"), build(0), build(1))], "code").stacks
    return stack.findings


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_blocked_if_it_costs_the_load_balancer(findings, name):
    first, *others = (f"{each.level.name} {each.text}" for each in findings if each.subject == f"e/{name}")
    assert first.startswith(EDITS[name][2])
    assert not [line for line in others if "BLOCKED" in line or "loadBalancerClass" in line]


def test_a_service_that_becomes_a_load_balancer_with_a_class_is_replaced(findings):
    assert any(each.sentence.startswith("e/gained: Service is replaced to get the class") for each in findings)


def test_the_annotations_that_the_provider_ignores_are_not_taken_for_another_cluster(findings):
    assert [each.text for each in findings if not each.subject] == []


def service(**spec):
    return {"metadata": [{"name": "x", "namespace": "apps"}], "spec": [{"type": "LoadBalancer", **spec}]}


@pytest.mark.parametrize(
    ("before", "reason", "advice"),
    [(NLB, "the code does not have its class", "ignore_changes"), ({}, "Terraform replaces the Service", "untaint")],
)
def test_a_plan_that_replaces_a_users_own_load_balancer_is_blocked(before, reason, advice):
    said = lines(entry("kubernetes_service_v1.mine", service(**before), service(), ["delete", "create"]))
    assert said[0] == f"BLOCKED apps/x: its load balancer is deleted and made again, because {reason}"
    assert advice in said[1]


def test_another_class_in_a_release_is_blocked_as_helm_would_fail():
    sides = ({"extraObjects": [k8s("Service", spec={"type": "LoadBalancer", "loadBalancerClass": c})]} for c in "ab")
    assert lines(release(*sides))[0].endswith("the class of its load balancer becomes b, which Kubernetes refuses")
