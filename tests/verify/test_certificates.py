"""Why a certificate is pending, in verify, status, explain and deploy.

A server on loopback stands in for the API server. Its objects have the messages of cert-manager 1.21's source.
"""

import copy
import json
import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest

from constructs_lib import AcmeIssuer, Certificate, CoreDns, DnssecKey, IngressController, Issuer
from constructs_lib.contract import ACME_ZONE
from constructs_lib.dns.zones.dnssec import write_key
from gatehouse.deploy.watcher import Watcher
from gatehouse.explain.certificate import issuance_findings
from gatehouse.health.cause import Kind
from gatehouse.health.current import health_of_objects
from gatehouse.project import declared_stack
from gatehouse.review.sources.code import compared
from gatehouse.status.survey import survey
from gatehouse.verify.certificates import certificate_problems, staging_by_secret, staging_problems
from gatehouse.verify.challenges import challenge_problems
from gatehouse.verify.live import Address, LiveCluster
from gatehouse.verify.projection import comparable, decoded, projected
from gatehouse.verify.records import ExpectedZone
from tests.acme.rig import PRIMARY, Rig
from tests.deploy.test_remainder import after_a_failure, hosts_in
from tests.review.routes import WEB
from tests.support.certificates import write_certificate
from tests.support.echo import Server
from tests.support.project import Project, example_zone
from tests.verify.test_visit import route, said

KINDS = {
    "/api/v1": {"Pod": "pods", "Secret": "secrets", "Event": "events"},
    "/apis/cert-manager.io/v1": {kind: f"{kind.lower()}s" for kind in ("Certificate", "ClusterIssuer")},
}
SELF_CHECK = 'Waiting for DNS-01 challenge propagation: DNS record for "example.test" not yet propagated'
REFUSED = (
    "Error accepting authorization: acme: authorization error for example.test: 403 urn:ietf:params:acme:error:caa"
)
SERVER = "acme-dns-d1a68a"


def ago(**span):
    return f"{datetime.now(UTC) - timedelta(**span):%Y-%m-%dT%H:%M:%SZ}"


class Cluster(BaseHTTPRequestHandler):
    def do_GET(self):
        path, state = self.path.partition("?")[0], self.server.state
        root = next((root for root in state.kinds if path.startswith(root)), None)
        plural, name, *_ = [*path.partition("/namespaces/")[2].split("/")[1:], "", ""]
        if "/namespaces/" not in path and root:
            plural, name, *_ = [*path.removeprefix(root).split("/")[1:], "", ""]
        found = [each for each in state.objects.get(plural, ()) if name in ("", each["metadata"]["name"])]
        found = [each for each in found if f"/{each['metadata'].get('namespace', 'v1')}/" in path]
        if plural in state.forbidden:
            return self.answer(403, {"message": f"{plural} is forbidden"})
        if path == root:
            kinds = state.kinds[root].items()
            listed = [{"kind": kind, "name": name, "namespaced": "Cluster" not in kind} for kind, name in kinds]
            return self.answer(200, {"resources": listed})
        if path.endswith("/log"):
            return self.answer(200, state.log)
        if name or not (plural or path == "/api"):
            return self.answer(200, found[0]) if name and found else self.answer(404, {"message": "not found"})
        return self.answer(200, {"items": [] if "owner" in self.path else found})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("pending"))
    keys = [DnssecKey.from_file(write_key("example.test", project.folder))]

    def build(stack):
        dns = CoreDns(stack, "dns", namespace="dns", zones=[example_zone(**{"*": "192.0.2.7"})], dnssec_keys=keys)
        issuer = AcmeIssuer(stack, "le", email="ops@example.test", dns=dns, staging=True)
        wild = Certificate(stack, "wild", namespace="edge", hosts=["example.test", "*.example.test"], issuer=issuer)
        public = IngressController(stack, "public", namespace="edge", default_tls=wild)
        public.publish(WEB, host="app.example.test")
        public.publish(WEB, host="a.b.example.test", tls=issuer)
        public.publish(WEB, host="plain.test", tls=Issuer("theirs", secret_name="plain"))

    config = project.synth_stack(build)
    with Server(("127.0.0.1", 0), Cluster) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        kubeconfig, port = project.folder / "kubeconfig", server.socket.getsockname()[1]
        kubeconfig.write_text(kubeconfig.read_text().replace("https://127.0.0.1:1", f"http://127.0.0.1:{port}"))
        stack = declared_stack(project.stack_folder())
        yield SimpleNamespace(project=project, config=config, keys=keys, server=server, stack=stack)
        server.shutdown()


