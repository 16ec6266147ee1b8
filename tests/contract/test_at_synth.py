"""What holds for every construct before there is a cluster."""

import json
import shutil
import sys

import pytest
from cdktf import App, TerraformStack
from cdktf import Testing as Cdktf
from constructs import Construct

import constructs_lib
from constructs_lib import ClusterStack, ConfigError
from constructs_lib.synth.component import Component
from tests.contract.catalog import CATALOG, build_all, secret_variables
from tests.support.project import ROOT, addresses, run

every_construct = pytest.mark.parametrize("entry", CATALOG.values(), ids=CATALOG)


def test_every_public_construct_is_in_the_catalog():
    exported = (getattr(constructs_lib, name) for name in constructs_lib.__all__)
    assert {cls for cls in exported if isinstance(cls, type) and issubclass(cls, Component)} == {
        Component,
        *(entry.construct for entry in CATALOG.values()),
    }


def _without_paths(stack):
    resources = stack["resource"]
    return {kind: {name: {**body, "//": None} for name, body in resources[kind].items()} for kind in resources}


@every_construct
def test_nesting_or_a_new_id_changes_no_resource(project, entry):
    flat = project.synth_stack(lambda stack: entry.build(stack, "a", "same", "apps", "text", 1))
    nested = project.synth_stack(lambda stack: entry.build(Construct(stack, "group"), "b", "same", "apps", "text", 1))
    assert _without_paths(nested) == _without_paths(flat)
    assert any(address.endswith("_apps_same") for address in addresses(flat))


@every_construct
@pytest.mark.parametrize("second_stack", ["edge", "other"])
def test_two_constructs_with_one_name_are_refused_naming_both(project, entry, second_stack):
    def build(app):
        stacks = {id: ClusterStack(app, id, cluster=project.offline) for id in {"edge", second_stack}}
        entry.build(stacks["edge"], "first", "same", "apps", "text", 1)
        entry.build(stacks[second_stack], "second", "same", "apps", "text", 1)

    with pytest.raises(RuntimeError, match=rf"{second_stack}/second: .* is also declared by edge/first"):
        project.synth(build)


@every_construct
def test_a_bad_name_and_namespace_are_refused_together(project, entry):
    with pytest.raises(ConfigError) as refusal:
        project.synth_stack(lambda stack: entry.build(stack, "x", "Not_A_Name", "no.dots", "text", 1))
    assert "edge/x: name 'Not_A_Name' is not a Kubernetes name" in str(refusal.value)
    assert "edge/x: namespace 'no.dots' is not a Kubernetes name" in str(refusal.value)


@every_construct
def test_a_stack_with_no_cluster_is_told_how_to_get_one(project, entry):
    with pytest.raises(ConfigError, match=r"plain/x: .* cluster.attach\(stack\)"):
        project.synth(lambda app: entry.build(TerraformStack(app, "plain"), "x", "x", "apps", "text", 1))


@every_construct
def test_a_construct_added_after_synth_is_refused(project, entry):
    project.synth_stack(lambda stack: stack)
    with pytest.raises(ConfigError, match="already been synthesized"):
        entry.build(project.built, "x", "x", "apps", "text", 1)


def test_testing_synth_gives_the_same_resources_as_a_real_synth(project, monkeypatch):
    real = project.synth_stack(lambda stack: build_all(stack, "apps"))
    monkeypatch.chdir(project.folder)
    stack = ClusterStack(App(outdir=str(project.folder / "other")), "edge", cluster=project.offline)
    build_all(stack, "apps")
    assert _without_paths(json.loads(Cdktf.synth(stack))) == _without_paths(real)


def test_a_first_plan_needs_no_cluster(project):
    project.synth_stack(lambda stack: build_all(stack, "apps"))
    project.env = secret_variables(project.built)
    changes = [change for change in project.plan_json()["resource_changes"] if change["mode"] == "managed"]
    assert {change["address"].partition("[")[0] for change in changes} == addresses(project.stacks["edge"])
    assert all(change["change"]["actions"] == ["create"] for change in changes)


def test_synth_gives_the_same_bytes_in_any_checkout(tmp_path):
    app = (
        "from cdktf import App; from constructs_lib import ClusterStack; from stacks.edge import EdgeStack\n"
        "from stacks.environments import environment_named; from tests.contract.catalog import build_all\n"
        "app = App(); build_all(EdgeStack(app, 'edge', environment_named('embedded')), 'all'); app.synth()"
    )
    outputs = []
    for seed, checkout in enumerate((tmp_path / "a", tmp_path / "deeper" / "with space")):
        for part in ("constructs_lib", "gatehouse", "stacks", "tests"):
            shutil.copytree(ROOT / part, checkout / part, ignore=shutil.ignore_patterns("__pycache__"))
        env = {"PYTHONHASHSEED": str(seed), "GATEHOUSE_TOOLS": str(checkout / ".tools")}
        run(sys.executable, "-c", app, cwd=checkout, env=env)
        files = (path for path in (checkout / "cdktf.out").rglob("*") if path.is_file())
        outputs.append({str(path.relative_to(checkout)): path.read_bytes() for path in files})
    assert "cdktf.out/stacks/edge/cdk.tf.json" in outputs[0]
    assert outputs[0] == outputs[1]
