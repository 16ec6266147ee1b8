"""Checks every zone of a stack's DNS servers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from gatehouse.errors import CommandError
from gatehouse.verify.live import Address, LiveCluster
from gatehouse.verify.records import PROTOCOLS, DeclaredZone, Outcome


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


def check_zones(declared: Mapping[str, Any], live: LiveCluster, given: Address | None) -> list[ZoneResult]:
    """`declared` is one CoreDns, and `given` the address that the user named for it."""
    namespace, name = declared["namespace"], declared["name"]
    server, results = f"{namespace}/{name}", []
    origins = [zone["origin"] for zone in declared["zones"]]

    def deployed(file: str) -> str:
        try:
            return str(live.find("configmap", namespace, name).get("data", {}).get(file, ""))
        except CommandError:
            return ""

    for each in declared["zones"]:
        zone = DeclaredZone(each, origins)
        addresses = {protocol: given or live.address(namespace, name, 53, protocol) for protocol in PROTOCOLS}
        missing = Outcome(differences=[f"the cluster has no Service {server} with port 53; deploy it"])
        outcomes = {
            protocol: zone.check(at, protocol, partial(deployed, each["file"])) if at else missing
            for protocol, at in addresses.items()
        }
        results.append(ZoneResult(server, addresses["UDP"], zone, outcomes))
    return results
