"""Says how the guards of a route differ. Whatever may let more requests in is to check."""

from collections.abc import Iterator

from constructs_lib.routing.behaviour import AuthServer, Behaviour, Rate, SecretKey
from gatehouse.review.clauses import Clause, check, routine
from gatehouse.review.edge.addresses import Addresses
from gatehouse.review.fields import arrow, count, show
from gatehouse.review.model import Level


def compare(old: Behaviour, new: Behaviour) -> Iterator[Clause]:
    by_kind = {
        "allow-list": _allow_list(old, new),
        "login": _login(old, new),
        "client certificate": _client_certificate(old.get("client_ca"), new.get("client_ca")),
        "rate limit": _rate(old.get("rate_limit"), new.get("rate_limit")),
        "other": _middlewares(old.get("middlewares", []), new.get("middlewares", [])),
    }
    for kind, clauses in by_kind.items():
        yield from (check(each.text, each.level is Level.CHECK, [kind]) for each in clauses)


def lacking(other: Behaviour, behaviour: Behaviour) -> list[str]:
    """Names the guards of another route that keep out someone whom `behaviour` may let in."""
    had, has = _allowed(other), _allowed(behaviour)
    lacks = {
        "allow-list": had is not None and (has is None or bool(has.beyond(had))),
        "login": who_decides(other) not in (None, who_decides(behaviour)),
        "client certificate": other.get("client_ca") not in (None, behaviour.get("client_ca")),
        "middlewares": bool({*other.get("middlewares", ())} - {*behaviour.get("middlewares", ())}),
    }
    return [guard for guard, is_lacking in lacks.items() if is_lacking]


def key_of(secret: SecretKey) -> str:
    return f"the key {secret['key']} of Secret {secret['namespace']}/{secret['name']}"


def narrowed(old: Addresses, new: Addresses) -> str:
    """The addresses that only `old` has, or "" if there are none."""
    gone = old.beyond(new)
    kept = new.inside(gone)
    return f"{gone}{f', except {kept}' if kept else ''}" if gone else ""


def _allowed(behaviour: Behaviour) -> Addresses | None:
    return Addresses.parse(behaviour["allow"]) if "allow" in behaviour else None


def _allow_list(before: Behaviour, after: Behaviour) -> Iterator[Clause]:
    old, new = _allowed(before), _allowed(after)
    if old is None:
        if new is not None:
            yield check(f"allows {new}") if new.has_everyone else routine(f"allows only {new}")
    elif new is None:
        yield check(f"now allows every address, and not only {old}")
    elif old != new:
        if gained := new.beyond(old):
            had = old.inside(gained)
            yield check(f"now allows {gained}, and not only {had}" if had else f"now also allows {gained}")
        if lost := narrowed(old, new):
            yield routine(f"no longer allows {lost}")
    elif before["allow"] != after["allow"]:
        yield routine("its allow-list is written another way, and covers the same addresses")


def who_decides(behaviour: Behaviour) -> str | None:
    ways = [f"a password from {key_of(behaviour['basic_auth']['secret'])}"] if "basic_auth" in behaviour else []
    if server := behaviour.get("forward_auth"):
        ways.append(f"a login that {_server(server)} checks")
    return " and ".join(ways) or None


def _server(server: AuthServer) -> str:
    namespace, _, name = server.get("service", "").partition("/")
    scheme, _, rest = server["url"].partition("://")
    if name and rest.startswith(f"{name}.{namespace}.svc.") and scheme in ("http", "https"):
        return show(f"{namespace}/{name}:{rest.partition(':')[2]}")
    return show(server["url"])


def _login(old: Behaviour, new: Behaviour) -> Iterator[Clause]:
    had, has = who_decides(old), who_decides(new)
    if had != has:
        if has is None:
            yield check(f"no longer needs {had}")
        else:
            yield check(f"needs {has}, in place of {had}") if had else routine(f"needs {has}")
    elif "forward_auth" in new and old["forward_auth"]["url"] != new["forward_auth"]["url"]:
        yield check(f"login server {arrow(old['forward_auth']['url'], new['forward_auth']['url'])}")
    if "basic_auth" in old and "basic_auth" in new and old["basic_auth"]["realm"] != new["basic_auth"]["realm"]:
        yield routine(f"realm {arrow(old['basic_auth']['realm'], new['basic_auth']['realm'])}")
    if server := new.get("forward_auth"):
        yield from _login_details(old.get("forward_auth") or {"url": ""}, server)


def _login_details(old: AuthServer, new: AuthServer) -> Iterator[Clause]:
    was, becomes = old.get("sign_in"), new.get("sign_in")
    if was and becomes and was != becomes:
        yield check(f"sign-in page {arrow(was, becomes)}")
    elif was != becomes:
        yield routine(f"{'sends' if becomes else 'no longer sends'} clients to {show(becomes or was)} to sign in")
    had, has = ({name.lower(): name for name in side.get("headers", ())} for side in (old, new))
    if gained := [name for key, name in has.items() if key not in had]:
        yield routine(f"passes {', '.join(gained)} from the login to the app")
    if lost := [name for key, name in had.items() if key not in has]:
        yield check(f"no longer takes {', '.join(lost)} from the login, so a client can send its own")


def _client_certificate(old: SecretKey | None, new: SecretKey | None) -> Iterator[Clause]:
    if new and new != old:
        needs = f"needs a client certificate from the CA in {key_of(new)}"
        yield check(f"{needs}, in place of {key_of(old)}") if old else routine(needs)
    elif old and not new:
        yield check("no longer needs a client certificate")


def _rate(old: Rate | None, new: Rate | None) -> Iterator[Clause]:
    def words(rate: Rate) -> str:
        period = {1: "a second", 60: "a minute"}.get(rate["seconds"], f"in {rate['seconds']} s")
        burst = f" ({rate['burst']:,} at once)" * (rate["burst"] != rate["count"])
        return f"{count(rate['count'], 'request')} {period}{burst}"

    if old and new and old != new:
        faster = new["count"] * old["seconds"] > old["count"] * new["seconds"]
        yield check(f"rate limit {words(old)} -> {words(new)}", faster or new["burst"] > old["burst"])
    elif new and not old:
        yield routine(f"limits each client to {words(new)}")
    elif old and not new:
        yield check(f"no longer limits each client to {words(old)}")


def _middlewares(old: list[str], new: list[str]) -> Iterator[Clause]:
    """Any middleware may be a guard."""
    yield from (routine(f"uses the middleware {show(name)}") for name in new if name not in old)
    yield from (check(f"no longer uses the middleware {show(name)}") for name in old if name not in new)
    if [name for name in old if name in new] != [name for name in new if name in old]:
        yield check(f"the order of its middlewares {arrow(', '.join(old), ', '.join(new))}")
