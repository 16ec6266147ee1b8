"""Usage: large.py RECORDS HOSTS"""

import sys

from cdktf import App

from constructs_lib import Cluster, ClusterStack, CoreDns, IngressController, ServiceRef, Zone

records, hosts = map(int, sys.argv[1:])
app = App()
stack = ClusterStack(app, "edge", cluster=Cluster(context="production"))
zone = Zone("example.test", nameservers=["ns1"])
for number in range(records):
    zone.add(f"h{number}", "A", f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}")
dns = CoreDns(stack, "dns", namespace="dns", zones=[zone])
public = IngressController(stack, "public", namespace="edge", addresses=["192.0.2.1"], dns=dns)
for number in range(hosts):
    public.publish(ServiceRef(f"app{number}", f"team{number % 10}", [80]), host=f"app{number}.example.test")
app.synth()
