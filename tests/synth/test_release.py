import hashlib
import json
import random
import shutil
import ssl
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from constructs_lib import Chart, HelmRelease
from gatehouse.cluster.credentials import write_certificate
from tests.contract.catalog import CHART
from tests.support.project import commit_all, config_map, refused, released, run


@contextmanager
def serving(files, certificate=None):
    """Serves `{path: (content type, bytes)}` on loopback: a chart repository, or a double of an OCI registry."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            kind, body = files.get(self.path, (None, b""))
            self.send_response(200 if kind else 404)
            self.send_header("Content-Type", kind or "text/plain")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Docker-Content-Digest", digest(body))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def published(folder):
    """The echo chart, as a repository and a registry hold it."""
    run("helm", "package", CHART, "--destination", folder)
    run("helm", "repo", "index", folder)
    files = {f"/{path.name}": ("application/octet-stream", path.read_bytes()) for path in folder.iterdir()}

    def blob(kind, content):
        files[f"/v2/charts/echo/blobs/{digest(content)}"] = (kind, content)
        return {"mediaType": kind, "digest": digest(content), "size": len(content)}

    manifest = {
        "schemaVersion": 2,
        "config": blob("application/vnd.cncf.helm.config.v1+json", b'{"name":"echo","version":"0.1.0"}'),
        "layers": [blob("application/vnd.cncf.helm.chart.content.v1.tar+gzip", files["/echo-0.1.0.tgz"][1])],
    }
    text = json.dumps(manifest).encode()
    for reference in ("0.1.0", digest(text)):
        files[f"/v2/charts/echo/manifests/{reference}"] = ("application/vnd.oci.image.manifest.v1+json", text)
    files["/v2/charts/echo/tags/list"] = ("application/json", b'{"name":"charts/echo","tags":["0.1.0"]}')
    return files


def test_a_chart_installs_from_a_repository(live, project, namespace):
    with serving(published(project.folder / "repository")) as host:
        chart = Chart.repository(f"http://{host}", "echo", "0.1.0")
        project.deploy(
            lambda s: HelmRelease(s, "x", namespace=namespace, chart=chart, values={"number": 7}), live.cluster
        )
        project.assert_no_changes()
    assert live.get(namespace, "configmap", "x")["data"]["number"] == "7"


def test_a_chart_installs_from_an_oci_registry(live, project, namespace):
    certificate = (project.folder / "tls.crt", project.folder / "tls.key")
    write_certificate(*certificate, hosts=[], addresses=["127.0.0.1"])
    project.env = {"SSL_CERT_FILE": str(certificate[0])}
    with serving(published(project.folder / "repository"), certificate) as host:
        chart = Chart.oci(f"oci://{host}/charts/echo", "0.1.0")
        project.deploy(
            lambda s: HelmRelease(s, "x", namespace=namespace, chart=chart, values={"number": 7}), live.cluster
        )
        project.assert_no_changes()
    assert live.get(namespace, "configmap", "x")["data"]["number"] == "7"


def test_a_chart_installs_from_the_pinned_commit_of_a_git_repository(live, project, namespace, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "cache"))
    repository = project.folder / "repository"
    shutil.copytree(CHART, repository / "charts/echo")
    pinned = commit_all(repository)
    (repository / "charts/echo/templates/outside.yaml").symlink_to(project.folder / "private")
    with refused("templates/outside.yaml leads out of the chart"):
        Chart.git(repository, commit_all(repository), "charts/echo")
    with refused("there is no Chart.yaml there", "it has charts/echo"):
        Chart.git(repository, pinned, "echo")

    shutil.rmtree(repository)  # it is in the cache now
    chart, values = Chart.git(repository, pinned, "charts/echo"), {"text": "a", "number": 7}
    project.deploy(
        lambda stack: HelmRelease(stack, "echo", namespace=namespace, chart=chart, values=values), live.cluster
    )
    assert live.get(namespace, "configmap", "echo")["data"]["number"] == "7"


def test_an_edited_chart_and_removed_values_both_take_effect(live, project, namespace):
    folder = shutil.copytree(CHART, project.folder / "chart")

    def deploy(values):
        project.deploy(
            lambda s: HelmRelease(s, "x", namespace=namespace, chart=Chart.folder(folder), values=values), live.cluster
        )
        return live.get(namespace, "configmap", "x")["data"]["number"]

    assert deploy({"number": 1}) == "1"
    assert deploy({}) == "0"
    (folder / "values.yaml").write_text("text: a\nnumber: 2\n")
    assert deploy({}) == "2"


def test_an_update_does_not_print_the_values_that_stay(live, project, namespace):
    def build(text):
        objects = [*(config_map(f"same-{n}", {"a": "unchanged"}) for n in range(5)), config_map("x", {"a": text})]
        return lambda stack: HelmRelease(stack, "x", namespace=namespace, objects=objects)

    project.deploy(build("before"), live.cluster)
    project.synth_stack(build("after"), live.cluster)
    plan = project.terraform("plan").stdout
    assert "before" in plan
    assert "same-3" not in plan


def test_a_failed_first_install_can_be_retried(live, project, namespace):
    def build(key):
        return lambda stack: HelmRelease(stack, "x", namespace=namespace, objects=[config_map("x", {key: "text"})])

    assert "bad/key" in project.deploy(build("bad/key"), live.cluster, expect=1).output
    project.deploy(build("good"), live.cluster)
    assert live.get(namespace, "configmap", "x")["data"] == {"good": "text"}


def test_the_largest_release_that_synth_accepts_applies(live, project, namespace):
    def build(size):
        noise = random.Random(0).randbytes(size).hex()
        return lambda stack: HelmRelease(stack, "x", namespace=namespace, objects=[config_map("x", {"a": noise})])

    with refused("the limit is 1,048,576; split the content"):
        project.synth_stack(build(332_000))
    project.deploy(build(325_000), live.cluster)
    assert len(live.get(namespace, "configmap", "x")["data"]["a"]) == 650_000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "pass either chart="),
        ({"chart": "nginx"}, "use Chart.repository, Chart.oci, Chart.git or Chart.folder"),
        ({"objects": [{"kind": "ConfigMap"}]}, "objects[0] needs apiVersion, kind and metadata.name"),
        ({"objects": [config_map("a", {}), config_map("a", {})]}, "objects[1] is a second ConfigMap named 'a'"),
        ({"objects": [{**config_map("a", {}), "kind": "Secret"}]}, "use a Secret construct"),
        ({"objects": [{**config_map("a", {}), "kind": "PersistentVolumeClaim"}]}, "use a Volume"),
        ({"objects": [{**config_map("a", {}), "kind": "Namespace"}]}, "namespace= makes it"),
        ({"objects": [], "name": "x" * 54}, "has 54 characters; shorten it to 53"),
        ({"objects": [], "depends_on": ["dns"]}, "depends_on has 'dns'"),
    ],
)
def test_a_mistake_names_its_place_and_fix(project, arguments, message):
    with refused("edge/x: ", message):
        project.synth_stack(lambda stack: HelmRelease(stack, "x", namespace="apps", **arguments))


def test_a_crd_among_the_objects_outlives_its_release(project):
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "a.b.c"}}
    stack = project.synth_stack(lambda stack: HelmRelease(stack, "x", namespace="apps", objects=[crd]))
    metadata = released(stack, "release_apps_x")["CustomResourceDefinition/a.b.c"]["metadata"]
    assert metadata["annotations"] == {"helm.sh/resource-policy": "keep"}
