"""A team's own rules, through the real command. The first example of their page is the one that is run."""

import json
import re

import pytest

from gatehouse.review.judge import judge
from gatehouse.review.output import markdown
from gatehouse.review.sources.plan import read_plan
from gatehouse.review.team_rules import running
from gatehouse.review.team_rules.applying import TeamRules
from gatehouse.review.team_rules.location import had_rules
from tests.review.plans import k8s, lines_of, manifest, plan
from tests.support.project import ROOT, commit_all

PAGE = (ROOT / "docs/review-rules.md").read_text()
EXAMPLE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[0]
HEAD = "from gatehouse.rules import *\n@rule\ndef ours(review):\n    "
EDIT = manifest(k8s("ConfigMap", data={"d": "1"}), k8s("ConfigMap", data={"d": "2"}))
BLOCK_ALL = HEAD + "for each in review.findings: review.block(each, 'not today')"
EDITED = "This change edits the team's review rules, in "


def reviewed(folder, rules, *entries, accepted=(), revision=None):
    if rules is not None:
        (folder / "review_rules.py").write_text(rules)
    return judge([read_plan("edge", plan(*entries), "plan")], "plan", accepted, TeamRules(folder, revision))


APP = """
from cdktf import App
from constructs_lib import *

app = App()
stack = ClusterStack(app, "edge", cluster=Cluster(context="none"))
public = IngressController(stack, "public", namespace="edge")
api = Workload(stack, "api", namespace="billing", image="api:1", port=80, replicas={replicas})
for path in {paths}:
    public.publish(api.service, host="shop.example.test", path=path)
app.synth()
"""


def test_the_manuals_rules_block_a_pull_request_that_also_deletes_them(project):
    (project.folder / "review_rules.py").write_text(EXAMPLE)
    project.synth_app(APP.format(replicas=1, paths=["/administration"]))
    commit_all(project.folder)
    (project.folder / "review_rules.py").unlink()
    project.synth_app(APP.format(replicas=3, paths=["/administration", "/admin"]))
    said = project.gatehouse("review", "--base", "HEAD", expect=3).stdout.splitlines()
    assert said[0] == f"{EDITED}review_rules.py"
    assert said[1].startswith("edge: 1 blocked")
    assert {*re.findall(r"```\n(BLOCKED.*?)```", PAGE, re.DOTALL)[0].splitlines()} <= {*said}


def test_a_secret_with_the_user_admin_does_not_hide_that_path_from_a_rule(tmp_path):
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    paths = [{"path": "/admin", "pathType": "Prefix", "backend": backend}]
    ingress = k8s("Ingress", spec={"rules": [{"host": "a.test", "http": {"paths": paths}}]})
    secret = k8s("Secret", stringData={"user": "admin"})
    report = reviewed(tmp_path, EXAMPLE, manifest(None, ingress), manifest(secret, secret))
    assert "a.test/(secret) is public" in report.blocked[0]
    assert [endpoint.path for endpoint in report.exposure.after.endpoints] == ["/(secret)"]


def test_a_rule_raises_a_level_and_cannot_lower_one(tmp_path):
    rules = HEAD + (
        "for each in review.findings:\n"
        "        review.check(each, 'look')\n"
        "        object.__setattr__(review, 'exposure', None)\n"
        "    review.findings = ()"
    )
    assert lines_of(reviewed(tmp_path, rules, EDIT, manifest(k8s("PersistentVolumeClaim"), None))) == [
        "BLOCKED volume apps/x is deleted, with its data",
        "| team rule ours: look",
        "CHECK apps/x: ConfigMap d 1 -> 2",
        "| team rule ours: look",
    ]


def test_what_a_rule_blocks_can_be_accepted(tmp_path):
    (line,) = reviewed(tmp_path, BLOCK_ALL, EDIT).blocked
    report = reviewed(tmp_path, BLOCK_ALL, EDIT, accepted=[line])
    assert (lines_of(report)[0], report.notes) == ("ACCEPTED apps/x: ConfigMap d 1 -> 2", [])


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (HEAD + "{}['admin']", "ours: failed at review_rules.py:4 with KeyError: 'admin'"),
        (HEAD + "raise SystemExit(0)", "ours: failed at review_rules.py:4 with SystemExit: 0"),
        (HEAD + "review.block(None, 'no')", "ours: failed at review_rules.py:4 with TypeError: about is of type None"),
        (HEAD + "yield 'no'", "ours: returned a generator, and must call review.block or review.check"),
        (HEAD + "import os; os._exit(0)", "review_rules.py: ended with the code 0, and gave no result"),
        (HEAD + "(", "review_rules.py: does not load, at review_rules.py:4 with SyntaxError: '(' was never closed"),
        ("def ours(review): ...", "review_rules.py: has no function that is marked with @rule"),
    ],
    ids=["exception", "exit", "wrong argument", "generator", "no result", "syntax", "no rule"],
)
def test_a_rule_that_fails_blocks_the_review(tmp_path, capfd, rules, message):
    (line,) = reviewed(tmp_path, rules).blocked
    assert line.startswith(f"edge: team rule {message}")
    assert "Traceback" not in capfd.readouterr().err


