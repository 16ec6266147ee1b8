import base64
import json
import os
import re
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from constructs_lib.dns.zones.dnssec import write_key
from gatehouse.cluster.state import State, read_json
from tests.contract.catalog import CHART
from tests.operations.edge import Edge
from tests.support.live import Load, answers, eventually
from tests.support.project import run

NEVER_READY = {"image": "gatehouse.invalid/missing:1"}
PASSWORD = "p4ss-5be1a9"


def kill(process):
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()


def programs_of(live, name, pod=None):
    """The processes of this test run's own cluster."""
    supervisor = psutil.Process(read_json(State(live.embedded.directory).processes)["supervisor"])
    found = []
    for child in supervisor.children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # it ended after it was listed
            if child.name() == name and (pod is None or child.environ().get("HOSTNAME") == pod):
                found.append(child)
    return found


def test_a_deploy_that_is_killed_in_a_first_install_and_in_an_upgrade_is_repaired_by_one_command(
    live, project, namespace
):
    edge = Edge(live, project, namespace, shared=True, dns=NEVER_READY)
    for status, command, address in (
        ("pending-install", "uninstall", "192.0.2.1"),
        ("pending-upgrade", "rollback", "192.0.2.2"),
    ):
        edge.synth(dns=NEVER_READY, address=address)
        deploy = edge.start_deploy()
        edge.wait_until_release_is(status)
        kill(deploy)
        edge.synth(dns={"replicas": 1})
        assert "Error acquiring the state lock" in project.apply(expect=1).output
        report = project.gatehouse("verify", expect=3).stdout
        assert (
            f"{namespace}/dns: is {status}, as a deploy is running or was killed\n  Repair it: gatehouse repair"
            in report
        )
        if command == "uninstall":
            assert "Nothing was changed" in project.gatehouse("repair", expect=3).stdout
        done = project.gatehouse("repair", "--yes").stdout
        assert "unlock it" in done
        assert f"helm {command} {namespace}/dns" in done
        project.apply()
        edge.assert_healthy()


def test_edits_by_hand_and_a_lost_state_leave_the_data_and_the_keys(live, project, namespace):
    private = write_key("example.test", project.folder / "keys").with_suffix(".private").read_text().split()[-1]
    variable = f"TF_VAR_secret_{namespace.replace('-', '_')}_db_password"
    project.env[variable] = PASSWORD
    edge = Edge(live, project, namespace, data=True, dns={"replicas": 1})
    project.apply()
    live.exec(namespace, "deploy/app", "sh", "-c", "echo kept > /data/file")

    live.kubectl("delete", "-n", namespace, "service/dns", "poddisruptionbudget/dns")
    live.kubectl("scale", "-n", namespace, "deploy/dns", "--replicas=0")
    assert "PodDisruptionBudget is deleted" in project.gatehouse("verify", expect=3).stdout
    project.gatehouse("repair", "--yes")
    project.apply()
    edge.assert_healthy()

    def objects():
        found = live.every(
            namespace, "pvc,service,deploy,secret", "-l", "owner!=helm,app.kubernetes.io/managed-by!=gatehouse"
        )
        return {(each["metadata"]["uid"], json.dumps(each.get("data"))) for each in found}

    before = objects()
    for state in project.folder.glob("terraform.edge.tfstate*"):
        state.unlink()
    with Load.of_queries(live.port(namespace, "dns"), "www.example.test") as load:
        assert "already exists" in project.apply(expect=1).output
        project.env[variable] = "another"  # which is not sent, as no revision was raised
        output = project.gatehouse("repair", "--yes").output
        output += project.apply().output
    assert load.lost == 0
    project.env[variable] = PASSWORD  # verify compares the Secret with its variable
    edge.assert_healthy()
    assert objects() == before
    assert live.exec(namespace, "deploy/app", "cat", "/data/file") == "kept\n"
    written = output + "".join(state.read_text() for state in project.folder.glob("terraform.edge.tfstate*"))
    assert not any(text in written for text in (PASSWORD, base64.b64encode(PASSWORD.encode()).decode(), private))
    assert project.gatehouse("repair").stdout == "There is nothing to repair.\n"


