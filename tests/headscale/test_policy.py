import json
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from constructs_lib import ConfigError, HeadscalePolicy
from constructs_lib.headscale import hujson
from constructs_lib.headscale.policy_shape import POLICY
from tests.support.project import refused

DEFINED = {"groups": {"group:dev": ["ann@"]}, "hosts": {"db": "10.0.0.1"}, "tag_owners": {"tag:ci": ["group:dev"]}}
FILE = """\
// Who may do what. "Quotes", and /* this */, are nothing in here.
{
  "Groups": {"group:dev": ["ann@", "bob@example.test",],},
  "tagOwners": {"tag:ci": ["group:dev"]}, /* two
  lines */ "hosts": {"db": "10.0.0.1"},
  "acls": [
    {"#note": "of a web editor", "action": "accept", "src": ["group:dev"], "dst": ["tag:ci:22,80-90", "[fd7a::1]:*"]},
  ],
  "grants": [{"src": ["tag:ci"], "dst": ["db"], "ip": ["tcp:5432"], "app": {"a.test/x": [{"url": "//a,]"}]}}],
  "ssh": [{"action": "check", "src": ["group:dev"], "dst": ["tag:ci"], "users": ["root"], "checkPeriod": "1h30m"}],
  "autoApprovers": {"routes": {"10.0.0.0/24": ["tag:ci"]}, "exitNode": ["ann@"]},
}
"""


def _read(content):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "policy.hujson")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return HeadscalePolicy.from_file(path)


def test_a_file_and_code_give_the_same_policy():
    assert _read(FILE) == HeadscalePolicy(
        **{**DEFINED, "groups": {"group:dev": ("ann@", "bob@example.test")}},
        acls=[{"action": "accept", "src": ["group:dev"], "dst": ["tag:ci:22,80-90", "[fd7a::1]:*"]}],
        grants=[{"src": ["tag:ci"], "dst": ["db"], "ip": ["tcp:5432"], "app": {"a.test/x": [{"url": "//a,]"}]}}],
        ssh=[{"action": "check", "src": ["group:dev"], "dst": ["tag:ci"], "users": ["root"], "check_period": "1h30m"}],
        auto_approvers={"routes": {"10.0.0.0/24": ["tag:ci"]}, "exitNode": ["ann@"]},
    )
    assert _read(FILE).to_dict()["grants"][0]["app"] == {"a.test/x": [{"url": "//a,]"}]}
    assert _read("\ufeff" + FILE.replace("\n", "\r\n").rstrip()) == _read(FILE)


def test_an_empty_list_of_rules_stays_as_it_denies_what_no_list_allows():
    assert HeadscalePolicy(acls=[]).to_dict() == {"acls": []}
    assert _read('{"acls": null}').to_dict() == {}


def test_every_mistake_of_a_file_is_listed_with_its_line():
    text = FILE.replace('["group:dev"], "dst": ["tag:ci:', '["group:devs"], "dst": ["tag:web:')
    with pytest.raises(ConfigError) as refusal:
        _read(text.replace("checkPeriod", "chekPeriod").replace('"dst": ["db"]', '"dst": "db"'))
    assert [problem.partition("policy.hujson:")[2] for problem in refusal.value.problems] == [
        "7: acls[0].src[0] names 'group:devs', which is not in groups; did you mean group:dev?",
        "7: acls[0].dst[0] names 'tag:web', which is not in tagOwners; add it",
        "9: grants[0].dst is 'db'; write a list",
        "10: ssh[0].chekPeriod is not a field; did you mean checkPeriod?",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("// nothing\n", "has no policy"),
        ('{\n"acls": []\n"ssh": []}', ":3: this is not HuJSON (Expecting ',' delimiter)"),
        (
            '{\n# note\n"acls": []}',
            ":2: this is not HuJSON (Expecting property name enclosed in double quotes); write comments",
        ),
        ('{"acls": [,]}', ":1: this is not HuJSON"),
        ('{"acls": []}\n/*/', ":2: this comment never ends"),
        ('{"acls": [],\n"acls": []}', ":2: 'acls' is there twice"),
        ('{"acls": [],\n"ACLs": []}', ":2: acls is there twice"),
        ("[]", "the policy is []; write an object"),
        ('{"acls": []}'.encode("utf-16"), ":1: this is not UTF-8"),
        (b'{\n// caf\xe9\n"acls": []}', ":2: this is not UTF-8"),
        ("[" * 500_000, "nested deeper than 64"),
        ('"' + '\\"' * 500_000, "this is not HuJSON"),
        (" " * 2**20 + "{}", "larger than 1 MiB"),
    ],
    ids=range(13),
)
def test_a_file_that_is_no_policy_is_refused_with_the_cause(content, message):
    with refused("policy.hujson", message):
        _read(content)


