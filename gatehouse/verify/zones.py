"""Checks every zone of a stack's DNS servers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gatehouse.errors import CommandError
from gatehouse.verify.live import Address, LiveCluster, unreachable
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


def check_zones(
    declared: Mapping[str, Any], live: LiveCluster, given: Address | None, sample: int | None
) -> list[ZoneResult]:
    """`declared` is one CoreDns, and `given` the address that the user named for it."""
    namespace, name = declared["namespace"], declared["name"]
    server, results = f"{namespace}/{name}", []
    origins = [zone["origin"] for zone in declared["zones"]]

    try:
        deployed = dict(live.find("configmap", namespace, declared["config_map"]).get("data", {}))
    except CommandError:
        if given is None:
            raise
        deployed = {}
    for each in declared["zones"]:
        zone = DeclaredZone(each, origins, sample)
        addresses = {
            protocol: given or live.address(namespace, declared["service"], 53, protocol) for protocol in PROTOCOLS
        }
        text = deployed.pop(each["file"], "")
        missing = Outcome(differences=[unreachable(f"{namespace}/{declared['service']}", 53)])
        outcomes = {protocol: zone.check(at, protocol, text) if at else missing for protocol, at in addresses.items()}
        results.append(ZoneResult(server, addresses["UDP"], zone, outcomes))
    for text in (text for file, text in deployed.items() if file.endswith((".zone", ".db"))):
        zone = DeclaredZone({"origin": text.partition(" ")[0], "fingerprint": "", "records": []}, ())
        left = Outcome(differences=["the zone is still deployed, but the code no longer has it"])
        results.append(ZoneResult(server, None, zone, dict.fromkeys(PROTOCOLS, left)))
    return results
