"""One deployed edge, and the deploys that are refused, fail or are interrupted there. Each leaves it as it found it."""

import json
import signal
from functools import partial
from pathlib import Path

import pytest

from tests.deploy.support import Running, log_of, private_temp, saved_plans
from tests.support.live import Load, eventually
from tests.support.project import Project, commit_all
from tests.support.web import fetch

APP = Path(__file__).with_name("app.py").read_text()
FAILURES = ("image", "crash", "probe", "unschedulable")
APPS = dict.fromkeys(("good", *FAILURES), "fine")
VARIABLE, PASSWORD = "TF_VAR_secret_dp_apps_db_password", "pw-93b1c7e2"


def synth(project, **changes):
    settings = {"apps": APPS, "hosts": ["www"], "volume": True, "mark": "first", **changes}
    (project.folder / "settings.json").write_text(json.dumps(settings))
    project.synth_app(APP)


def releases(live):
    """The status of every revision of the Workloads' releases."""
    found = {}
    for labels in (each["metadata"]["labels"] for each in live.every("dp-apps", "secrets", "-l", "owner=helm")):
        found.setdefault(labels["name"], {})[int(labels["version"])] = labels["status"]
    return {name: [status for _, status in sorted(history.items())] for name, history in found.items()}


def assert_nothing_is_pending(live):
    for name, history in releases(live).items():
        assert history[-1] == "deployed", name
        assert not any(status.startswith("pending") for status in history), name


def mark_of(project, stack):
    return json.loads((project.folder / f"terraform.{stack}.tfstate").read_text())["outputs"]["mark"]["value"]


@pytest.fixture(scope="module")
def deployed(live, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("deploy"))
    project.env = {**live.env, VARIABLE: PASSWORD}
    private_temp(project)
    (project.folder / ".gitignore").write_text("cdktf.out\n*.tfstate*\ntmp\n")
    synth(project)
    commit_all(project.folder)
    project.first = project.gatehouse("deploy", "--yes").stdout
    yield project
    live.kubectl("delete", "namespace", "dp-apps", "dp-edge", "--wait=false")
    live.kubectl("delete", "ingressclass", "dp")


def test_a_first_deploy_shows_each_component_once_sends_the_real_secret_and_verifies(live, deployed):
    print(deployed.first)
    done = [line.split(": ")[1] for line in deployed.first.splitlines() if ": done in " in line]
    components = [
        "dp-edge/dp",
        "routes of dp-edge/dp in dp-apps",
        *(f"dp-apps/{name}" for name in (*APPS, "db", "cache")),
    ]
    assert sorted(done) == sorted(components)
    assert "www.good.test/ dp-apps/good http 200 ok" in " ".join(deployed.first.split())
    assert live.exec("dp-apps", "deploy/good", "sh", "-c", "echo $PASSWORD") == f"{PASSWORD}\n"
    assert "edge: Apply complete!" in log_of(deployed)
    assert PASSWORD not in deployed.first + log_of(deployed)
    assert saved_plans(deployed) == []


def test_a_blocked_change_stops_even_with_yes(live, deployed):
    synth(deployed, volume=False, mark="second")
    output = deployed.gatehouse("deploy", "--yes", expect=3).stdout
    assert "BLOCKED  volume dp-apps/cache (1Gi) is deleted, with its data" in output
    assert output.endswith("Nothing was changed, because a change is blocked.\n")
    assert "deletionTimestamp" not in live.get("dp-apps", "pvc/cache")["metadata"]
    assert mark_of(deployed, "apart") == "first"


def test_drift_stops_a_deploy_that_is_held_to_its_pull_request_and_the_edit_itself_does_not(live, deployed):
    apps = {**APPS, "good": "changed", "added": "fine"}
    synth(deployed, apps=apps, hosts=["www", "new"], volume=False)
    by_hand = partial(live.kubectl, "patch", "-n", "dp-apps", "service/good", "--patch")
    by_hand('{"spec": {"sessionAffinity": "ClientIP"}}')
    accept = "edge: volume dp-apps/cache (1Gi) is deleted, with its data"
    try:
        output = deployed.gatehouse("deploy", "--yes", "--expect-base", "HEAD", "--accept", accept, expect=3).stdout
    finally:
        by_hand('{"spec": {"sessionAffinity": "None"}}')
    (difference,) = [line for line in output.splitlines() if line.startswith(("  + ", "  - "))]
    assert difference.startswith("  + edge: dp-apps/good: ")
    assert "ClientIP" in difference
    assert output.endswith("Nothing was changed, because the changes differ from the review against HEAD.\n")


