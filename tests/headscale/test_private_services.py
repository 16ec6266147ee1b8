"""A private host on a real tailnet, from nothing. The tests follow on from each other."""

import base64
import json
import time

import pytest

from gatehouse.cluster import NODE_IP
from gatehouse.cluster.constants import NODE_NAME
from gatehouse.cluster.state import State
from gatehouse.cluster.store import Store
from gatehouse.tools import Tools
from tests.support.certificates import write_certificate
from tests.support.laptop import Laptop
from tests.support.live import eventually
from tests.support.programs import needs
from tests.support.project import Project

pytestmark = needs("headscale", "tailscale")

HOME, EDGE, INSIDE = "routed", "routed-edge", "routed-inside"
ADDRESS, DIRECT, URL = "10.96.0.80", "10.96.0.81", "https://vpn.example.test"
WIKI, DOCS = "wiki.example.test", "docs.corp.example.test"
APP = f"""
import json, os
from cdktf import App
from constructs_lib import *
from gatehouse.embedded import embedded_cluster

wanted = json.loads(os.environ["WANTED"])
app = App()
stack = ClusterStack(app, "edge", cluster=embedded_cluster())
zone = Zone("example.test", nameservers=["ns1.example.test"])
zone.add("ns1", "A", "{NODE_IP}")
dns = CoreDns(stack, "dns", namespace="{EDGE}", zones=[zone], replicas=1)
public = IngressController(
    stack, "routed", namespace="{EDGE}", replicas=1, addresses=["{NODE_IP}"], dns=dns, http_node_port=80,
    https_node_port=443,
)
public.expose(dns.service, port=53)
tls = Secret(stack, "tls", namespace="{HOME}", type="kubernetes.io/tls", files={{f: f for f in ("tls.crt", "tls.key")}})
grants = [{{"src": ["ann@"], "dst": ["{ADDRESS}", "{DIRECT}"], "ip": ["*"]}}]
grants += [{{"src": ["ann@"], "dst": ["autogroup:internet"], "ip": ["*"]}}]
vpn = Headscale(
    stack, "vpn", namespace="{HOME}", host="vpn.example.test", base_domain="ts.example.test", ingress=public, tls=tls,
    derp=Derp(embedded=True, urls=[]), policy=HeadscalePolicy(grants=grants),
)
for name in ("ann", "bob"):
    vpn.add_user(name, pre_auth_key=PreAuthKey(secret_name=f"{{name}}-key", reusable=True))
serve = "trap exit TERM; echo wiki >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait"
wiki = Workload(stack, "wiki", namespace="{INSIDE}", image="busybox", port=8080, command=["sh", "-c", serve])
inside = vpn.private_ingress(
    "inside", namespace="{INSIDE}", dns=dns, address="{ADDRESS}", domains=["corp.example.test"], replicas=1
)
for host in wanted["hosts"]:
    inside.publish(wiki.service, host=host)
if wanted["office"]:
    SubnetRouter(stack, wanted["id"], name="office", namespace="{HOME}", server=vpn, replicas=1, **wanted["office"])
app.synth()
"""


def _synth(project, *, hosts=(WIKI, DOCS), office=None, id="office"):
    project.env["WANTED"] = json.dumps({"hosts": hosts, "office": office, "id": id})
    project.synth_app(APP)
    return project


def _certify(live, project):
    """From a private CA, which the machines trust and the routers have never seen."""
    write_certificate(project.folder, host="vpn.example.test", authority=live.embedded.tls_files)


def _headscale(live, *arguments):
    return live.kubectl("exec", "-n", HOME, "vpn-0", "-c", "headscale", "--", "headscale", *arguments).stdout


def _machines(live):
    return {node["name"]: node for node in json.loads(_headscale(live, "nodes", "list", "-o", "json"))}


def _identity(machine):
    return machine["id"], machine["machine_key"], machine["ip_addresses"]


def _routes(laptop):
    """The name of the router that the machine uses for each route."""
    peers = (laptop.status["Peer"] or {}).values()
    return {route: peer["HostName"] for peer in peers for route in peer.get("PrimaryRoutes") or ()}


def _key(live, name):
    return base64.b64decode(live.get(HOME, "secret", f"{name}-key")["data"]["authkey"]).decode()


