"""The fields of Gateway API's routes that the review understands, from the standard channel of 1.5."""

from typing import Any

from gatehouse.review.model import Body

# A shape is a type, a tuple of the allowed values, a list with the shape of each member, or a dict of shapes.
_REFERENCE = {"kind": str, "namespace": str, "name": str, "port": int}
_BACKEND = {**_REFERENCE, "group": ("", "core"), "kind": ("Service",)}
_HEADERS = {"set": [{"name": str, "value": str}], "add": [{"name": str, "value": str}], "remove": [str]}
_NEW_PATH = {"type": ("ReplaceFullPath", "ReplacePrefixMatch"), "replaceFullPath": str, "replacePrefixMatch": str}
_VALUES = [{"type": ("Exact", "RegularExpression"), "name": str, "value": str}]
_CORS_LISTS = {key: [str] for key in ("allowOrigins", "allowMethods", "allowHeaders", "exposeHeaders")}

FILTERS: dict[str, tuple[str, Body]] = {  # by type: the field with its settings, and their shape
    "RequestHeaderModifier": ("requestHeaderModifier", _HEADERS),
    "ResponseHeaderModifier": ("responseHeaderModifier", _HEADERS),
    "RequestRedirect": (
        "requestRedirect",
        {"scheme": str, "hostname": str, "port": int, "path": _NEW_PATH, "statusCode": int},
    ),
    "URLRewrite": ("urlRewrite", {"hostname": str, "path": _NEW_PATH}),
    "RequestMirror": (
        "requestMirror",
        {"backendRef": _BACKEND, "percent": int, "fraction": {"numerator": int, "denominator": int}},
    ),
    "CORS": ("cors", {**_CORS_LISTS, "allowCredentials": bool, "maxAge": int}),
    "ExtensionRef": ("extensionRef", {"group": str, "kind": str, "name": str}),
}
_PARENT = {**_REFERENCE, "group": ("gateway.networking.k8s.io", "", "core"), "sectionName": str}
SPEC = {"parentRefs": [_PARENT], "hostnames": [str], "rules": [dict]}

_RULE = {"name": str, "backendRefs": [{**_BACKEND, "weight": int}]}
_PATH = {"type": ("PathPrefix", "Exact", "RegularExpression"), "value": str}
RULES: dict[str, Body] = {  # by the route's kind
    "HTTPRoute": {
        **_RULE,
        "matches": [{"path": _PATH, "method": str, "headers": _VALUES, "queryParams": _VALUES}],
        "filters": [dict],
        "timeouts": {"request": str, "backendRequest": str},
    },
    "GRPCRoute": {
        **_RULE,
        "matches": [{"method": {"type": ("Exact",), "service": str, "method": str}, "headers": _VALUES}],
        "filters": [dict],
    },
    "TLSRoute": _RULE,
}
KINDS = tuple(RULES)

BACKEND_TLS = "BackendTLSPolicy"
BACKEND_TLS_SPEC = {
    "targetRefs": [{"group": ("",), "kind": ("Service",), "name": str, "sectionName": str}],
    "validation": {"caCertificateRefs": [{"group": ("",), "kind": ("Secret",), "name": str}], "hostname": str},
}

Unread = dict[str, list[Any]]


def understood(value: Any, shape: Any, unread: Unread, path: str = "") -> Any:
    """Returns the part of `value` that has the shape, and adds the rest to `unread` by its path."""
    if isinstance(shape, dict) and isinstance(value, dict):
        fields = {
            key: understood(each, shape.get(key), unread, f"{path}.{key}".removeprefix("."))
            for key, each in value.items()
        }
        return {key: each for key, each in fields.items() if each is not None}
    if isinstance(shape, list) and isinstance(value, list):
        return [known for each in value if (known := understood(each, shape[0], unread, path)) is not None]
    if value is None or type(value) is shape or (isinstance(shape, tuple) and value in shape):
        return value
    unread.setdefault(path or "spec", []).append(value)
    return None