def test_four_failures_say_why_and_are_rolled_back_while_the_rest_is_deployed(live, deployed):
    broken = {**APPS, **{name: name for name in FAILURES}, "slow": "slow", "first": "image"}
    synth(deployed, apps=broken, hosts=["www", "new"], mark="second")
    port = live.port("dp-edge", "dp", 80)
    old_pods = {pod["metadata"]["uid"] for pod in live.every("dp-apps", "pods")}

    def ask_each():
        return all(fetch(port, f"www.{name}.test").text == name for name in FAILURES)

    with Load(ask_each) as load, Running(deployed, "--yes") as deploy:
        output = deploy.finish(expect=1)
    assert load.samples
    assert load.lost == 0
    for said in (
        "dp-apps/image is failing: the image gatehouse.invalid/missing:1 cannot be pulled",
        "dp-apps/crash is failing: the container main exited with code 7",
        "| cannot log in with (secret)",
        "dp-apps/probe is failing: the startup probe failed: HTTP probe failed with statuscode: 404",
        "dp-apps/unschedulable is failing: a pod cannot be scheduled: 0/1 nodes are available: 1 Insufficient cpu",
        *(f"dp-apps/{name} is rolled back to revision 1" for name in FAILURES),
        "dp-apps/first is uninstalled",
        "dp-apps/slow: done",
        "Not applied, because they come after it: later.",
    ):
        assert said in output
    assert "deadline exceeded" not in log_of(deployed)  # so none waited for its timeout
    assert PASSWORD not in output + log_of(deployed)
    assert old_pods <= {pod["metadata"]["uid"] for pod in live.every("dp-apps", "pods")}
    assert_nothing_is_pending(live)
    assert (mark_of(deployed, "apart"), mark_of(deployed, "later")) == ("second", "first")

    hosts = {each["spec"]["rules"][0]["host"] for each in live.every("dp-apps", "ingresses")}
    assert hosts == {*(f"www.{name}.test" for name in APPS), "new.good.test", "www.slow.test", "new.slow.test"}
    eventually(lambda: fetch(port, "new.slow.test").text == "slow")
    assert [path.name for path in deployed.stack_folder().parent.glob(".*")] == []

    # The state has the routes that went ahead and none of what failed, so only the former are taken back.
    synth(deployed)
    output = deployed.gatehouse("deploy", "--yes").stdout
    assert "new.good.test" in output.partition("Applying")[0]
    assert not any(name in output.partition("Applying")[0] for name in (*FAILURES, "dp-apps/first"))


def wait_until_pending(live, *names):
    eventually(lambda: all(releases(live).get(name, [""])[-1].startswith("pending") for name in names))


def test_one_ctrl_c_leaves_no_lock_no_pending_release_and_no_plan(live, deployed):
    synth(deployed, apps={**APPS, "good": "hanging", "first": "hanging"})
    with Running(deployed, "--yes") as deploy:
        wait_until_pending(live, "good", "first")
        deploy.signal_group(signal.SIGINT)
        output = deploy.finish(expect=1)
    assert output.endswith("error: the deploy was interrupted. Deploy again to finish it.\n")
    assert_nothing_is_pending(live)
    assert "first" not in releases(live)
    assert saved_plans(deployed) == []
    synth(deployed)
    deployed.assert_no_changes()  # it takes the lock


def test_killed_terraform_is_a_failure_and_its_release_is_rolled_back(live, deployed):
    synth(deployed, apps={**APPS, "good": "hanging"})
    with Running(deployed, "--yes") as deploy:
        wait_until_pending(live, "good")
        deploy.terraform().kill()
        output = deploy.finish(expect=1)
    assert "edge: Terraform was ended by a signal (Killed)" in output
    assert "Run `gatehouse repair`" in output
    assert_nothing_is_pending(live)
    assert saved_plans(deployed) == []
