import contextlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from constructs_lib import ConfigError, Corefile
from constructs_lib.dns.corefile import rules
from tests.support.coredns import exits_at_start
from tests.support.programs import program
from tests.support.project import refused


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, **files):
        for name, content in {"Corefile": text, **files}.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Corefile.from_file("Corefile")

    return read


def block(*lines, head="."):
    return "\n".join([f"{head} {{", *lines, "}", ""])


def shape(corefile):
    def of(line):
        return line.name, line.arguments, [of(option) for option in line.options]

    return [(each.keys, [of(line) for line in each.directives]) for each in corefile.parse({}).blocks]


STARTS = [
    block("whoami"),
    ".\nwhoami\nlog\n",
    ".\n{\nwhoami\n}\n",
    "a.test,\nb.test:54 dns://c.test 10.0.0.0/24 {\nwhoami\n}\n",
    block("whoami", head="a.test") + block("whoami", head="a.test:54"),
    block("bind 127.0.0.1") + block("bind 127.0.0.2"),
    block("health", "ready", head="a.test") + block("health", "ready", head="b.test"),
    block("cache 30 { }", "log", "log a.test"),
    block("log # a { in a comment", 'template IN TXT {\nanswer "{{ .Name }} 60 IN TXT \\"a # }\\""\n}'),
    "(common) {\nerrors\ncache {\nsuccess 5\n}\n}\n(more) {\nimport common\n}\n" + block("import more"),
    "(options) {\nmax_fails 3\n}\n" + block("forward . 192.0.2.1 {\nimport options\n}"),
    "import nothing/*.conf\n" + block("whoami"),
    block("forward . " + " ".join(f"192.0.2.{n}" for n in range(15))),
    block("forward . tls://192.0.2.1 [2001:db8::1]:53 127.0.0.1:54", "loop"),
    block("hosts {\n192.0.2.1 a.test\nfallthrough\n}", "reload 10s", "prometheus localhost:9153"),
]
EXITS = [
    (block() + block(), ":3: . is already served on port 53 by Corefile:1"),
    (block(head="a.test") + block(head="dns://a.test.:53"), "a.test. is already served"),
    (block(head="a.test a.test"), "already served"),
    (block("bind 127.0.0.1") + block(), "already served"),
    (block(head=":1053"), "is not a zone"),
    (block("cache 30 { success 10 }"), "start a new line"),
    (block(head="a.test:70000"), "is not a zone"),
    (block(head="a..test"), "is not a zone"),
    ("a.test, {\n}\n", "no zone follows the comma"),
    (". {\nwhoami\n", ":1: '{' is never closed"),
    (". { whoami }\n", "start a new line"),
    (block('log "open'), "a quote is never closed"),
    (block("import missing"), "no such snippet, and no file"),
    (block("import a b"), "import takes one"),
    ("import a*/b*\n", "use one * or ?"),
    ("(a) {\n}\n(a) {\n}\n" + block(), "defined twice"),
    *((block(line, line), "only once") for line in ("cache", "errors", "loop", "nsid", "prometheus", "ready", "hosts")),
    (block("forward ."), "takes at least 2"),
    (block("forward . " + " ".join(f"192.0.2.{n}" for n in range(16))), "at most 15"),
    (block("forward . 192.0.2.256"), "give an IP address"),
    (block("forward . 127.0.0.1", "loop"), "is this server"),
    (block("forward . 192.0.2.1 {\npolicy fastest\n}"), "random, round_robin or sequential"),
    (block("forward . 192.0.2.1 {\nmax_fail 3\n}"), "did you mean max_fails?"),
    (block("cahce"), "did you mean cache?"),
    (block("cache 0"), "seconds above 0"),
    (block("cache {\nsuccess many\n}"), "a whole number"),
    (block("health 8080"), "[HOST]:PORT"),
    (block("health {\nlameduck 5\n}"), "with its unit"),
    (block("reload 10"), "with its unit"),
    (block("whoami now"), "takes at most 0"),
    (block("file"), "takes at least 1"),
    (block("transfer"), "names no secondary"),
    (block("transfer {\nto ns2.example.test\n}"), "an IP address or *"),
]


def verdict(read, text):
    try:
        return "\n".join(rules.unknown(read(text).parse({}).blocks))
    except ConfigError as error:
        return str(error)


@pytest.mark.parametrize(("text", "message"), [*((text, "") for text in STARTS), *EXITS])
def test_our_verdict_is_that_of_coredns(read, tmp_path, text, message):
    ours = verdict(read, text)
    assert message in ours
    theirs = exits_at_start(tmp_path / "Corefile", wait=20 if "this server" in message else 0.05)
    assert bool(ours) == bool(theirs) == bool(message), (ours, theirs)
    if not ours:  # what we render starts too
        (tmp_path / "rendered").write_text(read(text).render())
        assert not exits_at_start(tmp_path / "rendered")


