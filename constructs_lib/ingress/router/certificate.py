"""The controller's default certificate."""

import ssl
import tempfile

from constructs_lib.ingress.router.backends import pem
from constructs_lib.ingress.router.cluster import Snapshot, Unservable


def default_certificate(snapshot: Snapshot, namespace: str, name: str) -> dict[str, str]:
    """Given a key of another certificate, Traefik would fail every handshake, and still be ready."""
    chain, key = (pem(snapshot, {"namespace": namespace, "name": name, "key": each}) for each in ("tls.crt", "tls.key"))
    with tempfile.NamedTemporaryFile("w", encoding="ascii") as file:  # ssl reads only files
        print(chain, key, sep="", file=file, flush=True)
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(file.name, password="")
        except ssl.SSLError as error:
            reason = error.reason or "it cannot be read"
            raise Unservable(f"the Secret {namespace}/{name} is not a certificate with its key ({reason})") from None
    return {"certFile": chain, "keyFile": key}
