"""Apps for routes that do more than pass a request on. kubectl starts them, which is much quicker than a deploy."""

import base64
import hashlib
import json
from pathlib import Path

import grpc

from gatehouse.cluster import COREDNS_IMAGE, PYTHON_IMAGE

PORT = 8080
SIGNED_IN = {"Cookie": "session=good"}  # what echo.py's /auth accepts
_COREFILE = f"grpc://.:{PORT} {{\n whoami\n}}\n"


def htpasswd(**passwords):
    lines = (
        f"{name}:{{SHA}}{base64.b64encode(hashlib.sha1(text.encode()).digest()).decode()}\n"
        for name, text in passwords.items()
    )
    return "".join(lines)


def start_apps(live, namespace, names, *, tls=None, rpc=None, replicas=1):
    """Makes a Service with the port 8080 for each of `names`, all served by the same pods of echo.py.

    A name that starts with "tls-" speaks HTTPS with the certificate and key in `tls`, and its Service lacks that start.
    The Service `rpc` leads to CoreDNS's gRPC server.
    """

    def item(kind, name, version="v1", **fields):
        return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}

    def pods(name, count, port, **container):
        container |= {"name": name, "volumeMounts": [{"name": "files", "mountPath": "/tls"}]}
        container["readinessProbe"] = {"tcpSocket": {"port": port}, "periodSeconds": 1}
        spec = {"containers": [container], "volumes": [{"name": "files", "configMap": {"name": "app-files"}}]}
        template = {"metadata": {"labels": {"app": name}}, "spec": spec}
        spec = {"replicas": count, "selector": {"matchLabels": {"app": name}}, "template": template}
        return item("Deployment", name, "apps/v1", spec=spec)

    def service(name, app, port):
        return item("Service", name, spec={"selector": {"app": app}, "ports": [{"port": PORT, "targetPort": port}]})

    files = {"echo.py": Path(__file__).with_name("echo.py").read_text(), "Corefile": _COREFILE}
    files |= {key: path.read_text() for key, path in zip(("tls.crt", "tls.key"), tls or (), strict=False)}
    ports = {name: 9000 + number for number, name in enumerate(names)}
    command = ["python3", "/tls/echo.py", *(f"{name}={port}" for name, port in ports.items())]
    items = [item("Namespace", namespace), item("ConfigMap", "app-files", data=files)]
    items += [pods("echo", replicas, max(ports.values()), image=PYTHON_IMAGE, command=command)]
    items += [service(name.removeprefix("tls-"), "echo", port) for name, port in ports.items()]
    if rpc:
        items += [pods(rpc, 1, PORT, image=COREDNS_IMAGE, args=["-conf", "/tls/Corefile"]), service(rpc, rpc, PORT)]
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    live.kubectl("apply", "-n", namespace, "-f", "-", input=manifest)


def query_over_grpc(address, host, trust, packet, method="Query"):
    """Calls CoreDNS's gRPC service with the real gRPC library. Both messages have the one field `bytes msg = 1`."""
    credentials = grpc.ssl_channel_credentials(trust.read_bytes())
    options = [("grpc.ssl_target_name_override", host), ("grpc.default_authority", host), ("grpc.enable_http_proxy", 0)]
    with grpc.secure_channel(address, credentials, options) as channel:
        reply = channel.unary_unary(f"/coredns.dns.DnsService/{method}")(bytes([10, len(packet)]) + packet, timeout=10)
    return reply[2 if reply[1] < 128 else 3 :]
