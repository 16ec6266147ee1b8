"""Compares where two redirects lead. No value of a query is printed, as a sign-in server puts its tokens there."""

from collections.abc import Collection, Iterator, Sequence
from urllib.parse import parse_qs, urljoin, urlsplit

from gatehouse.health.hiding import safe
from gatehouse.verify.against.questions import Question
from gatehouse.verify.against.result import Difference, Kind, Outcome, Usual
from gatehouse.verify.against.sides import Seen
from gatehouse.verify.against.steady import steady_differences

NODE_PORTS = range(30000, 32768)  # the default of --service-node-port-range
_PARAMETER = "?"


def location_differences(
    question: Question, olds: Sequence[Seen], ours: Sequence[Seen], ports: Collection[int]
) -> Iterator[Outcome]:
    """`ports` are those at which the two sides listen."""
    sides = ([_facts(question, each, ports) for each in side] for side in (olds, ours))
    found = {key: (old, our) for key, old, our in steady_differences(*sides)}
    if place := found.get("place") or found.get("site"):  # the site still counts if the path varies
        old, our = (safe(each) if each else "nowhere" for each in place)
        if question.scheme == "http" and f"{old}/" == our == f"https://{question.host}{question.path}":
            yield Usual.FINAL_SLASH
        else:
            yield Difference(Kind.REDIRECT, f"The old controller redirects to {old}, and ours to {our}")
        return
    for key, (had, has) in found.items():
        name = f"the parameter {safe(key.removeprefix(_PARAMETER))}" if key != _PARAMETER else "a query"
        if had is None or has is None:
            yield Difference(
                Kind.REDIRECT, f"Only {'our' if had is None else 'the old'} redirect has {name} in its URL"
            )
        else:
            yield Difference(Kind.REDIRECT, f"The two redirects have other values for {name}")


def _facts(question: Question, seen: Seen, ports: Collection[int]) -> dict[str, str]:
    if "location" not in seen.headers:
        return {}
    try:
        url = urlsplit(urljoin(question.url, seen.headers["location"]))
        port = url.port
    except ValueError:
        return {"place": "something that is no URL"}
    is_own = url.hostname == question.host and port is not None and (port in ports or port in NODE_PORTS)
    is_usual = port in (None, {"http": 80, "https": 443}.get(url.scheme))
    site = f"{url.scheme}://{url.hostname or ''}" + ("" if is_own or is_usual else f":{port}")
    facts = {"site": site, "place": site + (url.path.partition(";")[0] or "/")}
    for name, values in parse_qs(url.query, keep_blank_values=True).items():
        # A name with no value may itself be a token.
        facts[_PARAMETER + name * any(values)] = repr(values) if any(values) else name
    return facts
