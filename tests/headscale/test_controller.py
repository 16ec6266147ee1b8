"""The controller's program, with the permissions that its construct gives it, against a real API server."""

import base64
import copy
import itertools
import json
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from constructs_lib import Derp, Headscale, HeadscaleController, SecretRef
from constructs_lib.contract import WAIT_ACCOUNT
from constructs_lib.headscale.resource import DEFINITION
from gatehouse.cluster import EmbeddedCluster, api
from tests.headscale.server import KEY, REAL, Api, LocalServer, check_calls
from tests.support.live import eventually
from tests.support.project import Project, released, run

pytestmark = pytest.mark.cluster

HOME, APPS, OTHER = "vpn", "apps", "other"
API_KEY, LEDGER = "headscale-controller-api-key", "headscale-controller-ledger"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def _users(namespace):
    return f"/apis/headscale.dodo.cloud/v1/namespaces/{namespace}/headscaleusers"


def _secrets(namespace):
    return f"/api/v1/namespaces/{namespace}/secrets"


class Site:
    """A control plane with the controller's objects, but for its pod."""

    def __init__(self, folder, embedded, kube):
        def build(stack):
            Headscale(
                stack, "vpn", namespace=HOME, host="a.test", base_domain="b.test", derp=Derp(embedded=True, urls=[])
            )
            access = {"server": "http://server.test", "api_key": SecretRef("first", "key")}
            HeadscaleController(stack, "users", namespace=HOME, namespaces=[HOME, APPS], **access)

        stack = Project(folder).synth_stack(build)
        self.kube, self.kubeconfig = kube, embedded.kubeconfig
        self.server_config = released(stack, "release_vpn_vpn")["ConfigMap/vpn"]["data"]["config.json"]
        objects = released(stack, "release_vpn_users")
        self.arguments = objects.pop("StatefulSet/users")["spec"]["template"]["spec"]["containers"][0]["args"]
        namespaces = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": n}} for n in (HOME, APPS, OTHER)]
        self.kubectl(
            "create", "-f", "-", input="\n".join(map(json.dumps, [DEFINITION, *namespaces, *objects.values()]))
        )
        eventually(lambda: kube.get(_users(HOME)).is_success)

        (folder / "reconciler").mkdir()
        for name, text in objects["ConfigMap/vpn/headscale-controller"]["data"].items():
            (folder / "reconciler" / name).write_text(text)
        (folder / "token").write_text(
            self.kubectl("create", "token", "-n", HOME, "headscale-controller").stdout.strip()
        )
        authority = YAML().load(embedded.kubeconfig)["clusters"][0]["cluster"]["certificate-authority-data"]
        (folder / "ca.crt").write_bytes(base64.b64decode(authority))
        (folder / "waiter").mkdir()
        (folder / "waiter/ca.crt").write_bytes(base64.b64decode(authority))
        (folder / "waiter/token").write_text(self.kubectl("create", "token", "-n", APPS, WAIT_ACCOUNT).stdout.strip())
        address = {"KUBERNETES_SERVICE_HOST": kube.base_url.host, "KUBERNETES_SERVICE_PORT": str(kube.base_url.port)}
        self.env = {"PROGRAM": str(folder), "ACCOUNT": str(folder), **address}

    def kubectl(self, *arguments, **options):
        return run("kubectl", "--kubeconfig", self.kubeconfig, *arguments, **options)


