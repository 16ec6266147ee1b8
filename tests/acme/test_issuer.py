"""What AcmeIssuer and Certificate write, what they refuse, and in which order they deploy."""

import base64
import json
from pathlib import Path

import pytest
from cloudcoil.models.cert_manager import v1 as cert_manager
from pydantic import ValidationError

from constructs_lib import (
    AcmeIssuer,
    Certificate,
    Cluster,
    ClusterStack,
    CoreDns,
    Headscale,
    HelmRelease,
    IngressController,
    Issuer,
    OverlayZone,
    Secret,
    ServiceRef,
    Workload,
    Zone,
)
from constructs_lib.acme.authority import caa_objection
from constructs_lib.dns.zones.view import View
from tests.support.certificates import write_certificate
from tests.support.project import example_zone, refused, released

WEB = ServiceRef("web", "apps", [80])
BOTH = ["example.test", "*.example.test"]
EMAIL = {"email": "ops@example.test"}


def edge(stack, zone=None, **issuer):
    dns = CoreDns(stack, "dns", namespace="dns", zones=[zone or example_zone()])
    return dns, AcmeIssuer(stack, "le", **EMAIL, **{"dns": dns, **issuer})


def wildcard(stack, issuer, **settings):
    return Certificate(stack, "wild", **{"namespace": "ingress", "hosts": BOTH, "issuer": issuer, **settings})


def controller(stack, id="public", **settings):
    return IngressController(stack, id, namespace="ingress", **settings)


def solvers(stack, name="le"):
    return released(stack, "issuer_cert-manager_le")[f"ClusterIssuer/{name}"]["spec"]["acme"]["solvers"]


def zone_lines(stack):
    return released(stack, "release_dns_dns")["ConfigMap/dns"]["data"]["example.test.zone"].splitlines()


def waits_for(stack, address):
    kind, name = address.split(".")
    direct = set(stack["resource"].get(kind, {}).get(name, {}).get("depends_on", ()))
    return direct.union(*(waits_for(stack, each) for each in direct if each.count(".") == 1))


def test_three_lines_give_a_wildcard_and_every_resource_fits_cert_managers_schema(project):
    def build(stack):
        trust = write_certificate(project.folder)["tls.crt"]
        binding = {"externalAccountBinding": {"keyID": "id", "keySecretRef": {"name": "eab", "key": "key"}}}
        dns, issuer = edge(stack, server="https://ca.example.test/dir", ca_bundle=trust, acme=binding)
        certificate = wildcard(stack, issuer, spec={"privateKey": {"algorithm": "ECDSA"}})
        public = controller(stack, addresses=["192.0.2.1"], dns=dns, default_tls=certificate)
        public.publish(WEB, host="app.example.test")
        public.publish(WEB, host="deep.app.example.test", tls=issuer)
        controller(stack, "second").publish(WEB, host="other.test", tls=issuer)

    stack = project.synth_stack(build)
    names = [name for name in stack["resource"]["helm_release"] if name.startswith(("issuer_", "certificate_"))]
    found = {key: each for name in names for key, each in released(stack, name).items()}
    assert sorted(found) == [
        "Certificate/deep.app.example.test",
        "Certificate/other.test",
        "Certificate/wild",
        "ClusterIssuer/le",
    ]
    for each in found.values():
        model = getattr(cert_manager, each["kind"])
        model.model_validate(each, extra="forbid")
        with pytest.raises(ValidationError):
            model.model_validate({**each, "spec": {**each["spec"], "misspelt": 1}}, extra="forbid")
    assert [(each.get("selector"), each.get("http01", {}).get("ingress")) for each in solvers(stack)] == [
        ({"dnsNames": ["*.example.test", "deep.app.example.test", "example.test"]}, None),
        (None, {"ingressClassName": "public", "serviceType": "ClusterIP"}),
        ({"dnsNames": ["other.test"]}, {"ingressClassName": "second", "serviceType": "ClusterIP"}),
    ]
    bundle = base64.b64decode(found["ClusterIssuer/le"]["spec"]["acme"]["caBundle"])
    assert bundle.replace(b"\n", b"") == Path(project.folder, "tls.crt").read_bytes().replace(b"\n", b"")
    assert [line for line in zone_lines(stack) if "_challenges" in line] == [
        "_acme-challenge.example.test. 300 IN CNAME _apex._challenges.example.test.",
        "_challenges.example.test. 300 IN NS ns1.example.test.",
        "_acme-challenge.deep.app.example.test. 300 IN CNAME deep.app._challenges.example.test.",
    ]
    assert project.warnings == []
    (server,) = (name for name in stack["resource"]["helm_release"] if "_acme-dns-" in name)
    assert [
        each.keys() & {"data", "stringData"} for each in released(stack, server).values() if each["kind"] == "Secret"
    ] == [set()]


