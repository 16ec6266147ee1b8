"""The HeadscaleUser kind. Its first five fields are those of the pcloud project's, whose resources keep working."""

from typing import Any

from constructs_lib.headscale.pre_auth_key import MAX_LIFETIME, MIN_LIFETIME, TAG, PreAuthKey
from constructs_lib.headscale.reconciler.names import DEFAULT_LIFETIME, GROUP, KIND, VERSION
from constructs_lib.resources.crd_definition import namespaced_definition


def _field(kind: str, description: str, **rules: object) -> dict[str, object]:
    return {"type": kind, "description": description, **rules}


_KEY = {
    "enabled": _field("boolean", "Whether the user has a key."),
    "secretName": _field("string", "The Secret that gets the key, under authkey."),
    "reusable": _field("boolean", "True by default. Another key is replaced once it is used."),
    "ephemeral": _field("boolean", "Whether a machine that joined with it is removed when it goes offline."),
    "tags": _field("array", "Given to the machines that join.", items={"type": "string", "pattern": f"^{TAG}$"}),
    "lifetimeSeconds": _field(
        "integer",
        "90 days by default. A key is replaced after two thirds of it.",
        minimum=int(MIN_LIFETIME.total_seconds()),
        maximum=int(MAX_LIFETIME.total_seconds()),
    ),
}
_SHUT_OUT = {
    "enabled": _field("boolean", "Expires the user's keys and machines, now and later. No user is made or deleted."),
    "watchLogins": _field("boolean", "True by default. Looks for new logins every 2 seconds, and not every 30."),
}
_SPEC = {
    "name": _field("string", "The user's name in headscale. By default, that of the resource."),
    "headscaleAddress": _field("string", "Ignored: a controller speaks only to its own server."),
    "preAuthKey": {"type": "object", "properties": _KEY},
    "shutOut": {"type": "object", "properties": _SHUT_OUT},
    "deletionPolicy": _field(
        "string", "Delete removes the user and its machines with the resource.", enum=["Retain", "Delete"]
    ),
}
_CONDITION = {field: {"type": "string"} for field in ("type", "status", "reason", "message", "lastTransitionTime")}
_STATUS = {
    "ready": {"type": "boolean"},
    "observedGeneration": {"type": "integer"},
    "keyExpiresAt": {"type": "string"},
    "conditions": {"type": "array", "items": {"type": "object", "properties": _CONDITION}},
}
DEFINITION = namespaced_definition(
    GROUP,
    VERSION,
    KIND,
    spec={"type": "object", "properties": _SPEC},
    status={"type": "object", "properties": _STATUS},
    additionalPrinterColumns=[
        {"name": name, "type": "string", "jsonPath": path}
        for name, path in (
            ("User", ".spec.name"),
            ("Ready", ".status.conditions[0].status"),
            ("Reason", ".status.conditions[0].reason"),
            ("Key expires", ".status.keyExpiresAt"),
        )
    ],
)


def user_spec(user_name: str, key: PreAuthKey | None, *, retain: bool) -> tuple[dict[str, Any], bool]:
    """Returns the spec without default values, and whether it has a field that the pcloud project's CRD would drop."""
    spec: dict[str, Any] = {"name": user_name, **({} if retain else {"deletionPolicy": "Delete"})}
    if key is None:
        return spec, not retain
    added = {
        "reusable": None if key.reusable else False,
        "ephemeral": key.ephemeral or None,
        "tags": key.tags or None,
        "lifetimeSeconds": None if key.expires_after == DEFAULT_LIFETIME else int(key.expires_after.total_seconds()),
    }
    given = {field: value for field, value in added.items() if value is not None}
    return {**spec, "preAuthKey": {"enabled": True, "secretName": key.secret_name, **given}}, bool(given) or not retain
