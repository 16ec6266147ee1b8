"""Recognises the parts that take copies of a headscale server's data, so that they are one change and not fifty."""

from typing import Any

from constructs_lib.contract import HEADSCALE, NAME_LABEL
from constructs_lib.headscale.backup import postgres
from constructs_lib.headscale.backup.copier import names
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.model import Body
from gatehouse.review.pod_template import TEMPLATE, containers

_APPLICATIONS = {"StatefulSet": HEADSCALE, "CronJob": names.APPLICATION}
_COMMANDS = {names.CONTAINER: names.COMMAND, names.POSTGRES_CONTAINER: postgres.COMMAND}
_FIELDS = """args command env image imagePullPolicy name resources securityContext terminationMessagePolicy volumeMounts
    workingDir"""
_SECURITY = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": True}
_VARIABLES = (names.DATA, names.WORK, names.COPIES, names.DATABASE, names.SERVER_IMAGE)


def copiers(kind: str, body: Any) -> dict[str, Body]:
    """Returns the backup containers of a server or its schedule, by name. One that has more than ours is left out."""
    if kind not in _APPLICATIONS or at(body, "metadata", "labels", NAME_LABEL) != _APPLICATIONS[kind]:
        return {}
    return {each["name"]: each for each in containers(at(body, *TEMPLATE[kind])) if _is_ours(each)}


def is_schedule(kind: str, body: Any) -> bool:
    found = copiers(kind, body) if kind == "CronJob" else {}
    return names.CONTAINER in found and len(found) == len(containers(at(body, *TEMPLATE[kind])))


def strip_copiers(kind: str, body: Body) -> None:
    """Removes those containers and their own volumes. They follow the server's settings, and a reader has the rest."""
    if not (found := list(copiers(kind, body).values())) or (kind == "CronJob" and not is_schedule(kind, body)):
        return
    spec = at(body, *TEMPLATE[kind], "spec")
    for key in {"containers", "initContainers"} & spec.keys():
        spec[key] = [each for each in items(spec[key]) if each not in found]
        if not spec[key]:
            del spec[key]
    volumes = items(spec.get("volumes"))
    volumes[:] = [volume for volume in volumes if not _is_own_volume(volume)]


def _is_ours(container: Body) -> bool:
    security = {key: value for key, value in mapping(container.get("securityContext")).items() if "runAs" not in key}
    variables = (str(at(each, "name")) for each in items(container.get("env")))
    return (
        (str(container.get("name")), container.get("command")) in list(_COMMANDS.items())
        and container.keys() <= {*_FIELDS.split()}
        and security == _SECURITY
        and all(name in _VARIABLES or name.startswith("PG") for name in variables)
    )


def _is_own_volume(volume: Any) -> bool:
    has_program = str(at(volume, "configMap", "name")).endswith(names.SUFFIX)
    return volume == {"name": names.WORK_VOLUME, "emptyDir": {}} or (
        at(volume, "name") == names.PROGRAM_VOLUME and has_program
    )
