"""Judges what a route answers once a request has passed its guards."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import DeclaredRoute
from constructs_lib.routing.behaviour import CrossOrigin
from gatehouse.health.hiding import safe
from gatehouse.verify.routes.client import Answer, Request
from gatehouse.verify.routes.findings import Finding, Link
from gatehouse.verify.routes.matching import MADE_UP, behaviour_of, services_of, target_of
from gatehouse.verify.routes.site import Site

_NO_BACKEND = (502, 503, 504)
_GRPC_STATUS = "grpc-status"
_STRANGER = f"https://{MADE_UP}.invalid"


def from_app(site: Site, route: DeclaredRoute, answer: Answer, *, is_call: bool) -> Finding:
    """Any status below 500 passes, because the app may refuse the request. `is_call` is true for a gRPC call."""
    scheme = answer.request.scheme
    if is_call and _GRPC_STATUS in answer.headers:
        status = safe(answer.headers[_GRPC_STATUS])
        return Link.PODS.ok(
            f"over {scheme}, the app answers a gRPC call with status {status}", f"{scheme} gRPC {status}"
        )
    if answer.status >= 500:
        return _server_error(site, route, answer)
    if is_call:
        return Link.SERVICE.failed(
            f"{answer.got} and no grpc-status, so no gRPC server answers; check protocol= and service_port="
        )
    return Link.PODS.ok(f"over {scheme}, the app answers {answer.status}", f"{scheme} {answer.status}")


def _server_error(site: Site, route: DeclaredRoute, answer: Answer) -> Finding:
    behaviour, ready = behaviour_of(route), [site.ready.get(name) for name in services_of(route)]
    protocol = behaviour.get("protocol")
    speaks = f"protocol={protocol!r} is what it speaks" if protocol else "it speaks plain HTTP, or else pass protocol="
    if "backend_ca" in behaviour:
        speaks += f", and that backend_ca has signed its certificate for {behaviour.get('backend_name')}"
    # Traefik answers 500 when its TLS handshake with the app fails.
    broken = answer.status == 502 or (answer.status == 500 and protocol in ("https", "grpcs"))
    if "external" in behaviour and (broken or answer.status == 504):
        return Link.SERVICE.failed(f"{answer.got}; check that the pods can reach {target_of(route)}, and that {speaks}")
    if answer.status in _NO_BACKEND and set(ready) == {False}:
        return Link.PODS.failed(f"{answer.got}: no pod of the Service answers")
    if broken:
        though = ", though the Service has a ready pod" * any(ready)
        return Link.SERVICE.failed(f"{answer.got}{though}; check that the app listens on that port, and that {speaks}")
    if answer.status == 504:
        return Link.PODS.failed(f"{answer.got}: the app did not answer in time; check timeout= and any NetworkPolicy")
    return Link.PODS.failed(answer.got + ", though the Service has a ready pod; see the app's log" * any(ready))


def headers(answer: Answer, declared: Mapping[str, str | None]) -> Iterator[Finding]:
    """A value that the app sent is never printed, as it may be a cookie."""
    for name, wanted in declared.items():
        found, about = answer.headers.get_list(name), f"over {answer.request.scheme}, the response header {name}"
        if not wanted and found:
            yield Link.ROUTE.failed(f"{about} is not removed")
        elif wanted and not found:
            yield Link.ROUTE.failed(f"{about} is missing")
        elif wanted and wanted.strip() not in found and not is_token(wanted):
            yield Link.ROUTE.failed(f"{about} has another value than the code gives it")
        else:
            yield Link.ROUTE.ok(f"the response header {name} is {'set' if wanted else 'absent'}")


def preflights(request: Request, cors: CrossOrigin, send: Callable[[Request], Answer]) -> Iterator[Finding]:
    """Asks as a browser does before a call from the first listed origin, and from one that is not listed."""
    method = next((each for each in cors["methods"] if each != "*"), "GET")

    def is_allowed(origin: str) -> bool:
        asking = {"Origin": origin, "Access-Control-Request-Method": method}
        answer = send(replace(request, method="OPTIONS", headers=asking))
        return answer.status < 300 and answer.headers.get("access-control-allow-origin") in (origin, "*")

    listed = _STRANGER if "*" in cors["origins"] else cors["origins"][0].replace("*", MADE_UP)
    if not is_allowed(listed):
        yield Link.ROUTE.failed(f"a CORS preflight from {listed} is not allowed")
    elif listed != _STRANGER and is_allowed(_STRANGER):
        yield Link.ROUTE.failed(f"a CORS preflight from {_STRANGER} is allowed, though cors does not list it")
    else:
        yield Link.ROUTE.ok(f"a CORS preflight from {listed} is allowed", "CORS")
