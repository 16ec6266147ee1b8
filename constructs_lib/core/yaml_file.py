"""Reads the documents of a YAML 1.2 or JSON file as JSON values."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from constructs_lib.core.errors import ConfigError
from constructs_lib.core.exact import MAX_DEPTH
from constructs_lib.core.files import read_bytes

MAX_BYTES = 2**23
MAX_VALUES = 1_000_000  # with every alias written out


class _Constructor(SafeConstructor):
    """JSON has no dates, and `=` is text."""


for _tag in ("timestamp", "value"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


def read_documents(path: Path) -> list[Any]:
    """Without the empty ones."""
    return parse_documents(read_bytes(path, MAX_BYTES), str(path))


def read_objects(path: Path) -> list[Any]:
    """The same, with the items of a `List` in its place."""
    lists = (
        (document, document.get("items") if isinstance(document, dict) else None) for document in read_documents(path)
    )
    return [item for document, items in lists for item in (items if isinstance(items, list) else [document])]


def parse_documents(content: bytes, path: str) -> list[Any]:
    loader = YAML(typ="safe")
    loader.Constructor = _Constructor
    try:
        documents = [document for document in loader.load_all(content) if document is not None]
    except RecursionError:
        raise ConfigError(f"{path} is nested deeper than {MAX_DEPTH} levels; flatten it") from None
    except (YAMLError, ValueError, TypeError) as error:
        fix = (
            "if it is a Helm template, render it first"
            if re.search(rb"^[- ]*\{\{", content, re.MULTILINE)
            else "correct it"
        )
        if isinstance(error, MarkedYAMLError) and error.problem_mark:
            problem = str(error.problem).partition(" with value")[0]  # which may be a Secret's
            raise ConfigError(f"{path}:{error.problem_mark.line + 1}: this is not YAML ({problem}); {fix}") from None
        raise ConfigError(f"{path} is not YAML ({str(error).splitlines()[0]}); {fix}") from None
    _check_size(path, documents)
    return documents


def _check_size(path: str, documents: list[Any]) -> None:
    level, count = documents, 0
    for _ in range(MAX_DEPTH):
        members = [
            value.values() if isinstance(value, dict) else value for value in level if isinstance(value, dict | list)
        ]
        if (count := count + sum(map(len, members))) > MAX_VALUES:
            raise ConfigError(f"{path} has more than {MAX_VALUES:,} values, with its aliases written out; split it")
        level = [member for group in members for member in group]
    if level:
        raise ConfigError(f"{path} is nested deeper than {MAX_DEPTH} levels; flatten it")
