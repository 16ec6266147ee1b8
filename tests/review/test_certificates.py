"""What the review says about issuers, certificates and their helpers."""

import json

import pytest

from constructs_lib import AcmeIssuer, Certificate, CoreDns, DnssecKey, IngressController
from constructs_lib.contract import ACME_ZONE, LETS_ENCRYPT, LETS_ENCRYPT_STAGING
from constructs_lib.dns.zones.dnssec import write_key
from gatehouse.review.judge import judge
from gatehouse.review.model import Level, Resource, Stack
from gatehouse.review.objects import RENDERED
from gatehouse.review.sources.code import compared
from tests.review.certificates import Versions
from tests.review.plans import k8s, lines, lines_of, manifest
from tests.review.routes import WEB, reviewed_in_two_stacks

SERVER = "cert-manager/acme-dns-d1a68a"
DNS_RESTARTS = "dns/dns: restarts 2 pods, starting new ones first"
BOTH = "*.example.test, example.test"
UNRENEWED = "keeps the certificate in {}, which nothing in the code renews any more, so it will expire"


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    return Versions(tmp_path_factory.mktemp("certificates"))


def takes(host):
    restart = "restarts 1 pod, which only delays a challenge"
    return f"{SERVER}: takes the DNS-01 challenges of {host}, with the records that lead to it; {restart}"


def test_a_first_issuer_and_certificate_are_a_few_routine_lines(versions):
    assert versions.review("none", "unused") == [
        takes("example.test").partition(";")[0],
        "ClusterIssuer le: gets certificates from Let's Encrypt, by DNS-01 in the app's own zones or HTTP-01 through "
        "the ingress public",
        "Certificate edge/wild: is issued for example.test, *.example.test with DNS-01 by the ClusterIssuer le",
        f"{SERVER}: starts 1 pod of python:3.13-slim, cznic/knot:v3.5.5; adds Service",
        DNS_RESTARTS,
    ]


def test_a_signed_zone_on_the_official_chart_shows_no_record_of_the_challenges(versions, tmp_path):
    signed = {"chart": CoreDns.OFFICIAL_CHART, "keys": [DnssecKey.from_file(write_key("example.test", tmp_path))]}
    said = versions.review(versions.made("chart", issuer=False, **signed), versions.made("on", default=False, **signed))
    assert said == [*versions.review("none", "unused")[:-1], "dns/dns: its chart decides which pods restart"]


def test_an_issuer_on_a_host_and_a_host_in_a_certificate_are_routine(versions):
    assert versions.review("base", "deep") == [
        takes("a.b.example.test"),
        "a.b.example.test: gets TLS; redirects to HTTPS",
        "Certificate apps/a.b.example.test: is issued for a.b.example.test with DNS-01 by the ClusterIssuer le",
        DNS_RESTARTS,
    ]
    again = "Certificate edge/wild: is issued again, now also for *.b.example.test"
    assert versions.review("base", "more-hosts") == [takes("b.example.test"), again, DNS_RESTARTS]


@pytest.mark.parametrize(
    ("before", "after", "line"),
    [
        (
            "base",
            "staging",
            "BLOCKED ClusterIssuer le: moves from Let's Encrypt to Let's Encrypt's staging server, as le-staging, so "
            f"clients get untrusted certificates for {BOTH}",
        ),
        (
            "staging",
            "base",
            "ClusterIssuer le-staging: moves from Let's Encrypt's staging server to Let's Encrypt, as le, and the "
            f"certificates for {BOTH} are issued again",
        ),
        (
            "base",
            "other-server",
            "CHECK ClusterIssuer le: moves from Let's Encrypt to https://acme.example.test/dir; existing certificates "
            "stay until they are renewed",
        ),
        (
            "base",
            "no-wait",
            "CHECK Certificate edge/wild: a deploy no longer waits until it is issued, so it can pass when its hosts "
            "have no certificate",
        ),
        ("no-wait", "base", "Certificate edge/wild: a deploy now waits until it is issued"),
    ],
)
def test_an_edit_that_is_one_line(versions, before, after, line):
    assert versions.review(before, after) == [line]