class Tailnet:
    def __init__(self, site, server):
        self.site, self.kube, self.server = site, site.kube, server
        self.api = Api(server.url, server.command)
        self.days_later = 0
        self.log = server.folder / "controller.log"
        (server.folder / "first-key").write_text(self.api.key + "\n")

    def _start(self, arguments=(), **env):
        here = [f"--server={self.server.url}", f"--first-key-file={self.server.folder}/first-key"]
        command = [sys.executable, "-IS", Path(__file__).with_name("run_controller.py"), *self.site.arguments, *here]
        with self.log.open("a") as log:
            env = {**self.site.env, "DAYS_LATER": str(self.days_later), **env}
            return subprocess.Popen([*command, *arguments], env=env, stdout=log, stderr=log)

    def round(self, *arguments, kill_after=0):
        """Returns whether it was killed."""
        status = self._start(arguments, ONCE="1", KILL_AFTER=str(kill_after)).wait(60)
        assert status in (0, -signal.SIGKILL)
        return bool(status)

    @contextmanager
    def running(self, **env):
        process = self._start(**env)
        try:
            yield
        finally:
            process.terminate()
            process.wait()

    def waits(self, *arguments, expect=None):
        """Runs a hook's program once, with the hook's permissions."""
        start = (
            "import pathlib, reconciler.kube as k, reconciler.wait as w; k.ACCOUNT = pathlib.Path('waiter'); w.main()"
        )
        command = [sys.executable, "-S", "-c", start, f"--home={HOME}", "--seconds=0", APPS, *arguments]
        return run(*command, cwd=self.site.env["PROGRAM"], env=self.site.env, expect=expect)

    def declare(self, name, namespace=APPS, spec=None, **key):
        spec = {"name": name, "preAuthKey": {"enabled": True, "secretName": f"{name}-key", **key}, **(spec or {})}
        item = {
            "apiVersion": "headscale.dodo.cloud/v1",
            "kind": "HeadscaleUser",
            "metadata": {"name": name},
            "spec": spec,
        }
        headers = {"Content-Type": "application/apply-patch+yaml"}
        self.kube.patch(f"{_users(namespace)}/{name}?fieldManager=test", json=item, headers=headers).raise_for_status()

    def remove(self, name):
        self.kube.delete(f"{_users(APPS)}/{name}").raise_for_status()

    def status(self, name, namespace=APPS):
        return self.kube.get(f"{_users(namespace)}/{name}").json().get("status", {})

    def reason(self, name, namespace=APPS):
        return self.status(name, namespace).get("conditions", [{}])[0].get("reason")

    def secret(self, name, namespace=APPS, key="authkey"):
        found = self.kube.get(f"{_secrets(namespace)}/{name}")
        return base64.b64decode(found.json()["data"][key]).decode() if found.is_success else None

    def put_secret(self, name, value, namespace=APPS):
        self.kube.post(
            _secrets(namespace), json={"metadata": {"name": name}, "stringData": {"authkey": value}}
        ).raise_for_status()

    def api_key(self):
        return self.secret(API_KEY, HOME, "apikey")

    def assert_settled(self, *names):
        """Each user exists once and is ready, and no key is live but those in Secrets."""
        assert all(self.api.users().count(name) == 1 and self.status(name)["ready"] for name in names)
        assert self.api.holds_only(*(self.secret(f"{name}-key") for name in names))
        assert self.api.holds_only(self.api_key(), kind="apikey")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Its own, as a test swaps the CRD."""
    embedded = EmbeddedCluster(tmp_path_factory.mktemp("control-plane"))
    try:
        embedded.up(node=False)
        with api.connect(embedded.kubeconfig) as kube:
            yield Site(tmp_path_factory.mktemp("controller"), embedded, kube)
    finally:
        embedded.down()


@pytest.fixture(scope="module")
def calls():
    """What the double recorded in all the tests so far."""
    return []


@pytest.fixture
def tailnet(site, calls):
    """Afterwards, it checks that no key got out."""
    with tempfile.TemporaryDirectory() as folder:  # short enough for a socket
        server = LocalServer(Path(folder), site.server_config)
        try:
            yield (tailnet := Tailnet(site, server))
        finally:
            server.stop()
            public = [site.kube.get(path).text for path in ("/api/v1/events", "/api/v1/configmaps", _users(APPS))]
            site.kube.delete(f"/api/v1/namespaces/{HOME}/configmaps/{LEDGER}")
            for namespace in (HOME, APPS, OTHER):
                site.kube.delete(_users(namespace))
                site.kube.delete(_secrets(namespace))
        print(log := tailnet.log.read_text())
        assert "Traceback" not in log
        assert not KEY.search("".join([log, *public]))
        if not REAL:
            calls += (server.folder / "calls.jsonl").read_text().splitlines()


@contextmanager
def _listener(redirect_to=None):
    """Yields its address, and the Authorization headers that reach it."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers.get("Authorization"))
            self.send_response_only(307 if redirect_to else 500)
            self.send_header("Location", f"{redirect_to}{self.path}")
            self.end_headers()
            self.wfile.write(json.dumps({"message": f"no use for {seen[-1]}"}).encode())

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", seen
        server.shutdown()


