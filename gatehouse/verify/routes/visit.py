"""Sends the requests for one route, in the order in which a client meets its parts."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from constructs_lib.contract import TRAEFIK, DeclaredRoute
from constructs_lib.kube.certificates import Certificate
from constructs_lib.routing.behaviour import CLOSED, NO_ROUTE
from gatehouse.verify.asking import ATTEMPTS
from gatehouse.verify.probes import ProbeError
from gatehouse.verify.routes import client, guards, redirects, responses
from gatehouse.verify.routes.client import Answer, HungUpError, Request, UntrustedError
from gatehouse.verify.routes.findings import Finding, Link
from gatehouse.verify.routes.issued_by import is_from_staging, is_temporary
from gatehouse.verify.routes.matching import behaviour_of, harmless_call, path_of
from gatehouse.verify.routes.site import Site

_STAND_INS = (b"TRAEFIK DEFAULT CERT", b"Kubernetes Ingress Controller Fake Certificate")  # each engine's own
_STAGING = "from Let's Encrypt's staging server, which no client trusts"
_BEHIND_GUARD = Link.PODS.not_asked("the app itself, as a guard turns this command away")


class _SparedError(Exception):
    """One more request would take too much of the route's rate limit."""


def schemes_of(route: DeclaredRoute) -> list[str]:
    return ["http", "https"] if route["tls"] or "passthrough" in behaviour_of(route) else ["http"]


