"""What `gatehouse deploy` applies and refuses, with stacks that need no cluster."""

import json
import os
import pty
import signal

import pytest

from gatehouse.deploy.expected import expected_review
from gatehouse.errors import CommandError
from tests.deploy.support import Running, log_of, private_temp, saved_plans
from tests.support.live import eventually
from tests.support.project import commit_all

APP = """
import json
from pathlib import Path
from cdktf import *
from constructs_lib import Cluster, ClusterStack, Secret

app, settings = App(), json.loads(Path("settings.json").read_text())

def plain(name):
    stack = TerraformStack(app, name)
    LocalBackend(stack, path=f"../../../terraform.{name}.tfstate")
    return stack

def data(stack, name, value):
    resource = TerraformResource(stack, name, terraform_resource_type="terraform_data")
    resource.add_override("input", value)
    return resource

base = plain("base")
made = {name: data(base, name, value) for name, value in settings["values"].items()}
for key, value in settings.get("overrides", {}).items():
    base.add_override(key, value)
if settings.get("reader"):
    data(plain("reader"), "copy", made["a"].get_string_attribute("output"))
if settings.get("secret"):
    last = ClusterStack(app, "last", cluster=Cluster(kubeconfig="kubeconfig", context="gone"))
    Secret(last, "db", namespace="apps", keys=["password"])
    data(last, "copy", made["a"].get_string_attribute("output"))
app.synth()
"""


def synth(project, values, **settings):
    private_temp(project)
    (project.folder / "settings.json").write_text(json.dumps({"values": values, **settings}))
    project.synth_app(APP)


def state(project, stack="base"):
    file = project.folder / f"terraform.{stack}.tfstate"
    resources = json.loads(file.read_text() or "{}").get("resources", ()) if file.exists() else ()
    managed = (each for each in resources if each["mode"] == "managed" and each["instances"])
    return {each["name"]: each["instances"][0]["attributes"]["input"]["value"] for each in managed}


@pytest.fixture
def terminal():
    keyboard, device = pty.openpty()
    yield keyboard, device
    os.close(keyboard)
    os.close(device)


def test_with_no_terminal_and_no_yes_nothing_changes_and_the_review_can_report_that_as_drift(project):
    synth(project, {"a": "1"})
    output = project.gatehouse("deploy", expect=3).stdout
    assert output.endswith("because there is no terminal to ask at; pass --yes to approve the changes.\n")
    assert state(project) == {}
    assert saved_plans(project) == []
    assert "A deploy would change base" in project.gatehouse("review", "--fail-on-changes", expect=3).stderr
    project.gatehouse("deploy", "--yes")
    assert project.gatehouse("review", "--fail-on-changes").stdout == "base: no changes\n"
    assert project.gatehouse("deploy").stdout.startswith("base: no changes\n")
    assert "Apply complete" not in log_of(project)


def test_the_plan_that_was_shown_is_private_and_is_applied_although_the_code_changes_at_the_question(project, terminal):
    synth(project, {"a": "shown"})
    with Running(project, stdin=terminal[1]) as deploy:
        deploy.read_until("Apply these changes?")
        (plan,) = saved_plans(project)
        assert plan.parent.stat().st_mode & 0o077 == 0
        synth(project, {"a": "edited", "b": "added"})
        os.write(terminal[0], b"y\n")
        deploy.finish(expect=0)
    assert state(project) == {"a": "shown"}
    assert saved_plans(project) == []


def test_a_plan_is_not_applied_after_someone_else_has_deployed(project, terminal):
    synth(project, {"a": "first"})
    project.apply("base")
    synth(project, {"a": "ours"})
    with Running(project, stdin=terminal[1]) as deploy:
        deploy.read_until("Apply these changes?")
        synth(project, {"a": "theirs"})
        project.apply("base")
        os.write(terminal[0], b"y\n")
        assert "Saved plan is stale" in deploy.finish(expect=1)
    assert state(project) == {"a": "theirs"}


