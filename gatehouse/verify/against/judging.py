"""Says how the answers of the two sides to one question differ."""

from collections.abc import Collection, Iterator, Sequence

from constructs_lib.routing.behaviour import ANSWER_HEADER, CLOSED, NO_ROUTE, access_guards
from gatehouse.verify.against import headers
from gatehouse.verify.against.content import content_differences
from gatehouse.verify.against.locations import location_differences
from gatehouse.verify.against.questions import Question
from gatehouse.verify.against.result import Difference, Kind, Outcome, Unknown, Usual
from gatehouse.verify.against.sides import HANDSHAKE, NO_ANSWER, Seen
from gatehouse.verify.against.steady import steady_differences

_SAME_FOR_A_GET = {308: 301, 307: 302}
_REFUSALS = (401, 403, 407)
_NO_CLIENT_CERTIFICATE = (NO_ANSWER, 400, 403, 421, 496)  # nginx answers where Traefik ends the handshake
_NO_BACKEND = (502, 503, 504)
_BEHIND_GUARD = Unknown("the app itself, as a guard turns this command away")
_HINTS = {
    "other letter case": "ingress-nginx ignores letter case on a host that has a regular expression or a rewrite",
    "a longer name": "ingress-nginx takes an ImplementationSpecific path, or any on a host with a rewrite, as a start",
}


def judge(
    question: Question, olds: Sequence[Seen], ours: Sequence[Seen], ports: Collection[int], *, has_own_404: bool
) -> Iterator[Outcome]:
    """`has_own_404` is true if the old controller has a default backend with a page that is not known here."""
    if question.origin:  # the same request with no origin is compared in full
        yield from headers.cors_differences(question, olds, ours)
        return
    if "client_ca" in question.behaviour and all(each.status in _NO_CLIENT_CERTIFICATE for each in (*olds, *ours)):
        yield _BEHIND_GUARD
        return
    if not (shared := {*map(_status, olds)} & {*map(_status, ours)}):
        yield _other_status(question, olds[0], ours[0])
        return
    if len({*map(_status, (*olds, *ours))}) > 1:
        yield Unknown("the status, which varies from one answer to the next")
    olds, ours = ([each for each in side if _status(each) == min(shared)] for side in (olds, ours))
    old, our = olds[0], ours[0]
    if old.status != our.status:
        yield Usual.REDIRECT_STATUS
    yield from location_differences(question, olds, ours, ports)
    yield from headers.login_differences(olds, ours)
    if our.status == NO_ANSWER or our.status in _NO_BACKEND:
        yield Unknown("the app itself, as neither side gets an answer from it")
    elif our.status == HANDSHAKE:
        if any(steady_differences(*([{"served": each.body} for each in side] for side in (olds, ours)))):
            yield Difference(Kind.BACKEND, "The two serve different certificates, so they do not reach the same app")
        yield Unknown("any request, as the app ends TLS itself")
    elif access_guards(question.behaviour) and (our.status in _REFUSALS or _is_sent_to_sign_in(question, our)):
        yield _BEHIND_GUARD
    elif (old.is_own_page and our.is_own_page) or (has_own_404 and our.status == 404 and not question.route):
        yield from [Usual.ERROR_PAGES] * (our.status >= 400 and old.body != our.body)
    elif our.status >= 400 and old.is_own_page != our.is_own_page:
        own, other = ("The old controller", "ours") if old.is_own_page else ("Ours", "the old controller")
        text = f"{own} answers {our.status} by itself, and {other} gets that status from an app"
        yield Difference(Kind.BACKEND, text + _hint(question))
    else:
        yield from _from_apps(question, olds, ours)


def _from_apps(question: Question, olds: Sequence[Seen], ours: Sequence[Seen]) -> Iterator[Outcome]:
    content = [] if "location" in ours[0].headers else list(content_differences(olds, ours))
    if other := next((each for each in content if isinstance(each, Difference)), None):
        yield Difference(other.kind, other.text + _hint(question))  # another app has other headers too
        return
    yield from content
    yield from headers.header_differences(question, olds, ours)
    yield from headers.cookie_differences(question, olds, ours)


def _status(seen: Seen) -> int:
    return _SAME_FOR_A_GET.get(seen.status, seen.status)


def _is_sent_to_sign_in(question: Question, seen: Seen) -> bool:
    return "forward_auth" in question.behaviour and _status(seen) in (302, 303)


def _other_status(question: Question, old: Seen, our: Seen) -> Difference:
    text = f"The old controller {_does(old)}, and ours {_does(our)}"
    if old.status in _REFUSALS and 200 <= our.status < 300:
        return Difference(Kind.GUARD, f"{text}, so it lets in a client that was refused{_hint(question)}")
    kind = Kind.NO_ANSWER if NO_ANSWER in (old.status, our.status) else Kind.STATUS
    return Difference(kind, text + _hint(question))


def _does(seen: Seen) -> str:
    if seen.status in (NO_ANSWER, HANDSHAKE):
        return "gives no answer" if seen.status == NO_ANSWER else "completes the TLS handshake"
    why = {NO_ROUTE: " as it has no such route", CLOSED: " as it has closed the route"}
    verb = "redirects with" if "location" in seen.headers and 300 <= seen.status < 400 else "answers"
    return f"{verb} {seen.status}{why.get(seen.headers.get(ANSWER_HEADER, ''), '')}"


def _hint(question: Question) -> str:
    """Names the usual cause, if the code sends a request at a route's edge elsewhere."""
    return f"; {_HINTS[question.edge]}" if question.edge in _HINTS and question.route is not question.source else ""
