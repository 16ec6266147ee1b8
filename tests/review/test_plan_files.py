"""`--plan` on real plans of a stack that does not use Gatehouse, and on files that are not plans."""

import base64
import json
import sys

import pytest

from gatehouse.cluster import CONTEXT
from gatehouse.review.rest import NOT_UNDERSTOOD
from tests.contract.catalog import CHART
from tests.review.plans import entry, k8s, lines, manifest, plan, release
from tests.support.project import run

# Each secret is `planted-` and a name, and changes between the two applies.
STACK = """
terraform {
  required_providers {
    kubernetes = { source = "hashicorp/kubernetes" }
    helm       = { source = "hashicorp/helm" }
  }
}
variable "n" {}
variable "ns" {}
variable "hidden" { sensitive = true }
provider "kubernetes" { config_context = "CONTEXT" }
provider "helm" { kubernetes = { config_context = "CONTEXT" } }

resource "kubernetes_secret_v1" "a" {
  metadata {
    name      = "a"
    namespace = var.ns
  }
  data        = { plain = "planted-data-${var.n}", drifting = "planted-drift" }
  binary_data = { raw = base64encode("planted-binary-${var.n}") }
}
resource "kubernetes_config_map_v1" "a" {
  metadata {
    name        = "a"
    namespace   = var.ns
    annotations = { copy = nonsensitive(var.hidden), encoded = base64encode(nonsensitive(var.hidden)) }
  }
  data = {
    "db.example.test" = "@ 60 IN SOA ns admin ${var.n} 1 1 1 1\\nwww 60 IN A 192.0.2.${var.n}\\n"
    "app.conf" = "mode=${var.n}\\nurl=postgres://me:planted-url-${var.n}@db\\npassword = planted-line-${var.n}\\n"
    "tls.pem"         = "-----BEGIN PRIVATE KEY-----\\nplanted-pem-${var.n}\\n-----END PRIVATE KEY-----\\n"
  }
}
resource "kubernetes_deployment_v1" "a" {
  wait_for_rollout = false
  metadata {
    name      = "a"
    namespace = var.ns
  }
  spec {
    replicas = var.n - 1
    selector { match_labels = { app = "a" } }
    template {
      metadata { labels = { app = "a" } }
      spec {
        container {
          name  = "main"
          image = "app.invalid/app:${var.n}"
          args  = ["--token", "planted-flag-${var.n}", "--api-key=planted-option-${var.n}"]
          env {
            name  = "MARKED"
            value = var.hidden
          }
          env {
            name  = "DB_PASSWORD"
            value = "planted-env-${var.n}"
          }
        }
        dns_config {
          option {
            name  = "ndots"
            value = var.n
          }
        }
      }
    }
  }
}
resource "kubernetes_persistent_volume_claim_v1" "a" {
  count            = var.n == "1" ? 1 : 0
  wait_until_bound = false
  metadata {
    name      = "a"
    namespace = var.ns
  }
  spec {
    access_modes = ["ReadWriteOnce"]
    resources { requests = { storage = "1Gi" } }
  }
}
resource "helm_release" "a" {
  name          = "echo"
  namespace     = var.ns
  chart         = "CHART"
  values = [
    yamlencode({ text = var.hidden }),
    yamlencode({ number = var.n, auth = { password = "planted-value-${var.n}" } }),
  ]
  set_sensitive = [{ name = "other", value = "planted-set-${var.n}" }]
}
resource "terraform_data" "a" { input = { nested = [var.hidden] } }
output "a" {
  value     = "planted-output-${var.n}"
  sensitive = true
}
"""


def _review(folder, *arguments, expect=0, **options):
    return run(sys.executable, "-m", "gatehouse", "review", *arguments, cwd=folder, expect=expect, **options)


