"""Merges the values of an escape hatch over Gatehouse's own."""

from collections.abc import Mapping
from typing import Any


def merged(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    """Merges as Helm does: dicts are merged key by key, and any other value is replaced."""
    result = dict(ours)
    for key, value in theirs.items():
        both_are_dicts = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_are_dicts else value
    return result
