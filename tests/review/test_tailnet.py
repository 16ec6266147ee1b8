"""Who on a tailnet gains or loses what, and what is left when a user goes."""

import json
import time

import pytest

from constructs_lib import Headscale, HeadscalePolicy, Oidc, PreAuthKey, SecretRef
from gatehouse.review.judge import judge
from gatehouse.review.model import AT_APPLY
from tests.review.plans import k8s, lines, lines_of, manifest, two_synths

BASE = {
    "groups": {"group:dev": ["ann@"], "group:empty": []},
    "hosts": {"db": "10.0.0.1"},
    "tagOwners": {"tag:ci": []},
    "grants": [{"src": ["group:dev"], "dst": ["db"], "ip": ["tcp:5432"]}],
}
DB = "db (10.0.0.1) on TCP port 5432"


def _acl(src, dst, **more):
    return {"action": "accept", "src": src.split(), "dst": dst.split(), **more}


def _effects(old, new):
    sides = (k8s("ConfigMap", data={"policy.json": json.dumps({**BASE, **side})}) for side in (old, new))
    found = [line.replace("apps/x: ", "") for line in lines(manifest(*sides))]
    assert not [line for line in found if line.startswith("CHECK policy") and "has rules" not in line]
    return [line.replace("on the tailnet, ", "") for line in found if "on the tailnet" in line]


TO_GROUP = {"acls": [_acl("tag:ci", "group:empty:*")]}
CHANGES = {
    "member": ({}, {"groups": {"group:dev": ["bob@", "cy@x.test"]}},
               [f"CHECK bob@ and cy@x.test gain {DB}", f"ann@ loses {DB}"]),
    "host": ({}, {"hosts": {"db": "10.0.0.0/31"}}, ["CHECK ann@ gains db (10.0.0.0/31) on TCP port 5432"]),
    "moved host": ({}, {"hosts": {"db": "10.0.0.2"}},
                   ["CHECK ann@ gains db (10.0.0.2) on TCP port 5432", f"ann@ loses {DB}"]),
    "ports": ({}, {"acls": [_acl("ann@", "db:5000-6000", proto=6)]},
              ["CHECK ann@ gains db (10.0.0.1) on TCP ports 5000-5431,5433-6000"]),
    "another form": ({}, {"grants": [], "acls": [_acl("ann@", "10.0.0.1:5432", proto="tcp")]}, []),
    "empty group": ({}, {"acls": [_acl("group:empty", "*:*")]}, []),
    "had it": ({"acls": [_acl("*", "*:*")]}, {"acls": [_acl("*", "*:*"), _acl("bob@", "tag:ci:22")]}, []),
    "everyone": ({}, {"acls": [_acl("* bob@", "tag:ci:22")]}, ["CHECK everyone gains tag:ci on port 22"]),
    "the others": ({}, {"acls": [_acl("autogroup:member", "db:5432", proto="tcp")]},
                   [f"CHECK every user (unless another rule covers it) gains {DB}"]),
    "as a destination": (TO_GROUP, {**TO_GROUP, "groups": {**BASE["groups"], "group:empty": ["bob@"]}},
                         ["CHECK tag:ci gains the machines of bob@ on every port"]),
    "no router": ({"grants": [{**BASE["grants"][0], "via": ["tag:ci"]}]}, {},
                  [f"CHECK ann@ gains {DB}"]),
    "exit": ({}, {"acls": [_acl("ann@", "autogroup:internet:*")]}, ["CHECK ann@ gains the internet on every port"]),
    "ssh": ({}, {"ssh": [{"action": "check", "src": ["group:dev"], "dst": ["tag:ci"], "users": ["root"]}]},
            ["CHECK ann@ gains SSH to tag:ci as root after a check"]),
    "owner of an owner": ({"tagOwners": {"tag:ci": ["tag:a"], "tag:a": []}},
                          {"tagOwners": {"tag:ci": ["tag:a"], "tag:a": ["bob@"]}},
                          ["CHECK bob@ gains the right to give a machine tag:a, "
                           "and the right to give a machine tag:ci"]),
    "routes": ({}, {"autoApprovers": {"routes": {"0.0.0.0/0": ["tag:ci"]}, "exitNode": ["tag:ci"]}},
               ["CHECK tag:ci gains approval of routes within 0.0.0.0/0, and approval as an exit node"]),
    "no longer an approver": ({"autoApprovers": {"exitNode": ["bob@"]}}, {},
                              ["CHECK bob@ loses approval as an exit node; routes and exit nodes that are approved "
                               "stay so, until `headscale nodes approve-routes`"]),
    "no longer an owner": ({"tagOwners": {"tag:ci": ["bob@"]}}, {},
                           ["CHECK bob@ loses the right to give a machine tag:ci; machines that have a tag keep it, "
                            "until `headscale nodes tag` or `expire`"]),
}  # fmt: skip


@pytest.mark.parametrize("name", CHANGES)
def test_a_policy_change_is_told_by_its_effect(name):
    old, new, expected = CHANGES[name]
    assert _effects(old, new) == expected


