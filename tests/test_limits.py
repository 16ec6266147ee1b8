"""Each reader, given a file past one of its limits, in a process whose processor time and memory are capped."""

import json
import sys

import pytest
from ruamel.yaml.scanner import Scanner

from constructs_lib.checks import yaml_file
from constructs_lib.checks.yaml_file import parse_documents
from constructs_lib.ingress import lockfile
from gatehouse.review.sources.plan_size import has_more_containers
from tests.review.plans import entry, lines
from tests.support.project import refused, run

CPU_SECONDS, MEMORY_BYTES = 10, 2**30
AS_AN_APP = {"CDKTF_OUTDIR": "out"}  # as the cdktf CLI runs it
PROGRAM = f"""
import resource, sys
resource.setrlimit(resource.RLIMIT_CPU, ({CPU_SECONDS}, {CPU_SECONDS}))
resource.setrlimit(resource.RLIMIT_AS, ({MEMORY_BYTES}, {MEMORY_BYTES}))
from pathlib import Path
import constructs_lib as lib
"""
READERS = {
    "zone": "lib.Zone.from_file('file', origin='a.test')",
    "corefile": "lib.Corefile.from_file('file')",
    "policy": "lib.HeadscalePolicy.from_file('file')",
    "key": "lib.DnssecKey.from_file('file')",
    # The constructs that call these need Node, which reserves more addresses than the cap.
    "yaml": "from constructs_lib.checks.yaml_file import read_objects; read_objects(Path('file'))",
    "env": "from constructs_lib.resources import config_map_data as c; from constructs_lib.checks import errors\n"
    "with errors.Problems() as p: c.Content(p).add_envs(['file'])",
    "lock": "from constructs_lib.ingress import lockfile; lockfile.read(Path('file'))",
    "plan": "from gatehouse.cli import main; sys.argv[1:] = ['review', '--plan', 'file']; main()",
}
HEAD = "$TTL 1\n@ SOA a b 1 2 3 4 5\n@ NS a\n"
LOCK = "version = 1\n[ports]\n"


def bomb(first, member):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} {member.replace('X', f'*a{n}')}\n" for n in range(40))


def plan_of(value):
    change = {"actions": ["create"], "before": None, "after": {"a": "VALUE"}}
    plan = {"format_version": "1.2", "resource_changes": [{"address": "a.b", "type": "a", "change": change}]}
    return json.dumps(plan).replace('"VALUE"', value)


