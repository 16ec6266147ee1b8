"""Stacks, providers and errors across a whole app."""

import sys
from dataclasses import replace

import pytest
from cdktf import App, HttpBackend, TerraformOutput, TerraformResource, TerraformStack
from constructs import Construct

from constructs_lib import (
    Cluster,
    ClusterStack,
    Component,
    ConfigError,
    HelmRelease,
    IngressController,
    PortAllocator,
    ServicePort,
    ServiceRef,
    Volume,
    synthesize,
)
from constructs_lib.synth.terraform import PROVIDER_VERSIONS
from tests.support.project import addresses, config_map, refused, run


def release(scope, id, **arguments):
    return HelmRelease(scope, id, namespace="apps", objects=[config_map(id, {})], **arguments)


def test_our_providers_are_the_versions_that_the_bindings_ask_for(project):
    from cdktf_cdktf_provider_helm.provider import HelmProvider
    from cdktf_cdktf_provider_kubernetes.provider import KubernetesProvider

    def build(app):
        stack = TerraformStack(app, "plain")
        HelmProvider(stack, "helm")
        KubernetesProvider(stack, "kubernetes")

    required = project.synth(build)["plain"]["terraform"]["required_providers"]
    assert {name: provider["version"] for name, provider in required.items()} == PROVIDER_VERSIONS


def test_our_resources_never_follow_a_provider_of_the_users(project):
    from cdktf_cdktf_provider_kubernetes.provider import KubernetesProvider

    def build(stack):
        KubernetesProvider(stack, "mine", config_context="elsewhere")
        release(stack, "x")

    stack = project.synth_stack(build)
    contexts = {provider.get("alias"): provider["config_context"] for provider in stack["provider"]["kubernetes"]}
    assert contexts == {None: "elsewhere", "gatehouse": "gone"}
    assert stack["resource"]["kubernetes_secret_v1"]["guard_apps"]["provider"] == "kubernetes.gatehouse"


def test_a_backend_of_the_users_is_the_only_one(project):
    stack = project.synth_stack(lambda stack: HttpBackend(stack, address="http://127.0.0.1:1"))
    assert list(stack["terraform"]["backend"]) == ["http"]


def test_a_role_that_may_not_create_namespaces_gets_none(project):
    stack = project.synth_stack(lambda stack: release(stack, "x"), replace(project.offline, create_namespaces=False))
    assert addresses(stack) == {
        "helm_release.release_apps_x",
        "kubernetes_secret_v1.guard_apps",
        "kubernetes_secret_v1.owner_release_apps_x",
        "terraform_data.gatehouse_checks",
        "terraform_data.gatehouse_cluster",
        "terraform_data.gatehouse_cluster_first",
    }


def test_a_namespace_that_the_user_declares_is_made_first(live, project, namespace):
    from cdktf_cdktf_provider_kubernetes.namespace_v1 import NamespaceV1

    def build(stack):
        HelmRelease(stack, "x", namespace=namespace, objects=[config_map("x", {})])
        NamespaceV1(stack, "mine", metadata={"name": namespace, "labels": {"team": "edge"}})

    project.deploy(build, live.cluster)
    assert live.get(namespace, "namespace", namespace)["metadata"]["labels"]["team"] == "edge"
    project.assert_no_changes()


def test_depending_on_another_stack_orders_the_stacks_with_no_remote_state(project):
    def build(app):
        first, second = (ClusterStack(app, id, cluster=project.offline) for id in ("first", "second"))
        release(first, "a", depends_on=[release(second, "b")])

    stacks = project.synth(build)
    assert project.manifest["first"]["dependencies"] == ["second"]
    assert "terraform_remote_state" not in stacks["first"]["data"]


def test_stacks_that_wait_for_each_other_are_refused(project):
    def build(app):
        first, second = (ClusterStack(app, id, cluster=project.offline) for id in ("first", "second"))
        release(second, "c", depends_on=[release(first, "a", depends_on=[release(second, "b")])])

    with refused("second: needs first/a, but stack first already waits for this one"):
        project.synth(build)


def test_a_stack_has_one_cluster(project):
    with refused("edge: is already attached to a Cluster (context 'gone')"):
        project.synth_stack(Cluster(context="other").attach)


