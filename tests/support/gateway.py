"""Another team's gateway: the real Traefik with its kubernetesGateway provider, and the standard channel's CRDs."""

import base64
import json
from contextlib import contextmanager

import httpx

from gatehouse.cluster import TRAEFIK_IMAGE
from tests.support.live import eventually

NAMESPACE, NAME = "infra", "shared"
GROUP = "gateway.networking.k8s.io"
PORTS = {"http": 8000, "https": 8443}  # as in the official chart, the listeners have the pod's ports
CLUSTER_IP = "10.96.0.180"
_ARGUMENTS = [
    *(f"--entryPoints.{name}.address=:{port}" for name, port in PORTS.items()),
    "--entryPoints.tls.address=:9443",
    "--providers.kubernetesGateway",
    f"--providers.kubernetesGateway.statusAddress.ip={CLUSTER_IP}",
    "--providers.providersThrottleDuration=250ms",
    "--global.checkNewVersion=false",
    "--global.sendAnonymousUsage=false",
]


def _objects(name, certificate, key):
    def item(version, kind, **fields):
        return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}

    rbac, read = "rbac.authorization.k8s.io", ["get", "list", "watch"]
    rules = [
        {"apiGroups": [""], "resources": ["configmaps", "namespaces", "secrets", "services"], "verbs": read},
        {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": read},
        {"apiGroups": [GROUP], "resources": ["*"], "verbs": [*read, "update"]},
    ]
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": name}
    files = {"tls.crt": certificate, "tls.key": key}
    pod = {"serviceAccountName": name, "containers": [{"name": "traefik", "image": TRAEFIK_IMAGE, "args": _ARGUMENTS}]}
    offered = {"http": (80, 8000), "https": (443, 8443), "tls": (9443, 9443)}
    ports = [{"name": each, "port": port, "targetPort": target} for each, (port, target) in offered.items()]
    everyone = {"allowedRoutes": {"namespaces": {"from": "All"}}}
    secure = {"hostname": "*.example.test", "tls": {"certificateRefs": [{"name": name}]}}
    listeners = [
        {"name": "web", "protocol": "HTTP", "port": 8000, **everyone},
        {"name": "websecure", "protocol": "HTTPS", "port": 8443, **secure, **everyone},
        {"name": "raw", "protocol": "TLS", "port": 9443, "tls": {"mode": "Passthrough"}, **everyone},
    ]
    own_team_only = {"gatewayClassName": name, "listeners": [{"name": "web", "protocol": "HTTP", "port": 8000}]}
    return [
        item("v1", "Namespace", metadata={"name": NAMESPACE}),
        item("v1", "ServiceAccount"),
        item(f"{rbac}/v1", "ClusterRole", rules=rules),
        item(
            f"{rbac}/v1",
            "ClusterRoleBinding",
            roleRef=role,
            subjects=[{"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE}],
        ),
        item("v1", "Secret", data={k: base64.b64encode(path.read_bytes()).decode() for k, path in files.items()}),
        item("v1", "Pod", metadata={"name": name, "labels": {"app": name}}, spec=pod),
        item("v1", "Service", spec={"clusterIP": CLUSTER_IP, "selector": {"app": name}, "ports": ports}),
        item(f"{GROUP}/v1", "GatewayClass", spec={"controllerName": "traefik.io/gateway-controller"}),
        item(f"{GROUP}/v1", "Gateway", spec={"gatewayClassName": name, "listeners": listeners}),
        item(f"{GROUP}/v1", "Gateway", metadata={"name": "closed"}, spec=own_team_only),
    ]


class TheirGateway:
    def __init__(self, live):
        self._live = live

    def port(self, port):
        return self._live.embedded.forward(CLUSTER_IP, port)

    def get(self, url):
        """Its answer to a request for `url`, whatever certificate it shows."""
        url = httpx.URL(url)
        with httpx.Client(verify=False, trust_env=False) as client:
            port = self.port(url.port or {"http": 80, "https": 443}[url.scheme])
            local = url.copy_with(host="127.0.0.1", port=port)
            return client.get(local, headers={"Host": url.host}, extensions={"sni_hostname": url.host})


@contextmanager
def their_gateway(live, crds, certificate, key):
    """Runs the Gateway infra/shared, and infra/closed, which takes routes only from its own namespace."""
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": _objects(NAME, certificate, key)})
    live.kubectl("create", "-f", crds)
    try:
        eventually(lambda: live.kubectl("get", "gatewayclasses,gateways", expect=None).returncode == 0)
        live.kubectl("create", "-n", NAMESPACE, "-f", "-", input=listed)
        yield TheirGateway(live)
    finally:
        live.kubectl("delete", "-n", NAMESPACE, "-f", "-", "--wait=false", "--ignore-not-found", input=listed)
        live.kubectl("delete", "-f", crds, "--wait=false")
