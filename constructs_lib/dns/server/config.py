"""The files that a CoreDNS pod reads, and where it finds them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from constructs_lib.checks.arguments import short_hash
from constructs_lib.dns.zones.dnssec import DnssecKey
from constructs_lib.dns.zones.record import Record, served_data, served_name
from constructs_lib.dns.zones.zone import Zone
from constructs_lib.kube.escaping import Lines

DEFAULT_IMAGE = "docker.io/coredns/coredns:1.14.7"
SIGNED_FOLDER = "/var/lib/coredns"
DNS_PORT = 1053  # needs no privilege
STANDARD_PORT = 53  # used when others also write server blocks
HEALTH_PORT = 8080
READY_PORT = 8181
COMPANION_PORT = 8182
METRICS_PORT = 9153


@dataclass(frozen=True)
class Plugin:
    """One plugin of a server block: its first line, and the lines in its braces."""

    line: str
    options: Sequence[str] = ()
    place: str = "Corefile"
    """The name of the argument that added it."""

    @property
    def name(self) -> str:
        return self.line.split()[0]

    @property
    def lines(self) -> list[str]:
        return [f"{self.line} {{", *(f"    {line}" for line in self.options), "}"] if self.options else [self.line]


Servers = dict[str, list[Plugin]]
"""The server blocks of a Corefile, by their zones, which have a final dot."""


def corefile_lines(servers: Servers, port: int) -> list[str]:
    lines = []
    for zone, plugins in servers.items():
        lines += [f"{zone}:{port} {{", *(f"    {line}" for plugin in plugins for line in plugin.lines), "}"]
    return lines


@dataclass(frozen=True)
class ZoneText:
    origin: str
    records: list[Record]
    file: Lines

    @classmethod
    def of(cls, zone: Zone, late_value: Callable[[Record], str]) -> "ZoneText":
        """`late_value` returns the type and the data of a record that only Terraform knows."""
        parsed = list(zone.parsed_records())
        lines = (
            f"{served_name(owner)} {record.ttl} IN {late_value(record) if isinstance(data, str) else served_data(data)}"
            for record, owner, data in parsed
        )
        return cls(zone.origin, [record for record, _, _ in parsed], Lines(file_name(zone.origin), tuple(lines)))

    @property
    def serial(self) -> int:
        return int(self.file.lines[0].split()[-5])

    def with_serial(self, serial: str) -> Lines:
        head, _, *timers = self.file.lines[0].rsplit(" ", 5)
        return Lines(self.file.name, (" ".join([head, serial, *timers]), *self.file.lines[1:]))


def file_name(origin: str) -> str:
    if re.fullmatch(r"[-_a-z0-9][-_.a-z0-9]{0,200}", origin):
        return f"{origin}.zone"
    return f"{short_hash(origin)}.db"


def signed_file(origin: str) -> str:
    """Where the sign plugin writes a zone. `origin` has a final dot."""
    return f"{SIGNED_FOLDER}/db.{origin}signed"


def key_name(key: DnssecKey) -> str:
    """The name of the key's two files in the pod, without their endings."""
    return f"{key.tag}-{short_hash(f'{key.record} {key.revision}')}"
