"""Merges the values of an escape hatch over Gatehouse's own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any


def merged(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    """Merges as Helm does: dicts are merged key by key, and any other value is replaced."""
    result = dict(ours)
    for key, value in theirs.items():
        both_are_dicts = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_are_dicts else value
    return result


def merged_by(
    key: str,
    ours: Sequence[Mapping[str, Any]],
    theirs: Sequence[Mapping[str, Any]],
    merge: Callable[[Mapping[str, Any], Mapping[str, Any]], Mapping[str, Any]] = merged,
) -> list[Mapping[str, Any]]:
    """Merges two lists as `kubectl patch` does. Entries with the same `key` become one, and new entries come last."""
    result = list(ours)
    positions = {entry[key]: position for position, entry in enumerate(ours)}
    for entry in theirs:
        if (position := positions.get(entry.get(key))) is None:
            result.append(entry)
        else:
            result[position] = merge(result[position], entry)
    return result
