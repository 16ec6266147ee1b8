import json
import os
import pty
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gatehouse.init.writing import STARTER
from gatehouse.review.output import as_json, markdown, text
from tests.review.plans import entry, k8s, manifest, plan, release, report
from tests.support.project import ROOT, run

VOLUME = manifest(k8s("PersistentVolumeClaim"), None)
MARKUP = [
    "`",
    "```",
    "|",
    "<img src=x>",
    "</details>",
    "@all",
    "#1",
    "[a](b)",
    "*a*",
    "_a_",
    "www.a.test",
    ":smile:",
    "$a$",
    "&lt;",
]
HOSTILE = st.lists(
    st.sampled_from([*MARKUP, "\n", "\r", "\x1b[2J", "\u202e", "\ud800", '"]', "-->", " ", "(", ")", "\\", "a"]),
    min_size=1,
).map("".join)


def _with_text_everywhere(words):
    fields = {f"{words}{n}": words for n in range(3)}
    return report(
        entry(f"a_b.{words}", {}, fields),
        entry("a_b.c", {"d": "e"}, {"d": words}),
        release({}, {"tcp": {"22": words}}),
        manifest(k8s("Namespace", words), None),
    )


@given(HOSTILE)
def test_users_text_stays_text(words):
    reviewed = _with_text_everywhere(words)
    assert re.sub(r"\x1b\[\d+m|\n", "", text.render(reviewed)).isprintable()
    assert json.loads(as_json.render(reviewed))["version"] == 1

    blocks = MarkdownIt("commonmark").enable("table").parse(markdown.render(reviewed, "Review"))
    for block in blocks:
        if block.type == "html_block":
            assert re.fullmatch(r"<details><summary>[\w ]+</summary>|</details>", block.content.strip())
        for part in block.children or ():
            assert part.type in ("text", "code_inline", "strong_open", "strong_close")
            assert part.type != "text" or not re.search(r"[@#<>|$&\[\]*_`\\/]|[.:]\w", part.content)
    assert sum(block.type == "list_item_open" for block in blocks) == len(reviewed.stacks[0].findings)
    (picture,) = (block.content for block in blocks if block.info == "mermaid")
    assert re.fullmatch(r'flowchart LR\n(  n\d\["([A-Za-z0-9 ]|#\d+;)*"\]\n){3}(  n\d --> n\d\n){2}', picture)


def test_markdown_puts_danger_first_and_says_what_it_cut_to_fit():
    many = [entry(f"output.r{n}", {}, {f"field{k}": f"{n:é>50}" for k in range(5)}) for n in range(3000)]
    reviewed = report(*many, VOLUME)
    page = markdown.render(reviewed, "Review")
    assert 60_000 < len(page.encode()) <= 65_536
    assert page.index("Blocked") < page.index("routine changes")
    shown = page.count("\n- ") - 1
    assert f"**Cut to fit a comment:** {3000 - shown:,} routine, {5 * shown:,} lines of detail." in page
    assert "Cut to fit" not in markdown.render(report(*many[:50], VOLUME), "Review")


def test_a_long_value_is_cut_where_old_and_new_are_alike():
    old, new = ("k" * 700 + middle + "z" * 700 for middle in ("OLD", "NEW"))
    (_, line) = text.render(report(entry("a_b.c", {"d": old}, {"d": new}))).splitlines()
    assert len(line) < 520
    assert re.search("OLD.* -> .*NEW", line)


def test_json_has_a_version_and_the_line_that_accepts_a_change():
    (stack,) = json.loads(as_json.render(report(VOLUME)))["stacks"]
    sentence = "volume apps/x is deleted, with its data"
    first = {"level": "blocked", "subject": "", "text": sentence, "details": [], "accept": f"edge: {sentence}"}
    assert stack["findings"] == [{**first, "exposure": False}]


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour(tmp_path, env, coloured):
    (tmp_path / "edge.json").write_bytes(plan(VOLUME))
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "gatehouse", "review", "--plan", "edge.json"]
    assert (
        subprocess.run(command, cwd=tmp_path, stdout=theirs, env={**os.environ, "NO_COLOR": "", **env}).returncode == 3
    )
    assert (b"\x1b[31m" in os.read(ours, 4096)) == coloured
    accepted = run(*command, "--accept", "edge: volume apps/x is deleted, with its data", cwd=tmp_path).stdout
    assert accepted == "edge: 1 accepted\nACCEPTED volume apps/x is deleted, with its data\n"


def test_the_workflows_pass_their_linters_and_a_pull_request_gets_no_secret():
    workflows = [*(STARTER / "dot-github/workflows").iterdir(), *(ROOT / ".github/workflows").iterdir()]
    assert len(workflows) == 4
    run("actionlint", "-shellcheck=", *workflows)
    run("check-jsonschema", "--builtin-schema=vendor.gitlab-ci", ROOT / "examples/gitlab-ci.yml")
    assert not re.search(r"secrets\.|pull_request_target", (STARTER / "dot-github/workflows/review.yml").read_text())
