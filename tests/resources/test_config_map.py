import base64
import json
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from constructs_lib import (
    ClusterStack,
    ConfigMapGenerator,
    ConfigWarning,
    CustomResourceDefinition,
    GitSource,
    SourceRef,
    Workload,
)
from constructs_lib.checks.errors import Problems
from constructs_lib.resources import config_map_resource
from constructs_lib.resources.config_map_data import Content, suffix
from tests.support.live import IDLE
from tests.support.project import commit_all, refused, released

CASES = json.loads(Path(__file__).with_name("kustomize_cases.json").read_text())["cases"]
RESOURCE = """
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: charts}
---
apiVersion: kurtis.dev.br/v1beta1
kind: ConfigMapGenerator
metadata: {name: boards, namespace: apps}
spec:
  files: [boards/a.json, b=boards/b.json]
  literals: [MODE="fast"]
  labels: {dashboard: "1"}
  sourceRef: {kind: GitRepository, name: charts}
"""


def _write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def _only(stack):
    (body,) = stack["resource"]["kubernetes_config_map_v1"].values()
    return body


def _generated(project, **arguments):
    return _only(project.synth_stack(lambda stack: ConfigMapGenerator(stack, "app", namespace="apps", **arguments)))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_the_recorded_cases_get_kustomizes_name(project, case):
    _write(project.folder, {name: base64.b64decode(text) for name, text in case["files_base64"].items()})
    if case.get("error"):
        with refused("literals[1]: the key 'A' is also in literals[0]"):
            _generated(project, **case["generator"])
        return
    body = _generated(project, **case["generator"])
    assert project.built.name == body["metadata"]["name"] == f"app-{case['suffix']}"
    assert body.get("data", {}).keys() == (case["data"] or {}).keys()
    assert body.get("binary_data", {}) == {k: v.replace("\n", "") for k, v in (case["binaryData"] or {}).items()}


_ODD = st.sampled_from(
    [*"\n\r\t \"'\\<>&=#:-\x00\x08\x0c\x1f\x7f\x85\xa0\u2028\u2029\ufeff\U0001f600", "e\u0301", "1e3"]
)
_TEXT = st.lists(_ODD | st.characters(codec="utf-8"), max_size=6).map("".join)
# kustomize refuses these in a literal, but for U+0085, which it makes a space.
_LITERAL = _TEXT.map(lambda text: re.sub("[\x7f-\x9f\ufffe\uffff]", "", text))
_LINE = _TEXT.filter(lambda text: not {*"\r\n\0"} & {*text})
# kustomize cannot build a key that YAML reads as a number, a bool or null.
_KEY = st.sampled_from(["y", "-", ".x", "1.a", "Z_"]) | st.from_regex(r"\A[a-zA-Z][-_.a-z0-9]{0,2}\Z")
_ENTRY = st.one_of(
    st.tuples(st.just("literal"), _LITERAL | _LITERAL.map('"{}"'.format)),
    st.tuples(st.just("file"), _TEXT.map(str.encode) | st.binary(max_size=120).filter(lambda b: b"git-lfs" not in b)),
    st.tuples(st.just("env"), st.tuples(st.sampled_from(["", " ", "\t\xa0", "#"]), _LINE, st.sampled_from(["", "\r"]))),
)


