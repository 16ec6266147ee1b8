"""Checks DMARC records (RFC 7489) and DKIM keys (RFC 6376), which are both lists of `tag=value;`."""

import base64
import re
from collections.abc import Iterator

from constructs_lib.checks.errors import nearest, shown

MIN_RSA_BITS = 1024  # RFC 8301, section 3.2
ED25519_BYTES = 32  # RFC 8463, section 4.2
POLICIES = ("none", "quarantine", "reject")

MAILBOX = r"[^\s@,;!:]+@(?P<domain>[-a-zA-Z0-9_]{1,63}(?:\.[-a-zA-Z0-9_]{1,63})+)"
_REPORT_ADDRESS = re.compile(rf"mailto:{MAILBOX}(?:![0-9]+[kmgt]?)?|https?://\S+", re.IGNORECASE)
_POLICY = ("|".join(POLICIES), "none, quarantine or reject")
_DMARC_VALUES = {  # the pattern of each tag, and how to say it; np, psd and t come from the RFC's successor
    "v": ("DMARC1", "DMARC1"),
    "p": _POLICY,
    "sp": _POLICY,
    "np": _POLICY,
    "adkim": ("[rs]", "r or s"),
    "aspf": ("[rs]", "r or s"),
    "pct": ("100|0?[0-9]{1,2}", "a number from 0 to 100"),
    "fo": (r"[01ds](\s*:\s*[01ds])*", "0, 1, d or s, with colons between several"),
    "rf": ("afrf", "afrf"),
    "ri": ("[0-9]+", "a number of seconds"),
    "psd": ("[ynu]", "y, n or u"),
    "t": ("[yn]", "y or n"),
}
_REPORT_TAGS = ("rua", "ruf")


def is_dmarc(text: str) -> bool:
    return re.match(r"[vV]\s*=\s*DMARC1\s*(;|\Z)", text) is not None


def dmarc_mistakes(text: str) -> Iterator[str]:
    if not is_dmarc(text):
        yield f"{shown(text)} is not read as DMARC; start it with `v=DMARC1;`"
        return
    tags, mistakes = _tags("DMARC", text.lower())
    yield from mistakes
    for tag, value in tags.items():
        if tag in _REPORT_TAGS:
            for address in value.split(","):
                if not _REPORT_ADDRESS.fullmatch(address.strip()):
                    yield f"DMARC's {tag} has {shown(address)}; write each like mailto:dmarc@example.com, with commas"
        elif tag not in _DMARC_VALUES:
            meant = nearest(tag, [*_DMARC_VALUES, *_REPORT_TAGS])
            yield f"DMARC has no tag {shown(tag)}; {f'did you mean {meant}?' if meant else 'remove it'}"
        elif not re.fullmatch(_DMARC_VALUES[tag][0], value, re.IGNORECASE):
            fix = "put `;` between its tags" if "=" in value else f"use {_DMARC_VALUES[tag][1]}"
            yield f"DMARC's {tag} is {shown(value)}; {fix}"
    if "p" not in tags:
        yield "the DMARC record has no policy; add p=none, p=quarantine or p=reject after `v=DMARC1;`"


def dmarc_tags(text: str) -> dict[str, str]:
    return _tags("DMARC", text.lower())[0]


def report_domains(text: str) -> list[str]:
    """Returns the domains of the mailboxes to which a DMARC record sends reports."""
    tags = dmarc_tags(text)
    matches = (_REPORT_ADDRESS.fullmatch(each.strip()) for tag in _REPORT_TAGS for each in tags.get(tag, "").split(","))
    return sorted({match["domain"] for match in matches if match and match["domain"]})


def dkim_mistakes(text: str) -> Iterator[str]:
    if re.fullmatch(r"[-\w]+(\.[-\w]+)+\.?", text):
        yield f"{shown(text)} is a name, and not a DKIM key; make this record a CNAME"
        return
    tags, mistakes = _tags("DKIM", text)
    yield from mistakes
    if "v" in tags and next(iter(tags.items())) != ("v", "DKIM1"):
        yield "the DKIM record's version is wrong, or is not its first tag; start it with `v=DKIM1;`"
    if "sha256" not in tags.get("h", "sha256").lower():
        yield f"DKIM's h is {shown(tags['h'])}, and receivers accept only sha256; write h=sha256, or leave it out"
    if (kind := tags.get("k", "rsa").lower()) not in ("rsa", "ed25519"):
        yield f"DKIM's k is {shown(tags['k'])}; use rsa or ed25519, and put `;` between the tags"
    elif "p" not in tags:
        yield "the DKIM record has no key; add p= with the public key, and keep the whole key in one record"
    elif tags["p"]:  # an empty key is a revoked one
        if (bits := _key_bits(kind, tags["p"])) is None:
            yield f"DKIM's p is not a whole {kind} public key in base64; copy it again, and check k="
        elif kind == "rsa" and bits < MIN_RSA_BITS:
            yield f"the DKIM key has {bits} bits, and receivers refuse fewer than {MIN_RSA_BITS}; make one of 2048"


def _key_bits(kind: str, text: str) -> int | None:
    # Most zones have no key, and need not wait for this import.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
    from cryptography.hazmat.primitives.serialization import load_der_public_key

    letters = "".join(text.split()).rstrip("=")  # the padding is optional
    try:
        raw = base64.b64decode(letters + "=" * (-len(letters) % 4), validate=True)
        if kind == "ed25519":
            return 8 * len(raw) if len(raw) == ED25519_BYTES else None
        key = load_der_public_key(raw)
    except (ValueError, UnsupportedAlgorithm):
        return None
    return key.key_size if isinstance(key, RSAPublicKey) else None


def _tags(what: str, text: str) -> tuple[dict[str, str], list[str]]:
    tags: dict[str, str] = {}
    mistakes = []
    for part in filter(None, map(str.strip, text.split(";"))):
        tag, equals, value = map(str.strip, part.partition("="))
        if not equals or not re.fullmatch(r"[a-zA-Z]\w*", tag, re.ASCII):
            mistakes.append(f"the {what} record has {shown(part)}; write each part as tag=value")
        elif tag in tags:
            mistakes.append(f"the {what} record has {tag}= twice; remove one")
        else:
            tags[tag] = value
    return tags, mistakes
