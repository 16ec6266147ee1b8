"""Checks CAA records (RFC 8659)."""

import re
from collections.abc import Iterator

from dns.rdtypes.ANY.CAA import CAA

from constructs_lib.checks.errors import nearest, shown
from constructs_lib.dns.zones.mail_tags import MAILBOX

CRITICAL = 128  # the only flag, in section 4.1

_ISSUING = ("issue", "issuewild", "issuemail", "issuevmc")
TAGS = (*_ISSUING, "iodef", "contactemail", "contactphone")
_LABEL = r"[a-zA-Z0-9]++(?:-++[a-zA-Z0-9]++)*"
_PARAMETER = rf"{_LABEL}[ \t]*+=[ \t]*+[!-:<-~]*+[ \t]*+"
_ISSUER = re.compile(
    rf"[ \t]*+(?:{_LABEL}(?:\.{_LABEL})+[ \t]*+)?(?:;[ \t]*+(?:{_PARAMETER}(?:;[ \t]*+{_PARAMETER})*)?)?"
)


def fields(data: CAA) -> tuple[int, str, str]:
    """Returns a record's flags, tag and value."""
    return data.flags, data.tag.decode(errors="replace"), data.value.decode(errors="replace")


def mistakes(flags: int, tag: str, value: str) -> Iterator[str]:
    tag = tag.lower()
    if flags not in (0, CRITICAL):
        yield f"the CAA flags are {flags}; use 0, or {CRITICAL} for critical"
    if tag not in TAGS:
        effect = "no authority may issue" if flags & CRITICAL else "authorities skip the record"
        meant = nearest(tag, TAGS)
        fix = f"did you mean {meant}?" if meant else "use issue, issuewild or iodef"
        yield f"CAA has no tag {shown(tag)}, so {effect}; {fix}"
    elif tag in _ISSUING and not _ISSUER.fullmatch(value):
        yield (
            f"CAA's {tag} is {shown(value)}, which allows no authority; write a domain with no final dot, such as "
            "letsencrypt.org, and each parameter as `; name=value`"
        )
    elif tag == "iodef" and not re.fullmatch(rf"mailto:{MAILBOX}|https?://\S+", value, re.IGNORECASE):
        yield f"CAA's iodef is {shown(value)}; write it like mailto:security@example.com, or as an https URL"
