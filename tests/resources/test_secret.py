import base64
import hashlib
import re
import ssl
from pathlib import Path

import pytest

from constructs_lib import ConfigError, Secret, Workload
from gatehouse.review.judge import judge
from tests.review.plans import lines_of, two_synths
from tests.support.certificates import write_certificate
from tests.support.live import IDLE
from tests.support.project import refused, released, run


def test_a_missing_value_fails_the_deploy_at_once_with_its_name(project):
    project.write_app(
        f"""
        from cdktf import App
        from constructs_lib import Cluster, ClusterStack, Secret
        app = App()
        stack = ClusterStack(app, "edge", cluster=Cluster(kubeconfig="kubeconfig", context="{project.offline.context}"))
        Secret(stack, "db", namespace="my-apps", keys=["pass.word"])
        app.synth()
        """
    )
    output = project.cdktf("deploy", "--auto-approve", expect=1).output
    assert "Set TF_VAR_secret_my_apps_db_pass_word" in output
    assert "Enter a value" not in output


def test_a_rotation_reaches_the_process_and_a_new_key_needs_no_new_revision(live, project, namespace):
    def deploy(value, keys, revision):
        def build(stack):
            secret = Secret(stack, "db", namespace=namespace, keys=keys, revision=revision)
            env = {key: secret.ref(key) for key in keys}
            Workload(stack, "app", namespace=namespace, image="busybox", command=IDLE, env=env)
            project.env = {secret.variable(key): f"{key} {value}" for key in keys}

        assert value not in project.deploy(build, live.cluster).output
        return live.exec(namespace, live.newest_pod(namespace), "sh", "-c", 'printf %s "$a|$b"')

    assert deploy("${first}\n", ["a"], 1) == "a ${first}\n|"
    assert deploy("the-second", ["a"], 2) == "a the-second|"
    assert deploy("the-second", ["a", "b"], 2) == "a the-second|b the-second"


def test_bytes_arrive_exactly_as_base64(live, project, namespace):
    content = base64.b64encode(b"\xef\xbb\xbf" + "e\u0301".encode() + bytes(range(256))).decode()
    project.synth_stack(lambda s: Secret(s, "x", namespace=namespace, keys=["key"], base64=True), live.cluster)
    project.env = {project.built.variable("key"): "not base64!"}
    assert "Encode as base64" in project.apply(expect=1).output
    project.env = {project.built.variable("key"): content}
    project.apply()
    assert live.get(namespace, "secret", "x")["data"] == {"key": content}
    project.assert_no_changes()
    assert content not in (project.folder / "terraform.edge.tfstate").read_text()


def _with_certificate(project, files):
    """Returns the Secret's block, and the pod templates of an app that reads its key and of one that does not."""

    def build(stack):
        secret = Secret(stack, "tls", namespace="a", files={**files, "note": "note.txt"})
        for key in ("tls.key", "note"):
            Workload(stack, key.replace(".", "-"), namespace="a", image="busybox", env={"A": secret.ref(key)})

    stack = project.synth_stack(build)
    pods = (released(stack, f"release_a_{name}")[f"Deployment/{name}"] for name in ("tls-key", "note"))
    return stack["resource"]["kubernetes_secret_v1"]["secret_a_tls"], *(pod["spec"]["template"] for pod in pods)


def test_a_renewal_is_in_the_plan_and_restarts_only_the_pods_that_read_it(project):
    files = {name: str(project.folder / name) for name in ("tls.crt", "tls.key")}
    absent = _with_certificate(project, files)
    assert "gatehouse/certificate" not in absent[0]["metadata"]["annotations"]
    first = _with_certificate(project, write_certificate(project.folder))
    second = _with_certificate(project, write_certificate(project.folder))
    der = ssl.PEM_cert_to_DER_cert((project.folder / "tls.crt").read_text())
    assert hashlib.sha256(der).hexdigest()[:16] in second[0]["metadata"]["annotations"]["gatehouse/certificate"]
    assert first[0]["binary_data_wo_revision"] != second[0]["binary_data_wo_revision"]
    assert first[1] != second[1]
    assert absent[2] == first[2] == second[2]


def test_no_private_key_has_any_effect_on_the_plan_even_inside_the_certificates_file(project):
    files = write_certificate(project.folder)
    before, certificate = _with_certificate(project, files), (project.folder / "tls.crt").read_text()
    write_certificate(project.folder)
    (project.folder / "tls.crt").write_text((project.folder / "tls.key").read_text() + certificate)
    assert _with_certificate(project, files) == before


def test_a_review_of_code_sees_a_certificate_only_if_git_has_it(project, monkeypatch):
    monkeypatch.setenv("GATEHOUSE_OFFLINE", "1")
    run("git", "init", cwd=project.folder)
    files = write_certificate(project.folder)
    assert "gatehouse/certificate" not in _with_certificate(project, files)[0]["metadata"]["annotations"]
    run("git", "add", "tls.crt", cwd=project.folder)
    assert "gatehouse/certificate" in _with_certificate(project, files)[0]["metadata"]["annotations"]


def test_values_given_in_code_are_refused_and_not_repeated(project):
    with pytest.raises(ConfigError, match="values come from TF_VAR_") as refusal:
        project.synth_stack(lambda stack: Secret(stack, "x", namespace="a", keys={"password": "hunter2"}))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"keys": ["cert"], "type": "kubernetes.io/tls"}, "needs the keys tls.crt and tls.key"),
        ({"keys": ["a"], "files": {"b": "b.pem"}}, "cannot be mixed"),
        ({"files": {"a": "-----BEGIN\nhunter2"}}, "files['a'] is not a path"),
    ],
)
def test_keys_that_could_not_be_filled_are_refused(project, arguments, message):
    with refused("edge/x: ", message):
        project.synth_stack(lambda stack: Secret(stack, "x", namespace="a", **arguments))


def test_two_keys_never_share_a_variable(project):
    def build(stack):
        Secret(stack, "a-b", namespace="n", keys=["c"])
        Secret(stack, "a", namespace="n", keys=["b-c"])

    with refused("edge/a: the variable TF_VAR_secret_n_a_b_c is also declared by edge/a-b"):
        project.synth_stack(build)


def test_the_review_says_that_a_certificate_is_renewed(tmp_path):
    def build(stack):
        Secret(stack, "tls", namespace="a", files=write_certificate(Path.cwd()))

    (line,) = lines_of(judge([two_synths(tmp_path, build, build)], "plan"))
    assert line.startswith("Secret a/tls: its certificate is renewed: ")
    assert len({*re.findall("SHA-256 [0-9a-f]{16}", line)}) == 2
