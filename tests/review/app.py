"""An edge whose settings are in settings.json, beside this file's copy. The tests review changes to those."""

import json
import os
from pathlib import Path

from cdktf import App, TerraformResource

from constructs_lib import (
    Chart,
    ClusterStack,
    ConfigMapGenerator,
    CoreDns,
    HelmRelease,
    IngressController,
    PodDnsConfig,
    Secret,
    ServiceRef,
    Volume,
    Workload,
    Zone,
)
from gatehouse.embedded import embedded_cluster

settings = json.loads(Path("settings.json").read_text())
app = App()
stack = ClusterStack(app, "edge", cluster=embedded_cluster())

zones = []
for origin in settings["zones"]:
    zones.append(Zone(origin, nameservers=settings["nameservers"]))
    for name, address in {"ns1": "192.0.2.53", **settings["hosts"]}.items():
        zones[-1].add(name, "A", address)
dns = CoreDns(stack, "dns", namespace="rv-dns", zones=zones, replicas=1)
public = IngressController(
    stack, "rv", namespace="rv-edge", addresses=["192.0.2.10"], dns=dns, replicas=1, values=settings["traefik"]
)
public.expose(dns.service, port=31053)
for port in settings["ports"]:
    public.expose(ServiceRef("ssh", "git", [22]), port=port)

volumes = {
    name: Volume(stack, name, name=name, namespace="rv-apps", **arguments)
    for name, arguments in settings["volumes"].items()
}
password = Secret(stack, "db", namespace="rv-apps", keys=settings["keys"], revision=settings["revision"])
web = Workload(
    stack,
    settings["id"],
    name="web",
    namespace="rv-apps",
    image=settings["image"],
    command=["sh", "-c", "trap exit TERM; httpd -f -p 8080 & wait"],
    port=8080,
    replicas=settings["replicas"],
    env={"PASSWORD": password.ref("password")},
    env_from=[ConfigMapGenerator(stack, "env", namespace="rv-apps", literals=settings["env"])],
    volumes={"/data": volumes[settings["mounted"]]},
    dns_config=PodDnsConfig(policy="None", nameservers=[dns], options={"ndots": settings["ndots"]}),
)
for host, tls in settings["routes"].items():
    public.publish(web.service, host=host, tls=tls)

chart = Chart.git(os.environ["DATABASE_CHART"], settings["chart"])
HelmRelease(stack, "database", namespace="rv-apps", chart=chart, values={"rules": settings["rules"]})
group = TerraformResource(stack, "group", terraform_resource_type="terraform_data")  # it needs no cloud's provider
group.add_override("input", {"cidr_blocks": settings["ranges"]})

if settings["namespace"]:  # as in a stack that does not use Gatehouse
    own = TerraformResource(stack, "own", terraform_resource_type="kubernetes_namespace_v1")
    own.add_override("metadata", {"name": "rv-own"})
app.synth()