@pytest.mark.parametrize(
    ("answer", "code", "ending"),
    [(b"n\n", 3, "were not approved.\n"), (signal.SIGINT, 1, "interrupted before it changed anything.\n")],
)
def test_no_or_ctrl_c_at_the_question_changes_nothing(project, terminal, answer, code, ending):
    synth(project, {"a": "1"})
    with Running(project, stdin=terminal[1]) as deploy:
        deploy.read_until("Apply these changes?")
        os.write(terminal[0], answer) if isinstance(answer, bytes) else deploy.signal_group(answer)
        assert deploy.finish(expect=code).endswith(ending)
    assert state(project) == {}
    assert saved_plans(project) == []


def test_sigterm_ends_an_apply_with_its_state_saved_and_unlocked(project):
    slow = {"provisioner": [{"local-exec": {"command": "touch ../../../started; sleep 60"}}]}
    overrides = {"resource.terraform_data.slow": {"input": "${terraform_data.a.output}", **slow}}
    synth(project, {"a": "1"}, overrides=overrides)
    with Running(project, "--yes") as deploy:
        eventually((project.folder / "started").exists)
        deploy.signal_group(signal.SIGTERM)
        assert "the deploy was interrupted. Deploy again" in deploy.finish(expect=1)
    assert state(project)["a"] == "1"
    assert list(project.folder.glob(".*.lock.info")) == saved_plans(project) == []


@pytest.mark.parametrize("program", ["terraform", "tofu"])
def test_a_stack_that_reads_remote_state_is_planned_again_and_its_new_change_is_shown(project, program):
    project.env["TERRAFORM_BINARY_NAME"] = program
    synth(project, {"a": "one"}, reader=True)
    first, _, second = project.gatehouse("deploy", "--yes").stdout.partition("Planned again")
    assert "it reads another stack's state, so it is planned and reviewed after base" in first
    assert "terraform_data.copy" in second
    assert ("OpenTofu" in log_of(project)) == (program == "tofu")
    synth(project, {"a": "two"}, reader=True)
    assert "one -> two" in project.gatehouse("deploy", "--yes").stdout.partition("Planned again")[2]
    assert state(project, "reader") == {"copy": "two"}


def test_a_change_that_only_the_second_plan_has_needs_its_own_approval(project, terminal):
    synth(project, {"a": "one"}, reader=True)
    with Running(project, stdin=terminal[1]) as deploy:
        os.write(terminal[0], b"y\nn\n")
        assert deploy.finish(expect=3).endswith("Nothing more was changed, because the changes were not approved.\n")
    assert (state(project), state(project, "reader")) == ({"a": "one"}, {})


def test_a_missing_secret_of_the_last_stack_stops_the_first(project):
    assert project.offline
    synth(project, {"a": "1"}, secret=True)
    output = project.gatehouse("deploy", "--yes", expect=1).stdout
    assert "Set TF_VAR_secret_apps_db_password" in output
    assert output.endswith("Nothing was changed, because last failed to plan.\n")
    assert state(project) == {}


def test_a_plan_that_only_moves_or_forgets_is_applied(project):
    synth(project, {"a": "1"})
    project.apply("base")
    synth(project, {"b": "1"}, overrides={"moved": [{"from": "terraform_data.a", "to": "terraform_data.b"}]})
    project.gatehouse("deploy", "--yes")
    assert state(project) == {"b": "1"}
    synth(project, {}, overrides={"removed": [{"from": "terraform_data.b", "lifecycle": {"destroy": False}}]})
    project.gatehouse("deploy", "--yes")
    assert state(project) == {}


def test_a_folder_is_initialized_again_when_terraform_needs_that(project):
    synth(project, {"a": "1"})
    project.gatehouse("deploy", "--yes")
    helm = {"source": "hashicorp/helm", "version": "3.1.1"}
    synth(project, {"a": "2"}, overrides={"terraform.required_providers.helm": helm})
    project.gatehouse("deploy", "--yes")
    assert state(project) == {"a": "2"}


