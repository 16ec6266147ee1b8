"""A plain CDKTF app that imports both providers and declares two resources."""

from cdktf import App, TerraformStack
from cdktf_cdktf_provider_helm.provider import HelmProvider
from cdktf_cdktf_provider_helm.release import Release
from cdktf_cdktf_provider_kubernetes.namespace_v1 import NamespaceV1
from cdktf_cdktf_provider_kubernetes.provider import KubernetesProvider

app = App()
stack = TerraformStack(app, "plain")
KubernetesProvider(stack, "kubernetes", config_path="~/.kube/config")
HelmProvider(stack, "helm", kubernetes={"config_path": "~/.kube/config"})
NamespaceV1(stack, "namespace", metadata={"name": "dns"})
Release(stack, "release", name="dns", namespace="dns", chart="coredns", repository="https://charts.example.com")
app.synth()
