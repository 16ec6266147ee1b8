"""Checks that each guard of a route turns away a client that has no credentials."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from ipaddress import ip_network

from constructs_lib.routing.behaviour import AuthServer, Behaviour, Login
from gatehouse.verify.routes import redirects
from gatehouse.verify.routes.client import Answer, Request
from gatehouse.verify.routes.findings import Finding, Link
from gatehouse.verify.routes.site import Site

NO_CERTIFICATE = Link.GUARDS.ok("a client with no certificate is refused", "needs a certificate")
_LOGIN = "needs a login"
_REFUSED_BY_TLS = (400, 403, 421, 496)  # what the engines answer when TLS itself has let such a client in


def refused_address(site: Site, allow: list[str]) -> Finding:
    if site.source.may_be_in(allow):
        text = f"the allow-list or the app refuses this machine, which asks from {site.source.words}"
        return Link.GUARDS.ok(text, "refused")
    text = f"the allow-list refuses this machine, which asks from {site.source.words}"
    return Link.GUARDS.ok(text, "address refused")


def admitted_address(site: Site, allow: list[str], got: str) -> Finding:
    if site.source.may_be_in(allow):
        return Link.GUARDS.not_asked(
            f"whether the allow-list refuses others, as it admits this machine, which asks from {site.source.words}"
        )
    return Link.GUARDS.failed(
        f"{got}, though this machine asks from {site.source.words}, which the allow-list does not have"
    )


def forged_address(site: Site, allow: list[str], refused: Request, send: Callable[[Request], Answer]) -> Finding:
    """Repeats a refused request, with headers that claim an allowed address."""
    if site.source.may_be_in(site.believed):
        return Link.GUARDS.not_asked("a forged X-Forwarded-For, as this machine may be one of trusted_proxies")
    network = ip_network(allow[0], strict=False)
    claimed = str(network[min(1, network.num_addresses - 1)])
    answer = send(replace(refused, headers={"X-Forwarded-For": claimed, "X-Real-IP": claimed}))
    if answer.status == 403:
        return Link.GUARDS.ok("a forged X-Forwarded-For changes nothing")
    return Link.GUARDS.failed(
        f"{answer.got} with a forged X-Forwarded-For of {claimed}, so anyone can pass the allow-list; "
        "check trusted_proxies=, and that each proxy adds the client's address to that header"
    )


def credentials(site: Site, behaviour: Behaviour, answer: Answer) -> Iterator[Finding]:
    """Judges an answer that no allow-list has refused. It yields nothing for a route that needs no credentials."""
    if "client_ca" in behaviour:
        refused = answer.status in _REFUSED_BY_TLS
        yield NO_CERTIFICATE if refused else Link.GUARDS.failed(f"{answer.got} with no client certificate")
    elif behaviour.keys() & {"basic_auth", "forward_auth"} and 200 <= answer.status < 300:
        yield Link.GUARDS.failed(f"{answer.got} with no login, so anyone gets in")
    elif "basic_auth" in behaviour:
        yield _password(answer, behaviour["basic_auth"])
    elif "forward_auth" in behaviour:
        yield _auth_server(site, answer, behaviour["forward_auth"])


def _password(answer: Answer, login: Login) -> Finding:
    """The realm tells the controller's 401 from the app's own."""
    if answer.status == 401 and f'realm="{login["realm"]}"' in answer.headers.get("www-authenticate", ""):
        return Link.GUARDS.ok("a client with no password gets 401", _LOGIN)
    return Link.GUARDS.failed(f"{answer.got} with no login, and no request for the password of {login['realm']!r}")


def _auth_server(site: Site, answer: Answer, server: AuthServer) -> Finding:
    name, sign_in = server.get("service") or redirects.shown(server["url"]), server.get("sign_in")
    if answer.status in (*redirects.TEMPORARY, *redirects.PERMANENT):
        if sign_in and (mistake := redirects.sign_in_mistake(answer, sign_in)):
            return Link.GUARDS.failed(f"over {answer.request.scheme} with no login, {mistake}")
        return Link.GUARDS.ok(f"a client with no login is sent to {redirects.shown(answer.location)}", _LOGIN)
    if answer.status == 401 and sign_in:
        return Link.GUARDS.failed(f"{answer.got} with no login, and no redirect to {redirects.shown(sign_in)}")
    if answer.status in (401, 403, 407):
        return Link.GUARDS.ok(f"a client with no login gets {answer.status}", _LOGIN)
    if site.ready.get(name) is False:
        return Link.GUARDS.failed(f"{answer.got}, as the auth server {name} has no ready pod")
    return Link.GUARDS.failed(
        f"{answer.got} with no login, where 401 or a redirect is due; check that the auth server {name} answers at "
        "the port and path in ForwardAuth"
    )
