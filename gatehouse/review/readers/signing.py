"""Reports DNSSEC keys. Resolvers refuse a whole zone if none of its parent's DS records matches a signing key."""

import re
from collections.abc import Iterator
from typing import Any

from constructs_lib.contract import Role
from gatehouse.review.change import Changes
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.model import Finding, Level

_DS = re.compile(r"\S+ IN DS (\d+) .*")


def read(changes: Changes) -> Iterator[Finding]:
    """Reads the records that a CoreDns lists for its parent zones, which are the same for either chart."""
    named = (
        (change, re.fullmatch(rf"\w+\.{Role.DELEGATION}_(.*)", change.name))
        for change in changes.of("output", "terraform_data")
    )
    lists = {change: found[1].replace("_", "/", 1) for change, found in named if found}
    renamed = {line for change in lists if change.created for _, _, line in _keys(change.after)}
    for change, server in lists.items():
        old, new = _keys(change.before), _keys(change.after)
        change.reported = True
        for side in (change.old, change.new):  # the zone's own findings report its NS records and their glue
            change.explain(side, *side)
        for origin, tag, line in sorted(old - new):
            if not (change.removed and line in renamed):
                yield removal(origin, f"the key {tag}", server, last=not any(key[0] == origin for key in new))
        for origin, _, line in sorted(new - old):
            yield Finding(
                Level.CHECK, origin, f"{server} signs with a new key; once that is served, the parent needs {line}"
            )


def removal(origin: str, key: str, server: str, *, last: bool) -> Finding:
    loss = f"is no longer signed at {server}" if last else f"loses a key at {server}"
    return Finding(Level.BLOCKED, origin, f"{loss}; resolvers refuse the zone if the parent still relies on {key}")


def _keys(body: Any) -> set[tuple[str, str, str]]:
    lines = ((origin, str(line)) for origin, listed in mapping(at(body, "input")).items() for line in items(listed))
    return {(origin, found[1], line) for origin, line in lines if (found := _DS.fullmatch(line))}
