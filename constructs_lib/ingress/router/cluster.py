"""A copy of the cluster's objects, which is kept current by watching the API server."""

import base64
import http.client
import json
import logging
import os
import queue
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from constructs_lib.routing.behaviour import SecretKey

Object = dict[str, Any]
Objects = dict[tuple[str, str], Object]  # by namespace and name

Changes = queue.SimpleQueue[tuple[str, str] | None]  # the Service or Secret that changed, or None for anything else

SERVICE_LABEL = "kubernetes.io/service-name"
SOLVER_LABEL = "acme.cert-manager.io/http01-solver"
_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_INGRESSES = "/apis/networking.k8s.io/v1/ingresses"
_SLICES = "/apis/discovery.k8s.io/v1/endpointslices"
_WATCH_SECONDS = 60  # a watch that died silently is noticed after about this long
_PAGE = 250
# When a guard and its Secret are removed in one deploy, Terraform deletes the Secret first.
_SECRET_LINGERS_SECONDS = 60


class Unservable(Exception):
    """Says why a route is closed. It is logged, so it never quotes a Secret."""


@dataclass
class Snapshot:
    ingresses: Objects = field(default_factory=dict)
    services: Objects = field(default_factory=dict)
    slices: Objects = field(default_factory=dict)
    secrets: Objects = field(default_factory=dict)
    solvers: Objects = field(default_factory=dict)
    """The Ingresses that cert-manager makes for HTTP-01 challenges, of every class."""
    read: set[tuple[str, str]] = field(default_factory=set)
    """The namespace and name of each Service and Secret that was asked for, whether or not it exists."""

    def __post_init__(self) -> None:
        self._slices_of: dict[tuple[str, str], list[Object]] = {}
        for (namespace, _), each in self.slices.items():
            service = each["metadata"].get("labels", {}).get(SERVICE_LABEL)
            self._slices_of.setdefault((namespace, service), []).append(each)

    def service(self, namespace: str, name: str) -> Object | None:
        self.read.add((namespace, name))
        return self.services.get((namespace, name))

    def slices_of(self, namespace: str, service: str) -> list[Object]:
        return self._slices_of.get((namespace, service), [])

    def secret(self, ref: SecretKey) -> bytes:
        self.read.add((ref["namespace"], ref["name"]))
        secret = self.secrets.get((ref["namespace"], ref["name"]))
        if secret is None or ref["key"] not in secret.get("data", {}):
            lack = "does not exist" if secret is None else f"has no key {ref['key']}"
            raise Unservable(f"the Secret {ref['namespace']}/{ref['name']} {lack}")
        return base64.b64decode(secret["data"][ref["key"]])


