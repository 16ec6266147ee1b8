"""Encodes Python values so that they pass through CDKTF, Terraform and Helm unchanged.

The result is JSON, with everything escaped that one of those would read as its own. What only Terraform knows is
left as a marker such as «0». User text cannot imitate one, because its « is always escaped.
"""

import json
import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.arguments import MAX_DEPTH, short_hash
from constructs_lib.checks.errors import ConfigError, shown
from constructs_lib.checks.tokens import is_token, split_tokens

MAX_EXACT_INTEGER = 2**53  # Helm holds numbers as float64
MAX_KEY_CHARACTERS = 1000  # YAML allows 1024 between the start of a key and its colon

# In order: what YAML or Terraform's NFC would alter, Terraform's templates, CDKTF's list and map tokens, and the text
# that Helm deletes from every manifest.
_UNSAFE = re.compile(r"[^ -~]|[$%](?=\{)|\$\Z|[#&](?=\{Tf)|<(?=no value>)")
# The Helm provider turns a chart's values into JSON and reads that as YAML, which refuses or alters these.
_NOT_IN_CHART_VALUES = re.compile("[\x7f-\x9f\ufffe\uffff]")


@dataclass(frozen=True)
class Lines:
    """A text file of printable ASCII in an object. It is planned line by line, so one changed line shows as one."""

    name: str
    lines: tuple[str, ...]

    @property
    def size(self) -> int:
        """In bytes, with each line's end."""
        return sum(len(line) + 1 for line in self.lines)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the text, but not with tokens, which are numbered in the order that the app made them."""
        return short_hash("?".join(split_tokens("\n".join(self.lines))[::2]))


@dataclass(frozen=True)
class Late:
    """A token. `whole` is true if it stands for a whole JSON value, and false if it is part of a string."""

    token: object
    whole: bool


class Encoder:
    """Encodes the values of one release. `late` and `files` say what each marker in the results stands for."""

    def __init__(self, *, chart_values: bool = False) -> None:
        self._chart_values = chart_values
        self.late: dict[str, Late] = {}
        self.files: dict[str, list[str]] = {}

    def encode(self, value: object, path: str) -> str:
        """Returns the JSON for `value`. Raises ConfigError for every part that could not arrive exactly."""
        problems: list[str] = []
        text = self._value(value, path, problems, 0)
        if problems:
            raise ConfigError(*problems)
        return text

    def _value(self, value: object, path: str, problems: list[str], depth: int) -> str:
        if depth > MAX_DEPTH:
            raise ConfigError(f"{shown(path)} is nested deeper than {MAX_DEPTH} levels; does it contain itself?")
        if isinstance(value, str):
            return self._string(value, path, problems)
        if is_token(value):
            return self._mark(Late(value, whole=True))
        match value:
            case Lines():
                self.files[f"«{value.name}»"] = [self._marked(line) for line in value.lines]
                return f'"«{value.name}»"'
            case int() if abs(value) > MAX_EXACT_INTEGER:
                problems.append(f"{path} is {value}, which Helm would round (the limit is 2**53); pass it as a string")
            case float() if not math.isfinite(value):
                problems.append(f"{path} is {value}, which JSON cannot hold; pass it as a string")
            case None | bool() | int() | float():
                return json.dumps(value)
            case Mapping():
                members = (
                    f"{self._key(key, path, problems)}:{self._value(value[key], f'{path}.{key}', problems, depth + 1)}"
                    for key in sorted(value, key=str)
                )
                return "{" + ",".join(members) + "}"
            case list() | tuple():
                items = (self._value(item, f"{path}[{i}]", problems, depth + 1) for i, item in enumerate(value))
                return "[" + ",".join(items) + "]"
            case _:
                problems.append(f"{path} is {type_of(value)}; use text, a number, a bool, None, a list or a dict")
        return "null"

    def _key(self, key: object, path: str, problems: list[str]) -> str:
        if not isinstance(key, str):
            problems.append(f"{path} has the key {shown(key)}; write it as a string")
            return '""'
        text = self._string(key, path, problems)
        if len(text) > MAX_KEY_CHARACTERS:
            problems.append(
                f"{path} has the key {shown(key)}; Helm reads keys of up to {MAX_KEY_CHARACTERS} characters"
            )
        return text

    def _string(self, text: str, path: str, problems: list[str]) -> str:
        if re.search("[\ud800-\udfff]", text):
            problems.append(f"{path} holds half a surrogate pair, which is not text; encode it as base64")
        if self._chart_values and (found := _NOT_IN_CHART_VALUES.search(text)):
            problems.append(f"{path} holds U+{ord(found[0]):04X}, which the Helm provider refuses; encode it as base64")
        parts = split_tokens(text)
        parts[::2] = map(_escaped, parts[::2])
        parts[1::2] = (self._mark(Late(token, whole=False)) for token in parts[1::2])
        return '"' + "".join(parts) + '"'

    def _marked(self, text: str) -> str:
        parts = split_tokens(text)
        parts[1::2] = (self._mark(Late(token, whole=False)) for token in parts[1::2])
        return "".join(parts)

    def _mark(self, late: Late) -> str:
        marker = f'"«{len(self.late)}»"' if late.whole else f"«{len(self.late)}»"
        self.late[marker] = late
        return marker


def quoted(text: str) -> str:
    """Turns text that an Encoder has already marked into a JSON string."""
    return '"' + re.sub(r"[^«»]+", lambda part: _escaped(part[0]), text) + '"'


def _escaped(text: str) -> str:
    return _UNSAFE.sub(_escape, json.dumps(text, ensure_ascii=False)[1:-1])


def _escape(match: re.Match[str]) -> str:
    character = match[0]
    if ord(character) <= 0xFFFF:
        return f"\\u{ord(character):04x}"
    # Helm refuses JSON's surrogate pairs. Emoji can stay as they are, which keeps the text JSON; the rest might not
    # survive NFC, and take YAML's long escape.
    if unicodedata.category(character) == "So" and unicodedata.is_normalized("NFC", character):
        return character
    return f"\\U{ord(character):08x}"
