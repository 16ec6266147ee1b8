"""A zone, its servers, a public and a private way in, a small app behind both, and a tailnet."""

from pathlib import Path

from cdktf import TerraformOutput
from constructs import Construct

from constructs_lib import (
    ClusterStack,
    CoreDns,
    Headscale,
    IngressController,
    Issuer,
    PodDnsConfig,
    PreAuthKey,
    Secret,
    Workload,
    Zone,
)
from stacks.environments import Environment

ZONES = Path(__file__).parent / "zones"

# The page is the answer for the short name `www`, so the pod is ready only once its resolver works.
SERVE_A_LOOKUP = "until nslookup -type=A www > /tmp/index.html; do sleep 1; done; exec httpd -f -p 8080 -h /tmp"


class EdgeStack(ClusterStack):
    def __init__(self, scope: Construct, id: str, environment: Environment) -> None:
        super().__init__(scope, id, cluster=environment.cluster)

        zone = Zone.from_file(ZONES / "example.test.zone", origin="example.test")
        zone.add("mail", "A", "192.0.2.25")
        dns = CoreDns(self, "dns", namespace="dns", zones=[zone])

        public = IngressController(
            self,
            "public",
            namespace="ingress-public",
            addresses=[environment.public_address],
            dns=dns,
            http_node_port=80,
            https_node_port=443,
        )
        public.expose(dns.service, port=53, node_port=53)

        # The same zone on a server of its own, so that private hosts are not in the public answers.
        private = IngressController(
            self,
            "private",
            namespace="ingress-private",
            addresses=[environment.private_address],
            dns=CoreDns(self, "private-dns", namespace="dns", zones=[zone], replicas=1),
            service_type="ClusterIP",
            cluster_ip=environment.private_address,
            replicas=1,
        )

        web = Workload(
            self,
            "web",
            namespace="apps",
            image="busybox:1.37.0",
            command=["sh", "-c", SERVE_A_LOOKUP],
            port=8080,
            health_path="/",
            dns_config=PodDnsConfig(policy="None", nameservers=[dns], searches=["example.test"], options={"ndots": 2}),
        )
        tls = self._certificate(environment, "web-tls", "apps")
        public.publish(web.service, host="app.example.test", tls=tls, redirect=False)
        private.publish(web.service, host="admin.example.test")

        if environment.headscale:
            vpn = Headscale(
                self,
                "vpn",
                namespace="headscale",
                host="vpn.example.test",
                base_domain="ts.example.test",
                ingress=public,
                tls=self._certificate(environment, "vpn-tls", "headscale"),
                derp=environment.derp,
            )
            vpn.add_user("ci", pre_auth_key=PreAuthKey(secret_name="ci-key"))
        else:
            TerraformOutput(self, "headscale", value="left out, as its image needs `gatehouse cluster up --pull`")

    def _certificate(self, environment: Environment, name: str, namespace: str) -> Issuer | Secret:
        if isinstance(environment.certificate, Issuer):
            return environment.certificate
        return Secret(self, name, namespace=namespace, type="kubernetes.io/tls", files=environment.certificate)
