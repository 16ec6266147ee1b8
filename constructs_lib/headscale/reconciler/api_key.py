"""The controller's own API key: the first one, and each renewal."""

import logging
import re
from collections.abc import Callable
from pathlib import Path

from . import headscale
from .headscale import Headscale
from .kube import MANAGER, Kube, core_path, encoded, secret_value
from .ledger import Ledger
from .names import API_KEY_SECRET, DEFAULT_LIFETIME
from .web import Endpoint, Failure, Object

# Just long enough to ask for the real one. It needs no record, as it is dead before anyone could miss it.
_CREATE = ("headscale", "apikeys", "create", "--expiration", "15s")


def from_container(kube: Kube, container: str) -> str:
    namespace, pod, name = container.split("/")
    found = re.search(r"^hskey-api-[-\w]+$", kube.run(namespace, pod, name, _CREATE), re.MULTILINE)
    if found is None:
        raise Failure("HeadscaleRefused", f"`{' '.join(_CREATE)}` printed no key in {container}")
    return found[0]


def from_file(path: str) -> str:
    return Path(path).read_text(encoding="utf-8-sig", errors="replace").strip()


def sign_in(
    kube: Kube, home: str, endpoint: Endpoint, ledger: Ledger, first_key: Callable[[], str]
) -> tuple[Headscale, Object]:
    """The server, and the entry of the one API key of ours that is live."""
    secret = kube.find(core_path(home, "secrets", API_KEY_SECRET))
    if secret and secret["metadata"].get("labels", {}).get("app.kubernetes.io/managed-by") != MANAGER:
        raise Failure("SecretNotOwned", f"Secret {home}/{API_KEY_SECRET} is someone else's; rename or delete it")
    # A key of the server that it was configured for before is not this one's to see.
    value = secret_value(secret, "apikey") if secret_value(secret, "server") == endpoint.url else ""
    keys = _api_keys(Headscale(endpoint, value)) if re.fullmatch(r"[-\w]+", value, re.ASCII) else []
    current = headscale.listed(keys, value)
    if current is not None:
        ledger.adopt(current)
    if current is None or not headscale.is_fresh(current, DEFAULT_LIFETIME):
        asking = Headscale(endpoint, value if current else first_key())
        value = asking.call("POST", "apikey", expiration=ledger.announce(DEFAULT_LIFETIME))["apiKey"]
        kube.apply(home, "Secret", API_KEY_SECRET, {"apikey": encoded(value), "server": encoded(endpoint.url)})
        logging.info("made a new API key")
        current = headscale.listed(keys := _api_keys(Headscale(endpoint, value)), value)
        if current is None:
            raise Failure("HeadscaleRefused", "headscale does not take the API key that it has just made")
    server = Headscale(endpoint, value)
    for key in ledger.ours(keys):
        if key["id"] != current["id"]:
            server.call("POST", "apikey/expire", id=key["id"])
    return server, current


def _api_keys(server: Headscale) -> list[Object]:
    """None at all if it refuses the key that asks."""
    try:
        return server.every("apikey", "apiKeys")
    except Failure as failure:
        if failure.status != 401:
            raise
        return []