def _acl(**fields):
    return {"acls": [{"action": "accept", "src": ["*"], "dst": ["*:*"], **fields}]}


def _grant(**fields):
    return {"grants": [{"src": ["*"], "dst": ["*"], "ip": ["*"], **fields}]}


def _ssh(**fields):
    return {"ssh": [{"action": "accept", "src": ["group:dev"], "dst": ["tag:ci"], "users": ["root"], **fields}]}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"groups": {"dev": ["ann@"], "group:dev": []}}, "starts with 'group:'"),
        ({"groups": {"group:dev": ["ann"]}}, "a user is written 'ann@'"),
        ({"groups": {"group:dev": ["group:dev"]}}, "only these can be here: user"),
        ({"hosts": {"db": "db.example.test"}}, "give it an IP address"),
        ({"tag_owners": {"tag:1": []}}, "'tag:' and a letter"),
        ({"tag_owners": {"tag:ci": ["group:ops"]}}, "'group:ops', which is not in groups"),
        ({"auto_approvers": {"routes": {"10.0.0.1": ["ann@"]}}}, "write a prefix"),
        ({"auto_approvers": {"exitNode": ["tag:exit"]}}, "not in tagOwners"),
        ({"acls": [{"action": "accept", "src": ["*"]}]}, "acls[0] has no dst"),
        (_acl(action="deny"), "use 'accept'"),
        (_acl(src=["ann"]), "not in hosts; add it, or end a user's name with '@'"),
        (_acl(src=["autogroup:internet"]), "only these can be here"),
        (_acl(dst=["tag:ci"]), "add its ports, as in 'tag:ci:*'"),
        (_acl(dst=["db:90-80"]), "write its ports as"),
        (_acl(dst=["[fd7a::/64]:22"]), "only these can be here"),
        ({"groups": {"group:dev": ["ann@, bob@"]}}, "only these can be here: user"),
        (_ssh(users=["autogroup:non-root"]), "use autogroup:nonroot"),
        (_grant(ip=["icmp"]), "as in 'icmp:*'"),
        (_acl(dst=["db:0"]), "write its ports as"),
        (_acl(dst=["db:22"], proto="icmp"), "icmp has no ports"),
        (_acl(proto="*"), "a protocol is a number"),
        (_acl(src=["tag:ci"], dst=["autogroup:self:*"]), "only these can reach autogroup:self"),
        (_grant(ip=[]), "grants nothing"),
        (_grant(dst=["autogroup:self"]), "only these can reach autogroup:self"),
        (_grant(dst=["0.0.0.0/0"]), "use '*' or 'autogroup:internet'"),
        (_grant(via=["group:dev"]), "only these can be here: tag"),
        (_grant(app={"tailscale.com/cap/ingress": []}), "write 'your.domain/path'"),
        (_ssh(src=["db"]), "is 'db'; a host cannot be here, so give that machine a tag"),
        ({"tests": [{"src": "ann@", "accept": ["autogroup:self:22"]}]}, "only these can be here"),
        ({"ssh_tests": [{"src": "ann@", "dst": ["tag:ci"]}]}, "add accept, deny or check"),
        (_ssh(dst=["*"]), "only these can be here"),
        (_ssh(dst=["ann@"]), "only that user alone"),
        (_ssh(src=["tag:ci"], dst=["autogroup:member"]), "only these can reach autogroup:member"),
        (_ssh(users=["*"]), "name an account"),
        (_ssh(checkPeriod="1h"), "only the action 'check'"),
        (_ssh(action="check", checkPeriod="7d"), "up to '168h'"),
        ({"node_attrs": [{"target": ["*"], "attr": ["funnel"]}]}, "no funnel"),
        ({"tests": [{"src": "ann@", "accept": ["db:*"]}]}, "one port"),
        ({"ssh_tests": [{"src": "ann@", "dst": ["10.0.0.0/8"]}]}, "no range"),
    ],
)
def test_what_would_stop_the_server_is_refused(fields, message):
    with refused("HeadscalePolicy: ", message):
        HeadscalePolicy(**{**DEFINED, **fields})


