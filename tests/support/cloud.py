"""A stand-in for a cloud, which does to the objects of a real API server what the clouds' controllers do.

No traffic passes through it. The node itself sends what is addressed to a load balancer to the Service's pods, but
`gatehouse verify` can ask the embedded cluster only at an address of its own ranges, such as REACHABLE.
"""

import base64
import ctypes
import json
import ssl
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import psutil

from constructs_lib.checks.arguments import is_ip_address
from gatehouse.cluster import api, linux
from gatehouse.cluster.state import CERTIFICATE, KEY, State
from tests.support.live import eventually

AWS_CLASS = "service.k8s.aws/nlb"
ADDRESS = "198.51.100.10"
REACHABLE = "10.96.0.200"  # in the part of the Service range that Kubernetes allocates last
FINALIZER = "service.kubernetes.io/load-balancer-cleanup"
ANNOTATIONS = {
    "cloud.google.com/neg": '{"ingress":true}',
    "metallb.io/ip-allocated-from-pool": "first",
    "field.cattle.io/publicEndpoints": "[]",
}
LABELS = {"cloud.example.test/seen": "true"}
MARKED = ("services", "secrets", "configmaps")
_WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
_METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}


class Cloud:
    """Acts in `namespaces`, which need not exist yet, for as long as its `with` block lasts.

    Every object of the kinds in `marks` gets ANNOTATIONS and LABELS. A LoadBalancer Service also gets FINALIZER and,
    `delay` seconds after it appears, the addresses or host names in `gives`. With `load_balancer_class`, an admission
    webhook sets that class on each new LoadBalancer Service that has none, as AWS's does.
    """

    def __init__(self, live, *namespaces, gives=(ADDRESS,), load_balancer_class=None, delay=1, marks=("services",)):
        self._embedded, self._namespaces, self._marks = live.embedded, namespaces, marks
        self._gives, self._class, self._delay = tuple(gives), load_balancer_class, delay
        self._name = f"cloud-{uuid.uuid4().hex[:8]}.example.test"
        self._given, self._refused, self._first_seen, self._marked, self._warned = {}, {}, {}, set(), set()
        self._stop, self._failure, self._webhook = threading.Event(), None, None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self.stripped = []
        """The path of each object that lost an annotation, a label or the finalizer. They are put back."""
        self.deleted = []
        """The `namespace/name` of each Service whose load balancer was deleted."""

    def give(self, namespace, name, *addresses):
        """Changes what one Service gets. If it is a load balancer already, this returns when its status says so."""
        self._refused.pop((namespace, name), None)
        self._given[namespace, name] = addresses
        self._wait(namespace, name, lambda service: _ingress(service) == _entries(addresses))

    def refuse(self, namespace, name, reason):
        """Leaves one Service with no address, and says why in a warning event."""
        self._refused[namespace, name] = reason
        self._wait(
            namespace,
            name,
            lambda service: (service["metadata"]["uid"], reason) in self._warned and not _ingress(service),
        )

    @property
    def has_warned(self):
        return bool(self._warned)

    def __enter__(self):
        self._client = api.connect(self._embedded.kubeconfig)
        if self._class:
            self._start_webhook()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        with closing(self._client):
            if self._webhook:
                self._client.delete(f"{_WEBHOOKS}/{self._name}")
                self._webhook.shutdown()
                self._webhook.server_close()
            for path, _ in self._objects("services"):  # or their namespaces could never be deleted
                eventually(lambda path=path: self._release(path))
        if self._failure:
            raise self._failure

    def _wait(self, namespace, name, is_done):
        def check():
            assert not self._failure, self._failure
            found = self._client.get(f"/api/v1/namespaces/{namespace}/services/{name}")
            return found.status_code == 404 or found.json()["spec"]["type"] != "LoadBalancer" or is_done(found.json())

        eventually(check)

    def _run(self):
        while not self._stop.wait(0.3):
            try:
                for kind in {"services", *self._marks}:
                    for path, item in self._objects(kind):
                        self._reconcile(kind, path, item)
            except httpx.TransportError:
                continue
            except Exception as error:
                self._failure = error
                return

    def _objects(self, kind):
        for namespace in self._namespaces:
            path = f"/api/v1/namespaces/{namespace}/{kind}"
            headers = None if kind == "services" else _METADATA_ONLY
            found = self._client.get(path, params={"labelSelector": "owner!=helm"}, headers=headers)
            for item in found.raise_for_status().json()["items"] or ():
                yield f"{path}/{item['metadata']['name']}", item

    def _reconcile(self, kind, path, item):
        metadata = item["metadata"]
        uid, finalizers = metadata["uid"], metadata.get("finalizers", [])
        balanced = kind == "services" and item["spec"]["type"] == "LoadBalancer" and "deletionTimestamp" not in metadata
        if FINALIZER in finalizers and not balanced:
            if self._release(path):
                self._first_seen.pop(uid, None)
                self.deleted.append(f"{metadata['namespace']}/{metadata['name']}")
            return
        marks = {"annotations": ANNOTATIONS, "labels": LABELS} if kind in self._marks else {}
        missing = {key: values for key, values in marks.items() if not values.items() <= metadata.get(key, {}).items()}
        lost = bool(missing) and uid in self._marked
        if balanced and FINALIZER not in finalizers:
            missing["finalizers"] = [*finalizers, FINALIZER]
            lost = lost or uid in self._first_seen
        if missing and not self._patch(path, item, missing):
            return
        self._marked.add(uid)
        if lost:
            self.stripped.append(path)
        if balanced and time.monotonic() - self._first_seen.setdefault(uid, time.monotonic()) >= self._delay:
            self._balance(path, item)

    def _balance(self, path, service):
        metadata = service["metadata"]
        key = metadata["namespace"], metadata["name"]
        reason = self._refused.get(key)
        wanted = [] if reason else _entries(self._given.get(key, self._gives))
        if _ingress(service) != wanted:
            self._patch(f"{path}/status", service, {}, status={"loadBalancer": {"ingress": wanted or None}})
        if reason and (metadata["uid"], reason) not in self._warned:
            event = {
                "metadata": {"generateName": f"{metadata['name']}."},
                "involvedObject": {"apiVersion": "v1", "kind": "Service"}
                | {field: metadata[field] for field in ("namespace", "name", "uid")},
                "type": "Warning",
                "reason": "SyncLoadBalancerFailed",
                "message": reason,
                "lastTimestamp": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            }
            self._client.post(f"/api/v1/namespaces/{key[0]}/events", json=event).raise_for_status()
            self._warned.add((metadata["uid"], reason))

    def _release(self, path):
        found = self._client.get(path)
        finalizers = found.json()["metadata"].get("finalizers", [])
        others = [each for each in finalizers if each != FINALIZER]
        return others == finalizers or self._patch(path, found.json(), {"finalizers": others})

    def _patch(self, path, item, metadata, **rest):
        """Returns False if the object changed or went since it was read."""
        body = {"metadata": {**metadata, "resourceVersion": item["metadata"]["resourceVersion"]}, **rest}
        headers = {"Content-Type": "application/merge-patch+json"}
        answer = self._client.patch(path, params={"fieldManager": "cloud"}, headers=headers, json=body)
        return answer.status_code not in (404, 409) and answer.raise_for_status().is_success

    def _start_webhook(self):
        folder = State(self._embedded.directory).folder
        with ThreadPoolExecutor(1) as thread:  # only this thread enters the cluster's network namespace
            self._webhook = thread.submit(_listen_beside_the_api_server, folder).result()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / CERTIFICATE, folder / KEY)
        self._webhook.socket = context.wrap_socket(self._webhook.socket, server_side=True)
        self._webhook.load_balancer_class = self._class
        threading.Thread(target=self._webhook.serve_forever, daemon=True).start()
        named = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": [*self._namespaces, "default"]}
        ours = f"request.namespace in {json.dumps(self._namespaces)} || request.name == '{self._name.split('.')[0]}'"
        webhook = {
            "name": self._name,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "namespaceSelector": {"matchExpressions": [named]},
            "matchConditions": [{"name": "ours", "expression": ours}],
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["services"]}],
            "clientConfig": {
                "url": f"https://127.0.0.1:{self._webhook.server_address[1]}/",
                "caBundle": base64.b64encode((folder / CERTIFICATE).read_bytes()).decode(),
            },
        }
        configuration = {"metadata": {"name": self._name}, "webhooks": [webhook]}
        self._client.post(_WEBHOOKS, json=configuration).raise_for_status()
        eventually(self._webhook_is_called)

    def _webhook_is_called(self):
        """Asks with a dry run in `default`, because the test's own namespaces may not exist yet."""
        spec = {"type": "LoadBalancer", "ports": [{"port": 80}]}
        service = {"metadata": {"name": self._name.split(".")[0]}, "spec": spec}
        answer = self._client.post("/api/v1/namespaces/default/services", params={"dryRun": "All"}, json=service)
        return answer.raise_for_status().json()["spec"].get("loadBalancerClass") == self._class


def _entries(addresses):
    return [{"ip" if is_ip_address(each) else "hostname": each} for each in addresses]


def _ingress(service):
    entries = service["status"].get("loadBalancer", {}).get("ingress", [])
    return [{key: value for key, value in entry.items() if key != "ipMode"} for entry in entries]


def _listen_beside_the_api_server(folder):
    server = next(
        process.pid
        for process in psutil.process_iter(["name", "environ"])
        if process.info["name"] == "kube-apiserver" and (process.info["environ"] or {}).get("HOME") == str(folder)
    )
    with Path(f"/proc/{server}/ns/net").open() as network:
        assert ctypes.CDLL(None).setns(network.fileno(), linux.CLONE_NEWNET) == 0
    return HTTPServer(("127.0.0.1", 0), _Admission)


class _Admission(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        review["response"], spec = {"uid": request["uid"], "allowed": True}, request["object"]["spec"]
        if spec["type"] == "LoadBalancer" and not spec.get("loadBalancerClass"):
            patch = [{"op": "add", "path": "/spec/loadBalancerClass", "value": self.server.load_balancer_class}]
            review["response"] |= {
                "patchType": "JSONPatch",
                "patch": base64.b64encode(json.dumps(patch).encode()).decode(),
            }
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
