"""Somebody else's Traefik in the same cluster: the real program, with the settings that k3s gives it.

With `as_nginx`, it stands in for ingress-nginx, and serves that class through its provider for nginx's annotations.
"""

import json
from contextlib import contextmanager

import httpx

from gatehouse.cluster import TRAEFIK_IMAGE
from tests.support.live import eventually

NAMESPACE, NAME, CLASS = "kube-system", "stock-traefik", "traefik"
NGINX_CLASS = "nginx"
LABELS = {"app": NAME}
ADDRESS = "192.0.2.250"
"""What it writes into the status of each Ingress that it serves. On k3s, that is its load balancer's address."""

_PORTS = {"http": 8000, "https": 8443, "api": 8080}
# k3s keeps the official chart's defaults: no `ingressClass` option, and a class that is the cluster's default.
_ARGUMENTS = [
    f"--entryPoints.web.address=:{_PORTS['http']}",
    f"--entryPoints.websecure.address=:{_PORTS['https']}",
    f"--entryPoints.traefik.address=:{_PORTS['api']}",
    "--ping=true",
    # These differ from k3s: it calls nobody, reacts sooner, and tells a test which routers it has.
    "--global.checkNewVersion=false",
    "--global.sendAnonymousUsage=false",
    "--providers.providersThrottleDuration=250ms",
    "--api.insecure=true",
]
_AS_K3S = [
    "--entryPoints.websecure.http.tls=true",
    "--providers.kubernetesingress",
    "--providers.kubernetesingress.allowEmptyServices=true",
    f"--providers.kubernetesingress.ingressendpoint.ip={ADDRESS}",
]
_AS_NGINX = [
    "--providers.kubernetesingressnginx",
    "--providers.kubernetesingressnginx.httpentrypoint=web",
    "--providers.kubernetesingressnginx.httpsentrypoint=websecure",
    "--providers.kubernetesingressnginx.allowsnippetannotations=true",
    f"--providers.kubernetesingressnginx.publishstatusaddress={ADDRESS}",
]


def _objects(namespace, as_nginx):
    def item(version, kind, **fields):
        return {"apiVersion": version, "kind": kind, "metadata": {"name": NAME}, **fields}

    rbac, networking, read = "rbac.authorization.k8s.io", "networking.k8s.io", ["get", "list", "watch"]
    rules = [
        {"apiGroups": [""], "resources": ["configmaps", "namespaces", "nodes", "secrets", "services"], "verbs": read},
        {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": read},
        {"apiGroups": [networking], "resources": ["ingressclasses", "ingresses"], "verbs": read},
        {"apiGroups": [networking], "resources": ["ingresses/status"], "verbs": ["update"]},
    ]
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": NAME}
    account = {"kind": "ServiceAccount", "name": NAME, "namespace": namespace}
    probe = {"httpGet": {"path": "/ping", "port": _PORTS["api"]}, "periodSeconds": 1}
    arguments = [*_ARGUMENTS, *(_AS_NGINX if as_nginx else _AS_K3S)]
    container = {"name": "traefik", "image": TRAEFIK_IMAGE, "args": arguments, "readinessProbe": probe}
    container["ports"] = [{"name": name, "containerPort": port} for name, port in _PORTS.items()]
    default = {"name": CLASS, "annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}}
    its_class = {"name": NGINX_CLASS} if as_nginx else default
    controller = "k8s.io/ingress-nginx" if as_nginx else "traefik.io/ingress-controller"
    return [
        item("v1", "ServiceAccount"),
        item(f"{rbac}/v1", "ClusterRole", rules=rules),
        item(f"{rbac}/v1", "ClusterRoleBinding", roleRef=role, subjects=[account]),
        item(f"{networking}/v1", "IngressClass", metadata=its_class, spec={"controller": controller}),
        item(
            "v1",
            "Pod",
            metadata={"name": NAME, "labels": LABELS},
            spec={"serviceAccountName": NAME, "containers": [container]},
        ),
    ]


class StockTraefik:
    def __init__(self, live, namespace):
        self._live, self._namespace, self._ports = live, namespace, {}

    def _port(self, name):
        """The first call waits for the pod, so that it can start while a test deploys."""

        def ready():
            status = self._live.get(self._namespace, "pod", NAME)["status"]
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
def stock_traefik(live, namespace=NAMESPACE, *, as_nginx=False):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": _objects(namespace, as_nginx)})
    live.kubectl("create", "-n", namespace, "-f", "-", input=listed)
    try:
        yield StockTraefik(live, namespace)
    finally:
        live.kubectl("delete", "-n", namespace, "-f", "-", "--grace-period=0", "--force", input=listed)
