"""The objects with which ingress-nginx serves one route."""

import ipaddress
import json
from collections.abc import Mapping
from dataclasses import replace

from constructs_lib.checks.arguments import is_ip_address, short_hash
from constructs_lib.contract import ROUTE_LABELS
from constructs_lib.ingress.backend import Backend
from constructs_lib.ingress.engines.ingress_object import ingress
from constructs_lib.ingress.options import speaks_https
from constructs_lib.ingress.route import Route
from constructs_lib.ingress.settings import Settings
from constructs_lib.kube.refs import ServicePort
from constructs_lib.pods.deployment import Object
from constructs_lib.routing.behaviour import Behaviour, SecretKey, annotation
from constructs_lib.routing.foreign import NGINX

_CANARY = f"{NGINX}canary"
_CHAIN_DEPTH = "10"  # by default, nginx accepts only one intermediate certificate
# An auth server decides by these headers, and nginx would pass on those that a client made up.
_FOR_AUTH_SERVER = {
    "X-Forwarded-Host": "$host",
    "X-Forwarded-Method": "$request_method",
    "X-Forwarded-Proto": "$pass_access_scheme",
    "X-Forwarded-Uri": "$request_uri",
}


def sides(route: Route) -> list[tuple[Backend, int]]:
    """The Services of a route, with their weights. The first is that of its main Ingress.

    A Service with the weight 0 is left out, as nginx serves no canary while the first side has no pod.
    """
    if "redirect_to" in route.behaviour:
        return [(replace(route.backend, port=replace(route.backend.port, name=redirect_port(route))), 1)]
    if "split" not in route.behaviour:
        return [(route.backend, 1)]
    first, *others = route.behaviour["split"]
    found = [(route.backend, first["weight"])]
    for each in others:
        port = ServicePort(each["port"]) if isinstance(each["port"], int) else ServicePort(1, name=each["port"])
        found.append((Backend(route.backend.namespace, each["service"], port), each["weight"]))
    return [(backend, weight) for backend, weight in found if weight]


def upstream(backend: Backend) -> str:
    """ingress-nginx's name for a Service's port. Canaries and sticky sessions belong to it, and not to a route."""
    return f"{backend.namespace}-{backend.name}-{backend.port.name or backend.port.port}"


def redirect_port(route: Route) -> str:
    """Names the port of a redirect's placeholder Service. The controller's settings recognise the route by it."""
    return f"to-{short_hash(f'{route.host} {route.path}')}"


def route_annotations(route: Route, settings: Settings) -> dict[str, str]:
    """The annotations that say what the route does, without their prefix."""
    behaviour, backend = route.behaviour, sides(route)[0][0]
    found = {"ssl-redirect": json.dumps(route.redirect)}
    # ssl-redirect acts only on a host that has a certificate of its own.
    if route.redirect and (settings.default_tls or behaviour.keys() & {"client_ca", "passthrough"}):
        found["force-ssl-redirect"] = "true"
    protocol = behaviour.get("protocol") or ("https" if speaks_https(backend.port) else "http")
    if protocol != "http":
        found["backend-protocol"] = protocol.upper()
    if "backend_ca" in behaviour:
        found |= {
            "proxy-ssl-secret": _secret(behaviour["backend_ca"]),
            "proxy-ssl-verify": "on",
            "proxy-ssl-verify-depth": _CHAIN_DEPTH,
            "proxy-ssl-name": behaviour["backend_name"].removesuffix("."),
            "proxy-ssl-server-name": "on",
            "proxy-ssl-protocols": "TLSv1.2 TLSv1.3",
        }
    if "passthrough" in behaviour:
        # nginx would otherwise pass on a request that names the host in HTTP only, and not in TLS.
        found |= {"ssl-passthrough": "true", "denylist-source-range": "0.0.0.0/0,::/0"}
    if behaviour.get("sticky"):
        found |= {
            "affinity": "cookie",
            "affinity-mode": "persistent",
            "session-cookie-name": f"route-{short_hash(upstream(backend))[:8]}",
            "session-cookie-path": "/",
            "session-cookie-secure": json.dumps(route.redirect),
        }
    for argument, key in (("auth", "auth-proxy-set-headers"), ("response", "custom-headers")):
        if data := _headers(behaviour)[argument]:
            found[key] = f"{backend.namespace}/{_config_map(route, data)['metadata']['name']}"
    return found | _guards(route) | _shape(route) | _cross_origin(behaviour)


