"""Keeps the secrets of a plan out of a review, both in their own fields and wherever else they appear."""

import base64
import binascii
import json
import re
from collections.abc import Container, Iterable, Iterator
from itertools import zip_longest
from typing import Any
from urllib.parse import quote

from gatehouse.review.permission_words import PERMISSION_WORDS
from gatehouse.review.secret_text import NEW_SECRET, SECRET, without_shapes

MIN_SECRET_LENGTH = 4  # a shorter one is hidden where it stands, but not looked for elsewhere
MAX_ENCODED_LENGTH = 2**22  # four times the largest Secret; encoding a value takes 20 times its size in memory

_TXT_JOINT = '" "'  # between the pieces of a long TXT record
_NEVER_CUT = re.compile(rf"\((?:another )?secret\)|\b(?:{'|'.join(map(re.escape, sorted(PERMISSION_WORDS)))})\b")


def leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from leaves(member)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def marked(value: Any, mask: Any) -> Iterator[str]:
    """Yields the values that one of Terraform's sensitivity masks marks."""
    if mask is True:  # in `set_sensitive`, only the values are secret
        settings = isinstance(value, list) and all(isinstance(each, dict) and "value" in each for each in value)
        yield from leaves([each["value"] for each in value] if settings else value)
    elif isinstance(mask, dict) and isinstance(value, dict):
        for key in mask.keys() & value.keys():
            yield from marked(value[key], mask[key])
    elif isinstance(mask, list) and isinstance(value, list):
        for member, its_mask in zip(value, mask, strict=False):
            yield from marked(member, its_mask)


def hidden(old: Any, new: Any) -> tuple[Any, Any]:
    """Returns placeholders for two secret values. The placeholders differ if the values do."""
    empty: tuple[object, ...] = (None, "", [], {})
    return old if old in empty else SECRET, new if new in empty else SECRET if old in (*empty, new) else NEW_SECRET


def masked(old: Any, new: Any, masks: Iterable[Any]) -> tuple[Any, Any]:
    """Hides on both sides what either side's mask marks, because a value may only now be declared sensitive."""
    masks = [mask for mask in masks if mask]
    if not masks:
        return old, new
    whole, sides = True in masks, [side for side in (old, new) if side is not None]
    if sides and all(isinstance(side, dict) for side in sides):  # the keys of a sensitive map are shown
        pairs = {
            key: masked((old or {}).get(key), (new or {}).get(key), [whole, *(_at(mask, key) for mask in masks)])
            for key in {**(old or {}), **(new or {})}
        }
        return old and _named({key: pairs[key][0] for key in old}, old), new and _named(
            {key: pairs[key][1] for key in new}, new
        )
    if not whole and sides and all(isinstance(side, list) for side in sides):
        rows = [
            masked(*members, (_at(mask, index) for mask in masks))
            for index, members in enumerate(zip_longest(old or (), new or ()))
        ]
        return old and [row[0] for row in rows[: len(old)]], new and [row[1] for row in rows[: len(new)]]
    return hidden(old, new) if whole or any(map(_marks_something, masks)) else (old, new)


def _named(hidden_object: dict[str, Any], whole: dict[str, Any]) -> dict[str, Any]:
    """A manifest that is sensitive as a whole keeps its kind and name, or its deletion would pass every gate."""
    if "apiVersion" in whole and "kind" in whole and isinstance(hidden_object.get("metadata"), dict):
        name = {key: value for key, value in whole["metadata"].items() if key in ("name", "namespace")}
        identity = {"apiVersion": whole["apiVersion"], "kind": whole["kind"]}
        return {**hidden_object, **identity, "metadata": {**hidden_object["metadata"], **name}}
    return hidden_object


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


def _forms(secret: str) -> Iterator[str]:
    yield secret.strip()
    yield from (line.strip() for line in secret.splitlines() if len(line) > 8 and len(line.split(maxsplit=1)) == 1)
    if len(secret) > MAX_ENCODED_LENGTH:
        return
    raw = secret.encode(errors="replace")
    yield from (
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        quote(raw, safe=""),
    )
    yield base64.b64encode(raw).decode()
    for start in range(3) if len(raw) > 8 else ():  # inside a longer base64 text, at each of its three places
        yield base64.b64encode(raw[start : len(raw) - (len(raw) - start) % 3]).decode()


def _cut(secrets: re.Pattern[str], text: str) -> str:
    """Hides each match, unless it is within a word of a permission, as the password `secret` is in `secrets`."""
    if not secrets.search(text):
        return text
    word_ends = {place: word.end() for word in _NEVER_CUT.finditer(text) for place in range(*word.span())}
    return secrets.sub(lambda found: found[0] if found.end() <= word_ends.get(found.start(), 0) else SECRET, text)


class Scrubber:
    def __init__(self, secrets: Iterable[str], names: Container[str] = ()) -> None:
        """`names` are never hidden, even if a Secret has one as a value. A database may be named after its app."""
        texts = {text for secret in set(secrets) for text in (secret, from_base64(secret))}
        sought = (text for text in texts - {SECRET, NEW_SECRET, "true", "false"} if text not in names)
        forms = {form.lower() for text in sought if len(text) >= MIN_SECRET_LENGTH for form in _forms(text)}
        self._forms = sorted((form for form in forms if len(form) >= MIN_SECRET_LENGTH), key=len, reverse=True)

    def __call__(self, texts: list[str]) -> list[str]:
        everything = "\n".join(texts).lower()
        everything += everything.replace(_TXT_JOINT, "")
        present = [re.escape(form) for form in self._forms if form in everything]
        pattern = re.compile("|".join(present) or "(?!)", re.IGNORECASE)

        def scrubbed(text: str) -> str:
            text, joined = _cut(pattern, text), ""
            if _TXT_JOINT in text and (cut := _cut(pattern, whole := text.replace(_TXT_JOINT, ""))) != whole:
                joined = cut
            return without_shapes(joined or text)

        return list(map(scrubbed, texts))