class Watch(threading.Thread):
    """Keeps the objects of one kind. While the API server is away, it keeps the last ones that it saw."""

    def __init__(self, path: str, changes: Changes, *, linger: float = 0, **selectors: str) -> None:
        """A deleted object is kept for `linger` more seconds."""
        super().__init__(daemon=True)
        self._path, self._changes, self._linger, self._selectors = path, changes, linger, selectors
        self._lock = threading.Lock()
        self.objects: Objects = {}
        self.listed = threading.Event()

    def run(self) -> None:
        pause = 0.25
        while True:
            try:
                version = self._list()
                while version:
                    version, pause = self._follow(version), 0.25
            except Exception as error:
                detail = error if isinstance(error, OSError) else type(error).__name__  # others may quote a Secret
                logging.warning("Cannot read %s: %s", self._path, detail)
            time.sleep(pause)
            pause = min(pause * 2, 10)

    def _list(self) -> str:
        objects: Objects = {}
        more: dict[str, str] = {}
        while True:
            with self._get(limit=_PAGE, **more) as response:
                page = json.load(response)
            objects.update(map(_kept, page["items"]))
            if not page["metadata"].get("continue"):
                break
            more = {"continue": page["metadata"]["continue"]}
        self.objects = objects
        self.listed.set()
        self._changes.put(None)
        return str(page["metadata"]["resourceVersion"])

    def _follow(self, version: str) -> str:
        """Returns the version to go on from, or "" if the API server no longer has it."""
        query = {"resourceVersion": version, "timeoutSeconds": _WATCH_SECONDS, "allowWatchBookmarks": "true"}
        with self._get(watch="true", **query) as response:
            for event in map(json.loads, response):
                if event["type"] == "ERROR":
                    return ""
                version = event["object"]["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    self.apply(event)
        return version

    def apply(self, event: Object) -> None:
        key, item = _kept(event["object"])
        with self._lock:
            old = self.objects.get(key)
            if event["type"] != "DELETED":
                self.objects[key] = item
        if event["type"] != "DELETED":
            if item != old:
                self._note(key, item)
        elif self._linger:
            timer = threading.Timer(self._linger, self._forget, (key, old))
            timer.daemon = True
            timer.start()
        else:
            self._forget(key, old)

    def _forget(self, key: tuple[str, str], item: Object | None) -> None:
        with self._lock:
            if item and self.objects.get(key) is item:
                self._note(key, self.objects.pop(key))

    def _note(self, key: tuple[str, str], item: Object) -> None:
        """An EndpointSlice counts as a change to its Service."""
        name = item["metadata"].get("labels", {}).get(SERVICE_LABEL) if self._path == _SLICES else key[1]
        self._changes.put(None if self._path == _INGRESSES else (key[0], name))

    @contextmanager
    def _get(self, **query: object) -> Iterator[http.client.HTTPResponse]:
        tls = ssl.create_default_context(cafile=_ACCOUNT / "ca.crt")
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # on from Python 3.13, and older clusters' certificates fail it
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
        token = (_ACCOUNT / "token").read_text(encoding="ascii")  # each time, as the kubelet renews it
        with closing(http.client.HTTPSConnection(host, port, timeout=_WATCH_SECONDS + 15, context=tls)) as connection:
            url = f"{self._path}?{urlencode({**self._selectors, **query})}"
            connection.request("GET", url, headers={"Authorization": f"Bearer {token}"})
            response = connection.getresponse()
            if response.status != http.HTTPStatus.OK:
                raise OSError(f"the API server answered {response.status} {response.reason}")
            yield response


def _kept(item: Object) -> tuple[tuple[str, str], Object]:
    """Returns an object's key, and the parts of it that a route can depend on."""
    metadata = item["metadata"]
    kept = {key: item[key] for key in ("spec", "data", "endpoints", "ports") if item.get(key)}
    kept["metadata"] = {key: metadata[key] for key in ("labels", "annotations", "creationTimestamp") if key in metadata}
    kept["metadata"].get("annotations", {}).pop("kubectl.kubernetes.io/last-applied-configuration", None)
    return (metadata["namespace"], metadata["name"]), kept


class Cluster:
    def __init__(self, selector: str) -> None:
        self._changes = changes = Changes()
        unused = {"fieldSelector": "type!=helm.sh/release.v1", "labelSelector": "!tfstate"}  # the largest Secrets
        self._watches = [
            Watch(_INGRESSES, changes, labelSelector=selector),
            Watch("/api/v1/services", changes),
            Watch(_SLICES, changes),
            Watch("/api/v1/secrets", changes, linger=_SECRET_LINGERS_SECONDS, **unused),
            Watch(_INGRESSES, changes, labelSelector=f"{SOLVER_LABEL}=true"),
        ]
        self._last = Snapshot()
        for watch in self._watches:
            watch.start()

    def snapshot(self) -> Snapshot:
        """Waits until every kind has been read once."""
        for watch in self._watches:
            watch.listed.wait()
        for _ in range(self._changes.qsize()):
            self._changes.get()
        ingresses, services, slices, secrets, solvers = (watch.objects.copy() for watch in self._watches)
        self._last = Snapshot(ingresses, services, slices, secrets, solvers)
        return self._last

    def wait(self, seconds: float) -> bool:
        """Returns True as soon as something changes that was read from the last snapshot."""
        deadline = time.monotonic() + seconds
        with suppress(queue.Empty):
            while (left := deadline - time.monotonic()) > 0:
                if (key := self._changes.get(timeout=left)) is None or key in self._last.read:
                    return True
        return False
