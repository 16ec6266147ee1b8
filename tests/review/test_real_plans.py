"""One deployed edge, and the reviews of changes to its code. Drift comes last, as it edits the cluster."""

import json
import shlex
from pathlib import Path

import pytest

from gatehouse.review.readers.outages import ENDS_CONNECTIONS
from tests.support.project import Project, commit_all, run

pytestmark = pytest.mark.filterwarnings("ignore:GitSource")  # the chart is named by a tag, which could move

APP = Path(__file__).with_name("app.py").read_text()
HOSTS = {"www": "192.0.2.1", **{f"h{n}": f"192.0.2.{n + 100}" for n in range(6)}}
DATA, SCRATCH = {"size": "2Gi", "access_mode": "ReadWriteMany"}, {"size": "1Gi", "retain": False}
DEPLOYED = {
    "zones": ["example.test", "other.test"],
    "nameservers": ["ns1"],
    "hosts": HOSTS,
    "ports": [],
    "volumes": {"data": DATA, "scratch": SCRATCH},
    "mounted": "data",
    "revision": 1,
    "id": "web",
    "image": "busybox",
    "replicas": 1,
    "env": {"MODE": "slow"},
    "ndots": 5,
    "routes": {"app.example.test": "certificate"},
    "namespace": True,
    "traefik": {},
    "keys": ["password", "user"],
    "chart": "v12.1.0",
    "rules": [],
    "ranges": ["10.0.0.0/8"],
}
PASSWORD = "pw-7c1e5f0b"
RESTARTS = "restarts 1 pod, starting new ones first"
CODE_ALONE = "This compares code with code, and not with the live system.\n"

# The change, and lines that its review has.
EVERYDAY = {
    "record": (
        {"hosts": {**HOSTS, "www": "192.0.2.2"}},
        ["example.test: www A 192.0.2.1 -> 192.0.2.2 (cached for up to 300 s)"],
    ),
    "port": ({"ports": [31222]}, [f"CHECK rv-edge/rv: opens 31222/TCP to git/ssh:22; {RESTARTS}; {ENDS_CONNECTIONS}"]),
    "host": (
        {"routes": {**DEPLOYED["routes"], "new.example.test": None}},
        [
            "CHECK new.example.test: newly public through the ingress rv to rv-apps/web, with no TLS",
            "example.test: adds new A 192.0.2.10",
        ],
    ),
    "tls": (
        {"routes": {"app.example.test": None}},
        ["CHECK app.example.test: loses its TLS; no longer redirects to HTTPS"],
    ),
    "ndots": ({"ndots": 2}, [f"rv-apps/web: ndots 5 -> 2; {RESTARTS}"]),
    "image": (
        {"image": "example/web:2"},
        [f"rv-apps/web: image gatehouse.invalid/busybox:local -> example/web:2; {RESTARTS}"],
    ),
    "replicas": ({"replicas": 3}, ["edge: 1 routine", "rv-apps/web: replicas 1 -> 3"]),
    "config": ({"env": {"MODE": "fast"}}, ["rv-apps/env: ConfigMap MODE slow -> fast", f"rv-apps/web: {RESTARTS}"]),
    "rotation": ({"revision": 2}, ["Secret rv-apps/db: its values are sent again", f"rv-apps/web: {RESTARTS}"]),
    "growth": (
        {"volumes": {"data": {**DATA, "size": "3Gi"}, "scratch": SCRATCH}},
        ["volume rv-apps/data grows from 2Gi to 3Gi"],
    ),
    "refactoring": (
        {"id": "renamed", "hosts": dict(reversed(HOSTS.items())), "zones": DEPLOYED["zones"][::-1]},
        ["edge: no changes"],
    ),
}
DANGEROUS = {
    "volume": ({"volumes": {"data": DATA}}, "volume rv-apps/scratch (1Gi) is deleted, with its data"),
    "move": (
        {"volumes": {"fresh": DATA, "scratch": SCRATCH}, "mounted": "fresh"},
        "rv-apps/web: /data moves from the volume rv-apps/data to the new, empty volume rv-apps/fresh",
    ),
    "shrink": (
        {"volumes": {"data": {**DATA, "size": "1Gi"}, "scratch": SCRATCH}},
        "volume rv-apps/data shrinks from 2Gi to 1Gi, which Kubernetes refuses",
    ),
    "zone": ({"zones": ["example.test"]}, "zone other.test (10 records) is removed from rv-dns/dns"),
    "namespace": ({"namespace": False}, "namespace rv-own is deleted, with everything in it"),
}

