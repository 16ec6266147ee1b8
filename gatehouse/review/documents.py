"""Reads the JSON and YAML inside a plan's strings. None of it can be trusted to be well formed."""

import json
import re
from typing import Any

from constructs_lib.checks.errors import ConfigError


def at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def has_only(value: Any, fields: str) -> bool:
    """Whether every key, at any depth, is one of the words of `fields`."""
    if isinstance(value, dict):
        return value.keys() <= {*fields.split()} and has_only([*value.values()], fields)
    return all(has_only(member, fields) for member in items(value))


def from_json(text: Any) -> Any:
    """Returns None for text that is not JSON. It accepts YAML's `\\U` escape, which the bundled chart's objects use."""
    try:
        return json.loads(
            re.sub(r"\\(?:U([0-9a-f]{8})|.)", lambda m: chr(int(m[1], 16)) if m[1] else m[0], text)
            if "\\U" in text
            else text
        )
    except (ValueError, TypeError, RecursionError):
        return None


def from_yaml(text: Any) -> list[Any] | None:
    """Returns the documents in the text, or None if it is not YAML."""
    if not isinstance(text, str):
        return None
    if (document := from_json(text)) is not None:
        return [document]
    from constructs_lib.checks.yaml_file import parse_documents

    try:
        documents: list[Any] = json.loads(
            json.dumps(parse_documents(text.encode(errors="replace"), "text"), default=str)
        )
    except (ConfigError, TypeError):
        return None
    return documents
