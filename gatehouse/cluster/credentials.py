"""The cluster's certificate, keys and administrator token."""

import base64
import ipaddress
import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from gatehouse.cluster.constants import API_SERVICE_IP, CLUSTER_DOMAIN, CONTEXT, LOOPBACK, NODE_IP
from gatehouse.cluster.state import CERTIFICATE, KEY, SERVICE_ACCOUNT_KEY, TOKENS, State, write_json, write_private

LIFETIME = timedelta(days=3650)


def ensure(state: State) -> None:
    """Make the credentials, unless an earlier start did."""
    if (state.folder / TOKENS).exists():
        return
    key = ec.generate_private_key(ec.SECP256R1())
    write_private(state.folder / KEY, _pem(key))
    write_private(state.folder / CERTIFICATE, _certificate(key).public_bytes(serialization.Encoding.PEM))
    write_private(state.folder / SERVICE_ACCOUNT_KEY, _pem(ec.generate_private_key(ec.SECP256R1())))
    write_private(state.folder / TOKENS, f"{secrets.token_hex(32)},admin,admin,system:masters\n".encode())


def write_kubeconfig(state: State, path: Path, port: int) -> None:
    authority = base64.b64encode((state.folder / CERTIFICATE).read_bytes()).decode()
    token = (state.folder / TOKENS).read_text().split(",")[0]
    cluster = {"server": f"https://{LOOPBACK}:{port}", "certificate-authority-data": authority}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": CONTEXT, "cluster": cluster}],
        "users": [{"name": CONTEXT, "user": {"token": token}}],
        "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
        "current-context": CONTEXT,
    }
    write_json(path, config)


def _certificate(key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
    """One self-signed certificate serves the API and the kubelet, and is the API server's identity at the kubelet."""
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, CONTEXT)])
    hosts = ("kubernetes", "kubernetes.default", "kubernetes.default.svc", f"kubernetes.default.svc.{CLUSTER_DOMAIN}")
    names: list[x509.GeneralName] = [x509.DNSName(host) for host in hosts]
    names += [x509.IPAddress(ipaddress.ip_address(address)) for address in (LOOPBACK, NODE_IP, API_SERVICE_IP)]
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .sign(key, hashes.SHA256())
    )


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