CHANGES = {name: change for name, (change, _) in (EVERYDAY | DANGEROUS).items()}
# Changes that share a plan, as they touch different settings and no two of them restart the Workload.
TOGETHER = (
    ("record", "ndots", "tls"),
    ("port", "image", "growth"),
    ("host", "config"),
    ("rotation", "volume"),
    ("zone", "shrink"),
    ("move", "namespace"),
    ("replicas",),
    ("refactoring",),
)
assert sorted(name for names in TOGETHER for name in names) == sorted(CHANGES)


ROLE = """{{ with .Values.rules }}
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: rv-database}, rules: {{ toJson . }} }
{{ end }}"""


def _chart_in_git(folder):
    (folder / "templates").mkdir()
    (folder / "templates/role.yaml").write_text(ROLE)
    for version in ("12.1.0", "16.0.0"):
        (folder / "Chart.yaml").write_text(f"apiVersion: v2\nname: database\nversion: {version}\n")
        commit_all(folder)
        run("git", "tag", f"v{version}", cwd=folder)
    return str(folder)


def _set(project, change):
    (project.folder / "settings.json").write_text(json.dumps({**DEPLOYED, **change}))
    project.synth_app(APP)


@pytest.fixture(scope="module")
def deployed(live, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("review"))
    env = {**live.env, "DATABASE_CHART": _chart_in_git(tmp_path_factory.mktemp("database"))}
    project.env = {**env, "TF_VAR_secret_rv_apps_db_password": PASSWORD, "TF_VAR_secret_rv_apps_db_user": "u-41d2"}
    _set(project, {})
    commit_all(project.folder)
    project.apply()
    project.env = env  # a review needs no Secret's value
    yield project
    live.kubectl("delete", "namespace", "rv-dns", "rv-edge", "rv-apps", "rv-own", "--wait=false")


def _against_head(project, change, expect):
    """The review of code against code, without its last line, which says so."""
    _set(project, change)
    review, ending, rest = project.gatehouse("review", "--base", "HEAD", expect=expect).stdout.partition(CODE_ALONE)
    assert (ending, rest) == (CODE_ALONE, "")
    return review


def _assert_says(review, names):
    print(review)
    lines = [" ".join(line.split()) for line in review.splitlines()]
    assert set(lines) >= {line for name in names if name in EVERYDAY for line in EVERYDAY[name][1]}
    blocked = [f"BLOCKED {DANGEROUS[name][1]}" for name in names if name in DANGEROUS]
    assert sorted(line for line in lines if line.startswith("BLOCKED")) == sorted(blocked)


@pytest.mark.parametrize("name", CHANGES)
def test_each_change_is_short_and_blocked_only_if_it_is_dangerous(live, deployed, name):
    review = _against_head(deployed, CHANGES[name], 3 if name in DANGEROUS else 0)
    _assert_says(review, [name])
    assert len(review.splitlines()) <= 10


@pytest.mark.parametrize("names", TOGETHER, ids="-".join)
def test_the_live_review_says_the_same_as_that_of_the_code(live, deployed, names):
    expect = 3 if DANGEROUS.keys() & names else 0
    code = _against_head(deployed, {key: value for name in names for key, value in CHANGES[name].items()}, expect)
    assert deployed.gatehouse("review", expect=expect).stdout == code
    _assert_says(code, names)