@pytest.mark.parametrize("program", ["terraform", "tofu"])
def test_a_plain_stack_is_understood_and_no_planted_secret_is_in_any_format(live, namespace, tmp_path, program):
    def terraform(*arguments, n=1):
        variables = {"TF_VAR_n": str(n), "TF_VAR_ns": namespace, "TF_VAR_hidden": f'planted-"variable"-{n}'}
        return run(
            program, *arguments, cwd=tmp_path, env={**variables, "KUBE_CONFIG_PATH": str(live.embedded.kubeconfig)}
        )

    def save_plan(name, *arguments, n):
        terraform("plan", "-out=plan.bin", *arguments, n=n)
        (tmp_path / name).write_text(terraform("show", "-json", "plan.bin").stdout)

    (tmp_path / "main.tf").write_text(STACK.replace("CONTEXT", CONTEXT).replace("CHART", str(CHART)))
    live.kubectl("create", "namespace", namespace)
    terraform("init")
    save_plan("first.json", n=1)
    terraform("apply", "plan.bin")
    live.kubectl("patch", "-n", namespace, "secret/a", "-p", '{"stringData": {"drifting": "planted-by-hand"}}')
    save_plan("update.json", n=2)
    save_plan("destroy.json", "-destroy", n=2)
    update = json.loads((tmp_path / "update.json").read_text())
    for part in ("variables", "planned_values", "prior_state", "resource_drift", "resource_changes", "output_changes"):
        assert "planted-" in json.dumps(update[part])

    for options in (["--format=markdown"], ["--format=json"], [], ["--full"]):
        output = _review(tmp_path, "--plan", "first.json", "update.json", "destroy.json", *options, expect=3).output
        assert "planted" not in output
        assert base64.b64encode(b"planted-").decode()[:10] not in output
    print(output := output.replace(namespace, "ns"))
    for fragment in (
        "BLOCKED  volume ns/a (1Gi) is deleted, with its data",
        "example.test: www A 192.0.2.1 -> 192.0.2.2 (cached for up to 60 s)",
        "image app.invalid/app:1 -> app.invalid/app:2",
        "replicas 0 -> 1",
        "ndots 1 -> 2",
        "env[MARKED].value (secret) -> (another secret)",
        "its key drifting changes",
        "app.conf + mode=2",
        "number 1 -> 2",
    ):
        assert fragment in output
    assert "terraform show -json plan.bin" in _review(tmp_path, "--plan", "plan.bin", expect=1).stderr


def test_a_secret_object_anywhere_is_hidden_and_so_is_its_value_elsewhere():
    def objects(n):
        return {"extraObjects": [k8s("Secret", stringData={"a": f"planted-{n}"})], "note": f"it is planted-{n}"}

    secret = k8s("Secret", "y", data={"a": base64.b64encode(b"planted-3").decode()})
    found = lines(
        release(objects(1), objects(2)), manifest(None, secret), entry("a_b.c", {"d": "x"}, {"d": "planted-3"})
    )
    assert "Secret apps/x: its key a changes" in found
    assert f"CHECK a_b.c: d x -> (secret){NOT_UNDERSTOOD}" in found
    assert "planted" not in str(found)


def _config(text):
    return k8s("ConfigMap", data={"file": text})


@pytest.mark.parametrize(
    "template",
    [
        {
            "env": [
                {"name": name, "value": "planted-@"}
                for name in ("SECRET_KEY_BASE", "DB_PASSWORD_PROD", "ENCRYPTION_KEY")
            ]
        },
        {"env": [{"name": "DB_PASSWORD", "value": "planted-@"}, {"name": "A"}, {"name": "A"}]},
        {"credentials": {"aws": "planted-@"}, "tls": {"key": "planted-@"}},
        {"args": ["-c", "app --password planted-@"], "url": "postgres://me:planted-@/x+y@db/app"},
        {"extraObjects": {"a": k8s("Secret", stringData={"a": "planted-@"})}},
        {"extraManifests": ["apiVersion: v1\nkind: Secret\ndata:\n  a: planted-@"]},
        {
            "file": "tsig {\n secret k. planted-@\n}\nrequirepass planted-@\n"
            "password: |\n  planted-@\npwd=my planted-@ phrase"
        },
        {"file": "-----BEGIN PGP PRIVATE KEY BLOCK-----\r\nplanted-@\r\n-----END PGP PRIVATE KEY BLOCK-----\r\n"},
    ],
    ids=range(8),
)
def test_a_secret_that_nothing_marks_is_told_by_its_name_or_shape(template):
    old, new = (json.loads(json.dumps(template).replace("planted-@", f"planted-{n}")) for n in (1, 2))
    for found in (lines(release(old, new)), lines(release({}, new))):
        assert found
        assert "planted" not in str(found)


