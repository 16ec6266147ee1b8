"""An Ingress of any version of the API, and the objects around it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from constructs_lib.checks.errors import ConfigError
from constructs_lib.checks.tokens import is_token
from gatehouse.importing.documents import Document, dig

Keys = tuple[str | int, ...]
_T = TypeVar("_T", dict[str, Any], list[Any])


@dataclass(frozen=True)
class Rule:
    """One path of a host. A rule with no paths has the path "/" and no backend."""

    host: str
    keys: Keys
    """Where it is in the document."""
    path: str = "/"
    path_type: str = "Prefix"
    service: str = ""
    port: int | str = ""
    is_fallback: bool = False
    """True if it takes only what no path of its host does."""


class Ingress:
    def __init__(self, document: Document, namespace: str) -> None:
        self.document, self.name, self.namespace = document, document.name, document.namespace or namespace
        self._part(dict, "metadata", "annotations")
        self.annotations = only_texts(document, "metadata", "annotations")
        refuse_tokens(document, "metadata", "annotations")
        self.created = text(document.get("metadata", "creationTimestamp"))
        self._part(dict, "spec")
        # ingress-nginx reads the field first.
        by_annotation = self.annotations.get("kubernetes.io/ingress.class", "")
        self.class_name = text(document.get("spec", "ingressClassName")) or by_annotation
        self.earlier: list[Ingress] = []
        """Those of the same name that came before it in the input."""
        self.rules = list(self._rules())
        self.tls = [
            (
                [text(host).lower() for host in self._part(list, *keys, "hosts")],
                text(self._part(dict, *keys).get("secretName")),
            )
            for keys in self._members("spec", "tls")
        ]

    def __str__(self) -> str:
        return f"Ingress {self.namespace}/{self.name}"

    def _part(self, kind: type[_T], *keys: str | int) -> _T:
        value = self.document.get(*keys)
        if value is not None and not isinstance(value, kind):
            what, wanted = ".".join(map(str, keys)), "a list" if kind is list else "a mapping"
            raise ConfigError(f"{self.document.at(*keys)}: {self}: {what} is not {wanted}; correct it")
        return value or kind()

    def _members(self, *keys: str | int) -> list[Keys]:
        return [(*keys, index) for index in range(len(self._part(list, *keys)))]

    def _rules(self) -> Iterator[Rule]:
        default = ("spec", "defaultBackend" if self.document.get("spec", "defaultBackend") else "backend")
        fallback = _backend(self._part(dict, *default))
        for keys in (rules := self._members("spec", "rules")):
            host = text(self._part(dict, *keys).get("host")).lower()
            self._part(dict, *keys, "http")
            for at in (paths := self._members(*keys, "http", "paths")):
                path = self._part(dict, *at)
                kind = text(path.get("pathType")) or "ImplementationSpecific"
                yield Rule(host, at, text(path.get("path")) or "/", kind, *_backend(self._part(dict, *at, "backend")))
            if fallback[0] or not paths:
                yield Rule(host, keys, "/", "Prefix", *fallback, is_fallback=True)
        if not rules:
            yield Rule("", default, "/", "Prefix", *fallback, is_fallback=True)


def refuse_tokens(document: Document, *keys: str | int) -> None:
    """Synth would take such text for a reference to another resource."""
    if is_token(repr(document.get(*keys))):
        raise ConfigError(f"{document.at(*keys)}: this has the text of an unresolved CDKTF token; remove it")


def _backend(backend: dict[str, Any]) -> tuple[str, int | str]:
    given = dig(backend, "service", "port")
    port = text(dig(given, "number") or dig(given, "name") or backend.get("servicePort"))
    return text(dig(backend, "service", "name") or backend.get("serviceName")), number(port) or port


def text(value: object) -> str:
    """A scalar as Kubernetes or Helm would print it. Anything else is empty."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int | float) else ""


def texts(value: object) -> dict[str, str]:
    return {key: text(member) for key, member in sorted(value.items())} if isinstance(value, dict) else {}


def only_texts(document: Document, *keys: str | int) -> dict[str, str]:
    """Reads annotations or the data of a ConfigMap, where Kubernetes takes no list and no mapping."""
    found = texts(document.get(*keys))
    for key in found:
        if (value := document.get(*keys, key)) and isinstance(value, dict | list):
            raise ConfigError(f"{document.at(*keys, key)}: {key} must be text; write it as one string, in quotes")
    return found


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def number(value: str) -> int | None:
    return int(value) if value.isascii() and value.isdigit() and len(value) < 19 else None


def flag(value: str) -> bool | None:
    """As Go's ParseBool reads it."""
    return (
        True
        if value in ("1", "t", "T", "true", "True", "TRUE")
        else (False if value in ("0", "f", "F", "false", "False", "FALSE") else None)
    )


def words(value: str) -> list[str]:
    return [word for each in value.split(",") if (word := each.strip())]


class Objects:
    """The documents by kind and name. Those that are asked for with `take` count as imported."""

    def __init__(self, documents: Sequence[Document], namespace: str) -> None:
        self.documents, self.namespace = documents, namespace
        self.used: list[Document] = []
        self._named = {self.key(each): each for each in documents}

    def key(self, document: Document) -> tuple[str, str, str]:
        return document.kind, document.namespace or self.namespace, document.name

    def of_kind(self, *kinds: str) -> list[Document]:
        return [self._named[key] for key in sorted(self._named) if key[0] in kinds]

    def find(self, kind: str, namespace: str, name: str) -> Document | None:
        """`name` may start with a namespace of its own. A chart's `$(POD_NAMESPACE)` is `namespace`."""
        own, _, name = name.replace("$(POD_NAMESPACE)", namespace).rpartition("/")
        return self._named.get((kind, own or namespace, name))

    def take(self, kind: str, namespace: str, name: str) -> Document | None:
        found = self.find(kind, namespace, name)
        self.used += [found] if found else []
        return found
