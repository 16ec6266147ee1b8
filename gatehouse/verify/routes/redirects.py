"""Checks that a redirect leads where the code says."""

from urllib.parse import parse_qs, unquote, urlsplit

import httpx

from constructs_lib.routing.behaviour import Redirect
from constructs_lib.routing.paths import Path
from gatehouse.health.hiding import safe
from gatehouse.verify.routes.client import Answer
from gatehouse.verify.routes.findings import Finding, Link

PERMANENT, TEMPORARY = (301, 308), (302, 303, 307)


def to_https(answer: Answer, port: int | None) -> Finding:
    """`port` is the one that the client must be sent to."""
    request = answer.request
    wanted = f"https://{request.host}{f':{port}' if port else ''}{request.path}"
    on = f" on the node port {request.port}" if request.port else ""
    if answer.status not in PERMANENT:
        return Link.ROUTE.failed(f"{answer.got} and no redirect to https{on}")
    if not _same(answer.location, wanted):
        return Link.ROUTE.failed(f"over http{on}, {_misled(answer.location, wanted)}")
    return Link.ROUTE.ok(f"over http{on}, it redirects to {shown(wanted)}", "" if on else f"http {answer.status}")


def declared(answer: Answer, path: Path, redirect: Redirect) -> Finding:
    """Checks the answer of a route from `redirect()`."""
    scheme, wanted = answer.request.scheme, redirect["url"]
    if redirect["keep_path"]:
        rest = answer.request.path.removeprefix(path.text if path.match == "exact" else path.text.rstrip("/"))
        wanted += rest.removeprefix("/") if wanted.endswith("/") else rest
    if answer.status not in (PERMANENT if redirect["permanent"] else TEMPORARY):
        kind = "permanent" if redirect["permanent"] else "temporary"
        return Link.ROUTE.failed(f"{answer.got} and no {kind} redirect to {shown(wanted)}")
    if not _same(answer.location, wanted):
        return Link.ROUTE.failed(f"over {scheme}, {_misled(answer.location, wanted)}")
    return Link.ROUTE.ok(f"over {scheme}, it redirects to {shown(wanted)}", f"{scheme} {answer.status}")


def sign_in_mistake(answer: Answer, sign_in: str) -> str | None:
    """Says what is wrong with a redirect to the sign-in page, which must also lead back to the request."""
    if not _same(answer.location.partition("?")[0], sign_in.partition("?")[0]):
        return _misled(answer.location, sign_in)
    back = parse_qs(urlsplit(answer.location).query).get("rd", [""])[0]
    if not _same(back.partition("?")[0], answer.request.url.partition("?")[0]):
        return f"the sign-in page is told to return to {shown(back) or 'nowhere'}, not to {shown(answer.request.url)}"
    return None


def shown(url: str) -> str:
    """Leaves out the query and any password, as a sign-in server puts its tokens there."""
    start, slashes, rest = url.partition("?")[0].partition("#")[0].partition("//")
    authority, slash, path = rest.partition("/")
    return safe(start + slashes + authority.rpartition("@")[2] + slash + path)


def _misled(location: str, wanted: str) -> str:
    if shown(location) == shown(wanted):
        return f"the redirect to {shown(wanted)} has another query than it should"
    return f"it redirects to {shown(location) or 'nowhere'}, not to {shown(wanted)}"


def _same(one: str, other: str) -> bool:
    try:
        first, second = (
            (u.scheme, u.host, u.port, u.path, unquote(u.query.decode())) for u in map(httpx.URL, (one, other))
        )
    except (httpx.InvalidURL, ValueError):
        return False
    return first == second
