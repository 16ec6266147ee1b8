"""What `backup=` renders, what the review and verify say of it, and what the commands refuse without a cluster."""

import json
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from cdktf import TerraformVariable
from typer.testing import CliRunner

from constructs_lib import Backup, Cluster, Headscale, Postgres, SecretRef, Volume
from gatehouse.backup.server import Server, claim_in
from gatehouse.cli import app
from gatehouse.review.judge import judge
from gatehouse.verify.backups import schedules_in
from tests.review.plans import lines_of, two_synths
from tests.support.project import addresses, refused, released

DAY, HOUR = timedelta(days=1), timedelta(hours=1)
DATABASE = {"host": "db.test", "password": SecretRef("db", "password")}


def _vpn(stack, id="vpn", **arguments):
    return Headscale(stack, id, namespace="hs", host="vpn.example.test", base_domain="ts.example.test", **arguments)


def _objects(project, cluster=None, **arguments):
    return released(project.synth_stack(lambda stack: _vpn(stack, **arguments), cluster), "release_hs_vpn")


def _volume(stack, name, **arguments):
    return Volume(stack, name, **{"name": name, "namespace": "hs", "size": "1Gi", **arguments})


def test_a_schedule_adds_a_retained_volume_and_does_not_touch_the_servers_pod(project):
    plain = _objects(project)
    assert not any("backups" in address for address in addresses(project.stacks["edge"]))
    scheduled = _objects(project, backup=Backup(every=6 * HOUR))
    assert scheduled.keys() - plain.keys() == {"CronJob/vpn-backup"}
    assert scheduled["StatefulSet/vpn"] == plain["StatefulSet/vpn"]
    assert scheduled["CronJob/vpn-backup"]["spec"]["schedule"] == "0 */6 * * *"
    (claim,) = released(project.stacks["edge"], "volume_hs_headscale-backups").values()
    assert claim["metadata"]["annotations"] == {"helm.sh/resource-policy": "keep"}
    assert "backup" not in str(_objects(project, backup=None))


