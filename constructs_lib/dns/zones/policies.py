"""SPF, DMARC and CAA records as values, for `Zone.add_policy`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from constructs_lib.checks.arguments import check_number
from constructs_lib.checks.errors import Problems, shown, value_problems
from constructs_lib.checks.tokens import is_token
from constructs_lib.dns.zones import caa, mail_tags, spf
from constructs_lib.dns.zones.view import View

_QUALIFIERS = {"fail": "-", "softfail": "~", "neutral": "?"}


@dataclass(frozen=True, kw_only=True)
class Spf:
    """Says which servers may send a domain's mail. With no arguments, none may. `str()` gives the record's text.

    Args:
        addresses: The senders' IPv4 and IPv6 addresses or networks. Default: none.
        a: Whether the domain's own addresses may send. Default: False.
        mx: Whether the hosts of its MX records may send. Default: False.
        include: Domains whose senders may send too, such as "_spf.google.com". Default: none.
        others: The result for any other sender: "fail", "softfail" or "neutral". Default: "fail".
    """

    addresses: Sequence[str] = ()
    a: bool = False
    mx: bool = False
    include: Sequence[str] = ()
    others: Literal["fail", "softfail", "neutral"] = "fail"

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            _freeze(problems, self, "addresses", r"[0-9a-fA-F.:/]+", "192.0.2.0/24")
            _freeze(problems, self, "include", r"[!-~]+", "_spf.example.com")
            problems.choice("others", self.others, list(_QUALIFIERS))
            if not problems.found:
                problems.add(*spf.mistakes(str(self), View(())))

    def __str__(self) -> str:
        terms = [f"ip{6 if ':' in address else 4}:{address}" for address in self.addresses]
        terms += ["a"] * self.a + ["mx"] * self.mx + [f"include:{domain}" for domain in self.include]
        return " ".join(["v=spf1", *terms, f"{_QUALIFIERS[self.others]}all"])

    def _records(self, name: str) -> Iterator[tuple[str, str, str]]:
        yield name, "TXT", str(self)


@dataclass(frozen=True)
class Dmarc:
    """Tells receivers what to do with mail that passes neither SPF nor DKIM. `str()` gives the record's text.

    Args:
        policy: "none", "quarantine" or "reject".
        subdomain_policy: The same for mail from subdomains. Default: `policy`.
        percent: The share of such mail that the policy applies to. Default: 100.
        reports: The mail addresses that get aggregate reports. Default: none.
        failure_reports: The mail addresses that get a report for each failure. Default: none.
        strict_spf: Whether SPF must pass for the very domain in From, and not just a related one. Default: False.
        strict_dkim: The same for DKIM. Default: False.
    """

    policy: Literal["none", "quarantine", "reject"]
    _: KW_ONLY
    subdomain_policy: Literal["none", "quarantine", "reject"] | None = None
    percent: int = 100
    reports: Sequence[str] = ()
    failure_reports: Sequence[str] = ()
    strict_spf: bool = False
    strict_dkim: bool = False

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            problems.choice("policy", self.policy, mail_tags.POLICIES)
            if self.subdomain_policy is not None:
                problems.choice("subdomain_policy", self.subdomain_policy, mail_tags.POLICIES)
            check_number(problems, "percent", "a token" if is_token(self.percent) else self.percent, 0, 100)
            for argument in ("reports", "failure_reports"):
                _freeze(problems, self, argument, mail_tags.MAILBOX, "dmarc@example.com")

    def __str__(self) -> str:
        tags = {
            "v": "DMARC1",
            "p": self.policy,
            "sp": self.subdomain_policy,
            "pct": str(self.percent) if self.percent != 100 else None,
            "rua": ",".join(f"mailto:{address}" for address in self.reports),
            "ruf": ",".join(f"mailto:{address}" for address in self.failure_reports),
            "aspf": "s" if self.strict_spf else None,
            "adkim": "s" if self.strict_dkim else None,
        }
        return "; ".join(f"{tag}={value}" for tag, value in tags.items() if value)

    def _records(self, name: str) -> Iterator[tuple[str, str, str]]:
        if name.partition(".")[0].lower() != "_dmarc":
            name = "_dmarc" if name == "@" else f"_dmarc.{name}"
        yield name, "TXT", str(self)


@dataclass(frozen=True)
class Caa:
    """Says which certificate authorities may issue for a domain and the names under it.

    Args:
        issuers: The authorities' domains, such as "letsencrypt.org", each with any `; name=value` parameters. An empty
            list allows none.
        wildcard_issuers: The same for wildcard certificates. Default: `issuers`.
        reports: The mail addresses or https URLs that are told of refused requests. Default: none.
    """

    issuers: Sequence[str]
    _: KW_ONLY
    wildcard_issuers: Sequence[str] | None = None
    reports: Sequence[str] = ()

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            _freeze(problems, self, "issuers", r"\w[ -~]*", "letsencrypt.org")
            if self.wildcard_issuers is not None:
                _freeze(problems, self, "wildcard_issuers", r"\w[ -~]*", "letsencrypt.org")
            _freeze(problems, self, "reports", rf"{mail_tags.MAILBOX}|https?://[!-~]+", "security@example.com")
            if not problems.found:
                problems.add(*(mistake for tag, value in self._properties() for mistake in caa.mistakes(0, tag, value)))

    def _properties(self) -> Iterator[tuple[str, str]]:
        for tag, issuers in (("issue", self.issuers), ("issuewild", self.wildcard_issuers)):
            if issuers is not None:
                yield from ((tag, issuer) for issuer in issuers or [";"])
        yield from (("iodef", each if "://" in each else f"mailto:{each}") for each in self.reports)

    def _records(self, name: str) -> Iterator[tuple[str, str, str]]:
        for tag, value in self._properties():
            escaped = re.sub(r'["\\]', r"\\\g<0>", value)
            yield name, "CAA", f'0 {tag} "{escaped}"'


def _freeze(problems: Problems, value: object, argument: str, pattern: str, example: str) -> None:
    """Makes a list argument a tuple, and checks that each member is one item, so that none can add another."""
    members = vars(value)[argument] = problems.members(argument, getattr(value, argument))
    for member in members:
        if is_token(member):
            problems.add(f"{argument} has a token, but the record must be known at synth; write the value itself")
        elif not isinstance(member, str) or not member.isascii() or not re.fullmatch(pattern, member):
            problems.add(f"{argument} has {shown(member)}; write each member like {shown(example)}")
