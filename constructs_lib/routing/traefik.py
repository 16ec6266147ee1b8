"""The names and the file format that a Traefik controller's settings share with the router in its pods."""

import json
import re
from collections.abc import Mapping
from typing import Any, TypedDict

from constructs_lib.routing.paths import MAX_PATH_LENGTH, Path

PREFIX = "traefik.ingress.kubernetes.io/"  # starts the annotations that Traefik reads
ROUTER = f"{PREFIX}router"
MIDDLEWARES = f"{ROUTER}.middlewares"

HTTP, HTTPS, PROBE = "web", "websecure", "probe"  # the entry points
PROBE_PORT = 10254  # ingress-nginx reserves this port too
READY_PATH = "/routed"  # answers on that port once Traefik has loaded the router's file with no error

STOCK_CONTROLLER = "traefik.io/ingress-controller"  # any Traefik serves an IngressClass with this `controller`
OWN_CONTROLLER = "traefik.gatehouse/controller"  # only a Traefik with our router does
NEXT_CONTROLLER = "gatehouse/next-controller"  # annotates a released class with the `controller` that a hook gives it
CLASSES_PORT = 10246  # the first port that the router may take, to tell Traefik of its class

OURS = "gatehouse-"  # starts each name in Traefik's configuration that `values` may not use
TO_HTTPS = "to-https"
TO_PING = "to-ping"
CLOSED = f"{OURS}closed"
NOTHING = "noop@internal"  # a service that answers 418, for a router whose middlewares answer

FOLDER = "/etc/traefik"  # the controller's ConfigMap
DYNAMIC_FILE = "dynamic.yaml"
SETTINGS_FILE = "router.json"
LIVE_FOLDER = "/run/routes"  # in memory; the router writes it, and Traefik watches it


class RouterSettings(TypedDict):
    namespace: str
    name: str
    class_name: str
    classes_port: int
    selector: str
    """Selects the Ingresses that `publish` makes."""
    default_tls: str | None
    trusted_proxies: list[str]
    """The peers whose X-Forwarded-For holds the client's address."""


def classes_endpoint(port: object) -> str:
    return f"http://127.0.0.1:{port}"


def wildcard_priority(path: str) -> int:
    """The longest rule wins by default, so a wildcard with a path would take requests from an exact host."""
    return len(path) - MAX_PATH_LENGTH - 1


def usual_priority(host: str, path: Path) -> int:
    """The length of the rule that Traefik writes for a path of an Ingress. `host` may be empty."""
    text = path.start
    rule = 'PathPrefix("/")' if text == "/" else f'(Path("{text}") || PathPrefix("{text}/"))'
    return len(f'Host("{host}") && ' * bool(host) + (f'Path("{text}")' if path.match == "exact" else rule))


def priority(host: str, path: Path) -> int:
    """That of a published route. An exact path and a regular expression get one more than a prefix of that length."""
    more = path.match != "prefix"
    if host.startswith("*"):
        return min(wildcard_priority(path.start) + more, -5)  # it must stay below 0, which means the usual one
    return usual_priority(host, Path(path.start)) + more


def usual_scheme(port: int, name: str) -> str:
    """The scheme that Traefik picks for a Service's port, from its number and its name."""
    return "https" if port == 443 or name.startswith("https") else "http"


def refusing(status: int) -> dict[str, Any]:
    """A middleware that answers every request with `status`."""
    return {"ipAllowList": {"sourceRange": ["255.255.255.255/32"], "rejectStatusCode": status}}


def as_yaml(config: Mapping[str, Any]) -> str:
    """JSON in ASCII, with one line for each member of a section. YAML has its own escape for large code points."""

    def dump(value: object, depth: int) -> str:
        if not isinstance(value, Mapping) or not value or depth == 3:
            return json.dumps(value, ensure_ascii=False, sort_keys=True)
        members = (f"{' ' * (depth + 1)}{dump(key, 3)}: {dump(value[key], depth + 1)}" for key in sorted(value))
        return "{\n" + ",\n".join(members) + f"\n{' ' * depth}}}"

    return re.sub(r"[^\n -~]", lambda match: f"\\U{ord(match[0]):08x}", dump(config, 0))


def as_dynamic_file(config: Mapping[str, Any]) -> str:
    """Traefik runs such a file as a Go template, so this also escapes what would start an action."""
    return as_yaml(config).replace("{{", r"{\u007b")