CASES = {
    "zone: size": (2**40, "past 32 MiB"),
    "zone: records": (lambda: HEAD + "".join(f"h{n} A 1.1.1.1\n" for n in range(250_001)), "250,000 records"),
    "zone: a huge $GENERATE": (lambda: HEAD + "$GENERATE 1-4000000000 h$ A 1.1.1.1\n", "250,000 records"),
    "zone: a long $GENERATE": (lambda: HEAD + f"$GENERATE 1-240000 h$ TXT ${'x' * 60_000}\n", "past 32 MiB"),
    "zone: a wide $GENERATE": (lambda: HEAD + f"$GENERATE 1-240000 h$ TXT {'${0,99}' * 15}\n", "past 32 MiB"),
    "zone: an include loop": (lambda: HEAD + "$INCLUDE file\n" * 2_000_000, "includes itself"),
    "zone: nothing but mistakes": (lambda: f"{'x' * 100}\n" * 240_000, "there are more"),
    "zone: one record of many words": (lambda: HEAD + "a TXT " + "x " * 15_000_000, "is it one record?"),
    "zone: an open parenthesis": (lambda: HEAD + "a TXT (\n" + "x\n" * 15_000_000, "is it one record?"),
    "corefile: size": (2**40, "larger than 1 MiB"),
    "corefile: words": (lambda: "a " * 500_000, "200,000 words"),
    "corefile: an import loop": (lambda: "import file\n" * 80_000, "imports itself"),
    "corefile: a snippet loop": (lambda: "(a) {\nimport a\nimport a\n}\n. {\nimport a\n}\n", "remove the loop"),
    "corefile: nesting": (lambda: ". {\n" + "a {\n" * 60_000 + "}\n" * 60_001, "nested more than 16"),
    "policy: size": (2**40, "larger than 1 MiB"),
    "policy: nesting": (lambda: "[" * 1_000_000, "deeper than 64"),
    "key: size": (2**40, "larger than 1 MiB"),
    "yaml: size": (2**40, "larger than 8 MiB"),
    "yaml: values": (lambda: "- 1\n" * 1_100_000, "more than 1,000,000 values"),
    "yaml: nesting": (lambda: "[" * 4_000_000, "deeper than 64"),
    "yaml: an alias bomb": (lambda: bomb("[x]", "[X, X, X]"), "more than 1,000,000 values"),
    "yaml: a merge bomb": (lambda: bomb("{x: 1}", "{<<: [X, X, X]}"), "more than 1,000,000 values"),
    "yaml: a bomb after YAML 1.2": (lambda: "u: [a:, ?b]\n" + bomb("{x: 1}", "{<<: [X, X, X]}"), "1,000,000 values"),
    "yaml: an alias loop": (lambda: "a: &a [*a]\n", "deeper than 64"),
    "env: size": (2**40, "larger than 1 MiB"),
    "env: a long line": (lambda: "A=" + "x" * 70_000, "longer than 65,535"),
    "lock: size": (2**40, "larger than 4 MiB"),
    "lock: nesting": (lambda: LOCK + "a = " + "[" * 4_000_000, "is it the lock file?"),
    "lock: a dotted key": (lambda: LOCK + "a." * 2_000_000 + "a = 1", "is it the lock file?"),
    "lock: nesting over lines": (lambda: LOCK + "a = " + "[\n" * 1_000_000, "more entries than there are ports"),
    "lock: many dotted keys": (lambda: LOCK + "".join(f"k{n}{'.a' * 480} = 1\n" for n in range(4000)), "than 2 levels"),
    "lock: a dotted key after a #": (lambda: LOCK + '"#"' + ".a" * 2_000_000 + " = 1", "not valid TOML"),
    "lock: nothing but mistakes": (lambda: LOCK + "".join(f"k{n} = 1\n" for n in range(5000)), "is not checked"),
    "plan: values": (lambda: plan_of("[" + "0," * 5_000_000 + "0]"), "more than 5,000,000 values to compare"),
    "plan: objects": (lambda: plan_of("[" + "{}," * 10_000_000 + "{}]"), "more than 10,000,000 objects and lists"),
    "plan: size": (2**40, "larger than 256 MiB"),
    "plan: nesting": (lambda: plan_of("[" * 1_000_000), "nested too deeply"),
    "plan: nesting that JSON takes": (lambda: plan_of('{"a":' * 400 + "1" + "}" * 400), "nested too deeply"),
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_refused_within_the_caps(tmp_path, case):
    content, message = CASES[case]
    with (tmp_path / "file").open("w") as file:
        file.truncate(content) if isinstance(content, int) else file.write(content())
    try:
        refusal = run(
            sys.executable, "-c", PROGRAM + READERS[case.partition(":")[0]], cwd=tmp_path, env=AS_AN_APP, expect=1
        ).stderr
    finally:
        (tmp_path / "file").unlink()
    assert message in refusal
    assert "Traceback" not in refusal
    assert len(refusal) < 50_000


NOT_TO_BE_READ = [
    "../outside",
    ".git/config",
    "keys/K.private",
    "keys/Ka.+013+00001.private",
    "terraform.edge.tfstate",
    "terraform.tfstate.1.backup",
]


@pytest.mark.parametrize("target", ["link", *NOT_TO_BE_READ])
@pytest.mark.parametrize(("reader", "line"), [("zone", "$INCLUDE"), ("corefile", "import")])
def test_an_include_cannot_pull_in_what_a_pull_request_may_not_read(tmp_path, reader, line, target):
    project = tmp_path / "project"
    for name in (*NOT_TO_BE_READ, "keys/K.key"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("a TXT-hunter2 hunter2\n")
    (project / "link").symlink_to(tmp_path / "outside")
    (project / "file").write_text(f"{line} {target}\n")
    refusal = run(sys.executable, "-c", PROGRAM + READERS[reader], cwd=project, env=AS_AN_APP, expect=1).stderr
    assert f"file:1: {line} {target} is " in refusal
    assert "hunter2" not in refusal


@pytest.mark.parametrize("text", ["!!bool maybe", "!!int ''", "!!float ''", "!!omap [a: 1, a: 2]"])
def test_a_yaml_value_that_does_not_fit_its_tag_is_refused(text):
    """Like the next, found by fuzzing."""
    with refused("file is not YAML"):
        parse_documents(text.encode(), "file")


def test_a_release_with_no_attribute_is_reviewed():
    assert lines(entry("helm_release.x", None, {}))


@pytest.fixture
def small_yaml_limits(monkeypatch):
    """Makes 100 values a large file. Returns a list with an entry for each scalar that the slow parser reads."""
    monkeypatch.setattr(yaml_file, "MAX_SLOW_VALUES", 100)
    monkeypatch.setattr(yaml_file, "MAX_VALUES", 1000)
    read, scan = [], Scanner.scan_plain
    monkeypatch.setattr(Scanner, "scan_plain", lambda scanner: read.append(1) or scan(scanner))
    return read


ROWS = "".join(f"k{n}: 1\n" for n in range(300))
ONLY_IN_1_2 = 'u: [http://a.test/?b, ::1, "\\ud83d\\ude00"]\n'


@pytest.mark.parametrize(
    ("text", "message", "slowly"),
    [
        (ONLY_IN_1_2 + "a:\n" + "- 1\n" * 1000, "more than 1,000 values", 0),
        (ONLY_IN_1_2 + ROWS + "k0: 2", 'file:302: this is not YAML (found duplicate key "k0")', 0),
        (ROWS + "a: *b", "file:301: this is not YAML (found undefined alias", 0),
        (ROWS + "a: !!int b", "does not fit its tag", 0),
        (ONLY_IN_1_2 + ROWS + "a: b: c", "file:302: this is not YAML 1.1 (mapping values are not allowed", 0),
        ("a: b: c\n" + ROWS, "file:1: this is not YAML (mapping values are not allowed", 5),
        ("a: &x.y 1\n" + ROWS, "file:1: this is not YAML 1.1 (did not find expected alphabetic", 105),
    ],
    ids=["values", "a key twice", "alias", "tag", "a late mistake", "an early mistake", "an anchor with a dot"],
)
def test_large_yaml_is_refused_without_the_slow_parser_reading_it(small_yaml_limits, text, message, slowly):
    with refused(message):
        parse_documents(text.encode(), "file")
    assert len(small_yaml_limits) <= slowly


@pytest.mark.parametrize(
    "text",
    [
        ONLY_IN_1_2,
        "a: [yes, on, 010, 0o10, 1e3, 1_0, 2001-01-01, =, ~, '1']\nb: 1:30\n",
        "%YAML 1.1\n---\na: [yes, 010]\n",
        "a: &x {b: 1}\nc: {<<: *x, d: 2}\ne: &y |+\n  text\n\nf: >-\n  one\n  two\n",
        "a: &x 1\nb: &x 2\nc: *x\n",
    ],
    ids=["1.2", "scalars", "1.1", "merges and blocks", "an anchor twice"],
)
@pytest.mark.filterwarnings("ignore::ruamel.yaml.error.ReusedAnchorWarning")
def test_large_yaml_means_the_same_as_small(small_yaml_limits, text):
    (small,), (large,) = (parse_documents(each.encode(), "file") for each in (text, text + ROWS))
    assert repr({key: large[key] for key in small}) == repr(small)


def test_a_lock_file_may_have_every_port_of_the_usual_range(tmp_path):
    ports = {f"in/public -> apps/s{port}:22": port for port in range(49152, 65535)}
    lockfile.write(tmp_path / "file", ports)
    assert lockfile.read(tmp_path / "file") == ports


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_brackets_in_a_plans_strings_are_not_counted(encoding):
    content = json.dumps({"a\\": ['"{[\u5b22' * 400_000, {}]}, ensure_ascii=False).encode(encoding)
    assert [has_more_containers(content, limit) for limit in (2, 3)] == [True, False]


def test_a_plan_that_needs_more_memory_than_there_is_gets_an_error(tmp_path):
    (tmp_path / "file").write_text(plan_of("[" + "{}," * 5_000_000 + "{}]"))
    program = PROGRAM.replace(str(MEMORY_BYTES), str(2**28)) + READERS["plan"]
    refusal = run(sys.executable, "-c", program, cwd=tmp_path, expect=1).stderr
    assert refusal == "error: the review ran out of memory; give it more, or plan the stack in parts\n"
