import json
import stat
import time
import zipfile

import dns.flags
import dns.message
import dns.query
import dns.rcode
import pytest

from constructs_lib import CoreDns, DnssecKey, Zone
from constructs_lib.dns.zones.dnssec import write_key
from gatehouse.cluster import NODE_IP
from tests.review.plans import lines_of, review_of
from tests.support import unbound
from tests.support.live import answers, ask, eventually
from tests.support.project import example_zone, refused, run

APP = """
import json, os
from cdktf import App
from constructs_lib import ClusterStack, CoreDns, DnssecKey, Zone
from gatehouse.embedded import embedded_cluster

settings = json.loads(os.environ["SETTINGS"])
zones = [Zone("example.test", nameservers=["ns1"]), Zone("plain.test", nameservers=["ns1"])]
for zone in zones:
    for name, address in {"ns1": "192.0.2.53", "*.wild": "192.0.2.9", "a.b.c": "192.0.2.8",
        "www": settings["address"]}.items():
        zone.add(name, "A", address)
app = App()
keys = [DnssecKey.from_file(file) for file in settings["keys"]]
stack = ClusterStack(app, "edge", cluster=embedded_cluster())
CoreDns(stack, "dns", namespace=settings["namespace"], zones=zones, dnssec_keys=keys, **settings["more"])
app.synth()
"""


def synth(project, live, namespace, keys, address="192.0.2.1", **more):
    settings = {"namespace": namespace, "keys": [str(key) for key in keys], "address": address, "more": more}
    project.env |= {**live.env, "SETTINGS": json.dumps(settings)}
    project.synth_app(APP)


def for_the_parent(project, namespace):
    return json.loads(project.terraform("output", "-json").stdout)[f"delegation_{namespace}_dns"]["value"]


def validates(port, name, kind="A"):
    reply = dns.query.tcp(dns.message.make_query(name, kind, want_dnssec=True), "127.0.0.1", 10, port)
    return bool(reply.flags & dns.flags.AD)


def assert_validates(port):
    eventually(lambda: validates(port, "www.example.test"), 20)
    for name, kind in (("missing", "A"), ("www", "MX"), ("any.wild", "A"), ("x.b.c", "A"), ("b.c", "A")):
        assert validates(port, f"{name}.example.test", kind), (name, kind)


def cluster_ip(live, namespace):
    return live.get(namespace, "service", "dns")["spec"]["clusterIP"]


def test_a_zone_with_two_keys_validates_against_each_ds_and_no_file_has_a_private_key(
    live, project, namespace, tmp_path_factory
):
    files = [write_key("example.test", tmp_path_factory.mktemp("keys")) for _ in range(2)]
    keys = [DnssecKey.from_file(file) for file in files]
    private = [key.private_file.read_text() for key in keys]
    keys[1].private_file.unlink()  # as in CI, which has it as a variable
    synth(project, live, namespace, files, replicas=1)
    assert "is missing" in project.terraform("plan", expect=1).output
    project.env[keys[1].variable] = private[0]
    assert "to the text of" in " ".join(project.terraform("plan", expect=1).output.split())
    project.env[keys[1].variable] = private[1].strip().replace("\n", "\r\n")
    written = [json.dumps(project.plan_json()).encode(), project.apply().output.encode()]
    with zipfile.ZipFile(project.stack_folder() / "plan.bin") as saved:
        written += map(saved.read, saved.namelist())
    written += [
        path.read_bytes() for path in project.folder.rglob("*") if path.is_file() and "providers" not in path.parts
    ]
    assert not any(text.split()[-1].encode() in content for text in private for content in written)
    project.assert_no_changes()

    records = for_the_parent(project, namespace)["example.test"]
    assert records[:2] == ["example.test. IN NS ns1.example.test.", "ns1.example.test. IN A 192.0.2.53"]
    live.port(namespace, "dns")
    server, wrong = cluster_ip(live, namespace), DnssecKey.from_file(write_key("example.test", project.folder)).ds
    for port, ds in zip((5301, 5302), records[2:], strict=True):
        assert_validates(unbound.validator(live, project.folder, port, "example.test", server, ds))
    doubter = unbound.validator(live, project.folder, 5303, "example.test", server, wrong)
    assert eventually(lambda: ask(doubter, "www.example.test", tcp=True)).rcode() == dns.rcode.SERVFAIL
    report = project.gatehouse("verify").stdout
    assert all(record in report for record in records)

    for kept, words in ((files[:1], "loses a key"), ([], "is no longer signed")):
        synth(project, live, namespace, kept, replicas=1)
        blocked = [line for line in lines_of(review_of(project)) if line.startswith("BLOCKED")]
        assert len(blocked) == 2 - len(kept)
        assert all(f"example.test: {words}" in line for line in blocked)
    synth(project, live, namespace, files[:1], replicas=1, image="gatehouse.invalid/missing:1", timeout=5)
    project.apply(expect=1)
    assert for_the_parent(project, namespace)["example.test"] == records
    synth(project, live, namespace, files[:1], replicas=1)
    assert any(line.startswith("BLOCKED") for line in lines_of(review_of(project)))
    assert f"the key {keys[1].tag} is still served" in project.gatehouse("verify", expect=3).stdout
    project.apply()
    project.gatehouse("verify")


