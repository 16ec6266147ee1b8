"""The values with which a route decides who gets in."""

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from constructs_lib.checks.arguments import check_number
from constructs_lib.checks.errors import Problems, shown, value_problems
from constructs_lib.ingress.text import URL_PATH, check_header_names, check_url, known
from constructs_lib.kube.refs import SecretRef
from constructs_lib.synth.service_ref import ServiceRef, chosen_ports


@dataclass(frozen=True)
class BasicAuth:
    """Asks for a user name and a password, for the `auth` argument of `publish`.

    Args:
        users: The key of a Secret that holds an htpasswd file, as `htpasswd -B` writes it.
        realm: The name that a browser may show when it asks. Default: "Restricted".
    """

    users: SecretRef
    realm: str = "Restricted"

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            if known(problems, "realm", self.realm) and not re.fullmatch(r"[-\w .,:/]{1,100}", self.realm, re.ASCII):
                problems.add(f"realm is {shown(self.realm)}; use up to 100 letters, digits, spaces and - _ . , : /")


@dataclass(frozen=True)
class ForwardAuth:
    """Asks another server about each request, for the `auth` argument of `publish`.

    An answer of 2xx lets the request in. The client gets any other answer.

    Args:
        service: The Service of oauth2-proxy, Authelia, Authentik or the like, or the URL of a server elsewhere.
        path: The path at which it is asked, with any query. Default: "/", or the path in the URL.
        headers: The headers of its answer to pass to the app. A client's own are removed. Default: none.
        sign_in: The URL to which a 401 from it redirects the client, with the requested URL in the parameter `rd`.
            Default: none, so the client gets the 401.
        service_port: The number or name of one of the Service's ports. Default: its only TCP port.
    """

    service: ServiceRef | str
    path: str | None = None
    _: KW_ONLY
    headers: Sequence[str] = ()
    sign_in: str | None = None
    service_port: int | str | None = None

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            if isinstance(self.service, str):
                check_url(problems, "service", self.service, remote=True)
                if self.service_port is not None or (self.path and self.service.count("/") > 2):
                    problems.add("service is a URL; write the port and the path in it, and drop service_port and path")
            else:
                chosen_ports(self.service, self.service_port, ["TCP"])
            if self.path is not None and not re.fullmatch(URL_PATH, self.path):
                problems.add(f"path is {shown(self.path)}; write a path such as '/oauth2/auth', percent-encoded")
            if self.sign_in is not None:
                check_url(problems, "sign_in", self.sign_in)
                if re.search(r"[?&]rd=", self.sign_in):
                    problems.add("sign_in has the parameter rd, which gets the requested URL; remove it")
            vars(self)["headers"] = problems.members("headers", self.headers)
            check_header_names(problems, "headers", self.headers)


@dataclass(frozen=True, kw_only=True)
class RateLimit:
    """Limits the requests from each client address, on each of the controller's pods. More get the status 429.

    Args:
        per_second: The average number of requests in a second. Default: none; give this or `per_minute`.
        per_minute: The average number of requests in a minute. Default: none.
        burst: How many requests may come at once. Default: that same number.
    """

    per_second: int | None = None
    per_minute: int | None = None
    burst: int | None = None

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            if (self.per_second is None) == (self.per_minute is None):
                problems.add("give one of per_second and per_minute")
            for argument, number in vars(self).items():
                if number is not None and known(problems, argument, number):
                    check_number(problems, argument, number, 1)


def networks(problems: Problems, argument: str, given: Sequence[str]) -> list[str]:
    """Checks a list of addresses and ranges, and returns them as sorted ranges."""
    found = set()
    for text in problems.members(argument, given):
        if known(problems, argument, text):
            try:
                interface = ipaddress.ip_interface(text.strip() if isinstance(text, str) and "%" not in text else "")
            except ValueError:
                problems.add(f"{argument} has {shown(text)}; list addresses, or ranges such as '203.0.113.0/24'")
                continue
            if getattr(interface.ip, "ipv4_mapped", None):
                problems.add(f"{argument} has {shown(text)}, which stands for IPv4 addresses; write them as IPv4")
            elif interface.ip != interface.network.network_address:
                problems.add(
                    f"{argument} has {shown(text)}, which is not the start of its range; "
                    f"write {interface.network} for the range, or {interface.ip} for the one address"
                )
            found.add(interface.network)
    return [str(network) for network in sorted(found, key=lambda network: (network.version, network))]