@pytest.mark.parametrize(
    ("text", "message", "newer_exits"),
    [
        (block(head="a.test:port"), "is not a zone", False),
        (".:53{\nwhoami\n}\n", "outside any server block", True),
        (block("cache {", "success 1"), "never closed", False),
        (block(head="a.test") + block(head="A.Test"), "already served", True),
    ],
)
def test_a_slip_that_the_old_coredns_starts_with_is_refused_too(read, tmp_path, text, message, newer_exits):
    assert message in verdict(read, text)
    assert bool(exits_at_start(tmp_path / "Corefile")) == (newer_exits and program("coredns") is not None)


def test_blocks_with_views_may_share_a_zone(read):
    """As in CoreDNS from 1.10. The one that runs here has no such plugin."""
    assert not verdict(read, block("view inside {\nexpr incidr(client_ip(), '10.0.0.0/8')\n}") + block())


@pytest.mark.parametrize(
    "name", ["debian-default", "ecs-cache-envvars", "kubernetes-deploy", "rewrite-external-plugin"]
)
def test_a_public_corefile_is_rendered_as_it_is(public_corefiles, name):
    path = public_corefiles / f"{name}.Corefile"
    corefile = Corefile.from_file(path)
    assert corefile.render().rstrip("\n") == path.read_text().rstrip("\n")
    unknown = list(rules.unknown(corefile.parse({}).blocks))
    assert len(unknown) == 2 * (name == "rewrite-external-plugin")
    assert all("'nfd' is not a known plugin" in problem for problem in unknown)
    assert len(corefile.variables) == 7 * (name == "ecs-cache-envvars")


def test_imported_files_are_put_in_their_place_and_a_mistake_names_its_own_file(read):
    files = {"zones/b.conf": block("import ../plugins", head="b.test"), "zones/a.conf": "a.test {\n}", "plugins": "log"}
    corefile = read("import zones/*.conf # each zone\nimport /in/the/pod/*\n", **files)
    assert corefile.render() == (
        "# import zones/*.conf # each zone\na.test {\n}\nb.test {\n# import ../plugins\nlog\n}\nimport /in/the/pod/*\n"
    )
    assert shape(corefile) == [(["a.test"], []), (["b.test"], [("log", [], [])])]
    with refused("plugins:2: a server block can have cache only once"):
        read("import zones/*.conf\n", plugins="cache\ncache")


def test_a_bom_and_windows_line_ends_make_no_difference(read):
    text = block("forward . 192.0.2.1 {", "max_fails 3", "}")
    assert read("\ufeff" + text.replace("\n", "\r\n")).render() == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no server block"),
        (block().encode("utf-16"), "save the file as UTF-8"),
        ("// the root\n" + block(), "starts with '#'"),
        ("apiVersion: v1\ndata:\n  Corefile: |\n", "this is YAML"),
        ("import Corefile\n", "imports itself"),
        ("import ../../../../../../../../etc/hostname\n", "outside the project"),
        ("import ../../../../../../../../etc/*\n", "outside the project"),
        ("import " + "x" * 300 + "\n", "cannot be read"),
        ("(a) {\nimport a\n}\n" + block("import a"), "remove the loop"),
        (
            "(s0) {\nlog\n}\n"
            + "".join(block(*[f"import s{n}"] * 9, head=f"(s{n + 1})") for n in range(30))
            + block("import s30"),
            "past 200,000 words",
        ),
        ("#" * 2**20 + "\n" + block(), "larger than 1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_slip_or_a_file_past_a_limit_is_refused(read, text, message):
    with refused(message):
        read(text)


WORDS = [
    *'{ } { } " \\ # , . a.test :53 (s) s import import cache forward log bind view {$X} * 127.0.0.1 part'.split(),
    "\n",
    "\n",
    "\n",
]


@settings(max_examples=400)
@given(words=st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=25))
def test_any_text_is_refused_or_renders_to_a_file_that_means_the_same(tmp_path_factory, words):
    folder = tmp_path_factory.getbasetemp() / "corefiles"
    folder.mkdir(exist_ok=True)
    (folder / "part").write_text("errors")
    (folder / "Corefile").write_bytes(". {\n{}\n}".replace("{}", " ".join(words)).encode())
    first = None
    with contextlib.suppress(ConfigError):
        first = Corefile.from_file(folder / "Corefile")
    if first:
        (folder / "Corefile").write_bytes(first.render().encode())
        again = Corefile.from_file(folder / "Corefile")
        assert (again.render(), shape(again)) == (first.render(), shape(first))