def test_a_longer_time_between_ssh_checks_is_to_check():
    rule = {"action": "check", "src": ["ann@"], "dst": ["tag:ci"], "users": ["root"]}
    found = _effects({"ssh": [{**rule, "checkPeriod": "1h"}]}, {"ssh": [{**rule, "checkPeriod": "168h"}]})
    assert found[0] == "CHECK ann@ gains SSH to tag:ci as root after a check (checkPeriod 168h)"


def test_an_addition_to_a_policy_that_cannot_be_evaluated_is_to_check():
    sides = (k8s("ConfigMap", data={"acl": json.dumps({"groups": {"group:a": each}})}) for each in ([], ["no-at"]))
    assert lines(manifest(*sides)) == ["CHECK apps/x: policy: group:a gains the members no-at"]


def test_a_route_that_is_known_only_at_apply_does_not_stop_the_evaluation():
    late = {"autoApprovers": {"routes": {f"{AT_APPLY}/32": ["tag:ci"]}}}
    assert _effects(late, {**late, "groups": {"group:dev": ["ann@", "bob@"]}}) == [f"CHECK bob@ gains {DB}"]
    sides = (k8s("ConfigMap", data={"policy": json.dumps({**BASE, **side})}) for side in ({}, late))
    assert lines(manifest(*sides))[0].startswith("CHECK apps/x: policy: the route ")


def test_a_policy_with_thousands_of_users_takes_seconds_and_few_lines():
    groups = {f"group:g{n}": [f"u{n}-{m}@" for m in range(20)] for n in range(200)}
    acls = [_acl(group, f"10.0.{n}.0/24:443 {group}:*") for n, group in enumerate(groups)]
    start, old = time.process_time(), {"groups": groups, "acls": acls, "grants": []}
    found = _effects(old, {**old, "acls": [*acls, _acl("group:g7", "db:22")]})
    assert found == ["CHECK u7-0@, u7-10@, u7-11@, u7-12@ and 16 more gain db (10.0.0.1) on port 22"]
    assert time.process_time() - start < 10


def _reviewed(tmp_path, old, new, acls=(), **more):
    def build(change):
        def declare(stack):
            policy = (
                None if acls is None else HeadscalePolicy(hosts=BASE["hosts"], tag_owners={"tag:ci": []}, acls=acls)
            )
            vpn = Headscale(stack, "vpn", namespace="hs", host="a.test", base_domain="b.test", policy=policy, **more)
            vpn.add_user("bot")
            change(vpn)

        return declare

    found = lines_of(judge([two_synths(tmp_path, build(old), build(new))], "code"))
    return [line.replace("headscale user ann: ", "") for line in found if "compares code" not in line]


def _nobody(vpn):
    pass


def _ann(vpn, retain=True, **key):
    vpn.add_user("ann", pre_auth_key=PreAuthKey(secret_name="k", **key), retain=retain)


def _shut_out(vpn):
    vpn.shut_out("ann")


STAY = "its key is expired; the user and its machines stay"
END = 'to end that, use shut_out("ann")'
SHUT = "CHECK is shut out: its keys are expired and its machines are logged out; tagged machines stay"
MEMBERS = [_acl("autogroup:member", "db:5432 autogroup:self:*", proto="tcp")]
OIDC = Oidc(issuer="https://id.test", client_id="a", client_secret=SecretRef("a", "b"), allowed_domains=["a.test"])
PEOPLE = {
    "reaches nothing": (_ann, _nobody, {}, STAY),
    "reaches a host": (_ann, _nobody, {"acls": MEMBERS}, f"CHECK {STAY}; they can still reach {DB}; {END}"),
    "by email": (_ann, _nobody, {"acls": [_acl("ann@a.test", "db:5432", proto="tcp")]},
                 f"CHECK {STAY}; they can still reach {DB}; {END}"),
    "no policy": (_ann, _nobody, {"acls": None},
                  f"CHECK {STAY}; they can still reach every machine and route, "
                  f"as the server's policy has no rules; {END}"),
    "tagged": (lambda vpn: _ann(vpn, tags=["tag:ci"]), _nobody, {"acls": [_acl("tag:ci", "db:5432", proto="tcp")]},
               f"CHECK {STAY}; machines that joined as tag:ci can still reach {DB}"),
    "shut out": (lambda vpn: _ann(vpn, retain=False), _shut_out, {"acls": MEMBERS}, SHUT),
    "never declared": (_nobody, _shut_out, {"acls": MEMBERS, "oidc": OIDC},
                       f"{SHUT}; for seconds after each new OIDC login, a machine can reach {DB}"),
    "let in": (_shut_out, _nobody, {},
               "CHECK is no longer shut out, and may log in again; its machines stay logged out until then"),
}  # fmt: skip


@pytest.mark.parametrize("name", PEOPLE)
def test_a_person_who_goes_is_one_line_that_says_what_they_keep(tmp_path, name):
    old, new, settings, expected = PEOPLE[name]
    assert _reviewed(tmp_path, old, new, **settings) == [expected]
