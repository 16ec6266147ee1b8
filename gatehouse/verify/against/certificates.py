"""Finds a host whose clients trust the old controller's certificate, and would not trust ours."""

import ssl
from collections.abc import Iterator
from functools import cache

from gatehouse.verify.against.result import Difference, Kind, Outcome, Unknown
from gatehouse.verify.live import Address
from gatehouse.verify.probes import ProbeError
from gatehouse.verify.routes import client
from gatehouse.verify.routes.issued_by import is_from_staging, is_temporary

_usual_authorities = cache(ssl.create_default_context)


def certificate_differences(host: str, old: Address, our: Address, own: ssl.SSLContext) -> Iterator[Outcome]:
    """`own` also trusts the certificates in the route's Secret."""
    try:
        had, has = (client.handshake(at, host, client.unchecked()) for at in (old, our))
        if had == has:
            return
        if (is_temporary(has) or is_from_staging(has)) and not (is_temporary(had) or is_from_staging(had)):
            yield Difference(
                Kind.CERTIFICATE, "Ours has only a temporary or staging certificate, which no client trusts"
            )
            return
        for trust in (_usual_authorities(), own):
            if not _fault(old, host, trust):
                if fault := _fault(our, host, trust):
                    yield Difference(Kind.CERTIFICATE, f"The old certificate is valid, and ours is not ({fault})")
                return
        yield Unknown("the certificates, which are not the same, as this machine does not trust the old one")
    except ProbeError:
        yield Unknown("the certificates, as a TLS handshake failed")


def _fault(at: Address, host: str, trust: ssl.SSLContext) -> str:
    try:
        client.handshake(at, host, trust)
    except client.UntrustedError as error:
        return str(error).partition(": ")[2]
    return ""
