"""An app with every construct and most of their arguments. It uses only names that the last release has."""

import sys
from pathlib import Path

from cdktf import App, TerraformStack, TerraformVariable

from constructs_lib import *  # noqa: F403

# ruff: noqa: F405

SUPPORT = Path(sys.argv[1])
app = App(outdir="out")
cluster = Cluster(kubeconfig="kubeconfig", context="prod", image_mirror="mirror.example.test/hub")
names, edge = (ClusterStack(app, id, cluster=cluster, backend=KubernetesState("all")) for id in ("names", "edge"))
cluster.attach(apps := TerraformStack(app, "apps"))

zone = Zone("example.test", nameservers=["ns1"])
zone.add("ns1", "A", "192.0.2.53")
zone.add("late", "A", TerraformVariable(names, "address", type="string").string_value)
large = Zone("large.test", nameservers=["ns1.example.test."])
for number in range(7000):
    large.add(f"host-{number}", "A", "192.0.2.9")
token = Secret(names, "token", namespace="dns", keys=["token"])
files = ConfigMapGenerator(names, "files", namespace="dns", literals=["a=b"], hash_suffix=False)
dns = CoreDns(
    names,
    "dns",
    namespace="dns",
    zones=[zone, large, ReverseZone("192.0.2.48/28", [OverlayZone(zone)])],
    dnssec_keys=[DnssecKey.from_file(next(Path("keys").glob("*.key")))],
    secondaries=["192.0.2.54"],
    service_type="LoadBalancer",
    env={"TOKEN": token.ref("token"), "PLAIN": "$(x)"},
    volumes={"/etc/own": files},
)
Path("Corefile").write_text("corp.test {\n    forward . 192.0.2.8\n}\n")
for id, chart in (("resolver", None), ("charted", CoreDns.OFFICIAL_CHART)):
    CoreDns(
        names,
        id,
        namespace="dns",
        zones=[zone],
        forward=["192.0.2.7"],
        stub_domains={"inner.test": [dns]},
        cluster_dns=True,
        hosts={"db.other.test": "192.0.2.6"},
        rewrites={"*.old.test": "*.example.test"},
        plugins={"*": ["log"]},
        corefile=Corefile.from_file("Corefile"),
        service_type="NodePort",
        node_port=30053 + bool(chart),
        pod_spec={"nodeSelector": {"edge": "yes"}},
        chart=chart,
    )
manager = DnsZoneManager(names, "zones", namespace="dns", claim_name="zones", api={"team": "edge"})
manager.add_writer("writer", image="writer:1")

data = Volume(apps, "data", name="data", namespace="apps", size="1Gi")
certificate = Secret(apps, "tls", namespace="apps", keys=["tls.crt", "tls.key"], type="kubernetes.io/tls")
settings = ConfigMapGenerator(apps, "settings", namespace="apps", literals={"A": "${b}"})
web = Workload(
    apps,
    "web",
    namespace="apps",
    image="web:1",
    port=8080,
    health_path="/up",
    env={"KEY": certificate.ref("tls.key")},
    env_from=[settings],
    volumes={"/data": data, "/settings": settings},
    dns_config=PodDnsConfig(policy="None", nameservers=[dns], options={"ndots": 1}),
    depends_on=[certificate, dns],
)
widgets = CustomResourceDefinition.from_file(apps, "widgets", SUPPORT / "widgets.yaml")
CustomResource(apps, "widget", definition=widgets, namespace="apps", spec={"text": "a", "size": 1})
ConfigMapGenerator.emit(apps, "flux", namespace="apps", source_ref=SourceRef("Bucket", "b"), literals=["a=b"])
HelmRelease(apps, "echo", namespace="apps", chart=Chart.folder(SUPPORT / "echo_chart"), values={"text": dns.address})
HelmRelease(apps, "plain", namespace="apps", objects=[{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}])

for number, engine in enumerate(("ingress-nginx", "traefik")):
    public = IngressController(
        edge,
        engine,
        namespace="ingress",
        engine=engine,
        addresses=[f"192.0.2.{number + 1}"],
        dns=dns,
        port_allocator=PortAllocator(frozen=False),
        http_node_port=30080 + number,
        max_body_size="1M",
        response_headers={"Server": None},
    )
    public.publish(web.service, host=f"{engine}.example.test", tls=certificate)
    public.publish(web.service, host=f"{engine}.example.test", path="/plain", redirect=False)
    for path in ("/", "/api"):
        public.publish(web.service, host=f"*.{engine}.example.test", path=path, tls=Issuer("acme"))
    public.expose(dns.service, port=53)
    public.expose(ServiceRef("ssh", "git", [22]))

oidc = Oidc(issuer="https://id.example.test", client_id="vpn", client_secret=SecretRef("oidc", "secret"))
vpn = Headscale(
    edge,
    "vpn",
    namespace="vpn",
    host="vpn.example.test",
    base_domain="TS.example.test.",
    ingress=public,
    tls=Issuer("acme"),
    nameservers=["192.0.2.7"],
    split_dns={"large.test": dns},
    extra_records={"a.ts.example.test": "100.64.0.9"},
    derp=Derp(embedded=True),
    oidc=oidc,
    database=Postgres(host="db", password=SecretRef("db", "password")),
    policy=HeadscalePolicy(acls=[]),
    config={"log.level": "debug"},
)
vpn.add_user("ci", pre_auth_key=PreAuthKey(secret_name="ci", ephemeral=True))
access = {"server": "https://vpn.other.test", "api_key": SecretRef("first", "key")}
HeadscaleUser(apps, "ops", namespace="apps", controller=HeadscaleController(apps, "users", namespace="apps", **access))
app.synth()
