"""The clusters that this project deploys to, by the name given in GATEHOUSE_ENV."""

from dataclasses import dataclass

from constructs_lib import Cluster, ConfigError, KubernetesState
from gatehouse.embedded import embedded_cluster


@dataclass(frozen=True)
class Environment:
    cluster: Cluster
    backend: KubernetesState | None = None


ENVIRONMENTS = {
    "embedded": Environment(embedded_cluster()),
    "production": Environment(Cluster(context="production"), KubernetesState("PROJECT_ID")),
}


def environment_named(name: str) -> Environment:
    if name not in ENVIRONMENTS:
        raise ConfigError(f"GATEHOUSE_ENV is {name!r}; use one of {', '.join(ENVIRONMENTS)}")
    return ENVIRONMENTS[name]
