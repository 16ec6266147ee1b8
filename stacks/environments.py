"""The clusters that this project deploys to, by the name given in GATEHOUSE_ENV."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from constructs_lib import Cluster, ConfigError, Derp, Issuer
from gatehouse.cluster import NODE_IP, EmbeddedCluster
from gatehouse.embedded import embedded_cluster


@dataclass(frozen=True, kw_only=True)
class Environment:
    cluster: Cluster
    """It must allow the node ports 53, 80 and 443."""
    public_address: str
    """Where the world reaches a node."""
    private_address: str
    """A free address near the start of the cluster's Service range."""
    certificate: Issuer | Mapping[str, Path]
    """A cert-manager issuer, or the files of a TLS Secret."""
    headscale: bool = True
    """Off where its image cannot be pulled."""
    derp: Derp = field(default_factory=Derp)
    """Where pods have no way out, the server needs a relay of its own."""


ENVIRONMENTS = {
    "embedded": Environment(
        cluster=embedded_cluster(),
        public_address=NODE_IP,
        private_address="10.96.0.80",
        certificate=EmbeddedCluster.find().tls_files,
        headscale=EmbeddedCluster.find().sources.provide("headscale"),
        derp=Derp(embedded=True, urls=[], host_port=True),
    ),
    "production": Environment(
        cluster=Cluster(kubeconfig="~/.kube/config", context="production", node_port_range=(53, 32767)),
        public_address="192.0.2.1",
        private_address="10.96.0.80",
        certificate=Issuer("letsencrypt"),
    ),
}


def environment_named(name: str) -> Environment:
    if name not in ENVIRONMENTS:
        raise ConfigError(
            f"GATEHOUSE_ENV is {name!r}; use one of {', '.join(ENVIRONMENTS)}, or add yours to stacks/environments.py"
        )
    return ENVIRONMENTS[name]
