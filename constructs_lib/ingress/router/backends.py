"""The Traefik services that lead to a route's pods, or to its server outside."""

import re
from typing import Any

from constructs_lib.ingress.router.cluster import Object, Snapshot, Unservable
from constructs_lib.ingress.router.config import Config, digest
from constructs_lib.ingress.router.entries import Entry
from constructs_lib.routing import traefik
from constructs_lib.routing.behaviour import SecretKey
from constructs_lib.routing.syntax import is_local

_SCHEMES = {"grpc": "h2c", "grpcs": "https"}


def pem(snapshot: Snapshot, ref: SecretKey) -> str:
    """Traefik would take any other text for the name of a file."""
    blocks = re.findall(rb"-----BEGIN [A-Z ]+-----[\sA-Za-z0-9+/=]+-----END [A-Z ]+-----", snapshot.secret(ref))
    if not blocks:
        raise Unservable(f"the key {ref['key']} of the Secret {ref['namespace']}/{ref['name']} is not in PEM form")
    return b"\n".join([*blocks, b""]).decode()


def transport(config: Config, **settings: Any) -> str:
    """A transport of its own inherits nothing, so this repeats the defaults of Traefik's."""
    timeouts = {"dialTimeout": "30s", "idleConnTimeout": "90s", **settings.pop("forwardingTimeouts", {})}
    body = {"maxIdleConnsPerHost": 200, "forwardingTimeouts": timeouts, **settings}
    return config.add("http.serversTransports", digest(body), body)


class Backend:
    def __init__(self, entry: Entry, snapshot: Snapshot, config: Config) -> None:
        self._entry, self._behaviour, self._snapshot, self._config = entry, entry.behaviour, snapshot, config

    def http(self, name: str) -> str:
        """Adds the route's service under `name`."""
        if "split" not in self._behaviour:
            return self._config.add("http.services", name, self._balancer(self._entry.service, self._entry.port))
        sides = []
        for target in self._behaviour["split"]:
            # A side with no pod gets no share, so that a canary can be added and scaled down without losing requests.
            if target["weight"] and self._snapshot.service(self._entry.namespace, target["service"]):
                body = self._balancer(target["service"], target["port"])
                if body["loadBalancer"]["servers"]:
                    side = self._config.add("http.services", f"{name}-{target['service']}", body)
                    sides.append({"name": side, "weight": target["weight"]})
        weighted = {"weighted": {"services": sides, "sticky": self._cookie("side")}}
        return self._config.add(
            "http.services", name, weighted if sides else {"loadBalancer": {"passHostHeader": True}}
        )

    def tcp(self, name: str) -> str:
        _, addresses, _ = self._servers(self._entry.service, self._entry.port)
        if not addresses:
            raise Unservable(f"the Service {self._entry.namespace}/{self._entry.service} has no ready pod")
        return self._config.add(
            "tcp.services", name, {"loadBalancer": {"servers": [{"address": a} for a in addresses]}}
        )

    def _balancer(self, service: str, port: int | str) -> Object:
        scheme, addresses, settings = self._servers(service, port)
        protocol = self._behaviour.get("protocol") or settings.get("serversscheme", scheme)
        balancer = {
            "servers": [{"url": f"{_SCHEMES.get(protocol, protocol)}://{address}"} for address in addresses],
            "passHostHeader": settings.get("passhostheader") != "false",
            "serversTransport": self._transport() or settings.get("serverstransport"),
            "sticky": self._cookie(service, wanted=settings.get("sticky.cookie") == "true"),
        }
        return {"loadBalancer": balancer, "middlewares": settings.get("middlewares", "").replace(",", " ").split()}

    def _cookie(self, purpose: str, *, wanted: bool = False) -> Object | None:
        if not (wanted or self._behaviour.get("sticky")):
            return None
        name = f"route-{digest([self._entry.path.text, purpose])[:8]}"
        return {"cookie": {"name": name, "httpOnly": True, "secure": self._behaviour.get("redirect")}}

    def _transport(self) -> str | None:
        settings: Object = {}
        if "timeout" in self._behaviour:
            timeouts = {"responseHeaderTimeout": f"{min(self._behaviour['timeout'], 10**6)}s"}
            settings = {"forwardingTimeouts": timeouts, "insecureSkipVerify": True}
        if "backend_ca" in self._behaviour:
            authority, name = pem(self._snapshot, self._behaviour["backend_ca"]), self._behaviour.get("backend_name")
            settings |= {"rootCAs": [authority], "serverName": name, "insecureSkipVerify": False}
        return transport(self._config, **settings) if settings else None

    def _servers(self, name: str, port: int | str) -> tuple[str, list[str], dict[str, str]]:
        """Returns the usual scheme, each address with its port, and what the Service's annotations tell Traefik."""
        if external := self._behaviour.get("external"):
            if is_local(external["host"]):
                raise Unservable(f"{external['host']} is the controller's own pod or node")
            return traefik.usual_scheme(external["port"], ""), [_joined(external["host"], external["port"])], {}
        namespace = self._entry.namespace
        service = self._snapshot.service(namespace, name)
        if service is None or service["spec"].get("type") == "ExternalName":
            lack = "does not exist" if service is None else "is an ExternalName; publish an ExternalService"
            raise Unservable(f"the Service {namespace}/{name} {lack}")
        ports = (each for each in service["spec"].get("ports", ()) if each.get("protocol", "TCP") == "TCP")
        found = next((each for each in ports if port in (each["port"], each.get("name"))), None)
        if found is None:
            raise Unservable(f"the Service {namespace}/{name} has no port {port}")
        start = f"{traefik.PREFIX}service."
        annotations = service["metadata"].get("annotations", {}).items()
        settings = {key.lower().removeprefix(start): text for key, text in annotations if key.startswith(start)}
        addresses = _pods(self._snapshot.slices_of(namespace, name), found.get("name", ""))
        if settings.get("nativelb") == "true" and service["spec"].get("clusterIP", "None") != "None":
            addresses = [_joined(service["spec"]["clusterIP"], found["port"])]
        return traefik.usual_scheme(found["port"], found.get("name", "")), addresses, settings


def _pods(slices: list[Object], port_name: str) -> list[str]:
    """The ready pods or, if there is none, those that still serve while they stop."""
    ready, serving = set(), set()
    for each in slices:
        for port in (
            port["port"] for port in each.get("ports", ()) if port.get("name", "") == port_name and "port" in port
        ):
            for endpoint in each.get("endpoints", ()):
                conditions, address = endpoint.get("conditions", {}), _joined(endpoint["addresses"][0], port)
                if conditions.get("serving", True):
                    serving.add(address)
                if conditions.get("ready", True) and not conditions.get("terminating"):
                    ready.add(address)
    return sorted(ready or serving)


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
