"""Gatehouse as a user gets it: installed outside this checkout, and then in a project that `gatehouse init` wrote."""

import json
import os
import shutil
import sys
import sysconfig
import zipfile

import pytest

from gatehouse.tools import Tools
from tests.support.project import ROOT, addresses, commit_all, run

NOT_OURS = ("GATEHOUSE_", "TF_", "JSII_NODE", "KUBECONFIG", "PYTHONPATH", "PYTEST_")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the working tree, and its commit."""
    folder = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder, commit_all(folder)


@pytest.fixture(scope="module")
def shared_cluster(live):
    """The namespace of a new project's zone takes half a minute to go, which the later tests need not wait for."""
    yield live.embedded
    live.kubectl("delete", "namespace", "dns", "--ignore-not-found")


def as_a_user(*command, cwd, cluster=None):
    """With none of this checkout's programs or settings, but with its download cache."""
    unset = [word for name in os.environ if name.startswith(NOT_OURS) for word in ("-u", name)]
    path = os.pathsep.join(part for part in os.environ["PATH"].split(os.pathsep) if not part.startswith(str(ROOT)))
    if cluster:  # it starts no node, so it finds containerd and iptables as on a host that has them
        path += f"{os.pathsep}{Tools.find().node_system}"
    settings = [
        f"PATH={path}",
        f"PIP_CACHE_DIR={Tools.find().cache / 'pip'}",
        "PIP_COMPILE=0",  # most of an install's time, for provider modules that nothing here imports
        f"PYTHON={os.path.realpath(sys.executable)}",
        *([f"GATEHOUSE_CLUSTER={cluster.directory}"] if cluster else []),
    ]
    return run("env", *unset, *settings, *command, cwd=cwd, timeout=900)


def new_project(folder, requirement, *options):
    """The Gatehouse that writes it borrows our dependencies. The project then installs its own."""
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "installed", requirement, cwd=folder)
    borrowed = f"PYTHONPATH={folder / 'installed'}:{sysconfig.get_path('purelib')}"
    command = [os.path.realpath(sys.executable), "-S", "installed/bin/gatehouse", "init", "My Edge", *options]
    as_a_user(borrowed, *command, cwd=folder)
    shutil.rmtree(folder / "installed")
    (folder / "My Edge/.tools").mkdir()
    (folder / "My Edge/.tools/cache").symlink_to(Tools.find().cache)
    return folder / "My Edge"


def assert_deploys(project, cluster=None):
    def shell(command):
        return as_a_user("sh", "-c", command, cwd=project, cluster=cluster).stdout

    deployed = shell("make deploy")
    assert "dns/dns example.test 4 4 4 ok" in " ".join(deployed.split())
    assert "Apply complete" in deployed
    assert "will be created" not in deployed
    assert "will be created" in (project / ".tools/deploy.log").read_text()
    assert "2 passed" in shell("make test")
    commit_all(project)
    zone = project / "stacks/zones/example.test.zone"
    zone.write_text(zone.read_text().replace("192.0.2.10", "192.0.2.11"))
    review = ". .tools/activate && GATEHOUSE_ENV=production gatehouse review --base HEAD"  # as its workflow does
    assert "www A 192.0.2.10 -> 192.0.2.11" in shell(review)


@pytest.mark.cluster
def test_from_a_wheel_a_new_project_serves_its_zone(live, source, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source[0])
    (wheel,) = tmp_path.glob("*.whl")
    shipped = run("git", "ls-files", "constructs_lib", "gatehouse", cwd=source[0]).stdout.splitlines()
    assert {"constructs_lib/py.typed", "constructs_lib/synth/objects_chart/templates/objects.yaml"} < {*shipped}
    assert {*shipped} <= {*zipfile.ZipFile(wheel).namelist()}
    project = new_project(tmp_path, wheel)
    wheel.unlink()
    assert f"\n./vendor/{wheel.name}\n" in (project / "requirements.txt").read_text()
    try:
        assert_deploys(project)
    finally:
        as_a_user("make", "down", cwd=project)
        shutil.rmtree(project / ".tools")


@pytest.mark.cluster
@pytest.mark.long
def test_from_a_git_url_a_new_project_on_cdktn_depends_on_that_commit(live, shared_cluster, source, tmp_path):
    project = new_project(tmp_path, f"git+{source[0].as_uri()}", "--cli", "cdktn")
    assert f"\ngit+{source[0].as_uri()}@{source[1]}\n" in (project / "requirements.txt").read_text()
    try:
        assert_deploys(project, shared_cluster)
        assert {"cdktn"} == {path.name for path in (project / ".tools/bin").glob("cdkt*")}
    finally:
        live.kubectl("delete", "namespace", "dns", "--ignore-not-found", "--wait=false")
        shutil.rmtree(project / ".tools")


def test_a_new_project_has_our_layout_and_passes_our_checks(project):
    assert ROOT.as_uri() in project.gatehouse("init", "new").stdout
    new = project.folder / "new"
    project.gatehouse("init", "other/new")
    assert len({(folder / "stacks/environments.py").read_text() for folder in (new, project.folder / "other/new")}) == 2
    layout = {"cdktf.json", "main.py", "requirements.txt", "pyproject.toml", "Makefile", "stacks", "tests", ".github"}
    assert layout <= {path.name for path in new.iterdir()} & {path.name for path in ROOT.iterdir()}
    assert {path.stem for path in (new / ".github/workflows").iterdir()} == {"deploy", "drift", "review"}
    run(
        "mypy",
        "--strict",
        "--follow-imports=silent",
        "--cache-dir",
        ROOT / ".mypy_cache/starter",
        "main.py",
        "stacks",
        cwd=new,
        env={"MYPYPATH": str(ROOT)},
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["."], "already has mine.txt"),
        (["mine.txt/new"], "cannot write"),
        (["new", "--source", "gatehouse"], "there is no Gatehouse at"),
        (["new", "--source", "git+https://me:hunter2@git.example.test/g"], "holds a password"),
        (["new", "--source", "git+https://hunter2@git.example.test/g"], "or a token"),
    ],
)
def test_init_refuses_and_writes_nothing(project, arguments, message):
    (project.folder / "mine.txt").touch()
    refusal = project.gatehouse("init", *arguments, expect=1).stderr
    assert message in refusal
    assert "hunter2" not in refusal
    assert [path.name for path in project.folder.iterdir()] == ["mine.txt"]


@pytest.mark.parametrize("ours_first", [True, False])
def test_a_users_own_import_of_the_providers_works_before_and_after_ours(project, ours_first):
    ours = "from constructs_lib import Cluster, CoreDns"
    theirs = "import cdktf_cdktf_provider_helm as helm"
    app = [
        *((ours, theirs) if ours_first else (theirs, ours)),
        "from cdktf import App, TerraformStack",
        "app = App(); stack = TerraformStack(app, 'edge'); Cluster(context='prod').attach(stack)",
        "helm.provider.HelmProvider(stack, 'helm'); helm.release.Release(stack, 'mine', name='a', chart='b')",
        "CoreDns(stack, 'dns', namespace='dns', forward=['192.0.2.1']); app.synth()",
    ]
    run(sys.executable, "-c", "\n".join(app), cwd=project.folder)
    found = addresses(json.loads((project.stack_folder() / "cdk.tf.json").read_text()))
    assert {"helm_release.mine", "helm_release.release_dns_dns"} <= found
