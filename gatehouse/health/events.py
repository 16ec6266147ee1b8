"""The events of a namespace, and what their messages mean."""

import re
from dataclasses import dataclass
from datetime import datetime

from gatehouse.health.cause import Kind
from gatehouse.health.hiding import Hider
from gatehouse.verify.api import Api, ForbiddenError, Object

_MISSING = re.compile(r'(?i)(secret|configmap|persistentvolumeclaim) "([^"]+)" not found')
_MISSING_KEY = re.compile(r"couldn't find key|references non-existent \w+ key")
_KINDS = {"secret": "Secret", "configmap": "ConfigMap", "persistentvolumeclaim": "claim"}


@dataclass(frozen=True)
class Event:
    kind: str
    name: str
    uid: str
    reason: str
    message: str
    first: datetime
    last: datetime
    warning: bool


def events_in(api: Api, namespace: str) -> list[Event]:
    """Returns the events, oldest first. There are none for a role that may not read them."""
    try:
        return sorted(map(_event, api.every("v1", "Event", namespace)), key=lambda event: event.last)
    except ForbiddenError:
        return []


def _event(item: Object) -> Event:
    about = item["involvedObject"]
    first = item.get("firstTimestamp") or item.get("eventTime") or item["metadata"]["creationTimestamp"]
    last = (item.get("series") or {}).get("lastObservedTime") or item.get("lastTimestamp") or first
    kind, name, uid = (about.get(field, "") for field in ("kind", "name", "uid"))
    times = datetime.fromisoformat(first), datetime.fromisoformat(last)
    warning = item.get("type") == "Warning"
    return Event(kind, name, uid, item.get("reason", ""), item.get("message", "").strip(), *times, warning)


def missing(message: str) -> str | None:
    """Returns what a message of the kubelet or the scheduler says is missing, if it says that."""
    if found := _MISSING.search(message):
        return f"a pod needs the {_KINDS[found[1].lower()]} {found[2]}, which does not exist"
    return f"a pod needs a key that does not exist: {message}" if _MISSING_KEY.search(message) else None


def unscheduled(message: str) -> tuple[Kind, str]:
    if text := missing(message):
        return Kind.MISSING, text
    reasons = re.split(r" (?:no new claims to deallocate, )?preemption: ", message)[0]
    return Kind.SCHEDULING, f"a pod cannot be scheduled: {reasons}"


def failed_probe(message: str, hider: Hider) -> str:
    """After the colon comes the probe's own output, which may hold anything."""
    what, _, output = message.partition(":")
    return f"the {what.lower()}: {hider.line(output.strip())}".rstrip(": ")


def unpulled(image: str, message: str) -> str:
    """The runtime wraps its error several times, each time with the image's name."""
    wrappers = r'(?i)(?:(?:back-off pulling|failed to pull(?: and unpack)?) image|failed to resolve \w+) "[^"]*":? ?'
    reason = re.sub(wrappers + r"|ErrImagePull: |rpc error: code = \w+ desc = |failed to resolve image: ", "", message)
    return f"the image {image} cannot be pulled" + f": {reason}" * bool(reason)
