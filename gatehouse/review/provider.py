"""Converts a resource of the Kubernetes provider to the object that it makes."""

import re
from typing import Any

from gatehouse.review.model import Body

# Attributes whose keys are the user's. Other dicts are blocks.
_MAPS = frozenset(
    "annotations binary_data capacity data labels limits match_labels node_selector parameters requests selector "
    "volume_attributes".split()
)
# Blocks that repeat, and what Kubernetes calls the list.
_LISTS = {
    **{name: f"{name}s" for name in "container init_container option path port rule subject toleration".split()},
    **{name: f"{name}s" for name in "topology_spread_constraint volume volume_claim_template volume_mount".split()},
    **{name: name for name in "egress env env_from from image_pull_secrets ingress items ports tls to".split()},
}
_FROM_THE_SERVER = ("id", "uid", "generation", "resource_version", "self_link", "status", "default_secret_name")
_ONLY_TERRAFORMS = re.compile(r"wait_.*|timeouts|provider|.*_wo")


def kind_of(resource_type: str) -> str:
    words = re.sub(r"^kubernetes_|_v\d+(beta\d+)?$", "", resource_type).replace("daemonset", "daemon_set")
    return words.title().replace("_", "")


def as_object(resource_type: str, attributes: Body) -> Body:
    own = {key: value for key, value in attributes.items() if not _ONLY_TERRAFORMS.fullmatch(key)}
    return {**_block(own), "kind": kind_of(resource_type)}


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    capitals = {"ip": "IP", "ips": "IPs", "pid": "PID", "ipc": "IPC", "urls": "URLs"}
    return first + "".join(capitals.get(word, word.title()) for word in rest)


def _block(attributes: Body, parent: str = "") -> Body:
    """Converts a block, and leaves out unset attributes, which the provider writes as null or as a zero value."""
    block: Body = {}
    for name, value in attributes.items():
        if value in (None, False, "", [], {}) and not (name in ("replicas", "max_unavailable") and value == 0):
            continue
        if name in _FROM_THE_SERVER or name in ("cluster_ips", "ip_families"):
            continue
        if isinstance(value, dict) and name in _MAPS and not {"match_labels", "match_expressions"} & value.keys():
            block[_camel(name)] = value
        elif isinstance(value, dict) or (isinstance(value, list) and all(isinstance(v, dict | None) for v in value)):
            members: list[Any] = [
                _block(member or {}, name) for member in (value if isinstance(value, list) else [value])
            ]
            repeats = name in _LISTS and parent != "service"  # a backend has one port
            block[_camel(_LISTS[name] if repeats else name)] = members if repeats or len(members) > 1 else members[0]
        else:
            block[_camel(name)] = value
    return block
