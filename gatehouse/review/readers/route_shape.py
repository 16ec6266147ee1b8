"""Says how a route treats the requests that it lets in: paths, headers, CORS, limits and the way to the app."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from constructs_lib.routing.behaviour import Behaviour
from gatehouse.review.clauses import Clause, check, routine
from gatehouse.review.fields import arrow, show
from gatehouse.review.readers.route_guards import key_of
from gatehouse.review.secret_text import SECRET, is_secret_name

_PROTOCOLS = {"http": "HTTP", "https": "HTTPS", "h2c": "HTTP/2 without TLS", "grpc": "gRPC", "grpcs": "gRPC over TLS"}
_OVER_TLS = ("https", "grpcs")
_CARRIES_A_SECRET = re.compile(r"(?i)auth|cookie|key|jwt|session|signature|verif")
_PROTECTS = re.compile(r"(?i)content-security-policy|strict-transport-security|x-frame-options|cross-origin-.*")
_CORS_LISTS = {"origins": "from", "methods": "with the methods", "headers": "with the headers"}


def compare(old: Behaviour, new: Behaviour) -> Iterator[Clause]:
    if old.get("strip_prefix") != new.get("strip_prefix"):
        yield routine(f"{'strips' if new.get('strip_prefix') else 'no longer strips'} {new['path']} from the path")
    yield from _setting("rewrite", "rewrites the path to {}", old.get("rewrite"), new.get("rewrite"))
    yield from _cors(old.get("cors") or {}, new.get("cors") or {})
    for side, before, after in (
        ("request", old.get("request_headers", {}), new.get("request_headers", {})),
        ("response", old.get("response_headers", {}), new.get("response_headers", {})),
    ):
        yield from _headers(side, before, after)
    sizes = (_size(side["max_body_size"]) if "max_body_size" in side else None for side in (old, new))
    yield from _setting("body limit", "limits a request's body to {}", *sizes)
    times = (f"{side['timeout']} s" if "timeout" in side else None for side in (old, new))
    yield from _setting("timeout", "gives the app {} to answer", *times)
    if old.get("sticky") != new.get("sticky"):
        yield routine(f"{'keeps' if new.get('sticky') else 'no longer keeps'} each client on one pod")
    yield from _way_to_the_app(old, new)


def _setting(noun: str, sentence: str, old: str | None, new: str | None) -> Iterator[Clause]:
    if old != new and old is not None and new is not None:
        yield routine(f"{noun} {arrow(old, new)}")
    elif old != new:
        yield routine("no longer " * (new is None) + sentence.format(show(old if new is None else new)))


def _size(size: int) -> str:
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size and size % (1 << shift) == 0:
            return f"{size >> shift:,} {unit}"
    return f"{size:,} bytes"


def _cors(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Clause]:
    def listed(names: list[str]) -> str:
        return ", ".join("any origin" if name == "*" else name for name in names)

    if old and not new:
        yield routine(f"no longer answers CORS requests from {listed(old['origins'])}, and leaves them to the app")
    elif new and not old:
        yield check(f"lets pages from {listed(new['origins'])} call it{', with cookies' * new['credentials']}")
        parts = [
            f"{words} {', '.join(new[key])}" for key, words in _CORS_LISTS.items() if key != "origins" and new[key]
        ]
        parts += [f"to read {', '.join(new['expose_headers'])}"] * bool(new["expose_headers"])
        yield routine(f"CORS allows calls {', '.join(parts)}, cached for {new['max_age']} s")
    elif old != new:
        for key, words in {**_CORS_LISTS, "expose_headers": "that read"}.items():
            names = listed if key == "origins" else ", ".join
            if gained := [name for name in new[key] if name not in old[key]]:
                yield check(f"CORS now allows calls {words} {names(gained)}", old[key] != ["*"])
            if lost := [name for name in old[key] if name not in new[key] and new[key] != ["*"]]:
                yield routine(f"CORS no longer allows calls {words} {names(lost)}")
        if old["credentials"] != new["credentials"]:
            yield check(f"CORS {'now' if new['credentials'] else 'no longer'} allows cookies", new["credentials"])
        if old["max_age"] != new["max_age"]:
            yield routine(f"CORS answers are cached for {old['max_age']} s -> {new['max_age']} s")


def _headers(side: str, old: Mapping[str, str | None], new: Mapping[str, str | None]) -> Iterator[Clause]:
    for name in sorted({*old, *new}):
        was, becomes, header = old.get(name), new.get(name), f"the {side} header {name}"
        hide = is_secret_name(name) or _CARRIES_A_SECRET.search(name)
        protects = side == "response" and _PROTECTS.fullmatch(name)
        if name not in new:
            own = ", so a client can send its own" * (side == "request")
            yield check(f"no longer {'sets' if was else 'removes'} {header}{own}", own or (protects and was))
        elif name in old and was == becomes:
            continue
        elif becomes is None:
            yield check(f"removes {header}", protects)
        elif was is None:
            yield routine(f"sets {header} to {SECRET if hide else show(becomes)}")
        else:
            yield check(f"{header} {'changes' if hide else arrow(was, becomes)}", protects)


def _way_to_the_app(old: Behaviour, new: Behaviour) -> Iterator[Clause]:
    was, becomes = old.get("protocol"), new.get("protocol")
    if becomes and becomes != was:
        instead = f", and not {_PROTOCOLS[was]}" if was else ""
        yield check(f"speaks {_PROTOCOLS[becomes]} to the app{instead}", was in _OVER_TLS and becomes not in _OVER_TLS)
    elif was and not becomes:
        yield check(f"no longer speaks {_PROTOCOLS[was]} to the app, unless its port asks for that", was in _OVER_TLS)
    had, has = ((side.get("backend_ca"), side.get("backend_name")) for side in (old, new))
    if had != has and has[0]:
        yield check(f"checks the app's certificate for {has[1]} against {key_of(has[0])}", had[0])
    elif had != has:
        yield check("no longer checks the app's certificate")
