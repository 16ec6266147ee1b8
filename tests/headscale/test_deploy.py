"""One tailnet on the embedded cluster, from nothing to destroyed. The tests follow on from each other."""

import base64
import json
import re
import socket
import ssl
import time
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from tests.contract.objects import check_released_objects
from tests.headscale.client import CLIENT, URL, joins, laptop
from tests.headscale.server import IMAGE, KEY, REAL, Api, check_calls, load_image
from tests.support.live import eventually
from tests.support.project import Project

HOME, APPS, EDGE = "tailnet", "tailnet-apps", "tailnet-edge"
TEXT = 'a "quote", a \\, a\nnewline, ${HOME} and \U0001f600'
# A real client comes from outside the node.
WAY_IN = {"service_type": "NodePort", "https_node_port": 443} if CLIENT else {"service_type": "ClusterIP"}
needs_a_client = pytest.mark.skipif(bool(REAL) and not CLIENT, reason="the real server needs a real Tailscale client")
APP = f"""
import json, os
from cdktf import App, TerraformVariable
from constructs_lib import *
from gatehouse.cluster import EmbeddedCluster
from gatehouse.embedded import embedded_cluster

app = App()
stack = ClusterStack(app, "edge", cluster=embedded_cluster())
public = IngressController(stack, "tailnet", namespace="{EDGE}", replicas=1, **{WAY_IN!r})
tls = Secret(stack, "tls", namespace="{HOME}", type="kubernetes.io/tls", files=EmbeddedCluster.find().tls_files)
late = TerraformVariable(stack, "text", type="string").string_value
vpn = Headscale(
    stack, "vpn", namespace="{HOME}", host="vpn.example.test", base_domain="ts.example.test", ingress=public, tls=tls,
    derp=Derp(embedded=True, urls=[]), policy=HeadscalePolicy(tag_owners={{"tag:ci": ["ci@"]}}, acls=[]),
    config={{"derp": {{"server": {{"region_name": {TEXT!r} + late}}}}}}, image="{IMAGE}", timeout=90,
)
HeadscaleController(stack, "users", namespace="{HOME}", server=vpn, namespaces=["{HOME}", "{APPS}"], timeout=90)
vpn.add_user("ci", pre_auth_key=PreAuthKey(secret_name="ci-key", tags=["tag:ci"], reusable=True))
for name, secret in json.loads(os.environ["USERS"]).items():
    if secret:
        vpn.add_user(name, namespace="{APPS}", pre_auth_key=PreAuthKey(secret_name=secret, reusable=name == "bob"))
    else:
        vpn.shut_out(name, namespace="{APPS}")
app.synth()
"""


def _key(live, namespace, name):
    return base64.b64decode(live.get(namespace, "secret", name)["data"]["authkey"]).decode()


def _upgraded(live):
    """A connection through Traefik, after the request that a Tailscale client starts with."""
    trust = ssl.create_default_context(cafile=live.embedded.tls_files["tls.crt"])
    plain = socket.create_connection(("127.0.0.1", live.port(EDGE, "tailnet", 443)), timeout=5)
    connection = trust.wrap_socket(plain, server_hostname="vpn.example.test")
    connection.sendall(
        b"POST /ts2021 HTTP/1.1\r\nHost: vpn.example.test\r\nUpgrade: tailscale-control-protocol\r\n"
        b"Connection: upgrade\r\nX-Tailscale-Handshake: AAAA\r\nContent-Length: 0\r\n\r\n"
    )
    head = connection.recv(4096)
    return connection if head.startswith(b"HTTP/1.1 101") and b"tailscale-control-protocol" in head else None


def _connections(machine):
    """The local ends of a client's open connections to the edge, once it has those for the server and the relay."""
    rows = [line.split() for line in machine.run("cat", "/proc/net/tcp").stdout.splitlines()]
    found = {row[1] for row in rows if row[2].endswith(f":{443:04X}") and row[3] == "01"}
    return found if len(found) >= 2 else None


@pytest.fixture(scope="module")
def deployed(live, tmp_path_factory):
    load_image(live)
    live.kubectl("create", "namespace", HOME)
    live.kubectl("label", "namespace", HOME, "pod-security.kubernetes.io/enforce=restricted")
    project = Project(tmp_path_factory.mktemp("tailnet"))
    project.env = {**live.env, "USERS": json.dumps({"ann@example.test": "ann-key"}), "TF_VAR_text": TEXT}
    project.synth_app(APP)
    project.output = project.cdktf("deploy", "--auto-approve").output
    project.keys = [_key(live, HOME, "ci-key"), _key(live, APPS, "ann-key")]  # at once, with no wait

    def beside_the_server(*arguments, **options):
        return live.kubectl("exec", "-n", HOME, "vpn-0", "--", "headscale", *arguments, **options)

    project.api = Api(f"http://127.0.0.1:{live.port(HOME, 'vpn', 8080)}", beside_the_server)
    project.accepts = partial(joins, live, project.folder) if CLIENT else project.api.accepts
    project.upgraded = eventually(lambda: _upgraded(live))
    with laptop(live, project.folder) if CLIENT else nullcontext() as project.laptop:
        if CLIENT:
            project.laptop.join(URL, project.keys[0])
            eventually(lambda: b"derp-999 connected" in project.laptop.log.read_bytes())
            project.connections = eventually(lambda: _connections(project.laptop))
        project.upgraded_at = time.monotonic()
        yield project
    live.kubectl("delete", "namespace", HOME, APPS, EDGE, "--wait=false")


