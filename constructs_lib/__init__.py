"""The network edge of a Kubernetes cluster as CDKTF constructs.

Names are imported on first use: the values among them need no cdktf, and importing that starts Node.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from constructs_lib.core.backend import KubernetesState as KubernetesState
    from constructs_lib.core.chart import Chart as Chart
    from constructs_lib.core.cluster import Cluster as Cluster
    from constructs_lib.core.config_map import ConfigMapGenerator as ConfigMapGenerator
    from constructs_lib.core.config_map_resource import SourceRef as SourceRef
    from constructs_lib.core.crd import CustomResource as CustomResource
    from constructs_lib.core.crd import CustomResourceDefinition as CustomResourceDefinition
    from constructs_lib.core.errors import ConfigError as ConfigError
    from constructs_lib.core.errors import ConfigWarning as ConfigWarning
    from constructs_lib.core.git import GitSource as GitSource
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
    from constructs_lib.dns.corefile import Corefile as Corefile
    from constructs_lib.dns.derived import OverlayZone as OverlayZone
    from constructs_lib.dns.derived import ReverseZone as ReverseZone
    from constructs_lib.dns.dnssec import DnssecKey as DnssecKey
    from constructs_lib.dns.manager import DnsZoneManager as DnsZoneManager
    from constructs_lib.dns.record import Record as Record
    from constructs_lib.dns.zone import Zone as Zone
    from constructs_lib.headscale.controller import HeadscaleController as HeadscaleController
    from constructs_lib.headscale.policy import HeadscalePolicy as HeadscalePolicy
    from constructs_lib.headscale.pre_auth_key import PreAuthKey as PreAuthKey
    from constructs_lib.headscale.server import Headscale as Headscale
    from constructs_lib.headscale.settings import Derp as Derp
    from constructs_lib.headscale.settings import Oidc as Oidc
    from constructs_lib.headscale.settings import Postgres as Postgres
    from constructs_lib.headscale.user import HeadscaleUser as HeadscaleUser
    from constructs_lib.ingress.allocator import PortAllocator as PortAllocator
    from constructs_lib.ingress.controller import IngressController as IngressController
    from constructs_lib.ingress.route import Issuer as Issuer
    from constructs_lib.pods.dns_config import PodDnsConfig as PodDnsConfig
    from constructs_lib.pods.rolling import RollingUpdate as RollingUpdate
    from constructs_lib.pods.workload import Workload as Workload

_MODULES = {
    "Chart": "core.chart",
    "Cluster": "core.cluster",
    "ClusterStack": "core.stack",
    "ConfigError": "core.errors",
    "ConfigMapGenerator": "core.config_map",
    "ConfigWarning": "core.errors",
    "CoreDns": "dns.coredns",
    "Corefile": "dns.corefile",
    "CustomResource": "core.crd",
    "CustomResourceDefinition": "core.crd",
    "Derp": "headscale.settings",
    "DnsZoneManager": "dns.manager",
    "DnssecKey": "dns.dnssec",
    "GitSource": "core.git",
    "Headscale": "headscale.server",
    "HeadscaleController": "headscale.controller",
    "HeadscalePolicy": "headscale.policy",
    "HeadscaleUser": "headscale.user",
    "HelmRelease": "core.release",
    "Image": "core.image",
    "IngressController": "ingress.controller",
    "Issuer": "ingress.route",
    "KubernetesState": "core.backend",
    "Oidc": "headscale.settings",
    "OverlayZone": "dns.derived",
    "PodDnsConfig": "pods.dns_config",
    "PortAllocator": "ingress.allocator",
    "Postgres": "headscale.settings",
    "PreAuthKey": "headscale.pre_auth_key",
    "Record": "dns.record",
    "Resources": "core.quantity",
    "ReverseZone": "dns.derived",
    "RollingUpdate": "pods.rolling",
    "Secret": "core.secret",
    "SecretRef": "core.refs",
    "ServicePort": "core.refs",
    "ServiceRef": "core.refs",
    "SourceRef": "core.config_map_resource",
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
