"""Recognises the server for DNS-01 challenges, and takes the records and blocks that lead to it out of CoreDNS.

Only what that server's own settings account for is taken out, so a hand-written record of the same name stays.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from constructs_lib import contract
from constructs_lib.acme.knot import config_lines
from gatehouse.review.documents import at, from_json, items, mapping
from gatehouse.review.model import UNKNOWN, Body
from gatehouse.review.objects import RELEASE, Item

SUMMARY = "challenges"
"""In the server's ConfigMap, it takes the place of the files. It has `hosts`, `unreached` and `outsiders`."""

_LINE = re.compile(r"(\S+\.) (\d+ IN (\w+) (.+))")
_SIGNING = re.compile(rf"dnssec \{{|key file {contract.KEY_FOLDER}/\S+|\}}")


def is_challenge_servers(body: Any) -> bool:
    return bool(at(body, "metadata", "labels", contract.NAME_LABEL) == contract.CHALLENGE_SERVER)


def without_challenges(objects: list[Item]) -> list[Item]:
    """Takes the objects of one stack, as a CoreDns and its challenge server deploy together."""
    result = objects
    for server in (item for item in objects if item.kind == "ConfigMap" and is_challenge_servers(item.body)):
        if zones := _zones_of(server.body):
            service = next((item for item in objects if item.key == ("Service", *server.key[1:])), None)
            stripper = _Stripper(zones, str(at(service and service.body, "spec", "clusterIP") or UNKNOWN))
            result = [stripper.stripped(item) for item in result]
            summed = replace(server, body={**server.body, "data": {SUMMARY: stripper.summary}})
            result = [summed if item is server else item for item in result]
    return result


def _zones_of(config_map: Body) -> Body | None:
    """Returns None unless the server has the configuration that Gatehouse writes for its settings."""
    files = {key: text for key, text in mapping(config_map.get("data")).items() if text}
    config, zones = str(files.get(contract.KNOT_CONFIG)), at(from_json(files.get(contract.KNOT_SETTINGS)), "zones")
    ours = config_lines({zone: mapping(at(each, "names")).values() for zone, each in mapping(zones).items()})
    is_known = config.splitlines() == list(ours) and isinstance(zones, dict)
    if not is_known or files.keys() != {contract.KNOT_CONFIG, contract.KNOT_SETTINGS}:
        return None
    return zones or {"": {}}  # a server that has no host yet


class _Stripper:
    def __init__(self, zones: Body, address: str) -> None:
        self._zones = {name: zone for name, zone in zones.items() if name.startswith(f"{contract.ACME_ZONE}.")}
        self._address = address
        self._unreached: set[str] = set()
        self._outsiders: set[str] = set()

    @property
    def summary(self) -> Body:
        """The hosts, those whose CNAME is missing, and the name servers of challenges that are not the zone's own."""
        hosts = sorted(host for zone in self._zones.values() for host in mapping(at(zone, "names")))
        return {"hosts": hosts, "unreached": sorted(self._unreached), "outsiders": sorted(self._outsiders)}

    def stripped(self, item: Item) -> Item:
        """Its server block tells that an object is the CoreDNS which forwards to this server."""
        if item.kind == "ConfigMap" and isinstance(text := at(item.body, "data", "Corefile"), str):
            if (corefile := self._corefile(text)) != text:
                files = {key: self._zone(each) for key, each in item.body["data"].items()}
                return replace(item, body={**item.body, "data": {**files, "Corefile": corefile}})
        elif item.kind == RELEASE:
            servers = items(at(item.body, "values", "servers"))
            if (kept := [each for each in servers if not self._is_block(each, servers)]) != servers:
                values = item.body["values"]
                listed = [
                    {**mapping(f), "contents": self._zone(at(f, "contents"))} for f in items(values.get("zoneFiles"))
                ]
                return replace(item, body={**item.body, "values": {**values, "servers": kept, "zoneFiles": listed}})
        return item

    def _leads_here(self, target: str) -> bool:
        unknown = target.startswith(f". {UNKNOWN}") or self._address.startswith(UNKNOWN)
        return unknown or target == f". {self._address}"

    def _corefile(self, text: str) -> str:
        """Any other plugin of such a block must be one that every block has."""
        for zone in self._zones:
            if block := re.search(rf"(?m)^{re.escape(zone)}:\d+ \{{\n((?: .*\n)*)\}}\n", text):
                rest, lines = text.replace(block[0], ""), [line.strip() for line in block[1].splitlines()]
                targets = [line.removeprefix("forward ") for line in lines if line.startswith("forward ")]
                others = (line for line in lines if not line.startswith("forward ") and not _SIGNING.fullmatch(line))
                if targets and all(map(self._leads_here, targets)) and all(f" {line}\n" in rest for line in others):
                    text = rest
        return text

    def _is_block(self, server: Any, servers: list[Any]) -> bool:
        """The same for the official chart's values."""
        zones, plugins = {str(at(each, "zone")) for each in items(at(server, "zones"))}, items(at(server, "plugins"))
        elsewhere = [plugin for other in servers if other is not server for plugin in items(at(other, "plugins"))]
        targets = [str(at(plugin, "parameters")) for plugin in plugins if at(plugin, "name") == "forward"]
        usual = all(at(plugin, "name") in ("forward", "dnssec") or plugin in elsewhere for plugin in plugins)
        return bool(zones and targets) and zones <= self._zones.keys() and usual and all(map(self._leads_here, targets))

    def _zone(self, text: Any) -> Any:
        origin = text.partition(" ")[0] if isinstance(text, str) else ""
        if (zone := self._zones.get(child := f"{contract.ACME_ZONE}.{origin}")) is None:
            return text
        names, servers = mapping(at(zone, "names")), set(map(str, items(at(zone, "name_servers"))))
        aliases = {(f"{contract.ACME_LABEL}.{host}.", "CNAME", str(name)): host for host, name in names.items()}
        ours = {key for key in aliases if key[2].endswith(f".{child}")} | {(child, "NS", each) for each in servers}
        rows = [(line, _LINE.fullmatch(line.rstrip("\n"))) for line in text.splitlines(keepends=True)]
        present = {(row[1], row[3], row[4]) for _, row in rows if row}
        self._unreached |= {host for key, host in aliases.items() if key not in present}
        self._outsiders |= {each.removesuffix(".") for each in servers if (origin, "NS", each) not in present}
        by_name: dict[str, set[str]] = {}
        for row in (row for line, row in rows if row and contract.FILLER not in line):
            by_name.setdefault(row[1], set()).add(row[2])
        copies = {name for host in names for name in _copies(f"{host}.", origin, by_name)}
        return "".join(
            line
            for line, row in rows
            if not row
            or not ((row[1], row[3], row[4]) in ours or (row[1], row[3]) == (child, "DS") or row[1] in copies)
        )


def _copies(host: str, origin: str, records: Mapping[str, set[str]]) -> Iterator[str]:
    """The names that only repeat a wildcard, which would stop answering for them because of a challenge's CNAME."""
    name = host
    while name.endswith(f".{origin}"):
        parent = name.partition(".")[2]
        if name in records and records[name] == records.get(f"*.{name}") == records.get(f"*.{parent}"):
            yield from (name, f"*.{name}")
        name = parent