def test_a_role_that_lacks_a_permission_is_told_which_and_a_killed_pod_loses_no_query_after_a_retry(
    live, project, namespace
):
    def allow(*resources):
        role = live.kubectl(
            "create",
            "role",
            "deployer",
            "-n",
            namespace,
            "--verb=*",
            f"--resource={','.join(resources)}",
            "--dry-run=client",
            "-o",
            "json",
        )
        live.kubectl("apply", "-f", "-", input=role.stdout)

    live.kubectl("create", "namespace", namespace)
    live.kubectl("create", "serviceaccount", "deployer", "-n", namespace)
    live.kubectl(
        "create",
        "rolebinding",
        "deployer",
        "-n",
        namespace,
        "--role=deployer",
        f"--serviceaccount={namespace}:deployer",
    )
    config = json.loads(live.kubectl("config", "view", "--flatten", "-o", "json").stdout)
    config["users"][0]["user"] = {"token": live.kubectl("create", "token", "deployer", "-n", namespace).stdout.strip()}
    (project.folder / "limited").write_text(json.dumps(config))
    most = ("secrets", "configmaps", "deployments", "replicasets", "pods", "services")
    allow(*most)
    edge = Edge(live, project, namespace, cluster={"kubeconfig": "limited", "create_namespaces": False})
    assert 'resource "poddisruptionbudgets"' in " ".join(project.apply(expect=1).output.split())
    allow(*most, "poddisruptionbudgets")
    project.apply()
    project.assert_no_changes()
    edge.synth(cluster={"create_namespaces": False})

    port = live.port(namespace, "dns")

    def with_one_retry(tcp):
        started = time.monotonic()
        try:
            return answers(port, "www.example.test", tcp=tcp, timeout=5)
        except Exception:
            time.sleep(max(0, started + 5 - time.monotonic()))  # as long as a stub resolver waits
            return answers(port, "www.example.test", tcp=tcp, timeout=5)

    pod = live.every(namespace, "pods")[0]["metadata"]
    (victim,) = programs_of(live, "coredns", pod["name"])
    with Load(lambda: with_one_retry(False), lambda: with_one_retry(True)) as load:
        load.results_after(0, count=20)
        victim.kill()
        eventually(lambda: live.get(namespace, "pod", pod["name"])["status"]["containerStatuses"][0]["restartCount"])
        load.results_after(time.monotonic())
    assert load.lost == 0
    edge.assert_healthy()


@pytest.mark.long
def test_with_the_api_server_down_a_deploy_fails_the_zone_is_served_and_a_repair_finishes_it(live, project, namespace):
    edge = Edge(live, project, namespace, dns={"replicas": 1})
    project.apply()
    port = live.port(namespace, "dns")
    edge.synth(address="192.0.2.2", dns={"replicas": 1, "timeout": 8, **NEVER_READY})
    deploy = edge.start_deploy()
    edge.wait_until_release_is("pending-upgrade")
    try:
        with Load.of_queries(port, "www.example.test") as load:
            (server,) = programs_of(live, "kube-apiserver")
            server.kill()
            output, _ = deploy.communicate(timeout=240)
            assert deploy.returncode == 1, output
            edge.synth(dns={"replicas": 1})
            assert re.search("connection re|EOF|unreachable", project.apply(expect=1).output)
            assert "embedded cluster is not running" in project.gatehouse("verify", expect=1).stderr
            assert load.results_after(0) == {"['192.0.2.1']"}
        assert load.lost == 0
    finally:
        live.embedded.up()
    assert "helm rollback" in project.gatehouse("repair", "--yes").stdout
    project.apply()
    edge.assert_healthy()


def test_repair_leaves_anothers_release_and_a_stuck_upgrade_that_never_worked(live, project, namespace):
    release = ["dns", CHART.with_name("store_chart"), "-n", namespace, "--wait"]
    run("helm", "install", *release, "--create-namespace", "--timeout=1s", env=live.env, expect=1)
    upgrade = subprocess.Popen(["helm", "upgrade", *release], env={**os.environ, **live.env})
    edge = Edge(live, project, namespace)
    edge.wait_until_release_is("pending-upgrade")
    upgrade.kill()
    upgrade.wait()
    output = project.gatehouse("repair", "--yes", expect=3).stdout
    assert f"helm rollback {namespace}/dns" in output
    assert "it is not as this code made it" in output
    assert "deletionTimestamp" not in live.get(namespace, "pvc/data")["metadata"]
    assert not list(project.folder.glob("*.tfstate")) or "helm_release" not in project.terraform("state pull").stdout
