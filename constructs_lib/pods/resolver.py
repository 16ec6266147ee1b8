"""How the API server, the kubelet and a pod's resolver treat DNS settings."""

import ipaddress
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, is_ip_address
from constructs_lib.checks.errors import Problems, nearest, shown
from constructs_lib.checks.tokens import is_token

# validatePodDNSConfig refuses more than these of a pod's own; the kubelet cuts the merged lists to the same.
MAX_NAMESERVERS = 3
MAX_SEARCH_DOMAINS = 32
MAX_SEARCH_CHARACTERS = 2048
CLUSTER_NDOTS = 5

Option = tuple[str, str | None]

_SEARCH_LABEL = r"_?[a-z0-9](?:[-_a-z0-9]*[a-z0-9])?"  # dns1123LabelFmtWithUnderscore
_NUMERIC_OPTIONS = {"ndots": 15, "timeout": 30, "attempts": 5}  # the values at which resolv.conf(5) caps them
_FLAGS = frozenset(
    "debug edns0 inet6 ip6-bytestring ip6-dotint no-aaaa no-check-names no-ip6-dotint no-reload no-tld-query "
    "rotate single-request single-request-reopen strict-error trust-ad use-vc".split()
)


def check_nameserver(problems: Problems, warnings: list[str], value: object) -> None:
    if is_token(value):
        return
    if isinstance(value, str) and re.fullmatch(r"[0-9]+(\.[0-9]+){3}", value) and not is_ip_address(value):
        plain = ".".join(part.lstrip("0") or "0" for part in value.split("."))
        if is_ip_address(plain):
            warnings.append(f"nameserver {value} has leading zeros, which Kubernetes refuses from 1.36; write {plain}")
            return
    if not isinstance(value, str) or not is_ip_address(value):
        problems.add(f"nameserver {shown(value)} is not an IP address; give a bare address with no port, or a CoreDns")
        return
    parsed = ipaddress.ip_address(value)
    if (usual := str(getattr(parsed, "ipv4_mapped", None) or parsed)) != value:
        warnings.append(f"nameserver {value} is not in the form that Kubernetes wants; write {usual}")


def check_searches(problems: Problems, searches: Sequence[object]) -> None:
    known = [search for search in searches if not is_token(search)]
    for search in known:
        if not isinstance(search, str) or not re.fullmatch(rf"\.|{_SEARCH_LABEL}(\.{_SEARCH_LABEL})*\.?", search):
            problems.add(f"search {shown(search)} is not a domain; use lower-case letters, digits, '-', '_' and '.'")
        elif len(search.removesuffix(".")) > MAX_SUBDOMAIN_LENGTH:
            problems.add(f"search {shown(search)} is too long; shorten it to {MAX_SUBDOMAIN_LENGTH} characters")
    if len(searches) > MAX_SEARCH_DOMAINS:
        problems.add(f"searches has {len(searches)} entries; keep at most {MAX_SEARCH_DOMAINS}")
    if (length := len(" ".join(map(str, known)))) > MAX_SEARCH_CHARACTERS:
        problems.add(f"searches take {length} characters; shorten them to {MAX_SEARCH_CHARACTERS}")


def check_option(problems: Problems, warnings: list[str], name: object, value: str | None) -> None:
    if is_token(name):
        return
    if not isinstance(name, str) or not re.fullmatch(r"[^\s:=]+", name):
        problems.add(f"option {shown(name)} is not a name; write names and values apart: options={{'ndots': 2}}")
    elif name in _NUMERIC_OPTIONS:
        if is_token(value):
            return
        if not re.fullmatch(r"[0-9]{1,9}", value or ""):
            problems.add(f"option {name} is {shown(value)}; use a whole number from 0 to {_NUMERIC_OPTIONS[name]}")
        elif int(value or 0) > _NUMERIC_OPTIONS[name]:
            warnings.append(f"option {name} is {value}, but resolvers stop at {_NUMERIC_OPTIONS[name]}; lower it")
    elif name in _FLAGS:
        if value:
            problems.add(f"option {name} is on whatever its value ({shown(value)}); use {{{name!r}: None}} or drop it")
    elif meant := nearest(name, [*_NUMERIC_OPTIONS, *_FLAGS]):
        problems.add(f"option {shown(name)} would do nothing; did you mean {meant!r}?")
    elif re.search(r"\s", value or ""):
        problems.add(f"option {name} is {shown(value)}, and white space would end it in resolv.conf; remove that")
    else:
        warnings.append(f"option {shown(name)} is not in resolv.conf(5); drop it unless the pod's resolver knows it")


@dataclass
class ResolvConf:
    nameservers: list[str] = field(default_factory=list)
    searches: list[str] = field(default_factory=list)
    options: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> "ResolvConf":
        """Reads a node's file as the kubelet does."""
        found = cls()
        for line in text.splitlines():
            match line.split():
                case ["nameserver", address, *_]:
                    found.nameservers.append(address)
                case ["search", *domains]:
                    found.searches = [domain.removesuffix(".") for domain in domains if domain != "."]
                case ["options", *options]:
                    found.options.update(option.partition(":")[::2] for option in options)
        return found

    def merged(self, nameservers: Iterable[str], searches: Iterable[str], options: Iterable[Option]) -> "ResolvConf":
        return ResolvConf(
            list(dict.fromkeys([*self.nameservers, *nameservers])),
            list(dict.fromkeys([*self.searches, *searches])),
            {**self.options, **dict(options)},
        )

    def cut(self) -> "ResolvConf":
        """Applies the kubelet's limits. The kubelet reports what it cuts only in an event."""
        searches = [s for s in self.searches[:MAX_SEARCH_DOMAINS] if len(s) <= MAX_SUBDOMAIN_LENGTH]
        while len(" ".join(searches)) > MAX_SEARCH_CHARACTERS:
            searches.pop()
        return ResolvConf(self.nameservers[:MAX_NAMESERVERS], searches, self.options)

    def __str__(self) -> str:
        options = sorted(f"{name}:{value}" if value else name for name, value in self.options.items())
        lines = [
            *([f"search {' '.join(self.searches)}"] if self.searches else []),
            *(f"nameserver {address}" for address in self.nameservers),
            *([f"options {' '.join(options)}"] if options else []),
        ]
        return "".join(f"{line}\n" for line in lines)
