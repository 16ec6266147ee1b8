"""A change is routine only if the review understands it, and the review stays short."""

import json

import pytest

from gatehouse.review.judge import judge
from gatehouse.review.model import Level
from gatehouse.review.output import as_json, markdown, text
from gatehouse.review.sources.plan import read_files, read_plan
from tests.conftest import SHARED
from tests.review.plans import entry, k8s, lines, lines_of, manifest, plan, release, report

UNKNOWN = ", which the review does not understand"
EVERYONE, WIDER = ", which widens a network to every address", ", which widens a network"
WILDCARD, MAJOR = ", which is a wildcard permission", ", a new major version"
ALL = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}


def _pods(name="x", image="app:1", replicas=3, pod=None, **container):
    spec = {"containers": [{"name": "main", "image": image, **container}], **(pod or {})}
    return k8s("Deployment", name, spec={"replicas": replicas, "template": {"spec": spec}})


def _env(name, old, new):
    return manifest(*(_pods(env=[{"name": name, "value": value}]) for value in (old, new)))


def _image(old, new):
    return manifest(_pods(image=old), _pods(image=new))


def _chart(old, new):
    named = {"name": "x", "namespace": "apps", "chart": "postgresql"}
    return entry("helm_release.x", {**named, "version": old}, {**named, "version": new})


def _group(*ranges):
    return {"ingress": [{"from_port": 22, "cidr_blocks": list(ranges)}]}


def _policy(action):
    return {"policy": json.dumps({"Statement": [{"Effect": "Allow", "Action": ["s3:GetObject", action]}]})}


def _file(old, new):
    return manifest(*(k8s("ConfigMap", data={"app.conf": f"# settings\n{each}\n"}) for each in (old, new)))


# The change, and what its one line to check has.
TO_CHECK = {
    "a chart's value": (release({}, {"auth": {"anonymous": True}}), f"auth.anonymous none -> true{UNKNOWN}"),
    "many values": (release({}, dict.fromkeys("abcdefgh", 1)), f"has 8 changes{UNKNOWN}"),
    "a pod's field": (manifest(_pods(), _pods(pod={"shareProcessNamespace": True})), UNKNOWN),
    "a new kind": (manifest(None, k8s("Thing", spec={"a": 1})), f"adds Thing{UNKNOWN}"),
    "a new resource": (entry("aws_eip.a", None, {"domain": "vpc"}), f"adds aws_eip.a{UNKNOWN}"),
    "the cluster's own settings": (
        manifest(*(k8s("ConfigMap", metadata={"namespace": "kube-system"}, data={"a": each}) for each in "bc")),
        UNKNOWN,
    ),
    "a group opened": (entry("aws_security_group.a", _group("10.0.0.0/8"), _group("0.0.0.0/0")), EVERYONE),
    "a group widened": (entry("aws_security_group.a", _group("10.1.0.0/16"), _group("10.0.0.0/8")), WIDER),
    "a group narrowed": (entry("aws_security_group.a", _group("10.0.0.0/8"), _group("10.1.0.0/16")), UNKNOWN),
    "a network in a variable": (_env("ALLOW", "fd00::/8", "fd00::/8,::/0"), EVERYONE),
    "a network in a file": (_file("allow 10.1.0.0/16;", "allow 10.0.0.0/8;"), WIDER),
    "a role in values": (release({}, {"rbac": {"rules": [ALL]}}), f"changes rbac.rules[0]{WILDCARD}"),
    "a role as text": (release({}, {"extraDeploy": ["rules:\n- verbs:\n  - get\n  - '*'\n"]}), WILDCARD),
    "a role as an object": (release({}, {"extraObjects": [k8s("ClusterRole", rules=[ALL])]}), "ClusterRole may * *.*"),
    "a policy": (entry("aws_iam_policy.a", _policy("s3:ListBucket"), _policy("s3:*")), WILDCARD),
    "a chart": (_chart("12.1.0", "16.0.0"), f"chart version 12.1.0 -> 16.0.0{MAJOR}"),
    "an older chart": (_chart("16.0.0", "12.1.0"), "an older major version"),
    "a chart no longer pinned": (_chart("16.0.0", None), "chart version 16.0.0 -> none"),
    "an image": (_image("app:1.9.2", "app:v2.0.0"), MAJOR),
    "a database's image": (_image("postgres:15", "postgres:16"), MAJOR),
    "a tag in values": (release(*({"image": {"tag": tag}} for tag in ("1.2", "2.0"))), MAJOR),
    "an engine": (entry("aws_db_instance.a", {"engine_version": "15"}, {"engine_version": "16"}), MAJOR),
    "a Secret's key": (
        manifest(k8s("Secret", data={"a": "c2VjcmV0", "b": "c2VjcmV0"}), k8s("Secret", data={"a": "c2VjcmV0"})),
        "its key b is removed",
    ),
}
ROUTINE = {
    "a narrower network": _env("ALLOW", "10.0.0.0/8", "10.1.0.0/16"),
    "a server's address": _env("DATABASE", "192.0.2.1", "192.0.2.2"),
    "a listening address": _env("LISTEN", "127.0.0.1:80", "0.0.0.0:80"),
    "a schedule": _env("CRON", "0 * * * *", "* * * * *"),
    "a build's number": _image("app:41", "app:42"),
    "a date": _image("app:2025.12.1", "app:2026.1.0"),
    "a commit": _image("app:1e5a7c0", "app:2b11f3d"),
    "a minor version": _chart("12.1.0", "12.2.0"),
    "a chart's size": release({"replicaCount": 1}, {"replicaCount": 2, "resources": {"limits": {"cpu": 1}}}),
}


