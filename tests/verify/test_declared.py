"""One deploy, compared with other code and after edits by hand. The tests follow on from each other."""

import json
import shlex
import shutil

import pytest

from tests.support.certificates import write_certificate
from tests.support.live import eventually
from tests.support.project import ROOT, Project, run

HOME, PASSWORD, VARIABLE = "declared", "s3cr3t-51c0", "TF_VAR_secret_declared_db_password"
APP = """
from dataclasses import replace
from cdktf import App
from constructs_lib import *
from gatehouse.embedded import embedded_cluster
from tests.support.live import IDLE
from tests.support.web import site

app, home = App(), dict(namespace="declared")
stack = ClusterStack(app, "edge", cluster=embedded_cluster())
public = IngressController(stack, "declared", replicas=1, service_type="ClusterIP", **home)
tls = Secret(stack, "tls", type="kubernetes.io/tls", files=FILES, **home)
public.publish(site(stack, "web", "declared").service, host="app.example.test", tls=tls)

data = Volume(stack, "data", name="data", size="1Gi", **home)
env = {"MODE": "a", "PASSWORD": Secret(stack, "db", keys=["password"], **home).ref("password")}
config = ConfigMapGenerator(stack, "settings", literals=["A=b"], hash_suffix=False, **home)
work = ["sh", "-c", 'trap exit TERM; until [ -e /data/stop ]; do sleep 1; done; echo "no $PASSWORD"; exit 7']
Workload(stack, "worker", image="busybox", command=work, env=env, env_from=[config], volumes={"/data": data}, **home)
HelmRelease(stack, "echo", chart=Chart.folder(CHART), values={"text": "one", "unset": None}, **home)

unset = {"name": "main", "image": "none", "imagePullPolicy": "", "args": None, "resources": {"limits": None}}
pod = {"terminationGracePeriodSeconds": None, "dnsPolicy": None, "containers": [unset]}
labels = {"app": "nulls"}
template = {"metadata": {"labels": labels, "creationTimestamp": None}, "spec": pod}
spec = {"replicas": 0, "strategy": None, "selector": {"matchLabels": labels}, "template": template}
nulls = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "nulls"}, "spec": spec}
HelmRelease(stack, "nulls", objects=[nulls], **home)
app.synth()
"""


class Deployed(Project):
    def write(self, *edits):
        source = APP.replace("FILES", repr(self.files)).replace("CHART", repr(str(self.outside / "chart")))
        for old, new in edits:
            assert old in source
            source = source.replace(old, new)
        self.synth_app(source)

    def verify(self, *flags, expect=3):
        output = self.gatehouse("verify", *flags, expect=expect).output
        assert PASSWORD not in output
        return " ".join(output.split())

    def report(self, *flags, expect=3):
        output = self.gatehouse("verify", "--format", "json", *flags, expect=expect).stdout
        assert PASSWORD not in output
        return json.loads(output)


@pytest.fixture(scope="module")
def deployed(live, tmp_path_factory):
    project = Deployed(tmp_path_factory.mktemp("declared"))
    project.env, project.outside = {**live.env, VARIABLE: PASSWORD}, tmp_path_factory.mktemp("outside")
    project.files = write_certificate(project.outside, days=2)
    shutil.copytree(ROOT / "tests/support/echo_chart", project.outside / "chart")
    project.write()
    project.apply()
    yield project
    live.kubectl("delete", "namespace", HOME, "--wait=false")


def _problems(report, kind):
    return {each["subject"]: " ".join(each["details"]) for each in report["problems"] if each["kind"] == kind}


