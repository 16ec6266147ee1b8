"""The README's example, deployed as it stands. Only its cluster is exchanged."""

import re
import shutil

import pytest

from tests.support.project import ROOT

CLUSTER = 'Cluster(kubeconfig="~/.kube/config", context="prod")'


@pytest.mark.long
def test_the_example_deploys_and_its_pod_resolves_a_short_name_and_is_published(live, project):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert CLUSTER in example
    shutil.copytree(ROOT / "stacks/zones", project.folder / "stacks/zones")
    project.env = live.env
    project.write_app(
        "from gatehouse.embedded import embedded_cluster\n" + example.replace(CLUSTER, "embedded_cluster()")
    )
    try:
        project.cdktf("deploy", "--auto-approve")
        assert "192.0.2.25" in live.exec("apps", "deploy/web", "nslookup", "-type=A", "mail")
        assert "app.example.test/ apps/web http" in " ".join(project.gatehouse("verify").stdout.split())
    finally:
        project.destroy()