@contextmanager
def _with_the_origins_crd(site):
    def replace(definition, has_conditions):
        path = f"{CRDS}/headscaleusers.headscale.dodo.cloud"
        site.kube.put(path, json={**site.kube.get(path).json(), "spec": definition["spec"]}).raise_for_status()
        probe = {"apiVersion": "headscale.dodo.cloud/v1", "kind": "HeadscaleUser", "metadata": {"name": "probe"}}
        probe["spec"] = {"deletionPolicy": "Retain"}
        eventually(
            lambda: bool(site.kube.post(f"{_users(APPS)}?dryRun=All", json=probe).json()["spec"]) == has_conditions
        )

    def only(schema, *fields):
        schema["properties"] = {field: schema["properties"][field] for field in fields}

    origin = copy.deepcopy(DEFINITION)
    root = origin["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    only(root["spec"], "headscaleAddress", "name", "preAuthKey")
    only(root["spec"]["properties"]["preAuthKey"], "enabled", "secretName")
    only(root["status"], "ready")
    replace(origin, False)
    try:
        yield
    finally:
        replace(DEFINITION, True)


def test_a_resource_for_the_origins_crd_reconciles_unchanged_under_either_crd(site, tailnet):
    def reconcile(name, address):
        tailnet.declare(name, spec={"headscaleAddress": address})
        tailnet.round()
        assert tailnet.api.live()[tailnet.secret(f"{name}-key")[:-64]]["reusable"]
        assert tailnet.api.accepts(tailnet.secret(f"{name}-key"))

    with _listener() as (address, seen):
        with _with_the_origins_crd(site):
            reconcile("before", address)
            assert tailnet.status("before") == {"ready": True}
        reconcile("after", address)
    tailnet.assert_settled("before", "after")
    assert seen == []  # whatever headscaleAddress says


def test_a_key_has_its_settings_and_is_replaced_when_one_changes(tailnet):
    settings, keys = {}, set()
    for change in (
        {},
        {"reusable": False},
        {"ephemeral": True},
        {"tags": ["tag:b", "tag:a"]},
        {"lifetimeSeconds": 3600},
    ):
        tailnet.declare("ci", **(settings := settings | change))
        tailnet.round()
        tailnet.assert_settled("ci")
        keys.add(tailnet.secret("ci-key"))
    tailnet.round()
    assert len(keys) == 5
    assert tailnet.secret("ci-key") in keys
    (key,) = tailnet.api.live().values()
    assert (key["reusable"], key["ephemeral"], key["aclTags"]) == (False, True, ["tag:a", "tag:b"])
    assert timedelta(minutes=55) < datetime.fromisoformat(key["expiration"]) - datetime.now(UTC) <= timedelta(hours=1)
    assert tailnet.status("ci")["keyExpiresAt"] == key["expiration"]


def test_both_kinds_of_key_are_renewed_in_the_last_third_of_their_life(tailnet):
    tailnet.declare("ci")
    seen = []
    for tailnet.days_later in (0, 59, 61):
        tailnet.round()
        tailnet.assert_settled("ci")
        seen.append({tailnet.secret("ci-key"), tailnet.api_key()})
        (tailnet.server.folder / "first-key").write_text("only needed once")
    assert seen[0] == seen[1]
    assert not seen[1] & seen[2]


@pytest.mark.skipif(REAL is not None, reason="only a Tailscale client can use a key of the real server")
def test_a_key_for_one_use_is_replaced_when_it_is_used(tailnet):
    tailnet.declare("ci", reusable=False)
    tailnet.round()
    assert [tailnet.api.accepts(tailnet.secret("ci-key")) for _ in range(2)] == [True, False]
    tailnet.round()
    tailnet.assert_settled("ci")
    assert tailnet.api.accepts(tailnet.secret("ci-key"))


def test_an_expired_key_is_deleted_after_a_day_unless_a_machine_joined_with_it(tailnet):
    for change in ({}, {"ephemeral": True}, {"tags": ["tag:a"]}):
        tailnet.declare("ci", **change)
        tailnet.round()
        assert change or tailnet.api.accepts(tailnet.secret("ci-key"))
    assert tailnet.api.keys() == 3
    tailnet.days_later = 2
    tailnet.round()
    assert tailnet.api.keys() == 1 + len(tailnet.api.nodes())


def test_undoing_a_first_install_deletes_no_user_who_was_there_before(tailnet):
    delete = {"deletionPolicy": "Delete"}
    for name in ("older", "edited", "never-ready"):
        tailnet.api.post("user", name=name)
    time.sleep(1)  # a resource's age is in whole seconds
    tailnet.put_secret("taken", "mine")
    tailnet.declare("older", spec=delete)
    for name, key in (("edited", {}), ("never-ready", {"secretName": "taken"})):
        tailnet.declare(name, **key)
        tailnet.declare(name, spec=delete, **key)
    tailnet.round()
    assert "older than this resource" in tailnet.status("older")["conditions"][0]["message"]
    tailnet.kube.delete(_users(APPS))
    tailnet.round()
    assert tailnet.api.users() == ["older", "never-ready"]


def test_whatever_is_deleted_or_edited_by_hand_comes_back_and_the_key_before_is_expired(tailnet):
    kube, merge = tailnet.kube, {"Content-Type": "application/merge-patch+json"}
    tailnet.declare("ci")
    tailnet.round()
    for damage in (
        lambda: kube.delete(f"/api/v1/namespaces/{HOME}/configmaps/{LEDGER}"),
        lambda: kube.delete(f"{_secrets(APPS)}/ci-key"),
        lambda: kube.patch(f"{_secrets(APPS)}/ci-key", json={"stringData": {"authkey": "x"}}, headers=merge),
        lambda: kube.delete(f"{_secrets(HOME)}/{API_KEY}"),
        lambda: tailnet.api.post("preauthkey/expire", id=next(iter(tailnet.api.live().values()))["id"]),
        lambda: tailnet.api.post("apikey/expire", id=next(iter(tailnet.api.live("apikey").values()))["id"]),
    ):
        damage()
        tailnet.round()
        tailnet.assert_settled("ci")


def test_removing_a_resource_expires_its_key_and_deletes_a_user_only_when_told(tailnet):
    delete = {"deletionPolicy": "Delete"}
    for name, spec in (("kept", {}), ("told", delete), ("shared", delete), ("also", {"name": "shared"})):
        tailnet.declare(name, spec=spec)
    tailnet.round()
    for user in ("kept", "told", "shared"):
        tailnet.api.add_node(user)
    by_hand = tailnet.api.add_key("kept", reusable=True)
    for name in ("kept", "told", "shared"):
        tailnet.remove(name)
    tailnet.declare("also", spec={"name": "shared"}, secretName="renamed")
    tailnet.round()
    assert sorted(tailnet.api.users()) == sorted(tailnet.api.nodes()) == ["kept", "shared"]
    assert tailnet.api.holds_only(by_hand, tailnet.secret("renamed"))
    assert [secret["metadata"]["name"] for secret in tailnet.kube.get(_secrets(APPS)).json()["items"]] == ["renamed"]


SHUT_OUT = {"shutOut": {"enabled": True}}


def test_a_shut_out_expires_every_key_and_machine_of_its_user_alone_and_deletes_nothing(tailnet):
    for name in ("ann", "bob"):
        tailnet.declare(name, spec={"deletionPolicy": "Delete"})
    tailnet.api.post("user", name="cy", email="Cy@example.test")
    tailnet.round()
    for user in ("ann", "bob", "cy"):
        tailnet.api.add_node(user)
    tailnet.api.add_key("ann", aclTags=["tag:a"])
    tailnet.api.add_key("cy")
    tailnet.remove("ann")
    tailnet.declare("also", spec={"name": "cy"})
    for name, user in (("no-ann", "ann"), ("no-cy", "cy@example.test"), ("typo", "bbob")):
        tailnet.declare(name, spec={"name": user, "deletionPolicy": "Delete", **SHUT_OUT})
    tailnet.round()
    tailnet.assert_settled("bob")
    assert tailnet.api.logged_in() == ["bob"]
    reasons = [tailnet.reason(name) for name in ("no-ann", "no-cy", "typo", "also")]
    assert reasons == ["ShutOut", "ShutOut", "NoSuchUser", "UserIsShutOut"]
    assert tailnet.status("typo")["conditions"][0]["message"] == "headscale has no user bbob. Did you mean bob?"
    for name in ("no-ann", "no-cy"):
        tailnet.remove(name)
    tailnet.round()
    assert sorted(tailnet.api.users()) == sorted(tailnet.api.nodes()) == ["ann", "bob", "cy"]


def test_a_new_login_is_ended_between_rounds_also_after_a_rename(tailnet):
    user = tailnet.api.post("user", name="ann")["user"]
    tailnet.declare("ann", spec=SHUT_OUT)
    with tailnet.running(ROUND_SECONDS="600"):
        eventually(lambda: tailnet.reason("ann") == "ShutOut")
        tailnet.api.post(f"user/{user['id']}/rename/other")
        for _ in range(2):
            tailnet.api.add_node("other")
            eventually(lambda: not tailnet.api.logged_in(), seconds=10)


def test_the_hook_of_a_removal_fails_each_time_until_the_key_is_dead(tailnet):
    tailnet.declare("ci")
    tailnet.round()
    assert [tailnet.waits("ci", "gone").returncode for _ in range(2)] == [1, 1]
    assert tailnet.api.live()
    tailnet.round()
    assert (tailnet.waits("ci", "gone").returncode, tailnet.api.live()) == (0, {})


def test_the_hook_of_a_shut_out_fails_for_a_misspelt_name_or_an_ordinary_user(tailnet):
    tailnet.declare("typo", spec=SHUT_OUT)
    tailnet.declare("ordinary")
    tailnet.round()
    assert tailnet.waits("typo", "shut-out").returncode == 0
    assert "pass must_exist=False" in tailnet.waits("typo", "shut-out", "--must-exist", expect=1).output
    assert "shuts nobody out" in tailnet.waits("ordinary", "shut-out", expect=1).output


def test_killed_after_any_write_it_converges_with_no_second_user_and_no_stray_key(tailnet):
    kills = {"create": 0, "rotate": 0, "delete": 0}
    for step in itertools.count(1):
        name, before = f"user-{step}", sum(kills.values())
        tailnet.kube.delete(f"{_secrets(HOME)}/{API_KEY}")
        tailnet.declare(name, spec={"deletionPolicy": "Delete"})
        for change in kills:
            tailnet.days_later += 61 * (change == "rotate")
            if change == "delete":
                tailnet.api.add_node(name)
                tailnet.remove(name)
            if tailnet.round(kill_after=step):
                kills[change] += 1
                tailnet.round()
            tailnet.assert_settled(*[name] * (change != "delete"))
        assert tailnet.api.users() == []
        if sum(kills.values()) == before:
            break
    print(kills)
    assert min(kills.values()) >= 5


def test_it_says_that_headscale_is_down_and_catches_up_afterwards(tailnet):
    for name in ("stays", "goes"):
        tailnet.declare(name)
    with tailnet.running():
        eventually(lambda: tailnet.status("stays").get("ready") and tailnet.status("goes").get("ready"))
        key = tailnet.secret("stays-key")
        tailnet.server.stop()
        tailnet.declare("comes")
        tailnet.remove("goes")
        eventually(lambda: {tailnet.reason("stays"), tailnet.reason("comes")} == {"HeadscaleUnavailable"})
        tailnet.server.start()
        eventually(lambda: tailnet.status("stays")["ready"] and tailnet.status("comes")["ready"])
        tailnet.assert_settled("stays", "comes")
    assert tailnet.secret("stays-key") == key


def test_a_secret_that_is_not_its_own_is_never_written_or_deleted(tailnet):
    tailnet.api.post("user", name="moved-in")
    working = tailnet.api.add_key("moved-in", reusable=True)
    tailnet.put_secret("moved-in-key", working)
    tailnet.put_secret("taken-key", "mine")
    for name in ("moved-in", "taken", "first"):
        tailnet.declare(name)
    tailnet.declare("second", spec={"name": "first"}, secretName="first-key")
    tailnet.declare("greedy", HOME, secretName=API_KEY)
    tailnet.round()
    assert (tailnet.status("moved-in")["ready"], tailnet.reason("moved-in")) == (True, "KeyKept")
    assert {tailnet.reason("taken"), tailnet.reason("second"), tailnet.reason("greedy", HOME)} == {"SecretNotOwned"}

    original = tailnet.kube.get(f"{_secrets(APPS)}/first-key").json()
    copied = {"name": "copy", **{field: original["metadata"][field] for field in ("labels", "annotations")}}
    tailnet.kube.post(_secrets(APPS), json={**original, "metadata": copied}).raise_for_status()
    tailnet.kube.delete(_users(APPS))
    tailnet.round()
    assert (tailnet.secret("taken-key"), tailnet.secret("moved-in-key")) == ("mine", working)
    assert (tailnet.secret("first-key"), bool(tailnet.secret("copy"))) == (None, True)
    assert tailnet.api.holds_only(working)


def test_it_does_not_take_over_a_secret_with_its_api_keys_name(tailnet):
    tailnet.put_secret(API_KEY, "mine", HOME)
    tailnet.declare("ci")
    tailnet.round()
    assert tailnet.reason("ci") == "SecretNotOwned"
    assert tailnet.kube.get(f"{_secrets(HOME)}/{API_KEY}").json()["data"] == {"authkey": "bWluZQ=="}


def test_a_resource_that_cannot_work_says_why_and_holds_up_no_other(tailnet):
    tailnet.api.post("user", name="one", email="twice@example.test")
    tailnet.api.post("user", name="twice@example.test")
    tailnet.declare("bad-name", spec={"name": "1"})
    tailnet.declare("bad-secret", secretName="../configmaps/x")
    tailnet.declare("long-secret", secretName="x" * 300)
    tailnet.declare("unclear", spec={"name": "twice@example.test"})
    tailnet.declare("works")
    tailnet.round()
    reasons = [tailnet.reason(name) for name in ("bad-name", "bad-secret", "long-secret", "unclear")]
    assert reasons == ["InvalidSpec", "InvalidSpec", "KubernetesRefused", "AmbiguousUser"]
    tailnet.assert_settled("works")


def test_it_acts_only_in_the_allowed_namespaces(site, tailnet):
    tailnet.declare("intruder", OTHER)
    tailnet.declare("ci", spec={"deletionPolicy": "Delete"})
    for arguments in ((), [f"--namespaces={APPS},{OTHER}"]):  # even if told to, its Roles do not reach there
        tailnet.round(*arguments)
        assert (tailnet.api.users(), tailnet.status("intruder", OTHER)) == (["ci"], {})
        tailnet.assert_settled("ci")
    tailnet.round(f"--namespaces={HOME}")
    assert (tailnet.api.users(), tailnet.api.live()) == (["ci"], {})

    def allowed(namespace, account):
        listing = site.kubectl("auth", "can-i", "--list", "-n", namespace, f"--as=system:serviceaccount:{account}")
        return {" ".join(line.split()) for line in listing.stdout.splitlines()}

    everyone = allowed(OTHER, "other:default")
    assert allowed(OTHER, "vpn:headscale-controller") == everyone
    assert allowed(APPS, "apps:headscale-user-wait") - everyone == {
        "headscaleusers.headscale.dodo.cloud [] [] [get delete]"
    }
    assert allowed(HOME, "apps:headscale-user-wait") - everyone == {f"configmaps [] [{LEDGER}] [get]"}
    assert allowed(APPS, "vpn:headscale-controller") - everyone == {
        "secrets [] [] [get list create update delete]",
        "headscaleusers.headscale.dodo.cloud [] [] [list]",
        "headscaleusers.headscale.dodo.cloud/status [] [] [patch]",
    }


def test_its_api_key_goes_to_no_other_server_by_a_new_address_or_a_redirect(tailnet):
    tailnet.declare("ci")
    tailnet.round()
    with _listener() as (elsewhere, redirected), _listener(redirect_to=elsewhere) as (address, seen):
        tailnet.round(f"--server={address}")
    assert (seen, redirected) == ([f"Bearer {tailnet.api.key}"], [])
    assert "no use for Bearer [key]" in tailnet.status("ci")["conditions"][0]["message"]


@pytest.mark.skipif(REAL is not None, reason="only the double records its calls")
def test_every_call_of_the_tests_above_kept_to_the_openapi_document(calls, public_headscale):
    check_calls(public_headscale, calls)
