"""Finds, in two revisions of the code, the edits that a plan will refuse."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from constructs_lib.contract import NODE_PORTS, RENAME_STEPS, SERVERS, SWAP_STEPS
from gatehouse.project import read_json
from gatehouse.review.documents import at, mapping
from gatehouse.review.model import Body, Finding, Level
from gatehouse.review.sources.targets import cluster_of


def refusals_between(old: Mapping[str, Path], new: Mapping[str, Path]) -> dict[str, list[Finding]]:
    """Returns them by stack. One that several stacks would make is given for the first."""
    before, after = ({id: read_json(folder / "cdk.tf.json") for id, folder in side.items()} for side in (old, new))
    found, seen = defaultdict(list), set()
    for id, config in sorted(after.items()):
        neighbours = [each for each in before.values() if cluster_of(each) == cluster_of(config)]
        for text, steps in (*_renames(before.get(id, {}), config), *_held_node_ports(neighbours, config)):
            if (key := (text, cluster_of(config))) not in seen:
                seen.add(key)
                found[id].append(Finding(Level.BLOCKED, "", f"{text}, which a deploy refuses", (steps,)))
    return found


def _renames(old: Body, new: Body) -> Iterator[tuple[str, str]]:
    for key, names in mapping(at(new, "locals", SERVERS)).items():
        was = at(old, "locals", SERVERS, key) or names
        if gone := ", ".join(sorted({*was} - {*names})):
            added = ", ".join(sorted({*names} - {*was}))
            yield f"the {key.partition('/')[0]} {gone} is renamed to {added}", RENAME_STEPS


def _held_node_ports(old: list[Body], new: Body) -> Iterator[tuple[str, str]]:
    had = {port: service for each in old for port, service in mapping(at(each, "locals", NODE_PORTS)).items()}
    holders = mapping(at(new, "data", "kubernetes_service_v1", NODE_PORTS, "for_each"))
    for port, taker in mapping(at(new, "locals", NODE_PORTS)).items():
        if (holder := had.get(port)) != taker and holder in holders:
            yield f"Service {taker} takes the node port {port} from {holder}", SWAP_STEPS