@pytest.fixture(scope="module")
def deployed(live, tmp_path_factory):
    live.kubectl("create", "namespace", HOME)
    live.kubectl("label", "namespace", HOME, "pod-security.kubernetes.io/enforce=restricted")
    project = Project(tmp_path_factory.mktemp("routed"))
    project.env = dict(live.env)
    _certify(live, project)
    _synth(project, hosts=[WIKI]).cdktf("deploy", "--auto-approve")
    yield project
    project.destroy()
    live.kubectl("delete", "namespace", HOME, EDGE, INSIDE, "--wait=false")


@pytest.fixture(scope="module")
def ann(live, deployed, tmp_path_factory):
    with Laptop(live.embedded, tmp_path_factory.mktemp("machines") / "ann", "198.51.100.21") as laptop:
        yield laptop


def test_after_one_deploy_a_machine_resolves_and_fetches_a_private_host_only_once_it_has_joined(live, ann):
    assert ann.resolves("vpn.example.test") == [NODE_IP]
    assert (ann.resolves(WIKI), ann.fetch(ADDRESS, WIKI), ann.fetch(NODE_IP, WIKI)) == ([], None, None)
    ann.join(URL, _key(live, "ann"))
    assert eventually(lambda: ann.resolves(WIKI), 10) == [ADDRESS]
    assert ann.fetch(ADDRESS, WIKI, seconds=15) == "wiki\n"
    assert list(_routes(ann)) == [f"{ADDRESS}/32"]
    assert ann.resolves("vpn.example.test") == [NODE_IP]
    # Here every query goes to Tailscale. A system with split DNS would send it only these.
    split = json.loads(ann.tailscale("debug", "netmap").stdout)["DNS"]["Routes"]
    assert [split[name] or [] for name in (WIKI, "corp.example.test")] == [[], []]


def test_a_machine_that_the_policy_leaves_out_is_refused_and_still_resolves_public_hosts(live, deployed, tmp_path):
    with Laptop(live.embedded, tmp_path / "bob", "198.51.100.22") as bob:
        bob.join(URL, _key(live, "bob"))
        assert eventually(lambda: bob.resolves(WIKI), 10) == [ADDRESS]
        assert (bob.fetch(ADDRESS, WIKI), _routes(bob)) == (None, {})
        assert [bob.resolves(f"{name}.example.test") for name in ("vpn", "ns1")] == [[NODE_IP]] * 2


def test_verify_passes_and_a_second_plan_is_empty(deployed):
    deployed.gatehouse("verify")
    assert f"route {ADDRESS}/32" in deployed.gatehouse("status").stdout
    deployed.assert_no_changes()


def test_explain_follows_a_private_host_through_its_extra_record_and_its_router(deployed):
    output = " ".join(deployed.gatehouse("explain", WIKI).stdout.split())
    assert f"record ok on the tailnet, {HOME}/vpn gives it the extra record {ADDRESS}" in output
    assert f"router ok the subnet router {HOME}/inside-router has 2 of 2 pods ready" in output


@pytest.mark.parametrize(("how", "limit"), [("stopped", 9), ("killed", 30)])
def test_the_other_router_takes_over(live, ann, how, limit):
    route, before = f"{ADDRESS}/32", _machines(live)
    first = _routes(ann)[route]
    live.kubectl("cordon", NODE_NAME)  # so that no new pod takes its routes back
    try:
        if how == "killed":
            _kill_tailscale(live, first)
        began = time.monotonic()
        live.kubectl("delete", "-n", HOME, "pod", first, "--wait=false")
        eventually(lambda: _routes(ann).get(route) not in (first, None) and ann.fetch(ADDRESS, WIKI, seconds=1))
        print(f"{how}: the other router served after {time.monotonic() - began:.1f} s")
        assert time.monotonic() - began < limit
    finally:
        live.kubectl("uncordon", NODE_NAME)
    live.wait_for_old_pods(HOME)
    live.kubectl("rollout", "status", "-n", HOME, "statefulset/inside-router", "--timeout=120s")
    assert _identity(_machines(live)[first]) == _identity(before[first])


