"""The two files that a Traefik pod reads. Routes are not in them: they are Ingresses."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from constructs_lib.checks.tokens import is_token, split_tokens
from constructs_lib.contract import TRAEFIK_PROBE, TRAEFIK_TO_HTTPS
from constructs_lib.ingress.settings import HTTP_PORT, HTTPS_PORT, Settings
from constructs_lib.ingress.stream import Stream
from constructs_lib.kube.escaping import Lines
from constructs_lib.kube.merging import merged
from constructs_lib.pods.deployment import DRAIN_SECONDS
from constructs_lib.synth.cdk import Fn

FOLDER = "/etc/traefik"
STATIC_FILE = "traefik.yaml"
DYNAMIC_FILE = "dynamic.yaml"
PROBE_PORT = 10254  # ingress-nginx reserves this port too
PING_MIDDLEWARE = "to-ping"

# How long a silent UDP client keeps its socket: Linux's own time for a stream. Each DNS query comes from a new port.
UDP_SECONDS = 120
DNS_UDP_SECONDS = 5


def files(settings: Settings, streams: Sequence[Stream]) -> list[Lines]:
    static = _as_yaml(merged(_static(settings, streams), settings.values.get("static", {})))
    dynamic = _as_yaml(merged(_dynamic(settings, streams), settings.values.get("dynamic", {})))
    # Traefik runs the dynamic file as a Go template, which can also quote what only Terraform knows.
    parts = split_tokens(dynamic.replace("{{", r"{\u007b"))
    parts[1::2] = (
        f'{{{{ b64dec `{Fn.base64encode(token)}` | toJson | trimPrefix `"` | trimSuffix `"` }}}}'
        for token in parts[1::2]
    )
    return [Lines(STATIC_FILE, tuple(static.split("\n"))), Lines(DYNAMIC_FILE, tuple("".join(parts).split("\n")))]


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
        "web": {"address": f":{HTTP_PORT}", "asDefault": True, **({"http": http} if http else {})},
        "websecure": {"address": f":{HTTPS_PORT}", "asDefault": True, "http": {**http, "tls": {}}},
        TRAEFIK_PROBE: {"address": f":{PROBE_PORT}"},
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
    ingress: dict[str, Any] = {
        "ingressClass": settings.class_name,
        "strictPrefixMatching": True,  # as the Ingress specification has it: /api does not match /apis
        "allowEmptyServices": True,  # a Service with no pods answers 503, and does not fall to a shorter path
    }
    if settings.load_balancer:
        ingress["ingressEndpoint"] = {"publishedService": f"{settings.namespace}/{settings.name}"}
    elif settings.addresses and not is_token(settings.addresses[0]):
        ingress["ingressEndpoint"] = {"ip": settings.addresses[0]}
    return {
        "entryPoints": entry_points,
        "global": {"checkNewVersion": False, "sendAnonymousUsage": False},
        "log": {"level": "INFO", "noColor": True},
        "ping": {"entryPoint": TRAEFIK_PROBE},
        # Traefik would check an HTTPS backend's certificate against the pod's address, which no certificate has. nginx
        # does not check it either.
        "serversTransport": {"insecureSkipVerify": True},
        "providers": {
            "providersThrottleDuration": "250ms",  # with the usual 2 s, a route could come after its deploy returns
            # A change comes with new pods, so a failed one leaves the old pods alone.
            "file": {"filename": f"{FOLDER}/{DYNAMIC_FILE}", "watch": False},
            "kubernetesIngress": ingress,
        },
    }


def _dynamic(settings: Settings, streams: Sequence[Stream]) -> dict[str, Any]:
    middlewares = {
        TRAEFIK_TO_HTTPS: {"redirectScheme": {"scheme": "https", "permanent": True}},
        PING_MIDDLEWARE: {"redirectRegex": {"regex": "^.*", "replacement": "/ping"}},
        **edge_middlewares(settings),
    }
    config: dict[str, Any] = {"http": {"middlewares": middlewares}}
    for stream in streams:
        section, backend = config.setdefault(stream.protocol.lower(), {"routers": {}, "services": {}}), stream.backend
        rule = {"rule": "HostSNI(`*`)"} if stream.protocol == "TCP" else {}
        section["routers"][stream.name] = {"entryPoints": [stream.name], "service": stream.name, **rule}
        # Traefik looks a name up for each new client, and drops a UDP one if that takes a tenth of the timeout.
        name = f"{backend.name}.{backend.namespace}.svc.{settings.cluster_domain}."
        address = f"{f'[{backend.address}]' if backend.address else name}:{backend.port.port}"
        section["services"][stream.name] = {"loadBalancer": {"servers": [{"address": address}]}}
    return config


def _as_yaml(config: Mapping[str, Any]) -> str:
    """JSON in ASCII, with one line for each member of a section. YAML has its own escape for large code points."""

    def dump(value: object, depth: int) -> str:
        if not isinstance(value, Mapping) or not value or depth == 3:
            return json.dumps(value, ensure_ascii=False, sort_keys=True)
        members = (f"{' ' * (depth + 1)}{dump(key, 3)}: {dump(value[key], depth + 1)}" for key in sorted(value))
        return "{\n" + ",\n".join(members) + f"\n{' ' * depth}}}"

    return re.sub(r"[^\n -~]", lambda match: f"\\U{ord(match[0]):08x}", dump(config, 0))
