"""The fields of a policy and their types, after `Policy` in headscale 0.29's policy/v2/types.go."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from constructs_lib.checks.errors import nearest, shown
from constructs_lib.checks.tokens import is_token

Report: TypeAlias = Callable[["Word", str], None]


class Word(str):
    """A string in a policy, with its place: its `path` from the top, and its `line` if it is from a file."""

    path: str
    line: int | None

    @classmethod
    def at(cls, text: str, path: str, near: object) -> "Word":
        word = cls(text)
        word.path, word.line = path, getattr(text, "line", getattr(near, "line", None))
        return word


class Fields(dict[str, Any]):
    place: Word
    given: set[str]
    """The keys of the object, including those whose values were refused."""


@dataclass(frozen=True)
class _Named:
    """An object whose keys the user chooses."""

    value: object


class _TextOrNumber:
    """headscale strips the quotes from these values, so it also takes a bare number."""


_WORDS = [str]
_RULE = {"src": _WORDS, "dst": _WORDS}
_ACL = {"action": str, "proto": _TextOrNumber, **_RULE}
POLICY = {
    "groups": _Named(_WORDS),
    "hosts": _Named(str),
    "tagOwners": _Named(_WORDS),
    "acls": [_ACL],
    "grants": [{**_RULE, "ip": _WORDS, "app": _Named([object]), "via": _WORDS}],
    "nodeAttrs": [{"target": _WORDS, "attr": _WORDS, "ipPool": _WORDS}],
    "autoApprovers": {"routes": _Named(_WORDS), "exitNode": _WORDS},
    "ssh": [{"action": str, **_RULE, "users": _WORDS, "checkPeriod": _TextOrNumber, "acceptEnv": _WORDS}],
    "tests": [{"src": str, "proto": _TextOrNumber, "accept": _WORDS, "deny": _WORDS}],
    "sshTests": [{"src": str, "dst": _WORDS, "accept": _WORDS, "deny": _WORDS, "check": _WORDS}],
    "randomizeClientPort": bool,
}
_RENAMED_IN_ACLS = {"users": "src", "ports": "dst"}


def shaped(shape: object, value: Any, place: Word, report: Report) -> Any:
    """Returns `value` with field names in their usual spelling and strings as Words.

    A part of the wrong type becomes None.
    """
    if shape is _TextOrNumber:
        is_number = type(value) is int and abs(value) < 2**63
        shape, value = str, str(value) if is_number else value
    if is_token(value):
        report(place, "is a CDKTF token, but a policy is checked at synth; write it out")
    elif shape is object or (shape is bool and isinstance(value, bool)):
        return value
    elif shape is str and isinstance(value, str):
        return Word.at(value, place.path, place)
    elif isinstance(shape, list) and isinstance(value, list | tuple):
        places = (Word.at("", f"{place.path}[{index}]", _first(item) or place) for index, item in enumerate(value))
        items = (shaped(shape[0], item, where, report) for item, where in zip(value, places, strict=True))
        return [item for item in items if item is not None or shape[0] is object]
    elif isinstance(shape, _Named) and isinstance(value, Mapping):
        keys = (
            Word.at(key if isinstance(key, str) else repr(key), f"{place.path}[{shown(key)}]", place) for key in value
        )
        pairs = zip(keys, value.values(), strict=True)
        return {key: shaped(shape.value, member, key, report) or () for key, member in pairs}
    elif isinstance(shape, dict) and isinstance(value, Mapping):
        return _fields(shape, value, place, report)
    else:
        wanted = {str: "a string", bool: "true or false"}[shape] if isinstance(shape, type) else None
        report(place, f"is {shown(value)}; write {wanted or ('a list' if isinstance(shape, list) else 'an object')}")
    return None


def _first(item: object) -> object:
    """Returns the part of a list's item that knows its line."""
    return next(iter(item), None) if isinstance(item, Mapping) else item if isinstance(item, str) else None


def _fields(shape: Mapping[str, object], value: Mapping[Any, Any], place: Word, report: Report) -> Fields:
    by_spelling = {name.lower(): name for name in shape}
    fields = Fields()
    fields.place, fields.given = place, set()
    for key, member in value.items():
        spelling = re.sub("[-_]", "", str(key)).lower()  # headscale ignores case, '-' and '_'
        name = by_spelling.get(spelling)
        where = Word.at("", f"{place.path}.{name or str(key)[:80]}".lstrip("."), key)
        if name in fields.given:
            report(where, "is there twice; merge the two")
        elif name is not None:
            if member is not None:
                fields.given.add(name)
                if (read := shaped(shape[name], member, where, report)) is not None:
                    fields[name] = read
        elif shape is _ACL and spelling in _RENAMED_IN_ACLS:
            report(where, f"is from an old format; call it {_RENAMED_IN_ACLS[spelling]}")
            fields.given.add(_RENAMED_IN_ACLS[spelling])
        elif not (shape is _ACL and spelling.startswith("#")):  # web editors keep their own notes in such fields
            meant = nearest(spelling, shape)
            report(where, f"is not a field; {f'did you mean {meant}?' if meant else 'use one of ' + ', '.join(shape)}")
    return fields
