"""Terraform expressions that check a token's value before it enters a zone or a Corefile.

One bad line would cut off the rest of the file.
"""

from constructs_lib.dns.zones.record import Record
from constructs_lib.synth.cdk import Fn

# No braces or backslashes: CDKTF does not escape those.
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = "^" + "[.]".join([_OCTET] * 4) + "$"
_HOST = "^[-_a-zA-Z0-9]+(?:[.][-_a-zA-Z0-9]+)*$"


def record_value(record: Record) -> str:
    match record.type:
        case "A":
            return str(Fn.regex(_IPV4, record.value))
        case "AAAA":
            return Fn.cidrhost(Fn.format("%s/128", [record.value]), 0)
    return str(Fn.regex(_HOST, Fn.trimsuffix(record.value, "."))) + "."


def address(token: str) -> str:
    """Returns an expression that checks an IP address with an optional port."""
    return str(Fn.regex("^[][0-9a-fA-F:.]+$", token))


def addresses(token: list[str]) -> str:
    return str(Fn.regex("^[][0-9a-fA-F:. ]+$", Fn.join(" ", token)))
