"""What holds for every construct on a real cluster.

One deploy serves all these tests: a ClusterStack with literal values, and a plain stack with tokens and the user's own
providers and resources. Both use one namespace, which enforces the `restricted` Pod Security level. A stock Traefik
runs beside ours, and the stand-in for a cloud marks their objects and serves the first stack's controller.
"""

import json
import zipfile
from dataclasses import replace

import pytest
from cdktf import LocalBackend, TerraformResource, TerraformStack, TerraformVariable
from constructs import Construct

from constructs_lib import ClusterStack, CustomResourceDefinition
from constructs_lib.synth.terraform import address
from gatehouse.cluster import CONTEXT
from gatehouse.project import declared_stack
from gatehouse.verify.run import Options, verify_stacks
from tests.contract.catalog import DEPLOYED, NOT_TAKEN, SECRET_VALUE, WIDGETS, build_all, secret_variables
from tests.contract.objects import check_released_objects
from tests.support.cloud import ANNOTATIONS, AWS_CLASS, LABELS, MARKED, REACHABLE, Cloud
from tests.support.project import Project
from tests.support.stock_traefik import stock_traefik

NAMESPACE = "contract"
TEXT = '${HOME} %{x} $${x} $$${y} $(PATH) "quoted" \\ {{ .Values }} <no value> 1e3 «0» \U0001f600\n---\n# more\n\n$'
TOKEN_TEXT = 'a "quote", a \\, a\nnewline, ${HOME}, «1», <no value> and \U0001f600'
STACKS = ("edge", "plain")


def _app(project, cluster, *, renamed=False):
    from cdktf_cdktf_provider_kubernetes.config_map_v1 import ConfigMapV1
    from cdktf_cdktf_provider_kubernetes.provider import KubernetesProvider

    def build(app):
        edge = ClusterStack(app, "edge", cluster=cluster)
        installed = CustomResourceDefinition.from_file(edge, "renamed" if renamed else "crd", WIDGETS)
        literal = build_all(
            Construct(edge, "group") if renamed else edge, NAMESPACE, DEPLOYED, id_prefix="x" * renamed, text=TEXT
        )
        literal["widget"].resource.depends_on += [address(installed.releases[0].resource)]
        literal["ingress"].resource.add_override("spec.type", "LoadBalancer")

        plain = TerraformStack(app, "plain")
        LocalBackend(plain, path=str(project.folder / "plain.tfstate"))
        cluster.attach(plain)
        marks = {"ignore_annotations": list(ANNOTATIONS), "ignore_labels": list(LABELS)}  # for the user's own resource
        KubernetesProvider(plain, "mine", config_path=str(cluster.kubeconfig), config_context=CONTEXT, **marks)
        text = TerraformResource(plain, "unknown-until-applied", terraform_resource_type="terraform_data")
        text.add_override("input", TerraformVariable(plain, "text", type="string").string_value)
        number = TerraformVariable(plain, "number", type="number", default=1).number_value
        late = build_all(
            plain, NAMESPACE, DEPLOYED, prefix="late-", text=f"${text.get_string_attribute('output')}{{", number=number
        )
        ConfigMapV1(
            plain, "own", metadata={"name": "own", "namespace": NAMESPACE}, depends_on=[late["coredns"].resource]
        )
        project.env = {**secret_variables(literal), **secret_variables(late), "TF_VAR_text": TOKEN_TEXT}

    return build


@pytest.fixture(scope="module")
def cloud(live):
    with Cloud(live, NAMESPACE, gives=[REACHABLE], load_balancer_class=AWS_CLASS, marks=MARKED) as running:
        yield running


@pytest.fixture(scope="module")
def stock(live):
    with stock_traefik(live) as running:
        yield running


@pytest.fixture(scope="module")
def deployed(live, cloud, stock, tmp_path_factory):
    live.kubectl("create", "namespace", NAMESPACE)
    live.kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
    project = Project(tmp_path_factory.mktemp("contract"))
    project.synth(_app(project, live.cluster))
    project.output = "".join(project.apply(stack).output for stack in STACKS)
    yield project
    live.kubectl("delete", "namespace", NAMESPACE, "--wait=false")


