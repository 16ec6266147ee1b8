"""Reads the Kubernetes API through one `kubectl proxy`, because starting kubectl takes far longer than a read.

kubectl still does the logging in, so every kind of kubeconfig works. The proxy listens on a socket in a private
folder, and refuses every request that could change something.
"""

import os
import threading
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from gatehouse.errors import CommandError
from gatehouse.review.secret_text import without_shapes
from gatehouse.verify.kubectl import Kubectl, StartError

Object = dict[str, Any]

TIMEOUT_SECONDS = 20

_ONLY_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


class ForbiddenError(CommandError):
    """The cluster answered, but the kubeconfig's role may not read this."""


class Api:
    """One context of a kubeconfig. Threads may share it, and no object that it reads is cached."""

    def __init__(self, kubeconfig: Path, context: str) -> None:
        self._context = context
        self._kinds: dict[str, dict[str, Object]] = {}
        self._ahead = timedelta()
        flags = ["--append-server-path", "--reject-methods=^(POST|PUT|PATCH|DELETE)$"]
        try:
            self._proxy = Kubectl(kubeconfig, context, lambda folder: ["proxy", f"--unix-socket={folder}/api", *flags])
        except StartError as error:
            raise CommandError(self._cannot_read(str(error))) from None
        # The socket carries plain HTTP.
        transport = httpx.HTTPTransport(uds=str(self._proxy.folder / "api"), verify=False)
        self._client = httpx.Client(
            transport=transport, base_url="http://localhost", timeout=TIMEOUT_SECONDS, trust_env=False
        )

    def close(self) -> None:
        self._proxy.close()

    @property
    def now(self) -> datetime:
        """The time by the cluster's clock, which is the one in its objects."""
        return datetime.now(UTC) + self._ahead

    def get(self, api_version: str, kind: str, namespace: str, name: str) -> Object:
        """Returns an object, or an empty dict if it or its kind does not exist."""
        path = self._path(api_version, kind, namespace)
        response = self._request(f"{path}/{quote(name, safe=':')}") if path else None
        return dict(response.json()) if response else {}

    def every(
        self,
        api_version: str,
        kind: str,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        whole: bool = True,
    ) -> list[Object]:
        """Lists one namespace, or all of them. Without `whole`, each object has only its metadata."""
        path = self._path(api_version, kind, namespace)
        selectors = {"labelSelector": labels, "fieldSelector": fields}
        response = self._request(path, selectors, "application/json" if whole else _ONLY_METADATA) if path else None
        found = response.json()["items"] or () if response else ()
        return [{**item, "apiVersion": api_version, "kind": kind} for item in found]

    def listed(self, path: str) -> list[Object]:
        """Lists the objects at an API path."""
        response = self._request(path)
        return list(response.json()["items"] or ()) if response else []

    def serves(self, api_version: str, kind: str) -> bool:
        return self._path(api_version, kind, "") is not None

    def log(self, namespace: str, pod: str, container: str, lines: int, *, previous: bool) -> str:
        query = {"container": container, "tailLines": str(lines), "previous": str(previous).lower()}
        response = self._request(f"/api/v1/namespaces/{namespace}/pods/{pod}/log", query, "*/*")
        return response.content.decode(errors="replace") if response else ""

    def ping(self) -> None:
        """Raises CommandError unless the cluster answers, and accepts the credentials."""
        self._request("/api")

    def _path(self, api_version: str, kind: str, namespace: str) -> str | None:
        root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        if kind not in self._kinds.get(root, {}):  # asked again, because a deploy may have added the kind
            response = self._request(root)
            served = response.json()["resources"] if response else ()
            self._kinds[root] = {each["kind"]: each for each in served if "/" not in each["name"]}
        if (found := self._kinds[root].get(kind)) is None:
            return None
        return root + f"/namespaces/{namespace}" * bool(namespace and found["namespaced"]) + f"/{found['name']}"

    def _request(
        self, path: str, query: dict[str, str] | None = None, accept: str = "application/json"
    ) -> httpx.Response | None:
        """Returns None for what does not exist."""
        try:
            response = self._client.get(path, params=query, headers={"Accept": accept})
        except httpx.TimeoutException:
            raise CommandError(self._cannot_read(f"no answer in {TIMEOUT_SECONDS} s")) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise CommandError(self._cannot_read(str(error) or type(error).__name__)) from None
        if response.is_success:
            if date := response.headers.get("date"):
                self._ahead = parsedate_to_datetime(date) - datetime.now(UTC).replace(microsecond=0)
            return response
        try:
            reason = str(response.json()["message"])
        except (ValueError, KeyError, TypeError):  # the answer is not from an API server
            reason = (response.text.strip().splitlines() or [f"status {response.status_code}"])[0][:300]
            if reason.startswith("getting credentials") and (said := self._proxy.complaint):
                reason += f" ({without_shapes(said)})"  # such as that a login has expired
        if response.status_code == httpx.codes.NOT_FOUND and path != "/api":
            return None
        refused = response.status_code == httpx.codes.FORBIDDEN
        raise (ForbiddenError if refused else CommandError)(self._cannot_read(reason))

    def _cannot_read(self, reason: str) -> str:
        return f"cannot read the cluster {self._context!r}: {reason if reason.isprintable() else ascii(reason)}"


_OPEN: dict[tuple[Path, str, float], Api] = {}
_OPENING = threading.Lock()


def api_of(kubeconfig: Path, context: str) -> Api:
    """Returns the one connection that all the stacks of a cluster share. A rewritten kubeconfig gets a new one."""
    key = kubeconfig, context, kubeconfig.stat().st_mtime if os.access(kubeconfig, os.R_OK) else 0
    with _OPENING:
        if key not in _OPEN:
            _OPEN[key] = Api(kubeconfig, context)
        return _OPEN[key]