def _kill_tailscale(live, pod):
    (container,) = live.get(HOME, "pod", pod)["status"]["containerStatuses"]
    store = Store(State(live.embedded.directory), Tools.find())
    store._ctr("tasks", "kill", "--all", "--signal=SIGKILL", container["containerID"].rpartition("/")[2])


def test_a_new_host_under_a_private_domain_and_a_new_router_restart_nothing(live, deployed, ann):
    server = live.get(HOME, "pod", "vpn-0")["metadata"]["uid"]
    _synth(deployed, office={"routes": ["10.96.0.79"]}).apply()
    assert live.get(HOME, "pod", "vpn-0")["metadata"]["uid"] == server
    assert (ann.resolves(DOCS), ann.fetch(ADDRESS, DOCS)) == ([ADDRESS], "wiki\n")


def test_a_router_stays_itself_with_a_new_id_a_new_key_and_other_routes(live, deployed, ann):
    service = {"clusterIP": DIRECT, "ports": [{"port": 8080}]}
    service["selector"] = live.get(INSIDE, "service", "wiki")["spec"]["selector"]
    manifest = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "direct"}, "spec": service}
    live.kubectl("apply", "-n", INSIDE, "-f", "-", input=json.dumps(manifest))
    before, key = _machines(live)["office-0"], _key(live, "office-router")
    live.kubectl("delete", "-n", HOME, "secret", "office-router-key", "--wait=false")
    eventually(lambda: live.get(HOME, "secret", "office-router-key") and _key(live, "office-router") != key)

    _synth(deployed, id="renamed", office={"routes": [DIRECT], "exit_node": True}).apply()
    assert ann.fetch(f"{DIRECT}:8080", seconds=10) == "wiki\n"
    after = _machines(live)["office-0"]
    assert _identity(after) == _identity(before)
    assert set(after["subnet_routes"]) == {f"{DIRECT}/32", "0.0.0.0/0", "::/0"}
    assert [peer["HostName"] for peer in ann.status["Peer"].values() if peer["ExitNodeOption"]] == ["office-0"]


def test_verify_and_status_name_a_route_that_is_no_longer_approved(live, deployed):
    _headscale(live, "nodes", "approve-routes", "-i", _machines(live)["office-0"]["id"], "-r", "0.0.0.0/0,::/0")
    live.kubectl("wait", "-n", HOME, "pod/office-0", "--for=condition=Ready=false", "--timeout=90s")
    for output in (deployed.gatehouse("verify", expect=3), deployed.gatehouse("status", expect=None)):
        assert f"headscale has not approved {DIRECT}/32" in " ".join(output.stdout.split())
    _headscale(live, "nodes", "approve-routes", "-i", _machines(live)["office-0"]["id"], "-r", f"{DIRECT}/32")


def test_a_removed_router_is_no_route(live, deployed, ann):
    eventually(lambda: f"{DIRECT}/32" in _routes(ann))
    _synth(deployed).apply()
    eventually(lambda: list(_routes(ann)) == [f"{ADDRESS}/32"], 15)
    assert live.get(HOME, "secret", "office-0-state") is None
    assert ann.fetch(f"{DIRECT}:8080") is None


def test_the_routers_come_back_by_themselves_after_a_renewal_and_after_their_machines_are_deleted(live, deployed, ann):
    _certify(live, deployed)
    _synth(deployed).apply()
    _headscale(live, "nodes", "delete", "--force", "-i", _machines(live)["inside-router-0"]["id"])
    live.kubectl("delete", "-n", HOME, "pod", "vpn-0", "--wait=false")  # which ends every connection to the relay
    live.wait_for_old_pods(HOME)

    def restarted():
        pods = live.every(HOME, "pods", "-l", "app.kubernetes.io/instance=inside-router")
        return all(
            each["restartCount"] and each["ready"] for pod in pods for each in pod["status"]["containerStatuses"]
        )

    eventually(restarted, 180)
    eventually(lambda: ann.fetch(ADDRESS, WIKI))


def test_explain_names_a_router_that_has_no_pod(live, deployed):
    live.kubectl("scale", "-n", HOME, "statefulset/inside-router", "--replicas=0")
    live.wait_for_old_pods(HOME)
    output = " ".join(deployed.gatehouse("explain", WIKI, expect=3).stdout.split())
    assert f"The first link that fails is the router: the subnet router {HOME}/inside-router has 0 of 0" in output
