"""A pod that runs the backup containers of a server's pod apart from it, for the schedule and for the command."""

from collections.abc import Mapping, Sequence
from typing import Any

from constructs_lib.headscale.backup.copier import names

Object = dict[str, Any]

# What decides where a pod may run, who it is, and how it finds the database.
_INHERITED = """automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks hostAliases hostNetwork hostUsers
    imagePullSecrets nodeSelector priorityClassName runtimeClassName securityContext serviceAccountName tolerations"""


def backup_containers(server: Mapping[str, Any]) -> list[Object]:
    """Those in the server's pod spec. PostgreSQL's is first, if it has one."""
    ours = (names.POSTGRES_CONTAINER, names.CONTAINER)
    return [each for each in server.get("initContainers") or () if each.get("name") in ours]


def beside(server: Mapping[str, Any], arguments: Mapping[str, Sequence[str]], claim: str | None) -> Object:
    """Returns the pod spec. `arguments` has those of each container, and `claim` names the second volume."""
    *first, last = containers = [{**each, "args": arguments[each["name"]]} for each in backup_containers(server)]
    mounted = {mount["name"] for each in containers for mount in each["volumeMounts"]}
    volumes = [volume for volume in server["volumes"] if volume["name"] in mounted]
    if claim:
        volumes.append({"name": names.COPIES_VOLUME, "persistentVolumeClaim": {"claimName": claim}})
        last["volumeMounts"] = [*last["volumeMounts"], {"name": names.COPIES_VOLUME, "mountPath": names.COPIES_FOLDER}]
        last["env"] = [*last["env"], {"name": names.COPIES, "value": names.COPIES_FOLDER}]
    inherited = {key: server[key] for key in _INHERITED.split() if key in server}
    return {**inherited, "restartPolicy": "Never", "containers": [*first, last], "volumes": volumes}
