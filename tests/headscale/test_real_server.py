"""The real server and two real clients, which have only its relay between them. The tests follow on from each other."""

import base64
import json
import subprocess
import sys
import time

import pytest

from constructs_lib.headscale.reloader.report import CONTAINER
from gatehouse.cluster import NODE_IP
from tests.support.laptop import Laptop
from tests.support.live import Load, eventually
from tests.support.programs import needs
from tests.support.project import Project

pytestmark = needs("headscale", "tailscale", "tailscaled")

HOME = "relay"
ALWAYS, LATER = 8001, 8002
APP = f"""
import json, os
from cdktf import App
from constructs_lib import *
from gatehouse.cluster import EmbeddedCluster
from gatehouse.embedded import embedded_cluster

app = App()
stack = ClusterStack(app, "edge", cluster=embedded_cluster())
here, settings = {{"namespace": "{HOME}"}}, json.loads(os.environ["SETTINGS"])
zone = Zone("example.test", nameservers=["ns.example.net."])
zone.add("www", "A", "192.0.2.80")
dns = CoreDns(stack, "dns", **here, zones=[zone], replicas=1)
public = IngressController(stack, "relay", **here, addresses=["{NODE_IP}"], dns=dns, replicas=1, https_node_port=443)
public.expose(dns.service, port=53, node_port=53)
tls = Secret(stack, "tls", **here, type="kubernetes.io/tls", files=EmbeddedCluster.find().tls_files)
vpn = Headscale(
    stack, "vpn", **here, host="vpn.example.test", base_domain="ts.example.test", ingress=public, tls=tls,
    derp=Derp(embedded=True, urls=[]), policy=HeadscalePolicy(**settings.pop("policy")), timeout=120,
    split_dns={{"example.test": dns}}, **settings,
)
vpn.add_user("ann", pre_auth_key=PreAuthKey(secret_name="key", reusable=True))
app.synth()
"""


def _allowing(*ports):
    return {"acls": [{"action": "accept", "src": ["ann@"], "dst": [f"ann@:{port}" for port in ports]}]}


class Tailnet:
    def __init__(self, live, folder):
        self.live, self.project = live, Project(folder)
        self.project.write_app(APP)

    def deploy(self, expect=0, **settings):
        self.project.env = {**self.live.env, "SETTINGS": json.dumps(settings)}
        return self.project.cdktf("deploy", "--auto-approve", expect=expect).output

    def reaches(self, port, seconds=3):
        return self.client.fetch(f"{self.address}:{port}", seconds=seconds) is not None

    @property
    def server(self):
        """This changes when the server restarts."""
        statuses = self.live.get(HOME, "pod", "vpn-0")["status"]["containerStatuses"]
        return next(each["containerID"] for each in statuses if each["name"] == "headscale")

    def kill_the_server(self):
        """Returns the seconds until traffic flows again."""
        start, old = time.monotonic(), self.live.get(HOME, "pod", "vpn-0")["metadata"]["uid"]
        self.live.kubectl("delete", "-n", HOME, "pod/vpn-0", "--wait=false")
        eventually(lambda: (pod := self.live.get(HOME, "pod", "vpn-0")) and pod["metadata"]["uid"] != old)
        eventually(lambda: self.reaches(ALWAYS, seconds=1) and self.client.status["Self"]["Online"])
        return time.monotonic() - start


@pytest.fixture(scope="module")
def tailnet(live, tmp_path_factory):
    live.kubectl("create", "namespace", HOME)
    live.kubectl("label", "namespace", HOME, "pod-security.kubernetes.io/enforce=restricted")
    tailnet, folder = Tailnet(live, tmp_path_factory.mktemp("relay")), tmp_path_factory.mktemp("machines")
    tailnet.deploy(policy=_allowing(ALWAYS))
    key = base64.b64decode(live.get(HOME, "secret", "key")["data"]["authkey"]).decode()
    with (
        Laptop(live.embedded, folder / "client", "198.51.100.31") as client,
        Laptop(live.embedded, folder / "host", "198.51.100.32") as host,
    ):
        for machine in (client, host):
            eventually(lambda machine=machine: machine.resolves("vpn.example.test"))
            machine.join("https://vpn.example.test", key)
        tailnet.client, tailnet.address = client, host.status["TailscaleIPs"][0]
        serve = [sys.executable, "-m", "http.server", "--directory", folder / "host/etc", "--bind", tailnet.address]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        pages = [host._outside.call(subprocess.Popen, [*serve, str(port)], **quiet) for port in (ALWAYS, LATER)]
        try:
            eventually(lambda: tailnet.reaches(ALWAYS))
            yield tailnet
        finally:
            for page in pages:
                page.kill()
                page.wait()
    tailnet.project.destroy()
    live.kubectl("delete", "namespace", HOME, "--wait=false")


def test_a_new_policy_and_record_are_in_force_when_deploy_returns_and_no_relayed_request_is_lost(tailnet):
    server = tailnet.server
    assert not tailnet.reaches(LATER)
    with Load(lambda: tailnet.reaches(ALWAYS), pause=0.1) as requests:
        tailnet.deploy(policy=_allowing(ALWAYS, LATER), extra_records={"Wiki.example.test": tailnet.address})
        assert tailnet.client.resolves("wiki.example.test") == [tailnet.address]
        assert tailnet.reaches(LATER)
        tailnet.deploy(policy=_allowing(ALWAYS))
        assert not tailnet.reaches(LATER)
    assert (requests.lost, tailnet.server) == (0, server)
    assert [peer["CurAddr"] for peer in tailnet.client.status["Peer"].values()] == [""]  # no direct path
    tailnet.project.gatehouse("verify")


def test_a_refused_policy_fails_the_deploy_and_the_old_one_stays(live, tailnet):
    server, attributes = tailnet.server, [{"target": ["nobody@"], "attr": ["drive:share"]}]
    with Load(lambda: tailnet.reaches(ALWAYS), pause=0.1) as requests:
        output = tailnet.deploy(policy={**_allowing(LATER), "node_attrs": attributes}, expect=1)
    assert "vpn-policy-not-in-force-see-log" in output
    log = live.kubectl("logs", "-n", HOME, "vpn-policy-not-in-force-see-log").stdout
    assert "headscale refuses the policy" in log
    assert "nobody@" in log
    assert (requests.lost, tailnet.server, tailnet.reaches(LATER)) == (0, server, False)
    assert live.kubectl("logs", "-n", HOME, "vpn-0", "-c", CONTAINER).stdout.endswith(": in force\n")


def test_a_machine_whose_split_dns_covers_the_login_host_is_back_soon_after_the_server_is_killed(tailnet):
    assert tailnet.client.resolves("www.example.test") == []  # the zone's resolver is out of reach
    assert tailnet.client.resolves("vpn.example.test") == [NODE_IP]
    seconds = tailnet.kill_the_server()
    print(f"back after {seconds:.1f} s")
    assert seconds < 30
    assert not tailnet.reaches(LATER)


def test_the_probes_leave_the_servers_log_alone(live, tailnet):
    time.sleep(3)
    assert "/health" not in live.kubectl("logs", "-n", HOME, "vpn-0", "-c", "headscale").stdout
