"""Which of a gateway's listeners serve a route."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_name
from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.dns.host_name import parse_host
from constructs_lib.ingress.route import Route
from constructs_lib.ingress.text import known

Listener = str | Mapping[str, str] | None
_ARGUMENTS = ("http_listener", "https_listener", "tls_listener")
_EVERY_HOST = "*"


@dataclass(frozen=True)
class Listeners:
    """The name of a listener by host, for each protocol."""

    http: Mapping[str, str]
    https: Mapping[str, str]
    tls: Mapping[str, str]

    @classmethod
    def checked(cls, problems: Problems, given: Mapping[str, Any]) -> Self:
        """`given` has the arguments of `Gateway`."""
        if not any(given[argument] for argument in _ARGUMENTS):
            problems.add(
                "names no listener; pass http_listener=, https_listener= or both, with the names in the Gateway's "
                "spec.listeners"
            )
        found = [_by_host(problems, argument, given[argument]) for argument in _ARGUMENTS]
        names = [name for by_host in found for name in set(by_host.values())]
        for name in sorted({name for name in names if names.count(name) > 1}):
            problems.add(f"the listener {name!r} is given for two protocols, but a listener has one; name another")
        return cls(*found)

    def has_https(self, host: str) -> bool:
        return _for_host(self.https, host) is not None

    def redirecting(self, route: Route) -> str | None:
        """The listener on which the route only redirects to HTTPS."""
        return _for_host(self.http, route.host) if route.redirect else None

    def serving(self, route: Route) -> list[str]:
        """Raises ConfigError if no listener could serve the route as it asks."""
        if "passthrough" in route.behaviour:
            if name := _for_host(self.tls, route.host):
                return [name]
            raise ConfigError(f"Passthrough needs a TLS listener for {route.host}; give the Gateway tls_listener=")
        http, https = _for_host(self.http, route.host), _for_host(self.https, route.host)
        if not http and not https:
            raise ConfigError(f"no listener is for {route.host}; add it to http_listener= or https_listener=")
        if route.redirect and not https:
            raise ConfigError(
                f"https_listener is for {', '.join(self.https)}, and not for {route.host}; add the host there, or "
                "pass redirect=False for plain HTTP"
            )
        return [name for name in (None if route.redirect else http, https) if name]


def _by_host(problems: Problems, argument: str, given: object) -> dict[str, str]:
    found = {}
    pairs = {_EVERY_HOST: given} if isinstance(given, str) else given if isinstance(given, Mapping) else {}
    for host, name in pairs.items():
        if known(problems, argument, name):
            check_name(problems, argument, name, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
        try:
            found[host if host == _EVERY_HOST else parse_host(host)] = str(name)
        except ConfigError as error:
            problems.add(*(f"in {argument}, {problem}" for problem in error.problems))
    return found


def _for_host(by_host: Mapping[str, str], host: str) -> str | None:
    """A gateway gives a request only to its most specific listener, and a wildcard there takes any number of labels."""
    matching = [each for each in by_host if each == host or (each.startswith("*") and host.endswith(each[1:]))]
    return by_host[max(matching, key=lambda each: (each == host, len(each)))] if matching else None