@settings(max_examples=150)
@given(st.dictionaries(_KEY, _ENTRY, max_size=4))
@example({"short": ("file", b"\xff" * 51), "wrapped": ("file", b"\xff" * 52), "whole-lines": ("file", b"\xff" * 105)})
def test_any_content_gets_the_name_that_kustomize_gives(entries):
    of = {kind: {k: v for k, (its, v) in entries.items() if its == kind} for kind in ("literal", "file", "env")}
    generator = {
        "envs": ["the.env"],
        "literals": [f"{key}={value}" for key, value in of["literal"].items()],
        "files": [f"{key}=in/{key}" for key in of["file"]],
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines = (f"{start}{key}={value}{end}\n" for key, (start, value, end) in of["env"].items())
        _write(folder, {"the.env": "".join(lines), **{f"in/{key}": value for key, value in of["file"].items()}})
        YAML().dump({"configMapGenerator": [{"name": "app", **generator}]}, folder / "kustomization.yaml")
        theirs = subprocess.run(["kustomize", "build", folder], capture_output=True)
        with Problems() as problems:
            content = Content(problems, folder)
            content.add_envs(generator["envs"])
            content.add_literals(generator["literals"])
            content.add_files(generator["files"])
    # It cannot print some control characters, and its error then has the name.
    assert f"app-{suffix(content.data)}".encode() in theirs.stdout + theirs.stderr


def test_dicts_are_taken_as_written_and_the_suffix_can_be_turned_off(project):
    _write(project.folder, {"a=b.txt": "text"})
    body = _generated(
        project, literals={"A": '"x"'}, files={"b": "a=b.txt"}, labels={"a.test/b": ""}, hash_suffix=False
    )
    assert body["metadata"] == {"name": "app", "namespace": "apps", "labels": {"a.test/b": ""}}
    assert body["data"] == {"A": '"x"', "b": "text"}


def test_every_mistake_is_listed_with_its_place_and_no_value(project):
    files = {"a.env": "A=1\nexport B=hunter2\nhunter2/+\n", "A": "", "utf16.env": "A=1".encode("utf-16"), "cr": "A\rB"}
    _write(project.folder, {**files, "half": b"x" * 600_000, "huge": b"x" * (2**20 + 1), "long": "L=" + "x" * 2**16})
    _write(project.folder, {"good.env": "A=1", "lines.env": 'K="one\nhunter2\nhunter2"'})
    with pytest.raises(ValueError, match="edge/app") as refusal:
        _generated(
            project,
            envs=["a.env", "utf16.env", "cr", "long", "good.env", "lines.env", "A=hunter2"],
            literals=["hunter2", "a b=hunter2"],
            files=["A", "missing.txt", "a=b=c", "half", "other=half", "huge", "."],
            labels={"a b": "c d"},
        )
    for fragment in (
        "a.env:2: write KEY=value",
        "a.env:3: write KEY=value",
        "utf16.env:1: this is not UTF-8",
        "cr:1: a carriage return",
        "long:1: this line is longer than 65,535 bytes",
        "literals[0] has no key and value",
        "literals[1] has no key and value",
        "files[0]: the key 'A' is also in good.env:1",
        "lines.env:1: a value ends with its line",
        "envs[6] names no file",
        "cannot read missing.txt: No such file",
        "files[2] is 'a=b=c'",
        "files[4]: with it the values take 1,200,001 bytes, and a ConfigMap holds 1,048,576",
        "huge is larger than 1 MiB",
        "cannot read .: Is a directory",
        "labels has the key 'a b'",
        "labels['a b'] is 'c d'",
    ):
        assert fragment in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_a_workload_refuses_a_generator_that_it_could_not_follow(project):
    def build(app):
        edge, other = (ClusterStack(app, id, cluster=project.offline) for id in ("edge", "other"))
        far = ConfigMapGenerator(other, "far", namespace="apps")
        odd = ConfigMapGenerator(edge, "odd", namespace="apps", literals={"NAME": "e\u0301"})
        Workload(edge, "web", namespace="apps", image="busybox", volumes={"/etc/app": far}, env_from=[odd])

    with refused("other/far is in another namespace or stack", "edge/odd cannot give NAME as a variable"):
        project.synth(build)


def _from_resource(project, source, **arguments):
    _write(project.folder, {"resource.yaml": arguments.pop("text", RESOURCE)})
    return _only(
        project.synth_stack(
            lambda stack: ConfigMapGenerator.from_resource(stack, "x", "resource.yaml", source=source, **arguments)
        )
    )


def test_an_existing_resource_generates_from_a_folder_as_its_controller_would(project):
    _write(project.folder, {"source/boards/a.json": "A", "source/boards/b.json": "B"})
    body = _from_resource(project, "source")
    assert body["metadata"] == {"name": "boards", "namespace": "apps", "labels": {"dashboard": "1"}}
    assert body["data"] == {"MODE": "fast", "a.json": "A", "b": "B"}

    with refused("resource.yaml: spec.fiels is not a field", "did you mean files?", "spec.sourceRef.kind is 'Git'"):
        _from_resource(
            project, "source", text=RESOURCE.replace("files", "fiels").replace("{kind: GitRepository", "{kind: Git")
        )


def test_one_of_several_resources_is_picked_by_name_and_namespace(project):
    _write(project.folder, {"source/boards/a.json": "A", "source/boards/b.json": "B"})
    text = RESOURCE + "---" + RESOURCE.replace("apps", "prod").replace("fast", "slow")
    assert _from_resource(project, "source", text=text, namespace="apps")["data"]["MODE"] == "fast"
    with refused("has apps/boards, prod/boards; pick one"):
        _from_resource(project, "source", text=text)
    with pytest.raises(ValueError, match='duplicate key "a"') as refusal:
        _from_resource(project, "source", text="{a: hunter2, a: hunter2}")
    assert "hunter2" not in str(refusal.value)
    _write(project.folder, {"source/boards/a.json": "version https://git-lfs.github.com/spec/v1\n"})
    with refused("only a pointer of Git LFS"):
        _from_resource(project, "source")


@pytest.mark.parametrize("path", ["../resource.yaml", "{folder}/resource.yaml", "link"])
def test_a_resource_cannot_read_outside_its_source(project, path):
    _write(project.folder, {"source/boards/b.json": "B"})
    (project.folder / "source/link").symlink_to("../resource.yaml")
    with refused("files[0]", "leads out of the source"):
        _from_resource(project, "source", text=RESOURCE.replace("boards/a.json", path.format(folder=project.folder)))


def test_a_git_source_gives_its_commits_exact_bytes_and_is_fetched_once(project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "cache"))
    repository = project.folder / "repository"

    def commit(text):
        _write(repository, {"boards/a.json": text, "boards/b.json": "", ".gitattributes": "* eol=crlf"})
        return commit_all(repository)

    first, second = commit("one\n"), commit("two\n")
    assert _from_resource(project, GitSource(repository, first))["data"]["a.json"] == "one\n"
    with pytest.warns(ConfigWarning, match=f"pin it with ref='{second}'"):
        assert _from_resource(project, GitSource(repository, "main"))["data"]["a.json"] == "two\n"
    with refused("edge/x: GitSource: cannot fetch mian"):
        _from_resource(project, GitSource(repository, "mian"))
    repository.rename(project.folder / "gone")
    assert _from_resource(project, GitSource(repository, first))["data"]["a.json"] == "one\n"


