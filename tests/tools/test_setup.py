import json
import os
import sys
import tomllib
from dataclasses import replace

import pytest

from gatehouse.errors import CommandError
from gatehouse.tools import Tools, pins
from gatehouse.tools.setup import set_up
from gatehouse.tools.steps import Step, run_steps
from tests.support.project import ROOT, run


class Installer:
    """Two steps that write a file each."""

    def __init__(self, root):
        self.root, self.ran, self.said, self.failure = root, [], [], None
        self.steps = [self._step("first"), self._step("second")]

    def _step(self, name):
        def install():
            self.ran.append(name)
            (self.root / name).touch()
            if name == "second" and self.failure:
                raise self.failure

        return Step(name=name, title=name, pins="1", product=self.root / name, install=install)

    def run(self):
        self.ran.clear()
        run_steps(self.root, self.steps, self.said.append)
        return self.ran


def test_a_step_runs_again_only_if_its_pin_changes_or_its_files_go(tmp_path):
    installer = Installer(tmp_path)
    assert installer.run() == ["first", "second"]
    assert "[2/2] Installing second" in installer.said
    assert installer.run() == []
    installer.steps[1] = replace(installer.steps[1], pins="2")
    assert installer.run() == ["second"]
    (tmp_path / "first").unlink()
    assert installer.run() == ["first"]


@pytest.mark.parametrize(("failure", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError, CommandError)])
def test_an_interrupted_set_up_resumes_at_the_half_done_step(tmp_path, failure, raised):
    installer = Installer(tmp_path)
    installer.failure = failure()
    with pytest.raises(raised):
        installer.run()
    installer.failure = None
    assert installer.run() == ["second"]


def test_a_second_real_set_up_does_nothing():
    said = []
    set_up(Tools.find(), said.append)
    assert said == []


def test_the_programs_have_their_pinned_versions():
    cli = json.loads((ROOT / "gatehouse/tools/cdktf_cli/package.json").read_text())["dependencies"]["cdktf-cli"]
    assert cli in run("cdktf", "--version").stdout
    assert pins.CONDA_PACKAGES["nodejs"] in run("node", "--version").stdout
    assert pins.CONDA_PACKAGES["terraform"] in run("terraform", "version").stdout
    assert pins.KUBERNETES in run("kubectl", "version", "--client").stdout


def test_activate_aims_a_shell_at_the_embedded_cluster_and_at_no_other():
    tools = Tools.find()
    show = f"{sys.executable} -c 'import json, os; print(json.dumps(dict(os.environ)))'"
    before = {"PATH": os.defpath, "KUBECONFIG": "/mine", "KUBE_HOST": "x", "HELM_KUBECONTEXT": "x"}
    words = [f"{name}={value}" for name, value in before.items()]
    after = json.loads(
        run("env", "-i", *words, "sh", "-c", f'. "$0" && . "$0" && {show}', tools.root / "activate").stdout
    )
    assert after["KUBECONFIG"] == str(tools.cluster / "kubeconfig")
    assert after["PATH"].count(str(tools.bin)) == 1
    assert not {"KUBE_HOST", "HELM_KUBECONTEXT"} & after.keys()


@pytest.mark.parametrize("own_cache", [False, True])
def test_cdktf_shares_no_provider_with_other_projects_through_the_users_home(project, tmp_path_factory, own_cache):
    home = tmp_path_factory.mktemp("home")
    project.write_app(f"""
        from cdktf import App
        from constructs_lib import Cluster, ClusterStack
        app = App()
        cluster = Cluster(kubeconfig={project.offline.kubeconfig!r}, context="gone", known_by="context")
        ClusterStack(app, "edge", cluster=cluster)
        app.synth()
    """)
    shell = [f"PATH={os.defpath}", f"HOME={home}", *[f"TF_PLUGIN_CACHE_DIR={home}"] * own_cache]
    tools = Tools.find()
    run("env", "-i", *shell, "sh", "-c", '. "$0" && cdktf diff', tools.root / "activate", cwd=project.folder)
    links = project.stack_folder().glob(".terraform/providers/*/*/*/*/*")
    assert [link.readlink().is_relative_to(tools.provider_mirror) for link in links] == [True, True]
    assert [path for path in home.rglob("*") if not path.is_dir()] == []


def test_dependencies_have_one_pinned_list():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert project["tool"]["setuptools"]["dynamic"]["dependencies"] == {"file": "requirements.txt"}
    lines = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    assert [line for line in lines if "==" not in line] == ["constructs>=10.6.0,<=10.8.1"]
    assert f"cdktn=={pins.CDKTN}" in (ROOT / "requirements-dev.txt").read_text().splitlines()


def test_an_unknown_environment_is_refused_with_the_known_ones(tmp_path):
    env = {"GATEHOUSE_ENV": "prod", "CDKTF_OUTDIR": str(tmp_path)}
    output = run(sys.executable, "main.py", cwd=ROOT, env=env, expect=1).output
    assert "GATEHOUSE_ENV is 'prod'; use one of embedded, production" in output
    assert "Traceback" not in output
