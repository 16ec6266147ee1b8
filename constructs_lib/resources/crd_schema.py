"""Checks an object against a CRD's schema as the API server does: prune, default, then validate."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import re2
from jsonschema import Draft4Validator, ValidationError, validators

from constructs_lib.checks.errors import nearest, shown
from constructs_lib.checks.tokens import is_token

Schema = Mapping[str, Any]

_KEEPS_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
_OF_EVERY_OBJECT = ("apiVersion", "kind", "metadata")
_TYPE_NAMES = {"array": "a list", "boolean": "True or False", "integer": "a whole number", "object": "a dict"}


def mistakes(schema: Schema, fields: Mapping[str, Any]) -> list[str]:
    """`fields` is the object without its apiVersion, kind and metadata. Tokens pass for any value."""
    found: list[str] = []
    root = {**schema, "required": [key for key in schema.get("required", ()) if key not in _OF_EVERY_OBJECT]}
    pruned = _pruned(root, fields, "", found)
    found.extend(_explained(error) for error in _Validator(root).iter_errors(pruned) if not _passes(error))
    return sorted(found)


def _pruned(schema: Schema, value: Any, path: str, found: list[str]) -> Any:
    """Applies defaults, drops null and unknown fields, and records the mistakes that JSON Schema misses."""
    if is_token(value):
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if schema.get("x-kubernetes-int-or-string") and "anyOf" not in schema and type(value) not in (int, str):
        found.append(f"{path} is {shown(value)}; use a whole number or a string")
    if isinstance(value, list | tuple):
        items = [
            _pruned(schema.get("items", {_KEEPS_UNKNOWN: True}), v, f"{path}[{i}]", found) for i, v in enumerate(value)
        ]
        found.extend(_repeats(schema, items, path))
        return items
    if not isinstance(value, Mapping) or schema.get("type", "object") != "object":
        return value
    known, others = schema.get("properties", {}), schema.get("additionalProperties")
    result = {}
    for key, member in value.items():
        inner, place = known.get(key, others), f"{path}.{key}".lstrip(".")
        if schema.get("x-kubernetes-embedded-resource") and key in _OF_EVERY_OBJECT:
            result[key] = member
        elif isinstance(inner, Mapping):
            if member is not None or inner.get("nullable"):
                result[key] = _pruned(inner, member, place, found)
        elif inner or schema.get(_KEEPS_UNKNOWN):
            result[key] = member
        else:
            fix = f"did you mean {meant}?" if (meant := nearest(str(key), known)) else _fields(known)
            found.append(f"{place} is not a field, and the API server would drop it; {fix}")
    for key, inner in known.items():
        if key not in result and "default" in inner:
            result[key] = _pruned(inner, inner["default"], f"{path}.{key}", [])
    return result


def _fields(known: Mapping[str, Any]) -> str:
    return f"use one of {', '.join(sorted(known))}" if known else "remove it"


def _repeats(schema: Schema, items: Sequence[Any], path: str) -> Iterator[str]:
    kind, keys = schema.get("x-kubernetes-list-type"), schema.get("x-kubernetes-list-map-keys", ())
    seen: dict[str, int] = {}
    for index, item in enumerate(items if kind in ("set", "map") else ()):
        identity = [item.get(key) for key in keys] if kind == "map" and isinstance(item, dict) else item
        if (first := seen.setdefault(json.dumps(identity, sort_keys=True, default=id), index)) != index:
            yield f"{path}[{index}] has the same {' and '.join(keys) or 'value'} as {path}[{first}]; remove one"


def _pattern(validator: Any, pattern: str, value: object, schema: Schema) -> Iterator[ValidationError]:
    """Matches with Go's regular expressions. Python reads `$` and `(?i)` differently."""
    options = re2.Options()
    options.log_errors = False
    try:
        if isinstance(value, str) and not re2.search(pattern, value, options):
            yield ValidationError("")
    except re2.error:
        return  # the API server refuses the CRD itself


def _required(validator: Any, keys: Sequence[str], value: object, schema: Schema) -> Iterator[ValidationError]:
    if isinstance(value, dict):
        yield from (ValidationError("", path=[key]) for key in keys if key not in value)


def _multiple(validator: Any, factor: float, value: object, schema: Schema) -> Iterator[ValidationError]:
    """Allows for rounding, so that 0.3 counts as a multiple of 0.1."""
    if isinstance(value, int | float) and factor and not math.isclose(ratio := value / factor, round(ratio)):
        yield ValidationError("")


_RULES = {"pattern": _pattern, "required": _required, "multipleOf": _multiple}
_Validator = validators.extend(Draft4Validator, _RULES)  # type: ignore[no-untyped-call]


def _passes(error: ValidationError) -> bool:
    if error.instance is None:
        return isinstance(error.schema, Mapping) and bool(error.schema.get("nullable"))
    if error.validator in ("allOf", "anyOf", "oneOf", "not"):
        return _has_token(error.instance)
    return is_token(error.instance)


def _has_token(value: object) -> bool:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return is_token(value) or any(map(_has_token, members))


def _explained(error: ValidationError) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error.absolute_path).lstrip(".")
    rule: Any = error.validator_value
    match error.validator:
        case "required":
            return f"{path} is required; add it"
        case "type":
            fix = f"use {_TYPE_NAMES.get(rule, f'a {rule}')}"
        case "enum":
            meant = nearest(str(error.instance), [choice for choice in rule if isinstance(choice, str)])
            fix = f"did you mean {meant!r}?" if meant else f"use one of {', '.join(map(repr, rule))}"
        case "pattern":
            fix = f"it must match {rule}"
        case keyword:
            fix = f"the schema has {keyword}: {json.dumps(rule)}"
    return f"{path or 'the object'} is {shown(error.instance)}; {fix}"
