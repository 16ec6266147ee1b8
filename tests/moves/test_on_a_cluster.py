"""One edge goes through every kind of refactor while clients use it. Each test starts where the last one ended."""

import json
import os
import random
import re
import time
from contextlib import contextmanager

import pytest

from gatehouse.cluster import NODE_IP
from gatehouse.review.judge import judge
from gatehouse.review.model import Level
from gatehouse.review.sources.plan import read_plan
from tests.moves.edge import PASSWORD, all_in, arrivals, moves_between, synth, synth_at_random
from tests.support.live import Load, answers, eventually
from tests.support.project import Project
from tests.support.web import fetch

NAMESPACES = ("mv-apps", "mv-edge")
STACKS = ["edge", "apps"]
REFACTORS = int(os.environ.get("GATEHOUSE_REFACTORS", "1"))
MAY_GO = ("terraform_data.", "helm_release.namespace_", "helm_release.routes_", "kubernetes_secret_v1.guard_")


class Edge:
    def __init__(self, live, project):
        self.live, self.project, self.places = live, project, all_in("edge")
        project.env = {**live.env, **PASSWORD}
        synth(project, ["edge"], self.places)
        project.apply()
        live.exec("mv-apps", "deploy/web", "sh", "-c", "echo kept > /data/file")
        self.http, self.dns = (live.embedded.forward(NODE_IP, port) for port in (31402, 31453))
        eventually(lambda: all(self.requests()))
        self.uids = self.objects()

    def requests(self):
        yield from (fetch(self.http, f"{host}.example.test").text == "ok" for host in ("web", "api"))
        yield answers(self.dns, "web.example.test", timeout=5) == ["192.0.2.1"]

    def objects(self):
        """The UID of everything that serves or stores, pods included. An Ingress belongs to one stack's release."""
        found = self.live.every("mv-apps", "deploy,pods,svc,pvc,configmaps,secrets,ingressclasses,pdb", "-A")
        ours = (each for each in found if each["metadata"].get("namespace", each["metadata"]["name"]).startswith("mv"))
        lasting = (each for each in ours if not each["metadata"]["name"].startswith(("sh.helm.", "gatehouse-guard-")))
        return {(each["kind"], each["metadata"]["name"]): each["metadata"]["uid"] for each in lasting}

    @contextmanager
    def unharmed(self):
        """Sends rounds of three requests throughout, and then checks that no request, object or file was lost."""
        with Load(lambda: all(self.requests()), pause=0.1) as load:
            yield
            load.results_after(time.monotonic(), count=5)
        assert load.lost == 0
        assert self.objects() == self.uids
        assert self.live.exec("mv-apps", "deploy/web", "cat", "/data/file") == "kept\n"

    def move(self, places, stacks=STACKS, **settings):
        synth(self.project, stacks, places, **settings)
        self.places = places

    def refusal(self, stack):
        """What a deploy of one stack says when its plan fails, so before it changes anything."""
        output = self.project.apply(stack, expect=1).output
        assert "Modifying..." not in output
        assert "Destroying..." not in output
        return " ".join(output.split())

    def ingresses(self):
        return sorted(each["spec"]["rules"][0]["host"] for each in self.live.every("mv-apps", "ingresses"))


@pytest.fixture(scope="module")
def edge(live, tmp_path_factory):
    yield Edge(live, Project(tmp_path_factory.mktemp("moves")))
    live.kubectl("delete", "namespace", *NAMESPACES, "--wait=false")


def test_a_renamed_server_and_swapped_node_ports_are_refused_and_the_old_name_changes_nothing(edge):
    with edge.unharmed():
        edge.move(edge.places, ["edge"], dns={"id": "names"}, public={"id": "door"})
        said = edge.refusal("edge")
        assert "The CoreDns mv-edge/dns is renamed to mv-edge/names" in said
        assert "The IngressController mv-edge/mv is renamed to mv-edge/door" in said
        edge.move(edge.places, ["edge"], node_ports=[31402, 31401])
        assert "Service mv-edge/dns takes the node port 31402 from mv-edge/mv" in edge.refusal("edge")
        edge.move(edge.places, ["edge"], dns={"id": "names", "name": "dns"}, public={"id": "door", "name": "mv"})
        edge.project.assert_no_changes()