def test_copies_of_postgres_are_taken_as_the_server_connects_and_suit_openshift(project):
    main = {
        "env": [{"name": "PGSSLROOTCERT", "value": "/ca/ca.crt"}, {"name": "OTHER", "value": "a"}],
        "volumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    }
    pod_spec = {"containers": [main], "volumes": [{"name": "ca", "secret": {"secretName": "ca"}}]}
    objects = _objects(
        project,
        Cluster(context="none", openshift=True, image_mirror="mirror.test"),
        database=Postgres(**DATABASE, ssl_mode="verify-full"),
        backup=Backup(every=DAY),
        pod_spec={**pod_spec, "nodeSelector": {"disk": "ssd"}},
    )
    pod = objects["CronJob/vpn-backup"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    (dump,) = pod["initContainers"]
    env = {each["name"]: each.get("value") or each["valueFrom"] for each in dump["env"]}
    assert (env["PGSSLROOTCERT"], env["PGSSLMODE"], env["PGPORT"]) == ("/ca/ca.crt", "verify-full", "5432")
    assert env["PGPASSWORD"] == {"secretKeyRef": {"name": "db", "key": "password"}}
    assert "OTHER" not in env
    assert dump["image"] == "mirror.test/library/postgres:18-alpine"
    assert pod_spec["volumes"][0] in pod["volumes"]
    assert pod["nodeSelector"] == {"disk": "ssd"}
    assert not [warning for warning in project.warnings if "OpenShift" in warning]


def test_a_port_that_only_terraform_knows_reaches_the_dump(project):
    def build(stack):
        _vpn(stack, database=Postgres(**DATABASE, port=TerraformVariable(stack, "port", type="number").number_value))

    values = project.synth_stack(build)["resource"]["helm_release"]["release_hs_vpn"]["values"]
    assert "e+289" not in str(values)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda _: {"backup": Backup(every=5 * HOUR)}, "use minutes that divide an hour, hours that divide a day"),
        (lambda _: {"backup": Backup(every="0 3 * * *")}, "every"),
        (lambda _: {"backup": Backup(every=DAY, keep=0)}, "keep"),
        (lambda _: {"backup": Backup(keep=3)}, "pass every= too"),
        (lambda s: {"volume": (v := _volume(s, "a")), "backup": Backup(every=DAY, volume=v)}, "the server's own"),
        (lambda s: {"backup": Backup(every=DAY, volume=_volume(s, "a", namespace="b"))}, "in another namespace"),
        (lambda s: {"backup": Backup(every=DAY, volume=_volume(s, "a", access_mode="ReadOnlyMany"))}, "writes to it"),
        (
            lambda s: {"backup": Backup(every=DAY), "volume": _volume(s, "a", access_mode="ReadWriteOncePod")},
            "no other pod can take the scheduled copies",
        ),
        (lambda _: {"pod_spec": {"containers": [{"name": "backup", "image": "a"}]}}, "which backup= needs"),
        (
            lambda s: (
                _vpn(s, "other", backup=Backup(every=DAY), volume=_volume(s, "a")) and {"backup": Backup(every=DAY)}
            ),
            "give each a Backup(volume=) of its own",
        ),
    ],
)
def test_synth_refuses(project, arguments, message):
    with refused(message):
        project.synth_stack(lambda stack: _vpn(stack, **arguments(stack)))


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (
            {},
            {"backup": Backup(every=DAY)},
            [
                "volume hs/headscale-backups (1Gi) is added",
                "hs/vpn: is backed up every day to the volume headscale-backups, which keeps the last 14",
            ],
        ),
        (
            {"backup": Backup(every=DAY)},
            {},
            [
                "CHECK hs/vpn: is no longer backed up every day",
                "volume hs/headscale-backups (1Gi) leaves the code, and stays with its data",
            ],
        ),
        (
            {"backup": Backup(every=DAY)},
            {"backup": Backup(every=6 * HOUR, keep=56)},
            [
                "hs/vpn: is backed up every 6 hours instead of every day",
                "hs/vpn: keeps its last 56 backups instead of 14",
            ],
        ),
        (
            {"backup": Backup(every=DAY)},
            {"backup": Backup(every=HOUR, keep=3)},
            [
                "CHECK hs/vpn: is backed up every hour instead of every day, so 3 copies reach less far back",
                "CHECK hs/vpn: keeps its last 3 backups instead of 14; the next one deletes the others",
            ],
        ),
        (
            {"backup": Backup(every=DAY)},
            {"backup": Backup(every=DAY), "image": "headscale/headscale:0.29.9"},
            [
                "CHECK hs/vpn: image headscale/headscale:0.29.8 -> headscale/headscale:0.29.9",
                "hs/vpn: its database and keys are copied before the new image starts",
            ],
        ),
        (
            {"backup": None},
            {},
            ["CHECK hs/vpn: its database and keys are now copied before each upgrade, with python:3.13-slim"],
        ),
        (
            {},
            {"backup": None},
            ["CHECK hs/vpn: its data is no longer copied before an upgrade, and cannot be backed up"],
        ),
    ],
)
def test_the_review_says_it_in_words(tmp_path, before, after, expected):
    sides = (lambda stack, side=side: _vpn(stack, **side) for side in (before, after))
    *said, _ = lines_of(judge([two_synths(tmp_path, *sides)], "code"))
    assert [line.partition("; restarts")[0] for line in said] == expected


