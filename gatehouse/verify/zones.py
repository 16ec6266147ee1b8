"""Checks every zone of a stack's DNS servers."""

from dataclasses import dataclass

from constructs_lib.contract import DeclaredDns, DeclaredTransferKey
from gatehouse.errors import CommandError
from gatehouse.verify.live import Address, LiveCluster
from gatehouse.verify.records import PROTOCOLS, ExpectedZone, Outcome
from gatehouse.verify.secrets import values_of
from gatehouse.verify.transfers import transfer_differences


@dataclass(frozen=True)
class ZoneResult:
    server: str
    address: Address | None
    zone: ExpectedZone
    outcomes: dict[str, Outcome]
    """A protocol that could not be asked is absent."""

    @property
    def differences(self) -> list[str]:
        """Lists each difference once, with its protocol if only one protocol shows it."""
        protocols: dict[str, list[str]] = {}
        for protocol, outcome in self.outcomes.items():
            for difference in outcome.differences:
                protocols.setdefault(difference, []).append(protocol)
        return [text if len(on) == len(PROTOCOLS) else f"over {on[0]}, {text}" for text, on in protocols.items()]


def _secret(live: LiveCluster, namespace: str, key: DeclaredTransferKey) -> bytes | None:
    """Returns None if it cannot be read, as by a role that may not read Secrets."""
    try:
        return values_of(live.find("secret", namespace, key["secret"])).get(key["key"], b"") if key["secret"] else None
    except CommandError:
        return None


def check_zones(
    declared: DeclaredDns, live: LiveCluster, given: Address | None, sample: int | None
) -> list[ZoneResult]:
    """Checks the zones of one CoreDns. `given` is the address from --server."""
    namespace, name = declared["namespace"], declared["name"]
    server, results = f"{namespace}/{name}", []
    origins = [zone["origin"] for zone in declared["zones"]]

    try:
        deployed = dict(live.find("configmap", namespace, declared["config_map"]).get("data", {}))
    except CommandError:
        if given is None:
            raise
        deployed = {}
    secrets = {key["name"]: _secret(live, namespace, key) for key in declared.get("transfer_keys", ())}
    for each in declared["zones"]:
        zone = ExpectedZone(each, origins, sample)
        addresses = {
            protocol: given or live.address(namespace, declared["service"], 53, protocol) for protocol in PROTOCOLS
        }
        text = deployed.pop(each["file"], "")
        outcomes = {}
        for protocol, at in addresses.items():
            if at:
                outcomes[protocol] = zone.check(at, protocol, text)
            elif not live.why_not_asked(*(port := (namespace, declared["service"], 53, protocol))):
                outcomes[protocol] = Outcome(differences=[live.why_unreachable(*port)])
        # With --server, the address may be a secondary's, whose keys are its own.
        if secrets and (at := addresses["TCP"]) and (given is None or outcomes["TCP"].is_from_our_server):
            outcomes["TCP"].differences.extend(transfer_differences(at, zone.origin, secrets))
        results.append(ZoneResult(server, addresses["UDP"], zone, outcomes))
    for text in (text for file, text in deployed.items() if file.endswith((".zone", ".db"))):
        zone = ExpectedZone(
            {"origin": text.partition(" ")[0], "fingerprint": "", "file": "", "records": [], "parent": []}, ()
        )
        left = Outcome(differences=["the zone is still deployed, but the code no longer has it"])
        results.append(ZoneResult(server, None, zone, dict.fromkeys(PROTOCOLS, left)))
    return results
