"""The cluster's certificate, keys and administrator token."""

import base64
import ipaddress
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from gatehouse.cluster.constants import API_SERVICE_IP, CLUSTER_DOMAIN, CONTEXT, LOOPBACK, NODE_IP, SITE_HOSTS
from gatehouse.cluster.state import CERTIFICATE, KEY, SERVICE_ACCOUNT_KEY, TOKENS, State, write_json, write_private

LIFETIME = timedelta(days=3650)


def ensure(state: State) -> None:
    """Make the credentials, unless an earlier start did."""
    if not state.site_certificate.exists():
        write_certificate(state.site_certificate, state.site_key, SITE_HOSTS)
    if (state.folder / TOKENS).exists():
        return
    # One certificate serves the API and the kubelet, and is the API server's identity at the kubelet.
    hosts = ("kubernetes", "kubernetes.default", "kubernetes.default.svc", f"kubernetes.default.svc.{CLUSTER_DOMAIN}")
    write_certificate(state.folder / CERTIFICATE, state.folder / KEY, hosts, (LOOPBACK, NODE_IP, API_SERVICE_IP))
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


def write_certificate(path: Path, key_path: Path, hosts: Sequence[str], addresses: Sequence[str] = ()) -> None:
    """A certificate that is its own authority, and its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, CONTEXT)])
    names: list[x509.GeneralName] = [x509.DNSName(host) for host in hosts]
    names += [x509.IPAddress(ipaddress.ip_address(address)) for address in addresses]
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    now = datetime.now(UTC)
    certificate = (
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
    write_private(key_path, _pem(key))
    write_private(path, certificate.public_bytes(serialization.Encoding.PEM))


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
