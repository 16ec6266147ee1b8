"""Compares a controller's declared routes and ports with the objects in the cluster."""

from collections.abc import Collection, Iterator

from constructs_lib.contract import (
    PORT_ANNOTATION,
    ROUTE_LABELS,
    SOLVER_LABEL,
    TRAEFIK,
    DeclaredIngress,
    DeclaredPort,
    DeclaredRoute,
)
from constructs_lib.routing.behaviour import ANNOTATION
from gatehouse.review.documents import at, mapping
from gatehouse.verify.live import LiveCluster, Object
from gatehouse.verify.routes.findings import Finding, Link
from gatehouse.verify.routes.matching import behaviour_of, services_of

_ACTING = ("ingress.kubernetes.io/", "cert-manager.io/", ANNOTATION)  # the annotations that change what a route does
_OLD_CLASS = "kubernetes.io/ingress.class"  # both engines still obey this annotation


class ControllerObjects:
    def __init__(self, declared: DeclaredIngress, live: LiveCluster) -> None:
        self._declared = declared
        self._services = {name_of(item): item for item in live.every("service")}
        self._own = self._services.get(f"{declared['namespace']}/{declared['name']}", {"metadata": {}, "spec": {}})
        ready = {
            f"{item['metadata']['namespace']}/{item['metadata'].get('labels', {}).get('kubernetes.io/service-name')}"
            for item in live.every("endpointslice")
            if any(endpoint.get("conditions", {}).get("ready", True) for endpoint in item.get("endpoints") or ())
        }
        self.ready = {
            name: name in ready for name, item in self._services.items() if "externalName" not in item["spec"]
        }
        """Whether each Service has a ready pod."""
        classes = [item for item in live.every("ingressclass") if item["metadata"]["name"] == declared["class"]]
        self.engine = TRAEFIK if any(item["spec"]["controller"].startswith(TRAEFIK) for item in classes) else ""
        """Empty unless its IngressClass is one of Traefik."""
        self._ingresses = {name_of(i): i for i in live.every("ingress") if classes and is_served_by(i, declared)}

    @property
    def node_ports(self) -> tuple[int, int] | None:
        """Those of HTTP and HTTPS, if clients reach the controller by them."""
        numbers = {entry.get("name"): entry.get("nodePort") for entry in self._own["spec"].get("ports", ())}
        http, https = numbers.get("http"), numbers.get("https")
        return (http, https) if http and https and self._own["spec"].get("type") == "NodePort" else None

    def route_findings(self, route: DeclaredRoute, *, not_found: bool) -> Iterator[Finding]:
        """Yields only failures. `not_found` says that a request for it got a 404."""
        name, behaviour = f"{route['namespace']}/{route['ingress']}", behaviour_of(route)
        if (found := self._ingresses.get(name)) is None:
            yield Link.ROUTE.failed(f"the controller has no Ingress {name}; deploy it")
            return
        if route["content"] is not None and not _is_as_declared(found, route["content"]):
            what = "its Service, port, TLS or annotations"
            yield Link.ROUTE.failed(f"the Ingress {name} differs from the code in {what}; deploy it")
        sides = {side["service"]: side["port"] for side in behaviour.get("split", ())}
        ports = {backend.get("name"): backend.get("port", {}) for _, _, backend in paths_of(found)}
        for service in services_of(route):
            if not_found and "externalName" in self._services.get(service, {}).get("spec", {}):
                text = f"got 404, and {service} is an ExternalName Service, which Traefik routes only if told to"
                yield Link.SERVICE.failed(text)
            port = ports.get(short := service.partition("/")[2], {})
            yield from self._backend(service, sides.get(short) or port.get("name") or port.get("number"), "TCP")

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
        yield from (each.text for each in self._backend(port["service"], port["service_port"], port["protocol"]))

    def leftovers(self, copies: Collection[str]) -> Iterator[tuple[str, str, Object | None]]:
        """Yields each route or port that is deployed but no longer in the code, its Service, and a route's Ingress.

        One of `copies`, which a stack keeps after a route has moved, is no leftover if it does what that route does.
        """
        routes = {f"{route['namespace']}/{route['ingress']}" for route in self._declared["routes"]}
        for name, item in self._ingresses.items():
            if "ingressClassName" not in item["spec"] or (name in copies and self._is_copy(item)):
                continue
            if name not in routes and ROUTE_LABELS.items() <= item["metadata"].get("labels", {}).items():
                for host, path, backend in paths_of(item):
                    yield host + path, f"{item['metadata']['namespace']}/{backend.get('name')}", item
        ports = {"http", "https", *(port["name"] for port in self._declared["ports"])}
        for entry in self._own["spec"].get("ports", []):
            if entry.get("name") not in ports:
                target = self._own["metadata"].get("annotations", {}).get(f"{PORT_ANNOTATION}{entry.get('name')}", "")
                yield f"{entry['port']}/{entry['protocol']}", target.partition(":")[0], None

    def _is_copy(self, ingress: Object) -> bool:
        """In a copy, a Service that only stands in for a redirect or a server outside has another name."""
        return any(
            _is_as_declared(ingress, content if services_of(route) else {**content, "spec": ingress["spec"]})
            for route in self._declared["routes"]
            if (content := route["content"]) and route["host"] in (host for host, _, _ in paths_of(ingress))
        )

    def _backend(self, name: str, port: int | str | None, protocol: str) -> Iterator[Finding]:
        spec = self._services.get(name, {}).get("spec")
        if spec is None:
            yield Link.SERVICE.failed(f"the cluster has no Service {name}")
        elif "externalName" not in spec:
            ports = (entry for entry in spec.get("ports", []) if entry["protocol"] == protocol)
            if not any(port in (None, entry["port"], entry.get("name")) for entry in ports):
                yield Link.SERVICE.failed(f"Service {name} has no {protocol} port {port}")
            elif not self.ready[name]:
                yield Link.PODS.failed(f"Service {name} has no ready pod")


def _is_as_declared(ingress: Object, content: Object) -> bool:
    annotations, wanted = ingress["metadata"].get("annotations", {}).items(), content["annotations"]
    acting = {key: value for key, value in annotations if key in wanted or any(part in key for part in _ACTING)}
    return bool(ingress["spec"] == content["spec"] and acting == wanted)


def name_of(item: Object) -> str:
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"


def is_served_by(ingress: Object, controller: DeclaredIngress) -> bool:
    name = ingress["spec"].get("ingressClassName") or at(ingress, "metadata", "annotations", _OLD_CLASS)
    return bool(name == controller["class"])


def is_solver(ingress: Object) -> bool:
    return SOLVER_LABEL in mapping(ingress["metadata"].get("labels"))


def paths_of(ingress: Object) -> Iterator[tuple[str, str, Object]]:
    for rule in ingress["spec"].get("rules", []):
        for entry in rule.get("http", {}).get("paths", []):
            yield rule.get("host", ""), entry.get("path", ""), entry["backend"].get("service", {})
