import json

import pytest

from constructs_lib import Cluster, ClusterStack, ConfigError, Credentials, ExecPlugin, InCluster, KubernetesState
from gatehouse.review.sources import targets
from tests.support.project import Project, refused

HOST, SECRET = "https://127.0.0.1:1", "s3cret-in-the-code"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Credentials(host=HOST), "has 0 ways to log in"),
        (lambda: Credentials(host=HOST, token=SECRET, exec=ExecPlugin("login")), "has 2 ways to log in"),
        (lambda: Credentials(host=HOST, token=SECRET.encode()), "token is"),
        (lambda: Credentials(host="", token=SECRET), "host is empty"),
        (lambda: Credentials(host="http://127.0.0.1", token=SECRET), "it needs https://"),
        (lambda: Credentials(host=f"https://me:{SECRET}@127.0.0.1", token="x"), "takes no user"),
        (lambda: Credentials(host=HOST, client_key=SECRET), "client_key is not PEM text"),
        (lambda: Credentials(host=HOST, exec=SECRET), "pass an ExecPlugin"),
        (lambda: ExecPlugin("login", f"--password {SECRET}"), "one string for each argument"),
        (lambda: ExecPlugin("./login"), "give an absolute one"),
        (lambda: InCluster(folder="account"), "give an absolute path"),
        (lambda: Cluster(context="prod", credentials=SECRET), "pass Credentials or InCluster"),
        (lambda: Cluster(context="prod", kubeconfig="mine", credentials=InCluster()), "drop one"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_quoted(make, message):
    with pytest.raises(ConfigError, match=message) as refusal:
        make()
    assert SECRET not in str(refusal.value)


def with_token(token=SECRET, host=HOST):
    return Cluster(context="prod", credentials=Credentials(host=host, token=token))


def test_neither_a_repr_nor_the_declared_file_has_a_credential(project):
    plugin = Credentials(host=HOST, exec=ExecPlugin("login", [SECRET], {"KEY": SECRET}))
    assert SECRET not in repr([with_token(), plugin])
    project.synth_stack(lambda stack: None, with_token())
    assert json.loads((project.stack_folder() / "gatehouse.json").read_text()) == {"format": 1, "cluster": None}


def test_a_review_of_code_names_a_new_host_and_hides_a_new_token(tmp_path):
    old, new = Project(tmp_path), Project(tmp_path / "new")
    new.folder.mkdir()
    old.synth_stack(lambda stack: None, with_token())
    new.synth_stack(lambda stack: None, with_token(SECRET + "2", "https://127.0.0.1:2"))
    (finding,) = targets.between(old.stack_folder(), new.stack_folder())
    assert finding.sentence.endswith(f"another cluster: host {HOST} -> https://127.0.0.1:2, token changes")


def test_two_clusters_cannot_share_a_name(project):
    with refused("has a different host"):
        project.synth(
            lambda app: [ClusterStack(app, id, cluster=with_token(host=f"https://{id}.test")) for id in ("a", "b")]
        )


def test_the_state_cannot_be_kept_behind_credentials_or_sent_elsewhere(project, monkeypatch):
    with refused("KubernetesState cannot use Credentials"):
        project.synth_stack(KubernetesState("edge"), with_token())
    monkeypatch.setenv("KUBE_HOST", HOST)
    with refused("KUBE_HOST would send its Terraform state to another cluster"):
        project.synth_stack(KubernetesState("edge"))
