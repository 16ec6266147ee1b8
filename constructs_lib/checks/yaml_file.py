"""Reads the documents of a YAML 1.2 or JSON file as JSON values."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, Event, ScalarEvent

from constructs_lib.checks.arguments import MAX_DEPTH
from constructs_lib.checks.errors import ConfigError
from constructs_lib.checks.files import read_bytes

MAX_BYTES = 2**23
MAX_VALUES = 1_000_000  # counting keys, and with every alias written out


class _Constructor(SafeConstructor):
    """Reads dates and `=` as text, because JSON has no such types."""


for _tag in ("timestamp", "value"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


def read_documents(path: Path) -> list[Any]:
    """Returns the file's documents, skipping empty ones."""
    return parse_documents(read_bytes(path, MAX_BYTES), str(path))


def read_objects(path: Path) -> list[Any]:
    """Returns the file's Kubernetes objects. A `List` is replaced by its items."""
    lists = (
        (document, document.get("items") if isinstance(document, dict) else None) for document in read_documents(path)
    )
    return [item for document, items in lists for item in (items if isinstance(items, list) else [document])]


def parse_documents(content: bytes, path: str) -> list[Any]:
    loader = YAML(typ="safe", pure=True)
    loader.Constructor = _Constructor
    try:
        _check_size(content, path)
        return [document for document in loader.load_all(content) if document is not None]
    except ConfigError:
        raise
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        fix = (
            "if it is a Helm template, render it first"
            if re.search(rb"^[- ]*\{\{", content, re.MULTILINE)
            else "correct it"
        )
        if isinstance(error, MarkedYAMLError) and error.problem_mark:
            # The text is not quoted, because it may be a Secret's.
            problem = str(error.problem).partition(" with value")[0]
            raise ConfigError(f"{path}:{error.problem_mark.line + 1}: this is not YAML ({problem}); {fix}") from None
        reason = str(error).splitlines()[0] if isinstance(error, YAMLError) else "a value does not fit its tag or place"
        raise ConfigError(f"{path} is not YAML ({reason}); {fix}") from None


def _check_size(content: bytes, path: str) -> None:
    """Checks the limits before the document is built, because building it expands every alias."""
    try:
        _count(YAML(typ="safe").parse(content), path)  # libyaml, which is quick, but knows only YAML 1.1
    except YAMLError:
        _count(YAML(typ="safe", pure=True).parse(content), path)


def _count(events: Iterable[Event], path: str) -> None:
    count = 0
    anchors: dict[str, tuple[int, int]] = {}  # the values in each, and their depth
    starts: list[tuple[str, int]] = []
    depths = [0]  # of each collection that is open, so far
    for event in events:
        if isinstance(event, CollectionStartEvent):
            anchors[event.anchor] = (0, MAX_DEPTH)  # an alias to a collection that is still open would repeat for ever
            starts.append((event.anchor, count))
            depths.append(0)
            count += 1
        elif isinstance(event, CollectionEndEvent):
            (anchor, first), depth = starts.pop(), depths.pop() + 1
            anchors[anchor], depths[-1] = (count - first, depth), max(depths[-1], depth)
        elif isinstance(event, AliasEvent):
            size, depth = anchors.get(event.anchor, (1, 0))
            count, depths[-1] = count + size, max(depths[-1], depth)
        elif isinstance(event, ScalarEvent):
            anchors[event.anchor] = (1, 0)
            count += 1
        if count > MAX_VALUES:
            raise ConfigError(f"{path} has more than {MAX_VALUES:,} values, with its aliases written out; split it")
        if len(starts) + depths[-1] > MAX_DEPTH:
            raise ConfigError(f"{path} is nested deeper than {MAX_DEPTH} levels; flatten it")
