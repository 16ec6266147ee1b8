"""A client for the embedded cluster's own API server."""

import base64
import ssl
from pathlib import Path
from typing import Any

import httpx

from gatehouse.cluster.state import read_json

Object = dict[str, Any]


def connect(kubeconfig: Path) -> httpx.Client:
    """A client for a kubeconfig that `credentials` wrote."""
    config = read_json(kubeconfig)
    cluster = config["clusters"][0]["cluster"]
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trust.load_verify_locations(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    return httpx.Client(
        base_url=cluster["server"],
        headers={"Authorization": f"Bearer {config['users'][0]['user']['token']}"},
        verify=trust,
        trust_env=False,  # the token must not go through a proxy
        timeout=30,
    )


def items(client: httpx.Client, path: str) -> list[Object]:
    return list(client.get(path).raise_for_status().json()["items"])


def apply(client: httpx.Client, manifest: Object) -> None:
    """Create or update an object of a kind with a regular plural."""
    version, kind, metadata = manifest["apiVersion"], manifest["kind"].lower(), manifest["metadata"]
    group = f"/apis/{version}" if "/" in version else f"/api/{version}"
    scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    client.patch(
        f"{group}{scope}/{kind}{'es' if kind.endswith('s') else 's'}/{metadata['name']}",
        params={"fieldManager": "gatehouse", "force": "true", "fieldValidation": "Strict"},
        headers={"Content-Type": "application/apply-patch+yaml"},
        json=manifest,
    ).raise_for_status()
