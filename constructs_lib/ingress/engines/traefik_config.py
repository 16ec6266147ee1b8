"""The files that a Traefik pod reads. Routes are not in them: they are Ingresses."""

import itertools
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import constructs_lib
from constructs_lib.checks.tokens import is_token, split_tokens
from constructs_lib.contract import ROUTE_LABELS
from constructs_lib.ingress.engines.traefik_values import section
from constructs_lib.ingress.limits import MAX_TIMEOUT
from constructs_lib.ingress.settings import HTTP_PORT, HTTPS_PORT, Settings
from constructs_lib.ingress.stream import Stream
from constructs_lib.kube.escaping import Lines
from constructs_lib.kube.merging import merged
from constructs_lib.pods.deployment import DRAIN_SECONDS
from constructs_lib.routing import behaviour, traefik
from constructs_lib.synth.cdk import Fn

STATIC_FILE = "traefik.yaml"
ROUTER_MODULE = "constructs_lib.ingress.router"
_NO_ROUTE = f"{traefik.OURS}no-route"
_PROGRAM = ("ingress/router/*.py", *(f"routing/{name}.py" for name in ("behaviour", "paths", "syntax", "traefik")))

# How long a silent UDP client keeps its socket: Linux's own time for a stream. Each DNS query comes from a new port.
UDP_SECONDS = 120
DNS_UDP_SECONDS = 5


def files(settings: Settings, streams: Sequence[Stream]) -> list[Lines]:
    static = traefik.as_yaml(merged(_static(settings, streams), settings.values.get("static", {})))
    dynamic = traefik.as_dynamic_file(merged(_dynamic(settings, streams), settings.values.get("dynamic", {})))
    # Traefik runs the dynamic file as a Go template, which can also quote what only Terraform knows.
    parts = split_tokens(dynamic)
    parts[1::2] = (
        f'{{{{ b64dec `{Fn.base64encode(token)}` | toJson | trimPrefix `"` | trimSuffix `"` }}}}'
        for token in parts[1::2]
    )
    router = _router(settings, streams)
    texts = {STATIC_FILE: static, traefik.DYNAMIC_FILE: "".join(parts), traefik.SETTINGS_FILE: router}
    return [Lines(name, tuple(text.split("\n"))) for name, text in texts.items()]


@cache
def program() -> dict[str, Lines]:
    """The router's source, by each file's path in the pod."""
    library = Path(constructs_lib.__file__).parent
    paths = {str(file.relative_to(library.parent)): file for pattern in _PROGRAM for file in library.glob(pattern)}
    return {
        path: Lines(".".join(file.parts[-2:]), tuple(file.read_text(encoding="ascii").splitlines()))
        for path, file in sorted(paths.items())
    }


def serves_metrics(settings: Settings) -> bool:
    if settings.metrics is None:  # on its node's network, the port is open to whoever reaches the node
        return not settings.host_network and "metrics" not in settings.values.get("static", {})
    return settings.metrics


def classes_port(streams: Sequence[Stream]) -> int:
    taken = {stream.port for stream in streams} | {traefik.PROBE_PORT}
    return next(port for port in itertools.count(traefik.CLASSES_PORT) if port not in taken)


def _router(settings: Settings, streams: Sequence[Stream]) -> str:
    router: traefik.RouterSettings = {
        "namespace": settings.namespace,
        "name": settings.name,
        "class_name": settings.class_name,
        "classes_port": classes_port(streams),
        "selector": ",".join(f"{key}={value}" for key, value in ROUTE_LABELS.items()),
        "default_tls": settings.default_tls,
        "trusted_proxies": [] if settings.proxy_protocol else list(settings.trusted_proxies),
    }
    return json.dumps(router, indent=1)


def edge_middlewares(settings: Settings) -> dict[str, Any]:
    """Returns the middlewares that every request passes."""
    middlewares: dict[str, Any] = {}
    if settings.response_headers:
        headers = {name: text or "" for name, text in settings.response_headers.items()}
        middlewares["response-headers"] = {"headers": {"customResponseHeaders": headers}}
    if settings.max_body_size:
        middlewares["body-size"] = {"buffering": {"maxRequestBodyBytes": settings.max_body_size.bytes}}
    return middlewares


