"""A user's own images on the embedded cluster: from archives, from programs, and from a real registry on loopback."""

import gzip
import json
import socket
import subprocess

import httpx
import pytest

from gatehouse.cluster import images
from gatehouse.cluster.constants import LOOPBACK, MIRROR_PORT
from gatehouse.cluster.sources import PROGRAMS_VARIABLE
from gatehouse.cluster.state import State
from gatehouse.cluster.store import Store
from gatehouse.embedded import embedded_cluster
from gatehouse.errors import CommandError
from gatehouse.tools import Tools
from tests.support.live import eventually
from tests.support.programs import from_debian
from tests.support.project import Project

HOME = "own-images"


def busybox_with(folder, tag, text):
    """An archive of an image whose file /text tells it from any other."""
    (folder / "text").write_text(text)
    image = images.LocalImage(
        tag, Tools.find().node_system / "busybox", images.BUSYBOX, files={"/text": folder / "text"}
    )
    images.write_archive([image], folder / "image.tar")
    return folder / "image.tar"


@pytest.fixture(scope="module")
def node(live, tmp_path_factory):
    live.kubectl("create", "namespace", HOME)
    eventually(lambda: live.get(HOME, "serviceaccount", "default"))
    project = Project(tmp_path_factory.mktemp("images"))
    project.env = live.env
    yield project
    live.embedded.up(pull=False)
    live.kubectl("delete", "namespace", HOME, "--wait=false")


@pytest.fixture(scope="module")
def registry(live, node):
    """Its address, and the digest of team/two. The node has none of its images."""
    with socket.create_server((LOOPBACK, 0)) as free:
        address = f"{LOOPBACK}:{free.getsockname()[1]}"
    settings = {"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": address}, "log": {"level": "error"}}
    (node.folder / "registry.yml").write_text(json.dumps(settings))
    command = [*from_debian("docker-registry", "usr/bin/docker-registry"), "serve", node.folder / "registry.yml"]
    store = Store(State(live.embedded.directory), Tools.find())
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: httpx.get(f"http://{address}/v2/", trust_env=False).is_success)
            digests = {}
            for name in ("one", "two", "three"):
                store.add_archive(busybox_with(node.folder, tag := f"{address}/team/{name}:1", name))
                digests[name] = store.manifest(tag).digest
                store._ctr("images", "push", "--plain-http", tag)
                rows = [row.split() for row in store._ctr("images", "list").decode().splitlines()]
                store._ctr("images", "remove", "--sync", *(row[0] for row in rows if row[2] == digests[name]))
            yield address, digests["two"]
        finally:
            server.kill()


def outcomes(live, **pods):
    """Runs each (image, container fields) at once. Returns each one's log, or why its image was not pulled."""

    def pod(name, image, fields):
        container = {"name": "main", "image": image, **fields}
        spec = {"restartPolicy": "Never", "hostNetwork": container.pop("hostNetwork", False), "containers": [container]}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}

    def outcome(name):
        (status,) = (each["status"] for each in live.every(HOME, "pods") if each["metadata"]["name"] == name)
        state = status.get("containerStatuses", [{"state": {}}])[0]["state"]
        if "terminated" in state:
            return live.kubectl("logs", "-n", HOME, name).stdout or "nothing"
        return state.get("waiting", {}).get("message")

    items = [pod(name, *what) for name, what in pods.items()]
    live.kubectl(
        "create", "-n", HOME, "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    )
    return {name: eventually(lambda name=name: outcome(name)) for name in pods}


CAT = {"command": ["cat", "/text"]}


def test_archives_a_program_and_a_reference_are_loaded_and_nothing_else_is_pulled(live, node, registry):
    address, _ = registry
    store = Store(State(live.embedded.directory), Tools.find())
    live.embedded.load(str(busybox_with(node.folder, "myapp:latest", "an older build")))
    zipped = node.folder / "my app.tar.gz"
    zipped.write_bytes(gzip.compress(busybox_with(node.folder, "myapp:latest", "docker").read_bytes(), 1))
    assert node.gatehouse("cluster", "load", zipped).stdout == "Loaded docker.io/library/myapp:latest\n"
    store.add_archive(busybox_with(node.folder, "example.test/oci:1", "oci"))
    store.export("example.test/oci:1", node.folder / "oci.tar")
    assert live.embedded.load(str(node.folder / "oci.tar")) == ["example.test/oci:1"]
    assert live.embedded.load(str(node.folder / "oci.tar"), "renamed:2") == ["docker.io/library/renamed:2"]
    live.embedded.load("/bin/echo", "example.test/echo:1")
    assert live.embedded.load(f"{address}/team/one:1") == [f"{address}/team/one:1"]
    found = outcomes(
        live,
        latest=("myapp", CAT),  # the kubelet pulls this tag for every pod
        oci=("renamed:2", CAT),
        program=("example.test/echo:1", {"args": ["a program"]}),
        reference=(f"{address}/team/one:1", CAT),
        lacking=(f"{address}/team/three:1", CAT),
    )
    assert "`gatehouse cluster up --pull`" in found.pop("lacking")
    assert found == {"latest": "docker", "oci": "oci", "program": "a program\n", "reference": "one"}


def test_the_host_pulls_what_a_pod_asks_for_and_a_program_takes_an_images_place(live, node, registry, monkeypatch):
    address, digest = registry
    (node.folder / "programs").mkdir()
    (node.folder / "programs/operator").symlink_to("/bin/echo")
    monkeypatch.setenv(PROGRAMS_VARIABLE, str(node.folder / "programs"))
    assert "the host pulls" in node.gatehouse("cluster", "up", "--pull").stdout
    live.embedded.up()
    assert embedded_cluster(live.embedded).image_replacements == {}
    mirror = f"http://{LOOPBACK}:{MIRROR_PORT}/v2/team/three/manifests/1?ns={address}"
    way_out = f"wget -qO- '{mirror}'; wget -qO- http://{address}/v2/"
    found = outcomes(
        live,
        tag=(f"{address}/team/three:1", CAT),
        digest=(f"{address}/team/two:1@{digest}", CAT),
        chart=("charts.example.test/team/operator:v1.2", {"args": ["stands in"]}),
        misspelt=(f"{address}/team/thre:1", CAT),
        inside=(images.BUSYBOX_IMAGE, {"command": ["sh", "-c", way_out], "hostNetwork": True}),
    )
    assert "team/thre:1: not found" in found.pop("misspelt")
    assert "serves only containerd" in (inside := found.pop("inside"))
    assert "Connection refused" in inside
    assert found == {"tag": "three", "digest": "two", "chart": "stands in\n"}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing.tar", "it is not a file"),
        ("registry.yml", "neither a Linux program nor a whole archive"),
        ("cut.tar", "neither a Linux program nor a whole archive"),
        ("/bin/echo", "add --name echo:dev"),
        ("Not An Image", "use lower-case letters"),
        (f"{LOOPBACK}:1/app:1", "connection refused"),
    ],
)
def test_what_cannot_be_loaded_is_named_and_the_cluster_goes_on(live, node, registry, monkeypatch, source, message):
    monkeypatch.chdir(node.folder)
    (node.folder / "cut.tar").write_bytes(busybox_with(node.folder, "cut:1", "").read_bytes()[:100_000])
    with pytest.raises(CommandError, match=message):
        live.embedded.load(source)
    assert live.embedded.running
