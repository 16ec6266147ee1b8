"""The embedded cluster as a `Cluster` to deploy to."""

from constructs_lib import Cluster, Image
from constructs_lib.dns.server.config import DEFAULT_IMAGE
from gatehouse.cluster import (
    BUSYBOX_IMAGE,
    CONTEXT,
    COREDNS_IMAGE,
    NODE_PORT_RANGE,
    PYTHON_IMAGE,
    TRAEFIK_IMAGE,
    EmbeddedCluster,
)


def embedded_cluster(embedded: EmbeddedCluster | None = None) -> Cluster:
    """Returns the `Cluster` for `embedded`, or for this project's embedded cluster.

    Its built-in images replace the default ones, unless it pulls images or has a program of that name.
    """
    embedded = embedded or EmbeddedCluster.find()
    built_in = {
        DEFAULT_IMAGE: COREDNS_IMAGE,
        "traefik": TRAEFIK_IMAGE,
        "busybox": BUSYBOX_IMAGE,
        "python": PYTHON_IMAGE,
    }
    sources = embedded.sources
    return Cluster(
        kubeconfig=embedded.kubeconfig,
        context=CONTEXT,
        node_port_range=NODE_PORT_RANGE,
        image_replacements={old: new for old, new in built_in.items() if not sources.provide(Image.parse(old).name)},
        wait=not embedded.control_plane_only,
        known_by="context",  # it is often discarded and made again
    )
