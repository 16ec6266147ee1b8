"""Backups of two real servers, on SQLite and on PostgreSQL, with a real client each. The tests follow on."""

import base64
import itertools
import json
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from os import environ

import pytest

from constructs_lib.headscale.backup.copier import archive
from constructs_lib.headscale.backup.settings import POSTGRES_IMAGE
from gatehouse.cluster import NODE_IP
from tests.contract.objects import check_released_objects
from tests.headscale.server import Api
from tests.review.plans import lines_of, review_of
from tests.support import postgres
from tests.support.laptop import Laptop
from tests.support.live import Live, Load, eventually
from tests.support.programs import needs
from tests.support.project import Project

pytestmark = needs("headscale", "tailscale")

EDGE, PASSWORD = "kept-edge", "a pass$word"
SQLITE, POSTGRES = "kept-sqlite", "kept-postgres"
HOMES = [SQLITE, *[POSTGRES] * bool(postgres.FOLDER)]
APP = f"""
import os
from datetime import timedelta
from cdktf import App
from constructs_lib import *
from gatehouse.cluster import EmbeddedCluster
from gatehouse.embedded import embedded_cluster

app = App()
stack = ClusterStack(app, "edge", cluster=embedded_cluster())
zone = Zone("example.test", nameservers=["ns1"])
zone.add("ns1", "A", "{NODE_IP}")
dns = CoreDns(stack, "dns", namespace="{EDGE}", zones=[zone], replicas=1)
public = IngressController(
    stack, "kept", namespace="{EDGE}", replicas=1, addresses=["{NODE_IP}"], dns=dns, https_node_port=443
)
public.expose(dns.service, port=53)
for number, home in enumerate({HOMES}):
    tls = Secret(stack, home + "-tls", namespace=home, type="kubernetes.io/tls", files=EmbeddedCluster.find().tls_files)
    database = Postgres(host="db.{EDGE}", password=SecretRef("db", "password"), ssl_mode="disable")
    vpn = Headscale(
        stack, home, name="vpn", namespace=home, host=home + ".example.test", base_domain="ts.example.test",
        ingress=public, tls=tls, derp=Derp(embedded=True, urls=[], stun_port=3478 + number),
        database=database if home == "{POSTGRES}" else None, image="headscale/headscale:" + os.environ["VERSION"],
        backup=Backup(every=timedelta(days=7), keep=2), timeout=120,
    )
    vpn.add_user("ann", pre_auth_key=PreAuthKey(secret_name="ann-key", reusable=True))
app.synth()
"""
_NUMBERS = itertools.count()


@dataclass
class Tailnet:
    live: Live
    project: Project
    home: str

    def gatehouse(self, *arguments, **options):
        return self.project.gatehouse(*arguments, f"--server={self.home}/vpn", **options).output

    def headscale(self, *arguments):
        return self.live.kubectl("exec", "-n", self.home, "vpn-0", "-c", "headscale", "--", "headscale", *arguments)

    def api(self):
        return Api(f"http://127.0.0.1:{self.live.port(self.home, 'vpn', 8080)}", self.headscale)

    def machines(self):
        found = json.loads(self.headscale("nodes", "list", "-o", "json").stdout) or ()
        return [(each["id"], each["node_key"], each["ip_addresses"], each.get("online")) for each in found]

    def users(self):
        return {each["name"] for each in json.loads(self.headscale("users", "list", "-o", "json").stdout) or ()}

    def key(self):
        secret = self.live.get(self.home, "secret", "ann-key")
        return secret and base64.b64decode(secret["data"]["authkey"]).decode()

    def copies(self, reason):
        return [line.split()[0] for line in self.gatehouse("backup", "--list").splitlines() if line.startswith(reason)]

    def run_schedule(self, until="Complete"):
        name = f"now-{next(_NUMBERS)}"
        self.live.kubectl("create", "job", "-n", self.home, name, "--from=cronjob/vpn-backup")

        def ended():
            job = self.live.get(self.home, "job", name)  # one that succeeds is removed
            return until in ([each["type"] for each in job["status"].get("conditions", ())] if job else ["Complete"])

        eventually(ended, 120)

    def wait_until_ready(self):
        eventually(lambda: self.live.get(self.home, "statefulset", "vpn")["status"].get("readyReplicas"), 120)


