"""TSIG keys for zone transfers: what synth refuses, what the review says, and what the real CoreDNS does."""

import base64
import json

import dns.name
import dns.query
import dns.tsig
import dns.xfr
import dns.zone
import pytest

from constructs_lib import CoreDns, DnssecKey, Secret, SecretRef
from constructs_lib.dns.server.transfer_keys import FIRST_VERSION
from constructs_lib.dns.zones.dnssec import write_key
from gatehouse.verify.live import Address
from gatehouse.verify.transfers import transfer_differences
from tests.review.plans import lines, lines_of, manifest, review_of
from tests.support.coredns import free_port, serving, version
from tests.support.live import ask, eventually
from tests.support.programs import needs
from tests.support.project import example_zone, refused, released

OLD, NEW, WRONG = (base64.b64encode(letter * 32) for letter in (b"a", b"b", b"c"))
ORIGIN = dns.name.from_text("example.test")
REF = SecretRef("tsig", "old")


def server(stack, name="dns", zone=None, **more):
    settings = {"zones": [zone or example_zone()], "secondaries": ["192.0.2.54"], **more}
    return CoreDns(stack, name, namespace="dns", **settings)


def test_every_mistake_is_listed_and_no_secret_is_quoted(project):
    keys = {"text": OLD.decode(), "far": SecretRef("tsig", "old", namespace="other"), "a b": REF, "good": REF}
    with pytest.raises(ValueError, match="transfer_keys") as refusal:
        project.synth_stack(lambda s: server(s, transfer_keys=keys, secondaries=[], image="coredns/coredns:1.9.3"))
    assert OLD.decode() not in str(refusal.value)
    for words in (
        "pass secret.ref(key)",
        "namespace other",
        "write a DNS name",
        "needs secondaries=",
        "1.9.4 or later",
    ):
        assert words in str(refusal.value)

    def from_file(stack):
        secret = Secret(stack, "tsig", namespace="dns", files={"old": "tsig.key"})
        server(stack, transfer_keys={"old": secret.ref("old")})

    (project.folder / "tsig.key").write_bytes(b'key "old" {\n  secret "' + OLD + b'";\n};\n')
    with refused("the file of the key old of Secret tsig is not one line of base64"):
        project.synth_stack(from_file)
    (project.folder / "tsig.key").write_bytes(OLD + b"\n")
    stack = project.synth_stack(from_file)
    assert "kubernetes_secret_v1.secret_dns_tsig" in stack["resource"]["helm_release"]["release_dns_dns"]["depends_on"]
    written = [path.read_bytes() for path in (project.folder / "cdktf.out").rglob("*") if path.is_file()]
    assert not any(form in content for content in written for form in (OLD, base64.b64encode(OLD)[:40]))


def test_a_secret_that_is_written_into_a_plugin_gets_a_warning(project):
    def build(stack):
        server(stack, "text", plugins={"*": [f"tsig {{\nsecret old. {OLD.decode()}\n}}"]})
        server(stack, "variable", plugins={"*": ["tsig {\nsecret old. {$KEY}\n}"]}, env={"KEY": REF})

    project.synth_stack(build)
    (warning,) = project.warnings
    assert "tsig has its secret as text" in warning
    assert OLD.decode() not in warning


def test_the_review_says_what_a_key_and_a_first_wildcard_change(project):
    key = DnssecKey.from_file(write_key("example.test", project.folder))
    wild, clients = example_zone(**{"*": "192.0.2.9"}), {"transfer_clients": ["10.0.0.0/8"]}
    variants = {
        "none": {},
        "old": {"transfer_keys": {"old": REF}},
        "new": {"transfer_keys": {"new": REF}},
        "wild": {"zone": wild},
        "moved": {"zone": wild, "secondaries": ["192.0.2.55"]},
        "open": clients,
        "open-wild": {"zone": wild, **clients},
    }
    stack = project.synth_stack(lambda s: [server(s, n, dnssec_keys=[key], **more) for n, more in variants.items()])

    def said(*names):
        texts = (released(stack, f"release_dns_{n}")[f"ConfigMap/{n}"]["data"]["Corefile"] for n in names)
        named = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x", "namespace": "dns"}}
        return lines(manifest(*({**named, "data": {"Corefile": text}} for text in texts)))

    start = "CHECK dns/x: for zone example.test,"
    assert said("none", "old") == [f"{start} a transfer must now be signed with old.; other secondaries stop updating"]
    assert said("old", "none") == [
        f"{start} a transfer no longer needs a key, so every client at an allowed address gets the whole zone"
    ]
    assert sorted(said("old", "new")) == [
        f"{start} a transfer may also be signed with new.",
        f"{start} a transfer may no longer be signed with old.; a secondary that still uses that stops updating",
    ]
    per_answer = "dns/x: for zone example.test, answers are now signed one by one"
    assert said("none", "wild") == said("open", "open-wild") == [per_answer]
    assert said("wild", "moved") == [f"{start} transfer {{ to 192.0.2.54:53 }} -> {{ to 192.0.2.55:53 }}"]


