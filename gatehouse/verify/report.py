"""Runs every check, and prints the table."""

import shlex
from dataclasses import dataclass

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gatehouse.project import DeclaredStack
from gatehouse.verify.live import Address, LiveCluster
from gatehouse.verify.records import PROTOCOLS, DeclaredZone, Outcome

MAX_LISTED_DIFFERENCES = 20  # for each zone


@dataclass(frozen=True)
class ZoneResult:
    server: str
    address: Address | None
    zone: DeclaredZone
    outcomes: dict[str, Outcome]

    @property
    def differences(self) -> list[str]:
        """Each one once, and marked with its protocol if it is not on both."""
        protocols: dict[str, list[str]] = {}
        for protocol, outcome in self.outcomes.items():
            for difference in outcome.differences:
                protocols.setdefault(difference, []).append(protocol)
        return [text if len(on) == len(PROTOCOLS) else f"over {on[0]}, {text}" for text, on in protocols.items()]


def check_zones(stack: DeclaredStack, given: dict[str, Address]) -> list[ZoneResult]:
    """`given` has the addresses that the user named, by `namespace/name`, or by "" for every server."""
    live, results = LiveCluster(stack), []
    for declared in stack.checks.get("dns", []):
        namespace, name = declared["namespace"], declared["name"]
        server = f"{namespace}/{name}"
        origins = [zone["origin"] for zone in declared["zones"]]
        addresses = {
            protocol: given.get(server) or given.get("") or live.address(namespace, name, 53, protocol)
            for protocol in (PROTOCOLS if origins else ())
        }
        for zone in (DeclaredZone(zone, origins) for zone in declared["zones"]):
            missing = Outcome(differences=[f"the cluster has no Service {server} with port 53; deploy it"])
            outcomes = {protocol: zone.check(at, protocol) if at else missing for protocol, at in addresses.items()}
            results.append(ZoneResult(server, addresses["UDP"], zone, outcomes))
    return results


def print_report(results: list[ZoneResult]) -> None:
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not results:
        console.print("The app declares no zone, so nothing was asked.")
        return
    table = Table("SERVER", "ZONE", "RECORDS", *PROTOCOLS, "", box=None, pad_edge=False)
    for result in results:
        table.add_row(
            result.server,
            result.zone.origin.to_text(omit_final_dot=True),
            str(result.zone.size),
            *(str(result.outcomes[protocol].matched) for protocol in PROTOCOLS),
            Text("DIFFERS", "bold red") if result.differences else Text("ok", "green"),
        )
    console.print(table)
    for result in results:
        lines = result.differences[:MAX_LISTED_DIFFERENCES]
        if more := len(result.differences) - len(lines):
            lines.append(f"and {more} more")
        if result.zone.hidden:
            lines.append(f"not asked: {result.zone.hidden} more, in names that the zone hands elsewhere")
        if lines:
            console.print(f"\n{result.zone.origin} at {result.server}:", *lines, sep="\n  ")
    if not any(result.differences for result in results) and (at := results[0].address):
        console.print(f"\nTry it: {shlex.join(['dig', f'@{at.host}', '-p', str(at.port)])} {_question(results[0])}")


def _question(result: ZoneResult) -> str:
    return shlex.join(str(result.zone.example()).split())