def _with_users(project, users, expect=0):
    project.env["USERS"] = json.dumps(users)
    project.synth_app(APP)
    return project.apply(expect=expect).output


def _file(live, path):
    return live.exec(HOME, "vpn-0", "python3", "-c", f"print(open({path!r}, encoding='utf-8').read(), end='')")


def test_one_deploy_from_nothing_puts_working_keys_into_secrets_and_nowhere_else(live, deployed):
    assert deployed.accepts(deployed.keys[0])
    assert deployed.api.holds_only(*deployed.keys)
    assert sorted(deployed.api.users()) == ["ann@example.test", "ci"]
    assert deployed.api.live()[deployed.keys[0][:-64]]["aclTags"] == ["tag:ci"]
    deployed.assert_no_changes()

    written = [path.read_text() for path in deployed.folder.glob("*.tfstate*")]
    logs = [live.kubectl("logs", "-n", HOME, pod).stdout for pod in ("users-0", "vpn-0")]
    public = live.kubectl("get", "-A", "-o", "json", "events,headscaleusers,configmaps").stdout
    assert written
    assert "made a new API key" in logs[0]
    assert not KEY.search("".join([deployed.output, public, *written, *logs]))


def test_verify_passes_and_status_says_when_each_key_expires(live, deployed):
    components = json.loads(deployed.gatehouse("status", "--format", "json").stdout)["components"]
    keys = [each["at"] for row in components for each in row["expires"] if each["what"] == "pre-auth key"]
    assert [round((datetime.fromisoformat(at) - datetime.now(UTC)) / timedelta(days=1)) for at in keys] == [90, 90]
    assert {row["state"] for row in components} == {"ok"}
    assert not KEY.search(deployed.gatehouse("verify", "--strict").output)


def test_its_objects_are_strict_and_restricted_and_its_text_is_exact(live, deployed):
    assert check_released_objects(live, HOME) == 3
    config = json.loads(live.get(HOME, "configmap", "vpn")["data"]["config.json"])
    assert config["derp"]["server"]["region_name"] == TEXT * 2


def test_the_controller_can_enter_no_pod_but_the_servers(live, deployed):
    def may_enter(pod):
        who = f"--as=system:serviceaccount:{HOME}:headscale-controller"
        return live.kubectl("auth", "can-i", "create", pod, "--subresource=exec", "-n", HOME, who, expect=None).stdout

    assert [may_enter("pod/vpn-0"), may_enter("pod/other")] == ["yes\n", "no\n"]


@needs_a_client
def test_a_key_for_one_use_is_replaced_when_it_is_used(live, deployed):
    assert [deployed.accepts(deployed.keys[1]) for _ in range(2)] == [True, False]
    live.kubectl("annotate", "-n", APPS, "secret/ann-key", "look=now")  # or the controller looks in 30 s
    eventually(lambda: _key(live, APPS, "ann-key") != deployed.keys[1])
    eventually(lambda: deployed.api.holds_only(deployed.keys[0], _key(live, APPS, "ann-key")))


def _stun(live):
    """The address that the relay sees. The double takes any request, and the real server only a client's."""
    request = b"\x00\x01\x00\x00\x21\x12\xa4\x42" + b"transaction!"
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(5)
        client.sendto(request, ("127.0.0.1", live.port(EDGE, "tailnet", 3478)))
        answer = client.recv(100)
    return socket.inet_ntoa(bytes(a ^ b for a, b in zip(answer[-4:], request[4:8], strict=True)))


@needs_a_client
def test_stun_is_answered_at_the_edge_but_with_the_proxys_address(live, deployed):
    if CLIENT:
        report = json.loads(deployed.laptop.tailscale("netcheck", "--format=json").stdout)
        seen = report["GlobalV4"].partition(":")[0]
    else:
        seen = _stun(live)
    assert seen == live.get(EDGE, "pod", live.newest_pod(EDGE))["status"]["podIP"]


def test_a_key_that_cannot_be_made_fails_the_deploy_and_a_removed_one_is_dead_when_it_returns(live, deployed):
    live.kubectl("create", "secret", "generic", "-n", APPS, "taken", "--from-literal=a=b")
    output = _with_users(deployed, {"bob": "taken"}, expect=1)
    assert deployed.api.holds_only(deployed.keys[0])
    assert live.get(APPS, "secret", "ann-key") is None
    assert "ann@example.test" in deployed.api.users()

    (pod,) = set(re.findall(r"pod\s+(until-\S+)\s+failed", output))
    assert "SecretNotOwned: Secret taken is not this resource's" in live.kubectl("logs", "-n", APPS, pod).stdout
    assert live.get(APPS, "secret", "taken")["data"] == {"a": "Yg=="}