@pytest.mark.parametrize("name", TO_CHECK)
def test_a_change_that_is_wider_or_not_understood_is_one_line_to_check(name):
    change, said = TO_CHECK[name]
    (line,) = (line for line in lines(change) if line.startswith("CHECK"))
    assert said in line
    assert len(text.render(report(change)).splitlines()) <= 10


@pytest.mark.parametrize("name", ROUTINE)
def test_what_only_looks_like_one_is_routine(name):
    assert {finding.level for finding in report(ROUTINE[name]).stacks[0].findings} == {Level.ROUTINE}


def test_a_new_group_that_is_open_to_the_world_says_so_outside_its_details():
    assert any(EVERYONE in line for line in lines(entry("aws_security_group.a", None, _group("0.0.0.0/0"))))


def _deleted(kind, **fields):
    return report(entry(f"{kind}.a", {"name": "a", **fields}, None)).blocked


@pytest.mark.parametrize(
    "kind",
    "aws_s3_bucket aws_db_instance aws_rds_cluster aws_dynamodb_table aws_efs_file_system azurerm_storage_account "
    "google_sql_database_instance aws_docdb_cluster azurerm_mysql_flexible_server google_redis_instance "
    "aws_elasticache_replication_group openstack_blockstorage_volume_v3 mongodbatlas_cluster "
    "aws_secretsmanager_secret".split(),
)
def test_deleting_a_store_is_blocked(kind):
    assert _deleted(kind) == [f"edge: {kind}.a is deleted, with its data"]


@pytest.mark.parametrize(
    "kind", ["aws_route53_zone", "google_dns_managed_zone", "cloudflare_zone", "azurerm_dns_zone", "hcloud_zone"]
)
def test_deleting_a_zone_is_blocked(kind):
    assert _deleted(kind) == [f"edge: {kind}.a is deleted, with its DNS records"]


@pytest.mark.parametrize(
    "kind",
    "google_compute_backend_bucket aws_route_table aws_s3_bucket_policy aws_volume_attachment aws_route53_record "
    "aws_db_subnet_group google_sql_user aws_instance aws_eks_cluster aws_route53_zone_association".split(),
)
def test_deleting_what_holds_nothing_is_only_to_check(kind):
    assert lines(entry(f"{kind}.a", {"name": "a", "zone": "b", "bucket_name": "c"}, None)) == [
        f"CHECK deletes {kind}.a"
    ]


def test_fields_can_speak_of_data_too():
    assert _deleted("acme_thing", storage_gb=20)
    assert _deleted("acme_thing", name_servers=["ns1.test"])
    assert not _deleted("acme_thing", storage_gb=None)
    cluster = k8s("Cluster", spec={"storage": {"size": "1Gi"}})
    assert report(manifest(cluster, None)).blocked == ["edge: Cluster apps/x is deleted, with its data"]


