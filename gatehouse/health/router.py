"""Reads what is wrong from the logs of a Traefik pod: that of its router sidecar, and that of Traefik itself."""

import re

from constructs_lib.contract import NAME_LABEL, ROUTER, TRAEFIK, TRAEFIK_CONTAINER, selector
from constructs_lib.routing.traefik import LIVE_FOLDER
from gatehouse.errors import CommandError
from gatehouse.review.documents import at, items
from gatehouse.review.secret_text import without_shapes
from gatehouse.verify.api import Api, Object

LOG_LINES = 2000
MAX_PODS = 3  # they all read the same objects

_ROUTER_LINE = re.compile(r"\S+ \S+ (?:ERROR|INFO (No longer so:)) (.+)")
_KEEPS_UNREADY = ("The router ", "There is no default certificate")
_REFUSED_FILE = re.compile(r' ERR .*?error="((?:[^"\\]|\\.)*)".*providerName=file| ERR (.*\*file\.Provider.*)')


def has_router(pod: Object) -> bool:
    sidecars = [each["name"] for each in items(at(pod, "spec", "initContainers"))]
    return at(pod, "metadata", "labels", NAME_LABEL) == TRAEFIK and ROUTER in sidecars


def standing(log: str) -> list[str]:
    """The problems that a router has logged, and has not taken back."""
    found: dict[str, None] = {}
    for line in filter(None, map(_ROUTER_LINE.fullmatch, log.splitlines())):
        if line[1]:
            found.pop(line[2], None)
        else:
            found[line[2]] = None
    return list(found)


def why_unready(api: Api, pod: Object) -> str | None:
    """Says why the router keeps a pod from becoming ready. The text is the pod's own, so the caller must clean it."""
    if found := [problem for problem in standing(_log(api, pod, ROUTER)) if problem.startswith(_KEEPS_UNREADY)]:
        return without_shapes(" ".join(found))
    for name in (each["name"] for each in pod["spec"]["containers"] if TRAEFIK_CONTAINER.fullmatch(each["name"])):
        if refusals := _REFUSED_FILE.findall(_log(api, pod, name)):
            reason = "".join(refusals[-1]).replace(f"{LIVE_FOLDER}/", "")
            return without_shapes(f"Traefik refuses its dynamic configuration, so check values['dynamic']: {reason}")
    return None


def router_problems(api: Api, namespace: str, controller: str) -> list[str]:
    """What the routers of a controller say is wrong now. The list is empty if their logs cannot be read."""
    labels = ",".join(f"{key}={value}" for key, value in selector(TRAEFIK, controller).items())
    try:
        pods = [pod for pod in api.every("v1", "Pod", namespace, labels=labels) if has_router(pod)]
    except CommandError:
        return []
    pods.sort(key=lambda pod: "deletionTimestamp" in pod["metadata"])
    return list(dict.fromkeys(problem for pod in pods[:MAX_PODS] for problem in standing(_log(api, pod, ROUTER))))


def _log(api: Api, pod: Object, container: str) -> str:
    try:
        return api.log(pod["metadata"]["namespace"], pod["metadata"]["name"], container, LOG_LINES, previous=False)
    except CommandError:
        return ""