def _guards(route: Route) -> dict[str, str]:
    behaviour, found = route.behaviour, {}
    if "allow" in behaviour:
        found["whitelist-source-range"] = ",".join(behaviour["allow"])  # older controllers know only this name
    if login := behaviour.get("basic_auth"):
        found |= {"auth-type": "basic", "auth-secret": _secret(login["secret"]), "auth-realm": login["realm"]}
    if server := behaviour.get("forward_auth"):
        found["auth-url"] = server["url"]
        if "headers" in server:
            found["auth-response-headers"] = ",".join(server["headers"])
        if "sign_in" in server:
            found["auth-signin"] = server["sign_in"]
    if "client_ca" in behaviour:
        found |= {
            "auth-tls-secret": _secret(behaviour["client_ca"]),
            "auth-tls-verify-client": "on",
            "auth-tls-verify-depth": _CHAIN_DEPTH,
            "auth-tls-pass-certificate-to-upstream": "true",
        }
        if not route.redirect:
            found["auth-tls-match-cn"] = "CN=|."  # matches any subject, so it refuses a request with no certificate
    if rate := behaviour.get("rate_limit"):
        found["limit-rps" if rate["seconds"] == 1 else "limit-rpm"] = str(rate["count"])
        found["limit-burst-multiplier"] = str(rate["burst"] // rate["count"])
    return found


def _shape(route: Route) -> dict[str, str]:
    behaviour, found = route.behaviour, dict[str, str]()
    if behaviour.get("strip_prefix"):
        found |= {"rewrite-target": "/$1", "x-forwarded-prefix": route.path.text}
    if "rewrite" in behaviour:
        found["rewrite-target"] = behaviour["rewrite"]
    for name, text in behaviour.get("request_headers", {}).items():
        if name.lower() == "host" and text:
            found["upstream-vhost"] = text
    if "max_body_size" in behaviour:
        found["proxy-body-size"] = str(behaviour["max_body_size"])
    if "timeout" in behaviour:
        # Without the second, nginx would send a request that timed out twice more.
        found["proxy-read-timeout"] = found["proxy-next-upstream-timeout"] = str(behaviour["timeout"])
    return found


def _cross_origin(behaviour: Behaviour) -> dict[str, str]:
    if not (cors := behaviour.get("cors")):
        return {}
    return {
        "enable-cors": "true",
        "cors-allow-origin": ",".join(cors["origins"]),
        "cors-allow-methods": ",".join(cors["methods"]),
        "cors-allow-headers": ",".join(cors["headers"]),
        "cors-allow-credentials": json.dumps(cors["credentials"]),
        "cors-max-age": str(cors["max_age"]),
        **({"cors-expose-headers": ",".join(cors["expose_headers"])} if cors["expose_headers"] else {}),
    }


def _secret(secret: SecretKey) -> str:
    return f"{secret['namespace']}/{secret['name']}"


def _headers(behaviour: Behaviour) -> dict[str, Mapping[str, str]]:
    """The controller refuses an empty value. A space passes, and nginx then removes the header."""
    return {
        "auth": _FOR_AUTH_SERVER if "forward_auth" in behaviour else {},
        "response": {name: text or " " for name, text in behaviour.get("response_headers", {}).items()},
    }


def _config_map(route: Route, data: Mapping[str, str]) -> Object:
    """The controller reads it only when the Ingress changes, so its name follows its content."""
    name = f"headers-{short_hash(route.name + json.dumps(data, sort_keys=True))}"
    metadata = {"name": name, "labels": ROUTE_LABELS}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": dict(data)}


def route_objects(route: Route, settings: Settings, regex: str | None) -> list[Object]:
    """`regex` takes the place of the route's path, on a host whose paths are regular expressions."""

    def written(route: Route, annotations: Mapping[str, str]) -> Object:
        annotations = {**annotations, "use-regex": "true"} if regex else annotations
        body = ingress(route, settings.class_name, {NGINX + name: text for name, text in annotations.items()})
        if regex:
            body["spec"]["rules"][0]["http"]["paths"][0] |= {"path": regex, "pathType": "ImplementationSpecific"}
        return body

    (main, weight), *others = sides(route)
    objects = [written(replace(route, backend=main), route_annotations(route, settings))]
    if regex and route.is_plain:  # the review and `gatehouse verify` need the path as the code has it
        objects[0]["metadata"]["annotations"] |= _plain_behaviour(route)
    for backend, share in others:
        # A total below 100 counts as 100. The canary gets its guards and all else from the main Ingress.
        shares = {"canary-weight": str(100 * share), "canary-weight-total": str(100 * (weight + share))}
        canary = written(replace(route, backend=backend, tls=None), {"canary": "true", **shares})
        ours = {key: text for key, text in canary["metadata"]["annotations"].items() if key.startswith(_CANARY)}
        objects.append({**canary, "metadata": {"name": f"{route.name}-canary", "annotations": ours}})
    objects += [_config_map(route, data) for data in _headers(route.behaviour).values() if data]
    return objects + (_service(route, main) if route.needs_service else [])


def _plain_behaviour(route: Route) -> dict[str, str]:
    return annotation({**route.behaviour, "redirect": True} if route.redirect else route.behaviour)


def _service(route: Route, backend: Backend) -> list[Object]:
    """The Service of a route that leads to none. ingress-nginx drops an address in an ExternalName."""
    metadata = {"name": backend.name, "labels": ROUTE_LABELS}
    ports = [{"port": backend.port.port, **({"name": backend.port.name} if backend.port.name else {})}]
    service = {"apiVersion": "v1", "kind": "Service", "metadata": metadata}
    host = route.behaviour["external"]["host"].lower() if "external" in route.behaviour else None
    if host and not is_ip_address(host):
        return [{**service, "spec": {"type": "ExternalName", "externalName": host, "ports": ports}}]
    objects: list[Object] = [{**service, "spec": {"clusterIP": "None", "ports": ports}}]
    if host:
        family = "IPv6" if ":" in host else "IPv4"
        labels = {"kubernetes.io/service-name": backend.name, "endpointslice.kubernetes.io/managed-by": "gatehouse"}
        objects.append(
            {
                "apiVersion": "discovery.k8s.io/v1",
                "kind": "EndpointSlice",
                "metadata": {"name": f"{backend.name}-{family.lower()}", "labels": {**ROUTE_LABELS, **labels}},
                "addressType": family,
                "endpoints": [{"addresses": [str(ipaddress.ip_address(host))], "conditions": {"ready": True}}],
                "ports": [{"name": "", "port": backend.port.port, "protocol": "TCP"}],
            }
        )
    return objects