def test_staging_and_production_share_one_challenge_server_and_one_cert_manager(project):
    def build(stack):
        dns, trial = edge(stack, staging=True)
        real = AcmeIssuer(stack, "real", **EMAIL, dns=dns, chart=AcmeIssuer.CERT_MANAGER_CHART)
        wildcard(stack, trial)
        Certificate(stack, "one", namespace="apps", hosts=["a.b.example.test"], issuer=real)

    stack = project.synth_stack(build, Cluster(kubeconfig="none", context="none", image_mirror="mirror.test"))
    assert sum("_acme-dns-" in name for name in stack["resource"]["helm_release"]) == 1
    assert sum("CNAME" in line for line in zone_lines(stack)) == 2
    assert solvers(stack, "le-staging")[0]["selector"] == {"dnsNames": sorted(BOTH)}
    assert released(stack, "certificate_ingress_wild")["Certificate/wild"]["spec"]["issuerRef"]["name"] == "le-staging"
    assert "helm_release.release_cert-manager_cert-manager" in waits_for(stack, "helm_release.issuer_cert-manager_le")
    values = json.loads(stack["resource"]["helm_release"]["release_cert-manager_cert-manager"]["values"][0])
    assert values["crds"] == {"enabled": True, "keep": True}
    assert values["acmesolver"]["image"]["repository"].startswith("mirror.test/")


def test_an_issuer_that_is_named_gets_the_hosts_of_its_routes_and_another_gets_our_class(project):
    def build(stack):
        edge(stack)
        public = controller(stack)
        public.publish(WEB, host="app.example.test", tls=Issuer("le"))
        theirs = Certificate(stack, "theirs", namespace="apps", hosts=["other.test"], issuer=Issuer("theirs"))
        public.publish(WEB, host="other.test", tls=theirs)

    stack = project.synth_stack(build)
    assert solvers(stack)[0]["selector"] == {"dnsNames": ["app.example.test"]}
    first = stack["resource"]["helm_release"]["routes_apps_public_ingress"]["depends_on"]
    assert {"helm_release.issuer_cert-manager_le", "kubernetes_service_v1.service_dns_dns"} <= set(first)
    assert released(stack, "certificate_apps_theirs")["Certificate/theirs"]["metadata"]["annotations"] == {
        "acme.cert-manager.io/http01-override-ingress-class": "public"
    }


@pytest.mark.parametrize("reached", ["directly", "through the controller", "behind its load balancer"])
def test_a_controller_waits_for_its_default_certificate_unless_the_challenge_needs_it(project, reached):
    def build(stack):
        dns, issuer = edge(stack)
        where = {"service_type": "LoadBalancer"} if "balancer" in reached else {"addresses": ["192.0.2.1"]}
        public = controller(stack, **where, dns=dns, default_tls=wildcard(stack, issuer))
        public.publish(WEB, host="app.example.test")
        if "controller" in reached:
            public.expose(dns.service, port=53)

    stack = project.synth_stack(build)
    issued, pods = "helm_release.issued_ingress_wild", "helm_release.release_ingress_public"
    assert (issued in waits_for(stack, pods), pods in waits_for(stack, issued)) == (
        reached == "directly",
        reached != "directly",
    )
    assert "helm_release.certificate_ingress_wild" in waits_for(stack, pods)
    assert "helm_release.release_dns_dns" in waits_for(stack, issued)
    assert issued in waits_for(stack, "helm_release.routes_apps_public_ingress")
    project.terraform("validate")


