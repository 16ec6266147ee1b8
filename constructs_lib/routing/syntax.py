"""The forms of text that synth checks, and that a controller's router checks again, as anyone may edit an Ingress."""

import ipaddress
import re

HEADER_NAME = re.compile(r"[-\w]+", re.ASCII)
HEADER_VALUE = re.compile(r"[ -~]+")
GROUP = re.compile(r"\$([1-9])")  # in a rewrite
_USER = re.compile(r"[^:\s][^:]*:(?:\$(?:2[abxy]|apr1|1)\$|\{SHA\})[!-9;-~]+")


def is_local(host: str) -> bool:
    """True for a name or address that means the machine itself, or its link, where clouds keep their credentials."""
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_link_local or address.is_unspecified


def users_in(htpasswd: bytes) -> list[str]:
    """Returns the `name:hash` lines of an htpasswd file. The ValueError for a wrong one quotes none of it."""
    try:
        lines = [line.strip() for line in htpasswd.decode("utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text") from None
    for number, line in enumerate(lines, 1):
        if line and not line.startswith("#") and not _USER.fullmatch(line):
            raise ValueError(f"has no user name with a bcrypt, MD5 or SHA-1 hash on line {number}")
    if not (users := [line for line in lines if line and not line.startswith("#")]):
        raise ValueError("has no user")
    return users
