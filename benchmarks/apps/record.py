"""Usage: record.py CLUSTER_IP ADDRESS"""

import sys

from cdktf import App

from constructs_lib import ClusterStack, CoreDns, Zone
from gatehouse.embedded import embedded_cluster

zone = Zone("example.test", nameservers=["ns1"])
zone.add("www", "A", sys.argv[2])
app = App()
CoreDns(
    ClusterStack(app, "edge", cluster=embedded_cluster()), "dns", namespace="dns", zones=[zone], cluster_ip=sys.argv[1]
)
app.synth()
