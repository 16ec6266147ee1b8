"""The server of record.py, on the Kubernetes provider's own classes. Usage: record_by_hand.py CLUSTER_IP ADDRESS"""

import sys

from cdktf import App, TerraformStack
from cdktf_cdktf_provider_kubernetes import config_map_v1, provider, service_v1
from cdktf_cdktf_provider_kubernetes import deployment_v1 as d

from gatehouse.cluster import CONTEXT, COREDNS_IMAGE, EmbeddedCluster

cluster_ip, address = sys.argv[1:]
labels, metadata = {"app": "by-hand"}, {"name": "by-hand"}
files = {
    "Corefile": "example.test:1053 {\nhealth {\nlameduck 5s\n}\nready\nfile /etc/coredns/db\n}\n",
    "db": f"$TTL 300\n@ SOA ns1 hostmaster 1 7200 3600 1209600 300\n@ NS ns1\nwww A {address}\n",
}
app = App()
stack = TerraformStack(app, "plain")
provider.KubernetesProvider(stack, "k8s", config_path=str(EmbeddedCluster.find().kubeconfig), config_context=CONTEXT)
config = config_map_v1.ConfigMapV1(stack, "config", metadata=metadata, data=files)
container = d.DeploymentV1SpecTemplateSpecContainer(
    name="coredns",
    image=COREDNS_IMAGE,
    args=["-conf", "/etc/coredns/Corefile"],
    volume_mount=[d.DeploymentV1SpecTemplateSpecContainerVolumeMount(name="config", mount_path="/etc/coredns")],
    readiness_probe={"http_get": {"path": "/ready", "port": "8181"}, "period_seconds": 1},
)
volume = d.DeploymentV1SpecTemplateSpecVolume(name="config", config_map={"name": config.metadata.name})
template = {
    "metadata": {"labels": labels, "annotations": {"version": address}},
    "spec": {"container": [container], "volume": [volume]},
}
strategy = {"rolling_update": {"max_surge": "100%", "max_unavailable": "0"}}
spec = {"replicas": "2", "selector": {"match_labels": labels}, "strategy": strategy, "template": template}
d.DeploymentV1(stack, "deployment", metadata=metadata, spec=spec)
ports = [service_v1.ServiceV1SpecPort(name=p.lower(), port=53, target_port="1053", protocol=p) for p in ("UDP", "TCP")]
service_v1.ServiceV1(
    stack, "service", metadata=metadata, spec={"selector": labels, "cluster_ip": cluster_ip, "port": ports}
)
app.synth()