def test_an_action_is_to_check_and_keeps_its_secrets():
    settings = {"config_values": {"id": "i-0", "payload": "hunter22"}, "config_sensitive": {"payload": True}}
    stack = read_plan("edge", plan(action_invocations=[{"address": "action.stop.dns", **settings}]), "plan")
    found = lines_of(judge([stack], "plan"))
    assert found == [f"CHECK runs action.stop.dns{UNKNOWN}", "| id none -> i-0", "| payload none -> (secret)"]


@pytest.mark.parametrize(("name", "levels"), [("stores-deleted", [Level.BLOCKED] * 5), ("action-only", [Level.CHECK])])
def test_the_shared_faults(name, levels):
    if not (path := SHARED / f"cases/faults/{name}.json").is_file():
        pytest.skip(f"{path} is not there")
    assert [finding.level for finding in judge(read_files([path]), "plan").stacks[0].findings] == levels


def _zone(names, first=1):
    head = "$ORIGIN example.test.\n@ 60 SOA ns1 admin 1 7200 3600 1209600 300\n@ 60 NS ns1\nns1 60 A 192.0.2.53\n"
    records = "".join(f"{name} 60 A 192.0.2.{number}\n" for number, name in enumerate(names, first))
    return k8s("ConfigMap", data={"db.example.test": head + records})


def test_renaming_three_hosts_of_a_small_zone_is_not_blocked_but_replacing_them_or_renaming_many_is():
    assert not report(manifest(_zone("abc"), _zone("xyz"))).blocked
    assert report(manifest(_zone("abc"), _zone("xyz", first=7))).blocked
    assert report(manifest(*(_zone(f"{letter}{n}" for n in range(30)) for letter in "ab"))).blocked


def _fleet(size, old, new):
    names = [f"service-number-{n:02}" for n in range(size)]
    edits = ([_pods(name, image, replicas=4 + n % 2) for image in (old, new)] for n, name in enumerate(names))
    return names, report(*(manifest(*sides) for sides in edits))


def test_the_same_edit_to_twelve_workloads_is_one_line_and_twelve_findings():
    _, found = _fleet(12, "app:1.0", "app:1.1")
    (line,) = text.render(found).splitlines()[1:]
    assert line.endswith(" and 6 more: image app:1.0 -> app:1.1; restarts their pods, one at a time")
    assert markdown.render(found, "Review").count("\n- ") == 1
    assert len(lines_of(found)) == len(json.loads(as_json.render(found))["stacks"][0]["findings"]) == 12


def test_a_shared_line_to_check_leaves_out_no_subject():
    names, found = _fleet(40, "app:1.0", "app:2.0")
    for page in (text.render(found), markdown.render(found, "Review")):
        assert all(name in page for name in names)
    assert len(text.render(found).splitlines()) <= 10


@pytest.mark.parametrize("new", ["bitnami/postgresql:17.0", "postgres:latest", "postgres:pg17"])
def test_a_databases_major_version_is_found_under_another_name(new):
    assert [line for line in lines(_image("postgres:15.4", new)) if line.startswith("CHECK") and "major" in line]


@pytest.mark.parametrize(("key", "level"), [("tier", Level.CHECK), ("team", Level.ROUTINE)])
def test_a_label_is_to_check_if_a_service_selects_by_it(key, level):
    def pods(value):
        return k8s("Deployment", "admin", spec={"template": {"metadata": {"labels": {key: value}}, "spec": {}}})

    service = k8s("Service", "front", spec={"selector": {"tier": "front"}})
    same = entry("kubernetes_manifest.front", {"manifest": service}, {"manifest": service})
    assert min(each.level for each in report(same, manifest(pods("back"), pods("front"))).stacks[0].findings) is level


def test_the_arguments_of_a_login_server_are_to_check():
    change = manifest(*(_pods(image="oauth2-proxy:v7", args=args) for args in (["-a"], ["--skip-auth-regex=.*"])))
    assert lines(change)[0].startswith("CHECK")


def test_a_role_that_gains_a_wildcard_is_not_said_to_lose_what_that_covers():
    secrets = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}
    (line,) = lines(manifest(*(k8s("ClusterRole", rules=[rule]) for rule in (secrets, ALL))))
    assert line.startswith("CHECK")
    assert "no longer" not in line
