"""Reads what a user wrote in Traefik's own words: `values`, and annotations. Traefik ignores the case of a key."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from constructs_lib.checks.errors import Problems, nearest, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.ingress.engines import traefik_keys as keys
from constructs_lib.ingress.neighbours import Neighbour
from constructs_lib.routing import traefik
from constructs_lib.routing.foreign import NGINX, NGINX_GUARDS, may_guard, nginx_guard_keys
from constructs_lib.routing.paths import Path

_MATCHER = re.compile(r"""(?<![!\w])(Host|Path|PathPrefix)\(\s*[`"]([^`"]+)[`"]\s*\)""")


def member(value: object, *path: str) -> Any:
    for key in path:
        items = value.items() if isinstance(value, Mapping) else ()
        value = next((each for name, each in items if str(name).lower() == key.lower()), None)
    return value


def section(value: object, *path: str) -> Mapping[str, Any]:
    return found if isinstance(found := member(value, *path), Mapping) else {}


def _number(value: object) -> int:
    """0 for what is not a number."""
    return int(str(value)) if re.fullmatch(r"-?[0-9]{1,19}", str(value)) else 0


def priority_of(host: str, path: Path, raw: Mapping[str, str] | None) -> int:
    """The priority of a route, or of a raw Ingress with the annotations `raw`."""
    if raw is None:
        return traefik.priority(host, path)
    return _number(member(raw, f"{traefik.ROUTER}.priority")) or traefik.usual_priority(host, path)


def _names(value: object) -> list[str]:
    """Traefik takes a list, or one text with commas."""
    texts = value if isinstance(value, list | tuple) else str(value or "").split(",")
    return [text.strip() for text in map(str, texts) if text.strip()]


def names_in(annotations: Mapping[str, str]) -> list[str]:
    """The middlewares that an Ingress names."""
    return _names(member(annotations, traefik.MIDDLEWARES))


def _fix(word: str, known: Iterable[str], otherwise: str) -> str:
    return f"did you mean {meant}?" if (meant := nearest(word, known)) else otherwise


class RawValues:
    def __init__(self, values: Mapping[str, Any], own_middlewares: Mapping[str, Any]) -> None:
        self._static, self._dynamic = section(values, "static"), section(values, "dynamic")
        self._middlewares = {**own_middlewares, **section(self._dynamic, "http", "middlewares")}

    def check(self, problems: Problems, unknown_key: Callable[[str], None]) -> None:
        """`unknown_key` takes the message for a key that another version of Traefik might know."""
        for message in self._unknown_keys():
            unknown_key(message)
        if section(self._static, "providers", "file").keys() & {"directory", "filename"}:
            problems.add("values['static'] moves the file provider, which serves the routes; use values['dynamic']")
        if member(self._static, "providers", "kubernetesIngress", "endpoint") is not None:
            problems.add(
                "values['static'] sets kubernetesIngress.endpoint, by which Traefik learns of its class; remove it"
            )
        for name, entry_point in section(self._static, "entryPoints").items():
            used = _names(member(entry_point, "http", "middlewares"))
            self._check_names(problems, f"the entry point {name} in values", used, in_file=False)
        for kind in ("routers", "middlewares", "services", "serversTransports"):
            for name in section(self._dynamic, "http", kind):
                if name.startswith(traefik.OURS):
                    problems.add(f"values has {name} among its {kind}; that start is Gatehouse's own, so rename it")
        for name, body in section(self._dynamic, "http", "middlewares").items():
            used = _names(member(body, "chain", "middlewares"))
            self._check_names(problems, f"the middleware {name} in values", used, in_file=True)
        services = section(self._dynamic, "http", "services")
        for name, router in section(self._dynamic, "http", "routers").items():
            place, service = f"the router {name} in values", str(member(router, "service") or "").removesuffix("@file")
            self._check_names(problems, place, _names(member(router, "middlewares")), in_file=True)
            if service and "@" not in service and service not in services and not is_token(service):
                fix = _fix(service, services, "define it in values['dynamic']['http']['services']")
                problems.add(f"{place} leads to the service {shown(service)}, which does not exist; {fix}")

    def _unknown_keys(self) -> Iterator[str]:
        def among(place: str, given: object, known: str) -> Iterator[str]:
            for key in given if isinstance(given, Mapping) and known else ():
                if key.lower() not in known.lower().split():
                    fix = _fix(key, known.split(), f"it takes {', '.join(known.split())}")
                    yield f"{place} has the key {shown(key)}, for which Traefik refuses the whole file; {fix}"

        yield from among("values['dynamic']", self._dynamic, " ".join(keys.SECTIONS))
        for name, known in keys.SECTIONS.items():
            yield from among(f"values['dynamic'][{name!r}]", member(self._dynamic, name), known)
        for name, router in section(self._dynamic, "http", "routers").items():
            yield from among(f"the router {name} in values", router, keys.ROUTER)
        for name, body in section(self._dynamic, "http", "middlewares").items():
            yield from among(f"the middleware {name} in values", body, " ".join(keys.MIDDLEWARES))
            for kind, known in keys.MIDDLEWARES.items():
                yield from among(f"the middleware {name} in values", member(body, kind), known)

    def _check_names(self, problems: Problems, place: str, used: Iterable[str], *, in_file: bool) -> None:
        defined = [name for name in self._middlewares if not name.startswith(traefik.OURS)]
        providers = {"internal", *map(str.lower, section(self._static, "providers"))}
        for text in (text for text in used if not is_token(text)):
            name, _, provider = text.partition("@")
            if provider == "file" or (in_file and not provider):
                if name not in self._middlewares:
                    fix = _fix(name, defined, "define it in values['dynamic']['http']['middlewares']")
                    problems.add(f"{place} names the middleware {shown(text)}, which does not exist; {fix}")
            elif provider not in providers:
                lack = f"Traefik does not run the provider {provider}" if provider else "does not say where it is"
                problems.add(
                    f"{place} names the middleware {shown(text)}, but {lack}; "
                    f"define it in values['dynamic']['http']['middlewares'], and write {name}@file"
                )

    def check_annotations(self, annotations: Mapping[str, str], problems: Problems, ignored: list[str]) -> None:
        guards = nginx_guard_keys(annotations)
        for key in annotations:
            name = key.removeprefix(traefik.PREFIX).lower()
            if key in guards:
                problems.add(
                    f"Traefik does not read the annotation {key}, and would let anyone in; "
                    f"publish the route with {NGINX_GUARDS[key.removeprefix(NGINX)]}="
                )
            elif key.startswith(NGINX):
                ignored.append(f"Traefik does not read the annotation {key}; use the argument of publish that says it")
            elif key.startswith(f"{traefik.PREFIX}service."):
                ignored.append(f"Traefik reads the annotation {key} only on a Service; move it there")
            elif key.startswith(traefik.PREFIX) and name not in keys.ANNOTATIONS.split():
                if not name.startswith("router.tls.domains."):
                    fix = _fix(name, keys.ANNOTATIONS.split(), "remove it")
                    is_serious = name.startswith("router") or may_guard(name)  # Traefik skips any other
                    (problems.add if is_serious else ignored.append)(f"Traefik has no annotation {key}; {fix}")
            elif not key.startswith(traefik.PREFIX) and key.partition("/")[2].lower() in keys.ANNOTATIONS.split():
                problems.add(f"Traefik does not read the annotation {key}; start it with {traefik.PREFIX}")
        self._check_names(problems, "its annotation", names_in(annotations), in_file=False)

    def guards_of(self, names: Iterable[str]) -> set[str]:
        """Which of "allow" and "auth" those middlewares are. One from another provider cannot be seen."""
        guards, waiting, seen = set(), list(names), set()
        while waiting:
            if (name := waiting.pop().removesuffix("@file")) not in seen and not name.startswith(traefik.OURS):
                seen.add(name)
                body = self._middlewares.get(name)
                guards |= {guard for kind, guard in keys.GUARDS.items() if member(body, kind) is not None}
                waiting += _names(member(body, "chain", "middlewares"))
        return guards

    def routes(self) -> Iterator[Neighbour]:
        """Each host and path that a router's rule names."""
        for name, router in section(self._dynamic, "http", "routers").items():
            if (listed := _names(member(router, "entryPoints"))) and not {traefik.HTTP, traefik.HTTPS} & set(listed):
                continue
            rule = str(member(router, "rule"))
            found, priority = _MATCHER.findall(rule), _number(member(router, "priority")) or len(rule)
            paths = [
                Path(text, "exact") if kind == "Path" else Path(text.rstrip("/") or "/")
                for kind, text in found
                if kind != "Host"
            ]
            guards = frozenset(self.guards_of(_names(member(router, "middlewares"))))
            for host in [text.lower() for kind, text in found if kind == "Host"] if "Host" in rule else [""]:
                for path in paths or [Path("/")]:
                    yield Neighbour(
                        place=f"the router {name} in values", host=host, path=path, guards=guards, priority=priority
                    )
