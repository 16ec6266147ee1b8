"""Reads the documents of YAML and JSON files, and remembers the line of every key."""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import (
    AliasEvent,
    CollectionEndEvent,
    CollectionStartEvent,
    Event,
    MappingStartEvent,
    ScalarEvent,
)
from ruamel.yaml.reader import ReaderError

from constructs_lib.checks.arguments import MAX_DEPTH
from constructs_lib.checks.errors import ConfigError
from constructs_lib.checks.files import read_bytes

MAX_BYTES = 2**26
MAX_REPEATED_VALUES = 1_000_000  # that aliases add to a file
MAX_SLOW_BYTES = 2**20  # ruamel's own parser reads this much in a few seconds
STANDARD_INPUT = "<stdin>"

# Kubernetes, Helm and headscale read YAML 1.1, in which `yes` and `off` are flags.
_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "true yes on y"), (False, "false no off n"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER, _OCTAL = re.compile(r"[-+]?(0|[1-9][0-9]{0,18})"), re.compile(r"0[0-7]{1,18}")
_FRACTION = re.compile(r"[-+]?[0-9]{1,18}\.[0-9]{1,18}")
# What a file that is not YAML may show, and the fix for it.
_SLIPS = {
    rb"\{\{": "if it is a Helm template, import what `helm template` prints",
    rb"\}\r?\n\{": "put --- between two JSON objects, or pass each in its own file",
    rb"(?m)^```": "remove the lines of backticks around it",
    rb"(?m)^ *+\t": "indent it with spaces, not with tabs",
}


@dataclass(frozen=True)
class Place:
    """Where something was read. A line of 0 means that the source has no lines, as a cluster has none."""

    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Fields(dict[str, Any]):
    """A mapping of a file. Its keys are always text, and `lines` has the line of each."""

    def __init__(self, line: int) -> None:
        self.line = line
        self.lines: dict[str, int] = {}


@dataclass(frozen=True, eq=False)
class Document:
    """One mapping at the top of a file, or one item of a `List`."""

    value: dict[str, Any]
    place: Place

    @property
    def kind(self) -> str:
        """The kind of a Kubernetes object, or "" for anything else."""
        return str(self.value.get("kind") or "")

    @property
    def name(self) -> str:
        return str(self.get("metadata", "name") or "")

    @property
    def namespace(self) -> str:
        """The namespace as it is written, or ""."""
        return str(self.get("metadata", "namespace") or "")

    def get(self, *keys: str | int) -> Any:
        """The value under these keys and indexes, or None if there is none."""
        return dig(self.value, *keys)

    def at(self, *keys: str | int) -> Place:
        """The place of the value under these keys, or of the last of them that exists."""
        value, line = self.value, self.place.line
        for key in keys:
            line = getattr(value, "lines", {}).get(key) or getattr(dig(value, key), "line", line)
            value = dig(value, key)
        return Place(self.place.file, line)


def dig(value: Any, *keys: str | int) -> Any:
    for key in keys:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and isinstance(key, int) and key < len(value):
            value = value[key]
        else:
            return None
    return value


def content_of(name: str) -> tuple[bytes, str]:
    """The content and the name of a file, or of standard input for "-"."""
    if name != "-":
        return read_bytes(Path(name), MAX_BYTES), name
    content = sys.stdin.buffer.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ConfigError(f"standard input has more than {MAX_BYTES:,} bytes; import it in parts")
    return content, STANDARD_INPUT


def parse(content: bytes, file: str) -> list[Document]:
    try:
        try:
            values = _built(YAML(typ="safe").parse(content), file)
        except YAMLError:  # libyaml is quick, but refuses some of YAML 1.2 and of JSON
            if len(content) > MAX_SLOW_BYTES:
                raise
            values = _built(YAML(typ="safe", pure=True).parse(content), file)
    except ConfigError:
        raise
    except ReaderError:
        raise ConfigError(f"{file} has bytes that are not text; save it as UTF-8") from None
    except (YAMLError, ValueError, AssertionError) as error:
        # The text is not quoted, because it may be a Secret's.
        mark = error.problem_mark if isinstance(error, MarkedYAMLError) else None
        fix = next((fix for sign, fix in _SLIPS.items() if re.search(sign, content)), "correct it")
        raise ConfigError(f"{Place(file, mark.line + 1 if mark else 0)}: this is not YAML; {fix}") from None
    return [document for value, line in values for document in unlisted(value, Place(file, line))]


def unlisted(value: Any, place: Place, kind: str = "") -> Iterator[Document]:
    """The document of a value, or those of its items. The API leaves the kind out of an `IngressList`'s items."""
    if isinstance(value, dict):
        place = Place(place.file, getattr(value, "line", place.line))
        own = str(value.get("kind") or "")
        if own.endswith("List") and isinstance(value.get("items") or [], list) and "items" in value:
            yield from unlisted(value["items"], place, own.removesuffix("List"))
            return
        if kind and not own:
            value["kind"] = kind
        yield Document(value, place)
    elif isinstance(value, list):
        for item in value:
            yield from unlisted(item, place, kind)
    elif value is not None:
        raise ConfigError(f"{place}: this is text, not a Kubernetes object or a file of settings; pass YAML or JSON")


def _built(events: Iterable[Event], file: str) -> list[tuple[Any, int]]:
    """Each document with its first line."""
    opened: list[tuple[list[tuple[Any, int]], Any, int]] = []  # the members so far, the start, and the count there
    members: list[tuple[Any, int]] = []
    anchors: dict[str, tuple[Any, int, int]] = {}  # the value, how many it holds, and a bound on its depth
    count = repeated = deepest = 0
    for event in events:
        line = event.start_mark.line + 1
        if isinstance(event, ScalarEvent):
            is_key = bool(opened) and isinstance(opened[-1][1], MappingStartEvent) and len(members) % 2 == 0
            value = _scalar(event.value) if event.implicit[0] and not is_key else _whole(event.value)
            members.append((value, line))
            count += 1
            if event.anchor:
                anchors[event.anchor] = (value, 1, 0)
        elif isinstance(event, CollectionStartEvent):
            opened.append((members, event, count))
            members, count, deepest = [], count + 1, max(deepest, len(opened))
        elif isinstance(event, CollectionEndEvent):
            outer, start, before = opened.pop()
            line = start.start_mark.line + 1
            is_mapping = isinstance(start, MappingStartEvent)
            value = _fields(members, Place(file, line)) if is_mapping else [member for member, _ in members]
            members = outer
            members.append((value, line))
            if start.anchor:
                anchors[start.anchor] = (value, count - before, min(count - before, deepest - len(opened)))
        elif isinstance(event, AliasEvent):
            if event.anchor not in anchors:
                raise ConfigError(f"{file}:{line}: this alias has no anchor before it; correct it")
            value, size, depth = anchors[event.anchor]
            members.append((value, line))
            count, repeated, deepest = count + size, repeated + size, max(deepest, len(opened) + depth)
            if repeated > MAX_REPEATED_VALUES:
                raise ConfigError(f"{file}:{line}: aliases repeat more than {MAX_REPEATED_VALUES:,} values; split it")
        if deepest > MAX_DEPTH:
            raise ConfigError(f"{file}:{line}: this is nested deeper than {MAX_DEPTH} levels; flatten it")
    return members


def _fields(members: list[tuple[Any, int]], place: Place) -> Fields:
    """Of a key that is given twice the last counts, as in kubectl, unless that would drop a whole block."""
    fields, own = Fields(place.line), set()
    for (key, line), (value, _) in zip(members[::2], members[1::2], strict=True):
        if isinstance(key, dict | list):
            raise ConfigError(f"{place}: this is a Helm template; import what `helm template` prints")
        if key == "<<":
            for merged in value if isinstance(value, list) else [value]:
                for name in [n for n in merged if n not in fields] if isinstance(merged, Fields) else ():
                    fields[name], fields.lines[name] = merged[name], merged.lines[name]
        elif key in own and isinstance(fields[key], dict | list) and fields[key] and fields[key] != value:
            raise ConfigError(
                f"{place.file}:{line}: {key} is also on line {fields.lines[key]}, and only one can count; "
                "join the two, or put --- between two documents"
            )
        else:
            fields[str(key)], fields.lines[str(key)] = value, line
            own.add(str(key))
    return fields


def _scalar(text: str) -> Any:
    if not text or text in _WORDS:
        return _WORDS.get(text)
    if text[0] not in "+-0123456789":
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    return int(text, 8) if _OCTAL.fullmatch(text) else float(text) if _FRACTION.fullmatch(text) else text


def _whole(text: str) -> str:
    """Joins the surrogate pairs with which JSON writes some characters."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
