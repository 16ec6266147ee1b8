"""Recognises the reloader in a headscale pod, so that its arrival is one change and not thirty."""

import json
from typing import Any

from constructs_lib.contract import HEADSCALE, NAME_LABEL
from constructs_lib.headscale.reloader import names
from constructs_lib.headscale.reloader.report import CONTAINER, POLICY_FILE, RECORDS_FILE
from gatehouse.review.documents import at, from_json, items, mapping
from gatehouse.review.model import Body

CONFIG = ("data", "config.json")
_POD = ("spec", "template", "spec")
_FIELDS = "args command env image imagePullPolicy name resources securityContext startupProbe volumeMounts workingDir"
_SECURITY = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": True}
_MOUNTED = (CONTAINER, "config", "data", "socket")
_FOLDER = "/var/run/headscale"


def is_servers(body: Any) -> bool:
    return bool(at(body, "metadata", "labels", NAME_LABEL) == HEADSCALE)


def _is_ours(container: Any) -> bool:
    """One that `pod_spec` has given more is not recognised, and so is listed."""
    return (
        mapping(container).keys() <= {*_FIELDS.split()}
        and at(container, "name") in (CONTAINER, names.PREPARING)
        and (at(container, "command"), at(container, "securityContext")) == (names.COMMAND, _SECURITY)
        and [at(each, "name") for each in items(at(container, "env"))] == ["HEADSCALE_CONFIG"]
        and all(at(mount, "name") in _MOUNTED for mount in items(at(container, "volumeMounts")))
    )


def gained_reloader(old: Any, new: Any) -> Body | None:
    """Returns the sidecar, if a server's StatefulSet had none before."""
    if not is_servers(new) or any(at(each, "name") == CONTAINER for each in items(at(old, *_POD, "containers"))):
        return None
    return next(filter(_is_ours, items(at(new, *_POD, "containers"))), None)


def strip_new_reloader(kind: str, old: Body, new: Body) -> None:
    """Removes what comes with the reloader from an object of a server that had none."""
    if kind == "StatefulSet" and gained_reloader(old, new):
        _strip_pod(mapping(at(old, *_POD)), at(new, *_POD))
    elif kind == "ConfigMap" and is_servers(new) and at(old, *CONFIG) and at(new, *CONFIG):
        _move_files(old["data"], new["data"])


def _strip_pod(old: Body, new: Body) -> None:
    for key in ("containers", "initContainers"):
        if kept := [each for each in items(new.pop(key, None)) if not _is_ours(each)]:
            new[key] = kept
    volumes = items(new.get("volumes"))
    volumes[:] = [each for each in volumes if not str(at(each, "configMap", "name")).endswith(names.SUFFIX)]
    if "shareProcessNamespace" not in old:
        new.pop("shareProcessNamespace", None)
    probes = [mapping(at(main, "readinessProbe")) for side in (old, new) for main in items(side.get("containers"))[:1]]
    if len(probes) == 2 and at(probes[0], "httpGet", "path") == "/health" and "tcpSocket" in probes[1]:
        del probes[0]["httpGet"], probes[1]["tcpSocket"]


def _move_files(old: Body, new: Body) -> None:
    """Rewrites the files of a server with no reloader to where one with a reloader has the same settings."""
    before, after = (mapping(from_json(side[CONFIG[1]])) for side in (old, new))
    paths = {name: f"{_FOLDER}/{name}" for name in (POLICY_FILE, RECORDS_FILE)}
    dns, policy, moved = mapping(before.get("dns")), mapping(before.get("policy")), False
    if at(after, "dns", "extra_records_path") == paths[RECORDS_FILE] and "extra_records_path" not in dns:
        old[RECORDS_FILE], moved = json.dumps(dns.pop("extra_records", [])), True
        dns["extra_records_path"] = paths[RECORDS_FILE]
    if at(after, "policy", "path") == paths[POLICY_FILE] != policy.get("path") and policy.get("mode") != "database":
        old.setdefault(POLICY_FILE, "{}")
        policy["path"], moved = paths[POLICY_FILE], True
    if moved:
        old[CONFIG[1]] = new[CONFIG[1]] if before == after else json.dumps(before)