def test_what_opens_or_is_a_major_version_is_to_check_both_live_and_in_the_code(live, deployed):
    change = {
        "traefik": {"static": {"api": {"insecure": True, "dashboard": True}}},
        "keys": ["password"],
        "chart": "v16.0.0",
        "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}],
        "ranges": ["0.0.0.0/0"],
    }
    print(code := _against_head(deployed, change, 0))
    assert deployed.gatehouse("review").stdout == code
    for said in (
        "rv-edge/rv: ConfigMap traefik.yaml.api.",
        "Secret rv-apps/db: its key user is removed",
        "rv-apps/database: chart version 12.1.0 -> 16.0.0, a new major version",
        "rv-database: ClusterRole may * *.*",
        'terraform_data.group: input.cidr_blocks ["10.0.0.0/8"] -> ["0.0.0.0/0"], which widens a network to every',
    ):
        assert f"CHECK    {said}" in code


def test_a_committed_line_accepts_that_change_alone_and_base_touches_nothing(live, deployed):
    _set(deployed, {"namespace": False, "volumes": {"data": DATA}})
    deployed.write_app(APP)  # the real app, which could write into the project
    accepted = deployed.folder / "accepted-changes.txt"
    accepted.write_bytes(
        f"\ufeff# it was never used\r\nedge: {DANGEROUS['volume'][1]}  \r\nedge: zone x is removed".encode()
    )
    files = {path: path.stat().st_mtime_ns for path in deployed.folder.rglob("*")}
    try:
        output = deployed.gatehouse("review", "--base", "HEAD", expect=3).stdout
        assert {path: path.stat().st_mtime_ns for path in deployed.folder.rglob("*")} == files
    finally:
        accepted.unlink()
    assert output.startswith("edge: 1 blocked, 1 accepted\nBLOCKED  namespace rv-own")
    assert "remove it: edge: zone x is removed" in output
    assert "no revision 'nonsense'" in deployed.gatehouse("review", "--base", "nonsense", expect=1).stderr


def test_a_stack_that_fails_to_plan_is_an_error(live, deployed, tmp_path):
    _set(deployed, {})
    config = json.loads(live.embedded.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = "https://127.0.0.1:1"
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    deployed.write_app(APP)
    env = {"GATEHOUSE_CLUSTER": str(tmp_path), "DATABASE_CHART": deployed.env["DATABASE_CHART"]}
    output = run("gatehouse", "review", cwd=deployed.folder, env=env, expect=1).stdout
    assert output.startswith("edge: failed to plan\nERROR    `terraform plan` failed")
    assert "connection refused" in output


def test_verify_reports_drift_in_the_same_terms_and_its_commands_repair_it(live, deployed):
    _set(deployed, {})

    def drift():
        output = deployed.gatehouse("verify", expect=3).output  # the route's certificate does not exist
        assert "Drift was not checked" not in output
        assert PASSWORD not in output
        return output.partition("\nThe release ")[2]

    live.kubectl("rollout", "restart", "-n", "rv-apps", "deploy/web")
    assert drift() == ""
    zone = live.get("rv-dns", "configmap", "dns")["data"]["other.test.zone"].replace("192.0.2.1\n", "192.0.2.9\n")
    live.kubectl("patch", "-n", "rv-dns", "configmap/dns", "-p", json.dumps({"data": {"other.test.zone": zone}}))
    live.kubectl("delete", "-n", "rv-dns", "pdb/dns")
    live.kubectl("scale", "-n", "rv-apps", "deploy/web", "--replicas=2")
    live.kubectl("set", "env", "-n", "rv-apps", "deploy/web", "DEBUG=1")
    token = [{"op": "remove", "path": "/spec/template/spec/automountServiceAccountToken"}]
    live.kubectl("patch", "-n", "rv-apps", "deploy/web", "--type=json", "-p", json.dumps(token))
    assert deployed.gatehouse("review").stdout == "edge: no changes\n"

    print(found := drift())
    assert {line.strip() for line in found.splitlines()} >= {
        "other.test: www A 192.0.2.1 -> 192.0.2.9 (cached for up to 300 s)",
        "rv-dns/dns: PodDisruptionBudget is deleted",
        "rv-apps/web: replicas 1 -> 2",
        "rv-apps/web: Deployment automountServiceAccountToken false -> none; "
        "containers[main].env[DEBUG].value none -> 1",
    }
    for line in found.splitlines():
        if "Repair it: " in line:
            run(*shlex.split(line.partition("Repair it: ")[2]))
    assert drift() == ""
    assert deployed.gatehouse("review").stdout == "edge: no changes\n"
