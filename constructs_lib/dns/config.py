"""The files that a CoreDNS pod reads: its Corefile and its zones."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from constructs_lib.core.checks import short_hash
from constructs_lib.core.exact import Lines
from constructs_lib.dns.record import Record, served_data, served_name
from constructs_lib.dns.zone import Zone
from constructs_lib.pods.deployment import DRAIN_SECONDS

DEFAULT_IMAGE = "docker.io/coredns/coredns:1.14.7"
FOLDER = "/etc/coredns"
DNS_PORT = 1053  # needs no privilege
HEALTH_PORT = 8080
READY_PORT = 8181
METRICS_PORT = 9153


@dataclass(frozen=True)
class ZoneText:
    origin: str
    records: list[Record]
    file: Lines

    @classmethod
    def of(cls, zone: Zone, late_value: Callable[[Record], str]) -> "ZoneText":
        """`late_value` gives the data of a record whose value is a token."""
        parsed = list(zone.parsed_records())
        lines = (
            f"{served_name(owner)} {record.ttl} IN "
            + (f"{record.type} {late_value(record)}" if isinstance(data, str) else served_data(data))
            for record, owner, data in parsed
        )
        return cls(zone.origin, [record for record, _, _ in parsed], Lines(_file_name(zone.origin), tuple(lines)))


def _file_name(origin: str) -> str:
    if re.fullmatch(r"[-_a-z0-9][-_.a-z0-9]{0,200}", origin):
        return f"{origin}.zone"
    return f"{short_hash(origin)}.db"


def corefile(zones: Sequence[ZoneText], upstreams: Sequence[str], cache_seconds: int, metrics: bool) -> tuple[str, ...]:
    blocks = {
        zone.origin: [
            # Lets `gatehouse verify` tell a record that is still served, but no longer declared.
            f"nsid {zone.file.fingerprint}",
            # A change comes with new pods, so it needs no new serial, and a failed one leaves the old pods alone.
            f"file {FOLDER}/{zone.file.name} {{",
            "    reload 0",
            "}",
        ]
        for zone in zones
    }
    if upstreams:
        cache = [f"cache {cache_seconds}"] if cache_seconds else []
        blocks["."] = [*cache, "loop", f"forward . {' '.join(upstreams)}"]

    lines: list[str] = []
    for origin, plugins in blocks.items():
        probes = [f"health :{HEALTH_PORT} {{", f"    lameduck {DRAIN_SECONDS}s", "}", f"ready :{READY_PORT}"]
        common = ["errors", *(() if lines else probes), *([f"prometheus :{METRICS_PORT}"] if metrics else ())]
        lines += [f"{origin.removesuffix('.')}.:{DNS_PORT} {{", *(f"    {line}" for line in common + plugins), "}"]
    return tuple(lines)
