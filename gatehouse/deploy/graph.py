"""What waits for what in one stack's configuration."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

_NAMES = re.compile(r"[A-Za-z_][-\w]*(?:\.[-\w]+)+")


def block_of(address: str) -> str:
    """Returns the address of the top-level block that has a resource, or one instance of it."""
    return ".".join(re.split(r"[\[ ]", address)[0].split(".")[: 3 if address.startswith("data.") else 2])


def dependencies(config: Mapping[str, Any]) -> dict[str, set[str]]:
    """Returns the blocks that each block names. Text that only looks like an address counts too, which is safe."""
    blocks = dict(_blocks(config))
    return {
        address: {block_of(name) for name in _NAMES.findall(json.dumps(body))} & blocks.keys() - {address}
        for address, body in blocks.items()
    }


def downstream(graph: Mapping[str, set[str]], sources: Collection[str]) -> set[str]:
    """Returns `sources`, and every block that waits for one of them, directly or through others."""
    found = set(sources)
    while more := {address for address, needs in graph.items() if address not in found and needs & found}:
        found |= more
    return found


def _blocks(config: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    for section, prefix in (("resource", ""), ("data", "data.")):
        for kind, named in config.get(section, {}).items():
            yield from ((f"{prefix}{kind}.{name}", {**body, "//": None}) for name, body in named.items())
    for section, prefix in (("locals", "local"), ("module", "module")):
        yield from ((f"{prefix}.{name}", body) for name, body in config.get(section, {}).items())
