"""Calls the API server as the pod's service account."""

import json
import os
import ssl
import urllib.request
from pathlib import Path
from typing import Any

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def call(path: str, patch: object = None) -> Any:
    """Reads a path, or merges `patch` into it. Raises OSError if that fails."""
    tls = ssl.create_default_context(cafile=_ACCOUNT / "ca.crt")
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # on from Python 3.13, and older clusters' certificates fail it
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    url = f"https://{f'[{host}]' if ':' in host else host}:{os.environ['KUBERNETES_SERVICE_PORT']}{path}"
    headers = {
        "Authorization": f"Bearer {(_ACCOUNT / 'token').read_text(encoding='ascii')}",
        "Content-Type": "application/merge-patch+json",
    }
    body, method = (None, "GET") if patch is None else (json.dumps(patch).encode(), "PATCH")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
    with opener.open(urllib.request.Request(url, body, headers, method=method), timeout=10) as response:
        return json.load(response)
