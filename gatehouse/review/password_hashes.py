"""Recognises password hashes. Whoever has one can guess its password offline, so it is as secret as the password."""

import base64
import re

_DOLLAR = r"(?:\\{0,4}\$\$?|%24)"  # also as a shell, Kubernetes, Compose or a URL escapes it
_CRYPT_SCHEMES = (
    r"2[abxy]|apr1|argon2(?:id|i|d)|g?y|scrypt|bcrypt(?:-sha256)?|pbkdf2[-\w]{0,12}|sha1|md5(?:,rounds=\d{1,9})?"
    r"|[12567](?=\S{20})"  # a short one is a rewrite, such as /$1$2
)
_LDAP_SCHEMES = r"S?SHA\d{0,3}|S?MD5|PLAIN|PBKDF2[-\w]{0,12}|ARGON2\w{0,2}|BCRYPT|(?:\w{1,6}-)?CRYPT"
_REST = r"(?:[\w./+=$%]|,(?=[a-z]{1,5}=)|\\{1,4}(?=[$/])|-(?!>))"
_HASH = re.compile(
    "|".join(
        (
            rf"{_DOLLAR}(?:{_CRYPT_SCHEMES}){_DOLLAR}{_REST}{{8,}}",  # crypt(3), htpasswd and the PHC string format
            rf"{_DOLLAR}[PHS]{_DOLLAR}[\w./]{{31,}}",  # phpass
            rf"(?<!\$)\{{(?i:{_LDAP_SCHEMES})\}}{_REST}{{4,}}",  # htpasswd -s, nginx, LDAP and Dovecot
            rf"\b(?:pbkdf2|scrypt|argon2|bcrypt|SCRAM-SHA)[-\w:]{{0,30}}\$(?:{_REST}|:){{20,}}",  # Django and others
            r"\bmd5[0-9a-f]{32}\b|\*[0-9A-F]{40}\b",  # PostgreSQL and MySQL
        )
    )
)
# These two have no prefix, so only their place after a user's name gives them away. The first group is kept.
_AFTER_A_USER = re.compile(
    r"""(?<![^\s"'\[,=])([\w.@-]{1,64}:(?:[\w .@-]{1,64}:(?=[0-9a-f]{32}\b)|(?=[./0-9A-Za-z]{12}[.26AEIMQUYcgkosw])"""
    r"""(?=\S{0,12}[A-Z])(?=\S{0,12}[a-z])(?![A-Z]?[a-z]{2,}(?:[A-Z][a-z]+)*\b)))"""
    r"""(?:[0-9a-f]{32}|[./0-9A-Za-z]{13})(?![^\s"'\\,;\]])"""  # htdigest, and htpasswd -d
)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{24,}={0,2}")


def without_hashes(text: str, placeholder: str) -> str:
    """Replaces each hash, and each text in base64 that holds one. The name of the user stays."""
    text = _AFTER_A_USER.sub(rf"\1{placeholder}", _HASH.sub(placeholder, text))
    return _BASE64.sub(lambda found: placeholder if _encodes_a_hash(found[0]) else found[0], text)


def _encodes_a_hash(encoded: str) -> bool:
    encoded = encoded.rstrip("=")
    decoded = base64.b64decode(encoded[: len(encoded) - (len(encoded) % 4 == 1)] + "==")
    return decoded.isascii() and bool(_HASH.search(text := decoded.decode()) or _AFTER_A_USER.search(text))
