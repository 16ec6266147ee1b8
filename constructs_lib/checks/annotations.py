"""Compares a call's arguments with the annotations of the function that was called."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from constructs_lib.checks.tokens import is_token

# Values import these only for mypy, because importing them starts Node.
_NOT_IMPORTED = {"TerraformResource": object, "TerraformStack": object}
_PHRASES = {
    bool: "True or False",
    int: "a whole number",
    str: "a string",
    os.PathLike: "a path",
    Mapping: "a dict",
    Callable: "a function",
}


@cache
def _hints(function: Callable[..., object]) -> dict[str, Any]:
    return get_type_hints(
        inspect.getattr_static(function, "__init__") if isinstance(function, type) else function, localns=_NOT_IMPORTED
    )


def mistyped(function: Callable[..., object], given: Mapping[str, object], *, deep: bool) -> dict[str, str]:
    """The message for each argument that has the wrong type.

    Without `deep`, lists and the members of dicts are left to their own checks, which take more than the annotation
    says: a set will do for a list.
    """
    return {
        name: f"{name} is {_described(given[name], hint)}; {_advice(hint)}"
        for name, hint in _hints(function).items()
        if name in given and not _fits(given[name], hint, deep)
    }


def _options(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _is_collection(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Iterable) and kind is not str


def _fits(value: object, hint: Any, deep: bool) -> bool:
    if len(options := _options(hint)) > 1:
        return any(_fits(value, option, deep) for option in options)
    kind, members = get_origin(hint) or hint, get_args(hint)
    if kind is Literal:
        return any(isinstance(value, str) and value == member for member in members)
    if kind is Any or (kind in (str, int) and is_token(value)):
        return True
    if not members or not _is_collection(kind):
        return isinstance(value, kind)
    if not deep:
        return isinstance(value, Mapping) if kind is Mapping else not isinstance(value, bytes)
    if kind is Mapping:
        return isinstance(value, Mapping) and all(
            _fits(key, members[0], deep) and _fits(item, members[1], deep) for key, item in value.items()
        )
    return isinstance(value, list | tuple | set | frozenset) and all(_fits(item, members[0], deep) for item in value)


def _described(value: object, hint: Any) -> str:
    """Text is quoted only where a flag or a fixed word was expected. Anywhere else it may be a secret."""
    expects_word = all(each in (bool, NoneType) or get_origin(each) is Literal for each in _options(hint))
    if isinstance(value, int | float | None) or (expects_word and isinstance(value, str) and len(value) < 40):
        return repr(value)
    return type_of(value)


def type_of(value: object) -> str:
    """Names a value's type for a message, without quoting the value."""
    return "None" if value is None else "bytes" if isinstance(value, bytes) else _with_article(type(value).__name__)


def _advice(hint: Any) -> str:
    phrases = dict.fromkeys(_phrase(option) for option in _options(hint) if option is not NoneType)
    text = " or ".join(phrases)
    return f"{'pass' if text.startswith('a') else 'use'} {text}"


def _phrase(hint: Any) -> str:
    kind, members = get_origin(hint) or hint, get_args(hint)
    if kind is Literal:
        return f"one of {', '.join(members)}"
    if members and _is_collection(kind):
        item = members[-1 if kind is Mapping else 0]
        each = " or ".join(dict.fromkeys(map(_phrase, _options(item))))
        return _PHRASES.get(kind, "a list") + ("" if item is Any else f" in which each item is {each}")
    return "None" if kind is NoneType else _PHRASES.get(kind) or _with_article(kind.__name__)


def _with_article(name: str) -> str:
    return f"{'an' if name[0] in 'AEIOUaeiou' else 'a'} {name}"
