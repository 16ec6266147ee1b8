"""Reduces a live object to the fields of its manifest, so that the two can be compared."""

import json
import re
from collections.abc import Iterator
from typing import Any

from constructs_lib.kube.quantity import amount
from constructs_lib.routing.traefik import NEXT_CONTROLLER
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.model import Body
from gatehouse.review.secrets import from_base64

_NOT_DRIFT = ("kubectl.kubernetes.io/last-applied-configuration", "kubectl.kubernetes.io/restartedAt")
_QUANTITIES = {"requests", "limits", "sizeLimit", "capacity", "hard"}
_ZERO_IS_UNSET = re.compile(
    r"host(Network|PID|IPC|Port)|readOnly|stdin(Once)?|tty|paused|(node|target)Port|publishNotReadyAddresses|nullable"
    r"|(initialDelay|minReady|timeout|period)Seconds|(success|failure)Threshold|uniqueItems|deprecated"
    r"|preserveUnknownFields|exclusiveM\w+|x-kubernetes-[-\w]+"
)
_USERS_TEXT = {
    "data",
    "binaryData",
    "annotations",
    "labels",
    "value",
}  # where an empty string is a value like any other


def comparable(manifest: Body) -> Body:
    """Removes what the API server ignores: the status, and each field that is null, which means that it is unset."""
    if controller := next_controller(manifest):
        manifest = {**manifest, "spec": {**manifest["spec"], "controller": controller}}
    return decoded(_without_nulls({key: value for key, value in manifest.items() if key != "status"}))


def next_controller(manifest: Body) -> Any:
    """The `controller` of the IngressClass that a hook of its release puts in place of this one, if any."""
    return manifest["kind"] == "IngressClass" and at(manifest, "metadata", "annotations", NEXT_CONTROLLER)


def as_declared(manifest: Body) -> Body:
    """Undoes what the chart does to an IngressClass in the revision that replaces it."""
    if not (controller := next_controller(manifest)):
        return manifest
    metadata = {key: value for key, value in manifest["metadata"].items() if key != "annotations"}
    if others := {key: text for key, text in manifest["metadata"]["annotations"].items() if key != NEXT_CONTROLLER}:
        metadata["annotations"] = others
    return {**manifest, "metadata": metadata, "spec": {**manifest["spec"], "controller": controller}}


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(member) for key, member in value.items() if member is not None}
    return [_without_nulls(member) for member in value] if isinstance(value, list) else value


def decoded(body: Body) -> Body:
    """Gives a Secret its values as text, wherever its manifest has them."""
    if body["kind"] != "Secret":
        return body
    values = {key: from_base64(text or "") or text or "" for key, text in mapping(body.get("data")).items()}
    rest = {field: value for field, value in body.items() if field != "stringData"}
    return {**rest, "data": {**values, **mapping(body.get("stringData"))}}


def deletes_itself(manifest: Body) -> bool:
    return manifest["kind"] == "Job" and at(manifest, "spec", "ttlSecondsAfterFinished") is not None


def projected(live: Any, wanted: Any, by_hand: list[Any], path: tuple[str, ...] = ()) -> Any:
    """Returns `live` with only the fields that `wanted` or kubectl set, so without defaults and controllers' fields.

    `by_hand` has the managed fields of kubectl at this place.
    """
    if isinstance(live, list):
        return list(_projected_items(live, items(wanted), by_hand, path))
    if not isinstance(live, dict):
        same_amount = _QUANTITIES & {*path[-2:]} and amount(live) is not None and amount(live) == amount(str(wanted))
        same_float = {type(live), type(wanted)} <= {int, float} and float(live) == float(wanted)  # Go rounds large ones
        return wanted if same_amount or same_float else live
    released = mapping(wanted)
    result = {key: value for key, value in released.items() if key not in live and _is_dropped(key, value)}
    for key, value in live.items():
        inner = [fields[f"f:{key}"] for fields in by_hand if f"f:{key}" in mapping(fields)]
        if key in released and not inner and _is_filled_in(released[key], (*path, key)):
            result[key] = released[key]
        elif key in released:
            result[key] = projected(value, released[key], inner, (*path, key))
        elif inner and key not in _NOT_DRIFT and (*path, key) != ("status",):
            added = projected(value, None, inner, (*path, key)) if any(inner) else value
            result |= {} if added == {} else {key: added}
    return result


def _is_dropped(key: str, value: Any) -> bool:
    """True if the API server drops this field, because its value means the same as leaving it out."""
    return key == "namespace" or (not value and (not isinstance(value, int) or bool(_ZERO_IS_UNSET.fullmatch(key))))


def _is_filled_in(value: Any, path: tuple[str, ...]) -> bool:
    """True for an empty value in whose place the API server or a controller may put another, such as a default."""
    return not value and value is not False and not _USERS_TEXT & {*path} and _is_dropped(path[-1], value)


def _projected_items(live: list[Any], wanted: list[Any], by_hand: list[Any], path: tuple[str, ...]) -> Iterator[Any]:
    named = {item["name"]: item for item in wanted if isinstance(at(item, "name"), str)}
    for index, item in enumerate(live):
        match = named.get(at(item, "name")) if len(named) == len(wanted) else next(iter(wanted[index:]), None)
        inner = [
            own
            for fields in by_hand
            for key, own in mapping(fields).items()
            if key.startswith("k:") and json.loads(key[2:]).items() <= mapping(item).items()
        ]
        if match is None:
            yield None if wanted[index : index + 1] == [None] and not item else item  # a null item comes back empty
        else:
            yield projected(item, match, inner, path)


def ordered_like(wanted: Any, live: Any) -> Any:
    """Returns named list items in the order of `wanted`, with any others after them."""
    names = [at(item, "name") for item in items(wanted)]
    return sorted(
        items(live), key=lambda item: names.index(item.get("name")) if item.get("name") in names else len(names)
    )
