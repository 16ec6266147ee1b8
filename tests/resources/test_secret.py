import base64

import pytest

from constructs_lib import ConfigError, Secret, Workload
from tests.support.live import IDLE
from tests.support.project import refused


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