@pytest.mark.parametrize(
    ("places", "waiting"), [("aaab", "a"), ("aabb", "b"), ("abbc", "b"), ("abcd", "c"), ("baac", "a")]
)
def test_the_wait_is_in_the_stack_that_completes_the_challenges_path(project, places, waiting):
    """`places` has the stacks of the DNS, the certificate, the controller and the app."""

    def build(app):
        stacks = {id: ClusterStack(app, id, cluster=project.offline) for id in sorted(set(places))}
        for_dns, for_certificate, for_controller, for_app = (stacks[id] for id in places)
        dns = CoreDns(for_dns, "dns", namespace="dns", zones=[example_zone()])
        issuer = AcmeIssuer(for_certificate, "le", **EMAIL, dns=dns)
        public = controller(
            for_controller, addresses=["192.0.2.1"], dns=dns, default_tls=wildcard(for_certificate, issuer)
        )
        public.expose(dns.service, port=53)
        web = Workload(for_app, "web", namespace="apps", image="web", port=80)
        public.publish(web.service, host="a.b.example.test", tls=issuer)

    stacks = project.synth(build)
    assert [id for id, each in stacks.items() if "issued_ingress_wild" in each["resource"]["helm_release"]] == [waiting]


def test_what_depends_on_a_certificate_waits_until_it_is_issued(project):
    def build(stack):
        Workload(stack, "mail", namespace="ingress", image="mail", depends_on=[wildcard(stack, edge(stack)[1])])

    assert "helm_release.issued_ingress_wild" in waits_for(
        project.synth_stack(build), "helm_release.release_ingress_mail"
    )


def _private(stack):
    issuer = AcmeIssuer(stack, "le", **EMAIL)
    vpn = Headscale(
        stack, "vpn", namespace="vpn", host="vpn.example.test", base_domain="ts.example.test", ingress=controller(stack)
    )
    vpn.private_ingress("private", namespace="inside", address="10.96.0.80").publish(
        WEB, host="wiki.example.test", tls=issuer
    )


def _zone_with(*records):
    zone = example_zone()
    for record in records:
        zone.add(*record)
    return zone


def _hidden_primary(stack):
    zone = Zone("example.test")
    zone.add("@", "SOA", "hidden hostmaster 1 7200 3600 1209600 300")
    zone.add("@", "NS", "ns.provider.test.")
    dns = CoreDns(stack, "dns", namespace="dns", zones=[zone], secondaries=["192.0.2.54"])
    wildcard(stack, AcmeIssuer(stack, "le", **EMAIL, dns=dns))


def _primary_elsewhere(stack):
    zone = Zone("example.test", nameservers=["ns.provider.test."])
    dns = CoreDns(stack, "dns", namespace="dns", zones=[zone], secondaries=["192.0.2.54"])
    wildcard(stack, AcmeIssuer(stack, "le", **EMAIL, dns=dns))


def _raw(stack, *hosts):
    spec = {"dnsNames": hosts, "secretName": "raw", "issuerRef": {"kind": "ClusterIssuer", "name": "le"}}
    body = {"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": {"name": "raw"}, "spec": spec}
    HelmRelease(stack, "raw", namespace="apps", objects=[body])


def _two_settings(stack):
    AcmeIssuer(stack, "other", **EMAIL, dns=edge(stack)[0], name_servers=["ns.example.test"])


def _staging_by_name(stack):
    edge(stack, staging=True)
    controller(stack).publish(WEB, host="app.example.test", tls=Issuer("le"))


def _one_secret(stack):
    wildcard(stack, edge(stack)[1])
    Secret(stack, "secret", name="wild", namespace="ingress", keys=["key"])


