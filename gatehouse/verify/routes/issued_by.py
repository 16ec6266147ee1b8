"""Tells by its issuer's name that a certificate is one which no client trusts. Each function takes it as DER."""


def is_temporary(der: bytes) -> bool:
    """True for the one that cert-manager puts into a Secret until the first is issued."""
    return "CN=cert-manager.local" in _issuer(der).split(",")


def is_from_staging(der: bytes) -> bool:
    """Let's Encrypt starts the name of each of its staging authorities in this way."""
    return "=(STAGING) " in _issuer(der)


def _issuer(der: bytes) -> str:
    from cryptography import x509  # slow to import, and some apps have no certificate

    try:
        return x509.load_der_x509_certificate(der).issuer.rfc4514_string()
    except (ValueError, x509.InvalidVersion):
        return ""
