"""Stands in for the objects of the CoreDNS and ingress-nginx charts, where a review has only their values."""

from collections.abc import Iterator, Sequence
from typing import Any

from constructs_lib.contract import PORT_ANNOTATION, nginx_selector, selector, stream_name
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.model import Body
from gatehouse.review.objects import RELEASE, Item
from gatehouse.review.readers.charts import chart_corefile


def stand_ins(objects: Sequence[Item]) -> Iterator[Item]:
    rendered = {item.address for item in objects if item.kind in ("Deployment", "DaemonSet")}
    for release in (item for item in objects if item.kind == RELEASE and item.address not in rendered):
        values = mapping(release.body.get("values"))
        servers = items(values.get("servers"))
        if servers and all(items(at(server, "plugins")) for server in servers):
            found = _coredns(release.name, values)
        elif "ingress-nginx" in str(release.body.get("chart")) or at(values, "controller", "ingressClass"):
            found = _nginx(release.name, values)
        else:
            continue
        yield from (Item(kind, release.namespace, name, body, release.address) for kind, name, body in found)


def _pods(labels: Body, ports: list[Body], **spec: Any) -> Body:
    return {"spec": {"template": {"metadata": {"labels": labels}, "spec": {"containers": [{"ports": ports}], **spec}}}}


def _coredns(name: str, values: Body) -> Iterator[tuple[str, str, Body]]:
    labels, service = selector("coredns", name), mapping(values.get("service"))
    full_name = values.get("fullnameOverride") or (name if "coredns" in name else f"{name}-coredns")
    listening = [(server, protocol) for server in values["servers"] for protocol in ("UDP", "TCP")]
    own = [
        {"containerPort": server.get("port", 53), "hostPort": server.get("hostPort"), "protocol": protocol}
        for server, protocol in listening
    ]
    ports = [
        {"port": server.get("servicePort") or port["containerPort"], "targetPort": port["containerPort"], **port}
        for (server, _), port in zip(listening, own, strict=True)
    ]
    spec = {**service, "type": values.get("serviceType"), "selector": labels, "ports": ports}
    yield "Service", str(service.get("name") or full_name), {"metadata": service, "spec": spec}
    yield "ConfigMap", name, {"data": {"Corefile": chart_corefile(values)}}
    volumes = [{"configMap": {"name": name}}]
    yield "Deployment", name, _pods(labels, own, volumes=volumes, hostNetwork=values.get("hostNetwork"))


def _nginx(name: str, values: Body) -> Iterator[tuple[str, str, Body]]:
    controller, labels = mapping(values.get("controller")), nginx_selector(name)
    streams = {
        (port, protocol.upper()): target
        for protocol in ("tcp", "udp")
        for port, target in mapping(values.get(protocol)).items()
        if port.isdecimal() and len(port) <= 5
    }
    ports = [{"name": "http", "port": 80}, {"name": "https", "port": 443}]
    ports += [{"name": stream_name(int(port), kind), "port": int(port), "protocol": kind} for port, kind in streams]
    on_host = at(controller, "hostPort", "enabled")
    own = [{**port, "containerPort": port["port"], "hostPort": port["port"] if on_host else None} for port in ports]
    yield "Deployment", name, _pods(labels, own, hostNetwork=controller.get("hostNetwork"))
    class_name = at(controller, "ingressClassResource", "name") or controller.get("ingressClass") or "nginx"
    default = {"ingressclass.kubernetes.io/is-default-class": at(controller, "ingressClassResource", "default")}
    yield "IngressClass", str(class_name), {"metadata": {"labels": labels, "annotations": default}}
    service = mapping(controller.get("service"))
    if service.get("enabled") is not False:
        leads = {PORT_ANNOTATION + stream_name(int(port), kind): target for (port, kind), target in streams.items()}
        spec = {"type": "LoadBalancer", **service, "selector": labels, "ports": ports}
        annotations = mapping(service.get("annotations")) | leads
        yield "Service", name, {"metadata": {"annotations": annotations}, "spec": spec}
