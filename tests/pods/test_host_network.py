"""A pod on its node's network still resolves Services, wherever its pod spec comes from."""

import json

import pytest

from constructs_lib import CoreDns, Headscale, HelmRelease, IngressController, PodDnsConfig, SecretRef, Workload
from constructs_lib import HeadscaleController as Controller
from tests.support.project import refused, released

ON_THE_NODE = {"namespace": "apps", "pod_spec": {"hostNetwork": True}}
WITH_SERVICES = "ClusterFirstWithHostNet"


@pytest.mark.parametrize(
    ("kind", "settings", "policy"),
    [
        (Workload, {"image": "web:1"}, WITH_SERVICES),
        (Workload, {"image": "web:1", "dns_config": PodDnsConfig(policy="Default")}, "Default"),
        (Headscale, {"host": "vpn.example.test", "base_domain": "ts.example.test"}, WITH_SERVICES),
        (Controller, {"server": "https://vpn.example.test", "api_key": SecretRef("first", "key")}, WITH_SERVICES),
        (CoreDns, {"forward": ["192.0.2.9"]}, "Default"),  # it must never ask itself
    ],
)
def test_a_pod_spec_with_host_network_gets_the_policy_that_it_needs(project, kind, settings, policy):
    stack = project.synth_stack(lambda stack: kind(stack, "x", **ON_THE_NODE, **settings))
    objects = released(stack, "release_apps_x")
    pod = (objects.get("Deployment/x") or objects["StatefulSet/x"])["spec"]["template"]["spec"]
    assert (pod["hostNetwork"], pod["dnsPolicy"]) == (True, policy)


def test_so_does_ingress_nginx_when_its_values_put_it_there(project):
    settings = {"namespace": "apps", "engine": "ingress-nginx", "values": {"controller": {"hostNetwork": True}}}
    stack = project.synth_stack(lambda stack: IngressController(stack, "x", **settings))
    values = json.loads(stack["resource"]["helm_release"]["release_apps_x"]["values"][0])
    assert values["controller"]["dnsPolicy"] == WITH_SERVICES


def test_traefik_needs_its_own_argument(project):
    with refused("may not set the sysctl net.ipv4.ip_unprivileged_port_start", "use host_network=True"):
        project.synth_stack(lambda stack: IngressController(stack, "x", **ON_THE_NODE))


@pytest.mark.parametrize(("policy", "warnings"), [(None, 1), ("ClusterFirst", 1), ("Default", 0), (WITH_SERVICES, 0)])
def test_a_raw_pod_gets_a_warning(project, policy, warnings):
    spec = {"hostNetwork": True, "dnsPolicy": policy, "containers": [{"name": "a", "image": "a:1"}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec}
    project.synth_stack(lambda stack: HelmRelease(stack, "x", namespace="apps", objects=[pod]))
    assert sum("cannot resolve Services" in warning for warning in project.warnings) == warnings
