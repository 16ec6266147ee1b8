"""Checks a headscale user and its key, by what the controller last found. It asks headscale every 30 seconds."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from constructs_lib.headscale.reconciler.names import AUTH_KEY, GROUP, KIND, NO_SUCH_USER, SHUT_OUT
from gatehouse.health.hiding import safe
from gatehouse.health.workloads import condition
from gatehouse.review.documents import at
from gatehouse.review.secret_text import without_shapes
from gatehouse.verify.api import ForbiddenError
from gatehouse.verify.live import LiveCluster, Object


@dataclass(frozen=True)
class TailnetUser:
    subject: str
    faults: list[str]
    key_expires: datetime | None
    rotated: bool
    """False for a key from elsewhere, which the controller does not replace before it expires."""
    shut_out: bool
    """True if the code shuts this user out."""


def users_in(live: LiveCluster, namespace: str, objects: list[Object]) -> Iterator[TailnetUser]:
    for wanted in objects:
        is_user = wanted["kind"] == KIND and wanted["apiVersion"].startswith(f"{GROUP}/")
        if is_user and (found := live.object(namespace, wanted)):
            yield _user(live, found, shut_out=bool(at(wanted, "spec", "shutOut", "enabled")))


def _user(live: LiveCluster, resource: Object, *, shut_out: bool) -> TailnetUser:
    metadata, status, ready = resource["metadata"], resource.get("status", {}), condition(resource, "Ready")
    faults, expires = [], _time(status.get("keyExpiresAt"))
    if "ready" not in status or status.get("observedGeneration", metadata["generation"]) != metadata["generation"]:
        faults.append("its controller has not seen it yet")
    elif not status["ready"]:
        faults.append(safe(without_shapes(f"{ready.get('reason', 'it is not ready')}: {ready.get('message', '')}")))
    elif shut_out and ready.get("reason") not in (SHUT_OUT, NO_SUCH_USER):
        faults.append("its controller treats it as an ordinary user")
    if expires and expires <= live.api.now:
        faults.append(f"its key expired on {expires:%Y-%m-%d at %H:%M} UTC")
    key = at(resource, "spec", "preAuthKey") or {}
    if key.get("enabled") and (name := key.get("secretName")):
        try:
            if not at(live.find("secret", metadata["namespace"], name), "data", AUTH_KEY):
                faults.append(safe(f"its key is not in the Secret {name}"))
        except ForbiddenError:
            pass  # the status still says whether the controller found the key there
    subject = f"{metadata['namespace']}/{metadata['name']}"
    return TailnetUser(subject, faults, expires, ready.get("reason") != "KeyKept", shut_out)


def _time(text: str | None) -> datetime | None:
    try:
        time = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return time if time.tzinfo and time.year > 1 else None  # headscale writes the year 1 for a key with no expiry
