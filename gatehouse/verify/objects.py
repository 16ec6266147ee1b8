"""Compares a controller's declared routes and ports with the objects in the cluster."""

from collections.abc import Collection, Iterator

from constructs_lib.contract import PORT_ANNOTATION, ROUTE_LABELS, DeclaredIngress, DeclaredPort, DeclaredRoute
from gatehouse.verify.live import LiveCluster, Object

_READ_BY_OTHERS = ("ingress.kubernetes.io/", "cert-manager.io/")  # the annotations that change what a route does


class ControllerObjects:
    def __init__(self, declared: DeclaredIngress, live: LiveCluster) -> None:
        self._declared = declared
        self._services = {_name(item): item for item in live.every("service")}
        self._own = self._services.get(f"{declared['namespace']}/{declared['name']}", {"metadata": {}, "spec": {}})
        self._ready = {
            f"{item['metadata']['namespace']}/{item['metadata'].get('labels', {}).get('kubernetes.io/service-name')}"
            for item in live.every("endpointslice")
            if any(endpoint.get("conditions", {}).get("ready", True) for endpoint in item.get("endpoints") or ())
        }
        classes = {item["metadata"]["name"] for item in live.every("ingressclass")} & {declared["class"]}
        self._ingresses = {_name(i): i for i in live.every("ingress") if i["spec"].get("ingressClassName") in classes}

    def route_differences(self, route: DeclaredRoute, *, not_found: bool) -> Iterator[str]:
        """`not_found` says that a request for it got a 404."""
        name, service = f"{route['namespace']}/{route['ingress']}", f"{route['namespace']}/{route['service']}"
        if (found := self._ingresses.get(name)) is None:
            yield f"the controller has no Ingress {name}; deploy it"
            return
        if route["content"] not in (None, _content(found)):
            yield f"the Ingress {name} differs from the code in its Service, port, TLS or annotations; deploy it"
        if not_found and "externalName" in self._services.get(service, {}).get("spec", {}):
            yield f"got 404, and {service} is an ExternalName Service, which Traefik routes only if told to"
        for _, _, backend in paths_of(found):
            port = backend.get("port", {})
            yield from self._backend_differences(service, port.get("name") or port.get("number"), "TCP")

    def port_differences(self, port: DeclaredPort) -> Iterator[str]:
        entry = next((entry for entry in self._own["spec"].get("ports", []) if entry.get("name") == port["name"]), None)
        if entry is None:
            return
        if port["node_port"] != entry.get("nodePort"):
            yield f"declared the node port {port['node_port']}, got {entry.get('nodePort')}"
        target = self._own["metadata"].get("annotations", {}).get(PORT_ANNOTATION + port["name"], "")
        service, _, number = target.partition(":")
        if service != port["service"] or str(port["service_port"] or number) != number:
            yield f"it leads to {target or 'another Service'}; deploy it"
        yield from self._backend_differences(port["service"], port["service_port"], port["protocol"])

    def leftovers(self, copies: Collection[str]) -> Iterator[tuple[str, str, Object | None]]:
        """Yields each route or port that is deployed but no longer in the code, its Service, and a route's Ingress.

        One of `copies`, which a stack keeps after a route has moved, is no leftover if it does what that route does.
        """
        routes = {f"{route['namespace']}/{route['ingress']}" for route in self._declared["routes"]}
        for name, item in self._ingresses.items():
            if name in copies and any(route["content"] == _content(item) for route in self._declared["routes"]):
                continue
            if name not in routes and ROUTE_LABELS.items() <= item["metadata"].get("labels", {}).items():
                for host, path, backend in paths_of(item):
                    yield host + path, f"{item['metadata']['namespace']}/{backend.get('name')}", item
        ports = {"http", "https", *(port["name"] for port in self._declared["ports"])}
        for entry in self._own["spec"].get("ports", []):
            if entry.get("name") not in ports:
                target = self._own["metadata"].get("annotations", {}).get(f"{PORT_ANNOTATION}{entry.get('name')}", "")
                yield f"{entry['port']}/{entry['protocol']}", target.partition(":")[0], None

    def _backend_differences(self, name: str, port: int | str | None, protocol: str) -> Iterator[str]:
        spec = self._services.get(name, {}).get("spec")
        if spec is None:
            yield f"the cluster has no Service {name}"
        elif "externalName" not in spec:
            ports = (entry for entry in spec.get("ports", []) if entry["protocol"] == protocol)
            if not any(port in (None, entry["port"], entry.get("name")) for entry in ports):
                yield f"Service {name} has no {protocol} port {port}"
            elif name not in self._ready:
                yield f"Service {name} has no ready pod"


def _content(ingress: Object) -> Object:
    annotations = ingress["metadata"].get("annotations", {}).items()
    acting = {key: value for key, value in annotations if any(part in key for part in _READ_BY_OTHERS)}
    return {"spec": ingress["spec"], "annotations": acting}


def _name(item: Object) -> str:
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"


def paths_of(ingress: Object) -> Iterator[tuple[str, str, Object]]:
    for rule in ingress["spec"].get("rules", []):
        for entry in rule.get("http", {}).get("paths", []):
            yield rule.get("host", ""), entry.get("path", ""), entry["backend"].get("service", {})
