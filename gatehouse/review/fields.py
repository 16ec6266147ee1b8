"""Compares two values field by field, and describes each difference briefly."""

import difflib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from gatehouse.review.permission_words import is_permission_list
from gatehouse.review.secret_text import is_harmless_name, is_secret_name, is_secret_object, without_secrets
from gatehouse.review.secrets import hidden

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
            texts = (
                side if isinstance(side, str) else "" if side is None else show(side) for side in (self.old, self.new)
            )
            return [f"{self.path} {line}" for line in changed_lines(*texts)]
        return [f"{self.path} {arrow(self.old, self.new)}".strip()]


def show(value: Any) -> str:
    value = without_secrets(value)
    if isinstance(value, str) and re.fullmatch(r"\S(.*\S)?", value) and value not in ("none", "true", "false"):
        return value
    return "none" if value is None else json.dumps(value, ensure_ascii=False)


def arrow(old: Any, new: Any) -> str:
    before, after = show(old), show(new)
    if before != after:
        return f"{before} -> {after}"
    if type(old) is type(new):
        return f"{before} changes in its secret"
    return f"{json.dumps(without_secrets(old))} -> {json.dumps(without_secrets(new))}"


def count(number: Any, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}" if isinstance(number, int) else f"its {noun}s"


def changed_lines(old: str, new: str) -> list[str]:
    before, after = (str(without_secrets(text)).split("\n") if text else [] for text in (old, new))
    if max(len(before), len(after)) > MAX_MATCHED_LINES:
        gone, come = set(before) - set(after), set(after) - set(before)
        lines = [*(f"-{line}" for line in before if line in gone), *(f"+{line}" for line in after if line in come)]
    else:
        lines = [line for line in list(difflib.unified_diff(before, after, n=0))[2:] if line[0] != "@"]
    shown = [f"{line[0]} {line[1:].strip()}" for line in lines if line[1:].strip()]
    hidden_parts = [set(text.split("\n")) - set(visible) for text, visible in ((old, before), (new, after))]
    if (
        old
        and new
        and hidden_parts[0] - {""} != hidden_parts[1] - {""}
        and not any("(secret)" in line for line in shown)
    ):
        shown.append("changes in a secret")
    return shown or ["changes in its white space or the order of its lines"]


def differences(old: Any, new: Any, path: str = "", name: str = "") -> Iterator[Difference]:
    """Yields each difference. `name` is the field's name, which decides whether its value is shown."""
    if old == new and type(old) is type(new):
        return
    sides = [side for side in (old, new) if side is not None]
    telling = is_secret_name(name) and not all(isinstance(s, bool | dict) or is_permission_list(s) for s in sides)
    if telling or any(map(is_secret_object, sides)):
        yield Difference(path, *hidden(old, new))
    elif any(sides) and all(isinstance(side, dict) for side in sides):
        yield from _of_dicts(old or {}, new or {}, path, name)
    elif any(sides) and all(isinstance(side, list) for side in sides):
        yield from _of_lists(old or [], new or [], path, name)
    else:
        yield Difference(path, old, new)


def _of_dicts(old: dict[str, Any], new: dict[str, Any], path: str, name: str) -> Iterator[Difference]:
    named = next(filter(is_secret_name, (old.get("name"), new.get("name"))), None)
    secret = is_secret_name(name)
    for key in {**old, **new}:
        sides = old.get(key), new.get(key)
        # The values inside a field such as `credentials` are secret, and so is the `value` beside `name: PASSWORD`.
        if secret and not is_harmless_name(key) and not any(isinstance(side, dict) for side in sides):
            inner = name
        elif named and key == "value":
            inner = named
        else:
            inner = "tls.key" if (name, key) == ("tls", "key") else key
        yield from differences(*sides, f"{path}.{key}".removeprefix("."), inner)


def _by_name(members: list[Any]) -> dict[str, Any] | None:
    named = {m["name"]: m for m in members if isinstance(m, dict) and isinstance(m.get("name"), str)}
    return named if len(named) == len(members) else None


def _of_lists(old: list[Any], new: list[Any], path: str, name: str) -> Iterator[Difference]:
    before, after = _by_name(old), _by_name(new)
    if before is not None and after is not None:
        for key in {**before, **after}:
            found = list(differences(before.get(key), after.get(key), f"{path}[{key}]"))
            yield from [each for each in found if each.path != f"{path}[{key}].name"] or found
        orders = [[key for key in side if key in before and key in after] for side in (before, after)]
        if orders[0] != orders[1] and name not in _SETS:
            yield Difference(f"the order of {path}", *orders)
        return
    texts = [[json.dumps(member, sort_keys=True) for member in side] for side in (old, new)]
    if name in _SETS and sorted(texts[0]) == sorted(texts[1]):
        return
    if not any(isinstance(member, dict | list) for member in old + new):
        yield Difference(path, old or None, new or None)
        return
    # Items that both lists have are skipped, so that one inserted item does not make all later ones differ.
    for _, start, end, new_start, new_end in difflib.SequenceMatcher(None, texts[0], texts[1]).get_opcodes():
        for index, pair in enumerate(zip_longest(old[start:end], new[new_start:new_end]), new_start):
            yield from differences(pair[0], pair[1], f"{path}[{index}]")
