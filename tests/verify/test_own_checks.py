"""The example in the manual's page on own constructs, deployed and verified as it stands."""

import re

import pytest

from tests.support.project import ROOT, Project

EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "docs/own-constructs.md").read_text(), re.DOTALL)[1]
START = """
import json, sys, time
from cdktf import App
from constructs_lib import *
from gatehouse.embedded import embedded_cluster
app = App()
stack = ClusterStack(app, "edge", cluster=embedded_cluster())
"""
PUBLIC = 'public = IngressController(stack, "own", namespace="own-checks", replicas=1)\n'
APP = START + PUBLIC + EXAMPLE.replace('"apps"', '"own-checks"') + "app.synth()"


def test_a_check_passes_while_the_app_is_as_declared_and_fails_with_its_own_words(live, project):
    project.env = live.env
    project.synth_app(APP)
    project.write_app(APP)  # only the real app can run its checks
    try:
        project.apply()
        assert "edge/status shows its text own-checks/status ok" in " ".join(project.gatehouse("verify").stdout.split())
        live.exec("own-checks", "deploy/status", "sh", "-c", "echo Down for repairs > /tmp/index.html")
        output = " ".join(project.gatehouse("verify", expect=3).stdout.split())
        assert "own-checks/status DIFFERS shows its text (edge/status): the page says 'Down for repairs'" in output
        closed = 'own = Component(stack, "own-check", namespace="own-checks")\n'
        closed += 'own.add_check("answers", print, service=ServiceRef("status", "own-checks", [81]))\n'
        project.write_app(APP.replace("app.synth()", closed + "app.synth()"))
        assert "the Service own-checks/status has no port 81/TCP" in project.gatehouse("verify", expect=3).stdout
    finally:
        live.kubectl("delete", "namespace", "own-checks", "--wait=false")


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("outcomes"))
    project.write_app(
        START
        + """
from constructs_lib.synth import user_checks
user_checks.TIMEOUT_SECONDS = 1
checks = {
    "address": lambda host, port: f"asked {host} {port}",
    "passes": lambda host, port: None,
    "raises": lambda host, port: 1 / 0,
    "exits": lambda host, port: sys.exit(0),
    "boolean": lambda host, port: True,
    "hangs": lambda host, port: time.sleep(60),
    "escapes": lambda host, port: "a\\x1b[2J https://me:hunter2@a.test",
}
own = Component(stack, "own", namespace="apps")
for title, check in checks.items():
    own.add_check(title, check, service=ServiceRef("web", "apps", [80]))
app.synth()
"""
    )
    return " ".join(project.gatehouse("verify", "--server", "apps/web=127.0.0.1", expect=3).stdout.split())


@pytest.mark.parametrize(
    "said",
    [
        "address (edge/own): asked 127.0.0.1 80",
        "edge/own passes apps/web ok",
        "raises (edge/own): it raised ZeroDivisionError at main.py:14: division by zero",
        "exits (edge/own): it raised SystemExit",
        "boolean (edge/own): it returned True; return None to pass",
        "hangs (edge/own): it did not finish in 1 s",
        r"escapes (edge/own): a\x1b[2J https://me:(secret)@a.test",
    ],
)
def test_only_a_check_that_returns_none_passes(outcomes, said):
    assert said in outcomes


def test_a_kind_that_verify_does_not_know_is_an_error(project):
    project.write_app(
        START
        + """
app.synth()
file = app.outdir + "/stacks/edge/gatehouse.json"
declared = json.load(open(file))
json.dump({**declared, "satellites": [{}]}, open(file, "w"))
"""
    )
    assert "edge declares satellites, which this version cannot check" in project.gatehouse("verify", expect=1).stderr
