"""How the raw values of an escape hatch go over ours."""

from collections.abc import Mapping
from typing import Any


def merged(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    """As Helm merges values: dicts key by key, and anything else replaced."""
    result = dict(ours)
    for key, value in theirs.items():
        both_are_dicts = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_are_dicts else value
    return result