def test_one_name_may_be_used_in_two_clusters(project):
    def build(app):
        for context in ("east", "west"):
            release(ClusterStack(app, context, cluster=Cluster(context=context)), "x")

    stacks = project.synth(build)
    assert addresses(stacks["east"]) == addresses(stacks["west"])


def test_a_provider_service_is_read_as_a_reference(project):
    from cdktf_cdktf_provider_kubernetes.service_v1 import ServiceV1, ServiceV1SpecPort

    ports = [ServiceV1SpecPort(port=80), ServiceV1SpecPort(port=53, protocol="UDP", name="dns")]
    project.synth_stack(lambda s: ServiceV1(s, "s", metadata={"name": "web", "namespace": "a"}, spec={"port": ports}))
    assert ServiceRef.from_resource(project.built) == ServiceRef("web", "a", [80, ServicePort(53, "UDP", "dns")])


APP = """
from cdktf import App
from constructs_lib import Cluster, ClusterStack, HelmRelease
app = App()
stack = ClusterStack(app, "edge", cluster=Cluster(context="none"))
{}
app.synth()
"""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("HelmRelease(stack, 'x', namespace='A', objects=[])", "main.py, line 6:\n  edge/x: namespace 'A'"),
        ("[HelmRelease(stack, id, name='x', namespace='a', objects=[]) for id in 'ab']", "also declared by edge/a"),
    ],
)
def test_a_refusal_prints_no_traceback(project, line, message):
    project.write_app(APP.format(line))
    output = run(sys.executable, "main.py", cwd=project.folder, expect=1).output
    assert message in output
    assert "Traceback" not in output
    assert ".js:" not in output
    assert "skipValidation" not in output


def test_a_fault_in_the_users_own_code_keeps_its_traceback(project):
    project.write_app(APP.format("try: HelmRelease(stack, 'x', namespace='A')\nexcept ValueError: pass\n1 / 0"))
    assert "Traceback" in run(sys.executable, "main.py", cwd=project.folder, expect=1).output


def test_making_an_error_leaves_the_excepthook_alone(tmp_path):
    program = "import sys, constructs_lib; constructs_lib.ConfigError('a'); assert sys.excepthook is sys.__excepthook__"
    run(sys.executable, "-c", program, cwd=tmp_path)


def _twins(stack):
    return [Volume(stack, id, name="same", namespace="apps", size="1Gi") for id in "ab"]


def test_a_synth_error_ends_with_our_advice(project):
    with pytest.raises(RuntimeError, match="Validation failed") as refusal:
        project.synth_stack(_twins)
    assert str(refusal.value).endswith("give one of them another name=")


def test_synthesize_raises_the_mistakes_of_synth_as_a_config_error(project):
    stack = ClusterStack(App(outdir=str(project.folder)), "edge", cluster=project.offline)
    _twins(stack)
    with pytest.raises(ConfigError) as refusal:
        synthesize(stack)
    assert refusal.value.problems == (
        "edge/b: the Helm release apps/volume-same is also declared by edge/a; give one of them another name=",
    )


def test_synthesize_gives_the_resources_of_a_real_synth_and_writes_no_lock_file(project, monkeypatch):
    def build(stack):
        public = IngressController(stack, "public", namespace="edge", port_allocator=PortAllocator(frozen=False))
        public.expose(ServiceRef("ssh", "git", [22]))
        return stack

    monkeypatch.chdir(project.folder)
    stack = build(ClusterStack(App(outdir="cdktf.out"), "edge", cluster=project.offline))
    Volume(stack, "data", name="data", namespace="apps", size="1Gi", adopt=True)  # the cluster cannot be read
    found = synthesize(stack)
    assert sorted(path.name for path in project.folder.rglob("*") if path.is_file()) == ["kubeconfig"]
    real = project.synth_stack(build)["resource"]["helm_release"]["release_edge_public"]
    assert found["resource"]["helm_release"]["release_edge_public"]["values"] == real["values"]


