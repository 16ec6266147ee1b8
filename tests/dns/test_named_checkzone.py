"""Gatehouse and BIND read the same records from a file, and doubt the same targets."""

import os
import random
import re
import subprocess
from pathlib import Path

import dns.zone
import pytest

from constructs_lib import ConfigError, Zone
from tests.support.programs import from_debian

FAULTS = Path(__file__).parent / "faults"
RANDOM_ZONES = int(os.environ.get("GATEHOUSE_ZONES", "25"))


@pytest.fixture(scope="module")
def bind():
    """Returns the records that named-checkzone loads, or None, and the targets that it complains of."""
    program = from_debian("bind9-utils", "usr/bin/named-checkzone")

    def read(path, origin):
        # In any other mode than `local`, it would look up the hosts that the file names.
        result = subprocess.run([*program, "-i", "local", "-o", "-", origin, path], capture_output=True, text=True)
        doubted = set(re.findall(r"(NS|MX|SRV) '(\S+)' (?:has no (?!SIBLING)|is a CNAME)", result.stderr))
        if result.returncode:
            return None, doubted
        zone = dns.zone.from_text(result.stdout, origin, relativize=False)
        return set(zone.iterate_rdatas()), doubted

    return read


def ours(path, origin):
    """The same from Gatehouse, and then its other warnings."""
    try:
        zone = Zone.from_file(path, origin=origin)
    except ConfigError:
        return None, set(), []
    matches = {text: re.search(r"the (NS|MX|SRV) record of \S+ names (\S+)\.,", text) for text in zone.check()}
    records = {(name, record.ttl, data) for record, name, data in zone.parsed_records()}
    return records, {m.groups() for m in matches.values() if m}, [text for text, m in matches.items() if not m]


@pytest.mark.parametrize(
    "origin", ["example.org", "simple.com", "2.0.192.in-addr.arpa", "localhost", "apex.com", "unit.tests"]
)
def test_a_public_zone_is_read_as_bind_reads_it(bind, public_zones, origin):
    path = public_zones / f"{origin}.zone"
    records, doubted, others = ours(path, origin)
    assert (records, doubted) == bind(path, origin)
    assert (records is None) == (origin in ("apex.com", "unit.tests"))
    # The one warning is right: the records of that target are commented out.
    assert ["names _ourca-smimea." in text for text in others] == [True] * (origin == "example.org")


@pytest.mark.parametrize("name", ["cname-loop", "export-quirks", "mail", "windows-ttl"])
def test_a_faulty_file_is_read_as_bind_reads_it(bind, name):
    records, doubted, _ = ours(FAULTS / f"{name}.zone", "example.test")
    assert records
    assert (records, doubted) == bind(FAULTS / f"{name}.zone", "example.test")


def test_a_name_server_with_no_address_stops_bind_and_gets_a_warning(bind):
    path, server = FAULTS / "ns-without-address.zone", ("NS", "ns1.example.test")
    assert bind(path, "example.test") == (None, {server})
    assert ours(path, "example.test")[1] == {server, ("NS", "ns.sub.example.test")}


def random_zone(dice):
    """Each name and type has one record, as the two resolve conflicting TTLs differently."""

    def ttl():
        return dice.choice(["", "", "0", "77", "1h"])

    def target():
        return ".".join(dice.choices("abc", k=dice.randint(1, 3)))

    lines = [
        dice.choice(["", "", "$TTL 50"]),
        f"@ {ttl()} SOA ns1 hostmaster 1 2 3 4 3600",
        "@ NS ns1",
        "ns1 A 192.0.2.1",
    ]
    for name in dict.fromkeys(dice.choice(["", "", "", "*."]) + target() for _ in range(10)):
        data = ["A 192.0.2.1", "AAAA ::1", "TXT x", "CNAME ns1", *[f"NS {target()}"] * (name[0] != "*")]
        lines += [f"{name} {ttl()} {dice.choice(data)}", dice.choice([""] * 9 + ["$TTL 9"])]
    lines += [f"* {dice.choice(['A 192.0.2.1', 'CNAME ns1', 'TXT x'])}"] * dice.randint(0, 1)
    for number in range(5):
        lines += [f"m{number} {ttl()} MX 1 {target()}", f"_s{number}._tcp SRV 0 0 1 {target()}"]
    return "\n".join(lines) + "\n"


def test_random_zones_get_binds_ttls_and_its_doubts(bind, tmp_path):
    path, kinds = tmp_path / "db", set()
    for seed in range(RANDOM_ZONES):
        path.write_text(text := random_zone(random.Random(seed)))
        records, doubted, _ = ours(path, "example.test")
        assert (records, doubted) == bind(path, "example.test"), text
        kinds |= {kind for kind, _ in doubted}
    assert kinds == {"NS", "MX", "SRV"}
