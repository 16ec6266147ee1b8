"""A first `cdktf deploy`, whose CLI locks the providers for linux_amd64 after `terraform init`. It needs no cluster."""

import json
import shutil

import pytest

from gatehouse.tools import Tools, conda

RANDOM = "3.9.0"
APP = """
from cdktf import App, LocalBackend, TerraformStack

app = App()
stack = TerraformStack(app, "edge")
LocalBackend(stack, path="state")
stack.add_override("terraform.required_providers", {providers!r})
stack.add_override("resource", {resources!r})
app.synth()
"""
HELM = {"helm": {"source": "hashicorp/helm", "version": "3.1.1"}}
# On a Mac, the mirror lacks the platform that the CLI asks for. Here it has only that one, so the request is changed.
OTHER_PLATFORM = """#!/bin/sh
for word; do
    shift
    [ "$word" = -platform=linux_amd64 ] && word=-platform=windows_arm64 && touch "$0.asked"
    set -- "$@" "$word"
done
exec {terraform} "$@"
"""


def deploy(project, providers, resources):
    project.synth_app(APP.format(providers=providers, resources=resources))
    assert "1 added" in project.cdktf("deploy", "--auto-approve").output
    return (project.stack_folder() / ".terraform.lock.hcl").read_text()


def test_a_first_deploy_works_with_a_mirror_that_lacks_the_platform_which_the_cli_locks(project):
    program = project.folder / "terraform"
    program.write_text(OTHER_PLATFORM.format(terraform=shutil.which("terraform")))
    program.chmod(0o755)
    project.env = {"TERRAFORM_BINARY_NAME": str(program)}
    assert '"h1:' in deploy(project, HELM, {"terraform_data": {"one": {"input": 1}}})
    assert (project.folder / "terraform.asked").exists()


@pytest.fixture
def with_random(tmp_path):
    """The tools' Terraform settings, with a second folder in place of the registry."""
    tools = Tools.find()
    if not (prefix := tools.cache / f"provider-random-{RANDOM}").joinpath("plugins").is_dir():
        conda.install({"terraform-provider-random": RANDOM}, prefix, tools.cache / "conda")
    registry = f"filesystem_mirror {{\n    path = {json.dumps(str(prefix / 'plugins'))}"
    (tmp_path / "terraformrc").write_text(tools.terraformrc.read_text().replace("direct {", registry))
    return {"TF_CLI_CONFIG_FILE": str(tmp_path / "terraformrc")}


def test_a_first_deploy_works_with_a_provider_that_the_mirror_lacks(project, with_random):
    project.env = with_random
    providers = {**HELM, "random": {"source": "hashicorp/random", "version": RANDOM}}
    assert deploy(project, providers, {"random_pet": {"one": {"length": 2}}}).count('"h1:') == 2
