"""Checks a controller's routes together with the Ingresses and routers that the app writes out itself."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from constructs_lib.checks.errors import Problems
from constructs_lib.checks.tokens import is_token
from constructs_lib.ingress.engines.engine import Engine
from constructs_lib.ingress.neighbours import Neighbour, openings
from constructs_lib.ingress.records import unasked_records
from constructs_lib.ingress.route import Route
from constructs_lib.routing.behaviour import UNGUARDED, access_guards
from constructs_lib.routing.paths import Path
from constructs_lib.synth.cdk import Annotations
from constructs_lib.synth.component import Component
from constructs_lib.synth.raw_ingresses import RawIngress, raw_ingresses


def check_beside_raw(controller: Component, engine: Engine, routes: Sequence[Route]) -> None:
    coordinator = controller._site.coordinator
    neighbours = [*(_published(route, engine) for route in routes), *engine.raw_routes()]
    for raw in raw_ingresses(controller._site):
        annotations = {str(key): str(text) for key, text in _dict(raw.body["metadata"].get("annotations")).items()}
        name = _dict(raw.body.get("spec")).get("ingressClassName") or annotations.get("kubernetes.io/ingress.class")
        if name == engine.settings.class_name or (name is None and engine.settings.default_class):
            problems, ignored = Problems(raw.place), list[str]()
            engine.check_annotations(annotations, problems, ignored)
            for problem in problems.found:
                coordinator.report(raw.owner, problem)
            paths = list(_paths_of(raw, annotations, engine))
            for message in (*ignored, *unasked_records(controller, (each.host for each in paths), annotations)):
                Annotations.of(raw.owner).add_warning(f"{raw.place}: {message}")
            neighbours += paths
    written = [each for each in neighbours if not each.published]
    for message in (*openings(neighbours), *engine.check_raw_paths(written)):
        coordinator.report(controller, message)


def _published(route: Route, engine: Engine) -> Neighbour:
    return Neighbour(
        place=str(route.call),
        host=route.host,
        path=route.path,
        guards=frozenset(access_guards(route.behaviour) | engine.guards_in(route.annotations)),
        service=route.target,
        priority=engine.priority(route.host, route.path),
        published=True,
        unguarded=bool(route.behaviour.keys() & {"unguarded", "redirect_to"}),  # a redirect gives nothing away
    )


def _paths_of(raw: RawIngress, annotations: Mapping[str, str], engine: Engine) -> Iterator[Neighbour]:
    for rule in _dicts(_dict(raw.body.get("spec")).get("rules")):
        for each in _dicts(_dict(rule.get("http")).get("paths")):
            host, text = str(rule.get("host") or "").lower(), str(each.get("path") or "/")
            if is_token(host + text):
                continue
            path = Path.of_raw(text, each.get("pathType"))
            service = f"{raw.namespace}/{_dict(_dict(each.get('backend')).get('service')).get('name')}"
            yield Neighbour(
                place=f"{raw.place} of {raw.owner.node.path}",
                host=host,
                path=path,
                guards=frozenset(engine.guards_in(annotations)),
                service=service,
                priority=engine.priority(host, path, annotations),
                unguarded=annotations.get(UNGUARDED) == "true",
            )


def _dict(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _dicts(value: object) -> list[Mapping[str, Any]]:
    return [_dict(each) for each in value] if isinstance(value, list | tuple) else []