@pytest.mark.parametrize("kind", [Construct, lambda scope, id: Component(scope, id, namespace="apps")])
def test_depending_on_a_users_construct_waits_for_all_that_it_holds_at_synth(project, kind):
    def build(app):
        edge, later = (ClusterStack(app, id, cluster=project.offline) for id in ("edge", "later"))
        group = kind(edge, "group")
        Volume(group, "first", name="first", namespace="apps", size="1Gi")
        for stack in (edge, later):
            HelmRelease(stack, f"in-{stack.node.id}", namespace="apps", objects=[], depends_on=[group])
        TerraformResource(group, "added-later", terraform_resource_type="terraform_data").override_logical_id("own")

    release = project.synth(build)["edge"]["resource"]["helm_release"]["release_apps_in-edge"]
    assert {"helm_release.volume_apps_first", "terraform_data.own"} <= {*release["depends_on"]}
    assert project.manifest["later"]["dependencies"] == ["edge"]


def test_everything_in_a_users_component_waits_for_its_dependencies(project):
    def build(stack):
        data = Volume(stack, "data", name="data", namespace="apps", size="1Gi")
        HelmRelease(Component(stack, "own", namespace="apps", depends_on=[data]), "inner", namespace="apps", objects=[])

    release = project.synth_stack(build)["resource"]["helm_release"]["release_apps_inner"]
    assert "helm_release.volume_apps_data" in release["depends_on"]


def test_a_construct_cannot_depend_on_what_contains_it(project):
    with refused("edge/x: depends_on has edge, which contains it"):
        project.synth_stack(lambda stack: HelmRelease(stack, "x", namespace="apps", objects=[], depends_on=[stack]))


def test_a_provider_resource_can_wait_for_everything_in_a_users_component(project):
    def build(stack):
        own = Component(stack, "own", namespace="apps")
        release(own, "early")
        TerraformResource(stack, "after", terraform_resource_type="terraform_data", depends_on=[own.resource])
        release(own, "late")

    found = project.synth_stack(build)["resource"]["terraform_data"]
    assert found["after"]["depends_on"] == ["terraform_data.component_apps_own"]
    assert found["component_apps_own"]["depends_on"] == [f"helm_release.release_apps_{id}" for id in ("early", "late")]


def test_two_components_cannot_share_one_resource(project):
    with refused("edge/b: the `.resource` of the component apps/same is also declared by edge/a"):
        project.synth_stack(lambda s: [Component(s, id, name="same", namespace="apps").resource for id in "ab"])


def test_a_subclass_may_set_its_resource_and_use_any_private_name(project):
    private = {name for name in vars(Component) if not name.startswith(("__", "_Component", "_abc"))}
    private = {name for name in private if name.startswith("_")} | {"_site", "_depends_on"}

    def build(stack):
        own = type("Own", (Component,), dict.fromkeys(private, "mine"))(
            stack, "own", namespace="apps", depends_on=[release(stack, "before")]
        )
        own.add_check("answers", lambda host, port: None, service=ServiceRef("web", "apps", [80]))
        release(own, "one")
        own.resource = release(own, "two").resource
        release(stack, "after", depends_on=[own])
        assert {getattr(own, name) for name in private} == {"mine"}

    found = project.synth_stack(build)["resource"]["helm_release"]
    assert "helm_release.release_apps_before" in found["release_apps_one"]["depends_on"]
    assert "helm_release.release_apps_one" in found["release_apps_after"]["depends_on"]


def test_constructs_that_wait_for_each_other_are_refused(project):
    def build(stack):
        group = Construct(stack, "group")
        release(group, "b", depends_on=[release(stack, "a", depends_on=[group])])

    with refused("edge: these wait for each other in a circle: edge/a -> edge/group/b; remove one depends_on"):
        project.synth_stack(build)


@pytest.mark.parametrize(
    ("dependency", "message"),
    [
        (lambda stack: TerraformOutput(stack, "out", value=1), "edge/out, which Terraform cannot wait for"),
        (lambda stack: TerraformStack(App(), "other"), "other, which is in another App"),
    ],
)
def test_a_dependency_that_orders_nothing_is_refused(project, dependency, message):
    with refused(f"edge/x: depends_on has {message}"):
        project.synth_stack(lambda stack: release(stack, "x", depends_on=[dependency(stack)]))


async def _waits(host, port):
    return None


@pytest.mark.parametrize(("title", "check", "message"), [(" ", print, "title is empty"), ("a", _waits, "an async")])
def test_a_check_that_cannot_be_run_or_shown_is_refused(project, title, check, message):
    service = ServiceRef("web", "apps", [80])
    with refused(message):
        project.synth_stack(lambda s: Component(s, "own", namespace="apps").add_check(title, check, service=service))