def item(name, namespace=None, owner=None, **fields):
    metadata = {"name": name, "uid": name, "creationTimestamp": ago(hours=1), **fields.pop("metadata", {})}
    metadata |= {"namespace": namespace} if namespace else {}
    return {"metadata": metadata | ({"ownerReferences": [{"uid": owner}]} if owner else {}), **fields}


def conditions(**by_type):
    return {"conditions": [{"type": kind, "lastTransitionTime": ago(hours=1), **it} for kind, it in by_type.items()]}


def certificate(name, namespace, issuer="le-staging"):
    status = {**conditions(Ready={"status": "True"}), "notAfter": ago(days=-40), "revision": 1}
    spec = {"secretName": name, "issuerRef": {"kind": "ClusterIssuer", "name": issuer}}
    return item(name, namespace, spec=spec, status=status)


@pytest.fixture
def cluster(app):
    """Everything is issued."""
    issuers = [item(name, status=conditions(Ready={"status": "True"})) for name in ("le-staging", "theirs")]
    issued = [("wild", "edge"), ("a.b.example.test", "apps"), ("plain", "apps", "theirs")]
    objects = {"clusterissuers": issuers, "certificates": [certificate(*each) for each in issued]}
    app.server.state = SimpleNamespace(kinds=dict(KINDS), objects=objects, forbidden=(), log="")
    LiveCluster(app.stack).api._kinds.clear()
    return app.server.state


def order(cluster, reason=SELF_CHECK, *, failed=False, renewal=False, began=None):
    """Puts the Certificate edge/wild on its way to its next revision."""
    message = 'The certificate request has failed to complete and will be retried: order is in "invalid" state: '
    issuing = {"status": "False", "reason": "Failed", "message": message} if failed else {"status": "True"}
    status = cluster.objects["certificates"][0]["status"]
    status |= conditions(
        Ready={"status": str(renewal)}, Issuing={**issuing, "lastTransitionTime": began or ago(hours=1)}
    )
    status["revision"] = int(renewal)
    revision = {"annotations": {"cert-manager.io/certificate-revision": str(1 + renewal)}}
    waiting = {"status": "False", "message": 'Waiting on certificate issuance from order edge/wild-1-2: "pending"'}
    state = {"reason": reason, "state": "invalid" if failed else "pending"}
    challenge = item("c", "edge", "wild-1-2", spec={"dnsName": "example.test", "type": "DNS-01"}, status=state)
    cluster.objects |= {
        "certificaterequests": [item("wild-1", "edge", "wild", metadata=revision, status=conditions(Ready=waiting))],
        "orders": [item("wild-1-2", "edge", "wild-1")],
        "challenges": [challenge] * bool(reason),
    }


def problems(app, served=(), unchecked=None):
    found = certificate_problems(LiveCluster(app.stack), set(served), [] if unchecked is None else unchecked)
    return {(each.kind, each.subject): each for each in found}


def test_nothing_is_said_when_all_is_issued_or_a_renewal_has_just_begun(app, cluster):
    assert problems(app) == {}
    order(cluster, renewal=True, began=ago(minutes=1))
    assert problems(app) == {}