def _emit(stack, namespace="apps", **arguments):
    source = SourceRef("Bucket", "boards", namespace="flux-system")
    return ConfigMapGenerator.emit(stack, "boards", namespace=namespace, source_ref=source, **arguments)


def test_an_emitted_resource_is_checked_and_reads_back(project):
    stack = project.synth_stack(lambda stack: _emit(stack, literals={"A": '"1"'}, annotations={"note": "x"}))
    (resource,) = released(stack, project.built.resource.friendly_unique_id).values()
    assert resource["apiVersion"] == "kurtis.dev.br/v1beta1"
    assert resource["spec"]["sourceRef"] == {"kind": "Bucket", "name": "boards", "namespace": "flux-system"}
    back = project.synth_stack(
        lambda s: ConfigMapGenerator.from_resource(s, "x", resource, source=".", namespace="apps")
    )
    assert (_only(back)["data"], _only(back)["metadata"]["annotations"]) == ({"A": '"1"'}, {"note": "x"})

    with refused("the key 'a' is there twice"):
        project.synth_stack(lambda stack: _emit(stack, literals=["a=1"], files=["in/a"]))
    with refused("kind is 'OCIRepository'; use one of GitRepository, Bucket"):
        SourceRef("OCIRepository", "boards")


def test_a_changed_file_rolls_the_pod_and_the_old_config_map_goes_only_after_that(live, project, namespace):
    exact = {
        "bom": "\ufeffa\r\n".encode(),
        "decomposed": "e\u0301".encode(),
        "bytes": bytes(range(256)),
        "templates": "${a} %{b} $${c} {{ d }} \x00\x85 \U0001f600 $".encode(),
        "empty": b"",
    }
    large = {"large": b"${line}\n" * 100_000, "token": b"${TfToken[TOKEN.1]}", "__proto__": b"x"}
    _write(project.folder, {**exact, **large})

    def deploy(mode, level, expect=0):
        def build(stack):
            config = ConfigMapGenerator(stack, "app", namespace=namespace, files=["mode", *exact])
            big = ConfigMapGenerator(stack, "big", namespace=namespace, files=list(large))
            env = ConfigMapGenerator(stack, "env", namespace=namespace, literals={"LEVEL": level}, hash_suffix=False)
            command = [*IDLE[:2], f"grep -q broken /etc/app/mode || httpd -p 8080; {IDLE[2]}"]
            options = {"volumes": {"/etc/app": config, "/etc/big": big}, "env_from": [env], "command": command}
            Workload(
                stack, "web", namespace=namespace, image="busybox", port=8080, timeout=6 if expect else 60, **options
            )
            return config.name

        _write(project.folder, {"mode": mode})
        return project.deploy(build, live.cluster, expect).stdout, project.built

    def in_pod(script):
        return live.exec(namespace, live.newest_pod(namespace), "sh", "-c", script)

    _, first = deploy("one", "a")
    for folder, files in (("app", exact), ("big", large)):
        for key, content in files.items():
            assert base64.b64decode(in_pod(f"base64 /etc/{folder}/{key}")) == content, key
    project.assert_no_changes()

    deploy("broken", "a", expect=1)
    assert live.get(namespace, "configmap", first)
    deploy("one", "b")  # the revert, and a change to the one with no suffix
    assert in_pod("cat /etc/app/mode; echo $LEVEL") == "oneb\n"

    output, second = deploy("two", "b")
    assert in_pod("cat /etc/app/mode") == "two"
    assert output.index("_web: Modifications complete") < output.index("_app: Destroying...")
    assert [c["metadata"]["name"] for c in live.every(namespace, "cm") if "app" in c["metadata"]["name"]] == [second]


def test_the_api_server_takes_an_emitted_resource_whole(live, project, namespace):
    def build(stack):
        crd = CustomResourceDefinition(stack, "crd", definitions=[config_map_resource.DEFINITION], namespace=namespace)
        _emit(stack, namespace, files=["a.json"], literals=["A=${x}"], labels={"a": "b"}, depends_on=crd.releases)

    project.deploy(build, live.cluster)
    assert live.get(namespace, "configmapgenerators.kurtis.dev.br", "boards")["spec"] == {
        "files": ["a.json"],
        "literals": ["A=${x}"],
        "labels": {"a": "b"},
        "sourceRef": {"kind": "Bucket", "name": "boards", "namespace": "flux-system"},
    }
