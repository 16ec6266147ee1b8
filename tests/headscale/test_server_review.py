"""What the review says of a server's records, logins and restarts."""

import pytest
from cdktf import TerraformVariable

from constructs_lib import (
    ClusterStack,
    Derp,
    Headscale,
    HeadscaleController,
    HeadscalePolicy,
    Oidc,
    SecretRef,
    SubnetRouter,
)
from gatehouse.review.judge import judge
from gatehouse.review.model import Level
from gatehouse.review.readers.headscale_server import NO_LOGINS, NO_RELAY
from gatehouse.review.sources.code import compared
from tests.review.plans import lines_of, two_synths
from tests.support.project import Project, refused

WIKI = {"extra_records": {"wiki.test": "100.64.0.9"}}
RELAY = {"derp": Derp(embedded=True, urls=[])}


def _review(folder, old, new):
    def build(arguments):
        names = {"namespace": "hs", "host": "vpn.test", "base_domain": "ts.test"}
        return lambda stack: Headscale(stack, "vpn", **names | arguments)

    return lines_of(judge([two_synths(folder, build(old), build(new))], "plan"))


def test_a_record_is_routine_unless_machines_connect_by_its_name(tmp_path):
    old = {"extra_records": {"gone.test": "100.64.0.8", "vpn.test": "192.0.2.1"}}
    new = {"extra_records": {"wiki.test": "100.64.0.9", "vpn.test": "192.0.2.2"}}
    assert _review(tmp_path, old, new) == [
        "CHECK hs/vpn: on the tailnet, vpn.test: 192.0.2.1 -> 192.0.2.2; machines connect by that name, and offline "
        "ones keep the old address",
        "hs/vpn: on the tailnet, gone.test loses its extra record for 100.64.0.8",
        "hs/vpn: on the tailnet, wiki.test now resolves to 100.64.0.9",
    ]


def test_a_first_policy_and_a_first_record_restart_nothing(tmp_path):
    said = "\n".join(_review(tmp_path, RELAY, {**RELAY, **WIKI, "policy": HeadscalePolicy(acls=[])}))
    assert "policy" in said
    assert [words for words in ("restart", "log in", "ConfigMap") if words in said] == []


@pytest.mark.parametrize(("relay", "outage"), [(RELAY, NO_RELAY), ({}, NO_LOGINS)])
def test_a_restart_names_its_outage(tmp_path, relay, outage):
    (line,) = _review(tmp_path, relay, {**relay, "split_dns": {"corp.test": "192.0.2.53"}})
    assert line.startswith("CHECK hs/vpn: on the tailnet, machines now ask 192.0.2.53 for corp.test; restarts")
    assert line.endswith(f"stopping it first: downtime; {outage}")


def test_a_new_login_address_is_not_told_as_a_short_outage(tmp_path):
    (line,) = _review(tmp_path, {}, {"host": "login.test"})
    assert line.startswith("CHECK hs/vpn: its login address changes from https://vpn.test to https://login.test; ")
    assert "cut off until someone runs `tailscale up --login-server=https://login.test --force-reauth` on it" in line


ANN, BOB, CY = (f"{name}@a.test" for name in ("ann", "bob", "cy"))
BOBS = {"src": [BOB], "dst": ["10.0.0.1"], "ip": ["tcp:5432"]}
EVERYONES = {"src": ["autogroup:member"], "dst": ["10.0.0.2"], "ip": ["tcp:80"]}
DB, WEB, BY_NAME = "10.0.0.1 on TCP port 5432", "10.0.0.2 on TCP port 80", "what the policy gives them by name"
OPEN = "every machine and route, as the server's policy has no rules"
STAY = "can no longer log in with OIDC; their machines stay connected, and"
EACH = "to end that, use shut_out() for each person"


def _logins(folder, old, new, grants=None, shut_out=None, **more):
    """A side is the `allowed_` lists, or None for no OIDC. The last two arguments only apply to the new one."""

    def build(stack, lists, shut_out=None, **more):
        lists = lists(stack) if callable(lists) else lists
        allowed = {f"allowed_{kind}": names for kind, names in (lists or {}).items()}
        oidc = Oidc(issuer="https://id.test", client_id="hs", client_secret=SecretRef("a", "b"), **allowed)
        names = {"namespace": "hs", "host": "vpn.test", "base_domain": "ts.test"}
        policy = None if grants is None else HeadscalePolicy(grants=grants)
        vpn = Headscale(stack, "vpn", **names, oidc=None if lists is None else oidc, policy=policy, **more)
        return shut_out and vpn.shut_out(shut_out)

    sides = two_synths(folder, lambda stack: build(stack, old), lambda stack: build(stack, new, shut_out, **more))
    return [line.partition("hs/vpn: ")[2].partition("; restarts")[0] for line in lines_of(judge([sides], "code"))]


