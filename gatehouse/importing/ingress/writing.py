"""Writes a controller and its routes, and names each value that several calls share."""

import dataclasses
import inspect
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

import constructs_lib
from constructs_lib.ingress.targets import Passthrough
from constructs_lib.kube.refs import ServicePort
from constructs_lib.synth.service_ref import ServiceRef
from gatehouse.importing.ingress import paths
from gatehouse.importing.ingress.certificates import Issued
from gatehouse.importing.ingress.controller import Controller
from gatehouse.importing.ingress.notes import Notes
from gatehouse.importing.ingress.route import Redirect, Route
from gatehouse.importing.program import STACK, Program
from gatehouse.importing.python import Assign, Call, Comment, Name, Statement, flat, library

_ORDER = (
    "host to path exact permanent keep_path tls redirect allow auth client_ca rate_limit unguarded strip_prefix "
    "rewrite cors request_headers response_headers max_body_size timeout sticky protocol backend_ca backend_name "
    "annotations undecided"
).split()
_HINTS = {"allow": "allowed", "auth": "login", "tls": "issuer", "annotations": "route_annotations"}
_BY_NAME = ("request_headers", "response_headers", "annotations")


@cache
def _parameters(name: str) -> list[inspect.Parameter]:
    return list(inspect.signature(getattr(constructs_lib, name)).parameters.values())


def expression(value: Any) -> Any:
    """A value of the library as the call that makes it, without the arguments that have their default."""
    if isinstance(value, re.Pattern):
        return Name("re.compile", "re")(value.pattern, *[Name("re.IGNORECASE", "re")] * bool(value.flags & re.I))
    if isinstance(value, ServicePort) and (value.protocol, value.name) == ("TCP", None):
        return value.port
    if isinstance(value, list | tuple):
        return [tuple(map(expression, each)) if isinstance(each, tuple) else expression(each) for each in value]
    if not dataclasses.is_dataclass(value) or isinstance(value, Name | Call):
        return value
    positional, keywords = list[Any](), {}
    for index, parameter in enumerate(_parameters(type(value).__name__)):
        if (given := getattr(value, parameter.name)) != parameter.default:
            is_plain = parameter.default is parameter.empty or parameter.name in ("path", "protocol")
            if is_plain and index == len(positional) and parameter.kind is not parameter.KEYWORD_ONLY:
                positional.append(expression(given))
            else:
                keywords[parameter.name] = expression(given)
    return library(type(value).__name__)(*positional, **keywords)