@pytest.mark.parametrize(
    ("reason", "failed", "advice"),
    [(SELF_CHECK, False, "dns01RecursiveNameservers"), (REFUSED, True, "`cmctl renew -n edge wild`")],
)
def test_a_pending_certificate_is_a_difference_with_its_challenges_reason(app, cluster, reason, failed, advice):
    order(cluster, reason, failed=failed)
    ((key, problem),) = problems(app).items()
    assert (key, problem.warning) == (("certificate", "edge/wild"), False)
    assert problem.title == "The certificate edge/wild for example.test, *.example.test is not issued"
    assert problem.details == [f"example.test, by DNS-01: {reason}"]
    assert advice in problem.advice


def test_a_failed_fetch_keeps_its_cause_at_the_end_of_the_line(app, cluster):
    url = f"http://a-long-name-for-a-host.example.test/.well-known/acme-challenge/{'x' * 43}"
    cause = "dial tcp: lookup a-long-name-for-a-host.example.test on 10.96.0.10:53: server misbehaving"
    start = "Waiting for HTTP-01 challenge propagation: failed to perform self check GET request"
    order(cluster, f"{start} '{url}': Get \"{url}\": {cause}")
    (problem,) = problems(app).values()
    assert problem.details[0].endswith(f"'{url}': {cause}")
    assert "port 80" in problem.advice


def test_a_failing_renewal_is_a_warning_with_the_expiry(app, cluster):
    order(cluster, renewal=True)
    problem = problems(app)["renewal", "edge/wild"]
    assert problem.warning
    assert problem.title.endswith(f"is not being renewed, and expires on {ago(days=-40)[:10]} (in 40 days)")


def test_an_order_with_no_solver_is_explained_by_its_event(app, cluster):
    order(cluster, reason=None)
    text = "Failed to determine a valid solver configuration: no configured challenge solvers can be used"
    about = {"kind": "Order", "name": "wild-1-2"}
    cluster.objects["events"] = [item("e", "edge", involvedObject=about, type="Warning", message=text)]
    problem = problems(app)["certificate", "edge/wild"]
    assert (problem.details, "a wildcard needs DNS-01" in problem.advice) == ([text], True)


def test_an_issuer_that_is_missing_or_not_ready_is_the_reason(app, cluster):
    order(cluster)
    message = "Failed to register ACME account: \x1b[2J https://ann:s3cret@proxy.test refused"
    cluster.objects["clusterissuers"][0]["status"] = conditions(Ready={"status": "False", "message": message})
    found = problems(app)
    assert found["issuer", "le-staging"].details == found["certificate", "edge/wild"].details
    (line,) = found["issuer", "le-staging"].details
    assert line.startswith("The ClusterIssuer le-staging is not ready: Failed to register ACME account")
    assert line.isprintable()
    assert "s3cret" not in line
    cluster.objects["clusterissuers"] = []
    assert problems(app)["certificate", "edge/wild"].details == ["The cluster has no ClusterIssuer le-staging"]


def test_without_cert_manager_a_route_that_still_has_a_valid_certificate_is_only_a_warning(app, cluster):
    del cluster.kinds["/apis/cert-manager.io/v1"]
    found = problems(app)
    assert {each.details[0] for each in found.values()} == {"The cluster has no cert-manager, or lacks its CRDs"}
    assert not found["certificate", "apps/plain"].warning
    assert problems(app, ["apps/plain"])["renewal", "apps/plain"].title.endswith("is valid, but nothing renews it")


def test_with_fewer_rights_it_says_what_it_can_read_and_names_the_rest(app, cluster):
    order(cluster)
    cluster.forbidden, unchecked = ("clusterissuers", "orders"), []
    (problem,) = problems(app, unchecked=unchecked).values()
    assert problem.details == ['Waiting on certificate issuance from order edge/wild-1-2: "pending"']
    assert [text.partition(":")[0] for text in unchecked] == ["The ClusterIssuer le-staging was not checked"]
    cluster.forbidden = ("clusterissuers", "certificates")
    assert problems(app, unchecked=unchecked) == {}
    assert len(unchecked) == 5


