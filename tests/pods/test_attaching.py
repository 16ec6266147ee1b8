import pytest

from constructs_lib import ClusterStack, ConfigWarning, CoreDns, PodDnsConfig, Workload
from gatehouse.cluster import BUSYBOX_IMAGE
from tests.support.live import IDLE, eventually
from tests.support.project import example_zone, refused

CONFIG = PodDnsConfig(policy="None", nameservers=["192.0.2.1"], searches=["a.test"], options={"rotate": None})
NET_RAW = 1 << 13
SHARED = [{"name": "shared", "mountPath": "/shared"}]
WITH_SIDECAR = {
    "volumes": [{"name": "shared", "emptyDir": {}}],
    "containers": [
        {"volumeMounts": SHARED, "securityContext": {"capabilities": {"add": ["NET_RAW"]}}},
        {
            "name": "writer",
            "image": "busybox",
            "command": ["sh", "-c", f"grep CapBnd /proc/self/status > /shared/bounds; {IDLE[-1]}"],
            "volumeMounts": SHARED,
        },
    ],
}


def provider_resources(stack, namespace, **pod_settings):
    """One of each kind, as a user writes them. None starts a pod that anything waits for."""
    from cdktf_cdktf_provider_kubernetes import cron_job_v1, daemon_set_v1, deployment_v1, job_v1, pod_v1
    from cdktf_cdktf_provider_kubernetes import stateful_set_v1 as stateful

    def pod(container_class, **more):
        container = container_class(name="main", image=BUSYBOX_IMAGE, command=IDLE)
        return {"container": [container], **more, **pod_settings}

    def template(container_class, **more):
        return {"metadata": {"labels": {"app": "x"}}, "spec": pod(container_class, **more)}

    common = {"metadata": {"name": "x", "namespace": namespace}}
    selector = {"selector": {"match_labels": {"app": "x"}}}
    stateful_template = template(stateful.StatefulSetV1SpecTemplateSpecContainer)
    job = {"template": template(job_v1.JobV1SpecTemplateSpecContainer, restart_policy="Never")}
    cron = {"template": template(cron_job_v1.CronJobV1SpecJobTemplateSpecTemplateSpecContainer, restart_policy="Never")}
    return {
        "deployment": deployment_v1.DeploymentV1(
            stack,
            "deployment",
            spec={**selector, "template": template(deployment_v1.DeploymentV1SpecTemplateSpecContainer)},
            wait_for_rollout=False,
            **common,
        ),
        "statefulset": stateful.StatefulSetV1(
            stack,
            "statefulset",
            spec={**selector, "service_name": "x", "template": stateful_template},
            wait_for_rollout=False,
            **common,
        ),
        "daemonset": daemon_set_v1.DaemonSetV1(
            stack,
            "daemonset",
            spec={**selector, "template": template(daemon_set_v1.DaemonSetV1SpecTemplateSpecContainer)},
            wait_for_rollout=False,
            **common,
        ),
        "job": job_v1.JobV1(stack, "job", spec=job, wait_for_completion=False, **common),
        "cronjob": cron_job_v1.CronJobV1(
            stack, "cronjob", spec={"schedule": "0 0 1 1 *", "job_template": {"metadata": {}, "spec": cron}}, **common
        ),
        "pod": pod_v1.PodV1(stack, "pod", spec=pod(pod_v1.PodV1SpecContainer), **common),
    }


def test_it_attaches_to_every_kind_of_provider_resource(live, project, namespace):
    live.kubectl("create", "namespace", namespace)

    def build(stack):
        resources = provider_resources(stack, namespace)
        for resource in resources.values():
            CONFIG.attach(resource)
        return resources

    project.deploy(build, live.cluster)
    for kind in project.built:
        spec = live.get(namespace, kind, "x")["spec"]
        spec = spec.get("jobTemplate", {}).get("spec", spec)
        spec = spec.get("template", {}).get("spec", spec)
        found = PodDnsConfig.from_kubernetes(spec)  # the provider sends "" for no value, which the kubelet reads alike
        assert (found.policy, found.resolv_conf()) == (CONFIG.policy, CONFIG.resolv_conf()), kind
    project.assert_no_changes()