@pytest.mark.parametrize(
    ("before", "after", "line"),
    [
        (
            "none",
            "base",
            "CHECK edge/public: may serve a self-signed certificate until edge/wild is issued; deploy that Certificate "
            "first",
        ),
        (
            "base",
            "private",
            "wiki.corp.example.test: stays private, but its name becomes public through certificate transparency and "
            "its _acme-challenge record",
        ),
        ("deep", "base", "CHECK a.b.example.test: loses its TLS; no longer redirects to HTTPS"),
        (
            "more-hosts",
            "base",
            "CHECK a.b.example.test: loses its certificate while it is still served, as the one in edge/wild is not "
            "for it",
        ),
        ("base", "secret-stays", f"CHECK app.example.test: {UNRENEWED.format('edge/wild')}"),
        ("annotated", "own-secret", f"CHECK a.b.example.test: {UNRENEWED.format('apps/deep')}"),
        (
            "own-secret",
            "annotated-staging",
            "BLOCKED ClusterIssuer theirs-staging: is for staging by its name, so clients get untrusted certificates "
            "for a.b.example.test",
        ),
        (
            "annotated-staging",
            "annotated",
            "CHECK ClusterIssuer theirs: takes over from the ClusterIssuer theirs-staging, and the certificates for "
            "a.b.example.test are issued again, if the cluster has that issuer; the code does not",
        ),
    ],
)
def test_what_a_host_loses_or_gives_away_is_said(versions, before, after, line):
    assert line in versions.review(before, after)


def test_a_default_certificate_that_was_deployed_first_and_a_first_one_for_staging_are_routine(versions):
    assert not [line for line in versions.review("unused", "base") if line.startswith(("CHECK", "BLOCKED"))]
    assert not [line for line in versions.review("none", "staging") if line.startswith("BLOCKED")]
    assert "name becomes public" not in " ".join(versions.review("base", "deep"))


def tampered(versions, before, after, address, old, new):
    """The review, with text replaced in the new values of one release."""
    stack = compared("edge", *(versions.project(side).stack_folder() for side in (before, after)))
    (resource,) = (each for each in stack.resources if each.address.startswith(f"helm_release.{address}"))
    values = resource.after["values"]
    assert old in values[0]
    resource.after = {**resource.after, "values": [values[0].replace(old, new), *values[1:]]}
    return "\n".join(lines_of(judge([stack], "code")))


@pytest.mark.parametrize(
    ("address", "old", "new", "said"),
    [
        ("issued_", r"\"orders\"", r"\"secrets\"", "Role may get/list"),
        ("issued_", "programs.wait", "other", "starts 1 pod"),
        ("release_cert-manager", r"[\"challenges\"]", r"[\"*\"]", "ClusterRole may list *.acme.cert-manager.io"),
        ("release_cert-manager", "update-type: TXT", "update-type: A", f"CHECK example.test: adds {ACME_ZONE} NS"),
        ("release_dns", "IN NS ns1.example.test.", "IN NS ns.other.test.", f"adds {ACME_ZONE} NS ns.other.test."),
        (
            "release_dns",
            f"CNAME _apex.{ACME_ZONE}.example.test.",
            "CNAME x.other.test.",
            "no _acme-challenge record leads",
        ),
    ],
)
def test_a_helper_is_known_by_its_content(versions, address, old, new, said):
    assert said in tampered(versions, "none", "unused", address, old, new)


def test_a_name_server_of_challenges_that_is_not_the_zones_own_is_to_check(versions):
    assert versions.review("base", "outsider")[0].startswith(f"CHECK {SERVER}: authorities ask ns.other.test for its")


def raw(kind, name, **spec):
    return {**k8s(kind, name, spec=spec), "apiVersion": "cert-manager.io/v1"}


def issuer(server=LETS_ENCRYPT, solvers=({"dns01": {"acmeDNS": {"host": "https://auth.test"}}},)):
    return raw("ClusterIssuer", "own", acme={"server": server, "solvers": list(solvers)})


