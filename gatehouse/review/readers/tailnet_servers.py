"""Finds a headscale server's policy among the reviewed objects, and says what it allows."""

import re
from collections.abc import Sequence
from typing import Any

from constructs_lib.checks.errors import ConfigError
from constructs_lib.contract import HEADSCALE, INSTANCE_LABEL, NAME_LABEL
from constructs_lib.headscale import hujson
from constructs_lib.headscale.policy import checked_fields
from constructs_lib.headscale.policy_access import Access
from constructs_lib.headscale.reconciler.names import KIND
from gatehouse.review.change import Changes
from gatehouse.review.documents import at, from_json, items, mapping
from gatehouse.review.edge.reloader import CONFIG
from gatehouse.review.edge.subnet_router import is_subnet_router
from gatehouse.review.model import UNKNOWN
from gatehouse.review.objects import Item
from gatehouse.review.pod_template import TEMPLATE, containers
from gatehouse.review.readers.tailnet_access import reach_of, shortened

POLICY_KEY = re.compile(r"(?i)acl|policy")


def controller_of(objects: Sequence[Item], namespace: str) -> tuple[Item, str] | None:
    """Returns the controller that acts in `namespace`, and its server's address."""
    for item in objects:
        for container in containers(at(item.body, *TEMPLATE[item.kind])) if item.kind == "StatefulSet" else ():
            flags = dict(str(each).partition("=")[::2] for each in items(container.get("args")))
            if "--server" in flags and namespace in flags.get("--namespaces", "").split(","):
                return item, flags["--server"]
    return None


def server_of(objects: Sequence[Item], namespace: str) -> tuple[str, str] | None:
    """Returns the namespace and the name of the server that the controller for `namespace` speaks to."""
    controller = controller_of(objects, namespace)
    server = controller and re.match(r"http://([^.]+)\.([^.]+)\.svc\.", controller[1])
    return (server[2], server[1]) if server else None


def files_of(objects: Sequence[Item], server: tuple[str, str] | None) -> dict[str, Any]:
    """Returns the files in a server's ConfigMaps. There are none if it is not among the objects."""
    files: dict[str, Any] = {}
    for item in objects:
        labels = mapping(at(item.body, "metadata", "labels"))
        if item.kind == "ConfigMap" and labels.get(NAME_LABEL) == HEADSCALE:
            files |= mapping(item.body.get("data")) if (item.namespace, labels.get(INSTANCE_LABEL)) == server else {}
    return files


def access_in(files: dict[str, Any]) -> Access | None:
    """Returns None if the files of a server do not say what its policy is."""
    if at(from_json(files.get(CONFIG[1])), "policy", "mode") == "database":
        return None
    return access_of(next((text for key, text in files.items() if POLICY_KEY.search(key)), None))


def access_of(text: Any) -> Access | None:
    """Returns None for a policy that headscale 0.29 would not take, such as one for an older version."""
    try:
        policy = {} if text is None else hujson.parse(str(text), "policy")
        for route in late_routes(mapping(policy).get("autoApprovers")):
            del policy["autoApprovers"]["routes"][route]
        return Access(checked_fields(policy))
    except ConfigError:
        return None


def late_routes(approvers: Any) -> dict[str, Any]:
    """Returns the approvers of the routes that are known only at apply, which a subnet router may add."""
    return {route: each for route, each in mapping(at(approvers, "routes")).items() if UNKNOWN in route}


def shut_out_of(changes: Changes, server: tuple[str, str]) -> set[str]:
    """The names that are shut out of a server after the deploy, in lower case."""
    users = (item for item in changes.everywhere if item.kind == KIND and at(item.body, "spec", "shutOut", "enabled"))
    own = (item for item in users if server_of(changes.everywhere, item.namespace) == server)
    return {str(at(item.body, "spec", "name") or item.name).lower() for item in own}


def reached(access: Access | None, sources: Sequence[str]) -> tuple[str, list[str]]:
    """Returns the text, which is empty for nothing, and what did not fit into it."""
    if access is None:
        return "whatever the server's policy allows", []
    if not access.limits:
        return "every machine and route, as the server's policy has no rules", []
    return shortened(found) if (found := reach_of(access, sources)) else ("", [])


def router_tags(objects: Sequence[Item]) -> dict[tuple[str, str], str]:
    """The tag of each subnet router, by its namespace and name. It is that of the key which its pods mount."""
    keys = ((item.namespace, at(item.body, "spec", "preAuthKey")) for item in objects if item.kind == KIND)
    tags = {(namespace, str(at(key, "secretName"))): items(at(key, "tags")) for namespace, key in keys}
    return {
        (item.namespace, item.name): str(tag)
        for item in objects
        if item.kind == "StatefulSet" and is_subnet_router(item.body)
        for volume in items(at(item.body, *TEMPLATE[item.kind], "spec", "volumes"))
        if at(volume, "name") == "key"
        for tag in tags.get((item.namespace, str(at(volume, "secret", "secretName"))), ())
    }