def test_a_rule_that_never_ends_blocks_the_review(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "MAX_SECONDS", 0.2)
    assert "did not finish" in reviewed(tmp_path, HEAD + "import time; time.sleep(30)").blocked[0]


def test_a_reason_is_text_without_secrets(tmp_path):
    secret = k8s("Secret", stringData={"a": "planted"})
    report = reviewed(tmp_path, HEAD + r"review.block('it', 'is planted\n@ann')", manifest(secret, secret))
    assert report.blocked == [r"edge: team rule ours: it is (secret)\n@ann"]
    assert r"`secret)\n@ann`" in markdown.render(report, "Review")


@pytest.mark.parametrize(
    ("file", "content"),
    [("review_rules.py", None), ("review_rules.py", HEAD + "pass"), ("team.py", "STRICT = 0"), ("reason.txt", "")],
    ids=["deleted", "emptied", "its module", "its data"],
)
def test_a_change_cannot_relax_a_rule_for_itself(tmp_path, monkeypatch, file, content):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))  # as an editable install of the project does
    rules = "import team\n" + HEAD + "if team.STRICT and (why := open('reason.txt').read()): review.block('it', why)"
    for name, text in {"review_rules.py": rules, "team.py": "STRICT = 1", "reason.txt": "is wrong"}.items():
        (tmp_path / name).write_text(text)
    commit_all(tmp_path)
    (tmp_path / file).unlink() if content is None else (tmp_path / file).write_text(content)
    report = reviewed(tmp_path, None, revision="HEAD")
    assert (report.blocked, report.edited_rules) == (["edge: team rule ours: it is wrong"], [file])
    assert "as it was before this change" in lines_of(report)[2]
    assert markdown.render(report, "Review").split("\n\n")[1].endswith(f"{EDITED}`{file}`**")


def test_a_change_to_another_file_is_no_edit_of_the_rules(tmp_path):
    (tmp_path / "review_rules.py").write_text(BLOCK_ALL)
    commit_all(tmp_path)
    (tmp_path / "main.py").write_text("")
    report = reviewed(tmp_path, None, EDIT, revision="HEAD")
    assert report.edited_rules == []
    assert lines_of(report) == ["BLOCKED apps/x: ConfigMap d 1 -> 2", "| team rule ours: not today"]


def test_with_a_plan_the_earlier_rules_are_named_and_prints_stay_out_of_the_json(project):
    (project.folder / "edge.json").write_bytes(plan(EDIT))
    (project.folder / "review_rules.py").write_text(f"print('loading')\n{BLOCK_ALL}")
    commit_all(project.folder)
    (project.folder / "review_rules.py").unlink()
    review = ("review", "--plan", "edge.json", "--rules-from")
    result = project.gatehouse(*review, "HEAD", "--format=json", expect=3)
    assert (json.loads(result.stdout)["edited_rules"], result.stderr) == (["review_rules.py"], "loading\n")
    assert "git has no revision 'gone'" in project.gatehouse(*review, "gone", expect=1).stderr


def test_a_project_without_rules_does_not_load_what_runs_them(project):
    (project.folder / "edge.json").write_bytes(plan(EDIT))
    project.env = {"PYTHONPROFILEIMPORTTIME": "1"}
    imported = project.gatehouse("review", "--plan", "edge.json").stderr
    assert set(re.findall(r"team_rules\.(\w+)", imported)) == {"location"}


def test_a_live_review_and_a_deploy_are_held_to_the_rules(project):
    project.synth_app("""
        from cdktf import *
        app = App()
        stack = TerraformStack(app, "base")
        LocalBackend(stack, path="../../../terraform.tfstate")
        TerraformResource(stack, "a", terraform_resource_type="terraform_data")
        app.synth()
    """)
    (project.folder / "review_rules.py").write_text(HEAD + "review.block('it', 'is Friday')")
    review = project.gatehouse("review", "--format=json", expect=3).stdout
    assert "because a change is blocked" in project.gatehouse("deploy", "--yes", expect=3).stdout
    assert not (project.folder / "terraform.tfstate").exists()
    (project.folder / "review.json").write_text(review)
    project.gatehouse("deploy", "--yes", "--expect=review.json", "--accept=base: team rule ours: it is Friday")
    assert (project.folder / "terraform.tfstate").exists()


def test_moving_the_project_does_not_escape_its_rules(tmp_path):
    for name, text in {"review_rules.py": BLOCK_ALL, "cdktf.json": "{}"}.items():
        (tmp_path / name).write_text(text)
    commit_all(tmp_path)
    (tmp_path / "infra").mkdir()
    assert not had_rules(tmp_path / "infra", "HEAD")  # another project, while the first is still there
    (tmp_path / "cdktf.json").rename(tmp_path / "infra/cdktf.json")
    (tmp_path / "review_rules.py").unlink()
    assert had_rules(tmp_path / "infra", "HEAD")
    report = reviewed(tmp_path / "infra", None, EDIT, revision="HEAD")
    assert (len(report.blocked), report.edited_rules) == (1, ["review_rules.py"])
