"""Compares what a release declares with what Helm last deployed, and so finds a change that was never deployed."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from constructs_lib.contract import ROUTE_LABELS
from constructs_lib.ingress.gateway.waiter.acceptance import ROUTE_KINDS
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.model import Body
from gatehouse.review.objects import HOOK, Item, item_of
from gatehouse.verify.charts import chart_differences
from gatehouse.verify.declared import DeclaredResource
from gatehouse.verify.live import LiveCluster
from gatehouse.verify.problem import in_review_words
from gatehouse.verify.projection import as_declared, comparable, decoded, deletes_itself, next_controller, projected
from gatehouse.verify.releases import Revision, is_test
from gatehouse.verify.wildcards import filled, has_wildcard, matches

_OVERRIDES = ("set", "set_list", "set_sensitive", "set_wo")
_ROUTES = ("Ingress", *ROUTE_KINDS)
_UNREAD = "unread values"


def undeployed(release: DeclaredResource, deployed: Revision) -> list[str]:
    """Returns a line for each thing that a deploy would change."""
    if not release.bundled:
        return [*chart_differences(release, deployed), *_of_values(release, deployed)]
    bodies = [*map(as_declared, deployed.objects), *(body for body in deployed.hooks if not next_controller(body))]
    found = [item_of(body, release.namespace, release.subject, by_helm=True) for body in bodies]
    declared = _filled([item for item in release.items[1:] if not is_test(item.body)], found)
    copies = {(kind, *each.split("/")) for each in release.stack.declared.get("copies", ()) for kind in _ROUTES}
    if any(item.key in copies for item in found):  # a copy may bring a Service or a ConfigMap of its own
        brought = (item for item in found if item.kind not in _ROUTES and _belongs_to_a_route(item))
        copies |= {item.key for item in brought} - {item.key for item in declared}
    found = [item for item in found if item.key not in copies]  # they are compared as the controller's routes
    if release.items[0].body.get(_UNREAD):  # values that only Terraform can read may add objects
        keys = {item.key for item in declared}
        found = [item for item in found if item.key in keys]
    return in_review_words(found, declared)


def undeployed_objects(release: DeclaredResource, live: LiveCluster) -> list[str]:
    """The same from the live objects, for a role that may not read Helm's records. It cannot see what was removed."""
    found, declared = [], []
    for wanted in map(comparable, known_objects(release)):
        if wanted["kind"] == "Secret" or deletes_itself(wanted):
            continue
        if body := live.object(release.namespace, wanted):
            seen = projected(decoded(body), wanted, [])
            found.append(item_of(seen, release.namespace, release.subject))
            wanted = filled(wanted, seen)
        declared.append(item_of(wanted, release.namespace, release.subject))
    return in_review_words(found, declared)


def known_objects(release: DeclaredResource) -> list[Body]:
    """The declared objects that can be looked up: those that are not hooks, and whose names are known."""
    lasting = (body for body in release.manifests if not at(body, "metadata", "annotations", HOOK))
    return [body for body in lasting if not any(map(has_wildcard, body["metadata"].values()))]


def _belongs_to_a_route(item: Item) -> bool:
    return ROUTE_LABELS.items() <= mapping(at(item.body, "metadata", "labels")).items()


def _of_values(release: DeclaredResource, deployed: Revision) -> list[str]:
    """Values that are set apart from `values` are left out on both sides, as they may be secret or change type."""
    body = {key: value for key, value in release.body.items() if key not in _OVERRIDES}
    found = release.items_with({**body, "values": [json.dumps(deployed.record.get("config") or {})]})
    declared = release.items_with(body)
    overrides = [release.raw[field] for field in _OVERRIDES if release.raw.get(field)]
    old, new = (mapping(side[0].body["values"]) for side in (found, declared))
    if declared[0].body[_UNREAD] or not all(isinstance(settings, list) for settings in overrides):
        return []  # any value may have been overridden
    for setting in (setting for settings in overrides for setting in items(settings)):
        path = re.split(r"(?<!\\)\.", str(at(setting, "name")).partition("[")[0])
        for values in (old, new):
            _remove(values, [key.replace("\\.", ".") for key in path])
    for side, values in ((found, _without_dropped_text(old, new)), (declared, new)):
        side[0].body["values"] = values
    return in_review_words(found, _filled(declared, found))


def _without_dropped_text(old: Any, new: Any) -> Any:
    """Hides each text that the code no longer sets, because it may have been set as a sensitive value."""
    if isinstance(old, dict) and not any(map(has_wildcard, (new, *mapping(new)))):
        return {key: _without_dropped_text(value, mapping(new).get(key)) for key, value in old.items()}
    return "(a value)" if new is None and old and isinstance(old, str | list) else old


def _remove(values: Body, path: Sequence[str]) -> None:
    if len(path) > 1:
        _remove(mapping(values.get(path[0])), path[1:])
    if len(path) == 1 or values.get(path[0]) == {}:
        values.pop(path[0], None)


def _filled(declared: Sequence[Item], found: Sequence[Item]) -> list[Item]:
    by_key = {item.key: item for item in found}
    return [_filled_item(item, by_key) for item in declared]


def _filled_item(declared: Item, found: Mapping[tuple[str, str, str], Item]) -> Item:
    twin = found.get(declared.key)
    if any(map(has_wildcard, declared.key)):
        twin = next((item for key, item in found.items() if all(map(matches, declared.key, key))), None)
    if twin is None:
        return declared
    return replace(declared, namespace=twin.namespace, name=twin.name, body=filled(declared.body, twin.body))
