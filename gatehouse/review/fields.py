"""The field-by-field difference of two values, in few words."""

import difflib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from gatehouse.review.secrets import SECRET, hidden, is_secret_name

MAX_MATCHED_LINES = 2000  # difflib takes quadratic time, so longer texts are compared as sets of lines

# Lists whose order means nothing to Kubernetes.
_SETS = frozenset(
    "accessModes add containers drop env hosts imagePullSecrets items loadBalancerSourceRanges options paths ports "
    "subjects tls tolerations topologySpreadConstraints verbs volumeMounts volumes".split()
)


@dataclass(frozen=True)
class Difference:
    path: str
    old: Any
    new: Any

    def lines(self) -> list[str]:
        if any(isinstance(side, str) and "\n" in side.strip() for side in (self.old, self.new)):
            changed = changed_lines(*("" if side is None else str(side) for side in (self.old, self.new)))
            return [f"{self.path} {line}" for line in changed] or [f"{self.path} changes in its white space"]
        return [f"{self.path} {arrow(self.old, self.new)}".strip()]


def show(value: Any) -> str:
    if isinstance(value, str) and re.fullmatch(r"\S(.*\S)?", value) and value not in ("none", "true", "false"):
        return value
    return "none" if value is None else json.dumps(_without_secrets(value), ensure_ascii=False)


def arrow(old: Any, new: Any) -> str:
    if show(old) == show(new) and type(old) is not type(new):
        return f"{json.dumps(old)} -> {json.dumps(new)}"
    return f"{show(old)} -> {show(new)}"


def count(number: Any, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}" if isinstance(number, int) else f"{number} {noun}s"


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        named = is_secret_name(value.get("name"))
        return {
            k: SECRET if is_secret_name(k) or (named and k == "value") else _without_secrets(v)
            for k, v in value.items()
        }
    return [_without_secrets(member) for member in value] if isinstance(value, list) else value


def changed_lines(old: str, new: str) -> list[str]:
    before, after = (
        re.sub(r"(?s)(PRIVATE KEY-----)\n.*?(?:\n(?=-----END)|\Z)", r"\1", text).split("\n") if text else []
        for text in (old, new)
    )
    if max(len(before), len(after)) > MAX_MATCHED_LINES:
        gone, come = set(before) - set(after), set(after) - set(before)
        lines = [*(f"-{line}" for line in before if line in gone), *(f"+{line}" for line in after if line in come)]
        lines = lines or ["~has its lines in another order or number"]
    else:
        lines = [line for line in list(difflib.unified_diff(before, after, n=0))[2:] if line[0] != "@"]
    if before == after and old != new:
        return ["has another private key"]
    return [f"{line[0]} {line[1:].strip()}" for line in lines if line[1:].strip()]


def differences(old: Any, new: Any, path: str = "", name: str = "") -> Iterator[Difference]:
    """`name` is that of the field, or of the list's item that has it."""
    if old == new and type(old) is type(new):
        return
    sides = [side for side in (old, new) if side is not None]
    if is_secret_name(name) and any(
        isinstance(side, str | int | float | list) and not isinstance(side, bool) for side in sides
    ):
        yield Difference(path, *hidden(old, new))
    elif any(sides) and all(isinstance(side, dict) for side in sides):
        for key in {**(old or {}), **(new or {})}:
            inner = name if key in ("value", "constant_value") else key
            yield from differences((old or {}).get(key), (new or {}).get(key), f"{path}.{key}".removeprefix("."), inner)
    elif any(sides) and all(isinstance(side, list) for side in sides):
        yield from _of_lists(old or [], new or [], path, name)
    else:
        yield Difference(path, old, new)


def _by_name(members: list[Any]) -> dict[str, Any] | None:
    named = {m["name"]: m for m in members if isinstance(m, dict) and isinstance(m.get("name"), str)}
    return named if len(named) == len(members) else None


def _of_lists(old: list[Any], new: list[Any], path: str, name: str) -> Iterator[Difference]:
    before, after = _by_name(old), _by_name(new)
    if before is not None and after is not None:
        for key in {**before, **after}:
            sides = [side.get(key) and {k: v for k, v in side[key].items() if k != "name"} for side in (before, after)]
            yield from differences(sides[0], sides[1], f"{path}[{key}]", key)
        orders = [[key for key in side if key in before and key in after] for side in (before, after)]
        if orders[0] != orders[1] and name not in _SETS:
            yield Difference(f"the order of {path}", *orders)
        return
    texts = [[json.dumps(member, sort_keys=True) for member in side] for side in (old, new)]
    if name in _SETS and sorted(texts[0]) == sorted(texts[1]):
        return
    for one, other in zip(*map(_after_secret_flags, (old, new)), strict=False):
        if one != other:
            yield Difference(f"{path} after a flag", *hidden(one, other))
    old, new = (_hiding_flags(side) for side in (old, new))
    if (len(old) == len(new) and any(isinstance(member, dict | list) for member in old)) or len(old) == len(new) > 4:
        for index, (one, other) in enumerate(zip(old, new, strict=True)):
            yield from differences(one, other, f"{path}[{index}]")
    elif any(isinstance(member, dict) for member in old + new) and (not old or not new):
        for index, member in enumerate(old or new):
            yield from differences(member if old else None, member if new else None, f"{path}[{index}]")
    elif old != new:
        yield Difference(path, old or None, new or None)


def _is_secret_flag(word: Any) -> bool:
    return isinstance(word, str) and word.startswith("-") and "=" not in word and is_secret_name(word)


def _after_secret_flags(words: list[Any]) -> list[Any]:
    return [word for flag, word in pairwise(words) if _is_secret_flag(flag)]


def _hiding_flags(words: list[Any]) -> list[Any]:
    """As in `--password hunter2`."""
    return [SECRET if _is_secret_flag(flag) else word for flag, word in zip([None, *words], words, strict=False)]
