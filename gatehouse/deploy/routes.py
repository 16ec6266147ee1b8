"""The values of a routes release in which only the routes of the healthy apps have changed."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from gatehouse.review.between_stacks import copies_in
from gatehouse.review.documents import at, from_json, items, mapping

IsHeld = Callable[[str, str], bool]
"""Takes a kind, "Service" or "Secret", and a name. True if a route that uses it must stay as it is."""


def without_held_routes(change: Mapping[str, Any], is_held: IsHeld) -> str | None:
    """Takes a release's planned change, and returns the text of its first `values` entry with some routes put back.

    Returns None if no change is left.
    """
    before, after = (items(at(change, side, "values")) for side in ("before", "after"))
    if not after or not (values := mapping(from_json(after[0]))):
        return None
    old, new = mapping(at(from_json(before[0]) if before else None, "objects")), mapping(values.get("objects"))
    # A route whose move is reverted was a copy before.
    old = {**{k: v for k, v in copies_in(change["before"]).items() if k not in copies_in(change["after"])}, **old}
    objects = {}
    for key in sorted({*old, *new}):
        if key in old and old[key] == new.get(key):
            objects[key] = old[key]
        elif not any(is_held(*used) for used in _used_by(new.get(key) or old[key])):
            objects |= {key: new[key]} if key in new else {}
        elif key in old:
            objects[key] = old[key]
    if objects == old:
        return None
    # The markers for tokens are numbered anew at each synth, so a route that is put back gets its values written in.
    late = {marker: text for entry in before[1:] for marker, text in mapping(at(from_json(entry), "late")).items()}
    for key in (key for key in objects if objects[key] != new.get(key)):
        for marker, text in late.items():
            objects[key] = objects[key].replace(marker, text)
    return json.dumps({**values, "objects": objects}, ensure_ascii=False, separators=(",", ":"))


def _used_by(text: str) -> list[tuple[str, str]]:
    spec = at(from_json(text), "spec")
    paths = [path for rule in items(at(spec, "rules")) for path in items(at(rule, "http", "paths"))]
    services = [("Service", str(at(path, "backend", "service", "name"))) for path in paths]
    secrets = [("Secret", str(at(entry, "secretName"))) for entry in items(at(spec, "tls"))]
    return [*(services or [("Service", "")]), *secrets]