def test_status_has_a_row_for_each_issuer_and_certificate(app, cluster):
    order(cluster)
    rows = {row.component: row for row in survey([app.stack]) if not row.plumbing}
    assert rows["edge/le"].hosts == ["issuer le-staging at acme-staging-v02.api.letsencrypt.org (staging)"]
    assert (
        rows["edge/wild"].faults[0] == f"The certificate edge/wild is not issued: example.test, by DNS-01: {SELF_CHECK}"
    )
    assert rows["edge/wild"].expires == []
    of_route = rows["edge/gatehouse/certificate-apps.a.b.example.test"]
    assert (of_route.hosts, of_route.faults) == (["a.b.example.test"], [])
    assert [f"{each.at:%F}" for each in of_route.expires] == [ago(days=-40)[:10]]


def test_explain_gives_the_reason_as_the_failure_only_if_tls_fails(app, cluster):
    live = LiveCluster(app.stack)
    routes = {each["host"]: each for each in app.stack.declared["ingress"][0]["routes"]}
    assert not list(issuance_findings(routes["app.example.test"], live, [live], fails=True))
    order(cluster)
    for fails in (True, False):
        (found,) = issuance_findings(routes["app.example.test"], live, [live], fails=fails)
        first = f"cert-manager has not issued it: example.test, by DNS-01: {SELF_CHECK}"
        assert (found.failed, found.text.splitlines()[0]) == (fails, first)
    del cluster.objects["certificates"][2]
    (found,) = issuance_findings(routes["plain.test"], live, [live], fails=True)
    assert "cert-manager has made no Certificate for the route's Ingress" in found.text


def test_a_deploy_says_why_its_hook_waits_and_never_gives_up_on_it(app, cluster):
    folder = app.project.stack_folder()
    changes = {each.address: {"after": each.after} for each in compared("edge", folder, folder).resources}
    config = SimpleNamespace(config={})
    plan = SimpleNamespace(stack=SimpleNamespace(declared=app.stack, terraform=config), changes=changes)
    address = "helm_release.issued_edge_wild"
    watcher = Watcher(plan, {address: SimpleNamespace(namespace="edge", name="issued-wild")}, patience=0)
    assert watcher.last_causes(address) == []
    order(cluster)
    watcher._note(address, watcher._causes(LiveCluster(app.stack), address))
    assert watcher.failing[address] == []
    assert watcher.causes[address][0].sentence.endswith(f"is not issued: example.test, by DNS-01: {SELF_CHECK}")
    order(cluster, REFUSED, failed=True)
    (cause,) = watcher.last_causes(address)
    assert (REFUSED in cause.text, "cmctl renew" in cause.log[-1]) == (True, True)


def test_a_controller_may_wait_for_a_default_certificate_until_cert_manager_gives_up(app, cluster):
    labels = {"labels": {"app.kubernetes.io/name": "traefik"}}
    spec = {"initContainers": [{"name": "router"}], "containers": [{"name": "traefik", "image": "traefik"}]}
    pod = item("public", "edge", metadata=labels, spec=spec, status={"phase": "Running"}, apiVersion="v1", kind="Pod")
    cluster.objects["pods"] = [pod]
    cluster.log = "day time ERROR There is no default certificate: the Secret edge/wild does not exist.\n"

    def verdict():
        (cause,) = health_of_objects(LiveCluster(app.stack), "edge", [pod]).causes
        return cause.kind, cause.may_heal

    order(cluster)
    assert verdict() == (Kind.CERTIFICATE, True)
    order(cluster, REFUSED, failed=True)
    assert verdict() == (Kind.CERTIFICATE, False)
    cluster.objects["certificates"] = []
    assert verdict() == (Kind.ROUTER, False)


