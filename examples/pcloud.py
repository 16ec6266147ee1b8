"""The five definitions that Gatehouse grew from, three of them pcloud's (giolekva/pcloud), in its public API.

Usage, as the app of a CDKTF project: python pcloud.py CONTEXT CHARTS COMMIT, where CHARTS is a git repository with the
chart of pcloud's zone controller. tests/test_pcloud.py lists where this differs from the originals, and why.
"""

import sys

from cdktf import App

from constructs_lib import (
    Chart,
    Cluster,
    ClusterStack,
    ConfigMapGenerator,
    CoreDns,
    DnsZoneManager,
    HeadscaleController,
    HeadscaleUser,
    Image,
    IngressController,
    PodDnsConfig,
    PortAllocator,
    PreAuthKey,
    Resources,
    RollingUpdate,
    SecretRef,
    SourceRef,
    Workload,
)

ENVIRONMENT = "dodo"


def image_values(reference: str, pull_policy: str) -> dict[str, str | None]:
    image = Image.parse(reference)
    return {"repository": image.full_name, "tag": image.tag, "pullPolicy": pull_policy}


def zone_manager(stack: ClusterStack, charts: str, commit: str) -> DnsZoneManager:
    probe = {"periodSeconds": 10, "timeoutSeconds": 5, "failureThreshold": 5}
    manager = DnsZoneManager(
        stack,
        "coredns",
        namespace="dns-zone-manager",
        claim_name="data",
        size="1Gi",
        mount_path="/etc/zone-configs",
        api_config_map=None,  # the controller's chart makes it
        chart=CoreDns.OFFICIAL_CHART,
        image=Image.parse("coredns/coredns:1.11.1", pull_policy="IfNotPresent"),
        replicas=1,
        rolling_update=RollingUpdate(max_surge="25%", max_unavailable=1),  # loses queries, so synth warns
        max_unavailable=None,
        resources=Resources(cpu="100m", memory="128Mi", cpu_limit="100m", memory_limit="128Mi"),
        service_name="coredns",
        metrics=False,
        plugins={".": ["log"]},
        values={
            "isClusterService": True,
            "rbac": {"create": True},
            "readinessProbe": {**probe, "initialDelaySeconds": 30},
        },
    )
    manager.add_writer(
        "dns-zone-controller",
        chart=Chart.git(charts, commit, "charts/dns-ns-controller"),
        values={
            "installCRDs": True,
            "apiConfigMapName": "api-config",
            "volume": {"claimName": manager.volume.name, "mountPath": manager.mount_path},
            "image": image_values("giolekva/dns-ns-controller:latest", "Always"),
            "kubeRBACProxy": {"image": image_values("quay.io/brancz/kube-rbac-proxy:v0.13.0", "IfNotPresent")},
        },
    )
    return manager


def public_ingress(stack: ClusterStack, dns: CoreDns) -> None:
    public = IngressController(
        stack,
        "ingress-public",
        namespace="ingress-public",
        engine="ingress-nginx",
        class_name=f"{ENVIRONMENT}-ingress-public",
        replicas=3,
        spread="required",
        rolling_update=RollingUpdate(max_surge="50%", max_unavailable="30%"),
        http_node_port=80,
        https_node_port=443,
        max_body_size="200M",
        response_headers={"X-Frame-Options": None},
        port_allocator=PortAllocator("ports.lock"),
        values={"fullnameOverride": f"{ENVIRONMENT}-ingress-public"},
    )
    public.expose(dns.service, port=53, node_port=53)


def headscale_users(stack: ClusterStack) -> None:
    server, key = "https://headscale.example.test", SecretRef("headscale-api", "key")
    controller = HeadscaleController(stack, "headscale-controller", namespace="headscale", server=server, api_key=key)
    pre_auth_key = PreAuthKey(secret_name="ingress-key", reusable=True)
    HeadscaleUser(stack, "ingress", namespace="headscale", controller=controller, pre_auth_key=pre_auth_key)


def pod_dns(stack: ClusterStack) -> None:
    options = [{"name": "ndots", "value": "2"}, {"name": "edns0"}]
    config = PodDnsConfig.from_terraform(
        [{"nameservers": ["192.0.2.53"], "searches": ["example.test"], "option": options}]
    )
    Workload(stack, "app", namespace="apps", image="busybox:1.37.0", command=["sleep", "infinity"], dns_config=config)


def generated_config_map(stack: ClusterStack) -> None:
    ConfigMapGenerator.emit(
        stack,
        "settings",
        namespace="apps",
        source_ref=SourceRef(kind="GitRepository", name="pcloud", namespace=ENVIRONMENT),
        files=["config/app.yaml"],
        literals=["MODE=production"],
        labels={"app": "example"},
        annotations={"owner": "platform"},
    )


def main(context: str, charts: str, commit: str) -> None:
    app = App()
    stack = ClusterStack(app, "pcloud", cluster=Cluster(context=context, node_port_range=(53, 65534)))
    public_ingress(stack, zone_manager(stack, charts, commit))
    headscale_users(stack)
    pod_dns(stack)
    generated_config_map(stack)
    app.synth()


if __name__ == "__main__":
    main(*sys.argv[1:])