@pytest.mark.parametrize(
    ("config", "pod", "message"),
    [
        (PodDnsConfig(), {"host_network": True}, "acts as Default on a host-network pod"),
        (PodDnsConfig(), {"dns_policy": "Default"}, "set them in one place"),
        (PodDnsConfig(searches=["corp.test."]), {}, "the Kubernetes provider refuses the search 'corp.test.'"),
    ],
)
def test_what_the_resource_would_lose_or_the_provider_refuse_stops_at_once(project, config, pod, message):
    with refused("edge/cronjob: ", message):
        project.synth_stack(lambda stack: config.attach(provider_resources(stack, "apps", **pod)["cronjob"]))


def test_it_merges_into_a_copy_of_chart_values():
    values = {"controller": {"replicas": 2}}
    assert CONFIG.merged_into(values, at="controller") == {"controller": {"replicas": 2, **CONFIG.to_kubernetes()}}
    assert values == {"controller": {"replicas": 2}}
    with refused("values.controller: policy ClusterFirst acts as Default"):
        PodDnsConfig().merged_into({"controller": {"hostNetwork": True}}, at="controller")
    with pytest.warns(ConfigWarning, match="resolvers stop at 15"):
        PodDnsConfig(options={"ndots": 99}).merged_into({})


def test_pods_resolve_a_short_name_through_a_coredns_of_their_own_stack_or_another(live, project, namespace):
    def build(app):
        edge, apps = (ClusterStack(app, id, cluster=live.cluster) for id in ("edge", "apps"))
        dns = CoreDns(edge, "dns", namespace=namespace, zones=[example_zone(www="192.0.2.80")], replicas=1)
        config = PodDnsConfig(policy="None", nameservers=[dns], searches=["example.test"])
        for stack, name in ((edge, "near"), (apps, "far")):
            settings = {"command": IDLE, "dns_config": config, "pod_spec": WITH_SIDECAR if name == "near" else None}
            Workload(stack, name, namespace=namespace, image="busybox", **settings)

    project.synth(build)
    assert project.manifest["apps"]["dependencies"] == ["edge"]
    project.terraform("plan", stack="apps")
    assert "Deploy the stack edge first" in " ".join(project.apply("apps", expect=1).output.split())
    for stack in ("edge", "apps"):
        project.apply(stack)
        project.assert_no_changes(stack)
    for name in ("near", "far"):
        answer = live.exec(namespace, f"deploy/{name}", "nslookup", "-type=A", "www")
        assert "www.example.test" in answer
        assert "192.0.2.80" in answer

    # The pod `near` also shows that a sidecar, a volume and a capability from pod_spec reach a real container.
    assert eventually(
        lambda: live.exec(namespace, "deploy/near", "sh", "-c", "cat /shared/bounds || true")
    ).split() == ["CapBnd:", "0" * 16]
    assert f"CapBnd:\t{NET_RAW:016x}" in live.exec(namespace, "deploy/near", "cat", "/proc/self/status")


def test_a_nameserver_that_would_be_passed_over_and_a_capturing_wildcard_get_warnings(project):
    def build(stack):
        dns = CoreDns(stack, "dns", namespace="dns", zones=[example_zone(**{"*": "192.0.2.1"})])
        config = PodDnsConfig(nameservers=[dns], searches=["example.test"])
        Workload(stack, "web", namespace="apps", image="web:1", dns_config=config)

    project.synth_stack(build)
    assert any("ClusterFirst puts another nameserver before dns/dns" in warning for warning in project.warnings)
    assert any("with ndots:5, the wildcard *.example.test captures" in warning for warning in project.warnings)
