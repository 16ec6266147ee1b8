"""Recognises the router in a Traefik pod, so that its arrival is one change and not fifty."""

from typing import Any

from constructs_lib.contract import ROUTER, ROUTER_PROGRAM
from constructs_lib.routing import traefik
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.edge.controller import DYNAMIC, ROUTER_SETTINGS, STATIC, is_traefiks
from gatehouse.review.model import Body

_POD = ("spec", "template", "spec")
_COMMAND = ["python3", "-B", "-m", "constructs_lib.ingress.router"]
_FIELDS = "command image imagePullPolicy name readinessProbe resources restartPolicy securityContext workingDir"
_SECURITY = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": True}
_MOUNTED = ("config", "program", "routes")
_TRAEFIKS_MOUNTS = (
    {"name": "routes", "mountPath": traefik.LIVE_FOLDER},
    {
        "name": "config",
        "mountPath": f"{traefik.LIVE_FOLDER}/{traefik.DYNAMIC_FILE}",
        "subPath": traefik.DYNAMIC_FILE,
        "readOnly": True,
    },
)
# The static settings that come with the router: each with its value before, and its value after.
_SETTINGS: dict[tuple[str, ...], tuple[object, object]] = {
    ("api", "dashboard"): (None, False),
    ("entryPoints", traefik.PROBE, "forwardedHeaders", "trustedIPs"): (None, ["127.0.0.1/32"]),
    ("providers", "file", "directory"): (None, traefik.LIVE_FOLDER),
    ("providers", "file", "filename"): (f"{traefik.FOLDER}/{traefik.DYNAMIC_FILE}", None),
    ("providers", "file", "watch"): (False, None),
}


def router_in(deployment: Any) -> Body | None:
    """Returns the router's container. One that `pod_spec` has given more is not recognised, and so is listed."""
    for each in map(mapping, items(at(deployment, *_POD, "initContainers")) if is_traefiks(deployment) else ()):
        mounts = [at(mount, "name") for mount in items(each.get("volumeMounts"))]
        usual = each.keys() <= {*_FIELDS.split(), "volumeMounts"} and all(name in _MOUNTED for name in mounts)
        if usual and (each.get("name"), each.get("command"), each.get("securityContext")) == (
            ROUTER,
            _COMMAND,
            _SECURITY,
        ):
            return each
    return None


def gains_router(old: Any, new: Any) -> bool:
    had = any(at(each, "name") == ROUTER for each in items(at(old, *_POD, "initContainers")))
    return not had and router_in(new) is not None


def is_program(name: str, body: Any) -> bool:
    return name.endswith(ROUTER_PROGRAM) and is_traefiks(body)


def strip_new_router(kind: str, old: Body, new: Body) -> None:
    """Removes what comes with the router from an object of a controller that had none."""
    if kind == "Deployment" and gains_router(old, new):
        _strip_pod(at(new, *_POD), router_in(new))
    elif kind == "ConfigMap" and is_traefiks(new) and at(new, *ROUTER_SETTINGS) and not at(old, *ROUTER_SETTINGS):
        _strip_files(old, new)


def _strip_pod(pod: Body, router: Body | None) -> None:
    def is_ours(volume: Any) -> bool:
        has_program = at(volume, "name") == "program" and str(at(volume, "configMap", "name")).endswith(ROUTER_PROGRAM)
        return has_program or volume == {"name": "routes", "emptyDir": {"medium": "Memory"}}

    pod["initContainers"].remove(router)
    if not pod["initContainers"]:
        del pod["initContainers"]
    volumes = items(pod.get("volumes"))
    volumes[:] = [volume for volume in volumes if not is_ours(volume)]
    for mounts in (items(at(each, "volumeMounts")) for each in items(pod.get("containers"))[:1]):
        mounts[:] = [mount for mount in mounts if mount not in _TRAEFIKS_MOUNTS]


def _strip_files(old: Body, new: Body) -> None:
    for path, values in _SETTINGS.items():
        if (at(old, *STATIC, *path), at(new, *STATIC, *path)) == values:
            for side in (old, new):
                _remove(side, *STATIC, *path)
    for section in ("middlewares", "routers"):
        for name in mapping(at(new, *DYNAMIC, "http", section)).keys() - mapping(at(old, *DYNAMIC, "http", section)):
            if name.startswith(traefik.OURS):
                _remove(new, *DYNAMIC, "http", section, name)
    for name in ("namespace", "name", "class_name", "selector"):
        _remove(new, *ROUTER_SETTINGS, name)


def _remove(holder: Any, key: str, *rest: str) -> None:
    """Removes the value at a path, and the parents that this empties."""
    if key in mapping(holder):
        if rest:
            _remove(holder[key], *rest)
        if not rest or holder[key] == {}:
            del holder[key]
