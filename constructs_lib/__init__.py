"""The network edge of a Kubernetes cluster as CDKTF constructs.

Names are imported on first use: the values among them need no cdktf, and importing that starts Node.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from constructs_lib.core.chart import Chart as Chart
    from constructs_lib.core.cluster import Cluster as Cluster
    from constructs_lib.core.crd import CustomResource as CustomResource
    from constructs_lib.core.crd import CustomResourceDefinition as CustomResourceDefinition
    from constructs_lib.core.errors import ConfigError as ConfigError
    from constructs_lib.core.errors import ConfigWarning as ConfigWarning
    from constructs_lib.core.image import Image as Image
    from constructs_lib.core.quantity import Resources as Resources
    from constructs_lib.core.refs import SecretRef as SecretRef
    from constructs_lib.core.refs import ServicePort as ServicePort
    from constructs_lib.core.refs import ServiceRef as ServiceRef
    from constructs_lib.core.release import HelmRelease as HelmRelease
    from constructs_lib.core.secret import Secret as Secret
    from constructs_lib.core.stack import ClusterStack as ClusterStack
    from constructs_lib.core.volume import Volume as Volume
    from constructs_lib.dns.coredns import CoreDns as CoreDns
    from constructs_lib.dns.record import Record as Record
    from constructs_lib.dns.zone import Zone as Zone
    from constructs_lib.ingress.allocator import PortAllocator as PortAllocator
    from constructs_lib.ingress.controller import IngressController as IngressController
    from constructs_lib.ingress.route import Issuer as Issuer
    from constructs_lib.ingress.settings import RollingUpdate as RollingUpdate
    from constructs_lib.pods.dns_config import PodDnsConfig as PodDnsConfig
    from constructs_lib.pods.workload import Workload as Workload

_MODULES = {
    "Chart": "core.chart",
    "Cluster": "core.cluster",
    "ClusterStack": "core.stack",
    "ConfigError": "core.errors",
    "ConfigWarning": "core.errors",
    "CoreDns": "dns.coredns",
    "CustomResource": "core.crd",
    "CustomResourceDefinition": "core.crd",
    "HelmRelease": "core.release",
    "Image": "core.image",
    "IngressController": "ingress.controller",
    "Issuer": "ingress.route",
    "PodDnsConfig": "pods.dns_config",
    "PortAllocator": "ingress.allocator",
    "Record": "dns.record",
    "Resources": "core.quantity",
    "RollingUpdate": "ingress.settings",
    "Secret": "core.secret",
    "SecretRef": "core.refs",
    "ServicePort": "core.refs",
    "ServiceRef": "core.refs",
    "Volume": "core.volume",
    "Workload": "pods.workload",
    "Zone": "dns.zone",
}
__all__ = list(_MODULES)

if not TYPE_CHECKING:  # a type checker would otherwise accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
