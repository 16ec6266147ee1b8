"""The embedded cluster through its command, beside the one that the other tests use."""

import os
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

from gatehouse.cluster import NODE_IP, EmbeddedCluster, startup
from gatehouse.cluster.isolation import KUBELET_SYSCTLS
from gatehouse.cluster.state import State, read_json
from gatehouse.errors import CommandError
from gatehouse.tools import Tools
from tests.support.live import Live, eventually
from tests.support.project import ROOT, Project, run

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("reference"))


@pytest.fixture(scope="module")
def own(project):
    """A cluster that each test finds stopped, and a copy of the reference environment aimed at it."""
    embedded = EmbeddedCluster(project.folder / "cluster")
    shutil.copytree(ROOT / "stacks", project.folder / "stacks")
    project.write_app((ROOT / "main.py").read_text())
    project.env = Live(embedded).env
    yield embedded
    embedded.down()


def supervisor(embedded):
    return psutil.Process(read_json(State(embedded.directory).processes)["supervisor"])


def host_state():
    sysctls = [*KUBELET_SYSCTLS, "net/ipv4/ip_forward", "net/netfilter/nf_conntrack_max"]
    files = [Path("/proc/self/mounts"), Path("/proc/net/route"), *(Path("/proc/sys", name) for name in sysctls)]
    rules = run(Tools.find().node_system / "iptables-save").stdout
    return {
        **{path: path.read_text() for path in (*files, Path.home() / ".kube/config") if path.exists()},
        "interfaces": set(psutil.net_if_addrs()),
        "rules": [line for line in rules.splitlines() if line.startswith("-")],
    }


def test_with_no_node_a_deploy_applies_and_says_so(live, project, own):
    """It leaves a Terraform state whose cluster is gone, which must not break the next test's deploy."""
    try:
        assert "No pod will run" in project.gatehouse("cluster", "up", "--no-node").output
        project.cdktf("deploy", "*", "--auto-approve")
        assert Live(own).get("dns", "deploy", "dns")
        assert "No pod ran" in project.gatehouse("verify", expect=3).output
        assert "run `gatehouse cluster up`" in project.gatehouse("verify", "--allow-no-node").output
    finally:
        project.gatehouse("cluster", "down")


def test_from_up_through_a_crash_and_a_deploy_to_down_the_host_is_as_it_was(live, project, own):
    before = host_state()
    assert "not running" in project.gatehouse("cluster", "status", expect=3).output
    assert "with a node" in project.gatehouse("cluster", "up").output
    second = Live(own)
    second.kubectl("create", "configmap", "kept")
    assert live.get("default", "configmap", "kept") is None
    assert host_state() == before

    first_life = [supervisor(own), *supervisor(own).children(recursive=True)]
    first_life[0].send_signal(signal.SIGKILL)
    eventually(lambda: not own.running)
    project.gatehouse("cluster", "up")
    assert second.get("default", "configmap", "kept")

    project.cdktf("deploy", "*", "--auto-approve")
    assert "Try it: dig @127.0.0.1" in project.gatehouse("verify").output
    page = second.exec("apps", "deploy/web", "cat", "/tmp/index.html")
    assert "www.example.test" in page
    assert "192.0.2.10" in page

    processes = [*first_life, supervisor(own).parent(), supervisor(own), *supervisor(own).children(recursive=True)]
    assert {"kubelet", "etcd", "coredns"} <= {process.name() for process in processes if process.is_running()}
    cgroups = read_json(State(own.directory).cgroups)["folders"]
    assert all(Path(folder).is_dir() for folder in cgroups)
    project.gatehouse("cluster", "down")
    assert [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []
    assert [folder for folder in cgroups if Path(folder).exists()] == []
    assert not own.kubeconfig.exists()
    assert host_state() == before
    assert live.embedded.running


def test_it_has_no_route_out_and_listens_on_loopback_only(live):
    inside = supervisor(live.embedded)
    routes = [line.split() for line in Path(f"/proc/{inside.pid}/net/route").read_text().splitlines()[1:]]
    assert routes
    assert "00000000" not in {route[1] for route in routes}
    interfaces = [
        line.split(":")[0].strip() for line in Path(f"/proc/{inside.pid}/net/dev").read_text().splitlines()[2:]
    ]
    assert all(name in ("lo", "node0") or name.startswith("veth") for name in interfaces)

    ours = {inside.pid, *(child.pid for child in inside.children(recursive=True))}
    on_host = [connection for connection in psutil.net_connections() if connection.pid in ours]
    assert {connection.laddr.ip for connection in on_host} == {"127.0.0.1"}


def test_it_forwards_only_into_the_cluster(live):
    assert live.embedded.forward(NODE_IP, 80) == live.embedded.forward(NODE_IP, 80)
    with pytest.raises(CommandError, match="give a Service address"):
        live.embedded.forward("127.0.0.1", 80)


def test_a_host_that_cannot_run_a_node_is_told_how_to_get_one(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert "sudo make deploy" in startup.node_obstacle(Tools.find(), wanted=True)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "Linux virtual machine" in startup.node_obstacle(Tools.find(), wanted=True)
