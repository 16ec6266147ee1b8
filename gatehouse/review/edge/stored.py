"""Reads the annotation in which a route says what it does. A plan may hold any text there."""

from functools import cache
from types import UnionType
from typing import Any, Literal, cast, get_args, get_origin, get_type_hints, is_typeddict

from constructs_lib.routing.behaviour import Behaviour
from constructs_lib.routing.paths import regex_mistake
from gatehouse.review.documents import from_json, mapping
from gatehouse.review.edge.addresses import Addresses
from gatehouse.review.model import Body

_fields = cache(get_type_hints)


def read_behaviour(text: Any) -> tuple[Behaviour, Body] | None:
    """Returns the keys that are well formed, and the others. Returns None if not even the path can be read."""
    given, fields = mapping(from_json(text)), _fields(Behaviour)
    known = {key: value for key, value in given.items() if key in fields and _is_a(fields[key], value)}
    if "allow" in known and Addresses.parse(known["allow"]) is None:
        del known["allow"]
    if "path" not in known or (known.get("match") == "regex" and regex_mistake(known["path"])):
        return None
    return cast(Behaviour, known), {key: value for key, value in given.items() if key not in known}


def _is_a(kind: Any, value: Any) -> bool:
    origin, arguments = get_origin(kind), get_args(kind)
    if is_typeddict(kind):
        fields = _fields(kind)
        complete = isinstance(value, dict) and kind.__required_keys__ <= value.keys() <= fields.keys()
        return complete and all(_is_a(fields[key], member) for key, member in value.items())
    if origin is list:
        return isinstance(value, list) and all(_is_a(arguments[0], member) for member in value)
    if origin is dict:
        return isinstance(value, dict) and all(_is_a(arguments[1], member) for member in value.values())
    if origin is UnionType:
        return any(_is_a(each, value) for each in arguments)
    return value in arguments if origin is Literal else type(value) is kind
