"""`--base` in a git repository whose project is in a folder, and imports its code from beside it."""

import pytest

from tests.support.project import Project, commit_all

APP = """
from cdktf import App
from constructs_lib import Cluster, ClusterStack, Volume
import settings

app = App()
cluster = Cluster(context="none", kubeconfig=getattr(settings, "FILE", "../kubeconfig"))
stack = ClusterStack(app, "edge", cluster=cluster)
Volume(stack, "data", name="data", namespace="apps", size=settings.SIZE)
app.synth()
"""


@pytest.fixture
def repository(tmp_path):
    project = Project(tmp_path / "infra")
    for folder in (project.folder, tmp_path / "src"):
        folder.mkdir()
    project.write_app(APP)
    project.env = {"PYTHONPATH": str(tmp_path / "src")}
    (tmp_path / "src/settings.py").write_text("SIZE = '2Gi'")
    commit_all(tmp_path)
    return project


def test_the_base_imports_its_own_code(repository, tmp_path):
    (tmp_path / "src/settings.py").write_text("SIZE = '1Gi'")
    review = repository.gatehouse("review", "--base", "HEAD", expect=3).stdout
    assert "shrinks from 2Gi to 1Gi" in review
    assert review.startswith("edge: 1 blocked\n")  # the paths of the kubeconfig and the state are no change


def test_another_kubeconfig_is_to_check(repository, tmp_path):
    (tmp_path / "src/settings.py").write_text("SIZE, FILE = '2Gi', 'production.yaml'")
    assert repository.gatehouse("review", "--base", "HEAD").stdout.splitlines()[:2] == [
        "edge: 1 to check",
        "CHECK    the stack may deploy to another cluster: kubeconfig ../kubeconfig -> production.yaml",
    ]


def test_a_base_with_no_project_there_is_to_check(repository, tmp_path):
    repository.folder = repository.folder.rename(tmp_path / "renamed")
    assert "CHECK    HEAD has no project in this folder" in repository.gatehouse("review", "--base", "HEAD").stdout