def test_an_error_is_quoted_without_the_secret_in_it_and_what_does_not_need_it_is_applied(project):
    project.env["TF_VAR_token"] = "tk-51f0c3d9"
    failing = {"input": "x", "provisioner": [{"local-exec": {"command": 'echo "refused $TF_VAR_token"; exit 9'}}]}
    overrides = {
        "variable.token": {"sensitive": True},
        "resource.terraform_data.bad": failing,
        "resource.terraform_data.after": {"input": "${terraform_data.bad.output}"},
    }
    synth(project, {"a": "1"}, overrides=overrides)
    output = project.gatehouse("deploy", "--yes", expect=1).output
    assert "base: terraform_data.bad failed:" in output
    assert "base: not applied: terraform_data.after" in output
    assert "refused (secret)" in output
    assert "tk-51f0c3d9" not in output + log_of(project)
    assert state(project)["a"] == "1"


@pytest.fixture
def pull_request(project):
    """A deployed revision, and an edit of it whose review is in review.json."""
    (project.folder / ".gitignore").write_text("cdktf.out\n*.tfstate*\n")
    synth(project, {"a": "old", "b": "old"})
    commit_all(project.folder)
    project.apply("base")
    synth(project, {"a": "new", "b": "old"})
    (project.folder / "review.json").write_text(project.gatehouse("review", "--base", "HEAD", "--format=json").stdout)
    return project


def test_a_deploy_is_held_to_a_reviews_file(pull_request):
    project, held = pull_request, ("deploy", "--yes", "--expect", "review.json")
    synth(project, {"a": "old", "b": "other"})
    differences = [line for line in project.gatehouse(*held, expect=3).stdout.splitlines() if line[2:4] in ("+ ", "- ")]
    assert differences == [
        "  + base: terraform_data.b: input old -> other",
        "  - base: terraform_data.a: input old -> new",
    ]
    assert state(project) == {"a": "old", "b": "old"}
    synth(project, {"a": "new", "b": "old"})
    project.gatehouse(*held)
    assert state(project) == {"a": "new", "b": "old"}


def test_a_deploy_that_is_held_to_its_base_passes_also_when_its_job_is_run_again(pull_request, tmp_path):
    project, held = pull_request, ("deploy", "--yes", "--expect-base", "HEAD")
    (tmp_path / "event.json").write_text("{}")
    job = {"GITHUB_ACTIONS": "true", "GITHUB_REPOSITORY": "a/b", "GITHUB_EVENT_PATH": str(tmp_path / "event.json")}
    project.env |= {**job, "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    project.gatehouse(*held, "--post")
    assert state(project) == {"a": "new", "b": "old"}
    assert "terraform_data.a" in (tmp_path / "summary.md").read_text()
    assert "The plan lacks these changes" in project.gatehouse(*held).stdout


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("base: no changes", "is not JSON"),
        ('{"version": 2, "stacks": []}', "is not a review of version 1"),
        ('{"version": 1, "stacks": [7]}', "is not laid out as a review"),
        ('{"version": 1, "stacks": [{"name": "a", "error": "no", "findings": []}]}', "is a review that failed"),
    ],
)
def test_a_file_that_is_no_review_is_refused(tmp_path, content, message):
    (tmp_path / "review.json").write_text(content)
    with pytest.raises(CommandError, match=f"review.json {message}"):
        expected_review(tmp_path / "review.json", None)


def test_a_wrong_server_is_refused_before_anything_changes(project):
    synth(project, {"a": "1"})
    assert (
        "the app has no dns/dns" in project.gatehouse("deploy", "--yes", "--server=dns/dns=127.0.0.1", expect=2).stderr
    )
    assert state(project) == {}
