"""Reads the certificates in a PEM file. A certificate is public, and nothing else in the file is looked at."""

import base64
import hashlib
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path

MAX_SECRET_BYTES = 2**20  # MaxSecretSize in Kubernetes

_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")


@dataclass(frozen=True)
class Certificate:
    der: bytes
    expires: datetime

    @property
    def pem(self) -> str:
        return f"-----BEGIN CERTIFICATE-----\n{base64.encodebytes(self.der).decode()}-----END CERTIFICATE-----\n"

    @classmethod
    def from_der(cls, der: bytes) -> "Certificate | None":
        from cryptography import x509  # slow to import, and most apps have no certificate file

        try:
            return cls(der, x509.load_der_x509_certificate(der).not_valid_after_utc)
        except (ValueError, x509.InvalidVersion):
            return None


@cache
def names_in(content: bytes) -> list[str] | None:
    """Returns the DNS names of a file's first certificate, or None if it has no certificate."""
    from cryptography import x509

    if not (chain := certificates_in(content)):
        return None
    try:
        names = x509.load_der_x509_certificate(chain[0].der).extensions.get_extension_for_class(
            x509.SubjectAlternativeName
        )
    except (ValueError, x509.ExtensionNotFound):
        return []
    return [name.lower() for name in names.value.get_values_for_type(x509.DNSName)]


@cache
def is_other_key(certificate: bytes, key: bytes) -> bool:
    """True if both can be read, and the private key is not that of the file's first certificate."""
    from cryptography import exceptions, x509
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        private = load_pem_private_key(key, None, unsafe_skip_rsa_key_validation=True)
        return private.public_key() != x509.load_pem_x509_certificate(certificate).public_key()
    except (ValueError, TypeError, exceptions.UnsupportedAlgorithm, x509.InvalidVersion):
        return False


def certificates_in(content: bytes) -> list[Certificate]:
    """Returns the certificates in their order, in which a server's own comes first."""
    found = []
    for text in _PEM.findall(content):
        try:
            found.append(Certificate.from_der(base64.b64decode(text)))
        except ValueError:
            continue
    return list(filter(None, found))


def described(chain: Sequence[Certificate]) -> str:
    """Gives the first one's expiry, and the start of a fingerprint that covers them all."""
    fingerprint = hashlib.sha256(b"".join(each.der for each in chain)).hexdigest()[:16]
    return f"valid until {chain[0].expires:%Y-%m-%d} (SHA-256 {fingerprint})"


def content_of(path: Path) -> bytes | None:
    """Returns None for a file that is absent or unreadable. A pipe is left unread, for Terraform."""
    try:
        return path.read_bytes() if path.is_file() and path.stat().st_size <= MAX_SECRET_BYTES else None
    except (OSError, ValueError):
        return None


def is_untracked(path: Path) -> bool:
    """True for a file that lies in a git repository which does not have it."""
    try:
        command = ["git", "--literal-pathspecs", "ls-files", "--error-unmatch", "--", path.name]
        return subprocess.run(command, cwd=path.parent, capture_output=True).returncode == 1
    except OSError:
        return False
