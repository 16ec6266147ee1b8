"""People come and go on a tailnet with the real programs. The tests follow on from each other."""

import base64
import json
import re
import subprocess
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from tests.headscale.client import HOST, URL, joins, laptop
from tests.headscale.server import IMAGE, KEY, Api, load_image
from tests.support.live import eventually
from tests.support.programs import needs
from tests.support.project import Project

pytestmark = needs("headscale", "tailscale", "tailscaled")

HOME, EDGE, CY = "people", "people-edge", "cy@example.test"
# headscale has an OIDC provider for tests, which logs these in without asking, one after the other.
LOGINS = [{"Subject": "cy", "Email": CY, "EmailVerified": True, "PreferredUsername": name} for name in ("cy", "cyril")]
PROVIDER = {
    "CLIENT_ID": "vpn",
    "CLIENT_SECRET": "secret",
    "ADDR": "127.0.0.1",
    "PORT": "9998",
    "USERS": json.dumps(LOGINS),
}
APP = f"""
import os
from cdktf import App
from constructs_lib import *
from gatehouse.cluster import EmbeddedCluster
from gatehouse.embedded import embedded_cluster

app = App()
stack = ClusterStack(app, "edge", cluster=embedded_cluster())
public = IngressController(stack, "people", namespace="{EDGE}", replicas=1,
                           service_type="NodePort", https_node_port=443)
tls = Secret(stack, "tls", namespace="{HOME}", type="kubernetes.io/tls", files=EmbeddedCluster.find().tls_files)
provider = {{
    "name": "provider", "image": "{IMAGE}", "args": ["mockoidc"], "restartPolicy": "Always",
    "env": [{{"name": "MOCKOIDC_" + k, "value": v}} for k, v in {PROVIDER!r}.items()],
}}
vpn = Headscale(
    stack, "vpn", namespace="{HOME}", host="{HOST}", base_domain="ts.example.test", ingress=public, tls=tls,
    derp=Derp(embedded=True, urls=[]), image="{IMAGE}", pod_spec={{"initContainers": [provider]}},
    oidc=Oidc(issuer="http://127.0.0.1:9998/oidc", client_id="vpn", client_secret=SecretRef("oidc", "secret"),
              allowed_domains=["example.test"]),
    policy=HeadscalePolicy(tag_owners={{"tag:web": []}},
                           grants=[{{"src": ["autogroup:member"], "dst": ["tag:web"], "ip": ["tcp:8080"]}}]),
)
vpn.add_user("ops", pre_auth_key=PreAuthKey(secret_name="web-key", tags=["tag:web"], reusable=True))
exec(os.environ["PEOPLE"])
app.synth()
"""
BOB = f"""
key = PreAuthKey(secret_name="bob-key", reusable=True)
HeadscaleUser(stack, "bob", namespace="{HOME}", controller=vpn.controller, pre_auth_key=key, timeout={{}})
"""
ANN = 'vpn.add_user("ann", pre_auth_key=PreAuthKey(secret_name="ann-key", reusable=True, {}))'
SHUT_OUT = 'vpn.shut_out("ann"); vpn.shut_out("cy"); vpn.shut_out("dee", must_exist=False)'


class _Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(b"private")