def _ingress(name, **metadata):
    backend = {"service": {"name": "web", "port": {"number": 8080}}}
    rule = {"host": f"{name}.test", "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}
    body = {"metadata": {"name": name, **metadata}, "spec": {"ingressClassName": "declared", "rules": [rule]}}
    return json.dumps({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", **body})


def test_nulls_are_no_drift_and_warnings_fail_only_with_strict(live, deployed):
    live.kubectl("create", "-n", HOME, "-f", "-", input=_ingress("stray"))
    report = deployed.report(expect=0)
    assert (report["format"], report["passed"], report["drift"], report["problems"]) == (1, True, [], [])
    warnings = {each["kind"]: each for each in report["warnings"]}
    assert len(report["warnings"]) == 2
    assert warnings["expiring"]["subject"] == "declared/tls"
    assert warnings["undeclared-ingress"]["details"] == ["stray.test/ -> declared/web"]
    output = deployed.verify("--strict")
    assert "Warning: The certificate tls.crt in the Secret declared/tls expires on" in output
    assert "(in 2 days)" in output

    run(*shlex.split(warnings["undeclared-ingress"]["advice"].partition("remove it: ")[2]))
    assert "Warning" not in deployed.verify("--strict", "--expiry-days", "1", expect=0)


def test_status_has_a_row_for_each_component(deployed):
    rows = {line.split()[0]: " ".join(line.split()) for line in deployed.gatehouse("status").stdout.splitlines()}
    names = ("data", "db", "declared", "echo", "nulls", "settings", "tls", "web", "worker")
    assert [row for row in rows if row.startswith("edge/")] == [f"edge/{name}" for name in names]
    assert rows["edge/worker"] == "edge/worker declared ok 1/1 busybox:local - data 1Gi -"
    assert "ok 1/1 busybox:local app.example.test - certificate tls" in rows["edge/web"]
    assert rows["edge/web"].endswith("(in 2 days)")


def test_code_that_was_never_deployed_is_named_in_the_words_of_a_review(deployed):
    template = deployed.outside / "chart/templates/values.yaml"
    before = template.read_text()
    template.write_text(before + "  more: text\n")
    try:
        deployed.write(
            ('image="busybox"', 'image="example/worker:2", replicas=0'),
            ("exit 7", "exit 8"),
            ('"MODE": "a"', '"MODE": "b"'),
            ("A=b", "A=c"),
            ('"one"', '"two"'),
            ('size="1Gi"', 'size="2Gi"'),
            ('service_type="ClusterIP"', 'service_type="ClusterIP", service_annotations={"team": "edge"}'),
            ("app.synth()", 'Workload(stack, "new", image="busybox", command=IDLE, **home); app.synth()'),
        )
        report = deployed.report()
    finally:
        template.write_text(before)
        deployed.write()
    differs = _problems(report, "differs")
    assert differs.keys() == {f"declared/{name}" for name in ("worker", "settings", "echo", "volume-data", "declared")}
    for said in ("example/worker:2", "replicas 1 -> 0", "exit 8", "env[MODE].value a -> b"):
        assert said in differs["declared/worker"]
    assert "A b -> c" in differs["declared/settings"]
    assert "its chart changes in templates/values.yaml" in differs["declared/echo"]
    assert "text one -> two" in differs["declared/echo"]
    assert "grows from 1Gi to 2Gi" in differs["declared/volume-data"]
    assert "team none -> edge" in differs["declared/declared"]
    assert _problems(report, "missing").keys() == {"declared/new"}


def test_a_role_that_may_not_read_secrets_still_sees_an_undeployed_change(live, deployed):
    live.kubectl("create", "serviceaccount", "viewer", "-n", HOME)
    kinds = "pods,services,configmaps,pvc,serviceaccounts,deployments,replicasets,pdb,ingresses,endpointslices"
    kinds += ",ingressclasses,clusterroles,clusterrolebindings"
    live.kubectl("create", "clusterrole", "declared-viewer", "--verb=get,list", f"--resource={kinds}")
    binding = ("--clusterrole=declared-viewer", f"--serviceaccount={HOME}:viewer")
    live.kubectl("create", "clusterrolebinding", "declared-viewer", *binding)
    config = json.loads(live.kubectl("config", "view", "--flatten", "-o", "json").stdout)
    config["users"][0]["user"] = {"token": live.kubectl("create", "token", "viewer", "-n", HOME).stdout.strip()}
    (limited := deployed.outside / "limited").write_text(json.dumps(config))
    as_viewer = "embedded_cluster())", f"replace(embedded_cluster(), kubeconfig={str(limited)!r}))"
    no_route = "public.publish(", "dict(a="  # only the embedded cluster's own kubeconfig gets a relay to its Services
    try:
        deployed.write(as_viewer, no_route, ('"MODE": "a"', '"MODE": "b"'))
        report = deployed.report()
    finally:
        deployed.write()
    assert [(each["subject"], each["kind"]) for each in report["problems"]] == [("declared/worker", "differs")]
    assert "env[MODE].value a -> b" in _problems(report, "differs")["declared/worker"]
    assert "Drift was not checked" in " ".join(report["unchecked"])
    assert "The Secret declared/db was not checked" in " ".join(report["unchecked"])


def test_a_renewed_certificate_differs_until_a_deploy_sends_it_with_no_new_revision(live, deployed):
    pods = {pod["metadata"]["uid"] for pod in live.every(HOME, "pods")}
    write_certificate(deployed.outside, days=90)
    deployed.write()
    output = deployed.verify()
    assert "its certificate tls.crt is renewed: valid until" in output
    assert "but the file of the Secret declared/tls has one that is valid until" in output
    assert "0 added, 1 changed, 0 destroyed" in deployed.apply().output
    assert "https 200 ok" in deployed.verify("--strict", expect=0)
    assert {pod["metadata"]["uid"] for pod in live.every(HOME, "pods")} == pods


def test_what_is_gone_edited_left_over_or_crashing_is_each_named(live, deployed):
    live.exec(HOME, "deploy/worker", "touch", "/data/stop")
    live.helm("uninstall", "-n", HOME, "echo")
    live.kubectl("delete", "-n", HOME, "--wait=false", "pvc/data", "secret/tls")
    live.kubectl("patch", "-n", HOME, "configmap/settings", "-p", '{"data": {"EXTRA": "1"}}')
    live.kubectl("patch", "-n", HOME, "service/web", "-p", '{"spec": {"externalIPs": ["192.0.2.9"]}}')
    live.kubectl(
        "patch", "-n", HOME, "deploy/nulls", "-p", '{"spec": {"template": {"spec": {"dnsPolicy": "Default"}}}}'
    )
    release = {"meta.helm.sh/release-name": "routes-gone", "meta.helm.sh/release-namespace": HOME}
    labels = {"app.kubernetes.io/name": "gatehouse-route"}
    live.kubectl("create", "-n", HOME, "-f", "-", input=_ingress("old", labels=labels, annotations=release))
    worker = "pods", "-l", "app.kubernetes.io/instance=worker"
    eventually(lambda: live.every(HOME, *worker)[0]["status"]["containerStatuses"][0]["restartCount"])
    deployed.env[VARIABLE] = "another"

    report = deployed.report()
    assert _problems(report, "missing").keys() == {"declared/echo", "declared/data", "declared/tls"}
    differs = _problems(report, "differs")
    assert "EXTRA 1 -> none" in differs["declared/settings"]
    assert "192.0.2.9" in differs["declared/web"]
    assert differs["declared/db"] == f"its key password is not what {VARIABLE} holds"
    crash = _problems(report, "unhealthy")["declared/worker"]
    assert "the container main exited with code 7" in crash
    assert "| no (secret)" in crash
    assert [each["release"] for each in report["drift"]] == ["declared/nulls"]
    (left,) = (each["differences"][0] for each in report["routes_and_ports"] if each["route_or_port"] == "old.test/")
    assert "its release declared/routes-gone is in no stack of this app" in left
    assert left.endswith("uninstall -n declared routes-gone")


@pytest.mark.parametrize("command", [["verify"], ["verify", "--server", "127.0.0.1"], ["status"]])
def test_an_unreachable_cluster_is_an_error_even_with_nothing_to_ask(project, tmp_path_factory, command):
    elsewhere = Project(tmp_path_factory.mktemp("gone"))
    project.synth_app(
        f"""
        from cdktf import App
        from constructs_lib import *
        app = App()
        cluster = Cluster(kubeconfig={str(elsewhere.folder / elsewhere.offline.kubeconfig)!r}, context="gone")
        Workload(ClusterStack(app, "edge", cluster=cluster), "worker", namespace="apps", image="busybox")
        app.synth()
        """
    )
    error = project.gatehouse(*command, expect=1).stderr
    assert error.startswith("error: edge: cannot read the cluster 'gone': ")
    assert "connection refused" in error


def test_an_outward_service_whose_selector_matches_no_pod_is_a_warning(live, project, namespace):
    def service(name, instance, kind="NodePort"):
        spec = {"type": kind, "selector": {"app.kubernetes.io/instance": instance}, "ports": [{"port": 80}]}
        return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}

    services = [service("served", "web"), service("emptied", "gone"), service("inner", "gone", "ClusterIP")]
    project.env = live.env
    project.synth_app(
        f"""
        from cdktf import App
        from constructs_lib import *
        from gatehouse.embedded import embedded_cluster
        from tests.support.web import site
        stack = ClusterStack(app := App(), "edge", cluster=embedded_cluster())
        site(stack, "web", {namespace!r})
        HelmRelease(stack, "front", namespace={namespace!r}, objects={services!r})
        app.synth()
        """
    )
    project.apply()
    warnings = json.loads(project.gatehouse("verify", "--format=json").stdout)["warnings"]
    assert [each["subject"] for each in warnings if each["kind"] == "unhealthy"] == [f"{namespace}/emptied"]
