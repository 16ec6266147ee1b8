"""Keeps secrets out of a review: by Terraform's marks, by the names of fields, and by their values."""

import base64
import binascii
import json
import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any
from urllib.parse import quote

SECRET, NEW_SECRET = "(secret)", "(another secret)"
MIN_SECRET_LENGTH = 4  # a shorter one is hidden where it stands, but not looked for elsewhere

_WORD = r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|(?:api|auth|access|private|secret|client)[-_.]?key)"
_SECRET_NAME = re.compile(rf"(?i)(?<!by){_WORD}s?(?:[-_]?(?:data|base64|b64|value|pem))?\Z|\.key\Z|last-applied-conf")
_NAMES_A_SECRET = re.compile(r"(?i)existing|imagepull|automount")
_NOT_HIDDEN_YET = r"(?!\((?:another )?secret\))"
_SHAPES = (
    (r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|\Z)", SECRET),
    (r"\b(?:hskey|tskey|glpat)-[-\w]+|\b(?:gh[pousr]|github_pat)_\w+", SECRET),
    (r"(://[^/\s:@]*:)[^/\s]+@", rf"\1{SECRET}@"),
    (r"(?i)\b(bearer|basic) [-\w.~+/]{12,}=*", rf"\1 {SECRET}"),
    # `password=value` ends with its word or its quotes, and `password: value` with its line.
    (rf"""(?i)((?<!by){_WORD}=){_NOT_HIDDEN_YET}(?:\\?"[^"]*"|'[^']*'|\S+?(?="[],}}]|\s|\Z))""", rf"\1{SECRET}"),
    (
        rf"""(?i)((?<!by){_WORD}(?:\\?["']:|: | +=) *+){_NOT_HIDDEN_YET}(?!"\(secret\)")(?:"[^"]*"|.+?(?= -> |$))""",
        rf"\1{SECRET}",
    ),
)


def is_secret_name(name: object) -> bool:
    return bool(_SECRET_NAME.search(str(name)) and not _NAMES_A_SECRET.search(str(name)))


def leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from leaves(member)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def marked(value: Any, mask: Any) -> Iterator[str]:
    """The values that a mask of Terraform's has true for."""
    if mask is True:
        yield from leaves(value)
    elif isinstance(mask, dict) and isinstance(value, dict):
        for key in mask.keys() & value.keys():
            yield from marked(value[key], mask[key])
    elif isinstance(mask, list) and isinstance(value, list):
        for member, its_mask in zip(value, mask, strict=False):
            yield from marked(member, its_mask)


def hidden(old: Any, new: Any) -> tuple[Any, Any]:
    """Stand-ins that differ if the values do."""
    empty: tuple[object, ...] = (None, "", [], {})
    return old if old in empty else SECRET, new if new in empty else SECRET if old in (*empty, new) else NEW_SECRET


def masked(old: Any, new: Any, masks: Iterable[Any]) -> tuple[Any, Any]:
    """What either side's mask marks is hidden on both: a value may only now have been declared sensitive."""
    masks = [mask for mask in masks if mask]
    if not masks:
        return old, new
    whole, sides = True in masks, [side for side in (old, new) if side is not None]
    if sides and all(isinstance(side, dict) for side in sides):  # the keys of a sensitive map are shown
        pairs = {
            key: masked((old or {}).get(key), (new or {}).get(key), [whole, *(_at(mask, key) for mask in masks)])
            for key in {**(old or {}), **(new or {})}
        }
        return old and {key: pairs[key][0] for key in old}, new and {key: pairs[key][1] for key in new}
    if not whole and sides and all(isinstance(side, list) for side in sides):
        rows = [
            masked(*members, (_at(mask, index) for mask in masks))
            for index, members in enumerate(zip_longest(old or (), new or ()))
        ]
        return old and [row[0] for row in rows[: len(old)]], new and [row[1] for row in rows[: len(new)]]
    return hidden(old, new) if whole or any(map(_marks_something, masks)) else (old, new)


def _at(mask: Any, key: str | int) -> Any:
    if isinstance(mask, dict):
        return mask.get(key)
    return mask[key] if isinstance(mask, list) and isinstance(key, int) and key < len(mask) else None


def _marks_something(mask: Any) -> bool:
    members = mask.values() if isinstance(mask, dict) else mask if isinstance(mask, list) else ()
    return mask is True or any(map(_marks_something, members))


def from_base64(text: str) -> str:
    try:
        return base64.b64decode(text, validate=True).decode()
    except (binascii.Error, ValueError):
        return ""


class Scrubber:
    def __init__(self, secrets: Iterable[str]) -> None:
        forms = set()
        for secret in {*secrets} - {SECRET, NEW_SECRET}:
            for text in (secret, from_base64(secret)):
                raw = text.encode(errors="replace")
                forms |= {text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1], quote(raw, safe="")}
                forms |= (
                    {(coded := base64.b64encode(raw).decode()), coded.rstrip("=")}
                    if len(text) >= MIN_SECRET_LENGTH
                    else set()
                )
                forms |= {line.strip() for line in text.splitlines()}
        self._forms = sorted((form for form in forms if len(form) >= MIN_SECRET_LENGTH), key=lambda f: (-len(f), f))

    def __call__(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, "\ud800")  # which no later form can match
        text = text.replace("\ud800", SECRET)
        for pattern, replacement in _SHAPES:
            text = re.sub(pattern, replacement, text)
        return text
