"""A zone, the CoreDNS that serves it, and a pod that resolves through it."""

from pathlib import Path

from constructs import Construct

from constructs_lib import Cluster, ClusterStack, CoreDns, PodDnsConfig, Workload, Zone

ZONES = Path(__file__).parent / "zones"

# The page is the answer for the short name `www`, so the pod is ready only once its resolver works.
SERVE_A_LOOKUP = "until nslookup -type=A www > /tmp/index.html; do sleep 1; done; exec httpd -f -p 8080 -h /tmp"


class EdgeStack(ClusterStack):
    def __init__(self, scope: Construct, id: str, *, cluster: Cluster) -> None:
        super().__init__(scope, id, cluster=cluster)

        zone = Zone.from_file(ZONES / "example.test.zone", origin="example.test")
        zone.add("mail", "A", "192.0.2.25")
        dns = CoreDns(self, "dns", namespace="dns", zones=[zone])

        Workload(
            self,
            "web",
            namespace="apps",
            image="busybox:1.37.0",
            command=["sh", "-c", SERVE_A_LOOKUP],
            port=8080,
            health_path="/",
            dns_config=PodDnsConfig(policy="None", nameservers=[dns], searches=["example.test"], options={"ndots": 2}),
        )
