"""Every Python example in the manual is run and synthesized, and every link in it leads somewhere."""

import re
import shutil
from pathlib import Path

import cdktf
import pytest

import constructs_lib as lib
from constructs_lib.contract import OFFLINE
from constructs_lib.dns.zones.dnssec import write_key
from tests.contract.catalog import WIDGETS
from tests.support.project import ROOT, commit_all, config_map, example_zone

PAGES = sorted((ROOT / "docs").glob("*.md"))
EXAMPLES = {
    f"{page.stem}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL), 1)
}
FILES = {
    "Corefile": "corp.test {\n    forward . {$UPSTREAM}\n}\n",
    "policy.hujson": '{"acls": []}',
    "nginx.conf": "",
    "site/home.html": "",
    "web.env": "A=b",
    "alerts.yaml": "{apiVersion: kurtis.dev.br/v1beta1, kind: ConfigMapGenerator, metadata: {name: a, namespace: apps},"
    " spec: {sourceRef: {kind: GitRepository, name: charts}, files: [web.env]}}",
}


class Given(dict):
    """The names that an example takes from the text around it, each made when it is first used."""

    def __missing__(self, name):
        def headscale():
            return lib.Headscale(
                self["stack"], "vpn", namespace="headscale", host="vpn.a.test", base_domain="ts.a.test"
            )

        self[name] = {
            "cluster": lambda: lib.Cluster(context="prod"),
            "stack": lambda: lib.ClusterStack(self["app"], "given", cluster=self["cluster"]),
            "other_stack": lambda: lib.ClusterStack(self["app"], "other", cluster=self["cluster"]),
            "my_plain_stack": lambda: cdktf.TerraformStack(self["app"], "plain"),
            "zone": example_zone,
            "dns": lambda: lib.CoreDns(self["stack"], "dns", namespace="dns", zones=[self["zone"]]),
            "public": lambda: lib.IngressController(self["stack"], "public", namespace="edge"),
            "web": lambda: lib.Workload(self["stack"], "web", namespace="apps", image="web:1", port=80),
            "git": lambda: lib.Workload(self["stack"], "git", namespace="git", image="git:1", port=22),
            "vpn": headscale,
            "config_map": lambda: config_map("extra", {}),
            "chart": lambda: lib.Chart.repository("https://charts.example.com", "app", "1.2.3"),
        }[name]()
        return self[name]


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_synthesizes(project, monkeypatch, example):
    for name, text in FILES.items():
        (project.folder / name).parent.mkdir(exist_ok=True)
        (project.folder / name).write_text(text)
    shutil.copytree(ROOT / "stacks/zones", project.folder / "zones")
    shutil.copytree(WIDGETS.parent, project.folder / "crds", ignore=shutil.ignore_patterns("*.py*", "*_chart"))
    write_key("example.test", project.folder / "keys")
    redirect = {"COUNT": "1", "KEY_0": f"url.{project.folder}.insteadOf", "VALUE_0": "https://git.example.com/charts"}
    for name, value in redirect.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "cache"))
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setenv(OFFLINE, "1")  # adopt=True would read the cluster
    known = {name: getattr(lib, name) for name in lib.__all__} | {"Path": Path, "S3Backend": cdktf.S3Backend}

    def build(app):
        given = Given(known, app=app, ref=commit_all(project.folder), __name__="example")
        exec(EXAMPLES[example].replace("app = App()\n", ""), given)
        for name in [name for name in given if name.startswith("test_")]:
            given[name]()
        return given["stack"]

    assert project.synth(build)


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_every_link_has_its_page_and_heading(page):
    for file, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text())):
        text = (page.parent / file if file else page).read_text()
        headings = (
            re.sub(r"[^-\w ]", "", line).lower().replace(" ", "-") for line in re.findall(r"(?m)^#+ (.*)", text)
        )
        assert not anchor or anchor in headings, f"{file}#{anchor}"


def test_the_readme_lists_every_page_and_the_manual_names_every_public_class():
    assert all(f"docs/{page.name}" in (ROOT / "README.md").read_text() for page in PAGES)
    manual = " ".join(page.read_text() for page in PAGES)
    assert [name for name in lib.__all__ if not re.search(rf"\b{name}\b", manual)] == []
