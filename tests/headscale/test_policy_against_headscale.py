"""Random policies, each with one test, get the same verdict at synth as from the real server."""

import json
import os
import random
import tempfile
from collections import Counter
from pathlib import Path

import httpx
import pytest

from constructs_lib import ConfigError, Derp, Headscale, HeadscalePolicy
from tests.headscale.server import Api, LocalServer
from tests.support.programs import needs
from tests.support.project import Project, released

pytestmark = needs("headscale")

POLICIES = int(os.environ.get("GATEHOUSE_POLICIES", 300))
USERS, TAGS, GROUPS = ["ann@", "bob@", "cy@a.test"], ["tag:a", "tag:b"], ["group:x", "group:y"]
HOSTS = {"db": "10.0.0.1", "lan": "10.0.0.0/24", "far": "192.0.2.7", "six": "fd00::1"}
NAMED = [*USERS, *TAGS, *GROUPS, "autogroup:member", "autogroup:tagged"]
PLACES = [*HOSTS, "10.0.0.1", "10.0.0.0/8", "100.64.0.1", "*"]


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    """Returns the server's objection to a policy. Each user and tag has a machine, and so has a stranger."""
    settings = {"namespace": "a", "host": "a.test", "base_domain": "b.test", "derp": Derp(embedded=True, urls=[])}
    stack = Project(tmp_path_factory.mktemp("policy")).synth_stack(
        lambda stack: Headscale(stack, "vpn", **settings, policy=HeadscalePolicy(tag_owners={tag: [] for tag in TAGS}))
    )
    files = released(stack, "release_a_vpn")["ConfigMap/vpn"]["data"]
    with tempfile.TemporaryDirectory() as folder:
        server = LocalServer(Path(folder), files["config.json"], files["policy.json"])
        try:
            api = Api(server.url, server.command)
            for name in ("stranger", *(user.removesuffix("@") for user in USERS)):
                api.post("user", name=name)
            for name in (*USERS, *TAGS):
                node = api.add_node("stranger" if name in TAGS else name.removesuffix("@"))
                if name in TAGS:
                    api.post(f"node/{node['id']}/tags", tags=[name])
                api.add_node("stranger")  # headscale's tests take neighbouring addresses for one machine

            def objection(policy):
                try:
                    api.post("policy/check", policy=json.dumps(policy))
                except httpx.HTTPStatusError as error:
                    return error.response.json()["message"]
                return None

            yield objection
        finally:
            server.stop()


def _policy(seed):
    chance = random.Random(seed)
    one = chance.choice

    def some(choices, most=3):
        return chance.sample(choices, chance.randint(1, most))

    def acl():
        own = chance.random() < 0.1
        targets = ["autogroup:self"] if own else some([*NAMED, *PLACES, "autogroup:internet"])
        protocol = one([{}, {}, {"proto": "tcp"}, {"proto": 17}, {"proto": "sctp"}, {"proto": 1}])
        ports = "*" if protocol == {"proto": 1} else one(["*", "22", "20-80", "80,443"])
        sources = some([*USERS, *GROUPS] if own else [*NAMED, *PLACES, "autogroup:danger-all"])
        return {"action": "accept", "src": sources, "dst": [f"{each}:{ports}" for each in targets], **protocol}

    def grant():
        ports = some(["*", "22", "tcp:22", "udp:1-100", "6:443", "icmp:*"], 2)
        via = {"via": ["tag:a"]} if chance.random() < 0.1 else {}
        return {"src": some([*NAMED, *PLACES]), "dst": some([*NAMED, *PLACES]), "ip": ports, **via}

    def ssh():
        sources, targets = one([(NAMED, [*TAGS, "autogroup:tagged"]), ([*USERS, *GROUPS, "autogroup:member"], own)])
        accounts = some(["root", "git", "autogroup:nonroot"], 2)
        return {"action": one(["accept", "check"]), "src": some(sources), "dst": some(targets, 2), "users": accounts}

    own = ["autogroup:self", "autogroup:member", "tag:a"]
    policy = {
        "groups": {group: some(USERS, 2) for group in GROUPS},
        "hosts": HOSTS,
        "tagOwners": dict.fromkeys(TAGS, ()),
    }
    if seed % 3 == 0:
        test = {"src": one(NAMED), "dst": [one([*NAMED, "autogroup:self", "*"])]}
        test[one(["accept", "deny", "check"])] = [one(["root", "git", "www"])]
        return {**policy, "ssh": [ssh() for _ in range(5)], "sshTests": [test]}
    for field, rule in (("acls", acl), ("grants", grant)):
        if chance.random() < 0.85:
            policy[field] = [rule() for _ in range(chance.randint(0, 5))]
    target = f"{one([*NAMED, 'db', 'far', 'six', '10.0.0.9', '100.64.0.1', '*'])}:{one([22, 80, 443])}"
    protocol = one([{}, {}, {"proto": "tcp"}, {"proto": 17}, {"proto": "sctp"}])
    return {**policy, "tests": [{"src": one([*NAMED, *NAMED, *PLACES]), one(["accept", "deny"]): [target], **protocol}]}


def _at_synth(policy, folder):
    (folder / "policy.json").write_text(json.dumps(policy))
    try:
        return "open" if HeadscalePolicy.from_file(folder / "policy.json")._undecided_tests else "passes"
    except ConfigError:
        return "fails"


def test_a_test_that_synth_decides_has_the_same_result_on_the_server(check, tmp_path):
    seen, different = Counter(), []
    for seed in range(POLICIES):
        seen[verdict := _at_synth(policy := _policy(seed), tmp_path)] += 1
        if verdict != "open" and (verdict == "fails") != bool(objection := check(policy)):
            different.append((seed, verdict, objection, policy))
    print(seen)
    assert not different, "\n".join(map(str, different[:5]))
    assert min(seen["passes"], seen["fails"]) > POLICIES / 3


@pytest.mark.parametrize("value", [0, 1, 6, 255, 256, -1, 1.5, True, "6", "TCP", "*", "0", "always"])
def test_a_bare_value_is_taken_wherever_the_server_takes_it(check, tmp_path, value):
    rule = {"src": ["ann@"], "dst": ["ann@"]}
    for policy in (
        {"acls": [{"action": "accept", "src": ["*"], "dst": ["*:*"], "proto": value}]},
        {"tests": [{"src": "ann@", "accept": ["bob@:1"], "proto": value}]},
        {"ssh": [{**rule, "action": "check", "users": ["root"], "checkPeriod": value}]},
        {"ssh": [{**rule, "action": "accept", "users": [value]}]},
        {"grants": [{**rule, "ip": [value]}]},
        {"randomizeClientPort": value},
    ):
        assert (_at_synth(policy, tmp_path) == "fails") == bool(objection := check(policy)), (policy, objection)
