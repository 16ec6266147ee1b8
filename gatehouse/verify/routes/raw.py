"""Finds the live Ingresses that `publish` did not make and that leave something open. Synth cannot see a chart's."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from constructs_lib.contract import ROUTE_LABELS, TRAEFIK, TRAEFIK_PROBE, TRAEFIK_ROUTER, DeclaredIngress, DeclaredRoute
from constructs_lib.ingress.engines.traefik_values import RawValues, names_in, priority_of
from constructs_lib.ingress.neighbours import Neighbour, openings
from constructs_lib.routing.behaviour import UNGUARDED, access_guards
from constructs_lib.routing.foreign import NGINX, NGINX_GUARDS, nginx_guard_keys, nginx_guards
from constructs_lib.routing.paths import Path
from constructs_lib.routing.traefik import DYNAMIC_FILE
from gatehouse.review.documents import at, from_json, items, mapping
from gatehouse.review.judge import printable
from gatehouse.verify.live import LiveCluster, Object
from gatehouse.verify.objects import is_served_by, is_solver, name_of
from gatehouse.verify.problem import Problem, ProblemKind
from gatehouse.verify.routes.matching import behaviour_of, path_of

Guards = Callable[[Mapping[str, str]], set[str]]


def raw_ingresses(controller: DeclaredIngress, engine: str, live: LiveCluster) -> list[Object]:
    """Leaves out the probe, which no client reaches, and canaries, which get their paths and guards from another."""
    served = (each for each in live.every("ingress") if is_served_by(each, controller) and not is_solver(each))
    if engine == TRAEFIK:
        ports = f"{TRAEFIK_ROUTER}.entrypoints"
        served = (each for each in served if at(each, "metadata", "annotations", ports) != TRAEFIK_PROBE)
    else:
        served = (each for each in served if at(each, "metadata", "annotations", f"{NGINX}canary") != "true")
    return [each for each in served if not ROUTE_LABELS.items() <= mapping(each["metadata"].get("labels")).items()]


def routes_of(ingress: Object) -> Iterator[DeclaredRoute]:
    """Describes each host and path of a raw Ingress as `publish` would. The host is empty for a rule that has none."""
    namespace, spec = ingress["metadata"]["namespace"], ingress["spec"]
    for rule in ({"host": "", **rule} for rule in items(spec.get("rules"))):
        secrets = [tls.get("secretName") for tls in items(spec.get("tls")) if rule["host"] in items(tls.get("hosts"))]
        for entry in items(at(rule, "http", "paths")):
            path = Path.of_raw(entry.get("path") or "/", entry.get("pathType"))
            yield {
                "namespace": namespace,
                "ingress": ingress["metadata"]["name"],
                "host": rule["host"],
                "path": path.text,
                "service": str(at(entry, "backend", "service", "name")),
                "tls": {"namespace": namespace, "secret": secrets[0]} if secrets else None,
                "redirect": False,
                "content": None,
                "behaviour": path.keys,
                "call": f"the Ingress {name_of(ingress)}",
            }


def open_ingresses(controller: DeclaredIngress, engine: str, live: LiveCluster) -> Iterator[Problem]:
    """The subject of each problem is the Ingress that lets clients in."""
    raw = [(each, mapping(each["metadata"].get("annotations"))) for each in raw_ingresses(controller, engine, live)]
    name = f"{controller['namespace']}/{controller['name']}"
    for ingress, annotations in raw if engine == TRAEFIK else ():
        if keys := nginx_guard_keys(annotations):
            title = f"The Ingress {name_of(ingress)} asks for guards that {name} ignores, as it runs Traefik"
            arguments = " and ".join(
                f"{guard}=" for guard in sorted({NGINX_GUARDS[key.removeprefix(NGINX)] for key in keys})
            )
            advice = f"Remove that Ingress, and publish its routes with {arguments}."
            yield Problem(ProblemKind.OPEN_INGRESS, live.stack.id, name_of(ingress), title, keys, advice)
    if not (routes := [(route, annotations) for ingress, annotations in raw for route in routes_of(ingress)]):
        return
    guards_in = _traefik_guards(controller, live) if engine == TRAEFIK else nginx_guards
    owners = [(_neighbour(route, notes, guards_in, published=False), route) for route, notes in routes]
    for route in controller["routes"]:
        owners.append(
            (_neighbour(route, mapping(at(route, "content", "annotations")), guards_in, published=True), route)
        )
    if engine == TRAEFIK:
        written = [notes for _, notes in routes] + [None] * len(controller["routes"])
        owners = [
            (replace(each, priority=priority_of(each.host, each.path, notes)), route)
            for (each, route), notes in zip(owners, written, strict=True)
        ]
    subjects = {each.place: f"{route['namespace']}/{route['ingress']}" for each, route in owners}
    found: dict[str, list[str]] = {}
    for message in openings([each for each, _ in owners]):
        place = next(place for place in subjects if message.startswith(f"{place}: "))
        text = message.removeprefix(f"{place}: ").replace(" would be served ", " is served ", 1)
        found.setdefault(subjects[place], []).append(printable(text))
    for subject, details in found.items():
        title = f"The Ingress {subject} opens a path that {name} would otherwise guard"
        yield Problem(ProblemKind.OPEN_INGRESS, live.stack.id, subject, title, details)


def _neighbour(
    route: DeclaredRoute, annotations: Mapping[str, str], guards_in: Guards, *, published: bool
) -> Neighbour:
    behaviour = behaviour_of(route)
    return Neighbour(
        place=route.get("call") or f"the Ingress {route['namespace']}/{route['ingress']}",
        host=route["host"],
        path=path_of(route),
        guards=frozenset(access_guards(behaviour) | guards_in(annotations)),
        service=f"{route['namespace']}/{route['service']}",
        published=published,
        unguarded=annotations.get(UNGUARDED) == "true" or bool(behaviour.keys() & {"unguarded", "redirect_to"}),
    )


def _traefik_guards(controller: DeclaredIngress, live: LiveCluster) -> Guards:
    """An Ingress names its middlewares, and the controller's own file says which of them are guards."""
    text = at(live.find("configmap", controller["namespace"], controller["name"]), "data", DYNAMIC_FILE) or ""
    values = RawValues({"dynamic": from_json(re.sub(r"\{\{ .*? \}\}", "", text))}, {})
    return lambda annotations: values.guards_of(names_in(annotations))