def certificate(*hosts, **more):
    reference = {"kind": "ClusterIssuer", "name": "own"}
    return raw("Certificate", "web", dnsNames=list(hosts), secretName="web-tls", issuerRef=reference, **more)


def kept(body):
    return manifest(body, body, actions=["no-op"])


TWO = certificate("a.test", "www.a.test")
BACKEND = {"paths": [{"path": "/", "backend": {"service": {"name": "web", "port": {"number": 80}}}}]}
INGRESS = k8s(
    "Ingress",
    spec={"rules": [{"host": "a.test", "http": BACKEND}], "tls": [{"hosts": ["a.test"], "secretName": "web-tls"}]},
)


def test_a_raw_issuer_keeps_its_certificates_when_its_server_changes():
    assert lines(manifest(issuer(), issuer(LETS_ENCRYPT_STAGING)), kept(TWO)) == [
        "BLOCKED ClusterIssuer own: moves from Let's Encrypt to Let's Encrypt's staging server, so clients get "
        "untrusted certificates for a.test, www.a.test from the next renewal"
    ]
    (back,) = lines(manifest(issuer(LETS_ENCRYPT_STAGING), issuer()), kept(TWO))
    assert back.startswith("CHECK")
    assert back.endswith("the untrusted certificates stay until they are renewed; run `cmctl renew` for each")


def test_renewal_stops_without_the_issuer_or_its_solver():
    gone = "CHECK ClusterIssuer own: is removed, so nothing renews the certificates of a.test, www.a.test"
    assert lines(manifest(issuer(), None), kept(TWO)) == [gone]
    assert "CHECK ClusterIssuer own: has no solver for a.test, www.a.test any more, so renewal fails" in lines(
        manifest(issuer(), issuer(solvers=())), kept(TWO)
    )


def test_dropping_a_host_is_to_check_only_while_it_is_served():
    assert lines(manifest(TWO, certificate("a.test")), kept(INGRESS)) == [
        "Certificate apps/web: is no longer for www.a.test"
    ]
    assert lines(manifest(TWO, certificate("www.a.test")), kept(INGRESS))[0].startswith("CHECK a.test: loses its cert")
    assert lines(manifest(TWO, None), kept(INGRESS))[0] == f"CHECK a.test: {UNRENEWED.format('apps/web-tls')}"
    assert lines(manifest(TWO, None))[0].startswith("CHECK Certificate apps/web: is removed; its Secret")


def test_a_certificate_that_may_not_be_there_is_to_check():
    elsewhere = {**TWO, "spec": {**TWO["spec"], "issuerRef": {"kind": "ClusterIssuer", "name": "onw"}}}
    (line,) = lines(manifest(TWO, elsewhere), kept(issuer()))
    assert line.startswith("CHECK ClusterIssuer onw: takes over")
    by_http = issuer(solvers=[{"http01": {"ingress": {}}}])
    assert "CHECK Certificate apps/web: is not issued, as the ClusterIssuer own has no solver for *.a.test" in lines(
        manifest(None, certificate("*.a.test")), kept(by_http)
    )
    moved = {**INGRESS, "spec": {**INGRESS["spec"], "tls": [{"hosts": ["a.test"], "secretName": "old"}]}}
    said = lines(manifest(moved, INGRESS), manifest(None, TWO), kept(issuer()))
    assert said[0].startswith("CHECK a.test: has no valid certificate until apps/web-tls is issued")


def test_a_field_with_no_words_is_not_routine():
    copied = certificate("a.test", secretTemplate={"annotations": {"reflector/allowed": "true"}}, renewBefore="240h")
    for before in (None, certificate("a.test")):
        said = lines(manifest(before, copied))
        assert said[0].startswith("CHECK apps/web:")
        assert "secretTemplate.annotations.reflector/allowed" in " ".join(said)
        assert said[-1].endswith("renewBefore none -> 240h")


def zone(*records):
    text = "\n".join(["$ORIGIN a.test.", "@ SOA ns h 1 2 3 4 5", "@ NS ns", *records, ""])
    return k8s("ConfigMap", data={"a.test.zone": text})


