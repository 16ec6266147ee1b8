"""Spreads large zones over ConfigMaps, so that a changed record changes one of them.

A zone's records go into small files, which its own file includes. Those files go into ConfigMaps. Both splits go by a
hash of the name, and halve only what is too large, so a new record seldom moves another.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import TypeVar

from constructs_lib.checks.arguments import short_hash
from constructs_lib.checks.errors import ConfigError
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import SHARD_FOLDER
from constructs_lib.kube.escaping import Lines

MAX_UNSPLIT_BYTES = 2**18
MAX_PART_BYTES = 2**13  # Terraform's plan prints a changed one whole
MAX_SHARD_BYTES = 2**19  # half of what a ConfigMap holds, which leaves room for escapes in a request
MAX_BYTES = 2**24  # of one server's zones together; docs/figures.md has a deploy of that size

_T = TypeVar("_T")


def split(files: Sequence[Lines]) -> tuple[list[Lines], dict[str, dict[str, str]]]:
    """Returns the zones' own files, and the data of each ConfigMap by a stable id."""
    size = sum(file.size for file in files)
    if size > MAX_BYTES:
        raise ConfigError(
            f"its zones take {size:,} bytes, and one server takes {MAX_BYTES:,}; split them over several CoreDns"
        )
    if size <= MAX_UNSPLIT_BYTES:
        return list(files), {}
    own = []
    parts: dict[str, str] = {}
    for file in files:
        soa, *rest = file.lines
        # By name and type, so that a changed value or TTL stays in its part.
        plain = [(" ".join(line.split(" ", 4)[::3]), len(line) + 1, line) for line in rest if not is_token(line)]
        found = {f"{short_hash(file.name)}-{id}": lines for id, lines in _halved(plain, MAX_PART_BYTES)}
        parts |= {name: "\n".join(lines) + "\n" for name, lines in found.items()}
        includes = (f"$INCLUDE {SHARD_FOLDER}/{name}" for name in found)
        own.append(Lines(file.name, (soa, *filter(is_token, rest), *includes)))
    sized = [(name, len(text), (name, text)) for name, text in parts.items()]
    return own, {id: dict(members) for id, members in _halved(sized, MAX_SHARD_BYTES)}


def _halved(members: Sequence[tuple[str, int, _T]], limit: int) -> Iterator[tuple[str, list[_T]]]:
    """Splits members into groups of at most `limit` bytes.

    A member is a key, a size and a value, and members with one key stay together.
    """
    hashed = [(int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]), size, value) for key, size, value in members]
    pending = [(1, hashed)]  # an id is a 1, and then the bits that the group's hashes have in common
    while pending:
        id, group = pending.pop()
        if sum(size for _, size, _ in group) > limit and any(each[0] != group[0][0] for each in group):
            bit = id.bit_length() - 1
            pending += [(2 * id + side, [each for each in group if each[0] >> bit & 1 == side]) for side in (1, 0)]
        elif group:
            yield f"{id:x}", [value for _, _, value in group]
