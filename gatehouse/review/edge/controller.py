"""Recognises the objects of an IngressController, and opens its settings."""

import re
from collections.abc import Iterable
from typing import Any

from constructs_lib.contract import INSTANCE_LABEL, NAME_LABEL, TRAEFIK, nginx_selector
from constructs_lib.routing import traefik
from gatehouse.review.documents import at, from_json, from_yaml, mapping
from gatehouse.review.model import Body
from gatehouse.review.objects import RELEASE, Item
from gatehouse.review.secrets import from_base64

STATIC = ("data", "traefik.yaml")
DYNAMIC = ("data", traefik.DYNAMIC_FILE)
ROUTER_SETTINGS = ("data", traefik.SETTINGS_FILE)
NGINX_CONFIG = ("values", "controller", "config")
NGINX_ARGUMENTS = ("values", "controller", "extraArgs")
NGINX_DEFAULT_TLS = (*NGINX_ARGUMENTS, "default-ssl-certificate")
STATUS = ("providers", "kubernetesIngress", "ingressEndpoint")  # in STATIC: what Traefik writes into each Ingress

_TEMPLATE_CALL = re.compile(r"\{\{ b64dec `([^`]*)`.*?\}\}")


def is_traefiks(body: Any) -> bool:
    labels = mapping(at(body, "metadata", "labels"))
    return labels.get(NAME_LABEL) == TRAEFIK and labels.keys() == {NAME_LABEL, INSTANCE_LABEL}


def is_nginx_release(name: str, body: Any) -> bool:
    return bool(at(body, "values", "controller", "electionID") == f"{name}-leader")


def is_controllers_service(name: str, body: Any) -> bool:
    return at(body, "spec", "selector") in ({NAME_LABEL: TRAEFIK, INSTANCE_LABEL: name}, nginx_selector(name))


def open_files(data: Body) -> None:
    """Replaces the text of each of Traefik's files with its settings, unless it cannot be read."""
    for _, name in (STATIC, DYNAMIC, ROUTER_SETTINGS):
        if isinstance(text := data.get(name), str):
            match from_yaml(_TEMPLATE_CALL.sub(lambda call: from_base64(call[1]) or call[1], text)):
                case [dict(document)] if document:
                    data[name] = document


def default_certificates(objects: Iterable[Item]) -> dict[str, tuple[str | None, Item]]:
    """By each controller's class, the namespace/name of its default certificate, and the object that says so."""
    found: dict[str, tuple[str | None, Item]] = {}
    for item in objects:
        if item.kind == "ConfigMap" and is_traefiks(item.body):
            if settings := from_json(at(item.body, *ROUTER_SETTINGS)):
                name = at(settings, "default_tls")
                found[str(at(settings, "class_name"))] = f"{item.namespace}/{name}" if name else None, item
        elif item.kind == RELEASE and at(item.body, "values", "controller"):
            secret = at(item.body, *NGINX_DEFAULT_TLS)
            found[str(at(item.body, "values", "controller", "ingressClass"))] = str(secret) if secret else None, item
    return found


def with_default_certificate(objects: Iterable[Item]) -> set[str]:
    """The classes of the controllers that have one."""
    return {name for name, (secret, _) in default_certificates(objects).items() if secret}