class Writer:
    def __init__(self, controller: Controller, routes: Sequence[Route], program: Program) -> None:
        self._controller, self._routes, self._program = controller, routes, program
        self._edge = program.name(controller.name)
        self._shared: list[Statement] = []
        self._names: dict[object, Name] = {}
        published = [each for each in routes if not each.is_redirect]
        self._defaults = controller.allow | (_take_defaults(published) if published else controller.defaults())
        for route in (each for each in published if "unguarded" not in each.arguments):  # those get no default guard
            if route.arguments.get("allow") == controller.allow.get("allow", ()):
                del route.arguments["allow"]
        self._uses = Counter(key for route in routes for _, key in self._sharable(route))

    def write(self, ingresses: Sequence[Notes]) -> None:
        calls: dict[Notes, list[Statement]] = {notes: [] for notes in ingresses}
        for route in sorted(
            self._routes, key=lambda each: (each.notes.subject, each.host, each.path.text, each.path.match)
        ):
            calls[route.notes].append(self._call(route))
        ports = [self._edge.dot("expose")(expression(service), port=port) for service, port in self._controller.ports]
        self._program.add(*self._controller.config.comments, self._constructor(is_used=bool(self._routes or ports)))
        self._program.add(*self._shared)
        for notes in sorted(ingresses, key=lambda each: each.subject):
            self._program.add(Comment(notes.subject), *notes.comments, *calls[notes])
        self._program.add(*ports)

    def _constructor(self, *, is_used: bool) -> Statement:
        controller = self._controller
        arguments = {name: expression(value) for name, value in controller.arguments.items()}
        if self._defaults:
            arguments["route_defaults"] = library("RouteDefaults")(
                **{k: expression(v) for k, v in self._defaults.items()}
            )
        if controller.config.undecided:
            arguments["undecided"] = ", ".join(controller.config.undecided)
        call = library("IngressController")(STACK, controller.name, namespace=controller.namespace, **arguments)
        return Assign(self._edge, call) if is_used else call

    def _sharable(self, route: Route) -> list[tuple[str, str]]:
        """The arguments that may get a name, each with a key that is the same for equal values."""
        values = {"service": route.target, **route.arguments}
        return [
            (name, repr(value))
            for name, value in values.items()
            if not isinstance(value, str | int | Redirect | Passthrough)
        ]

    def _call(self, route: Route) -> Call:
        given = {"service": route.target, "host": route.host, **paths.arguments(route.path), **route.arguments}
        keys = dict(self._sharable(route))
        written = {
            name: self._value(route, name, value, keys.get(name))
            for name, value in given.items()
            if not isinstance(value, Redirect)
        }
        if isinstance(route.target, Redirect):
            written |= {"to": route.target.to} | {
                name: False for name in ("permanent", "keep_path") if not getattr(route.target, name)
            }
            return self._edge.dot("redirect")(written.pop("host"), **{k: written[k] for k in _ORDER if k in written})
        if undecided := route.notes.undecided | route.undecided:
            written["undecided"] = ", ".join(undecided)
        return self._edge.dot("publish")(written["service"], **{k: written[k] for k in _ORDER if k in written})

    def _value(self, route: Route, argument: str, value: Any, key: str | None) -> Any:
        if key in self._names:
            return self._names[key]
        hints = [_HINTS.get(argument, argument)]
        hints.append(f"{route.ingress.name} {hints[0]}")
        if isinstance(value, Issued) and value.needs_certificate:
            written, hints = _certificate(value), [value.secret, f"{value.namespace} {value.secret}"]
        else:
            if isinstance(value, Issued):
                hints, value = (
                    [value.secret, f"{value.namespace} {value.secret}"],
                    dataclasses.replace(value.issuer, secret_name=value.secret),
                )
            written = expression(value)
            if key is None or self._uses[key] < 2 or len(flat(written)) in range(1, 16):
                return written
        if isinstance(value, ServiceRef):
            hints = [value.name, f"{value.namespace} {value.name}"]
        self._names[key] = name = self._program.name(*hints)
        self._shared.append(Assign(name, written))
        return name


def _certificate(issued: Issued) -> Call:
    """It cannot become ready while the old Ingress's Certificate has the Secret, so a deploy must not wait for it."""
    more = {"spec": issued.spec} if issued.spec else {}
    return library("Certificate")(
        STACK,
        f"{issued.secret[:180]}.{issued.namespace}",
        namespace=issued.namespace,
        hosts=issued.hosts,
        issuer=expression(issued.issuer),
        secret_name=issued.secret,
        **more,
        wait=False,
    )


def _take_defaults(routes: Sequence[Route]) -> dict[str, Any]:
    """Moves what every route has into the controller's defaults. A route cannot turn a default off."""
    defaults: dict[str, Any] = {}
    routes = [each for each in routes if not isinstance(each.arguments.get("tls"), Passthrough)]  # they take none
    for name in ("max_body_size", "timeout") if routes[1:] else ():
        takers = [e for e in routes if name == "timeout" or not e.arguments.get("protocol", "").startswith("grpc")]
        values = Counter(each.arguments.get(name) for each in takers)
        if values and None not in values and (most := values.most_common(1)[0])[1] > 1:
            defaults[name] = most[0]
            for route in (each for each in takers if each.arguments[name] == most[0]):
                del route.arguments[name]
    for name in _BY_NAME if routes[1:] else ():
        first, *others = (each.arguments.get(name, {}) for each in routes)
        if common := {
            key: value for key, value in first.items() if all((key, value) in each.items() for each in others)
        }:
            defaults[name] = common
            for route in routes:
                rest = {key: value for key, value in route.arguments.pop(name).items() if key not in common}
                route.arguments |= {name: rest} if rest else {}
    return defaults