class Visit:
    def __init__(self, site: Site, route: DeclaredRoute, host: str, path: str, schemes: Sequence[str]) -> None:
        self._site, self._route, self._behaviour = site, route, behaviour_of(route)
        self._requests = {s: Request(site.addresses[s], s, host, path) for s in schemes if s in site.addresses}
        self._speaks_grpc = self._behaviour.get("protocol") in ("grpc", "grpcs")
        self._call = harmless_call(route, site.routes) if self._speaks_grpc else None
        # Clients behind the same address share the limit, so at least half of a burst is left to them.
        self._left = self._behaviour["rate_limit"]["burst"] // 2 if "rate_limit" in self._behaviour else math.inf
        self._spared = False
        self.certificate: Certificate | None = None
        """The one that was served, if it is valid or is the app's own."""
        self.not_found = False
        """True if a request got a 404."""

    def findings(self) -> list[Finding]:
        """Tries again after a failure, because just after a deploy a node may not know a new Service yet."""
        found = list(self._attempt())
        for attempt in range(1, ATTEMPTS):
            if not any(each.failed for each in found):
                break
            time.sleep(attempt / 2)
            self._spared = False
            again = list(self._attempt())
            if self._spared:  # it could not ask everything, and so does not clear a failure
                break
            found = again
        if (self._spared or not self._requests) and self._site.why_closed(self._route):
            found.append(self._closed())
        return list(dict.fromkeys(found))

    def _attempt(self) -> Iterator[Finding]:
        # HTTPS is asked first, as it matters more when a rate limit leaves room for only one request.
        secure = list(self._over(self._requests["https"], self._https)) if "https" in self._requests else []
        if "http" in self._requests:
            yield from self._over(self._requests["http"], self._http)
        yield from secure

    def _over(self, request: Request, ask: Callable[[Request], Iterator[Finding]]) -> Iterator[Finding]:
        try:
            yield from ask(request)
        except ProbeError as error:
            yield Link.CONTROLLER.failed(str(error))
        except _SparedError:
            self._spared = True
            yield Link.ROUTE.not_asked(f"some requests over {request.scheme}, to leave half of the rate limit's burst")

    def _http(self, request: Request) -> Iterator[Finding]:
        if not self._route["redirect"]:
            if "passthrough" not in self._behaviour:
                yield from self._served(request)
            return
        answer, (http, https) = client.send(request), self._site.node_ports or (None, None)
        if answer.from_controller == CLOSED:
            yield self._closed()
            return
        yield (usual := redirects.to_https(answer, https if http == 80 else None))
        if answer.from_controller == NO_ROUTE:
            yield self._no_route(answer)
        elif http not in (None, 80) and not usual.failed:
            yield redirects.to_https(client.send(replace(request, port=http)), https)

    def _https(self, request: Request) -> Iterator[Finding]:
        if "passthrough" in self._behaviour:
            yield from self._passed_through(request)
            return
        try:
            yield self._certificate(request)
        except HungUpError as error:
            # Before TLS 1.3, the handshake itself fails for a client that has no certificate.
            if "client_ca" not in self._behaviour or "ALERT" not in str(error):
                raise
            yield Link.CERTIFICATE.not_asked("the certificate, as the handshake needs one from the client")
        yield from self._served(request)

    def _certificate(self, request: Request) -> Finding:
        try:
            served, fault = client.handshake(request.at, request.host, self._site.trust(self._route)), ""
        except UntrustedError as error:
            served, fault = client.handshake(request.at, request.host, client.unchecked()), str(error)
        certificate = Certificate.from_der(served)
        if is_temporary(served):  # it is in the route's Secret, and so may be trusted here
            return Link.CERTIFICATE.failed(
                "over https, got cert-manager's temporary certificate, as none is issued yet"
            )
        if fault and certificate and is_from_staging(served):
            if not self._site.for_staging(self._route):
                return Link.CERTIFICATE.failed(f"over https, got a certificate that is {_STAGING}")
            with suppress(UntrustedError):  # its Secret could not be read, and its name and dates still count
                client.handshake(request.at, request.host, client.trusting(certificate.pem))
                fault = ""
        if fault:
            lack = "; the controller has none for this host, and serves its self-signed one" * _is_stand_in(served)
            return Link.CERTIFICATE.failed(f"{fault}{lack}")
        self.certificate = certificate
        text = f"it is valid for {request.host}" + (f" until {certificate.expires:%Y-%m-%d}" if certificate else "")
        if is_from_staging(served):
            return Link.CERTIFICATE.ok(f"{text}, but is {_STAGING}", "staging certificate")
        return Link.CERTIFICATE.ok(text)

    def _served(self, request: Request) -> Iterator[Finding]:
        behaviour = self._behaviour
        is_call = bool(self._call) and (
            request.scheme == "https" or self._site.engine == TRAEFIK or not self._route["tls"]
        )
        try:
            answer = self._send(replace(request, method="POST", path=self._call or "") if is_call else request)
        except HungUpError:
            if "client_ca" not in behaviour or request.scheme != "https":
                raise
            yield from (guards.NO_CERTIFICATE, _BEHIND_GUARD)
            if others := [key for key in ("allow", "basic_auth", "forward_auth") if key in behaviour]:
                yield Link.GUARDS.not_asked(f"the guards behind the client certificate: {', '.join(others)}")
            return
        self.not_found |= answer.status == 404
        if answer.from_controller in (CLOSED, NO_ROUTE):
            yield self._closed() if answer.from_controller == CLOSED else self._no_route(answer)
        elif "redirect_to" in behaviour:
            yield redirects.declared(answer, path_of(self._route), behaviour["redirect_to"])
        elif "allow" in behaviour and answer.status == 403:
            yield from (_status(answer), guards.refused_address(self._site, behaviour["allow"]), _BEHIND_GUARD)
            if behaviour.keys() & {"basic_auth", "forward_auth"}:
                yield Link.GUARDS.not_asked("the login, as the allow-list refuses this machine first")
            yield guards.forged_address(self._site, behaviour["allow"], answer.request, self._send)
        else:
            yield from self._admitted(request, answer, is_call=is_call)

    def _admitted(self, request: Request, answer: Answer, *, is_call: bool) -> Iterator[Finding]:
        behaviour = self._behaviour
        if "allow" in behaviour:
            yield guards.admitted_address(self._site, behaviour["allow"], answer.got)
        if "rate_limit" in behaviour and answer.status == 429:
            yield _status(answer)
            yield Link.GUARDS.not_asked("what lies behind the rate limit, which this machine has reached")
            return
        if refusals := list(guards.credentials(self._site, behaviour, answer)):
            yield from (
                refusals if any(each.failed for each in refusals) else (_status(answer), *refusals, _BEHIND_GUARD)
            )
        else:
            yield responses.from_app(self._site, self._route, answer, is_call=is_call)
            if self._speaks_grpc and not self._call:
                yield Link.PODS.not_asked("a gRPC call, as any that this route takes might run a real method")
        if answer.status < 500 and (self._site.engine == TRAEFIK or not refusals):
            yield from responses.headers(answer, behaviour.get("response_headers", {}))
        if "cors" in behaviour and "client_ca" not in behaviour:
            yield from responses.preflights(request, behaviour["cors"], self._send)

    def _passed_through(self, request: Request) -> Iterator[Finding]:
        allow = self._behaviour.get("allow")
        try:
            served = client.handshake(request.at, request.host, client.unchecked())
        except HungUpError as error:
            if "ALERT" not in str(error):  # an alert is the app's own refusal, and the controller only hangs up
                silent = Link.PODS.failed(f"{error}; check that the app speaks TLS on that port")
                yield from (guards.refused_address(self._site, allow), _BEHIND_GUARD) if allow else [silent]
                return
            yield Link.CERTIFICATE.not_asked("the app's certificate, as the handshake was refused with an alert")
        else:
            if self._ends_tls(request, served):
                ended = Link.ROUTE.failed("over https, the controller ends TLS itself, and does not pass it to the app")
                yield self._closed() if self._site.why_closed(self._route) else ended
                return
            self.certificate = Certificate.from_der(served)
            yield Link.CERTIFICATE.ok("the app ends TLS, with a certificate that is not checked", "the app's TLS")
        if allow:
            yield guards.admitted_address(self._site, allow, "over https, reached the app")

    def _ends_tls(self, request: Request, served: bytes) -> bool:
        if _is_stand_in(served):
            return True
        with suppress(ProbeError):  # the app need not speak HTTP
            return bool(client.send(request).from_controller)
        return False

    def _send(self, request: Request) -> Answer:
        if self._left < 1:
            raise _SparedError
        self._left -= 1
        if request.method != "POST":
            return client.send(request)
        from gatehouse.verify.routes import grpc  # most apps have no gRPC route, and need not load HTTP/2

        return grpc.call(request)

    def _closed(self) -> Finding:
        unknown = "the logs of the controller's containers say why"
        return Link.ROUTE.failed(
            f"the controller has closed the route: {self._site.why_closed(self._route) or unknown}"
        )

    def _no_route(self, answer: Answer) -> Finding:
        return Link.ROUTE.failed(f"{answer.got} from the controller itself, which has no such route")


def _status(answer: Answer) -> Finding:
    return Link.ROUTE.ok(answer.got, f"{answer.request.scheme} {answer.status}")


def _is_stand_in(der: bytes) -> bool:
    return any(name in der for name in _STAND_INS)
