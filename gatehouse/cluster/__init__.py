"""The embedded cluster: the upstream Kubernetes programs with one real node. Importing this is cheap."""

from gatehouse.cluster.constants import (
    BUSYBOX_IMAGE,
    CLUSTER_DNS,
    CONTEXT,
    COREDNS_IMAGE,
    NODE_IP,
    NODE_PORT_RANGE,
    NODE_RESOLV_CONF,
    PYTHON_IMAGE,
    TRAEFIK_IMAGE,
)
from gatehouse.cluster.embedded import EmbeddedCluster

__all__ = [
    "BUSYBOX_IMAGE",
    "CLUSTER_DNS",
    "CONTEXT",
    "COREDNS_IMAGE",
    "NODE_IP",
    "NODE_PORT_RANGE",
    "NODE_RESOLV_CONF",
    "PYTHON_IMAGE",
    "TRAEFIK_IMAGE",
    "EmbeddedCluster",
]
