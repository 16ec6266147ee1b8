"""Compares all the routes of one controller with an old one."""

import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from constructs_lib.contract import DeclaredRoute
from constructs_lib.routing.behaviour import ANSWER_HEADER
from constructs_lib.routing.paths import covers
from gatehouse.verify.against.asking import Asker
from gatehouse.verify.against.certificates import certificate_differences
from gatehouse.verify.against.old_routes import OldRoute, old_questions, serving
from gatehouse.verify.against.questions import UNKNOWN_HOST, name_of, plain_question, with_edges
from gatehouse.verify.against.result import Comparison, Difference, Kind, Outcome, Unknown
from gatehouse.verify.against.sides import NO_ANSWER, Side
from gatehouse.verify.against.unseen import unseen_differences
from gatehouse.verify.live import Address
from gatehouse.verify.probes import TIMEOUT_SECONDS
from gatehouse.verify.routes.matching import behaviour_of, sample_host
from gatehouse.verify.routes.site import Site

THREADS = 8
_NEVER_SEEN = {
    "split": "the weights of a split, and the content of its apps",
    "rate_limit": "the rate limit itself",
    "allow": "the allow-list, for any address but this machine's",
}
_OURS_TOO = Difference(
    Kind.NO_ANSWER, "The old address leads to a Traefik of Gatehouse; if the Service has moved, there is no old side"
)
_NO_REQUEST = Unknown("any request, as no harmless one was found that only it gets")
_NO_INGRESSES = Unknown(
    "Hosts, paths, allow-lists and rate limits that the code lacks, as no Ingress of ingress-nginx was found to read"
)

Row = tuple[Outcome, str, str, str]
"""The arguments of `Comparison.add`."""


def compare_routes(result: Comparison, site: Site, old: Side, olds: Sequence[OldRoute] = ()) -> None:
    """`olds` are the routes that the old controller may have, by the cluster's Ingresses."""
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
    if not olds:
        result.add(_NO_INGRESSES)
    by_host: dict[str, list[DeclaredRoute]] = {}
    for route in site.routes:
        by_host.setdefault(route["host"], []).append(route)
    olds_by_host: dict[str, list[OldRoute]] = {}
    for each in olds:
        olds_by_host.setdefault(each.route["host"], []).append(each)

    def compare_host(host: str) -> tuple[int, list[Row]]:
        asker = Asker(old, ours, has_own_404=has_own_404)
        near = [route for pattern, routes in by_host.items() if covers(pattern, host) for route in routes]
        own = by_host.get(host, [])
        near_olds = [each for pattern, members in olds_by_host.items() if covers(pattern, host) for each in members]
        rows = [*_requests(asker, host, near, near_olds, schemes)]
        return asker.asked, [*rows, *(_certificate(site, old, own[0], schemes) if own else ())]

    with ThreadPoolExecutor(THREADS) as pool:
        for asked, rows in pool.map(compare_host, by_host | olds_by_host):
            result.requests += asked
            for row in rows:
                result.add(*row)
    if old.statuses == {NO_ANSWER}:  # as behind a port-forward that leads nowhere
        result.differences.clear()
        result.add(Difference(Kind.NO_ANSWER, f"The old controller answers no request at {result.old}"))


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
    asker: Asker,
    host: str,
    near: Sequence[DeclaredRoute],
    olds: Sequence[OldRoute],
    schemes: Sequence[str],
) -> Iterator[Row]:
    """`near` and `olds` have each side's routes for `host`, and for a wildcard that covers it."""
    plain = [(route, plain_question(route, near)) for route in near if route["host"] == host]
    for route, question in plain:
        unknown = [Unknown(text) for key, text in _NEVER_SEEN.items() if key in behaviour_of(route)]
        yield from ((each, name_of(route), "", "") for each in unknown + [_NO_REQUEST] * (question is None))
    of_ours, of_olds = [question for _, question in plain if question], []
    for old in (each for each in olds if each.route["host"] == host):
        of_olds += (questions := old_questions(old, olds, near))
        if not questions and (old.path is None or old.path.match == "regex"):  # any other is hidden by an older rule
            yield _NO_REQUEST, name_of(old.route), "", ""
    typical = {*of_ours, *of_olds}  # at the edges, only the answers say which old route gets a request
    for question in dict.fromkeys([*with_edges(of_ours, near), *of_olds]):
        outcomes = asker.compare(question) if question.scheme in schemes else []
        if question in typical and question.route:
            was_let_in = any(isinstance(each, Difference) and each.kind is Kind.GUARD for each in outcomes)
            serving_it = serving(olds, question.host, question.path or "/")
            outcomes += unseen_differences(serving_it, question.route, was_let_in=was_let_in)
        for outcome in outcomes:
            about = (question.route or question.source) if isinstance(outcome, Unknown) else question.source
            yield outcome, name_of(about), str(question), question.edge


def _certificate(site: Site, old: Side, route: DeclaredRoute, schemes: Sequence[str]) -> Iterator[Row]:
    if "https" in schemes and "passthrough" not in behaviour_of(route):
        host, addresses = sample_host(route), (old.addresses["https"], site.addresses["https"])
        for outcome in certificate_differences(host, *addresses, site.trust(route)):
            if route["tls"] or isinstance(outcome, Difference):  # with no certificate, each side has a stand-in
                yield outcome, name_of(route), f"TLS https://{host}", ""