ROUTE53 = {"selector": {"dnsZones": ["other.test"]}, "dns01": {"route53": {}}}
REFUSED = {
    "*.example.test is a wildcard, which only DNS-01 can prove": lambda s: wildcard(s, AcmeIssuer(s, "le", **EMAIL)),
    "wiki.example.test is a private host, which only DNS-01 can prove": _private,
    "no IngressController publishes it": lambda s: wildcard(s, edge(s)[1], hosts=["other.test"]),
    "no solver of edge/le can prove *.third.test": lambda s: wildcard(
        s, edge(s, solvers=[ROUTE53])[1], hosts=["*.third.test"]
    ),
    "*.sub.example.test is a wildcard": lambda s: wildcard(
        s, edge(s, _zone_with(("sub", "NS", "ns.other.test.")))[1], hosts=["*.sub.example.test"]
    ),
    'let only ca.test issue for example.test; add the record `CAA 0 issue "letsencrypt.org"`': lambda s: wildcard(
        s, edge(s, _zone_with(("@", "CAA", '0 issue "ca.test"')))[1]
    ),
    "_acme-challenge.example.test. must lead to the challenge of edge/wild": lambda s: wildcard(
        s, edge(s, _zone_with(("_acme-challenge", "TXT", "old")))[1]
    ),
    "is not among its NS records; give the AcmeIssuer name_servers=": _hidden_primary,
    "is a secondary, or may be one": _primary_elsewhere,
    "the Certificate raw at": lambda s: (edge(s), _raw(s, "*.other.test")),
    "name_servers has nope.example.test., which has no address": lambda s: edge(s, name_servers=["nope.example.test"]),
    "spec.duration is '90d'": lambda s: wildcard(s, Issuer("a"), spec={"duration": "90d"}),
    "spec.privateKey has 'algoritm'": lambda s: wildcard(s, Issuer("a"), spec={"privateKey": {"algoritm": "RSA"}}),
    "commonName is 'other.test'": lambda s: wildcard(s, edge(s)[1], spec={"commonName": "other.test"}),
    "solvers[0].dns01 has 'rout53'; did you mean route53?": lambda s: edge(s, solvers=[{"dns01": {"rout53": {}}}]),
    "solvers[0] must have either dns01 or http01": lambda s: edge(s, solvers=[{"dns01": None}]),
    "they share one server for its challenges": _two_settings,
    "names the issuer le, which is le-staging": _staging_by_name,
    "Secret ingress/wild is also declared by edge/wild": _one_secret,
    "default_tls is for example.test, *.example.test, and not for a.b.example.test": lambda s: controller(
        s, default_tls=wildcard(s, edge(s)[1])
    ).publish(WEB, host="a.b.example.test"),
    "add other.test to its hosts": lambda s: controller(s).publish(
        WEB, host="other.test", tls=wildcard(s, edge(s)[1], namespace="apps")
    ),
    "tls is the Certificate ingress/wild, but it must be where the Service is": lambda s: controller(s).publish(
        WEB, host="example.test", tls=wildcard(s, edge(s)[1])
    ),
    "hosts has a.example.test beside *.example.test": lambda s: wildcard(
        s, Issuer("a"), hosts=[*BOTH, "A.example.test."]
    ),
    "hosts has 0 names": lambda s: wildcard(s, Issuer("a"), hosts=[]),
    "spec has 'renewbefore'; did you mean renewBefore?": lambda s: wildcard(s, Issuer("a"), spec={"renewbefore": "1h"}),
    "email is 'ops'": lambda s: AcmeIssuer(s, "le", email="ops"),
    "server is not an https:// URL": lambda s: edge(s, server="https://user:word@ca.test/dir"),
    "staging is for Let's Encrypt": lambda s: edge(s, server="https://ca.test/dir", staging=True),
    "acme has 'solvers'; use solvers=": lambda s: edge(s, acme={"solvers": []}),
    "values are for cert-manager's chart": lambda s: edge(s, values={}),
    "cert-manager would rewrite this route": lambda s: controller(s).publish(
        WEB, host="a.test", tls=Issuer("a"), annotations={"acme.cert-manager.io/http01-edit-in-place": "true"}
    ),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_could_not_be_issued_is_refused(project, words):
    with refused(words):
        project.synth_stack(REFUSED[words])


def test_a_solver_of_the_users_proves_a_wildcard_elsewhere_and_takes_the_place_of_http(project):
    def build(stack):
        controller(stack)
        wildcard(stack, edge(stack, solvers=[ROUTE53])[1], hosts=["*.other.test"], wait=False)

    stack = project.synth_stack(build)
    assert solvers(stack) == [ROUTE53]
    assert "issued_ingress_wild" not in stack["resource"]["helm_release"]


def test_a_raw_certificate_gets_its_challenges_and_a_solver_that_selects_a_host_wins(project):
    theirs = {**ROUTE53, "selector": {"dnsNames": ["a.example.test"]}}
    hosts = ("*.raw.example.test", "a.example.test", "other.test", "no name")
    stack = project.synth_stack(lambda stack: (edge(stack, solvers=[theirs]), _raw(stack, *hosts)))
    assert [each["selector"]["dnsNames"] for each in solvers(stack)] == [["*.raw.example.test"], ["a.example.test"]]
    assert sum("_acme-challenge.raw." in line for line in zone_lines(stack)) == 1


@pytest.mark.parametrize(("ours", "theirs", "warned"), [(0, 1, False), (1, 0, True), (0, 0, True)])
def test_a_second_server_of_the_zone_gets_a_warning_unless_it_has_a_private_view(project, ours, theirs, warned):
    def build(stack):
        views = [zone := example_zone(), OverlayZone(zone)]
        wildcard(stack, edge(stack, views[ours])[1])
        CoreDns(stack, "other", namespace="dns", zones=[views[theirs]])

    project.synth_stack(build)
    assert any("edge/other serves example.test too" in warning for warning in project.warnings) == warned


LE, OTHER = '0 issue "letsencrypt.org"', '0 issue "ca.test"'


@pytest.mark.parametrize(
    ("records", "host", "certain"),
    [
        ([("@", "CAA", OTHER), ("@", "CAA", '0 ISSUE " LetsEncrypt.org ; accounturi=x"')], "a.b", None),
        ([("@", "CAA", OTHER), ("b", "CAA", LE)], "a.b", None),
        ([("@", "CAA", LE), ("b", "CAA", '0 issue ";"')], "a.b", True),
        ([("@", "CAA", OTHER), ("b", "CAA", '0 iodef "mailto:a@example.test"')], "a.b", None),
        ([("@", "CAA", LE), ("@", "CAA", '0 issuewild ";"')], "a", None),
        ([("@", "CAA", LE), ("@", "CAA", '0 issuewild ";"')], "*", True),
        ([("@", "CAA", OTHER), ("@", "CAA", '0 issuewild "letsencrypt.org"')], "*", None),
        ([("@", "CAA", OTHER)], "*.b", True),
        ([("@", "CAA", LE), ("@", "CAA", '128 future "x"')], "a", True),
        ([("@", "CAA", '0 issue "letsencrypt.org; validationmethods=http-01"')], "a", True),
        ([("@", "CAA", '0 issue "letsencrypt.org; validationmethods=http-01,dns-01"')], "a", None),
        ([("@", "CAA", LE), ("a", "CNAME", "b"), ("b", "CAA", OTHER)], "a", True),
        ([("@", "CAA", LE), ("*", "CAA", OTHER)], "a", True),
        ([("@", "CAA", OTHER), ("a", "CNAME", "elsewhere.test.")], "a", False),
        ([("@", "CAA", OTHER), ("b", "NS", "ns.elsewhere.test.")], "a.b", None),
    ],
)
def test_the_nearest_caa_records_decide(records, host, certain):
    objection = caa_objection(View([_zone_with(*records)]), f"{host}.example.test", "letsencrypt.org", "dns-01")
    assert (objection and objection.certain) == certain


def test_caa_records_for_an_unknown_server_get_a_warning_until_it_has_a_name(project):
    for settings, count in (({}, 2), ({"caa_name": "ca.test"}, 0)):
        zone, server = _zone_with(("@", "CAA", OTHER)), "https://ca.test/dir"
        project.synth_stack(
            lambda s, zone=zone, more=settings, url=server: wildcard(s, edge(s, zone, server=url, **more)[1])
        )
        assert sum("give the AcmeIssuer caa_name=" in warning for warning in project.warnings) == count
