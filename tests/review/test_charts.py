"""Reviews of other projects' charts, which the real Helm renders."""

import json
import socket
import time

import pytest

from gatehouse.cluster.credentials import write_certificate
from gatehouse.review.change import objects_of
from gatehouse.review.judge import judge
from gatehouse.review.model import AT_APPLY, Resource, Stack
from gatehouse.review.output import as_json
from gatehouse.review.rendering import helm
from gatehouse.review.rendering.chance import TIME_ZONES, fitted, settled
from gatehouse.review.rendering.manifest import Manifests
from gatehouse.review.rendering.releases import Folders, with_charts
from tests.review.plans import lines_of
from tests.support.project import commit_all, run
from tests.synth.test_release import published, serving

CLAIM = """
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"""
ROLE = """
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "{{ .Release.Namespace }}-reader"}
rules: [{apiGroups: [""], resources: [nodes], verbs: [list]}]
"""
PODS = """
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {helm.sh/chart: "shop-{{ .Chart.Version }}"}
spec:
  replicas: {{ .Values.replicas | default 2 }}
  template:
    metadata:
      labels: {helm.sh/chart: "shop-{{ .Chart.Version }}"}
    spec:
      containers: [{name: web, image: "shop:1"}]
"""
CHANCE = """
{{- $ca := genCA "shop" 1 }}
{{- $found := lookup "v1" "Namespace" "" "default" }}
apiVersion: v1
kind: Secret
metadata: {name: keys}
data:
  password: {{ randAlphaNum 16 | b64enc }}
  ca: {{ $ca.Cert | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  day: {{ now | date "2006-01-02" | quote }}
  second: {{ now | unixEpoch | quote }}
  app.conf: |
    url=db://shop:{{ randAlphaNum 8 }}@db
    id={{ uuidv4 }}
    colour={{ .Values.colour | default "red" }}
{{ $ca.Cert | indent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "run-{{ randAlpha 8 | lower }}"}
"""
LOOKUP = """
apiVersion: v1
kind: ConfigMap
metadata: {name: looked-up}
data: {found: "{{ empty (lookup "v1" "Namespace" "" "default") }}", revision: "{{ .Release.Revision }}"}
"""


def write_chart(folder, version, *templates):
    (folder / "templates").mkdir(parents=True, exist_ok=True)
    (folder / "Chart.yaml").write_text(f"apiVersion: v2\nname: {folder.name.partition('-')[0]}\nversion: {version}\n")
    (folder / "templates/all.yaml").write_text("\n---\n".join(templates))
    return folder


@pytest.fixture
def chart(tmp_path):
    return lambda version, *templates: {"chart": str(write_chart(tmp_path / f"shop-{version}", version, *templates))}


@pytest.fixture
def review(tmp_path):
    """Each side is a release's settings, with its values as a dict."""

    def side(settings):
        return settings and {
            "name": "x",
            "namespace": "apps",
            **settings,
            "values": [json.dumps(settings.get("values", {}))],
        }

    def reviewed(before, after, *others):
        stack = Stack("edge", [Resource("helm_release.x", "helm_release", side(before), side(after)), *others])
        return judge(with_charts([stack], {"edge": Folders(tmp_path, tmp_path)}, helm.Helm(tmp_path)), "plan")

    return reviewed


def test_a_new_version_that_drops_a_claim_and_adds_a_role_says_so(chart, review):
    report = review(chart("1.0.0", CLAIM, PODS), chart("1.1.0", ROLE, PODS))
    assert report.blocked == ["edge: volume apps/data (1Gi) is deleted, with its data"]
    said = lines_of(report)
    assert "CHECK apps-reader: ClusterRole may list nodes" in said
    assert "apps/web: restarts 2 pods, starting new ones first" in said
    assert any("1.0.0 -> 1.1.0" in line for line in said)
    assert len(said) == 4


def test_a_value_is_reported_by_its_effect_and_what_is_random_is_no_change(chart, review):
    shop = chart("1.0.0", PODS, CHANCE)
    assert sorted(lines_of(review(shop, {**shop, "values": {"replicas": 3}}))) == [
        "apps/web: replicas 2 -> 3",
        "apps/x: changes the value replicas",
    ]


def test_a_change_beside_random_text_is_seen(chart, review):
    shop = chart("1.0.0", CHANCE.replace("genCA", "dict").replace('"shop" 1', '"Cert" "none"'))
    said = "\n".join(lines_of(review(shop, {**shop, "set": [{"name": "colour", "value": "blue"}]})))
    assert "app.conf - colour=red; app.conf + colour=blue" in said


