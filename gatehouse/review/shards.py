"""Joins a large zone that is spread over several ConfigMaps, so that the readers see one zone file."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from constructs_lib.contract import SHARD_FOLDER, SHARD_LABEL
from gatehouse.review.documents import at, mapping
from gatehouse.review.model import LEFT_OVER
from gatehouse.review.objects import Item

_INCLUDE = re.compile(rf"^\$INCLUDE {SHARD_FOLDER}/(\S+)\n", re.MULTILINE)


def joined(objects: list[Item]) -> list[Item]:
    parts: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)  # by server
    rest = []
    for item in objects:
        server = at(item.body, "metadata", "labels", SHARD_LABEL)
        if item.kind == "ConfigMap" and isinstance(server, str) and isinstance(item.body.get("data"), dict):
            known, data = parts[item.namespace, server], mapping(item.body["data"])
            # After a failed deploy, the pods still serve the ConfigMap that was left over.
            known.update(data if item.address.endswith(LEFT_OVER) else {**data, **known})
        else:
            rest.append(item)
    return [
        replace(item, body=_filled(item.body, parts[key])) if (key := (item.namespace, item.name)) in parts else item
        for item in rest
    ]


def _filled(value: Any, parts: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(member, parts) for key, member in value.items()}
    if isinstance(value, list):
        return [_filled(member, parts) for member in value]
    return _INCLUDE.sub(lambda line: str(parts.get(line[1], "")), value) if isinstance(value, str) else value
