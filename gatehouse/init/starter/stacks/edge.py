"""A zone, and the server that answers for it."""

from pathlib import Path

from constructs import Construct

from constructs_lib import ClusterStack, CoreDns, Zone
from stacks.environments import Environment

ZONES = Path(__file__).parent / "zones"


class EdgeStack(ClusterStack):
    def __init__(self, scope: Construct, id: str, environment: Environment) -> None:
        super().__init__(scope, id, cluster=environment.cluster, backend=environment.backend)

        zone = Zone.from_file(ZONES / "example.test.zone", origin="example.test")
        self.dns = CoreDns(self, "dns", namespace="dns", zones=[zone], service_type="NodePort", node_port=30053)