def test_a_stored_manifest_differs_only_in_what_is_not_random(chart, tmp_path):
    folder, inputs = write_chart(tmp_path / "shop", "1.0.0", CHANCE.replace("now | unixEpoch", "1")), {}
    for colour in ("red", "blue"):
        inputs[colour] = helm.Inputs(name="x", namespace="apps", values=(f"colour: {colour}",), flags=())

    def objects(colour, zone):
        return Manifests().objects_in(helm.Helm(tmp_path).render(folder, inputs[colour], zone))

    new = settled(*(objects("blue", zone) for zone in TIME_ZONES))
    old = json.dumps(fitted(objects("red", "UTC"), new))
    assert old != json.dumps(new)
    assert old.replace("colour=red", "colour=blue") == json.dumps(new)


def test_a_label_on_every_object_takes_one_line_unless_kubernetes_acts_on_it(chart, review):
    kinds = ("ConfigMap", "Service", "ServiceAccount", "ClusterRole")
    labelled = "{apiVersion: v1, kind: %s, metadata: {name: %s, labels: {{ toJson .Values.labels }} } }"
    shop = chart("1.0.0", *(labelled % (kind, name) for kind in kinds for name in "abc"))
    assert lines_of(review(shop, {**shop, "values": {"labels": {"team": "a"}}})) == [
        "apps/x: changes the value labels.team; label team none -> a on 12 objects"
    ]
    obeyed = {"labels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}
    assert "ClusterRole" in "\n".join(lines_of(review(shop, {**shop, "values": obeyed})))


def test_a_manifest_is_read_as_kubernetes_reads_it():
    (body,) = Manifests().objects_in("{apiVersion: v1, kind: A, metadata: {name: a}, mode: 0644, open: no, open: yes}")
    assert (body["mode"], body["open"]) == (0o644, True)


def test_a_login_that_a_new_version_takes_off_its_ingress_is_to_check(chart, review):
    ingress = """{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, annotations: {%s}},
      spec: {ingressClassName: public, rules: [{host: shop.example.test, http: {paths: [
        {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}}"""
    login = "nginx.ingress.kubernetes.io/auth-type: basic, nginx.ingress.kubernetes.io/auth-secret: users"
    said = lines_of(review(chart("1.0.0", ingress % login), chart("1.0.1", ingress % "")))
    assert any(line.startswith("CHECK shop.example.test") and "no longer needs" in line for line in said)


def test_a_value_with_no_effect_is_to_check(chart, review):
    shop = chart("1.0.0", PODS)
    assert lines_of(review(shop, {**shop, "values": {"replicaz": 3}})) == [
        "CHECK apps/x: changes the value replicaz, with no effect on what the chart renders"
    ]


def test_a_wider_network_or_an_unknown_value_is_to_check_even_inside_a_secret(chart, review):
    shop = chart("1.0.0", "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {all: '{{ .Values }}'}}")
    old = {"allow": "10.0.0.0/8", "peer": "a"}
    said = lines_of(review({**shop, "values": old}, {**shop, "values": {"allow": "0.0.0.0/0", "peer": AT_APPLY}}))
    assert "CHECK apps/x: changes the value allow, which widens a network to every address" in said
    assert "CHECK apps/x: changes the value peer, for which the chart was given a placeholder" in said


def test_no_secret_of_a_chart_reaches_the_review(chart, review):
    shop = chart(
        "1.0.0",
        """{apiVersion: v1, kind: Secret, metadata: {name: login},
            data: {word: "{{ .Values.word | b64enc }}"}, stringData: {user: admin, file: "a: {{ .Values.inner }}"}}""",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {copy: '/admin?{{ .Values.word }}'}}",
    )
    old, new = ({**shop, "values": {"word": f"Tr0ub4dor-{n}", "inner": f"Tr0ub4dor+{n}"}} for n in "ab")
    said = as_json.render(review(old, new))
    assert "Tr0ub4dor" not in said
    assert "its key file changes; its key word changes" in said
    assert "/admin?(secret)" in said


def test_an_uninstall_is_blocked_by_a_claim_that_no_value_mentions_but_not_by_a_hook_or_a_kept_one(chart, review):
    def annotated(name, annotation):
        return CLAIM.replace("{name: data}", f"{{name: {name}, annotations: {{{annotation}}}}}")

    others = annotated("hook", "helm.sh/hook: pre-install"), annotated("kept", "helm.sh/resource-policy: keep")
    assert review(chart("1.0.0", CLAIM, *others), None).blocked == [
        "edge: volume apps/data (1Gi) is deleted, with its data"
    ]


def test_the_objects_of_an_unchanged_release_are_known_and_not_reported(chart, tmp_path):
    side = {"name": "x", **chart("1.0.0", CHANCE, CLAIM)}
    resources = [Resource("helm_release.x", "helm_release", side, {**side}), Resource("output.a", "output", None, {})]
    (stack,) = with_charts([Stack("edge", resources)], {"edge": Folders(tmp_path, tmp_path)}, helm.Helm(tmp_path))
    assert all(("PersistentVolumeClaim", "default", "data") in {i.key for i in s} for s in objects_of(stack.resources))
    assert lines_of(judge([stack], "plan")) == ["adds output.a"]