def test_a_secondary_picks_up_a_change_to_a_signed_and_a_plain_zone(live, project, namespace):
    key = write_key("example.test", project.folder)
    # The node's queries to a Service come from the address of its bridge.
    transfers = {"secondaries": [f"{NODE_IP}:5304"], "transfer_clients": ["10.244.0.1"]}
    started = time.time()
    synth(project, live, namespace, [key], **transfers)
    project.apply()
    project.assert_no_changes()
    primary, origins = live.port(namespace, "dns"), ("example.test", "plain.test")
    secondary = unbound.secondary(live, project.folder, 5304, origins, cluster_ip(live, namespace))

    def serials():
        return [ask(secondary, origin, "SOA").answer[0][0].serial for origin in origins]

    def serves(port, address):
        return all(answers(port, f"www.{origin}") == [address] for origin in origins)

    assert serves(primary, "192.0.2.1")
    eventually(lambda: serves(secondary, "192.0.2.1"))
    first = serials()
    assert all(started - 1 <= serial <= time.time() for serial in first)

    synth(project, live, namespace, [key], "192.0.2.2", **transfers)
    assert lines_of(review_of(project)) == [
        "example.test: www A 192.0.2.1 -> 192.0.2.2 (cached for up to 300 s)",
        "plain.test: www A 192.0.2.1 -> 192.0.2.2 (cached for up to 300 s)",
        f"{namespace}/dns: restarts 2 pods, starting new ones first",
    ]
    project.apply()
    assert serves(primary, "192.0.2.2")
    eventually(lambda: serves(secondary, "192.0.2.2"))  # by NOTIFY: the SOA has it wait two hours
    assert all(new > old for old, new in zip(first, serials(), strict=True))
    project.assert_no_changes()
    project.gatehouse("verify")
    ds = for_the_parent(project, namespace)["example.test"][-1]
    assert_validates(unbound.validator(live, project.folder, 5305, "example.test", f"{NODE_IP}@5304", ds))


@pytest.mark.parametrize("written", [1, 2026122501])
@pytest.mark.parametrize(
    "when", ["2026-01-01T00:00:00Z", "2028-02-29T23:59:59Z", "2028-03-01T00:00:00Z", "2031-12-31T07:08:09Z"]
)
def test_the_serial_is_the_time_of_the_change_and_rises_from_a_date(project, written, when):
    zone = Zone("example.test")
    zone.add("@", "SOA", f"ns1 admin {written} 1 2 3 4")
    zone.add("@", "NS", "ns1")
    stack = project.synth_stack(lambda s: CoreDns(s, "dns", namespace="dns", zones=[zone], secondaries=["192.0.2.7"]))
    ((name, formula),) = ((name, text) for name, text in stack["locals"].items() if name.startswith("serial"))
    formula = formula.replace(f"terraform_data.{name}.output", f'"{when}"')[2:-1]
    serial = int(json.loads(run("terraform", "console", cwd=project.folder, input=formula).stdout))
    unix = int(run("date", "--date", when, "+%s").stdout)
    assert serial == (unix if written == 1 else written + unix - 1767225600)


