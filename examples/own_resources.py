"""Resources from both provider packages in one stack with Gatehouse's constructs, each using the other.

Usage: own_resources.py KUBECONFIG CONTEXT CHART, where CHART is the folder of any Helm chart.
"""

import sys

from cdktf import App, TerraformStack
from cdktf_cdktf_provider_helm.provider import HelmProvider
from cdktf_cdktf_provider_helm.release import Release
from cdktf_cdktf_provider_kubernetes.deployment_v1 import DeploymentV1
from cdktf_cdktf_provider_kubernetes.namespace_v1 import NamespaceV1
from cdktf_cdktf_provider_kubernetes.provider import KubernetesProvider
from cdktf_cdktf_provider_kubernetes.service_v1 import ServiceV1

from constructs_lib import Cluster, CoreDns, IngressController, PodDnsConfig, ServiceRef, Zone

kubeconfig, context, chart = sys.argv[1:4]
app = App()

# A plain stack with its own providers. Gatehouse adds providers with an alias, so neither side follows the other's.
stack = TerraformStack(app, "edge")
KubernetesProvider(stack, "kubernetes", config_path=kubeconfig, config_context=context)
HelmProvider(stack, "helm", kubernetes={"config_path": kubeconfig, "config_context": context})
Cluster(kubeconfig=kubeconfig, context=context).attach(stack)

# Gatehouse sees that the stack declares this namespace, and waits for it.
namespace = NamespaceV1(stack, "shop", metadata={"name": "shop"})
dns = CoreDns(stack, "dns", namespace="shop", zones=[Zone("example.test", nameservers=["ns.example.net."])])
public = IngressController(stack, "public", namespace="shop", addresses=["192.0.2.1"], dns=dns)

# This Deployment resolves names through Gatehouse's CoreDNS.
labels = {"app": "web"}
container = {"name": "web", "image": "busybox:1.37.0", "command": ["httpd", "-f", "-p", "8080"]}
web = DeploymentV1(
    stack,
    "web",
    metadata={"name": "web", "namespace": namespace.metadata.name},
    spec={
        "selector": {"match_labels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"container": [container]}},
    },
)
PodDnsConfig(policy="None", nameservers=[dns], searches=["example.test"]).attach(web)

# Gatehouse publishes this Service, with its DNS record.
service = ServiceV1(
    stack,
    "web-service",
    metadata={"name": "web", "namespace": namespace.metadata.name},
    spec={"selector": labels, "port": [{"port": 8080}]},
)
public.publish(ServiceRef.from_resource(service), host="shop.example.test")

# This Helm release waits for the DNS server, and is given its address.
Release(
    stack,
    "chart",
    name="chart",
    namespace=namespace.metadata.name,
    chart=chart,
    set=[{"name": "text", "value": dns.address}],
    depends_on=[dns.resource],
)
app.synth()
