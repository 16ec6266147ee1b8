"""DNS-01 through the real CoreDNS and Knot. lego takes cert-manager's place, and Pebble asks a validating resolver."""

import base64
import itertools
import json
import random

import dns.flags
import dns.name
import dns.rcode
import pytest

from constructs_lib import AcmeIssuer, Certificate, CoreDns, DnssecKey, Zone
from constructs_lib.dns.server.challenges import Challenges
from constructs_lib.dns.zones.dnssec import write_key
from constructs_lib.dns.zones.view import View
from constructs_lib.kube.certificates import names_in
from tests.acme.rig import KEY, KNOT, PRIMARY, RESOLVER, SECONDARY, Rig, ask, update
from tests.support.coredns import free_port
from tests.support.project import released

HOSTS = ["example.test", "*.example.test", "wiki.corp.example.test"]
CHILD, WIKI = "_challenges.example.test.", "wiki.corp._challenges.example.test."


def synthesized(project, *, signed=False, secondary=False, wildcard=False):
    keys = [DnssecKey.from_file(write_key("example.test", project.folder))] * signed

    def build(stack):
        zone = Zone("example.test", nameservers=["ns1", "ns2"] if secondary else ["ns1"])
        for name, address in {"ns1": PRIMARY, "ns2": SECONDARY, **({"*": "192.0.2.1"} if wildcard else {})}.items():
            zone.add(name, "A", address)
        dns = CoreDns(
            stack,
            "dns",
            namespace="dns",
            zones=[zone],
            dnssec_keys=keys,
            secondaries=[f"127.0.0.1:{free_port()}"] * secondary,
            transfer_clients=["127.0.0.0/8"] * secondary,
        )
        issuer = AcmeIssuer(stack, "le", email="ops@example.test", dns=dns)
        Certificate(stack, "all", namespace="apps", hosts=HOSTS, issuer=issuer)

    stack = project.synth_stack(build)
    (solver,) = released(stack, "issuer_cert-manager_le")["ClusterIssuer/le"]["spec"]["acme"]["solvers"]
    return Rig(stack, project.folder, keys), solver["dns01"]["rfc2136"]


def texts(answer):
    return [data.to_text() for records in answer.answer if records.rdtype != dns.rdatatype.RRSIG for data in records]


@pytest.mark.parametrize(
    "shape", [{"wildcard": True}, {"secondary": True}, {"wildcard": True, "secondary": True}], ids="+".join
)
def test_a_client_gets_the_apex_a_wildcard_and_a_private_host_from_a_signed_zone(project, shape):
    rig, solver = synthesized(project, signed=True, **shape)
    with rig:
        rig.knot()
        rig.primary()
        if "secondary" in shape:
            rig.secondary()
        rig.resolver(SECONDARY if "secondary" in shape else PRIMARY)
        assert sorted(names_in(rig.issue(solver, HOSTS).read_bytes())) == sorted(HOSTS)
        assert update(CHILD, WIKI, "TXT", "proof") == "NOERROR"
        answer = ask(RESOLVER, "_acme-challenge.wiki.corp.example.test", "TXT")
        assert (texts(answer), bool(answer.flags & dns.flags.AD)) == ([WIKI, '"proof"'], True)
        if "wildcard" in shape:
            for name in ("corp", "wiki.corp", "other.corp", "under.wiki.corp"):
                assert texts(ask(RESOLVER, f"{name}.example.test", "A")) == ["192.0.2.1"]


def test_the_key_changes_only_challenges_and_a_new_pod_has_those_under_way(project):
    rig, solver = synthesized(project)
    with rig:
        knot, port = rig.knot(), rig.primary()
        other = base64.b64encode(bytes(32)).decode()
        assert update(CHILD, WIKI, "TXT", "x", key=other) == "NOTAUTH"
        assert update(CHILD, WIKI, "TXT", "x", key=None) == "NOTAUTH"
        for name, kind, value in [
            (f"other.{CHILD}", "TXT", "x"),
            (f"under.{WIKI}", "TXT", "x"),
            (CHILD, "TXT", "x"),
            (CHILD, "NS", "ns.other.test."),
            (WIKI, "A", "192.0.2.66"),
            (WIKI, "CNAME", "other.test."),
        ]:
            assert update(CHILD, name, kind, value) == "NOTAUTH"
        assert update("example.test.", "_acme-challenge.example.test.", "TXT", "x") == "UNSIGNED"
        assert ask(KNOT, "_acme-challenge.example.test", "TXT").rcode() == dns.rcode.REFUSED
        assert update(CHILD, WIKI, "TXT", "x", key=None, at="127.0.0.1", port=port) == "NOTIMP"
        assert ask(KNOT, CHILD, "SOA").answer[0][0].serial == 1
        assert ask(KNOT, CHILD, "AXFR").rcode() == dns.rcode.NOTAUTH
        assert update(CHILD, WIKI, "TXT", "x", key=KEY) == "NOERROR"
        assert texts(ask(PRIMARY, WIKI, "TXT")) == ['"x"']

        def challenge(key, nameserver=solver["nameserver"], processing=True):
            spec = {"dnsName": HOSTS[2], "key": key, "solver": {"dns01": {"rfc2136": {"nameserver": nameserver}}}}
            return {"spec": spec, "status": {"processing": processing}}

        knot.kill()
        knot.wait()
        others = [challenge("b" * 43, "elsewhere"), challenge("c" * 43, processing=False), challenge("x\n@ NS a.test.")]
        rig.knot([challenge("a" * 43), *others])
        assert texts(ask(KNOT, WIKI, "TXT")) == [json.dumps("a" * 43)]


def test_challenges_change_no_other_answer_of_a_random_zone():
    rng, labels = random.Random(19), ["a", "b"]
    names = [".".join(each) for depth in (1, 2, 3) for each in itertools.product(labels, repeat=depth)]
    asked = [dns.name.from_text(f"{start}{name}.example.test") for name in names for start in ("", "x.", "x.y.")]

    def served(zone):
        view = View([zone])
        return [{key: set(found.places) for key, found in view.find(name).items()} for name in asked]

    for _ in range(40):
        zone = Zone("example.test", nameservers=["ns.other.test."])
        for number, name in enumerate(rng.sample([*names, "*", "*", *(f"*.{each}" for each in names[:6])], 5)):
            zone.add(name, "A", f"192.0.2.{number}")
        hosts = {f"{rng.choice(['', '*.'])}{name}.example.test": "here" for name in rng.sample(names, 3)}
        (extended,) = Challenges("192.0.2.53", (), hosts.copy).added([zone], (), ())
        assert served(extended) == served(zone), (zone.records, hosts)
