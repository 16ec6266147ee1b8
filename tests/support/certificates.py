"""Certificates for tests."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from constructs_lib.checks.arguments import is_ip_address


def write_certificate(folder, days=90, host="app.example.test", authority=None):
    """Writes a new tls.crt and tls.key, and returns them as a Secret's `files`.

    It is self-signed, unless `authority` has the same two files of a CA.
    """
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, host)])
    issuer, signer = name, key
    if authority:
        issuer = x509.load_pem_x509_certificate(Path(authority["tls.crt"]).read_bytes()).subject
        signer = serialization.load_pem_private_key(Path(authority["tls.key"]).read_bytes(), None)
    builder = x509.CertificateBuilder(
        issuer, name, key.public_key(), x509.random_serial_number(), now - timedelta(days=1), now + timedelta(days=days)
    )
    subject = x509.IPAddress(ip_address(host)) if is_ip_address(host) else x509.DNSName(host)
    signed = builder.add_extension(x509.SubjectAlternativeName([subject]), False).sign(signer, hashes.SHA256())
    pem = serialization.Encoding.PEM
    (folder / "tls.crt").write_bytes(signed.public_bytes(pem))
    (folder / "tls.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return {name: str(folder / name) for name in ("tls.crt", "tls.key")}
