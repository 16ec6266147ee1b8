"""Zones at a cloud provider, whose records external-dns writes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import dns.name

from constructs_lib.checks.arguments import LABEL, check_number
from constructs_lib.checks.errors import ConfigError, Problems, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.dns.zones.record import MAX_TTL, parse_name
from constructs_lib.routing.records import EXTERNAL_DNS

_DECIDED_BY_CODE = {
    "controller": "record=",
    "hostname": "host=",
    "ingress-hostname-source": "record=",
    "gateway-hostname-source": "record=",
    "target": "addresses=",
}
_ANNOTATION_KEY = rf"({LABEL}(\.{LABEL})*/)?[A-Za-z0-9]([-_.A-Za-z0-9]{{0,61}}[A-Za-z0-9])?"


@dataclass(frozen=True, init=False)
class ExternalDns:
    """An external-dns that runs in the cluster already, for `dns=`. It writes the records at your DNS provider.

    Once an app has one, each route in that cluster that is not handed to it is marked so that external-dns skips it.

    Args:
        domains: The domains that it manages, as in its `--domain-filter`.
        ttl: The TTL of the records, in seconds. Default: the provider's.
        annotations: More annotations for each route that it is handed, such as a provider's own, or the one that its
            `--annotation-filter` asks for. Default: none.
    """

    domains: tuple[str, ...]
    ttl: int | None
    annotations: tuple[tuple[str, str], ...]

    def __init__(
        self, domains: Sequence[str], *, ttl: int | None = None, annotations: Mapping[str, str] | None = None
    ) -> None:
        with Problems("ExternalDns").check_types(ExternalDns, locals()) as problems:
            parsed = set()
            if problems.listed("domains", domains):
                if not domains:
                    problems.add("domains is empty; list the domains that external-dns manages, such as 'example.com'")
                for domain in domains:
                    with problems.catching():
                        parsed.add(_domain(domain))
            if ttl is not None:
                check_number(problems, "ttl", "a token" if is_token(ttl) else ttl, 1, MAX_TTL)
            for key in annotations or {} if not problems.found else ():
                if not re.fullmatch(_ANNOTATION_KEY, key):
                    problems.add(f"annotations has the key {shown(key)}; write one such as 'example.com/dns'")
                problems.add(*overruled({key: ""}, has_ttl=True))
        vars(self).update(
            domains=tuple(sorted(parsed)), ttl=ttl, annotations=tuple(sorted((annotations or {}).items()))
        )

    def _manages(self, host: str) -> bool:
        return any(f".{host}".endswith(f".{domain}") for domain in self.domains)


def overruled(annotations: Mapping[str, str], *, has_ttl: bool) -> list[str]:
    """Describes the annotations of external-dns that would contradict what the code says of a host's records."""
    decided = _DECIDED_BY_CODE | ({"ttl": "ExternalDns(ttl=)"} if has_ttl else {})
    return [
        f"annotations has {prefix}{key}, which {argument} decides; remove it, and use that"
        for prefix in EXTERNAL_DNS
        for key, argument in decided.items()
        if prefix + key in annotations
    ]


def _domain(text: object) -> str:
    if isinstance(text, str) and text and not is_token(text):
        name = parse_name(text, dns.name.root).to_text(omit_final_dot=True)
        if re.fullmatch(rf"{LABEL}(\.{LABEL})*", name):
            return name
    raise ConfigError(f"domains has {shown(text)}; write a domain that is known at synth, such as 'example.com'")
