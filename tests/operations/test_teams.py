import json
from dataclasses import replace

import pytest
from cdktf import S3Backend, TerraformOutput, TerraformResource

from constructs_lib import ClusterStack, HelmRelease, KubernetesState
from constructs_lib.dns.zones.dnssec import write_key
from gatehouse.cluster import EmbeddedCluster
from gatehouse.embedded import embedded_cluster
from tests.operations.edge import Edge
from tests.support.project import Project, config_map, refused


def test_local_state_moves_into_the_cluster_where_a_second_deploy_at_once_is_refused(
    live, project, namespace, tmp_path_factory
):
    edge = Edge(live, project, namespace, dns={"replicas": 1})
    project.apply()
    edge.synth(shared=True)
    assert "No changes" in project.cdktf("diff", "--migrate-state").output
    for state in project.folder.glob("terraform.edge.tfstate*"):
        state.unlink()

    colleague = Edge(live, Project(tmp_path_factory.mktemp("colleague")), namespace, shared=True, dns={"replicas": 1})
    colleague.project.assert_no_changes()
    colleague.synth(address="192.0.2.3")
    edge.synth(address="192.0.2.2")
    first = edge.start_deploy()
    edge.wait_until_release_is("pending-upgrade")
    assert "Error acquiring the state lock" in colleague.project.apply(expect=1).output
    output, _ = first.communicate(timeout=240)
    assert first.returncode == 0, output
    colleague.synth(address="192.0.2.2")
    colleague.assert_healthy()


def test_two_clusters_in_one_app_and_neither_state_is_applied_to_the_other(live, project, namespace, tmp_path_factory):
    second = EmbeddedCluster(tmp_path_factory.mktemp("second"))

    def synth(*clusters, empty=False):
        def build(app):
            for id, cluster in zip(("east", "west"), clusters, strict=True):
                stack = ClusterStack(app, id, cluster=replace(cluster, known_by=None))
                if not empty:
                    HelmRelease(stack, "same", namespace=namespace, objects=[config_map("same", {"of": id})])

        project.synth(build)

    second.up(node=False)
    try:
        east, west = live.cluster, embedded_cluster(second)
        assert east.context == west.context
        synth(east, west)
        for stack in ("east", "west"):
            project.apply(stack)
        synth(west, east)
        for command in (["plan"], ["apply", "-auto-approve"], ["destroy", "-auto-approve"]):
            output = project.terraform(*command, stack="west", expect=1).output
            assert "Stack west's Terraform state belongs to a different cluster" in " ".join(output.split())
        synth(west, east, empty=True)
        assert "belongs to a different cluster" in " ".join(project.apply("west", expect=1).output.split())
        assert live.get(namespace, "configmap", "same")["data"] == {"of": "east"}
        synth(east, west)
        for stack in ("east", "west"):
            project.assert_no_changes(stack)
        project.destroy("east")
    finally:
        second.down()


def test_a_state_that_knows_its_cluster_by_name_refuses_another_name_until_it_is_told(live, project, namespace):
    def synth(cluster):
        project.synth_stack(lambda s: HelmRelease(s, "a", namespace=namespace, objects=[config_map("a", {})]), cluster)

    synth(live.cluster)
    project.apply()
    config = json.loads(live.kubectl("config", "view", "--flatten", "-o", "json").stdout)
    config["contexts"][0]["name"] = "renamed"
    (project.folder / "renamed").write_text(json.dumps(config))
    synth(replace(live.cluster, kubeconfig="renamed", context="renamed", known_by="uid"))
    assert "state rm terraform_data.gatehouse_cluster" in " ".join(project.apply(expect=1).output.split())
    project.terraform("state rm", "terraform_data.gatehouse_cluster")
    project.apply()
    project.assert_no_changes()


def test_any_backend_is_taken_and_another_stack_can_read_a_shared_state(project):
    def build(app):
        shared = ClusterStack(
            app, "edge-1", cluster=project.offline, backend=KubernetesState("acme", namespace="states")
        )
        value = TerraformResource(shared, "value", terraform_resource_type="terraform_data").get_string_attribute("id")
        other = ClusterStack(app, "other", cluster=project.offline, backend=lambda s: S3Backend(s, bucket="b", key="k"))
        TerraformOutput(other, "value", value=value)

    stacks = project.synth(build)
    settings = {
        "config_context": "gone",
        "config_path": "../../../kubeconfig",
        "namespace": "states",
        "secret_suffix": "acme.edge-1.state",
    }
    assert stacks["edge-1"]["terraform"]["backend"] == {"kubernetes": settings}
    assert stacks["other"]["terraform"]["backend"] == {"s3": {"bucket": "b", "key": "k"}}
    (remote,) = stacks["other"]["data"]["terraform_remote_state"].values()
    assert (remote["backend"], remote["config"]) == ("kubernetes", settings)


def test_the_name_of_a_state_whose_stack_id_cannot_be_part_of_it_never_changes(project):
    stacks = project.synth(
        lambda app: ClusterStack(app, "Edge_EU", cluster=project.offline, backend=KubernetesState("acme"))
    )
    assert (
        stacks["Edge_EU"]["terraform"]["backend"]["kubernetes"]["secret_suffix"] == "x-acme-edge-eu-f8e09805ece0.state"
    )


@pytest.mark.parametrize("backend", ["kubernetes", KubernetesState, S3Backend])
def test_a_backend_that_is_no_function_is_refused(project, backend):
    with refused("pass KubernetesState("):
        project.synth(lambda app: ClusterStack(app, "edge", cluster=project.offline, backend=backend))


def test_a_review_names_a_kubeconfig_that_is_missing_and_no_other(project):
    project.write_app("""
        from cdktf import App
        from constructs_lib import *
        app = App()
        cluster = Cluster(kubeconfig="kubeconfig", context="gone")
        stack = ClusterStack(app, "edge", cluster=cluster, backend=KubernetesState("acme"))
        CoreDns(stack, "dns", namespace="dns", forward=["192.0.2.1"])
        app.synth()
    """)
    missing = f"there is no kubeconfig at {project.folder / 'kubeconfig'}"
    assert missing in project.gatehouse("review", expect=1).stdout
    assert project.offline.kubeconfig == "kubeconfig"
    assert missing not in project.gatehouse("review", expect=1).stdout


def test_opentofu_deploys_reviews_and_changes_a_signed_zone_with_a_secret_and_shared_state(live, project, namespace):
    write_key("example.test", project.folder / "keys")
    project.env = {
        "TERRAFORM_BINARY_NAME": "tofu",
        f"TF_VAR_secret_{namespace.replace('-', '_')}_db_password": "p4ss-03d2",
    }
    edge = Edge(live, project, namespace, shared=True, data=True, dns={"replicas": 1})
    assert "OpenTofu" in project.cdktf("deploy", "--auto-approve").output
    edge.synth(address="192.0.2.2")
    assert "www A 192.0.2.1 -> 192.0.2.2" in project.gatehouse("review").stdout
    project.apply()
    edge.assert_healthy()
