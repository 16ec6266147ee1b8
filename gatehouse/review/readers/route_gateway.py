"""Says what only a Gateway's route has: listeners, matches on more than the path, and fields with no words."""

from collections.abc import Collection, Iterator, Mapping

from gatehouse.review.clauses import Clause, check, routine
from gatehouse.review.edge.gateway_fields import Unread
from gatehouse.review.edge.route import EVERY_LISTENER, Extra, Route
from gatehouse.review.fields import arrow
from gatehouse.review.model import REACH
from gatehouse.review.rest import NOT_UNDERSTOOD


def on_listeners(names: Collection[str]) -> str:
    if EVERY_LISTENER in names:
        return "on every listener"
    return f"on the listener{'s' * (len(names) > 1)} {' and '.join(sorted(names))}"


def requests(route: Route) -> str:
    """Which of its path's requests it gets, or "" for all. A value that they must have may be a secret."""
    return f"for requests with {' and '.join(each.words for each in route.conditions)}" * bool(route.conditions)


def of_new(route: Route) -> Iterator[Clause]:
    yield from _extras({}, route.extras)
    yield from _unread({}, route.unread)


def of_edit(old: Route, new: Route) -> Iterator[Clause]:
    if old.edge == new.edge:
        yield from _listeners(old, new)
    yield from _conditions(old, new)
    if old.rule != new.rule and old.on_gateway and new.on_gateway:
        yield routine(f"the name of its rule {arrow(old.rule or None, new.rule or None)}")
    yield from _extras(old.extras, new.extras)
    yield from _unread(old.unread, new.unread)


def _listeners(old: Route, new: Route) -> Iterator[Clause]:
    """A listener that begins or ceases to redirect has a clause of its own."""
    toggled = old.redirecting | new.redirecting if bool(old.redirecting) != bool(new.redirecting) else frozenset()
    if (old.listeners ^ new.listeners) - toggled:
        yield check(f"is now {on_listeners(new.listeners)}, and was {on_listeners(old.listeners)}", about=[REACH])
    elif old.redirecting and new.redirecting and old.redirecting != new.redirecting:
        yield check(f"now redirects {on_listeners(new.redirecting)}, and not {on_listeners(old.redirecting)}")


def _conditions(old: Route, new: Route) -> Iterator[Clause]:
    had, has = dict(old.conditions), dict(new.conditions)
    for words in {**had, **has}:
        if words not in had:
            yield routine(f"now asks for {words}")
        elif words not in has:
            yield check(f"no longer asks for {words}", about=["other"])
        elif had[words] != has[words]:
            yield check(f"asks for another value of {words}")


def _extras(old: Mapping[str, Extra], new: Mapping[str, Extra]) -> Iterator[Clause]:
    for sentence, extra in {**old, **new}.items():
        if sentence not in new:
            yield check(f"no longer {sentence}", extra.guards)
        elif sentence not in old:
            yield check(sentence, extra.opens)
        elif old[sentence] != extra:
            yield check(f"changes how it {sentence}", extra.opens or extra.guards)


def _unread(old: Unread, new: Unread) -> Iterator[Clause]:
    """Only names them, as their values may be secrets."""
    for name in (name for name in sorted({*old, *new}) if old.get(name) != new.get(name)):
        verb = "has" if name not in old else "changes" if name in new else "no longer has"
        yield check(f"{verb} {name}{NOT_UNDERSTOOD}")
