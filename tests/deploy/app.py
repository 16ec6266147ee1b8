"""The app of test_deployed_edge.py. Its `settings.json` says what is wrong with each Workload."""

import json
from pathlib import Path

from cdktf import App, LocalBackend, TerraformOutput, TerraformStack

from constructs_lib import ClusterStack, IngressController, KubernetesState, Resources, Secret, Volume, Workload
from gatehouse.embedded import embedded_cluster

SERVE = 'trap exit TERM; printf %s "$NAME" > /tmp/index.html; httpd -f -p 8080 -h /tmp & wait'
KINDS = {
    "fine": {},
    "changed": {"command": ["sh", "-c", f"true; {SERVE}"]},
    "slow": {"command": ["sh", "-c", f"sleep 25; {SERVE}"]},
    "hanging": {"command": ["sh", "-c", "trap exit TERM; sleep 600 & wait"]},
    "image": {"image": "gatehouse.invalid/missing:1"},
    "crash": {"command": ["sh", "-c", 'echo "cannot log in with $PASSWORD"; exit 7']},
    "probe": {"health_path": "/absent"},
    "unschedulable": {"resources": Resources(cpu="900")},
}

settings = json.loads(Path("settings.json").read_text())
app = App()
stack = ClusterStack(app, "edge", cluster=embedded_cluster(), backend=KubernetesState("deploy", namespace="default"))
public = IngressController(stack, "dp", namespace="dp-edge", service_type="ClusterIP", replicas=1)
password = Secret(stack, "db", namespace="dp-apps", keys=["password"]).ref("password")
if settings["volume"]:
    Volume(stack, "cache", name="cache", namespace="dp-apps", size="1Gi", retain=False)
for name, kind in settings["apps"].items():
    usual = {"image": "busybox", "command": ["sh", "-c", SERVE], "resources": Resources(cpu="10m")}
    env = {"NAME": name, "PASSWORD": password}
    workload = Workload(stack, name, namespace="dp-apps", port=8080, env=env, **(usual | KINDS[kind]))
    for prefix in settings["hosts"]:
        public.publish(workload.service, host=f"{prefix}.{name}.test")

apart, later = TerraformStack(app, "apart"), TerraformStack(app, "later")
later.add_dependency(stack)
for each in (apart, later):
    LocalBackend(each, path=f"../../../terraform.{each.node.id}.tfstate")
    TerraformOutput(each, "mark", value=settings["mark"])
app.synth()