def test_a_record_that_a_renewal_needs_is_missed():
    alias, caa = (
        "_acme-challenge.www CNAME x.auth.test.",
        ['@ CAA 0 issue "letsencrypt.org"', '@ CAA 0 issue "pki.goog"'],
    )
    gone = manifest(zone(alias, *caa), zone(*caa))
    said = "CHECK a.test: loses the _acme-challenge record of www.a.test, so a renewal by DNS-01 can fail"
    assert lines(gone, kept(TWO), kept(issuer()))[0] == said
    assert said not in lines(gone, kept(certificate("a.test")), kept(issuer()))
    forbidden = lines(manifest(zone(*caa), zone(caa[1])), kept(TWO), kept(issuer()))[0]
    assert forbidden.startswith("CHECK a.test: CAA no longer lets letsencrypt.org issue or renew")


def test_staging_is_blocked_in_the_stack_of_the_issuer_and_in_that_of_the_certificate(tmp_path):
    def build(side, one, two):
        acme = AcmeIssuer(one, "le", email="ops@example.test", staging=bool(side))
        IngressController(one, "public", namespace="edge").publish(WEB, host="a.test")
        Certificate(two, "web", namespace="apps", hosts=["a.test"], issuer=acme)

    report = reviewed_in_two_stacks(tmp_path, build)
    assert [(each.name, [finding.level for finding in each.findings]) for each in report.stacks] == [
        ("one", [Level.BLOCKED]),
        ("two", [Level.BLOCKED]),
    ]


@pytest.mark.parametrize("odd", [None, 7, "text", [7], {"name": [7], "acme": 7}, [{"selector": 7}]])
def test_no_value_of_a_field_breaks_the_review(odd):
    for kind, fields in (("Certificate", "dnsNames issuerRef secretName"), ("ClusterIssuer", "acme")):
        usual = TWO if kind == "Certificate" else issuer()
        broken = raw(kind, usual["metadata"]["name"], **dict.fromkeys(fields.split(), odd))
        assert lines(manifest(usual, broken), kept(INGRESS))
        assert lines(manifest(None, broken), kept(INGRESS))
    assert lines(manifest(issuer(), raw("ClusterIssuer", "own", acme={"server": "x", "solvers": odd})), kept(TWO))


def test_cert_managers_roles_and_crds_are_one_line_and_anything_wider_has_its_own():
    def role(name, *resources):
        rules = [{"apiGroups": [""], "resources": list(resources), "verbs": ["get"]}]
        return k8s("ClusterRole", name, rules=rules)

    def binding(name, to):
        subjects = [{"kind": "ServiceAccount", "name": "cert-manager", "namespace": "cert-manager"}]
        return k8s("ClusterRoleBinding", name, roleRef={"kind": "ClusterRole", "name": to}, subjects=subjects)

    crd = k8s("CustomResourceDefinition", "certificates.cert-manager.io", spec={"group": "cert-manager.io"})
    objects = [
        crd,
        role("reads", "secrets"),
        binding("reads", "reads"),
        role("all", "*"),
        binding("x", "cluster-admin"),
    ]
    release = {"name": "cert-manager", "namespace": "cert-manager", "chart": "cert-manager", "version": "v1.21.1"}
    after = {**release, "values": [json.dumps({})], RENDERED: {"objects": objects}}
    report = judge([Stack("edge", [Resource("helm_release.x", "helm_release", None, after)])], "plan")
    found = {each.sentence: each.details for each in report.stacks[0].findings}
    summary = "cert-manager gets its CRDs, webhooks and roles, which reach every Secret in the cluster"
    assert found.pop(f"cert-manager/cert-manager: {summary}") == (
        "reads: ClusterRole may get secrets",
        "reads: gives ClusterRole reads in the whole cluster to ServiceAccount cert-manager/cert-manager",
        "adds CustomResourceDefinition certificates.cert-manager.io",
    )
    assert sorted(sentence.partition(":")[0] for sentence in found) == ["all", "cert-manager/cert-manager", "x"]
