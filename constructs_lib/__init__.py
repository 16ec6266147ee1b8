"""The network edge of a Kubernetes cluster as CDKTF constructs.

Names are imported on first use: the values among them need no cdktf, and importing that starts Node.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from constructs_lib.checks.errors import ConfigError as ConfigError
    from constructs_lib.checks.errors import ConfigWarning as ConfigWarning
    from constructs_lib.dns.corefile.reader import Corefile as Corefile
    from constructs_lib.dns.external import ExternalDns as ExternalDns
    from constructs_lib.dns.server.coredns import CoreDns as CoreDns
    from constructs_lib.dns.server.manager import DnsZoneManager as DnsZoneManager
    from constructs_lib.dns.zones.derived import OverlayZone as OverlayZone
    from constructs_lib.dns.zones.derived import ReverseZone as ReverseZone
    from constructs_lib.dns.zones.dnssec import DnssecKey as DnssecKey
    from constructs_lib.dns.zones.policies import Caa as Caa
    from constructs_lib.dns.zones.policies import Dmarc as Dmarc
    from constructs_lib.dns.zones.policies import Spf as Spf
    from constructs_lib.dns.zones.record import Record as Record
    from constructs_lib.dns.zones.zone import Zone as Zone
    from constructs_lib.headscale.backup.settings import Backup as Backup
    from constructs_lib.headscale.controller import HeadscaleController as HeadscaleController
    from constructs_lib.headscale.policy import HeadscalePolicy as HeadscalePolicy
    from constructs_lib.headscale.pre_auth_key import PreAuthKey as PreAuthKey
    from constructs_lib.headscale.routers.subnet_router import SubnetRouter as SubnetRouter
    from constructs_lib.headscale.server import Headscale as Headscale
    from constructs_lib.headscale.settings import Derp as Derp
    from constructs_lib.headscale.settings import Oidc as Oidc
    from constructs_lib.headscale.settings import Postgres as Postgres
    from constructs_lib.headscale.user import HeadscaleUser as HeadscaleUser
    from constructs_lib.ingress.allocator import PortAllocator as PortAllocator
    from constructs_lib.ingress.controller import IngressController as IngressController
    from constructs_lib.ingress.cors import Cors as Cors
    from constructs_lib.ingress.gateway.gateway import Gateway as Gateway
    from constructs_lib.ingress.guards import BasicAuth as BasicAuth
    from constructs_lib.ingress.guards import ForwardAuth as ForwardAuth
    from constructs_lib.ingress.guards import RateLimit as RateLimit
    from constructs_lib.ingress.options import RouteDefaults as RouteDefaults
    from constructs_lib.ingress.route import Issuer as Issuer
    from constructs_lib.ingress.served import ServedPort as ServedPort
    from constructs_lib.ingress.served import ServedRecord as ServedRecord
    from constructs_lib.ingress.served import ServedRoute as ServedRoute
    from constructs_lib.ingress.targets import ExternalService as ExternalService
    from constructs_lib.ingress.targets import Passthrough as Passthrough
    from constructs_lib.ingress.targets import Split as Split
    from constructs_lib.kube.chart import Chart as Chart
    from constructs_lib.kube.credentials import Credentials as Credentials
    from constructs_lib.kube.credentials import ExecPlugin as ExecPlugin
    from constructs_lib.kube.credentials import InCluster as InCluster
    from constructs_lib.kube.git import GitSource as GitSource
    from constructs_lib.kube.image import Image as Image
    from constructs_lib.kube.quantity import Resources as Resources
    from constructs_lib.kube.refs import SecretRef as SecretRef
    from constructs_lib.kube.refs import ServicePort as ServicePort
    from constructs_lib.pods.dns_config import PodDnsConfig as PodDnsConfig
    from constructs_lib.pods.rolling import RollingUpdate as RollingUpdate
    from constructs_lib.pods.workload import Workload as Workload
    from constructs_lib.resources.config_map import ConfigMapGenerator as ConfigMapGenerator
    from constructs_lib.resources.config_map_resource import SourceRef as SourceRef
    from constructs_lib.resources.crd import CustomResource as CustomResource
    from constructs_lib.resources.crd import CustomResourceDefinition as CustomResourceDefinition
    from constructs_lib.resources.helm_release import HelmRelease as HelmRelease
    from constructs_lib.resources.secret import Secret as Secret
    from constructs_lib.resources.volume import Volume as Volume
    from constructs_lib.synth.backend import KubernetesState as KubernetesState
    from constructs_lib.synth.cluster import Cluster as Cluster
    from constructs_lib.synth.component import Component as Component
    from constructs_lib.synth.service_ref import ServiceRef as ServiceRef
    from constructs_lib.synth.stack import ClusterStack as ClusterStack
    from constructs_lib.synth.testing import synthesize as synthesize

_MODULES = {
    "Backup": "headscale.backup.settings",
    "BasicAuth": "ingress.guards",
    "Caa": "dns.zones.policies",
    "Chart": "kube.chart",
    "Cluster": "synth.cluster",
    "ClusterStack": "synth.stack",
    "Component": "synth.component",
    "ConfigError": "checks.errors",
    "ConfigMapGenerator": "resources.config_map",
    "ConfigWarning": "checks.errors",
    "CoreDns": "dns.server.coredns",
    "Corefile": "dns.corefile.reader",
    "Cors": "ingress.cors",
    "Credentials": "kube.credentials",
    "CustomResource": "resources.crd",
    "CustomResourceDefinition": "resources.crd",
    "Derp": "headscale.settings",
    "Dmarc": "dns.zones.policies",
    "DnsZoneManager": "dns.server.manager",
    "DnssecKey": "dns.zones.dnssec",
    "ExecPlugin": "kube.credentials",
    "ExternalDns": "dns.external",
    "ExternalService": "ingress.targets",
    "ForwardAuth": "ingress.guards",
    "Gateway": "ingress.gateway.gateway",
    "GitSource": "kube.git",
    "Headscale": "headscale.server",
    "HeadscaleController": "headscale.controller",
    "HeadscalePolicy": "headscale.policy",
    "HeadscaleUser": "headscale.user",
    "HelmRelease": "resources.helm_release",
    "Image": "kube.image",
    "InCluster": "kube.credentials",
    "IngressController": "ingress.controller",
    "Issuer": "ingress.route",
    "KubernetesState": "synth.backend",
    "Oidc": "headscale.settings",
    "OverlayZone": "dns.zones.derived",
    "Passthrough": "ingress.targets",
    "PodDnsConfig": "pods.dns_config",
    "PortAllocator": "ingress.allocator",
    "Postgres": "headscale.settings",
    "PreAuthKey": "headscale.pre_auth_key",
    "RateLimit": "ingress.guards",
    "Record": "dns.zones.record",
    "Resources": "kube.quantity",
    "ReverseZone": "dns.zones.derived",
    "RollingUpdate": "pods.rolling",
    "RouteDefaults": "ingress.options",
    "Secret": "resources.secret",
    "SecretRef": "kube.refs",
    "ServedPort": "ingress.served",
    "ServedRecord": "ingress.served",
    "ServedRoute": "ingress.served",
    "ServicePort": "kube.refs",
    "ServiceRef": "synth.service_ref",
    "SourceRef": "resources.config_map_resource",
    "Spf": "dns.zones.policies",
    "Split": "ingress.targets",
    "SubnetRouter": "headscale.routers.subnet_router",
    "Volume": "resources.volume",
    "Workload": "pods.workload",
    "Zone": "dns.zones.zone",
    "synthesize": "synth.testing",
}

# A type checker takes the names from the imports above. If it saw this part, it would accept any misspelt name.
if not TYPE_CHECKING:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
