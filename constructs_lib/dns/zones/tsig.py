"""The form of a TSIG key's secret, for synth and for `gatehouse verify`."""

import base64
import binascii

MIN_BYTES = 16  # RFC 8945 asks for as many as the hash has, and its shortest has this many
SECRET_FIX = (
    f"is not one line of base64 for at least {MIN_BYTES} bytes; give only the secret, as `openssl rand -base64 32` "
    "prints one"
)


def secret_bytes(text: bytes) -> bytes | None:
    """Returns None unless CoreDNS can use the text, and it is long enough."""
    try:
        secret = base64.b64decode(text.removesuffix(b"\n").removesuffix(b"\r"), validate=True)
    except binascii.Error:
        return None
    return secret if len(secret) >= MIN_BYTES else None
