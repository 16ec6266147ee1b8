"""Serves cert-manager's HTTP-01 challenges for our hosts when the issuer's solver names another class, or none."""

import re
from collections.abc import Iterator, Mapping, Sequence

from constructs_lib.ingress.router.cluster import SOLVER_LABEL, Snapshot
from constructs_lib.ingress.router.entries import Entry
from constructs_lib.routing.paths import Path

_CHALLENGE = re.compile(r"/\.well-known/acme-challenge/[-\w]+", re.ASCII)


def solver_entries(snapshot: Snapshot, hosts: Mapping[str, Sequence[Entry]]) -> Iterator[Entry]:
    """Only a namespace that has a route for the host may answer its challenge, and only with a solver's Service."""
    for (namespace, name), ingress in sorted(snapshot.solvers.items()):
        match ingress.get("spec", {}).get("rules"):
            case [{"host": host, "http": {"paths": [{"path": path, "backend": {"service": backend}}]}}]:
                pass
            case _:
                continue
        if _CHALLENGE.fullmatch(path) and any(entry.namespace == namespace for entry in hosts.get(host, ())):
            service = snapshot.service(namespace, backend["name"]) or {"metadata": {}}
            if service["metadata"].get("labels", {}).get(SOLVER_LABEL) == "true":
                yield Entry(
                    namespace=namespace,
                    ingress=name,
                    host=host,
                    service=backend["name"],
                    port=backend["port"].get("name") or backend["port"]["number"],
                    behaviour=Path(path, "exact").keys,
                    native=False,
                )