def test_hiding_a_secret_hides_nothing_else():
    key = "-----BEGIN PRIVATE KEY-----\nplanted\n-----END PRIVATE KEY-----\n"
    assert lines(manifest(_config(f"{key}allow: none"), _config(f"{key}allow: all"))) == [
        "apps/x: ConfigMap file - allow: none; file + allow: all"
    ]
    old, new = ({"note": f"token: {n}", "proxy_pass": f"a{n}", "workers": n} for n in (1, 5))
    assert lines(release(old, new))[1:] == [
        "| note token: (secret) changes in its secret",
        "| proxy_pass a1 -> a5",
        "| workers 1 -> 5",
    ]
    names = k8s("Secret", stringData={"database": "cache"})
    assert lines(manifest(names, names), manifest(k8s("PersistentVolumeClaim", "cache"), None)) == [
        "BLOCKED volume apps/cache is deleted, with its data"
    ]


def test_a_marked_secret_is_found_in_a_split_txt_record_and_inside_base64():
    secret = "planted" * 45
    zone = f'@ 60 SOA a b 1 1 1 1 1\nk 60 TXT "{secret[:255]}" "{secret[255:]}"\n'
    inside = base64.b64encode(f"admin:1{secret}".encode()).decode()
    found = str(
        lines(
            entry("a_b.c", None, {"d": secret, "e": inside}, after_sensitive={"d": True}),
            manifest(None, k8s("ConfigMap", data={"a.test": zone})),
        )
    )
    assert "k TXT" in found
    assert "planted" not in found
    assert inside[40:60] not in found


GOOD = plan(entry("a_b.c", {"d": 1}, {"d": 2}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD[:-20], "is cut off or damaged; run `terraform plan -out=plan.bin`, then"),
        (b"", "is cut off"),
        (GOOD + GOOD, "has more after its plan"),
        (GOOD.replace(b"1.2", b"2.0"), "has the plan format 2.0, and this reads 1.x; run `terraform show -json`"),
        (b"Terraform will perform the following actions", "is not JSON; run"),
        (b'{"@level":"info"}\n{"@level":"info"}', "is the log of `terraform plan -json`; run"),
        (b'{"format_version": "1.0", "values": {}}', "is a state, not a plan; run"),
        (b'{"resource": {}}', "is JSON, but not a plan; run"),
        (plan({"address": "a.b"}), "is not laid out as a plan; run"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(10),
)
def test_a_file_that_is_no_plan_gets_what_to_run(tmp_path, content, message):
    (tmp_path / "plan.json").write_bytes(content)
    result = _review(tmp_path, "--plan", "plan.json", expect=1)
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)
    assert message in result.stderr


def test_a_plan_reads_the_same_from_stdin_and_as_powershell_saves_it(tmp_path):
    (tmp_path / "edge.plan.json").write_bytes(GOOD.decode().encode("utf-16"))
    said = f"edge: 1 to check\nCHECK    a_b.c: d 1 -> 2{NOT_UNDERSTOOD}\n"
    assert _review(tmp_path, "--plan", "edge.plan.json").stdout == said
    assert _review(tmp_path, "--plan", "-", input=GOOD.decode()).stdout.startswith("plan: 1 to check")


def test_a_failed_plan_is_an_error_and_wrong_usage_is_refused(tmp_path):
    (tmp_path / "edge.json").write_bytes(plan(errored=True))
    assert _review(tmp_path, "--plan", "edge.json", expect=1).stdout.startswith("edge: failed to plan")
    assert "not both" in _review(tmp_path, "--plan", "edge.json", "--base", "main", expect=2).stderr
    assert "put --plan before" in _review(tmp_path, "edge.json", expect=2).stderr


def test_reading_a_plan_starts_no_node(tmp_path):
    (tmp_path / "edge.json").write_bytes(plan(release({"a": 1}, {"a": 2})))
    result = _review(tmp_path, "--plan", "edge.json", env={"PATH": "", "PYTHONPROFILEIMPORTTIME": "1"})
    assert "a 1 -> 2" in result.stdout
    assert "gatehouse.review.judge" in result.stderr
    assert "jsii" not in result.stderr


def test_an_unknown_value_is_not_taken_for_the_data_of_a_new_secret():
    secret = entry("kubernetes_secret_v1.new", None, {"metadata": [{"name": "new"}]}, after_unknown={"data": True})
    other = entry("x_y.z", {"a": "1"}, {"a": None}, after_unknown={"a": True})
    assert f"CHECK x_y.z: a 1 -> (known at apply){NOT_UNDERSTOOD}" in lines(secret, other)