def _at_version(project, version):
    project.env["VERSION"] = version
    project.synth_app(APP)
    return project


@pytest.fixture(scope="module")
def deployed(live, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("kept"))
    project.env = dict(live.env)
    for namespace in (EDGE, *HOMES):
        live.kubectl("create", "namespace", namespace)
    live.kubectl("label", "namespace", *HOMES, "pod-security.kubernetes.io/enforce=restricted")
    if POSTGRES in HOMES:
        postgres.start(live, EDGE, POSTGRES_IMAGE, PASSWORD, project.folder)
        live.kubectl("create", "secret", "generic", "-n", POSTGRES, "db", f"--from-literal=password={PASSWORD}")
    _at_version(project, "0.29.2").apply()
    yield project
    live.kubectl("delete", "namespace", EDGE, *HOMES, "--wait=false")


@pytest.fixture(params=[SQLITE, POSTGRES])
def tailnet(request, live, deployed):
    if request.param not in HOMES:
        pytest.skip("this machine does not have Debian's package postgresql")
    return Tailnet(live, deployed, request.param)


@pytest.fixture
def laptop(live, tailnet):
    folder, address = tailnet.project.folder / tailnet.home, f"198.51.100.{70 + HOMES.index(tailnet.home)}"
    with Laptop(live.embedded, folder, address) as machine:
        machine.join(f"https://{tailnet.home}.example.test", tailnet.key())
        yield machine


def test_a_copy_under_writes_is_one_moment_and_no_write_fails(tailnet, tmp_path):
    api, numbers, path = tailnet.api(), itertools.count(), tmp_path / "copy.tar.gz"
    with Load(lambda: api.post("user", name=f"busy{next(numbers)}"), pause=0.02) as load:
        before = len(eventually(api.users))
        assert "headscale 0.29.2 on" in tailnet.gatehouse("backup", path)
    assert load.lost == 0
    assert path.stat().st_mode & 0o777 == 0o600
    assert len(archive.check(path, into=tmp_path).sha256) == 3
    if tailnet.home == SQLITE:
        with closing(sqlite3.connect(tmp_path / "db.sqlite")) as database:
            assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
    total = len(api.users())
    tailnet.gatehouse("restore", path, "--yes")
    users = tailnet.users()
    assert users == {"ann", *(f"busy{number}" for number in range(len(users) - 1))}
    assert before < len(users) < total


def test_the_volume_is_deleted_and_restored_and_the_client_is_back_with_no_login(live, tailnet, laptop):
    machines = eventually(lambda: [each for each in tailnet.machines() if each[-1]])
    tailnet.run_schedule()
    (copy,) = tailnet.copies("scheduled")
    old_key = tailnet.key()

    live.kubectl("delete", "-n", tailnet.home, "pvc/headscale-data", "pod/vpn-0", "--wait=false")
    eventually(lambda: live.get(tailnet.home, "pvc", "headscale-data") is None)
    if tailnet.home == POSTGRES:
        postgres.query(live, EDGE, "drop schema public cascade; create schema public")
    assert "`gatehouse repair` makes an empty one" in tailnet.gatehouse("restore", "--copy", copy, expect=1)
    tailnet.project.gatehouse("repair", "--yes")
    tailnet.wait_until_ready()
    assert tailnet.machines() == []
    eventually(lambda: tailnet.key() != old_key, 90)  # the controller now has keys that the copy lacks

    assert "Nothing was changed" in tailnet.gatehouse("restore", "--copy", copy, expect=3)
    assert tailnet.machines() == []
    began = time.monotonic()
    assert "gatehouse restore --copy before-restore-" in tailnet.gatehouse("restore", "--copy", copy, "--yes")
    restored = time.monotonic()
    eventually(lambda: tailnet.machines() == machines and laptop.status["Self"]["Online"], 120)
    print(f"the restore took {restored - began:.0f} s, and the client {time.monotonic() - restored:.0f} s more")
    assert laptop.status["BackendState"] == "Running"

    api = tailnet.api()
    eventually(lambda: api.holds_only(tailnet.key()), 90)
    assert not api.accepts(old_key)


