"""The values of a routes release in which only the routes of the healthy apps have changed."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from constructs_lib.routing.behaviour import ANNOTATION, Behaviour, may_be_guarded, secrets_of
from constructs_lib.routing.foreign import NGINX, nginx_guards
from gatehouse.review.between_stacks import copies_in
from gatehouse.review.documents import at, from_json, items, mapping
from gatehouse.review.edge.route import Route, routes_in

CONTROLLER = "Controller"
_PART = re.compile(r"\b(?:route|headers)-[0-9a-f]+\b")  # the name of an object that an engine makes for a route

IsHeld = Callable[[str, str], bool]
"""Takes a kind and a name, and is true if a route that uses that must stay as it is.

The kind is "Service", "Secret" or CONTROLLER. A name from another namespace than the release's is namespace/name.
"""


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
    had, has = _routes(old), _routes(new)
    changed = {key: has.get(key) or had[key] for key in {*had, *has} if had.get(key) != has.get(key)}
    namespace = at(change, "after", "namespace")
    held = {key for key, route in changed.items() if any(is_held(*used) for used in route.uses(namespace))}
    tied = {route.host for key in held for route in (had.get(key), has.get(key)) if route and route.binds_its_host}
    held |= {key for key, route in changed.items() if route.host in tied}
    chosen = ((had if key in held else has).get(key) for key in {*had, *has})
    objects = dict(sorted(member for route in chosen if route for member in route.objects.items()))
    if objects == old:
        return None
    # The markers for tokens are numbered anew at each synth, so a route that is put back gets its values written in.
    late = {marker: text for entry in before[1:] for marker, text in mapping(at(from_json(entry), "late")).items()}
    for key in (key for key in objects if objects[key] != new.get(key)):
        for marker, text in late.items():
            objects[key] = objects[key].replace(marker, text)
    return json.dumps({**values, "objects": objects}, ensure_ascii=False, separators=(",", ":"))


@dataclass(frozen=True)
class _Route:
    """An Ingress and the objects beside it, which only work together."""

    key: str
    objects: dict[str, str]

    @cached_property
    def _ingress(self) -> Any:
        return from_json(self.objects[self.key])

    @property
    def _annotations(self) -> dict[str, Any]:
        return mapping(at(self._ingress, "metadata", "annotations"))

    @cached_property
    def _read(self) -> Route | None:
        return next(iter((routes_in("", "", self._ingress) or {}).values()), None)

    @property
    def host(self) -> str | None:
        return self._read.host if self._read else None

    @property
    def binds_its_host(self) -> bool:
        """True if the host's other routes must wait with it.

        They could serve its path without its guard, and ingress-nginx ranks a host's regular expressions together.
        """
        behaviour: Behaviour = self._read.behaviour if self._read else {"path": "/"}
        guarded = may_be_guarded(behaviour) or nginx_guards(self._annotations)
        return bool(guarded) or f"{NGINX}use-regex" in self._annotations

    def uses(self, namespace: str | None) -> Iterator[tuple[str, str]]:
        if (route := self._read) is None:
            yield "Service", ""  # it may lead to any
            return
        behaviour = route.behaviour
        if ANNOTATION in self._annotations or (behaviour.get("redirect") and not route.certificate):
            yield CONTROLLER, ""  # pods with older settings could not serve it, or may lack its certificate
        if not behaviour.keys() & {"external", "redirect_to"}:
            yield "Service", route.service.removeprefix("/")
        yield from (("Service", each["service"]) for each in behaviour.get("split", ()))
        if "forward_auth" in behaviour and (server := behaviour["forward_auth"].get("service")):
            yield "Service", server.removeprefix(f"{namespace}/")
        if route.certificate:
            yield "Secret", route.certificate
        for secret in secrets_of(behaviour).values():
            yield "Secret", f"{secret['namespace']}/{secret['name']}".removeprefix(f"{namespace}/")


def _routes(objects: Mapping[str, str]) -> dict[str, _Route]:
    """Groups a release's objects. One that belongs to no Ingress is a group of its own."""
    routes = {}
    for key, text in objects.items():
        if key.startswith("Ingress/") and not (key.endswith("-canary") and key.removesuffix("-canary") in objects):
            parts = [f"{key}-canary"]
            for name in _PART.findall(text):
                parts += [f"Service/{name}", f"ConfigMap/{name}", *(f"EndpointSlice/{name}-ipv{n}" for n in (4, 6))]
            routes[key] = _Route(key, {each: objects[each] for each in (key, *parts) if each in objects})
    grouped = {key for route in routes.values() for key in route.objects}
    return routes | {key: _Route(key, {key: text}) for key, text in objects.items() if key not in grouped}