def test_the_command_writes_a_pair_whose_private_half_git_ignores(project):
    run("git", "init", cwd=project.folder)
    for _ in range(2):
        output = project.gatehouse("dnssec-key", "Example.Test.").stdout
    keys = [DnssecKey.from_file(file) for file in (project.folder / "keys").glob("*.key")]
    assert [key.origin for key in keys] == ["example.test"] * 2
    assert any(key.ds in output for key in keys)
    for key in keys:
        assert stat.S_IMODE(key.private_file.stat().st_mode) == 0o600
        assert key.private_file.read_text().split()[-1] not in output
    assert ".private" not in run("git", "status", "--short", "-uall", cwd=project.folder).stdout
    assert "not a zone's origin" in project.gatehouse("dnssec-key", "../x", expect=1).stderr


def test_the_ds_is_that_of_rfc_6605(tmp_path):
    key = "GojIhhXUN/u4v54ZQqGSnyhWJwaubCvTmeexv7bR6edb\nkrSqQpF64cYbcB7wNcP+e+MAnLr+Wi9xMWyQLc8NAA=="
    (tmp_path / "a.key").write_text(f"; from section 6.1\nexample.net. 3600 IN DNSKEY 257 3 13 (\n{key} )\n")
    digest = "b4c8c1fe2e7477127b27115656ad6256f424625bf5c1e2770ce6d6e37df61d17"
    assert DnssecKey.from_file(tmp_path / "a.key").ds == f"example.net. IN DS 55648 13 2 {digest}"


def test_a_wrong_key_file_is_refused_without_being_quoted(project):
    file, other = (write_key("example.test", project.folder) for _ in range(2))
    private, text = file.with_suffix(".private"), file.read_text()
    with pytest.raises(ValueError, match="is not one DNSKEY record") as refusal:
        DnssecKey.from_file(private)
    assert private.read_text().split()[-1] not in str(refusal.value)
    for changed, message in ((text.replace("257", "256"), "key-signing key"), (text[:-9] + "AAAAAA==\n", "damaged")):
        file.write_text(changed)
        with refused(message):
            DnssecKey.from_file(file)
    file.write_text(other.read_text())
    with refused("is not the private half"):
        DnssecKey.from_file(file)


def test_a_key_needs_its_zone_and_that_unsigned(project):
    key, zone = DnssecKey.from_file(write_key("example.test", project.folder)), example_zone()
    with refused("is for example.test, which is not in zones"):
        project.synth_stack(lambda s: CoreDns(s, "dns", namespace="dns", forward=["192.0.2.1"], dnssec_keys=[key]))
    zone.add("@", "DNSKEY", key.data.to_text())
    with refused("its keys make the DNSKEY records"):
        project.synth_stack(lambda s: CoreDns(s, "dns", namespace="dns", zones=[zone], dnssec_keys=[key]))


def test_another_revision_is_another_secret(project):
    file = write_key("example.test", project.folder)

    def secrets(revision):
        arguments = {"zones": [example_zone()], "dnssec_keys": [DnssecKey.from_file(file, revision=revision)]}
        stack = project.synth_stack(lambda stack: CoreDns(stack, "dns", namespace="dns", **arguments))
        return {body["metadata"].get("name") for body in stack["resource"]["kubernetes_secret_v1"].values()}

    assert len(secrets(1) ^ secrets(2)) == 2