def test_a_restore_that_is_interrupted_starts_the_server_again_or_can_be_run_again(live, tailnet, tmp_path):
    tailnet.gatehouse("backup", tmp_path)
    (path,) = tmp_path.iterdir()
    tailnet.headscale("users", "create", "later")
    if tailnet.home == POSTGRES:
        postgres.query(live, EDGE, "create table of_a_later_version (id bigint references users)")
    command = [sys.executable, "-m", "gatehouse", "restore", path, "--yes", f"--server={tailnet.home}/vpn"]
    for number, replicas in ((signal.SIGTERM, 1), (signal.SIGKILL, 0)):
        with subprocess.Popen(command, cwd=tailnet.project.folder, env=environ | tailnet.project.env) as process:
            eventually(lambda: live.get(tailnet.home, "statefulset", "vpn")["spec"]["replicas"] == 0)
            process.send_signal(number)
        assert live.get(tailnet.home, "statefulset", "vpn")["spec"]["replicas"] == replicas
    tailnet.gatehouse("restore", path, "--yes")
    assert "later" not in tailnet.users()
    if tailnet.home == POSTGRES:
        assert postgres.query(live, EDGE, "select to_regclass('of_a_later_version')") == ""
    eventually(lambda: not [pod for pod in live.every(tailnet.home, "pods") if "backup" in pod["metadata"]["name"]])


def test_a_copy_is_taken_before_a_version_change_and_undoes_it(live, deployed):
    """The one program stands in for both versions, so a user takes the place of what a migration changes."""
    tailnets = [Tailnet(live, deployed, home) for home in HOMES]
    assert [each.copies("before-upgrade") for each in tailnets] == [[]] * len(HOMES)
    said = lines_of(review_of(_at_version(deployed, "0.29.3")))
    assert sum("are copied before the new image starts" in line for line in said) == len(HOMES)
    assert not [line for line in said if "does not understand" in line]
    deployed.cdktf("deploy", "--auto-approve")
    for each in tailnets:
        each.headscale("users", "create", "migrated")
        (copy,) = each.copies("before-upgrade")
        each.gatehouse("restore", "--copy", copy, "--yes", "--stay-stopped")
        assert live.get(each.home, "pod", "vpn-0") is None
    _at_version(deployed, "0.29.2").apply()
    for each in tailnets:
        assert {"ann", "migrated"} & each.users() == {"ann"}


@pytest.mark.skipif(POSTGRES not in HOMES, reason="this machine does not have Debian's package postgresql")
def test_verify_and_status_name_a_copy_that_failed_until_one_works(live, deployed, tmp_path):
    tailnet = Tailnet(live, deployed, POSTGRES)
    Tailnet(live, deployed, SQLITE).gatehouse("backup", other := tmp_path / "sqlite.tar.gz")
    assert "the server uses PostgreSQL" in tailnet.gatehouse("restore", other, "--yes", expect=1)

    postgres.query(live, EDGE, "create table not_its_own ()", user="postgres")
    tailnet.run_schedule(until="Failed")
    for output in (deployed.gatehouse("verify", "--strict", expect=3).output, deployed.gatehouse("status").output):
        assert "failed: cannot dump the database: pg_dump: error:" in " ".join(output.split())
        assert PASSWORD not in output
    postgres.query(live, EDGE, "drop table not_its_own", user="postgres")
    for _ in range(3):
        tailnet.run_schedule()
    assert len(tailnet.copies("scheduled")) == 2
    deployed.gatehouse("verify", "--strict")
    rows = json.loads(deployed.gatehouse("status", "--format=json").stdout)["components"]
    assert sum(row["last_backup"] is not None for row in rows) == len(HOMES)
    assert check_released_objects(live, POSTGRES)


def test_the_copies_of_a_removed_schedule_are_listed_and_restored(live, deployed):
    tailnet = Tailnet(live, deployed, SQLITE)
    (copy,) = tailnet.copies("scheduled")
    live.kubectl("delete", "-n", SQLITE, "cronjob/vpn-backup")
    assert "pass --volume headscale-backups" in tailnet.gatehouse("backup", "--list")
    assert copy in tailnet.gatehouse("backup", "--list", "--volume=headscale-backups")
    assert "restored and ready" in tailnet.gatehouse("restore", "--copy", copy, "--volume=headscale-backups", "--yes")