def test_a_stack_is_split_in_two_by_the_cdktf_cli_and_the_old_stack_goes_first(edge):
    with edge.unharmed():
        edge.move(all_in("edge", web="apps", api="apps", data="apps"))
        edge.project.cdktf("deploy", "*", "--auto-approve")
        assert edge.ingresses() == ["api.example.test"] * 2 + ["web.example.test"] * 2
        edge.project.gatehouse("verify")
        assert "0 to add, 0 to change, 1 to destroy" in edge.project.apply("edge").output
    assert edge.ingresses() == ["api.example.test", "web.example.test"]


def test_a_workload_and_a_volume_that_is_not_retained_move_to_an_earlier_stack(edge):
    with edge.unharmed():
        edge.move(all_in("edge", web="apps"), retain=False)
        assert edge.project.gatehouse("repair").stdout == "There is nothing to repair.\n"
        for stack in STACKS:
            edge.project.apply(stack)
    assert edge.ingresses() == ["api.example.test", "web.example.test"]


def test_a_move_with_new_content_for_a_config_map_is_refused_in_both_stacks(edge):
    before = edge.places
    edge.move(all_in("edge"), literal="A=c")
    for stack in STACKS:
        assert "config_mv-apps_env moves between stacks while its content changes" in edge.refusal(stack)
    edge.move(before)


def test_a_move_that_only_the_old_stack_deployed_can_be_reverted(edge):
    before = edge.places
    with edge.unharmed():
        edge.move(all_in("apps", db="edge"))
        edge.project.apply("edge")
        edge.move(before)
        edge.project.apply("edge")


def test_a_removed_stack_is_reported_and_nothing_is_taken_from_it(edge):
    before = edge.places
    edge.move(all_in("edge"), ["edge"])
    assert "A stack that is not in this app, apps, owns mv-apps/env, mv-apps/web" in edge.refusal("edge")
    assert "belongs to a stack that is not in this app: apps" in edge.project.gatehouse("repair", expect=3).stdout
    left = "the stack is not in the code, but still owns mv-apps/env-"
    verified = edge.project.gatehouse("verify", expect=3).stdout
    assert left in verified
    assert "keep it in the code with its backend and no constructs" in verified
    assert f"BLOCKED  {left}" in edge.project.gatehouse("review", expect=1).stdout
    edge.move(before)


def test_a_moved_secret_is_refused_until_repair_hands_it_over_without_its_value(edge):
    with edge.unharmed():
        edge.move({**edge.places, "db": "apps"})
        assert "cannot import its Secret without storing the values" in edge.refusal("apps")
        assert "moves here from the stack edge" in edge.project.gatehouse("repair", "--yes").stdout
        edge.project.apply("apps")
        edge.project.apply("edge")
    assert not any("p4ss" in state.read_text() for state in edge.project.folder.glob("*.tfstate*"))


@pytest.mark.parametrize("seed", range(REFACTORS))
def test_a_random_refactor_plans_only_moves_and_deploys_in_a_random_order(edge, seed):
    places = synth_at_random(edge.project, STACKS, seed, fixed={"db": edge.places["db"]})
    plans = {stack: edge.project.plan_json(stack) for stack in STACKS}
    for change in (change for plan in plans.values() for change in plan["resource_changes"]):
        assert "delete" not in change["change"]["actions"] or change["address"].startswith(MAY_GO)
    report = judge([read_plan(id, json.dumps(plan).encode(), id) for id, plan in plans.items()], "plan")
    assert arrivals(report) == moves_between(edge.places, places)
    for finding in (finding for stack in report.stacks for finding in stack.findings):
        assert finding.level is Level.ROUTINE, finding
        assert re.search("moves|copy of the route|known at apply", finding.sentence), finding
    with edge.unharmed():
        for stack in random.Random(seed).sample(STACKS, len(STACKS)):
            edge.project.apply(stack)
    edge.places = places


def test_gatehouse_deploy_empties_a_stack_in_one_run_and_the_stack_can_then_go(edge):
    with edge.unharmed():
        edge.move(all_in("edge"))
        edge.project.gatehouse("deploy", "--yes")
    assert edge.ingresses() == ["api.example.test", "web.example.test"]
    assert not any("p4ss" in state.read_text() for state in edge.project.folder.glob("*.tfstate*"))
    edge.move(all_in("edge"), ["edge"])
    assert "not in the code" not in edge.project.gatehouse("review").stdout
