"""The ways into a cluster, with the real providers, helm and kubectl. No pod runs here."""

import base64
import json
import socket
import textwrap

import pytest

from constructs_lib.kube.cluster_reader import ClusterReader
from gatehouse.errors import CommandError
from gatehouse.verify.api import Api
from tests.support.project import Project

APP = """
    from cdktf import App, DataResource, Fn, LocalBackend, TerraformStack, Token
    from constructs_lib import *

    app = App()
    {}
    Volume(stack, "data", name="data", namespace="{}", size="1Gi")
    app.synth()
"""


def app(namespace, stack):
    return textwrap.dedent(APP).format(textwrap.dedent(stack), namespace)


@pytest.fixture(scope="module")
def account(live, tmp_path_factory):
    """A folder like the one that the kubelet gives a pod, with the token of a real service account."""
    folder = tmp_path_factory.mktemp("account")
    live.kubectl("create", "serviceaccount", "deployer")
    live.kubectl("create", "clusterrolebinding", "deployer", "--clusterrole=cluster-admin", f"--user={DEPLOYER}")
    (folder / "token").write_text(live.kubectl("create", "token", "deployer").stdout)
    config = json.loads(live.kubectl("config", "view", "--flatten", "--output=json").stdout)
    cluster = config["clusters"][0]["cluster"]
    (folder / "ca.crt").write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
    (folder / "host").write_text(cluster["server"])
    (folder / "login").write_text(LOGIN)
    (folder / "login").chmod(0o755)
    return folder


LOGINS = "logins"
MADE = "terraform_data.cluster"
DEPLOYER = "system:serviceaccount:default:deployer"
LOGIN = """#!/bin/sh
[ -f "$ACCOUNT/$1" ] || { echo "Your session has expired" >&2; exit 1; }
printf '{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": "%s"}}' \\
    "$(cat "$ACCOUNT/$1")"
"""


def kubeconfig(file, cluster, user):
    context = {"name": "prod", "context": {"cluster": "one", "user": "one"}}
    clusters = [{"name": "one", "cluster": cluster}, {"name": "two", "cluster": {"server": "https://127.0.0.1:1"}}]
    users = [{"name": "one", "user": user}, {"name": "two", "user": {"token": "wrong"}}]
    config = {"apiVersion": "v1", "kind": "Config", "clusters": clusters, "users": users, "contexts": [context]}
    file.write_text(json.dumps(config))
    return str(file)


def plugin_kubeconfig(file, account, argument="token"):
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": str(account / "login"),
        "args": [argument],
        "env": [{"name": "ACCOUNT", "value": str(account)}],
    }
    server = {"server": (account / "host").read_text(), "certificate-authority": str(account / "ca.crt")}
    return kubeconfig(file, server, {"exec": plugin})


@pytest.fixture(scope="module")
def deployed(account, tmp_path_factory):
    """A stack that was deployed through a kubeconfig with an exec plugin."""
    project = Project(tmp_path_factory.mktemp("deployed"))
    project.synth_app(edge(f"kubeconfig={plugin_kubeconfig(account / 'kubeconfig', account)!r}"))
    project.apply()
    return project


def edge(arguments):
    return app(LOGINS, f'stack = ClusterStack(app, "edge", cluster=Cluster(context="prod", {arguments}))')


@pytest.fixture
def elsewhere():
    """The URL of another server. The test fails if anything has connected to it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"https://127.0.0.1:{listener.getsockname()[1]}"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_no_variable_redirects_a_provider_helm_or_kubectl(deployed, account, elsewhere, monkeypatch):
    other = kubeconfig(deployed.folder / "other", {"server": elsewhere}, {"token": "wrong"})
    servers = "KUBE_HOST KUBE_PROXY_URL HELM_KUBEAPISERVER KUBERNETES_MASTER"
    words = "KUBE_TOKEN KUBE_USER KUBE_TLS_SERVER_NAME HELM_KUBETOKEN HELM_KUBEASUSER HELM_KUBECONTEXT HELM_NAMESPACE"
    variables = {
        **dict.fromkeys(servers.split(), elsewhere),
        **dict.fromkeys(words.split(), "wrong"),
        **dict.fromkeys(("KUBECONFIG", "KUBE_CONFIG_PATH"), other),
        **dict.fromkeys(("KUBE_CTX_CLUSTER", "KUBE_CTX_AUTH_INFO"), "two"),
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": elsewhere.rpartition(":")[2],
    }
    monkeypatch.setattr(deployed, "env", variables)
    deployed.assert_no_changes()
    deployed.gatehouse("verify")
    with monkeypatch.context() as patched:
        for name, value in variables.items():
            patched.setenv(name, value)
        assert "data" in ClusterReader(account / "kubeconfig", "prod").helm("list", "-n", LOGINS)


def test_kube_config_paths_fails_the_plan_and_helm_forgets_no_release(deployed, elsewhere, monkeypatch):
    other = kubeconfig(deployed.folder / "other", {"server": elsewhere}, {"token": "wrong"})
    monkeypatch.setattr(deployed, "env", {"KUBE_CONFIG_PATHS": other})
    state = next(deployed.folder.glob("terraform.edge.tfstate"))
    assert "gatehouse_helm_connects" in deployed.terraform("destroy", "-auto-approve", expect=1).output
    assert f"volume_{LOGINS}_data" in state.read_text()


def test_a_plugin_that_fails_is_quoted(deployed, account):
    file = deployed.folder / "expired"
    plugin_kubeconfig(file, account, "nothing")
    with pytest.raises(CommandError, match="Your session has expired"):
        Api(file, "prod").ping()


def test_a_stack_changes_to_the_service_account_of_a_pod_with_no_change(deployed, account):
    host = (account / "host").read_text()
    deployed.synth_app(edge(f"credentials=InCluster(host={host!r}, folder={str(account)!r})"))
    deployed.assert_no_changes()
    assert "1 resource" in deployed.gatehouse("verify").stdout


def test_one_deploy_makes_the_credentials_and_uses_them(project, account, namespace):
    token = (account / "token").read_text()
    source = f"""
        outputs = {{name: Fn.file({str(account)!r} + "/" + name) for name in ("host", "ca.crt", "token")}}
        stack = TerraformStack(app, "edge")
        LocalBackend(stack, path="../../../state")
        made = DataResource(stack, "cluster")
        made.add_override("input", {{**outputs, "token": Fn.sensitive(outputs["token"])}})
        host, authority, token = (Token.as_string(Fn.lookup(made.get_string_attribute("output"), k)) for k in outputs)
        Cluster(context="prod", credentials=Credentials(host=host, ca_certificate=authority, token=token)).attach(stack)
    """
    project.synth_app(app(namespace, source))
    said = project.gatehouse("deploy", "--yes").output
    assert "The cluster has the 1 resource" in said
    written = [file.read_text() for file in project.folder.glob("cdktf.out/**/*") if file.suffix in (".json", ".log")]
    assert not any(token in text for text in (said, *written))
    assert not list(project.folder.glob("cdktf.out/stacks/.gatehouse-*"))

    # With a host that is not known, a provider would ask localhost.
    assert "the-cluster-is-not-known" in project.terraform("plan", f"-replace={MADE}", expect=1).output
