"""The version of every program. Each CLI is pinned in its package.json, and Python packages in requirements.txt."""

from enum import StrEnum


class Cli(StrEnum):
    cdktf = "cdktf"
    cdktn = "cdktn"  # CDK Terrain, the fork that continues CDKTF


CDKTN = "0.24.0"  # the Python package that `gatehouse init` asks for
KUBERNETES = "1.34.3"
COREDNS = "1.8.4"
TRAEFIK = "3.7.1"
PYTHON = "3.13.16"

CONDA_PACKAGES = {
    "nodejs": "22.22.3",  # cdktf-cli's terminal module has no binary for a later major version
    "terraform": "1.15.5",
    # Synthesized stacks require exactly the provider versions that the Python bindings were generated from.
    "terraform-provider-kubernetes": "2.38.0",
    "terraform-provider-helm": "3.1.1",
    "kubernetes-client": KUBERNETES,
    "kubernetes-server": KUBERNETES,  # on Linux, with the kubelet and kube-proxy
    "kubernetes-helm": "3.19.0",
    "etcd": "3.4.16",
    "kustomize": "5.8.1",
    "opentofu": "1.11.5",
    "actionlint": "1.7.12",
}

NODE_CONDA_PACKAGES = {
    "runc": "1.4.1",
    "cni-plugins": "1.3.0",
    "coredns": COREDNS,
    "traefik": TRAEFIK,
    "python": PYTHON,
}
