"""Reads `--against`, which says where the old controller is, and which of ours takes its place."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from ipaddress import IPv6Address

import typer

_FORM = re.compile(
    r"(?:(?P<name>[^=]+)=)?(?:(?P<host>(?:[-\w]{1,63}\.)*[-\w]{1,63}\.?)|\[(?P<six>[^]]+)\])"
    r"(?::(?P<http>\d{1,5}),(?P<https>\d{1,5}))?",
    re.ASCII,
)


@dataclass(frozen=True)
class OldAddress:
    name: str
    """Our controller, as namespace/name. Empty if the option names none."""
    host: str
    http: int = 80
    https: int = 443

    @property
    def has_usual_ports(self) -> bool:
        return (self.http, self.https) == (80, 443)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.has_usual_ports else f"{host}:{self.http},{self.https}"


def parse_against(text: str) -> OldAddress:
    if (found := _FORM.fullmatch(text)) and (found["host"] or _is_ipv6(found["six"])):
        ports = int(found["http"] or 80), int(found["https"] or 443)
        if all(0 < port < 2**16 for port in ports):
            return OldAddress(found["name"] or "", found["host"] or found["six"], *ports)
    raise misuse(
        f"{text!r} is not like 192.0.2.1, [2001:db8::1] or lb.example.net. "
        "For other ports, give that of HTTP and that of HTTPS, as in 192.0.2.1:30080,30443"
    )


def by_controller(given: Iterable[OldAddress], controllers: Collection[str]) -> dict[str, OldAddress]:
    """Pairs each address with one of `controllers`, which are all that the app has."""
    paired: dict[str, OldAddress] = {}
    if not controllers:
        raise misuse("the app has no IngressController to compare with")
    for old in given:
        name = old.name or next(iter(controllers))
        if not old.name and len(controllers) > 1:
            raise misuse(f"the app has {', '.join(controllers)}; name one, as in {name}={old}")
        if name not in controllers:
            raise misuse(f"the app has no IngressController {name!r}; it has {', '.join(controllers)}")
        if paired.setdefault(name, old) is not old:
            raise misuse(f"{name} is given two addresses; compare it with one at a time")
    return paired


def misuse(text: str) -> typer.BadParameter:
    return typer.BadParameter(text, param_hint="--against")


def _is_ipv6(text: str) -> bool:
    try:
        return not IPv6Address(text).scope_id
    except ValueError:
        return False