def test_a_chart_comes_from_a_repository_or_a_registry(review, tmp_path, monkeypatch):
    certificate = (tmp_path / "tls.crt", tmp_path / "tls.key")
    write_certificate(*certificate, hosts=[], addresses=["127.0.0.1"])
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
    with serving(published(tmp_path / "repository"), certificate) as host:
        old = {"chart": "echo", "version": "0.1.0", "repository": f"https://{host}", "values": {"number": 7}}
        new = {**old, "repository": f"oci://{host}/charts", "values": {"number": 8}}
        assert "ConfigMap number 7 -> 8" in "\n".join(lines_of(review(old, new)))
        gone = "\n".join(lines_of(review({**old, "version": "0.0.9"}, old)))
    assert "only its values were read, because Helm could not fetch the chart" in gone


def test_a_repository_that_does_not_answer_is_waited_for_once(review, monkeypatch):
    monkeypatch.setattr(helm, "FETCH_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        source = {"version": "1.0.0", "repository": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        others = [
            Resource(f"helm_release.{n}", "helm_release", None, {"name": n, "chart": n, **source}) for n in "abcdefgh"
        ]
        start = time.monotonic()
        said = lines_of(review(None, {"chart": "x", **source}, *others))
    assert time.monotonic() - start < 6
    assert sum("only its values were read, because Helm could not fetch the chart in 1 s" in line for line in said) == 9


def test_a_chart_that_fails_is_named_by_its_line_and_helm_is_not_quoted(chart, review):
    report = review(chart("1.0.0", CLAIM), chart("1.0.1", '{{ fail (print "Tr0ub" "4dor") }}'))
    (line,) = lines_of(report)
    assert line.startswith("CHECK")
    assert line.endswith("values were read, because Helm could not render the chart at shop/templates/all.yaml:1")
    assert "Tr0ub4dor" not in line


def test_without_helm_the_version_and_the_values_are_still_read(chart, review, monkeypatch):
    monkeypatch.setenv("PATH", "")
    said = "\n".join(lines_of(review(chart("1.0.0", CLAIM), {**chart("1.0.1", ROLE), "values": {"a": 1}})))
    for text in ("1.0.0 -> 1.0.1", "a none -> 1", "only its values were read, because helm is not on PATH"):
        assert text in said


@pytest.mark.parametrize(
    "values", [{"controller": {"electionID": "x-leader"}}, {"zoneFiles": [{"filename": "version-0123456789ab"}]}]
)
def test_the_chart_of_one_of_our_constructs_is_not_rendered(chart, review, values):
    old, new = (
        {**chart(version, template), "values": values} for version, template in (("1.0.0", CLAIM), ("1.0.1", ""))
    )
    assert not review(old, new).blocked


APP = """
from cdktf import App
from constructs_lib import Chart, Cluster, ClusterStack, HelmRelease

app = App()
stack = ClusterStack(app, "edge", cluster=Cluster(kubeconfig={kubeconfig!r}, context={context!r}))
for name in ("shop", "mall"):
    HelmRelease(stack, name, namespace={namespace!r} + "-" + name, chart=Chart.folder(name))
app.synth()
"""


def test_the_cluster_the_code_and_a_deploy_agree_on_charts_whose_old_folders_are_gone(live, project):
    """Helm stores all of `shop`, and of `mall` only what its subchart rendered."""

    def synth(version, *templates):
        write_chart(project.folder / "shop", version, CHANCE, LOOKUP, *templates)
        write_chart(project.folder / "mall", version)
        write_chart(project.folder / "mall/charts/stall", version, CHANCE, *templates)
        project.synth_app(
            APP.format(kubeconfig=str(live.cluster.kubeconfig), context=live.cluster.context, namespace="ch")
        )

    config = "{apiVersion: v1, kind: ConfigMap, metadata: {name: old}}"
    synth("1.0.0", config)
    (project.folder / ".gitignore").write_text("cdktf.out\n*.tfstate*\n")
    commit_all(project.folder)
    project.apply()
    run("rm", "-r", project.stack_folder() / "assets")
    synth("1.1.0", ROLE)
    code = project.gatehouse("review", "--base", "HEAD").stdout.partition("This compares code")[0]
    for name in ("shop", "mall"):
        assert f"ch-{name}-reader: ClusterRole may list nodes" in code
        assert f"ch-{name}/old: deletes ConfigMap" in code
    assert project.gatehouse("review").stdout == code
    assert code in project.gatehouse("deploy", expect=3).output
