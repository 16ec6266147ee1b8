"""A small edge whose deploys the tests in this folder share, cut off and repair."""

import json
import subprocess

from tests.support.live import answers, eventually

APP = """
import json
from dataclasses import replace
from pathlib import Path
from cdktf import App
from constructs_lib import *
from gatehouse.embedded import embedded_cluster

settings = json.loads(Path("settings.json").read_text())
namespace = settings["namespace"]
cluster = replace(embedded_cluster(), **{"known_by": None, **settings.get("cluster", {})})
backend = KubernetesState(namespace) if settings.get("shared") else None
app = App()
stack = ClusterStack(app, "edge", cluster=cluster, backend=backend)
zone = Zone("example.test", nameservers=["ns1"])
zone.add("www", "A", settings["address"])
keys = [DnssecKey.from_file(file) for file in Path("keys").glob("*.key")]
dns = CoreDns(stack, "dns", namespace=namespace, zones=[zone], dnssec_keys=keys, **settings.get("dns", {}))
if settings.get("data"):
    data = Volume(stack, "data", name="data", namespace=namespace, size="1Gi")
    env = {"PASSWORD": Secret(stack, "db", namespace=namespace, keys=["password"]).ref("password")}
    config = ConfigMapGenerator(stack, "env", namespace=namespace, literals=["A=b"])
    idle = ["sh", "-c", "trap exit TERM; sleep 600 & wait"]
    inputs = {"env": env, "env_from": [config], "volumes": {"/data": data}}
    Workload(stack, "app", namespace=namespace, image="busybox", command=idle, **inputs)
app.synth()
"""


class Edge:
    def __init__(self, live, project, namespace, **settings):
        self.live, self.project, self.namespace = live, project, namespace
        self._settings = {"namespace": namespace, "address": "192.0.2.1", **settings}
        project.env |= live.env
        self.synth()

    def synth(self, **changes):
        self._settings |= changes
        (self.project.folder / "settings.json").write_text(json.dumps(self._settings))
        self.project.synth_app(APP)

    def start_deploy(self):
        """In a process group of its own, with the providers."""
        self.project.terraform("init")
        return subprocess.Popen(
            ["terraform", "apply", "-auto-approve", "-no-color"],
            cwd=self.project.stack_folder(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def wait_until_release_is(self, status):
        eventually(lambda: self.live.every(self.namespace, "secrets", "-l", f"owner=helm,name=dns,status={status}"))

    def assert_healthy(self):
        """An empty plan, the declared record, and a passing verify."""
        self.project.assert_no_changes()
        assert answers(self.live.port(self.namespace, "dns"), "www.example.test") == [self._settings["address"]]
        self.project.gatehouse("verify")
