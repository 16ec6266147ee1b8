"""An app on cdktn. tests/promises/test_upgrade.py deploys one with the cdktn CLI."""

import sys

import pytest

from gatehouse.init.writing import write_project
from gatehouse.tools.pins import Cli
from tests.support.project import ROOT, run

OURS = "from constructs_lib import Cluster, ClusterStack, Volume"
STACK = 'app = App(); stack = ClusterStack(app, "edge", cluster=Cluster(context="none"))'
VOLUME = 'Volume(stack, "data", name="data", namespace="apps", size="1Gi")'
MIXED = "the app imports both cdktf and cdktn, whose constructs do not work together"


def run_app(project, *lines, expect=0):
    project.write_app("\n".join([*lines, "app.synth()"]))
    return run(sys.executable, "main.py", cwd=project.folder, expect=expect).output


@pytest.mark.parametrize(
    ("imports", "package"),
    [
        (("from cdktn import App", OURS), "cdktn"),
        ((OURS, "from cdktn import App"), "cdktn"),
        ((OURS, "from cdktf import App"), "cdktf"),
    ],
)
def test_gatehouse_follows_the_app_in_either_order_of_imports(project, imports, package):
    output = run_app(project, *imports, STACK, VOLUME, "import sys; print(*sys.modules.keys() & {'cdktf', 'cdktn'})")
    assert output == f"{package}\n"
    assert "volume_apps_data" in (project.stack_folder() / "cdk.tf.json").read_text()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["import cdktf", "from cdktn import App", OURS, STACK], f"edge: {MIXED}"),
        (
            [
                "import cdktf, cdktn",
                OURS,
                "app = cdktn.App()",
                "Cluster(context='a').attach(cdktn.TerraformStack(app, 'a'))",
            ],
            MIXED,
        ),
        (
            [
                "from cdktn import App",
                OURS,
                "from cdktf_cdktf_provider_helm.provider import HelmProvider",
                STACK,
                "HelmProvider(stack, 'mine')",
            ],
            f"{MIXED}; cdktf_cdktf_provider_helm imports cdktf",
        ),
    ],
)
def test_a_mixed_app_gets_a_plain_error(project, lines, message):
    output = run_app(project, *lines, expect=1)
    assert message in output
    assert "Traceback" not in output


def test_a_mistake_at_synth_has_no_traceback_and_no_advice_to_skip_it(project):
    output = run_app(
        project, "from cdktn import App", OURS, STACK, VOLUME, VOLUME.replace('"data",', '"b",', 1), expect=1
    )
    assert "edge/b: the Helm release apps/volume-data is also declared by edge/data" in output
    assert "Traceback" not in output
    assert "skipValidation" not in output


def test_an_app_that_imports_cdktn_too_late_is_told_where(project):
    (project.folder / "late.py").write_text("from cdktn import App\n")
    output = run_app(project, OURS, "from late import App", STACK, expect=1)
    assert f"Gatehouse had already chosen cdktf at {project.folder / 'main.py'}:1. The two" in output


def test_a_new_project_is_on_cdktn_whichever_of_its_modules_is_imported_first(tmp_path):
    write_project(tmp_path, str(ROOT), Cli.cdktn)
    program = "import stacks.environments, stacks.edge, sys; print(*sys.modules.keys() & {'cdktf', 'cdktn'})"
    assert run(sys.executable, "-c", program, cwd=tmp_path).output == "cdktn\n"
