"""Reads the documents of a YAML 1.2 or JSON file as JSON values."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import ComposerError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, Event, NodeEvent, ScalarEvent

from constructs_lib.checks.arguments import MAX_DEPTH
from constructs_lib.checks.errors import ConfigError
from constructs_lib.checks.files import read_bytes
from constructs_lib.checks.memory import collector_paused

MAX_BYTES = 2**23
MAX_VALUES = 1_000_000  # counting keys, and with every alias written out
# ruamel's own parser knows YAML 1.2, and reads this much in a few seconds. libyaml is much quicker, but knows 1.1.
MAX_SLOW_VALUES, MAX_SLOW_BYTES = 100_000, 2**21

# What libyaml refuses although YAML 1.2 allows it, as in `{url: http://a.test/?b}`, and a stand-in that it accepts.
_STAND_INS = (
    (rb"""(?<!["'\]}]):(?=\S)""", "\ue000".encode()),
    (rb"\?(?=\S)", "\ue001".encode()),
    (rb"\\u[dD](?=[89a-fA-F])", rb"\\ue"),  # half of a surrogate pair
)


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
    try:
        return _parse(content, path)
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


def _parse(content: bytes, path: str) -> list[Any]:
    """Checks the limits before the document is built, because building it expands every alias.

    libyaml looks for a reason to refuse a large file first, because the other parser takes a minute to reach its end.
    """
    try:
        quick, count = _counted_by_libyaml(content, path)
    except YAMLError as error:
        _count(_at_most_slow_values(_yaml(pure=True).parse(content), error, path), path)
        return _load(content, pure=True)
    if count > MAX_SLOW_VALUES or len(content) > MAX_SLOW_BYTES:
        try:
            documents = _load(quick, pure=False)
            if quick is content and b"%YAML" not in content:  # libyaml does not pass a version on
                return documents
        except ComposerError as error:
            if "undefined alias" in str(error.problem):  # its other objection, an anchor that is used again, is YAML
                raise
    if quick is not content:
        _count(_yaml(pure=True).parse(content), path)
    return _load(content, pure=True)


def _yaml(*, pure: bool) -> YAML:
    yaml = YAML(typ="safe", pure=pure)
    yaml.Constructor = _Constructor
    return yaml


def _load(content: bytes, *, pure: bool) -> list[Any]:
    with collector_paused():
        return [document for document in _yaml(pure=pure).load_all(content) if document is not None]


def _counted_by_libyaml(content: bytes, path: str) -> tuple[bytes, int]:
    """Returns the text that libyaml could read, which is the content or a copy with stand-ins, and its values."""
    try:
        return content, _count(_yaml(pure=False).parse(content), path)
    except YAMLError:
        copy = content
        for pattern, stand_in in _STAND_INS:
            copy = re.sub(pattern, stand_in, copy)
    return copy, _count(_final_if_large(_yaml(pure=False).parse(copy), path), path)


def _final_if_large(events: Iterable[Event], path: str) -> Iterator[Event]:
    """Takes libyaml's word for a mistake that comes too late for the slow parser to give a second opinion."""
    count = 0
    try:
        for event in events:
            count += isinstance(event, NodeEvent)
            yield event
    except YAMLError as error:
        if count > MAX_SLOW_VALUES:
            raise _not_for_libyaml(error, path) from None
        raise


def _at_most_slow_values(events: Iterable[Event], refusal: YAMLError, path: str) -> Iterator[Event]:
    """`refusal` is why libyaml could not read the file, which is most likely a mistake in it."""
    count = 0
    for event in events:
        count += isinstance(event, NodeEvent)
        if count > MAX_SLOW_VALUES:
            raise _not_for_libyaml(refusal, path)
        yield event


def _not_for_libyaml(refusal: YAMLError, path: str) -> ConfigError:
    mark, problem = getattr(refusal, "problem_mark", None), getattr(refusal, "problem", "a character is wrong")
    return ConfigError(
        f"{path}{f':{mark.line + 1}' if mark else ''}: this is not YAML 1.1 ({problem}), which a file with "
        f"more than {MAX_SLOW_VALUES:,} values must be; correct it, or split the file"
    )


def _count(events: Iterable[Event], path: str) -> int:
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
    return count
