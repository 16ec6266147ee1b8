"""A company's edge: logins, an allow-list, an API, a canary, gRPC and more, with no raw controller configuration.

Usage: company_edge.py KUBECONFIG CONTEXT, in a folder with the files tls.crt and tls.key (for example.test and
*.example.test) and htpasswd. The apps run in the namespace `apps` already.
"""

import sys

from cdktf import App

from constructs_lib import (
    BasicAuth,
    Cluster,
    ClusterStack,
    CoreDns,
    Cors,
    ExternalService,
    ForwardAuth,
    IngressController,
    Passthrough,
    RateLimit,
    Secret,
    ServiceRef,
    Split,
    Zone,
)


def add_edge(stack: ClusterStack, replicas: int = 3) -> IngressController:
    admin, grafana, sso, api, shop, canary, rpc, vault = (
        ServiceRef(name, "apps", [8080]) for name in "admin grafana sso api shop canary rpc vault".split()
    )
    zone = Zone("example.test", nameservers=["ns.example.net."])
    dns = CoreDns(stack, "dns", namespace="ingress-public", zones=[zone], replicas=replicas)
    files = {"tls.crt": "tls.crt", "tls.key": "tls.key"}
    wildcard = Secret(stack, "wildcard", namespace="ingress-public", type="kubernetes.io/tls", files=files)
    users = Secret(stack, "users", namespace="apps", files={"htpasswd": "htpasswd"})
    public = IngressController(
        stack,
        "company",
        namespace="ingress-public",
        addresses=["192.0.2.1"],
        dns=dns,
        replicas=replicas,
        default_tls=wildcard,
        keep_client_address=True,
        access_log=True,
    )

    public.publish(admin, host="admin.example.test", allow=["203.0.113.0/24"], auth=BasicAuth(users.ref("htpasswd")))
    public.publish(grafana, host="grafana.example.test", auth=ForwardAuth(sso, path="/auth", headers=["X-User"]))
    public.publish(
        api,
        host="example.test",
        path="/api",
        strip_prefix=True,
        max_body_size="200M",
        timeout=600,
        cors=Cors(origins=["https://example.test"]),
        rate_limit=RateLimit(per_second=50, burst=100),
    )
    public.publish(Split([(shop, 90), (canary, 10)]), host="shop.example.test", sticky=True)
    public.publish(rpc, host="rpc.example.test", protocol="grpc")
    public.publish(vault, host="vault.example.test", tls=Passthrough())
    public.publish(ExternalService("192.0.2.40", 5000), host="nas.example.test")
    public.redirect("www.example.test", to="https://example.test")  # keeps the path and the query
    return public


if __name__ == "__main__":
    app = App()
    add_edge(ClusterStack(app, "edge", cluster=Cluster(kubeconfig=sys.argv[1], context=sys.argv[2])))
    app.synth()
