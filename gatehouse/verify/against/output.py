"""Renders a comparison as lines for people, and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from gatehouse.review.fields import count
from gatehouse.verify.against.result import Comparison, Found, Kind, Usual

MAX_LISTED = 5  # requests for one difference, and routes on one line
NEVER_COMPARED = (
    "Snippets and the old controller's own settings, where no request shows them; ports that the code does not have; "
    "who may log in; other methods, body limits and timeouts"
)


def lines(result: Comparison) -> Iterator[str]:
    """Requests that differ in the same way are listed together, with at least one for each route."""
    groups: dict[str, list[Found]] = {}
    for found in _ordered(result):
        groups.setdefault(found.text, []).append(found)
    verdict = count(len(groups), "difference") if groups else "no difference" if result.requests else "nothing compared"
    yield f"{result.controller} against {result.old}: {count(result.requests, 'request')}, {verdict}"
    for text, members in groups.items():
        firsts = [*{each.route: each for each in reversed(members)}.values()][::-1]
        shown = dict.fromkeys([*firsts, *members])
        requests = [each.request + f"  ({each.edge})" * bool(each.edge) for each in shown if each.request]
        listed = _some(requests, max(MAX_LISTED, len(firsts)))
        yield from ("", text + (":" if requests else "."), *(f"  {each}" for each in listed))
    if result.usual:
        yield from ("", "Usual between ingress-nginx and Traefik, and not counted:")
        yield from (f"  {each}" for each in _usual(result))
    yield from ("", "Not compared:")
    for what, routes in _not_compared(result).items():
        yield f"  {', '.join(_some(routes))}: {what}" if routes else f"  {what}"


def as_fields(result: Comparison) -> dict[str, object]:
    return {
        "controller": result.controller,
        "old": result.old,
        "requests": result.requests,
        "differences": [asdict(each) for each in _ordered(result)],
        "usual": _usual(result),
        "not_compared": [{"what": what, "routes": routes} for what, routes in _not_compared(result).items()],
    }


def _ordered(result: Comparison) -> list[Found]:
    return sorted(result.differences, key=lambda each: list(Kind).index(each.kind))


def _usual(result: Comparison) -> list[str]:
    return [each.value for each in Usual if each in result.usual]


def _not_compared(result: Comparison) -> dict[str, list[str]]:
    return {**result.not_compared, NEVER_COMPARED: []}


def _some(names: Sequence[str], most: int = MAX_LISTED) -> list[str]:
    return [*names[:most], *[f"and {len(names) - most} more"] * (len(names) > most)]
