"""The clusters that this project deploys to, by the name given in GATEHOUSE_ENV."""

from constructs_lib import Cluster, ConfigError
from gatehouse.embedded import embedded_cluster

ENVIRONMENTS = {
    "embedded": embedded_cluster(),
    "production": Cluster(kubeconfig="~/.kube/config", context="production"),
}


def cluster_of(environment: str) -> Cluster:
    if environment not in ENVIRONMENTS:
        raise ConfigError(
            f"GATEHOUSE_ENV is {environment!r}; use one of {', '.join(ENVIRONMENTS)}, "
            "or add yours to stacks/environments.py"
        )
    return ENVIRONMENTS[environment]
