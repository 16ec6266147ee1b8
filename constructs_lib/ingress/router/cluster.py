"""A copy of the cluster's objects, which is kept current by watching the API server."""

import base64
import http.client
import json
import logging
import os
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from constructs_lib.routing.behaviour import SecretKey

Object = dict[str, Any]
Objects = dict[tuple[str, str], Object]  # by namespace and name

SERVICE_LABEL = "kubernetes.io/service-name"
_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_WATCH_SECONDS = 60  # a watch that died silently is noticed after about this long
_PAGE = 250


class Unservable(Exception):
    """Says why a route is closed. It is logged, so it never quotes a Secret."""


@dataclass
class Snapshot:
    ingresses: Objects = field(default_factory=dict)
    services: Objects = field(default_factory=dict)
    slices: Objects = field(default_factory=dict)
    secrets: Objects = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._slices_of: dict[tuple[str, str], list[Object]] = {}
        for (namespace, _), each in self.slices.items():
            service = each["metadata"].get("labels", {}).get(SERVICE_LABEL)
            self._slices_of.setdefault((namespace, service), []).append(each)

    def slices_of(self, namespace: str, service: str) -> list[Object]:
        return self._slices_of.get((namespace, service), [])

    def secret(self, ref: SecretKey) -> bytes:
        secret = self.secrets.get((ref["namespace"], ref["name"]))
        if secret is None or ref["key"] not in secret.get("data", {}):
            lack = "does not exist" if secret is None else f"has no key {ref['key']}"
            raise Unservable(f"the Secret {ref['namespace']}/{ref['name']} {lack}")
        return base64.b64decode(secret["data"][ref["key"]])


class Watch(threading.Thread):
    """Keeps the objects of one kind. While the API server is away, it keeps the last ones that it saw."""

    def __init__(self, path: str, changed: threading.Event, **selectors: str) -> None:
        super().__init__(daemon=True)
        self._path, self._changed, self._selectors = path, changed, selectors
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
        self._changed.set()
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
                    key, item = _kept(event["object"])
                    if event["type"] == "DELETED":
                        self.objects.pop(key, None)
                    elif self.objects.get(key) == item:
                        continue
                    else:
                        self.objects[key] = item
                    self._changed.set()
        return version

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
        self.changed = threading.Event()
        self._watches = [
            Watch("/apis/networking.k8s.io/v1/ingresses", self.changed, labelSelector=selector),
            Watch("/api/v1/services", self.changed),
            Watch("/apis/discovery.k8s.io/v1/endpointslices", self.changed),
            Watch("/api/v1/secrets", self.changed, fieldSelector="type!=helm.sh/release.v1", labelSelector="!tfstate"),
        ]
        for watch in self._watches:
            watch.start()

    def snapshot(self) -> Snapshot:
        """Waits until every kind has been read once."""
        for watch in self._watches:
            watch.listed.wait()
        self.changed.clear()
        return Snapshot(*(watch.objects.copy() for watch in self._watches))