def test_a_second_try_makes_the_key_and_shuts_out_someone_who_is_no_longer_declared(live, deployed):
    deployed.api.add_node("ann@example.test")
    deployed.api.add_key("ann@example.test")
    machines = deployed.api.nodes()
    _with_users(deployed, {"bob": "bob-key", "ann@example.test": None})
    assert "ann@example.test" not in deployed.api.logged_in()
    assert deployed.api.nodes() == machines
    assert deployed.api.holds_only(deployed.keys[0], _key(live, APPS, "bob-key"))
    assert deployed.accepts(_key(live, APPS, "bob-key"))


@needs_a_client
def test_the_upgraded_connection_outlasts_traefiks_read_timeout_of_a_minute(deployed):
    time.sleep(max(0, deployed.upgraded_at + 65 - time.monotonic()))
    if CLIENT:  # the real server ends a connection that has no Noise handshake
        if b"due to link change" in deployed.laptop.log.read_bytes():  # the client has replaced one by itself
            deployed.connections = eventually(lambda: _connections(deployed.laptop))
            time.sleep(65)
        assert len(deployed.connections & _connections(deployed.laptop)) >= 2
    else:
        deployed.upgraded.sendall(b"still there")
        assert deployed.upgraded.recv(100) == b"still there"


def test_with_both_pods_killed_and_its_api_key_lost_it_carries_on(live, deployed):
    doomed = ["pod/users-0", "pod/vpn-0", "secret/headscale-controller-api-key", "secret/ci-key"]
    # kubectl's own wait can miss a deletion when the name comes back at once, and then never ends.
    live.kubectl("delete", "-n", HOME, "--wait=false", *doomed)
    live.wait_for_old_pods(HOME)
    eventually(lambda: live.get(HOME, "secret", "ci-key"))
    eventually(lambda: deployed.api.holds_only(_key(live, HOME, "ci-key"), _key(live, APPS, "bob-key")))
    eventually(lambda: len(deployed.api.live("apikey")) == 1)


def test_a_restore_brings_back_what_a_backup_had_and_the_controller_carries_on(live, deployed, tmp_path):
    deployed.gatehouse("backup", copy := tmp_path / "vpn.tar.gz")
    deployed.api.post("user", name="later")
    assert "Nothing was changed" in deployed.gatehouse("restore", copy, expect=3).output
    assert "later" in deployed.api.users()
    assert "gatehouse restore --copy before-restore-" in deployed.gatehouse("restore", copy, "--yes").output
    assert sorted(eventually(deployed.api.users)) == ["ann@example.test", "bob", "ci"]
    assert deployed.api.holds_only(_key(live, HOME, "ci-key"), _key(live, APPS, "bob-key"))


@pytest.mark.skipif(REAL is not None, reason="only the double records its calls")
def test_every_call_kept_to_the_openapi_document(live, deployed, public_headscale):
    check_calls(public_headscale, _file(live, "/var/lib/headscale/calls.jsonl").splitlines())


def test_verify_names_a_user_whose_key_the_controller_cannot_keep(live, deployed):
    theirs = {"metadata": {"annotations": None, "labels": None}, "data": {"authkey": None}}
    live.kubectl("patch", "-n", APPS, "secret/bob-key", "--type=merge", "-p", json.dumps(theirs))
    eventually(lambda: not live.get(APPS, "headscaleuser", "bob")["status"]["ready"])
    (ann,) = (each["metadata"]["name"] for each in live.every(APPS, "headscaleusers") if "shutOut" in each["spec"])
    live.kubectl("patch", "-n", APPS, "headscaleuser", ann, "--type=merge", "-p", '{"spec": {"shutOut": null}}')
    output = " ".join(deployed.gatehouse("verify", expect=3).stdout.split())
    assert f"The headscale user {APPS}/{ann} is not shut out" in output
    assert f"The headscale user {APPS}/bob is not ready: SecretNotOwned: Secret bob-key is not this" in output
    assert "its key is not in the Secret bob-key" in output


def test_destroy_ends_and_keeps_the_data_the_crd_and_other_peoples_resources(live, deployed):
    theirs = {"apiVersion": "headscale.dodo.cloud/v1", "kind": "HeadscaleUser", "metadata": {"name": "theirs"}}
    live.kubectl("create", "-n", APPS, "-f", "-", input=json.dumps(theirs))
    deployed.destroy()
    assert [item["metadata"]["name"] for item in live.every(APPS, "headscaleusers")] == ["theirs"]
    assert live.get(HOME, "secret", "ci-key") is None
    assert "deletionTimestamp" not in live.get(HOME, "pvc", "headscale-data")["metadata"]
