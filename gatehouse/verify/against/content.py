"""Tells by their content whether two answers come from the same app and path. No part of a body is printed."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from gatehouse.verify.against.result import Difference, Kind, Outcome, Unknown
from gatehouse.verify.against.sides import Seen
from gatehouse.verify.against.steady import steady, steady_differences

MAX_NAMED_FIELDS = 3
# An app that shows its request also shows what the controller has added to it.
_OF_THE_PROXY = re.compile(
    r"x[-_](forwarded|original|replaced)[-_]|x[-_](real[-_]ip|request[-_]id|scheme)|remote[-_]?addr|client_address"
    r"|^\s*connection[:=]|headers\.connection",
    re.IGNORECASE,
)
_FIELD = re.compile(r"\.([A-Za-z][a-z_]{0,23})(\..*)?")  # a key of another shape may be a token


def content_differences(olds: Sequence[Seen], ours: Sequence[Seen]) -> Iterator[Outcome]:
    if any(each.body is None for each in (*olds, *ours)):
        yield Unknown("the backend, as its answer is a stream")
        return
    if len({each.body for each in (*olds, *ours)}) == 1:
        return
    old, our = ([_parts(each.body or b"") for each in side] for side in (olds, ours))
    if keys := [key for key, _, _ in steady_differences(old, our)]:
        fields = list(dict.fromkeys(found[1] for key in keys if (found := _FIELD.fullmatch(key))))
        where = f" (in the JSON fields {', '.join(fields[:MAX_NAMED_FIELDS])})" * bool(fields)
        yield Difference(Kind.BACKEND, f"The content differs{where}, so another app answers, or it gets another path")
    elif not steady([*old, *our]):
        yield Unknown("the backend, as all of its content varies from one answer to the next")


def _parts(body: bytes) -> dict[str, str]:
    """Cuts a body into JSON values, or lines and tags, so that one which varies does not hide the others."""
    text = body.decode("latin-1")
    parts = {f" {piece}": "" for piece in re.split(r"[\n>]", text) if piece.strip()}
    with suppress(ValueError, RecursionError):
        parts = dict(_leaves("", json.loads(text)))
    return {key: value for key, value in parts.items() if not _OF_THE_PROXY.search(key)}


def _leaves(place: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list) and value:
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{place}.{key}", member)
    else:
        yield place, repr(value)
