"""What `explain` says of a private ingress, with the objects that synth made in the place of a cluster."""

import json
from datetime import UTC, datetime

import pytest

from constructs_lib import CoreDns, Headscale, IngressController, ServiceRef
from constructs_lib.headscale.reloader.report import CONTAINER, RECORDS_FILE, Report, State, version_of
from constructs_lib.headscale.routers.monitor.names import NOT_READY
from gatehouse.errors import CommandError
from gatehouse.explain.report import print_traces
from gatehouse.explain.trace import traces
from gatehouse.explain.url import Url
from gatehouse.project import declared_stack
from gatehouse.verify.declared import declared_resources
from gatehouse.verify.live import LiveCluster
from gatehouse.verify.routes.findings import Link
from tests.support.project import Project, example_zone

WIKI, ADDRESS = "wiki.example.test", "10.96.0.80"
HERE = dict.fromkeys(("in/private", "edge/public", ""), ("127.0.0.9", None))  # nothing listens there
RECORD = f"on the tailnet, hs/vpn gives it the extra record {ADDRESS}"
SINCE = "2030-01-01T00:00:00Z"


def _build(stack):
    dns, wiki = CoreDns(stack, "dns", namespace="dns", zones=[example_zone()]), ServiceRef("wiki", "apps", [80])
    public = IngressController(stack, "public", namespace="edge", addresses=["192.0.2.1"], dns=dns)
    public.publish(wiki, host="shop.test", record=False)
    vpn = Headscale(stack, "vpn", namespace="hs", host="vpn.example.test", base_domain="ts.test", ingress=public)
    inside = vpn.private_ingress("private", namespace="in", address=ADDRESS)
    inside.publish(wiki, host=WIKI, path="/docs")
    inside.publish(wiki, host="*.dev.test", record=False)


class Api:
    now = datetime(2030, 1, 2, tzinfo=UTC)

    def __init__(self, stack):
        releases = [each for each in declared_resources(stack) if each.bundled and each.namespace == "hs"]
        bodies = json.loads(json.dumps([body for each in releases for body in each.manifests]))
        self.objects = {(body["kind"], body["metadata"]["name"]): body for body in bodies}
        self.files, self.router = (
            self.objects["ConfigMap", "vpn"]["data"],
            self.objects["StatefulSet", "private-router"],
        )
        self.router["metadata"]["uid"] = "router"
        self.loaded = version_of(self.files)
        self.objects["Pod", "vpn-0"] = self._pod("vpn-0", self.objects["StatefulSet", "vpn"], CONTAINER, ready=True)
        self.set_routers(True, True)

    def set_routers(self, *ready):
        self.routers = [self._pod(f"private-router-{n}", self.router, "tailscale", up) for n, up in enumerate(ready)]

    def _pod(self, name, owner, container, ready):
        template = owner["spec"]["template"]
        names = {"name": name, "namespace": "hs", "creationTimestamp": SINCE, "ownerReferences": [owner["metadata"]]}
        status = {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": SINCE}],
            "containerStatuses": [{"name": container, "ready": ready, "state": {"running": {"startedAt": SINCE}}}],
        }
        return {"metadata": {**template["metadata"], **names}, "spec": template["spec"], "status": status}

    def get(self, _, kind, namespace, name):
        return self.objects.get((kind, name), {}) if namespace == "hs" else {}

    def every(self, _, kind, namespace="", labels="", **__):
        return self.routers if kind == "Pod" and "private-router" in labels else []

    def log(self, _, pod, *__, **___):
        return str(Report(self.loaded, State.IN_FORCE)) if pod == "vpn-0" else f"{NOT_READY}it has no relay"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("private"))
    project.synth_stack(_build)
    return declared_stack(project.stack_folder())


@pytest.fixture
def api(stack, monkeypatch):
    monkeypatch.setattr(LiveCluster, "api", api := Api(stack))
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the tries at the controller
    return api


def _trace(stack, url=f"{WIKI}/docs"):
    (trace,) = traces([stack], Url.parse(url), HERE)
    return trace


def _said(trace, link):
    return [f"{each.verdict}: {each.text}" for each in trace.of(link)]


def test_the_record_is_the_tailnets_and_one_ready_router_is_enough(stack, api):
    api.set_routers(True, False)
    trace = _trace(stack)
    assert _said(trace, Link.RECORD) == [f"ok: {RECORD}"]
    assert _said(trace, Link.ROUTER)[0] == "ok: the subnet router hs/private-router has 1 of 2 pods ready"
    assert trace.first_failure.link is Link.CONTROLLER


def test_a_path_with_no_route_fails_there_and_not_at_the_public_dns(stack, api):
    trace = _trace(stack, f"{WIKI}/other")
    assert (_said(trace, Link.RECORD), trace.first_failure.link) == ([f"ok: {RECORD}"], Link.ROUTE)


def test_a_router_with_no_ready_pod_is_the_link_that_fails(stack, api, capsys):
    api.set_routers(False, False)
    print_traces([_trace(stack)])
    output = " ".join(capsys.readouterr().out.split())
    assert "it has no relay" in output
    assert "The first link that fails is the router: the subnet router hs/private-router has 0 of 2 pods" in output
    assert "It comes from edge/vpn/private at " in output


def _move(body):
    body.update(json.loads(json.dumps(body).replace(ADDRESS, "10.96.0.79")))


@pytest.mark.parametrize(
    ("harm", "link", "words"),
    [
        (lambda api: api.files.update({RECORDS_FILE: "[]"}), Link.RECORD, "the code has one, so deploy the stack edge"),
        (lambda api: _move(api.files), Link.RECORD, f"10.96.0.79, but the controller is at {ADDRESS}; deploy"),
        (lambda api: setattr(api, "loaded", "older"), Link.RECORD, "which is not in force: its pod has other ones"),
        (lambda api: _move(api.router), Link.ROUTER, f"has no route to {ADDRESS}; deploy"),
        (lambda api: api.router.clear(), Link.ROUTER, "the cluster has no subnet router hs/private-router; deploy"),
    ],
)
def test_what_the_cluster_lacks_is_named(stack, api, harm, link, words):
    harm(api)
    failure = _trace(stack).first_failure
    assert failure.link is link
    assert words in failure.text


def test_what_cannot_be_known_is_not_asked(stack, api):
    assert _said(_trace(stack, "a.dev.test"), Link.RECORD) == [
        "not-asked: a DNS server of your own, as hs/vpn has no extra record for a.dev.test"
    ]
    del api.objects["Pod", "vpn-0"]
    assert _said(_trace(stack), Link.RECORD)[0].startswith("not-asked: whether machines have it")

    def unreadable(*_, **__):
        raise CommandError("no answer")

    api.get = api.every = unreadable
    trace = _trace(stack)
    assert _said(trace, Link.RECORD) == ["not-asked: the extra records of hs/vpn: no answer"]
    assert _said(trace, Link.ROUTER)[0] == "not-asked: the subnet router hs/private-router: no answer"


def test_a_public_host_has_no_line_for_a_router(stack, api, capsys):
    print_traces([_trace(stack, "shop.test")])
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:3]] == ["record", "controller"]
