"""Compares all the routes of one controller with an old one."""

import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from constructs_lib.contract import DeclaredRoute
from constructs_lib.routing.behaviour import ANSWER_HEADER
from constructs_lib.routing.paths import covers
from gatehouse.verify.against.asking import Asker
from gatehouse.verify.against.certificates import certificate_differences
from gatehouse.verify.against.questions import UNKNOWN_HOST, name_of, plain_question, with_edges
from gatehouse.verify.against.result import Comparison, Difference, Kind, Outcome, Unknown
from gatehouse.verify.against.sides import Side
from gatehouse.verify.live import Address
from gatehouse.verify.probes import TIMEOUT_SECONDS
from gatehouse.verify.routes.matching import behaviour_of, sample_host
from gatehouse.verify.routes.site import Site

THREADS = 8
_NEVER_SEEN = {
    "split": "the weights of a split",
    "rate_limit": "the rate limit itself",
    "allow": "the allow-list, for any address but this machine's",
}
_OURS_TOO = Unknown(
    "The old address leads to a Traefik of Gatehouse. If the Service has moved, ours was compared with itself"
)

Row = tuple[Outcome, str, str, str]
"""The arguments of `Comparison.add`."""


def compare_routes(result: Comparison, site: Site, old: Side) -> None:
    ours = Side(site.addresses, site.node_ports or ())
    schemes = [scheme for scheme in site.addresses if _both_listen(result, site, scheme, old, ours)]
    has_own_404 = False
    if "http" in schemes and site.routes:
        default = old.ask(UNKNOWN_HOST)
        has_own_404 = default.status == 404 and not default.is_own_page
        if ANSWER_HEADER in default.headers:
            result.add(_OURS_TOO)
        for outcome in Asker(old, ours, has_own_404=has_own_404).compare(UNKNOWN_HOST):
            result.add(outcome, "", str(UNKNOWN_HOST), UNKNOWN_HOST.edge)
    by_host: dict[str, list[DeclaredRoute]] = {}
    for route in site.routes:
        by_host.setdefault(route["host"], []).append(route)

    def compare_host(host: str) -> tuple[int, list[Row]]:
        asker = Asker(old, ours, has_own_404=has_own_404)
        near = [route for pattern, routes in by_host.items() if covers(pattern, host) for route in routes]
        rows = [*_requests(asker, by_host[host], near, schemes), *_certificate(site, old, by_host[host], schemes)]
        return asker.asked, rows

    with ThreadPoolExecutor(THREADS) as pool:
        for asked, rows in pool.map(compare_host, by_host):
            result.requests += asked
            for row in rows:
                result.add(*row)


def _both_listen(result: Comparison, site: Site, scheme: str, old: Side, ours: Side) -> bool:
    """One connection to each, so that a wrong address is one line and one wait."""
    faults = {
        name: f"{name} takes no connection for {scheme.upper()} at {side.addresses[scheme]} ({fault})"
        for name, side in (("The old controller", old), ("Ours", ours))
        if (fault := _why_closed(side.addresses[scheme]))
    }
    needed = scheme == "http" or any(route["tls"] or "passthrough" in behaviour_of(route) for route in site.routes)
    for name, text in faults.items():
        counts = needed or (name == "Ours" and len(faults) == 1)
        result.add(Difference(Kind.NO_ANSWER, text) if counts else Unknown(text))
    return not faults


def _why_closed(at: Address) -> str:
    try:
        socket.create_connection(at, TIMEOUT_SECONDS).close()
    except OSError as error:
        return error.strerror or str(error)
    return ""


def _requests(
    asker: Asker, own: Sequence[DeclaredRoute], near: Sequence[DeclaredRoute], schemes: Sequence[str]
) -> Iterator[Row]:
    """`near` has the host's `own` routes, and those of a wildcard that covers it."""
    plain = [(route, plain_question(route, near)) for route in own]
    for route, question in plain:
        unknown = [text for key, text in _NEVER_SEEN.items() if key in behaviour_of(route)]
        unknown += ["any request, as no harmless one was found that only it gets"] * (question is None)
        yield from ((Unknown(text), name_of(route), "", "") for text in unknown)
    for question in with_edges([question for _, question in plain if question], near):
        for outcome in asker.compare(question) if question.scheme in schemes else ():
            about = (question.route or question.source) if isinstance(outcome, Unknown) else question.source
            yield outcome, name_of(about), str(question), question.edge


def _certificate(site: Site, old: Side, own: Sequence[DeclaredRoute], schemes: Sequence[str]) -> Iterator[Row]:
    route = own[0]
    if "https" in schemes and "passthrough" not in behaviour_of(route):
        host, addresses = sample_host(route), (old.addresses["https"], site.addresses["https"])
        for outcome in certificate_differences(host, *addresses, site.trust(route)):
            if route["tls"] or isinstance(outcome, Difference):  # with no certificate, each side has a stand-in
                yield outcome, name_of(route), f"TLS https://{host}", ""
