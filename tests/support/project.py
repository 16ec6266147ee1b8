"""A CDKTF project in a temporary folder, and the real programs to run in it."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pytest

from constructs_lib import Cluster, ConfigError, Zone

ROOT = Path(__file__).parent.parent.parent


def run(*command, cwd=None, env=None, expect=0, input=None, timeout=300):
    """Runs a program, and fails the test with its output unless it exits with `expect`."""
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        input=input or "",
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
    )
    result.output = result.stdout + result.stderr
    if expect:
        print(result.output[-3000:])  # pytest shows it if the test fails, as the program may have failed another way
    assert expect is None or result.returncode == expect, (
        f"{command} exited {result.returncode}:\n{result.output[-6000:]}"
    )
    return result


def commit_all(folder):
    """Makes `folder` a git repository if it is none, commits all that it has, and returns the commit's id."""
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.test")
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Change"], ["rev-parse", "HEAD"]):
        result = run("git", *identity, *command, cwd=folder, env={"GIT_CONFIG_GLOBAL": os.devnull})
    return result.stdout.strip()


@contextlib.contextmanager
def refused(*fragments):
    """Expects a ConfigError, or a failed validation at synth, whose message has every fragment."""
    with pytest.raises((ConfigError, RuntimeError)) as refusal:
        yield
    assert isinstance(refusal.value, ConfigError) or "Validation failed" in str(refusal.value)
    for fragment in fragments:
        assert fragment in str(refusal.value)


def config_map(name, data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def example_zone(**addresses):
    zone = Zone("example.test", nameservers=["ns1"])
    for name, address in {"ns1": "192.0.2.53", **addresses}.items():
        zone.add(name, "A", address)
    return zone


def _forget_checksums(lock_file):
    """Init has just computed them from the local mirror, and each later command would hash those 180 MB again."""
    if lock_file.exists() and "hashes" in (text := lock_file.read_text()):
        lock_file.write_text(re.sub(r" *hashes = \[[^]]*\]\n", "", text))


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.env = {}
        self.stacks = {}

    def synth(self, build):
        """Runs `build(app)` in this process and synthesizes it. Returns each stack's Terraform JSON by id."""
        from cdktf import App

        with contextlib.chdir(self.folder):
            app = App(outdir=str(self.folder / "cdktf.out"))
            self.built = build(app)
            app.synth()
        self.manifest = json.loads((self.folder / "cdktf.out/manifest.json").read_text())["stacks"]
        self.stacks = {id: json.loads((self.stack_folder(id) / "cdk.tf.json").read_text()) for id in self.manifest}
        return self.stacks

    def synth_stack(self, build, cluster=None):
        """The same for `build(stack)` in one ClusterStack, `edge`."""
        from constructs_lib import ClusterStack

        return self.synth(lambda app: build(ClusterStack(app, "edge", cluster=cluster or self.offline)))["edge"]

    @property
    def warnings(self):
        return [note["message"] for stack in self.manifest.values() for note in stack["annotations"]]

    @property
    def offline(self):
        """A cluster at a loopback port where nothing listens."""
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "gone", "cluster": {"server": "https://127.0.0.1:1"}}],
            "users": [{"name": "gone", "user": {"token": "none"}}],
            "contexts": [{"name": "gone", "context": {"cluster": "gone", "user": "gone"}}],
        }
        (self.folder / "kubeconfig").write_text(json.dumps(config))
        return Cluster(kubeconfig="kubeconfig", context="gone")

    def stack_folder(self, stack="edge"):
        return self.folder / "cdktf.out/stacks" / stack

    def terraform(self, *arguments, stack="edge", expect=0):
        folder, program = self.stack_folder(stack), self.env.get("TERRAFORM_BINARY_NAME", "terraform")
        if not (folder / ".terraform").exists():
            run(program, "init", "-input=false", "-no-color", cwd=folder)
        _forget_checksums(folder / ".terraform.lock.hcl")
        return run(program, *arguments[0].split(), "-no-color", *arguments[1:], cwd=folder, env=self.env, expect=expect)

    def apply(self, stack="edge", expect=0):
        return self.terraform("apply", "-auto-approve", stack=stack, expect=expect)

    def destroy(self, stack="edge"):
        return self.terraform("destroy", "-auto-approve", stack=stack)

    def deploy(self, build, cluster, expect=0):
        self.synth_stack(build, cluster)
        return self.apply(expect=expect)

    def assert_no_changes(self, stack="edge"):
        self.terraform("plan", "-detailed-exitcode", stack=stack)

    def plan_json(self, stack="edge"):
        self.terraform("plan", "-out=plan.bin", stack=stack)
        return json.loads(self.terraform("show", "-json", "plan.bin", stack=stack).stdout)

    def write_app(self, source):
        """Makes this a project for the cdktf CLI and the gatehouse command."""
        (self.folder / "cdktf.json").write_text((ROOT / "cdktf.json").read_text())
        (self.folder / "main.py").write_text(textwrap.dedent(source))

    def synth_app(self, source):
        """Runs an app in this process, and makes this a project whose app only copies that output.

        It saves the start of Node, which is most of a synth, in each command that the test then runs.
        """
        import cdktf

        import constructs_lib.synth.cdk  # noqa: F401 - now, or it would keep the App that is patched in below

        saved = self.folder / "synthesized"
        shutil.rmtree(saved, ignore_errors=True)
        app = partial(cdktf.App, outdir=str(saved))
        with contextlib.chdir(self.folder), patch.dict(os.environ, self.env), patch.object(cdktf, "App", app):
            exec(textwrap.dedent(source), {"__name__": "app"})
        shutil.copytree(saved, self.folder / "cdktf.out", dirs_exist_ok=True)
        settings = json.loads((ROOT / "cdktf.json").read_text())
        copy = 'mkdir -p "$CDKTF_OUTDIR" && cp -R synthesized/. "$CDKTF_OUTDIR"'
        (self.folder / "cdktf.json").write_text(json.dumps({**settings, "app": copy}))

    def cdktf(self, *arguments, expect=0):
        return run("cdktf", *arguments, "--no-color", cwd=self.folder, env=self.env, expect=expect)

    def gatehouse(self, *arguments, expect=0):
        return run(sys.executable, "-m", "gatehouse", *arguments, cwd=self.folder, env=self.env, expect=expect)


def addresses(stack):
    return {f"{kind}.{name}" for kind, resources in stack.get("resource", {}).items() for name in resources}


def released(stack, name):
    """The objects of a release of the bundled chart, by `Kind/name`, with their files filled in."""
    values = json.loads(stack["resource"]["helm_release"][name]["values"][0])
    objects = {}
    for key, text in values["objects"].items():
        for marker, lines in values["files"].items():
            text = text.replace(f'"{marker}"', json.dumps("\n".join(lines) + "\n"))
        objects[key] = json.loads(text)
    return objects