def _static(settings: Settings, streams: Sequence[Stream]) -> dict[str, Any]:
    http = {"middlewares": [f"{name}@file" for name in names]} if (names := edge_middlewares(settings)) else {}
    entry_points: dict[str, Any] = {
        traefik.HTTP: {"address": f":{HTTP_PORT}", "asDefault": True, **({"http": http} if http else {})},
        traefik.HTTPS: {"address": f":{HTTPS_PORT}", "asDefault": True, "http": {**http, "tls": {}}},
        # A login asks its server through this one, with the client's request in X-Forwarded headers.
        traefik.PROBE: {"address": f":{traefik.PROBE_PORT}", "forwardedHeaders": {"trustedIPs": ["127.0.0.1/32"]}},
    }
    for stream in streams:
        entry_points[stream.name] = {"address": f":{stream.port}/{stream.protocol.lower()}"}
        if stream.protocol == "UDP":
            seconds = DNS_UDP_SECONDS if stream.backend.port.port == 53 else UDP_SECONDS
            entry_points[stream.name]["udp"] = {"timeout": f"{seconds}s"}
    # A stopping pod fails /ping, and still serves. A preStop delay would not do: the pod stays ready through it, and
    # so its node goes on sending it the UDP clients that it knows.
    for entry_point in entry_points.values():
        entry_point["transport"] = {"lifeCycle": {"requestAcceptGraceTimeout": f"{DRAIN_SECONDS}s"}}
    for name in (traefik.HTTP, traefik.HTTPS):  # the usual 60 s would end a slow upload, and every gRPC stream
        entry_points[name]["transport"]["respondingTimeouts"] = {"readTimeout": f"{MAX_TIMEOUT}s"}
    if settings.trusted_proxies:
        told_by = "proxyProtocol" if settings.proxy_protocol else "forwardedHeaders"
        more = [stream.name for stream in streams if stream.protocol == "TCP" and settings.proxy_protocol]
        for name in (traefik.HTTP, traefik.HTTPS, *more):
            entry_points[name][told_by] = {"trustedIPs": list(settings.trusted_proxies)}
    ingress: dict[str, Any] = {
        "endpoint": traefik.classes_endpoint(classes_port(streams)),  # see router/classes.py
        "ingressClass": settings.class_name,
        "strictPrefixMatching": True,  # as the Ingress specification has it: /api does not match /apis
        "allowEmptyServices": True,  # a Service with no pods answers 503, and does not fall to a shorter path
    }
    if settings.load_balancer:
        ingress["ingressEndpoint"] = {"publishedService": f"{settings.namespace}/{settings.name}"}
    elif settings.addresses and not is_token(settings.addresses[0]):
        ingress["ingressEndpoint"] = {"ip" if settings.known_addresses else "hostname": settings.addresses[0]}
    return {
        **({"accessLog": {"format": "common"}} if settings.access_log else {}),
        **({"metrics": {"prometheus": {"entryPoint": traefik.PROBE}}} if serves_metrics(settings) else {}),
        # The router asks the API, which is served only where a router leads to it.
        **({} if "api" in settings.values.get("static", {}) else {"api": {"dashboard": False}}),
        "entryPoints": entry_points,
        "global": {"checkNewVersion": False, "sendAnonymousUsage": False},
        "log": {"level": "INFO", "noColor": True},
        "ping": {"entryPoint": traefik.PROBE},
        # Traefik would check an HTTPS backend's certificate against the pod's address, which no certificate has. nginx
        # does not check it either.
        "serversTransport": {"insecureSkipVerify": True},
        "providers": {
            "providersThrottleDuration": "250ms",  # with the usual 2 s, a route could come after its deploy returns
            "file": {"directory": traefik.LIVE_FOLDER},
            "kubernetesIngress": ingress,
        },
    }


def own_middlewares(settings: Settings) -> dict[str, Any]:
    return {
        traefik.TO_HTTPS: {"redirectScheme": {"scheme": "https", "permanent": True}},
        traefik.TO_PING: {"redirectRegex": {"regex": "^.*", "replacement": "/ping"}},
        **_answering(traefik.CLOSED, behaviour.CLOSED, 503),
        **_answering(_NO_ROUTE, behaviour.NO_ROUTE, 404),
        **edge_middlewares(settings),
    }


def _answering(name: str, answer: str, status: int) -> dict[str, Any]:
    """The middleware `name`, which answers by itself and says why in a header."""
    return {
        name: {"chain": {"middlewares": [f"{name}-header", f"{name}-status"]}},
        f"{name}-header": {"headers": {"customResponseHeaders": {behaviour.ANSWER_HEADER: answer}}},
        f"{name}-status": traefik.refusing(status),
    }


def _dynamic(settings: Settings, streams: Sequence[Stream]) -> dict[str, Any]:
    asked = f"HostRegexp(`.`) && HeaderRegexp(`{behaviour.VERIFY_HEADER}`, `.`)"
    routers = {_NO_ROUTE: {"rule": asked, "priority": -(2**31), "middlewares": [_NO_ROUTE], "service": traefik.NOTHING}}
    # Traefik builds a middleware only for a router, and a pod becomes ready only if no router from here is broken.
    for name in section(settings.values.get("dynamic"), "http", "middlewares"):
        unreached = {"entryPoints": [traefik.PROBE], "rule": "ClientIP(`255.255.255.255`)", "service": traefik.NOTHING}
        routers[f"{name}-middleware-check"] = {**unreached, "middlewares": [name]}
    config: dict[str, Any] = {"http": {"middlewares": own_middlewares(settings), "routers": routers}}
    for stream in streams:
        part, backend = config.setdefault(stream.protocol.lower(), {"routers": {}, "services": {}}), stream.backend
        rule = {"rule": "HostSNI(`*`)"} if stream.protocol == "TCP" else {}
        part["routers"][stream.name] = {"entryPoints": [stream.name], "service": stream.name, **rule}
        # Traefik looks a name up for each new client, and drops a UDP one if that takes a tenth of the timeout.
        name = f"{backend.name}.{backend.namespace}.svc.{settings.cluster_domain}."
        found = backend.address and backend.address()
        address = f"{f'[{found}]' if found else name}:{backend.port.port}"
        part["services"][stream.name] = {"loadBalancer": {"servers": [{"address": address}]}}
    return config
