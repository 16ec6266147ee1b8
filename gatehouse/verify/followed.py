"""Compares the records that follow a load balancer with the status that it has now."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from constructs_lib.checks.arguments import is_ip_address
from constructs_lib.contract import DeclaredDns, DeclaredRecord, DeclaredZone
from constructs_lib.routing.records import DeclaredFollowed
from gatehouse.errors import CommandError
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.readers.zone_text import FOLLOWED_LINE
from gatehouse.verify.live import LiveCluster, Object
from gatehouse.verify.problem import Problem, ProblemKind

Answers = set[tuple[str, str]]
"""The type and the data of each record."""


def named(source: DeclaredFollowed) -> str:
    return f"{source['kind']} {source['namespace']}/{source['name']}"


def in_status(found: Object) -> list[str]:
    """The addresses and names in the status of a Service, an Ingress or a Gateway."""
    entries = [*items(at(found, "status", "loadBalancer", "ingress")), *items(at(found, "status", "addresses"))]
    return sorted({str(text) for each in entries for key in ("ip", "hostname", "value") if (text := at(each, key))})


def answers_for(targets: Iterable[str]) -> Answers:
    """Picks as a deploy does: every address, or else the first name."""
    targets = sorted(targets)
    addresses = {("AAAA" if ":" in each else "A", each) for each in targets if is_ip_address(each)}
    return addresses or {("CNAME", f"{each.lower().removesuffix('.')}.") for each in targets[:1]}


def live_answers(source: DeclaredFollowed, live: LiveCluster) -> Answers:
    names = source["namespace"], source["name"]
    if source["kind"] == "Service":
        return answers_for(in_status(live.find("service", *names)))
    return answers_for(in_status(live.api.get("gateway.networking.k8s.io/v1", source["kind"], *names)))


def listed(answers: Answers) -> str:
    return ", ".join(f"{kind} {data}" for kind, data in sorted(answers))


def with_status(server: DeclaredDns, live: LiveCluster) -> DeclaredDns:
    """Adds the records that a deploy would make now. There are none if the cluster cannot be read."""
    found: dict[str, Answers] = {}

    def filled(zone: DeclaredZone) -> DeclaredZone:
        records = list(zone["records"])
        for host in zone.get("followed", ()):
            if (source := named(host["follows"])) not in found:
                found[source] = live_answers(host["follows"], live)
            records += (DeclaredRecord(host["name"], host["ttl"], *each) for each in sorted(found[source]))
        return {**zone, "records": records}

    try:
        return {**server, "zones": [filled(zone) for zone in server["zones"]]}
    except CommandError:  # the run reports that by itself
        return server


def stale_records(server: DeclaredDns, live: LiveCluster) -> Iterator[Problem]:
    """Yields a problem for each load balancer whose status is not what the server was last given."""
    sources = {named(each["follows"]): each["follows"] for z in server["zones"] for each in z.get("followed", ())}
    if not sources:
        return
    subject = f"{server['namespace']}/{server['name']}"
    deployed = _deployed(mapping(live.find("configmap", server["namespace"], server["config_map"]).get("data")))
    for name, source in sorted(sources.items()):
        now, had = live_answers(source, live), deployed.get(name)
        if not now:
            title = f"Records at {subject} follow {name}, which has no address"
            advice = f"See why: kubectl describe {source['kind'].lower()} -n {source['namespace']} {source['name']}"
            yield Problem(ProblemKind.DIFFERS, live.stack.id, subject, title, advice=advice)
        elif had and had != now:
            title = f"Records at {subject} follow {name}, which is now at {listed(now)} and not at {listed(had)}"
            yield Problem(
                ProblemKind.DIFFERS, live.stack.id, subject, title, advice=f"Deploy the stack {live.stack.id}."
            )


def _deployed(files: Mapping[str, object]) -> dict[str, Answers]:
    found: dict[str, Answers] = defaultdict(set)
    for line in (line for text in files.values() for line in FOLLOWED_LINE.finditer(str(text))):
        kind, _, data = line["data"].partition(" ")
        found[line["source"]].add((kind, data))
    return found
