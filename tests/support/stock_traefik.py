"""Somebody else's Traefik in the same cluster: the real program, with the settings that k3s gives it."""

import json
from contextlib import contextmanager

import httpx

from gatehouse.cluster import TRAEFIK_IMAGE
from tests.support.live import eventually

NAMESPACE, NAME, CLASS = "kube-system", "stock-traefik", "traefik"
ADDRESS = "192.0.2.250"
"""What it writes into the status of each Ingress that it serves. On k3s, that is its load balancer's address."""

_PORTS = {"http": 8000, "https": 8443, "api": 8080}
# k3s keeps the official chart's defaults: no `ingressClass` option, and a class that is the cluster's default.
_ARGUMENTS = [
    f"--entryPoints.web.address=:{_PORTS['http']}",
    f"--entryPoints.websecure.address=:{_PORTS['https']}",
    "--entryPoints.websecure.http.tls=true",
    f"--entryPoints.traefik.address=:{_PORTS['api']}",
    "--ping=true",
    "--providers.kubernetesingress",
    "--providers.kubernetesingress.allowEmptyServices=true",
    f"--providers.kubernetesingress.ingressendpoint.ip={ADDRESS}",
    # These differ from k3s: it calls nobody, reacts sooner, and tells a test which routers it has.
    "--global.checkNewVersion=false",
    "--global.sendAnonymousUsage=false",
    "--providers.providersThrottleDuration=250ms",
    "--api.insecure=true",
]


def _objects():
    def item(version, kind, **fields):
        return {"apiVersion": version, "kind": kind, "metadata": {"name": NAME}, **fields}

    rbac, networking, read = "rbac.authorization.k8s.io", "networking.k8s.io", ["get", "list", "watch"]
    rules = [
        {"apiGroups": [""], "resources": ["nodes", "secrets", "services"], "verbs": read},
        {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": read},
        {"apiGroups": [networking], "resources": ["ingressclasses", "ingresses"], "verbs": read},
        {"apiGroups": [networking], "resources": ["ingresses/status"], "verbs": ["update"]},
    ]
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": NAME}
    account = {"kind": "ServiceAccount", "name": NAME, "namespace": NAMESPACE}
    probe = {"httpGet": {"path": "/ping", "port": _PORTS["api"]}, "periodSeconds": 1}
    container = {"name": "traefik", "image": TRAEFIK_IMAGE, "args": _ARGUMENTS, "readinessProbe": probe}
    default = {"name": CLASS, "annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}}
    return [
        item("v1", "ServiceAccount"),
        item(f"{rbac}/v1", "ClusterRole", rules=rules),
        item(f"{rbac}/v1", "ClusterRoleBinding", roleRef=role, subjects=[account]),
        item(
            f"{networking}/v1", "IngressClass", metadata=default, spec={"controller": "traefik.io/ingress-controller"}
        ),
        item("v1", "Pod", spec={"serviceAccountName": NAME, "containers": [container]}),
    ]


class StockTraefik:
    def __init__(self, live):
        self._live, self._ports = live, {}

    def _port(self, name):
        """The first call waits for the pod, so that it can start while a test deploys."""

        def ready():
            status = self._live.get(NAMESPACE, "pod", NAME)["status"]
            return any(each["ready"] for each in status.get("containerStatuses", ())) and status["podIP"]

        if not self._ports:
            address = eventually(ready)
            self._ports = {key: self._live.embedded.forward(address, port) for key, port in _PORTS.items()}
        return self._ports[name]

    def get(self, url):
        """Its answer to a request for `url`, whatever certificate it shows."""
        url = httpx.URL(url)
        with httpx.Client(verify=False, trust_env=False) as client:
            local = url.copy_with(host="127.0.0.1", port=self._port(url.scheme))
            return client.get(local, headers={"Host": url.host}, extensions={"sni_hostname": url.host})

    def rules(self):
        """The rule of each router that it has made from an Ingress, including the broken ones."""
        routers = httpx.get(f"http://127.0.0.1:{self._port('api')}/api/rawdata", trust_env=False).json()["routers"]
        return {router["rule"] for name, router in routers.items() if name.endswith("@kubernetes")}


@contextmanager
def stock_traefik(live):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": _objects()})
    live.kubectl("create", "-n", NAMESPACE, "-f", "-", input=listed)
    try:
        yield StockTraefik(live)
    finally:
        live.kubectl("delete", "-n", NAMESPACE, "-f", "-", "--grace-period=0", "--force", input=listed)