def test_after_a_failed_deploy_only_the_routes_with_that_certificate_are_held_back(app):
    def going_ahead(failed):
        return hosts_in(after_a_failure(app.config, f"helm_release.{failed}"))

    assert going_ahead("issued_apps_a_b_example_test") == {"app.example", "plain"}
    assert "app.example" not in going_ahead("issued_edge_wild")
    elsewhere = copy.deepcopy(app.config)  # as if the Certificate were in another stack
    elsewhere["resource"]["helm_release"]["issued_apps_a_b_example_test"]["depends_on"] = []
    assert after_a_failure(elsewhere, "helm_release.issued_apps_a_b_example_test") is None


def test_the_way_of_a_challenge_through_the_real_coredns_and_knot(app, cluster):
    (server,), (issuer,) = app.stack.declared["dns"], app.stack.declared["issuers"]
    at, secret = Address(PRIMARY, 53), item(SERVER, "cert-manager", data={"key": "czNjcmV0"})

    def differences():
        found = challenge_problems(issuer["challenges"], server, LiveCluster(app.stack), at, [], readable=True)
        return [line for problem in found for line in problem.details]

    with Rig(app.config, app.project.folder, app.keys) as rig:
        knot = rig.knot()
        rig.primary()
        assert ExpectedZone(server["zones"][0], ["example.test."]).check(at, "UDP", "").differences == []
        assert [line.partition(";")[0] for line in differences()] == [
            f"the Secret cert-manager/{SERVER} has no key for cert-manager's updates"
        ]
        cluster.objects["secrets"] = [secret]
        assert differences() == []
        knot.kill()
        knot.wait()
        assert all(line.startswith(f"{ACME_ZONE}.example.test. SOA: ") for line in differences() or [""])


def test_the_key_that_the_pod_writes_is_no_drift():
    released = comparable({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SERVER}})
    assert projected(decoded({**released, "data": {"key": "czNjcmV0"}, "type": "Opaque"}), released, []) == released


def test_a_staging_issuer_is_a_warning_and_a_staging_certificate_of_another_is_a_difference(app):
    declared = staging_by_secret([app.stack], "gone")
    assert declared == {"edge/wild": True, "apps/a.b.example.test": True}
    assert [each.warning for each in staging_problems(app.stack, declared, {})] == [True, True]
    (stale,) = staging_problems(app.stack, {"edge/wild": False}, {"edge/wild": "app.example.test"})
    assert (stale.warning, "cmctl renew" in stale.advice) == (False, True)


@pytest.mark.parametrize(
    ("authority", "host", "in_secret", "staging", "finding"),
    [
        ("(STAGING) Ersatz", "a.test", True, False, "but is from Let's Encrypt's staging server"),
        ("(STAGING) Ersatz", "a.test", False, True, "but is from Let's Encrypt's staging server"),
        ("(STAGING) Ersatz", "a.test", False, False, "failed: over https, got a certificate that is from Let's Encr"),
        ("(STAGING) Ersatz", "b.test", False, True, "failed: over https, CERTIFICATE_VERIFY_FAILED"),
        ("cert-manager.local", "a.test", True, False, "failed: over https, got cert-manager's temporary certificate"),
    ],
)
def test_a_served_certificate_that_no_client_trusts_is_named(
    tmp_path, monkeypatch, authority, host, in_secret, staging, finding
):
    monkeypatch.setattr("time.sleep", lambda _: None)
    (tmp_path / "ca").mkdir()
    files = write_certificate(tmp_path, host=host, authority=write_certificate(tmp_path / "ca", host=authority))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(files["tls.crt"], files["tls.key"])
    with Server(("127.0.0.1", 0), Cluster) as server:
        server.state = SimpleNamespace(kinds={}, objects={}, forbidden=())
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        trust = (tmp_path / "tls.crt").read_text() * in_secret
        found = said(server.socket.getsockname()[1], route(), "https", trust, for_staging=lambda _: staging)
        server.shutdown()
    assert finding in found
    assert ("failed" in found) == finding.startswith("failed")
