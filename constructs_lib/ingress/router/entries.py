"""Reads the routes of a controller from its Ingresses."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from types import NoneType, UnionType
from typing import Any, Literal, NotRequired, get_args, get_origin, get_type_hints, is_typeddict

from constructs_lib.ingress.router.cluster import Object, Snapshot
from constructs_lib.routing import traefik
from constructs_lib.routing.behaviour import Behaviour, access_guards, behaviour_in
from constructs_lib.routing.paths import Path, regex_mistake


@dataclass(frozen=True, kw_only=True)
class Entry:
    namespace: str
    ingress: str
    host: str
    service: str
    port: int | str
    behaviour: Behaviour
    native: bool
    """True for a plain route, which Traefik reads from the Ingress itself."""
    foreign: bool = False
    """True for a plain route with annotations that someone else has added, which only Traefik reads."""
    broken: str | None = None
    created: str = ""

    @cached_property
    def path(self) -> Path:
        return Path.of(self.behaviour)

    def __str__(self) -> str:
        return f"{self.host}{self.path.text} (Ingress {self.namespace}/{self.ingress})"


def by_host(snapshot: Snapshot, class_name: str) -> dict[str, list[Entry]]:
    """While a route moves between stacks, it has two Ingresses. The one with more guards counts, then the newer."""
    entries = [
        entry
        for (namespace, name), ingress in sorted(snapshot.ingresses.items())
        if ingress.get("spec", {}).get("ingressClassName") == class_name
        for entry in _entries(namespace, name, ingress)
    ]
    entries.sort(key=lambda entry: (len(access_guards(entry.behaviour)), not entry.native, entry.created))
    hosts: dict[str, list[Entry]] = {}
    for entry in {(entry.host, entry.path): entry for entry in entries}.values():
        hosts.setdefault(entry.host, []).append(entry)
    return {host: sorted(group, key=lambda entry: entry.path.rank) for host, group in hosts.items()}


def _entries(namespace: str, name: str, ingress: Object) -> list[Entry]:
    match ingress["spec"].get("rules"):
        case [{"host": host, "http": {"paths": [{"path": text, "backend": {"service": service}} as path, *_]}}, *_]:
            pass
        case _:
            return []
    annotations, broken = ingress["metadata"].get("annotations", {}), None
    try:
        behaviour = behaviour_in(annotations)
        if behaviour and not (_fits(behaviour, Behaviour) and _is_path(Path.of(behaviour))):
            raise ValueError
    except (ValueError, RecursionError):
        broken = "its annotation was edited, or is of a newer Gatehouse than the controller"
        is_regex = path["pathType"] == "ImplementationSpecific" and not regex_mistake(text)
        behaviour = Path(text, "regex" if is_regex else "exact" if path["pathType"] == "Exact" else "prefix").keys
    theirs = {key: value for key, value in annotations.items() if key.startswith(traefik.ROUTER)}
    if host.startswith("*") and theirs.get(f"{traefik.ROUTER}.priority") == str(traefik.wildcard_priority(text)):
        del theirs[f"{traefik.ROUTER}.priority"]
    middlewares, redirect = theirs.pop(traefik.MIDDLEWARES, ""), f"{traefik.TO_HTTPS}@file"
    entry = Entry(
        namespace=namespace,
        ingress=name,
        host=host,
        service=service["name"],
        port=service["port"].get("name") or service["port"]["number"],
        behaviour=behaviour or {"path": text, "redirect": middlewares.split(",")[0] == redirect},
        native=behaviour is None,
        foreign=behaviour is None and (bool(theirs) or middlewares not in ("", redirect)),
        broken=broken,
        created=ingress["metadata"].get("creationTimestamp", ""),
    )
    return [entry] if _is_path(entry.path) else []


def _is_path(path: Path) -> bool:
    return not regex_mistake(path.text) if path.match == "regex" else bool(re.fullmatch(r"/[-./\w]*", path.text, re.A))


@cache
def _fields(hint: Any) -> dict[str, Any]:
    return get_type_hints(hint, include_extras=True)


def _fits(value: Any, hint: Any) -> bool:
    """One value of a wrong type would make Traefik refuse the whole file. An unknown key may be a guard."""
    kind, members = get_origin(hint), get_args(hint)
    if is_typeddict(hint):
        fields = _fields(hint)
        is_whole = isinstance(value, dict) and hint.__required_keys__ <= value.keys() <= fields.keys()
        return is_whole and all(_fits(member, fields[key]) for key, member in value.items())
    if kind in (NotRequired, UnionType):
        return any(_fits(value, member) for member in members)
    if kind is Literal:
        return value in members
    if kind is list:
        return isinstance(value, list) and all(_fits(member, members[0]) for member in value)
    if kind is dict:
        return isinstance(value, dict) and all(_fits(member, members[1]) for member in value.values())
    if hint is str:
        return isinstance(value, str) and re.fullmatch("[ -~]+", value) is not None
    return type(value) is hint and (hint in (bool, NoneType) or 0 <= value < 2**63)
