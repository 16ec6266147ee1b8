"""A host name, as a route or a certificate has it."""

import re

import dns.name

from constructs_lib.checks.arguments import LABEL, is_ip_address
from constructs_lib.checks.errors import ConfigError, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.dns.zones.record import parse_name


def parse_host(host: object) -> str:
    """Returns the host in lower-case ASCII, with no final dot."""
    if is_token(host):
        raise ConfigError("host is a CDKTF token, but its record is made at synth; write the name itself")
    if isinstance(host, str) and host:
        name = parse_name(host, dns.name.root).to_text(omit_final_dot=True)
        if re.fullmatch(rf"(\*\.)?{LABEL}(\.{LABEL})*", name) and not is_ip_address(name):
            return name
    raise ConfigError(
        f"host is {shown(host)}; write a DNS name such as 'app.example.com' or '*.example.com', with no scheme or port"
    )