def test_verify_reports_a_server_that_transfers_with_no_key(project):
    stack = project.synth_stack(lambda stack: server(stack, secondaries=[f"127.0.0.1:{free_port()}"]))
    with serving(stack, project.folder) as port:
        secrets = {"old.": OLD, "short.": b"YQ==", "gone.": b"", "unread.": None}
        unsigned, old, short, gone = transfer_differences(Address("127.0.0.1", port), ORIGIN, secrets)
    assert unsigned == "the zone is transferred to a client that has no key"
    assert old.startswith("the transfer key old. does not work")
    assert "is not one line of base64 for at least 16 bytes" in short
    assert "its Secret is missing" in gone


@pytest.mark.parametrize("is_relayed", [False, True])
def test_a_transfer_needs_one_of_the_keys_and_an_allowed_address(project, is_relayed):
    if version() < FIRST_VERSION:
        pytest.skip("GATEHOUSE_PROGRAMS has no CoreDNS with the tsig plugin")
    zone = example_zone(**{"*" if is_relayed else "www": "192.0.2.9"})
    for number in range(300):  # with their signatures, more than one message holds
        zone.add(f"h{number}", "A", "192.0.2.1")
    keys = [DnssecKey.from_file(write_key("example.test", project.folder))]
    more = {"transfer_keys": {"Old": REF, "new.example": SecretRef("tsig", "new")}, "dnssec_keys": keys}
    stack = project.synth_stack(lambda s: server(s, zone=zone, secondaries=[f"127.0.0.1:{free_port()}"], **more))
    values = {"old": OLD + b"\n", "new": NEW + b"\r\n"}
    variables = released(stack, "release_dns_dns")["Deployment/dns"]["spec"]["template"]["spec"]["containers"][0]["env"]
    env = {each["name"]: values[each["valueFrom"]["secretKeyRef"]["key"]].decode() for each in variables}
    declared = json.loads((project.stack_folder() / "gatehouse.json").read_text())["dns"][0]["transfer_keys"]

    def transferred(name, secret, source="127.0.0.1"):
        copy = dns.zone.Zone(ORIGIN)
        query, _ = dns.xfr.make_query(copy, serial=None, keyring=dns.tsig.Key(name, secret.decode()), keyname=name)
        dns.query.inbound_xfr("127.0.0.1", copy, query, port, timeout=20, source=source)
        return len(copy.nodes)

    with serving(stack, project.folder, keys=keys, env=env) as port:
        at = Address("127.0.0.1", port)
        assert list(transfer_differences(at, ORIGIN, {each["name"]: values[each["key"]] for each in declared})) == []
        eventually(lambda: _works(lambda: transferred("old", OLD)))
        assert transferred("old", OLD) == transferred("new.example", NEW) == 303
        for refused_one in (("old", WRONG), ("other", OLD), ("old", OLD, "127.0.0.2")):
            assert not _works(lambda each=refused_one: transferred(*each))
        assert not any(ask(port, "example.test", kind, tcp=True).answer for kind in ("AXFR", "IXFR"))
        assert ask(port, "ns1.example.test").answer
        assert list(transfer_differences(at, ORIGIN, {"old.": WRONG, "other.": OLD})) == [
            "the transfer key old. does not work: its Secret has changed since the pods started; restart them",
            "the transfer key other. does not work: the server does not have it",
        ]


def _works(transfer):
    try:
        return transfer()
    except (dns.xfr.TransferError, dns.tsig.PeerError):
        return False


APP = """
import json, os
from cdktf import App
from constructs_lib import ClusterStack, CoreDns, Secret, Zone
from gatehouse.embedded import embedded_cluster

namespace, names = json.loads(os.environ["SETTINGS"])
zone = Zone("example.test", nameservers=["ns1"])
zone.add("ns1", "A", "192.0.2.53")
app = App()
stack = ClusterStack(app, "edge", cluster=embedded_cluster())
secret = Secret(stack, "tsig", namespace=namespace, files={"old": "old.txt"})
CoreDns(stack, "dns", namespace=namespace, zones=[zone], replicas=1, secondaries=["127.0.0.1:5399"],
        transfer_clients=["0.0.0.0/0"], transfer_keys={name: secret.ref("old") for name in names})
app.synth()
"""


@needs("coredns")
def test_a_deployed_key_is_in_no_plan_or_state_and_verify_asks_with_it(live, project, namespace):
    def synth(*names):
        project.env |= {**live.env, "SETTINGS": json.dumps([namespace, names])}
        project.synth_app(APP)

    (project.folder / "old.txt").write_bytes(OLD + b"\n")
    synth("old")
    written = [json.dumps(project.plan_json()), project.apply().output, project.gatehouse("verify").output]
    written += [path.read_text() for path in project.folder.rglob("*.tfstate")]
    written.append(json.dumps(live.get(namespace, "configmap", "dns")))
    assert not any(form.decode() in text for text in written for form in (OLD, base64.b64encode(OLD)[:40]))
    synth("old", "new")
    assert "the transfer key new. does not work: the server does not" in project.gatehouse("verify", expect=3).stdout
    synth()
    assert lines_of(review_of(project)) == [
        f"CHECK {namespace}/dns: for zone example.test, a transfer no longer needs a key, so every client at an "
        "allowed address gets the whole zone; restarts 1 pod, starting new ones first",
    ]
