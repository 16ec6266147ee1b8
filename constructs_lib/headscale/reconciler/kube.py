"""The Kubernetes API, as the pod's service account."""

import base64
import json
import os
import ssl
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlencode

from .names import GROUP, PLURAL, VERSION
from .web import Endpoint, Failure, Object

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
MANAGER = "gatehouse-headscale-controller"


def users_path(namespace: str) -> str:
    return f"/apis/{GROUP}/{VERSION}/namespaces/{namespace}/{PLURAL}"


def core_path(namespace: str, kind: str, name: str = "") -> str:
    return f"/api/v1/namespaces/{namespace}/{kind}/{name}".removesuffix("/")


def encoded(value: str) -> str:
    return base64.b64encode(value.encode()).decode()


def secret_value(secret: Object | None, key: str) -> str:
    return base64.b64decode((secret or {}).get("data", {}).get(key, "")).decode(errors="replace").strip()


class Kube:
    def __init__(self) -> None:
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
        tls = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # on from Python 3.13, and older clusters' certificates fail it
        self._api = Endpoint("Kubernetes", f"https://{f'[{host}]' if ':' in host else host}:{port}", tls)

    @property
    def _token(self) -> str:
        return (ACCOUNT / "token").read_text(encoding="ascii")  # each time, as the kubelet renews it

    def request(self, method: str, path: str, body: object = None, content: str = "json") -> Object:
        return self._api.request(self._token, method, path, body, content)

    def find(self, path: str) -> Object | None:
        try:
            return self.request("GET", path)
        except Failure as failure:
            if failure.status != 404:
                raise
            return None

    def apply(self, namespace: str, kind: str, name: str, data: Object) -> None:
        """Unlike a plain create, this can be allowed for one name."""
        metadata = {"name": name, "labels": {"app.kubernetes.io/managed-by": MANAGER}}
        path = f"{core_path(namespace, kind.lower() + 's', name)}?fieldManager={MANAGER}&force=true"
        self.request(
            "PATCH", path, {"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": data}, "apply-patch+yaml"
        )

    def run(self, namespace: str, pod: str, container: str, command: Sequence[str]) -> str:
        """What `command` prints in another pod's container. This output reaches no log."""
        query = urlencode({"container": container, "command": command, "stdout": 1, "stderr": 1}, doseq=True)
        headers = {
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
            "Sec-WebSocket-Protocol": "v4.channel.k8s.io",
        }
        channels: dict[int, bytes] = defaultdict(bytes)  # 1 is stdout, 2 is stderr, 3 is how it ended
        path = f"{core_path(namespace, 'pods', pod)}/exec?{query}"
        with self._api.open(self._token, "GET", path, None, headers) as response:
            channel = 0
            while len(head := response.fp.read(2)) == 2 and (opcode := head[0] & 0x0F) != 8:  # frames of RFC 6455
                size = head[1] if head[1] < 126 else int.from_bytes(response.fp.read(2 if head[1] == 126 else 8))
                payload = response.fp.read(size)
                if opcode == 2 and payload:
                    channel, payload = payload[0], payload[1:]
                if opcode in (0, 2):
                    channels[channel] += payload
            ended = json.loads(channels[3])
        if ended.get("status") != "Success":
            detail = channels[2].decode(errors="replace").strip() or ended.get("message")
            raise Failure("HeadscaleUnavailable", f"`{' '.join(command)}` failed in {namespace}/{pod}: {detail}")
        return channels[1].decode(errors="replace")
