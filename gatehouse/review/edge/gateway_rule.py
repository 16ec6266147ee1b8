"""Reads one rule of a Gateway's route as the behaviour that a controller's route would have."""

import re
from collections.abc import Iterator
from typing import Any

from constructs_lib.routing.behaviour import Behaviour
from constructs_lib.routing.paths import Path
from gatehouse.review.documents import at
from gatehouse.review.edge.gateway_fields import FILTERS, RULES, Unread, understood
from gatehouse.review.edge.route import Condition, Extra
from gatehouse.review.fields import show
from gatehouse.review.model import Body

_DURATION = re.compile(r"(\d{1,5})(h|ms|m|s)")
_MILLISECONDS = {"h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_USUAL_PORTS = {"http": 80, "https": 443}
_CORS_MAX_AGE = 5  # the CRD's default
_STRIPPED = "X-Forwarded-Prefix"  # a controller sets this header whenever it strips a prefix


def matches_of(kind: str, rule: Any) -> Iterator[tuple[Path, tuple[Condition, ...]]]:
    """Yields the path of each match, and what else it asks of a request. What is in doubt matches more."""
    for match in understood(rule, RULES[kind], {}).get("matches") or [{}]:
        asks = [
            Condition(f"the {noun} {each.get('name')}", f"{each.get('type', 'Exact')} {each.get('value')}")
            for field, noun in (("headers", "header"), ("queryParams", "parameter"))
            for each in match.get(field, ())
        ]
        method = match.get("method")
        if isinstance(method, dict):  # gRPC calls the path /service/method
            service, method = method.get("service"), method.get("method")
            path = Path(f"/{service}/{method}", "exact") if service and method else Path(f"/{service or ''}")
            method = None if service else method
        else:
            path = _path(at(match, "path", "value") or "/", at(match, "path", "type"))
        yield path, tuple(sorted([*asks, *[Condition(f"the method {method}")] * bool(method)]))


def _path(text: str, kind: object) -> Path:
    if kind == "Exact":
        return Path(text, "exact")
    return Path(text, "regex") if kind == "RegularExpression" else Path(text.rstrip("/") or "/")


class Rule:
    """What a rule does with the requests for one host and path."""

    def __init__(self, kind: str, namespace: str, rule: Any, host: str, path: Path) -> None:
        self._namespace, self._host, self._path = namespace, host, path
        self.behaviour: Behaviour = path.keys
        self.extras: dict[str, Extra] = {}
        self.unread: Unread = {}
        self.service, self.port = "", None
        known = understood(rule, RULES[kind], self.unread)
        self.name: str = known.get("name", "")
        if kind == "GRPCRoute":
            self.behaviour["protocol"] = "grpc"
        elif kind == "TLSRoute":
            self.behaviour["passthrough"] = True
        self._backends(known.get("backendRefs", []))
        self._timeouts(known.get("timeouts", {}))
        for each in known.get("filters", ()):
            self._filter(each)
        headers = self.behaviour.get("request_headers", {})
        if self.behaviour.get("strip_prefix") and headers.get(_STRIPPED) == path.text:
            del headers[_STRIPPED]

    def _service(self, reference: Body) -> str:
        return f"{reference.get('namespace', self._namespace)}/{reference.get('name')}"

    def _backends(self, references: list[Body]) -> None:
        if len(references) == 1 and references[0].get("weight", 1) > 0:
            self.service, self.port = self._service(references[0]), references[0].get("port")
        elif references:
            self.behaviour["split"] = [
                {"service": self._service(each), "port": each.get("port", ""), "weight": max(each.get("weight", 1), 0)}
                for each in references
            ]

    def _timeouts(self, timeouts: Body) -> None:
        for field, text in timeouts.items():
            length = sum(int(number) * _MILLISECONDS[unit] for number, unit in _DURATION.findall(text))
            each = " on each try" * (field != "request")
            if not text or _DURATION.sub("", text):
                self.unread[f"timeouts.{field}"] = [text]
            elif length and not length % 1000 and not each:
                self.behaviour["timeout"] = length // 1000
            else:
                self.extras[f"gives the app {f'{length / 1000:g} s' if length else 'any time'} to answer{each}"] = (
                    Extra()
                )

    def _filter(self, given: Body) -> None:
        kind = str(given.get("type"))
        if kind not in FILTERS:
            self.unread.setdefault(f"the filter {kind}", []).append(given)
            return
        field, shape = FILTERS[kind]
        settings = understood(given, {"type": str, field: shape}, self.unread, "filters").get(field, {})
        match kind:
            case "RequestHeaderModifier":
                self._headers("request", self.behaviour.setdefault("request_headers", {}), settings)
            case "ResponseHeaderModifier":
                self._headers("response", self.behaviour.setdefault("response_headers", {}), settings)
            case "RequestRedirect":
                self._redirect(settings)
            case "URLRewrite":
                self._rewrite(settings)
            case "RequestMirror":
                target = settings.get("backendRef", {})
                sentence = f"copies requests to {self._service(target)}:{target.get('port')}"
                self.extras[sentence] = Extra([settings.get("percent"), settings.get("fraction")], opens=True)
            case "CORS":
                self._cors(settings)
            case _ if settings.get("kind") == "Middleware":
                name = f"{self._namespace}-{settings.get('name')}@kubernetescrd"
                self.behaviour.setdefault("middlewares", []).append(name)
            case _:
                name = f"the {settings.get('kind')} {self._namespace}/{settings.get('name')}"
                self.unread.setdefault(name, []).append(given)

    def _headers(self, side: str, headers: dict[str, str | None], settings: Body) -> None:
        headers |= dict.fromkeys(settings.get("remove", ()))
        headers |= {str(each.get("name")): each.get("value", "") for each in settings.get("set", ())}
        for each in settings.get("add", ()):
            self.extras[f"adds a value to the {side} header {each.get('name')}"] = Extra(each.get("value"), guards=True)

    def _redirect(self, settings: Body) -> None:
        scheme, port, status = settings.get("scheme"), settings.get("port"), settings.get("statusCode", 302)
        url = f"{scheme}:" * bool(scheme) + f"//{settings.get('hostname', self._host)}"
        url += f":{port}" * (port not in (None, _USUAL_PORTS.get(str(scheme))))
        whole, prefix = (at(settings, "path", field) for field in ("replaceFullPath", "replacePrefixMatch"))
        # As in `redirect`, the URL stands for the route's own path, and the rest of a request's path follows it.
        start = (self._path.text if prefix is None else prefix).rstrip("/")
        url += start if whole is None else whole * (whole != "/")
        keeps = whole is None or self._path.match == "exact"
        self.behaviour["redirect_to"] = {"url": url, "permanent": status in (301, 308), "keep_path": keeps}
        if status not in (301, 302):
            self.extras[f"redirects with the status {show(status)}"] = Extra()

    def _rewrite(self, settings: Body) -> None:
        if "hostname" in settings:
            self.behaviour.setdefault("request_headers", {})["Host"] = settings["hostname"]
        whole, prefix = (at(settings, "path", field) for field in ("replaceFullPath", "replacePrefixMatch"))
        if whole is not None:
            self.behaviour["rewrite"] = whole
        elif prefix in ("", "/"):
            self.behaviour["strip_prefix"] = True
        elif prefix is not None:
            self.behaviour["rewrite"] = f"{prefix.rstrip('/')}/$1"

    def _cors(self, settings: Body) -> None:
        self.behaviour["cors"] = {
            "origins": settings.get("allowOrigins", []),
            "methods": settings.get("allowMethods", []),
            "headers": settings.get("allowHeaders", []),
            "expose_headers": settings.get("exposeHeaders", []),
            "credentials": settings.get("allowCredentials", False),
            "max_age": settings.get("maxAge", _CORS_MAX_AGE),
        }