@pytest.mark.parametrize("key", DEPLOYED)
def test_text_and_tokens_arrive_exactly(live, deployed, key):
    for name, expected in ((key, TEXT), (f"late-{key}", f"${TOKEN_TEXT}{{")):
        assert DEPLOYED[key].read(live, NAMESPACE, name) in ((expected, 1), (expected, NOT_TAKEN), (NOT_TAKEN, 1))


def test_the_users_own_resource_is_deployed_beside_ours(live, deployed):
    assert live.get(NAMESPACE, "configmap", "own")


def test_the_cloud_has_given_the_controller_its_class_and_address(live, deployed):
    service = live.get(NAMESPACE, "service", "ingress")
    assert service["spec"]["loadBalancerClass"] == AWS_CLASS
    assert service["status"]["loadBalancer"]["ingress"][0]["ip"] == REACHABLE


def test_every_object_passes_a_strict_dry_run_and_every_pod_is_restricted_and_probed(live, deployed):
    assert check_released_objects(live, NAMESPACE) >= 4


def test_the_second_plan_is_empty_and_no_file_or_output_has_the_secret(live, deployed):
    assert live.get(NAMESPACE, "secret", "secret")["data"] == {"key": "czNjcjN0LTJmOWM3MWQw"}
    written = [deployed.output.encode()]
    for stack in STACKS:
        plan = deployed.plan_json(stack)
        assert {action for change in plan["resource_changes"] for action in change["change"]["actions"]} == {"no-op"}
        with zipfile.ZipFile(deployed.stack_folder(stack) / "plan.bin") as saved:
            written += [json.dumps(plan).encode(), *map(saved.read, saved.namelist())]
    files = [path for path in deployed.folder.rglob("*") if path.is_file() and "providers" not in path.parts]
    assert any(path.suffix == ".tfstate" for path in files)
    for content in (*written, *(path.read_bytes() for path in files)):
        assert SECRET_VALUE.encode() not in content
        assert b"czNjcjN0LTJmOWM3MWQw" not in content


def test_verify_finds_no_difference_in_any_construct_with_or_without_tokens(live, deployed, monkeypatch):
    for name, value in {**live.env, **deployed.env}.items():
        monkeypatch.setenv(name, value)
    results = verify_stacks([declared_stack(deployed.stack_folder(stack)) for stack in STACKS], Options())
    assert (results.problems, results.drifts, results.unchecked) == ([], [], [])
    assert results.compared > 2 * len(DEPLOYED)


def test_nesting_and_renaming_everything_plans_nothing(live, deployed):
    deployed.synth(_app(deployed, live.cluster, renamed=True))
    deployed.assert_no_changes()


def test_with_state_an_unreachable_cluster_is_an_error_and_not_a_plan(live, deployed):
    gone = deployed.folder / deployed.offline.kubeconfig
    gone.write_text(gone.read_text().replace('"gone"', f'"{live.cluster.context}"'))  # the same cluster, but down
    deployed.synth(_app(deployed, replace(live.cluster, kubeconfig=gone)))
    try:
        assert "connection refused" in deployed.terraform("plan", expect=1).output
        assert "connection refused" in deployed.terraform("destroy", "-auto-approve", expect=1).output
    finally:
        deployed.synth(_app(deployed, live.cluster))


def test_destroying_one_stack_leaves_the_other_the_namespace_and_the_claims(live, cloud, deployed):
    deployed.destroy("plain")
    assert live.get(NAMESPACE, "deploy", "late-coredns") is None
    assert "deletionTimestamp" not in live.get(NAMESPACE, "pvc", "late-volume")["metadata"]
    assert live.get(NAMESPACE, "namespace", NAMESPACE)["status"]["phase"] == "Active"
    deployed.assert_no_changes("edge")
    assert (cloud.stripped, cloud.deleted) == ([], [])