class Tailnet:
    def __init__(self, live, folder, cleanup):
        self.live, self.folder, self._cleanup = live, folder, cleanup
        self.project = Project(folder)
        self.project.env = dict(live.env)
        self.declare(BOB.format(300) + ANN.format(""))
        self.project.apply()
        self.api = Api(
            f"http://127.0.0.1:{live.port(HOME, 'vpn', 8080)}",
            lambda *words: live.kubectl("exec", "-n", HOME, "vpn-0", "-c", "headscale", "--", "headscale", *words),
        )
        self.web = self.joined(self.key("web"))
        server = self.web._outside.call(HTTPServer, ("", 8080), _Page)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cleanup.callback(server.shutdown)
        self._address = f"{self.web.status['TailscaleIPs'][0]}:8080"
        self.ann, self.bob, self.cy = self.joined(self.key("ann")), self.joined(self.key("bob")), self.joined(None)

    def declare(self, people):
        self.project.env["PEOPLE"] = people
        self.project.synth_app(APP)

    def key(self, name):
        return base64.b64decode(self.live.get(HOME, "secret", f"{name}-key")["data"]["authkey"]).decode()

    def joined(self, key):
        machine = self._cleanup.enter_context(laptop(self.live, self.folder))
        machine.join(URL, key) if key else self.log_in(machine)
        return machine

    def log_in(self, machine):
        """Through the OIDC provider, as a browser would."""
        flags = [f"--login-server={URL}", "--netfilter-mode=off", "--force-reauth", "--reset", "--timeout=5s"]
        machine.tailscale("up", *flags, expect=None)
        page = eventually(lambda: machine.status["AuthURL"]).replace(URL, self.api.url)
        command = [
            "kubectl",
            "--kubeconfig",
            self.live.embedded.kubeconfig,
            "port-forward",
            "-n",
            HOME,
            "vpn-0",
            ":9998",
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as forward, ExitStack() as stack:
            stack.callback(forward.terminate)
            provider, cookies = re.search(r"127.0.0.1:\d+", forward.stdout.readline())[0], []
            browser = stack.enter_context(httpx.Client(trust_env=False))
            while (answer := browser.get(page, headers={"Cookie": "; ".join(cookies)})).is_redirect:
                cookies += [each.partition(";")[0] for each in answer.headers.get_list("Set-Cookie")]
                page = answer.headers["Location"].replace("127.0.0.1:9998", provider).replace(URL, self.api.url)
            cookie = next(c for c in answer.raise_for_status().headers.get_list("Set-Cookie") if "confirm" in c)
            field = cookie.partition(";")[0]
            action = re.search(r"/register/confirm/[-\w]+", answer.text)[0]
            browser.post(
                self.api.url + action, data=dict([field.split("=", 1)]), headers={"Cookie": field}
            ).raise_for_status()

    def reaches(self, machine):
        return machine.fetch(self._address) == "private"

    def is_refused(self, machine):
        """The client stops by itself. The private host must not rely on that."""
        peers = (self.web.status["Peer"] or {}).values()
        return not self.reaches(machine) and all(p.get("Expired") for p in peers if p["HostName"] == machine.name)


@pytest.fixture(scope="module")
def tailnet(live, tmp_path_factory):
    load_image(live)
    live.kubectl("create", "namespace", HOME)
    live.kubectl("create", "secret", "generic", "-n", HOME, "oidc", "--from-literal=secret=secret")
    with ExitStack() as cleanup:
        cleanup.callback(live.kubectl, "delete", "namespace", HOME, EDGE, "--wait=false")
        cleanup.callback(live.kubectl, "delete", "service", "-n", EDGE, "people", expect=None)  # frees its node ports
        yield Tailnet(live, tmp_path_factory.mktemp("people"), cleanup)


def test_a_rotated_key_works_and_the_old_one_does_not(live, tailnet):
    old = tailnet.key("ann")
    tailnet.declare("from datetime import timedelta" + BOB.format(300) + ANN.format("expires_after=timedelta(days=30)"))
    tailnet.project.apply()
    assert [joins(live, tailnet.folder, key) for key in (old, tailnet.key("ann"))] == [False, True]
    eventually(lambda: tailnet.reaches(tailnet.ann))


def test_whoever_is_shut_out_has_lost_access_and_every_key_when_the_deploy_is_green(live, tailnet):
    eventually(lambda: all(map(tailnet.reaches, (tailnet.ann, tailnet.bob, tailnet.cy))))
    keys = [tailnet.key("ann"), tailnet.api.add_key("ann", reusable=True), tailnet.api.add_key("cy", reusable=True)]
    before = tailnet.api.users(), tailnet.api.nodes()
    tailnet.declare(BOB.format(30) + SHUT_OUT)  # the last test waits that long for a failure
    review = " ".join(tailnet.project.gatehouse("review").stdout.split())
    assert "headscale user cy, headscale user dee: is shut out" in review
    assert "a machine can reach tag:web on TCP port 8080" in review
    tailnet.project.apply()
    assert [tailnet.is_refused(machine) for machine in (tailnet.ann, tailnet.cy)] == [True, True]
    assert tailnet.reaches(tailnet.bob)
    assert not any(joins(live, tailnet.folder, key) for key in keys)
    assert (tailnet.api.users(), tailnet.api.nodes()) == before
    assert not KEY.search(tailnet.project.gatehouse("verify").output)


def test_logging_in_again_lasts_seconds_also_under_another_name(tailnet):
    tailnet.log_in(tailnet.cy)
    start = time.monotonic()
    assert "cyril" in tailnet.api.users()
    eventually(lambda: "cyril" not in tailnet.api.logged_in(), seconds=10)
    print(f"logged out after {time.monotonic() - start:.1f} s")
    eventually(lambda: tailnet.is_refused(tailnet.cy), seconds=10)


def test_a_removal_fails_until_the_key_is_dead_however_often_it_is_tried(live, tailnet):
    key = tailnet.key("bob")
    live.kubectl("scale", "-n", HOME, "statefulset/vpn-controller", "--replicas=0")
    eventually(lambda: not live.get(HOME, "pod", "vpn-controller-0"))
    tailnet.declare(SHUT_OUT)
    assert "they can still reach tag:web on TCP port 8080" in " ".join(
        tailnet.project.gatehouse("review").stdout.split()
    )
    for _ in range(2):
        assert "until-gone-bob" in tailnet.project.apply(expect=1).output
    assert key[:-64] in tailnet.api.live()
    live.kubectl("scale", "-n", HOME, "statefulset/vpn-controller", "--replicas=1")
    tailnet.project.apply()
    assert not joins(live, tailnet.folder, key)
    assert tailnet.reaches(tailnet.bob)
