"""The reloader, beside a server on loopback."""

import json
import socket
import subprocess
import sys

import pytest

from constructs_lib import Derp, Headscale
from constructs_lib.headscale.backup.copier.data import Data
from constructs_lib.headscale.backup.copier.names import SQLITE
from constructs_lib.headscale.reloader import reloading
from constructs_lib.headscale.reloader.process import Process
from constructs_lib.headscale.reloader.report import READY_FILE, State, last_report
from tests.headscale.server import DOUBLE, REAL
from tests.support.live import eventually
from tests.support.project import released

REFUSED = {"acls": [], "nodeAttrs": [{"target": ["nobody@"], "attr": ["drive:share"]}]}
RECORD = {"name": "wiki.example.test", "type": "A", "value": "100.64.0.9"}


def _allowing(port):
    return {"acls": [{"action": "accept", "src": ["*"], "dst": [f"*:{port}"]}]}


def _free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


class Pod:
    def __init__(self, folder, config):
        self.given, self.run, self.process = folder / "etc", folder / "run", None
        for each in (self.given, self.run, folder / "lib", folder / "bin"):
            each.mkdir()
        config = config.replace("/var/run/headscale", str(self.run)).replace("/var/lib/headscale", str(folder / "lib"))
        self.config = {**json.loads(config), "listen_addr": _free_address(), "metrics_listen_addr": _free_address()}
        self.config["derp"]["server"]["stun_listen_addr"] = "127.0.0.1:0"
        (self.given / "config.json").write_text(json.dumps(self.config))
        self._program = folder / "bin/headscale"
        command = REAL or f"{sys.executable} -IS {DOUBLE}"
        self._program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        self._program.chmod(0o755)

    def mount(self, policy, records=()):
        (self.given / "policy.json").write_text(json.dumps(policy))
        (self.given / "records.json").write_text(json.dumps(records))

    def start(self):
        """A new pod, on the same volume."""
        self.stop()
        for file in self.run.iterdir():
            file.unlink()
        self.reloader = reloading.Reloader(self.given / "config.json")
        self.reloader.prepare()
        env = {"HEADSCALE_CONFIG": str(self.given / "config.json"), "PATH": str(self._program.parent)}
        self.process = subprocess.Popen([self._program, "serve"], env=env)
        eventually(lambda: Process(self.config).policy())

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def settled(self):
        return eventually(lambda: (report := self.reloader.step()).state is not State.WAITING and report)

    def allows(self, port):
        return f'*:{port}"' in Process(self.config).policy()


@pytest.fixture
def pod(project, tmp_path_factory, monkeypatch):
    names = {"host": "vpn.example.test", "base_domain": "ts.example.test", "derp": Derp(embedded=True, urls=[])}
    stack = project.synth_stack(lambda stack: Headscale(stack, "vpn", namespace="hs", **names))
    pod = Pod(tmp_path_factory.mktemp("pod"), released(stack, "release_hs_vpn")["ConfigMap/vpn"]["data"]["config.json"])
    monkeypatch.setenv("HEADSCALE_CONFIG", str(pod.given / "config.json"))
    yield pod
    pod.stop()


def test_a_new_policy_and_record_are_loaded_and_a_refused_policy_leaves_the_old_one_also_after_a_restart(pod):
    pod.mount(_allowing(1001))
    pod.start()
    assert not pod.allows(1001)
    assert not (pod.run / READY_FILE).exists()
    assert pod.settled().state is State.IN_FORCE
    assert pod.allows(1001)

    pod.mount({**_allowing(1002), "tests": [{"src": "nobody@", "accept": ["100.64.0.1:1002"]}]}, [RECORD])
    assert pod.settled().state is State.IN_FORCE
    assert (pod.allows(1001), pod.allows(1002), Process(pod.config).records()) == (False, True, [RECORD])

    pod.mount(REFUSED)
    for _ in range(2):
        report = last_report(f"{pod.settled()}\n")
        assert (report.state, "nobody@" in report.reason) == (State.REFUSED, True)
        assert pod.allows(1002)
        assert (pod.run / READY_FILE).exists()
        pod.start()

    pod.mount({})
    assert pod.settled().state is State.IN_FORCE
    assert (pod.allows(1002), Process(pod.config).records()) == (False, [])


def test_a_server_that_takes_neither_the_policy_nor_its_last_one_gets_traffic_only_after_a_restore(pod):
    pod.mount(REFUSED)
    pod.start()
    (pod.run.parent / "lib/accepted-policy.json").write_text(json.dumps(REFUSED))  # as if its user had been deleted
    assert pod.settled().state is State.REFUSED
    assert not (pod.run / READY_FILE).exists()

    data = Data(folder=pod.run.parent / "lib", work=pod.run, database=SQLITE, image="")
    data.restoring.mkdir(parents=True)
    data.finish()
    pod.start()
    assert pod.settled().state is State.REFUSED
    assert (pod.run / READY_FILE).exists()
    assert json.loads((pod.run / "policy.json").read_text())["acls"] == []
