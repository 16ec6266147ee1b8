"""An edge whose constructs can each be put in any stack, and seeded random refactors of it."""

import json
import random

from constructs_lib import ConfigError

APP = """
import json
from pathlib import Path
from cdktf import App
from constructs_lib import *
from gatehouse.embedded import embedded_cluster

settings = json.loads(Path("settings.json").read_text())
cluster = Cluster(kubeconfig="kubeconfig", context="gone") if settings.get("offline") else embedded_cluster()
app = App()
stacks = {id: ClusterStack(app, id, cluster=cluster) for id in settings["stacks"]}
at = {part: stacks[id] for part, id in settings["places"].items()}
inside, outside = {"namespace": "mv-apps"}, {"namespace": "mv-edge"}
dns_port, http_port = settings.get("node_ports", [31401, 31402])

zone = Zone("example.test", nameservers=["ns1"])
zone.add("ns1", "A", "192.0.2.53")
dns = CoreDns(
    at["dns"], **{"id": "dns", **settings.get("dns", {})}, **outside, zones=[zone], replicas=1,
    service_type="NodePort", node_port=dns_port,
)
public = IngressController(
    at["public"], **{"id": "mv", **settings.get("public", {})}, **outside, addresses=["192.0.2.1"], dns=dns,
    replicas=1, http_node_port=http_port,
)
public.expose(dns.service, port=31453)
serve = {"image": "busybox", "port": 8080}
serve["command"] = ["sh", "-c", "echo -n ok > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait"]
data = Volume(at["data"], "data", name="data", **inside, size="1Mi", retain=settings.get("retain", True))
password = Secret(at["db"], "db", **inside, keys=["password"]).ref("password")
config = ConfigMapGenerator(at["web"], "env", **inside, literals=[settings.get("literal", "A=b")])
web = Workload(at["web"], "web", **inside, **serve, volumes={"/data": data}, env={"P": password}, env_from=[config])
public.publish(web.service, host="web.example.test")
if "api" in at:
    public.publish(Workload(at["api"], "api", **inside, **serve).service, host="api.example.test")
app.synth()
"""
PASSWORD = {"TF_VAR_secret_mv_apps_db_password": "p4ss-90e1"}
# What the review calls each part.
NAMES = {
    "dns": ["mv-edge/dns"],
    "public": ["mv-edge/mv"],
    "data": ["volume mv-apps/data"],
    "db": ["Secret mv-apps/db"],
    "web": ["mv-apps/web", "ConfigMap mv-apps/env"],
    "api": ["mv-apps/api"],
}


def all_in(stack, **others):
    return {**dict.fromkeys(NAMES, stack), **others}


def synth(project, stacks, places, **settings):
    (project.folder / "settings.json").write_text(json.dumps({"stacks": stacks, "places": places, **settings}))
    project.synth_app(APP)


def synth_at_random(project, stacks, seed, fixed=None, **settings):
    """Synthesizes the first placement of this seed whose stacks can be put in an order, and returns it."""
    choose = random.Random(seed).choice
    while True:
        places = {**{part: choose(stacks) for part in NAMES}, **(fixed or {})}
        try:
            synth(project, stacks, places, **settings)
            return places
        except (ConfigError, RuntimeError) as error:
            if "so that the stacks depend one way" not in str(error):
                raise


def moves_between(old, new):
    """The lines of a review that say what arrives in each stack."""
    return {
        (new[part], f"{name} moves here from the stack {old[part]}, and is not made again")
        for part in NAMES
        for name in NAMES[part]
        if old[part] != new[part]
    }


def arrivals(report):
    return {
        (stack.name, finding.sentence.partition(";")[0])
        for stack in report.stacks
        for finding in stack.findings
        if "moves here" in finding.text and not finding.subject
    }