@pytest.mark.parametrize(
    ("old", "new", "grants", "expected"),
    [
        (
            {"users": [ANN, BOB, CY]},
            {"users": [ANN]},
            [BOBS],
            [
                f'{BOB} {STAY} can still reach {DB}; to end that, use shut_out("{BOB}")',
                f"{CY} {STAY} reach nobody else's",
            ],
        ),
        (
            {"domains": ["a.test", "b.test"], "groups": ["dev", "ops"]},
            {"domains": ["a.test"], "groups": ["new", "ops"]},
            [BOBS, EVERYONES],
            [
                f"accounts at b.test {STAY} can still reach {WEB}, and {BY_NAME}; {EACH}",
                "members of the provider's group dev, unless they are in another of its groups, "
                f"{STAY} can still reach {WEB}, and {BY_NAME}; {EACH}",
                "members of the provider's group new can now log in with OIDC, if also in allowed_domains; "
                f"their machines can reach {WEB}, and {BY_NAME}",
            ],
        ),
        (
            {"users": [ANN]},
            {"users": [ANN, BOB], "groups": ["ops"]},
            [BOBS],
            [
                f"{BOB} can now log in with OIDC, if also in allowed_groups; their machines can reach {DB}",
                f"accounts outside the new allowed_groups (ops) {STAY} can still reach {BY_NAME}; {EACH}",
            ],
        ),
        (
            {"users": [BOB]},
            {},
            None,
            [
                "allowed_users is now empty, so every account of the provider can now log in with OIDC; "
                f"their machines can reach {OPEN}"
            ],
        ),
    ],
)
def test_who_gains_or_loses_a_login_is_said_with_what_their_machines_reach(tmp_path, old, new, grants, expected):
    assert list(filter(None, _logins(tmp_path, old, new, grants))) == expected


def test_someone_who_is_also_shut_out_needs_no_advice_and_another_setting_is_still_listed(tmp_path):
    said = _logins(tmp_path, {"users": [ANN, BOB]}, {"users": [ANN]}, shut_out=BOB, config={"node.expiry": "9d"})
    assert f"{BOB} can no longer log in with OIDC, and is shut out" in said
    assert "node.expiry" in str(said)


def test_the_end_of_oidc_is_not_taken_for_a_list_that_became_empty(tmp_path):
    said = [line for line in _logins(tmp_path, {"users": [BOB]}, None) if "log in with" in line]
    assert said == [f"the accounts of https://id.test {STAY} can still reach {OPEN}; {EACH}"]


def test_nobody_is_said_to_lose_a_login_to_a_value_that_only_terraform_knows(tmp_path):
    def late(stack):
        return {"users": [TerraformVariable(stack, "who", type="string").string_value]}

    said = str(_logins(tmp_path, {"users": [BOB]}, late))
    assert "oidc.allowed_users" in said
    assert "log in with" not in said


def test_a_controller_cannot_go_in_the_same_deploy_as_a_user_of_another_stack(tmp_path):
    def synth(name, *, controller, router):
        def build(app):
            edge, other = (ClusterStack(app, id, cluster=project.offline) for id in ("edge", "other"))
            vpn = Headscale(edge, "vpn", namespace="hs", host="vpn.test", base_domain="ts.test")
            if controller:
                HeadscaleController(edge, "users", namespace="hs", server=vpn)
            if router:
                SubnetRouter(other, "office", namespace="hs", server=vpn, routes=["10.0.0.0/24"])

        (tmp_path / name).mkdir()
        (project := Project(tmp_path / name)).synth(build)
        return project

    def blocked(*projects):
        stacks = [compared(id, *(each.stack_folder(id) for each in projects)) for id in ("edge", "other")]
        return [each.text for each in judge(stacks, "plan").stacks[1].findings if each.level is Level.BLOCKED]

    with refused("is in another stack, and has no controller yet"):
        synth("implied", controller=False, router=True)
    both = synth("both", controller=True, router=True)
    assert blocked(both, synth("controller", controller=True, router=False)) == []
    (text,) = blocked(both, synth("neither", controller=False, router=False))
    assert "keep a HeadscaleController named users in hs for this deploy" in text
