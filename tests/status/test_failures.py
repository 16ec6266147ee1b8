"""One deploy in which each app fails in its own way: the causes while Helm waits, and after it has rolled back."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gatehouse.health import Kind, causes
from gatehouse.project import declared_stack
from gatehouse.verify.live import LiveCluster
from tests.support.live import eventually
from tests.support.project import Project

HOME, PASSWORD = "failures", "s3cr3t-77e1"
START = """
from cdktf import App
from constructs_lib import *
from gatehouse.cluster import BUSYBOX_IMAGE
from gatehouse.embedded import embedded_cluster
from tests.support.live import IDLE

app, home = App(), dict(namespace="failures", timeout=38)
stack = ClusterStack(app, "edge", cluster=embedded_cluster())
env = {"PASSWORD": Secret(stack, "db", namespace="failures", keys=["password"]).ref("password")}
"""
HEALTHY = START + 'Workload(stack, "image", image="busybox", command=IDLE, **home)\napp.synth()'
FAILING = (
    START
    + r"""
Workload(stack, "image", image="127.0.0.1:1/nothing:2", command=IDLE, **home)
home["image"] = "busybox"
crash = ["sh", "-c", 'printf "login as %s\\n\\033[2J##[error]\\n" "$PASSWORD"; exit 7']
Workload(stack, "crash", command=crash, port=80, env=env, **home)
serve = ["sh", "-c", "trap exit TERM; httpd -f -p 8080 -h /tmp & wait"]
Workload(stack, "probe", command=serve, port=8080, health_path="/none", **home)
Workload(stack, "slow", command=IDLE, port=8080, **home)
Workload(stack, "unplaced", command=IDLE, pod_spec={"nodeSelector": {"disk": "none"}}, **home)
Workload(stack, "missing", command=IDLE, env={"A": SecretRef("absent", "a")}, **home)
Workload(stack, "refused", command=IDLE, pod_spec={"serviceAccountName": "nobody"}, **home)
migrate = {"name": "migrate", "image": BUSYBOX_IMAGE, "command": ["sh", "-c", "echo no such table; sleep 2; exit 3"]}
metadata = {"name": "hook", "annotations": {"helm.sh/hook": "post-install"}}
spec = {"restartPolicy": "Never", "containers": [migrate]}
hook = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
HelmRelease(stack, "hook", namespace="failures", objects=[hook])
app.synth()
"""
)
CAUSES = {
    "image": (Kind.IMAGE, "the image 127.0.0.1:1/nothing:2 cannot be pulled: "),
    "probe": (Kind.PROBE, "the startup probe failed: HTTP probe failed with statuscode: 404"),
    "unplaced": (Kind.SCHEDULING, "didn't match Pod's node affinity/selector"),
    "missing": (Kind.MISSING, "a pod needs the Secret absent, which does not exist"),
    "refused": (Kind.REFUSED, 'serviceaccount "nobody" not found'),
}


@pytest.fixture(scope="module")
def failed(live, tmp_path_factory):
    """`seen` has every cause of each release, as a deploy that polls would get them."""
    project = Project(tmp_path_factory.mktemp("failures"))
    project.env = {**live.env, "TF_VAR_secret_failures_db_password": PASSWORD}
    project.synth_app(HEALTHY)
    project.apply()
    project.synth_app(FAILING)
    stack = declared_stack(project.stack_folder())
    cluster, project.seen = LiveCluster(stack), {name: [] for _, name in stack.releases}
    with ThreadPoolExecutor(1) as pool:
        deploy = pool.submit(project.apply, expect=1)
        while not deploy.done():
            for name, seen in project.seen.items():
                seen += causes(cluster, HOME, name)
            time.sleep(1)
    deploy.result()
    eventually(lambda: len(live.every(HOME, "replicasets", "-l", "app.kubernetes.io/instance!=image")) == 0)
    project.status = json.loads(project.gatehouse("status", "--format", "json").stdout)
    project.rows = {row["component"].removeprefix("edge/"): row for row in project.status["components"]}
    yield project
    live.kubectl("delete", "namespace", HOME, "--wait=false")


@pytest.mark.parametrize("name", CAUSES)
def test_a_cause_gets_its_grace_and_is_then_final(failed, name):
    kind, text = CAUSES[name]
    seen = [cause for cause in failed.seen[name] if cause.kind is kind and text in cause.text]
    assert {cause.subject for cause in seen} == {f"{HOME}/{name}"}
    assert seen[0].may_heal
    assert not seen[-1].may_heal


def test_a_port_that_is_not_open_yet_is_a_slow_start(failed):
    assert any("connection refused" in cause.text for cause in failed.seen["slow"])
    assert all(cause.may_heal for cause in failed.seen["slow"])


def test_a_crash_has_its_exit_code_and_a_log_with_no_secret_or_control_character(failed):
    seen = [cause for cause in failed.seen["crash"] if cause.kind is Kind.CRASH]
    assert all(cause.text.startswith("the container main exited with code 7") for cause in seen)
    assert {cause.log for cause in seen} - {()} == {("login as (secret)", r"\x1b[2J# #[error]")}


@pytest.mark.parametrize("name", CAUSES)
def test_status_gives_the_same_cause_after_the_pod_is_gone(failed, name):
    kind, text = CAUSES[name]
    ((cause,),) = (each["causes"] for each in failed.rows[name]["failed_deploys"])
    assert cause["kind"] == kind
    assert text in cause["text"]


def test_status_shows_the_old_pod_serving_and_what_is_left_of_a_crash_and_a_hook(failed):
    output = " ".join(failed.gatehouse("status").stdout.split())
    assert "edge/image failures last deploy failed 1/1 busybox:local" in output
    assert "revision 2 failed and was rolled back" in output
    assert "failures/crash: the container main kept exiting" in output
    assert "failures/hook: the hook container migrate exited with code 3 | no such table" in output
    assert PASSWORD not in output
    assert failed.status["format"] == 1


def test_verify_points_to_the_failed_deploy(failed):
    problems = json.loads(failed.gatehouse("verify", "--format", "json", expect=3).stdout)["problems"]
    (image,) = (each for each in problems if each["subject"] == f"{HOME}/image")
    assert "127.0.0.1:1/nothing:2" in image["details"][0]
    assert image["advice"].startswith("Its last deploy failed")
