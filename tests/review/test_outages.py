"""Each outage in the docs' tables of changes is said in the review. One pair of synths has them all."""

import re

import pytest

from constructs_lib import ForwardAuth, HelmRelease, ServiceRef, Split, Workload
from gatehouse.review.judge import judge
from gatehouse.review.readers.outages import ENDS_CONNECTIONS, NODE_PORTS_DOWN
from tests.review.plans import entry, lines, lines_of, two_synths
from tests.review.routes import ENGINES, LOGIN, WEB, controller

ON_BOTH = [
    "edge/switch serves nothing for a while, as its engine changes",
    "edge/class serves nothing for a while, as its class changes from one to two",
    "the new version of apps/app is served at guard.test for some seconds without its new login",
    "the new version of apps/app is served at path.test/admin for some seconds without its new login",
    "sso.test is closed for a while, as its login server apps/sso is deleted first",
    "moved.test is not served for some seconds, as its route moves to the namespace two",
    "31001/TCP of edge/public is down for a while, as apps/one is deleted first",
    "31002/TCP of edge/public is down for a while, as it and apps/renumbered do not change the number together",
    "the node port 31003 of edge/public is down for some seconds, as its port changes",
]
ON_NGINX = [
    "header.test answers 503 from its controller's deploy until its own; first list X-Old in",
    "a request to regex.test can reach the wrong route for a moment, as it loses its last regular expression",
    "requests to split.test can fail for a moment",
    "new.test/admin can be served for a moment through new.test, without its login",
]


@pytest.fixture(scope="module", params=ENGINES)
def reviewed(request, tmp_path_factory):
    engine = request.param

    def build(stack, side):
        def app(name, image="app:1", port=80):
            return Workload(stack, name, namespace="apps", image=image, port=port).service

        word, guard = ("one", "two")[side], LOGIN if side else {}
        controller(stack, ENGINES[side], "switch")
        controller(stack, engine, "class", class_name=word)
        controller(stack, engine, "plain", metrics=bool(side))
        controller(stack, engine, "nodes", host_ports=True, metrics=bool(side))
        public, renewed, same = controller(stack, engine), app("app", f"app:1.{side}"), app("same")
        public.publish(renewed, host="guard.test", **guard)
        public.publish(renewed, host="path.test")
        public.publish(renewed, host="quiet-version.test", timeout=30 + side, **LOGIN)
        public.publish(same, host="quiet-guard.test", **guard)
        public.publish(WEB, host="sso.test", **({} if side else {"auth": ForwardAuth(app("sso"), "/auth")}))
        public.publish(WEB, host="quiet-sso.test", **({} if side else {"auth": ForwardAuth(same, "/auth")}))
        public.publish(ServiceRef("web", word, [80]), host="moved.test")
        public.expose(app(word), port=31001)
        public.expose(app("renumbered", port=8080 + side), port=31002)
        public.expose(WEB, port=2000 + side, node_port=31003)
        public.publish(WEB, host="header.test", response_headers={} if side else {"X-Old": "1"})
        public.publish(WEB, host="regex.test", path="/docs")
        shares = [(ServiceRef(name, "apps", [80]), weight) for name, weight in (("a", 1 - side), ("b", 1))]
        public.publish(Split(shares), host="split.test")
        if side:
            public.publish(renewed, host="path.test", path="/admin", **LOGIN)
            public.publish(WEB, host="new.test")
            public.publish(WEB, host="new.test", path="/admin", **LOGIN)
        else:
            public.publish(WEB, host="regex.test", path=re.compile("/v[0-9]"))

    stack = two_synths(tmp_path_factory.mktemp("outages"), lambda s: build(s, 0), lambda s: build(s, 1))
    return engine, lines_of(judge([stack], "code"))


def test_each_outage_is_to_check_and_no_other_is_claimed(reviewed):
    engine, found = reviewed
    expected = ON_BOTH + ON_NGINX * (engine != "traefik")
    said = [line for line in found if re.search("for a (while|moment)|some seconds|503", line)]
    said = [line for line in said if NODE_PORTS_DOWN not in line]
    print(*found, sep="\n")
    assert [start for start in expected if not any(line.startswith(f"CHECK {start}") for line in said)] == []
    assert len(said) == len(expected)


def test_a_controllers_restart_says_what_it_interrupts(reviewed):
    found = reviewed[1]
    assert any(line.startswith("CHECK edge/nodes: ") and line.endswith(NODE_PORTS_DOWN) for line in found)
    assert any(line.startswith("edge/plain: ") and line.endswith(ENDS_CONNECTIONS) for line in found)


@pytest.mark.parametrize("selected", ["edge", "door"])
def test_a_service_that_stays_while_its_pods_go_is_to_check(tmp_path, selected):
    def build(stack, names, instance):
        for name in names:
            controller(stack, "traefik", name)
        spec = {"selector": {"app.kubernetes.io/instance": instance}, "ports": [{"port": 80}]}
        front = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "front"}, "spec": spec}
        HelmRelease(stack, "front", namespace="edge", objects=[front])

    stack = two_synths(tmp_path, lambda s: build(s, ["edge", "door"], "edge"), lambda s: build(s, ["door"], selected))
    said = "CHECK the Service edge/front may be left with no pods, as it selects those of edge/edge"
    found = [line[: len(said)] for line in lines_of(judge([stack], "code")) if "no pods" in line]
    assert found == [said] * (selected == "edge")


def test_a_stack_that_only_counts_another_stacks_servers_has_nothing_to_check():
    def deleted(name):
        return lines(entry(f"terraform_data.{name}", {"input": ["edge/a"]}, None))[0]

    assert deleted('gatehouse_servers["IngressController/2"]').startswith("deletes ")
    assert deleted("gatehouse_cluster").startswith(("CHECK", "BLOCKED"))
