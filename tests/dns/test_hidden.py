"""Records whose queries go to another server block of the same CoreDns."""

from constructs_lib import CoreDns, DnssecKey, Zone
from constructs_lib.dns.zones.dnssec import write_key
from tests.support.coredns import serving, verified
from tests.support.project import example_zone

DS = "1 13 2 " + "ab" * 32


def child(origin, **addresses):
    zone = Zone(origin, nameservers=["ns1.example.test."])
    for name, address in addresses.items():
        zone.add(name, "A", address)
    return zone


def test_synth_and_verify_name_the_records_that_a_child_zone_hides(project):
    parent = example_zone(**{"db.lab": "192.0.2.1", "same.lab": "192.0.2.2", "other.lab": "192.0.2.3"})
    parent.add("given", "NS", "ns1")
    parent.add("given", "DS", DS)
    zones = [parent, child("lab.example.test", same="192.0.2.2", other="192.0.2.4"), child("given.example.test")]
    stack = project.synth_stack(lambda stack: CoreDns(stack, "dns", namespace="dns", zones=zones))
    assert [warning.split(": ", 1)[1] for warning in project.warnings] == [
        f"{name}.lab.example.test. A is never served, as the zone lab.example.test. on the same server takes its "
        "queries; move it there, or remove it [hidden]"
        for name in ("db", "other")
    ]
    with serving(stack, project.folder) as port:
        outcomes = verified(project, port)
    hides = "the zone lab.example.test. hides it, so move it there"
    assert outcomes.pop("example.test").differences == [
        f"db.lab.example.test. A: declared 192.0.2.1, got NXDOMAIN with no record; {hides}",
        f"other.lab.example.test. A: declared 192.0.2.3, got 192.0.2.4; {hides}",
    ]
    assert [each.differences for each in outcomes.values()] == [[], []]


def test_a_stub_domain_a_block_and_an_undelegated_child_of_a_signed_zone_get_a_warning(project):
    zones = [example_zone(**{"a.corp": "192.0.2.1", "own": "192.0.2.2"}), child("lab.example.test")]
    more = {
        "stub_domains": {"corp.example.test": ["192.0.2.7"]},
        "plugins": {"own.example.test": ["whoami"]},
        "dnssec_keys": [DnssecKey.from_file(write_key("example.test", project.folder))],
    }
    project.synth_stack(lambda stack: CoreDns(stack, "dns", namespace="dns", zones=zones, **more))
    stub, block, undelegated = project.warnings
    assert "a.corp.example.test. A is never served, as the stub domain or server block corp.example.test." in stub
    assert "own.example.test. A is never served" in block
    assert "example.test is signed and does not delegate lab.example.test." in undelegated