@pytest.mark.parametrize(
    ("age", "last", "failed", "expected"),
    [
        (DAY, None, None, []),
        (2 * DAY, None, None, ["it has no backup yet, and one is due every day"]),
        (9 * DAY, DAY, 2 * DAY, []),
        (
            9 * DAY,
            2 * DAY,
            DAY,
            [
                "the backup of 2030-01-09 00:00 UTC failed: no room",
                "its last backup is from 2030-01-08 00:00 UTC, and one is due every day",
            ],
        ),
    ],
)
def test_verify_says_when_the_last_copy_failed_or_is_too_old(age, last, failed, expected):
    now = datetime(2030, 1, 10, tzinfo=UTC)
    labels = {"app.kubernetes.io/name": "headscale-backup"}
    metadata = {"name": "vpn-backup", "namespace": "hs", "uid": "1", "labels": labels}
    schedule = {
        "kind": "CronJob",
        "metadata": {**metadata, "creationTimestamp": str(now - age)},
        "spec": {"schedule": "0 0 * * *"},
        "status": {"lastSuccessfulTime": last and str(now - last)},
    }
    ended = {"type": "Failed", "lastTransitionTime": failed and str(now - failed)}
    found = {
        "Job": [{"metadata": {"name": "a", "ownerReferences": [{"uid": "1"}]}, "status": {"conditions": [ended]}}],
        "Pod": [{"spec": {}, "status": {"containerStatuses": [{"state": {"terminated": {"message": "no room"}}}]}}],
    }
    api = SimpleNamespace(now=now, every=lambda _, kind, *__, **___: found[kind])
    (result,) = schedules_in(SimpleNamespace(api=api, object=lambda *_: schedule), "hs", [schedule])
    assert result.faults == expected


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("backup", "name a file to write"),
        ("backup a --list", "name a file to write"),
        ("backup taken", "taken exists, and a backup replaces no file"),
        ("backup no/a", "cannot write into no"),
        ("backup a --volume b", "pass --copy too"),
        ("restore taken --volume b", "pass --copy too"),
        ("backup a --copy ''", "it is empty"),
        ("restore", "name either a file or a --copy"),
        ("restore absent", "cannot read absent: No such file or directory"),
        ("restore taken --yes", "taken is damaged, or is not from `gatehouse backup`"),
    ],
)
def test_the_commands_refuse_before_they_run_the_app(tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").write_text("text")
    result = CliRunner().invoke(app, command)
    assert result.exit_code
    assert message in f"{result.output}{result.exception}"


@pytest.fixture
def cluster(project, monkeypatch):
    """The objects of a server with a schedule. `.mounted` has the second claim of each pod that a command made."""
    objects = _objects(project, backup=Backup(every=DAY))
    for name in ("headscale-data", "headscale-backups", "earlier", "postgres", "unbound"):
        status = {"phase": "Pending" if name == "unbound" else "Bound"}
        objects[f"PersistentVolumeClaim/{name}"] = {
            "metadata": {"name": name},
            "spec": {"accessModes": []},
            "status": status,
        }
    objects["Pod/db"] = {"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "postgres"}}]}}
    mounted = []

    def every(_, kind, __, labels=""):
        return [body for key, body in objects.items() if key.startswith(f"{kind}/") and not labels]

    def kubectl(_, verb, *arguments, source=b"", target=None):
        if verb == "create":
            mounted.append(claim_in(json.loads(source)["spec"], "backup-copies"))
            return json.dumps({"metadata": {"name": "bench"}})
        return "{}"

    api = SimpleNamespace(get=lambda _, kind, __, name: objects.get(f"{kind}/{name}", {}), every=every)
    server = Server(SimpleNamespace(api=api, stack=SimpleNamespace(context="test")), "hs", "vpn")
    monkeypatch.setattr(Server, "kubectl", kubectl)
    monkeypatch.setattr(Server, "wait", lambda *_: None)
    monkeypatch.setattr("gatehouse.backup.server.chosen_server", lambda _: nullcontext(server))
    return SimpleNamespace(objects=objects, mounted=mounted)


def test_the_list_says_how_to_read_the_volume_of_a_schedule_that_was_moved_or_removed(cluster, tmp_path):
    assert "earlier schedule, pass --volume earlier." in CliRunner().invoke(app, "backup --list").output
    del cluster.objects["CronJob/vpn-backup"]
    assert "pass --volume earlier or --volume headscale-backups." in CliRunner().invoke(app, "backup --list").output
    assert cluster.mounted == ["headscale-backups", None]

    for command in ("backup --list", f"backup {tmp_path} --copy scheduled-1", "restore --copy scheduled-1 --yes"):
        CliRunner().invoke(app, f"{command} --volume headscale-backups")
    assert cluster.mounted[2:] == ["headscale-backups"] * 3


@pytest.mark.parametrize("claim", ["headscale-data", "postgres", "unbound", "misspelt"])
def test_a_claim_that_is_in_use_or_has_no_volume_is_never_mounted(cluster, claim):
    result = CliRunner().invoke(app, f"restore --copy scheduled-1 --yes --volume {claim}")
    assert "no other pod uses; name one of earlier, headscale-backups" in f"{result.output}{result.exception}"
    assert cluster.mounted == []