def test_the_documented_policy_is_taken_whole_and_the_old_format_is_explained(public_headscale):
    path = public_headscale / "policy-docs-v0.27.1.hujson"
    assert HeadscalePolicy.from_file(path).to_dict() == hujson.read(path)
    assert len(hujson.read(path)["acls"]) == 9
    with refused(".hujson:38: acls[0].Users is from an old format; call it src"):
        HeadscalePolicy.from_file(public_headscale / "policy-legacy-v0.15.0.hujson")


_WORDS = st.sampled_from([*POLICY, "src", "dst", "action", "proto", "ip", "app", "routes", "*", "tag:a", "a@", ""])
_TEXT = _WORDS | st.text('"\\/*,:[]{} \n-1aé', max_size=6)
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | _TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT, inner, max_size=3),
)


@given(st.dictionaries(_WORDS, _JSON))
def test_any_json_reads_back_through_comments_and_is_then_taken_or_refused(document):
    text = json.dumps(document, indent=0).replace("\n", ' // ","\n/* ] */')
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "policy")).write_text(text)
        assert hujson.read(path) == document
    try:
        policy = _read(text)
    except ConfigError:
        return
    assert _read(json.dumps(policy.to_dict())) == policy


def test_a_bare_number_is_taken_where_headscale_takes_one():
    assert _read(json.dumps(_acl(proto=1))) == HeadscalePolicy(**_acl(proto="1"))
    HeadscalePolicy(
        **DEFINED, **_ssh(action="check", checkPeriod=0), tests=[{"src": "ann@", "proto": 6, "accept": ["db:1"]}]
    )
    for wrong in (True, 1.5, 256, 10**50):
        with refused("acls[0].proto"):
            HeadscalePolicy(**_acl(proto=wrong))


def test_a_failing_test_is_refused_with_its_line_and_who_is_left_out():
    tests = """"tests": [
      {"src": "group:dev", "accept": ["tag:ci:85", "db:5432"]},
      {"src": "tag:ci", "proto": "tcp", "deny": ["10.0.0.1:5432", "db:22"]}],
    "sshTests": [{"src": "ann@", "dst": ["tag:ci"], "check": ["root"], "accept": ["git"]}]}"""
    with pytest.raises(ConfigError) as refusal:
        _read(FILE.removesuffix("}\n") + tests)
    assert [re.search(r"hujson:(.*);", problem)[1] for problem in refusal.value.problems] == [
        "13: tests[0].accept[1] fails: no rule lets ann@ reach 'db:5432'",
        "14: tests[1].deny[0] fails: tag:ci can reach '10.0.0.1:5432'",
        "15: sshTests[0].accept[0] fails: ann@ cannot log in to tag:ci as 'git'",
    ]


@pytest.mark.parametrize("source", ["100.64.0.1", "ann@example.test"])
def test_a_test_that_depends_on_the_servers_machines_or_users_is_left_open(source):
    policy = HeadscalePolicy(**DEFINED, **_acl(src=["ann@"]), tests=[{"src": source, "accept": ["db:1"]}])
    assert policy._undecided_tests == ["tests[0].accept[0]"]
