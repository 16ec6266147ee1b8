"""Checks a controller's routes and ports: by using each, and against the objects in the cluster."""

import ssl
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial

from constructs_lib.contract import TRAEFIK, DeclaredIngress, DeclaredPort, DeclaredRoute
from constructs_lib.kube.certificates import Certificate, described
from gatehouse.errors import CommandError
from gatehouse.health.hiding import safe
from gatehouse.health.router import router_problems
from gatehouse.review.judge import printable
from gatehouse.verify import probes
from gatehouse.verify.asking import ATTEMPTS
from gatehouse.verify.live import Address, LiveCluster, Object
from gatehouse.verify.objects import ControllerObjects
from gatehouse.verify.routes.client import Request, trusting
from gatehouse.verify.routes.findings import Finding, Link, Verdict
from gatehouse.verify.routes.matching import path_of, sample_host, sample_path, target_of
from gatehouse.verify.routes.site import Site
from gatehouse.verify.routes.source import Source
from gatehouse.verify.routes.visit import Visit, schemes_of

LEFT_OVER = "the cluster still has it, but the code no longer does"
PORTS = {"http": 80, "https": 443}


@dataclass
class EdgeResult:
    controller: str
    what: str
    service: str
    answers: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)
    not_asked: list[str] = field(default_factory=list)
    """What a client with no credentials cannot find out safely. It never fails a run."""
    examples: dict[str, Request] = field(default_factory=dict)
    """A request to try by hand, for each scheme."""
    certificate: Certificate | None = None
    """The one that was served."""
    tls_secret: str = ""


class LiveController:
    def __init__(
        self,
        declared: DeclaredIngress,
        live: LiveCluster,
        host: str | None,
        files: Mapping[tuple[str, str, str], Certificate],
        staging: Mapping[str, bool],
    ) -> None:
        """`host` is the address from --server. With it, the check works even if the cluster cannot be read.

        `files` has the certificates of the declared Secrets, as `certificate_files` returns them. `staging` is from
        `staging_by_secret`.
        """
        self.declared, self.live, self._host, self._files = declared, live, host, files
        self._staging = staging
        self.name = f"{declared['namespace']}/{declared['name']}"
        self._trusted: dict[str, ssl.SSLContext] = {}

    @cached_property
    def objects(self) -> ControllerObjects | None:
        """None if the cluster cannot be read, and --server says where to ask."""
        try:
            return ControllerObjects(self.declared, self.live)
        except CommandError:
            if self._host is None:
                raise
            return None

    @cached_property
    def site(self) -> Site:
        declared, objects = self.declared, self.objects
        addresses = {scheme: at for scheme, port in PORTS.items() if (at := self._address(port, "TCP"))}
        first, embedded = next(iter(addresses.values()), None), bool(self.live.embedded and not self._host)
        return Site(
            addresses=addresses,
            routes=declared["routes"],
            source=Source.towards(first, embedded=embedded) if first else Source.of_embedded_cluster(),
            trust=self._trust,
            engine=declared.get("engine") or (objects.engine if objects else ""),
            node_ports=objects.node_ports if objects and declared.get("engine") == TRAEFIK else None,
            believed=() if declared.get("proxy_protocol") else declared.get("trusted_proxies", ()),
            ready=objects.ready if objects else {},
            for_staging=lambda route: self._staging.get(_secret_of(route), False),
            why_closed=self._why_closed,
        )

    def check(self) -> list[EdgeResult]:
        _ = self.site  # before the threads need it
        with ThreadPoolExecutor(8) as pool:
            routes, ports = pool.map(self._route, self.declared["routes"]), pool.map(self._port, self.declared["ports"])
            results = [*routes, *ports]
        for result in results if self.objects is None else ():
            result.answers.append("objects not read")
        return results

    def leftovers(self, copies: Collection[str], how_to_remove: Callable[[Object], str]) -> Iterator[EdgeResult]:
        for what, service, ingress in self.objects.leftovers(copies) if self.objects else ():
            advice = how_to_remove(ingress) if ingress else f"deploy the stack {self.live.stack.id}"
            yield EdgeResult(self.name, printable(what), service, differences=[f"{LEFT_OVER}; {advice}"])

    def follow(
        self, route: DeclaredRoute, host: str, path: str, schemes: Sequence[str]
    ) -> tuple[list[Finding], Certificate | None]:
        """Asks for one URL of a route, and compares the route's objects. Also returns the served certificate."""
        unreachable = [PORTS[scheme] for scheme in schemes if scheme not in self.site.addresses]
        found = [Link.CONTROLLER.failed(self._why_unreachable(port, "TCP")) for port in unreachable]
        visit = Visit(self.site, route, host, path, schemes)
        found += visit.findings()
        tls, served = route["tls"], visit.certificate
        file = self._files.get((self.live.stack.context, tls["namespace"], tls["secret"] or "")) if tls else None
        # A controller picks by name among all its certificates, so another declared one that covers the host may win.
        if file and served and served not in self._files.values():
            text = f"the served certificate is {described([served])}, but the file of the Secret {_secret_of(route)}"
            found.append(Link.CERTIFICATE.failed(f"{text} has one that is {described([file])}"))
        if self.objects:  # a 404 or silence may come from the app or from a broken route, and the objects tell which
            found += self.objects.route_findings(route, not_found=visit.not_found)
        return list(dict.fromkeys(found)), served

    def _route(self, route: DeclaredRoute) -> EdgeResult:
        return route_result(
            self.name, route, self.declared["routes"], schemes_of(route), self.site.addresses, self.follow
        )

    def _port(self, port: DeclaredPort) -> EdgeResult:
        result = EdgeResult(self.name, f"{port['port']}/{port['protocol']}", port["service"])
        if at := self._address(port["port"], port["protocol"]):
            probe = probes.query if port["service_port"] == 53 else probes.connect
            passed, text = _with_retries(partial(probe, at, port["protocol"]))
            (result.answers if passed else result.differences).append(text)
        elif reason := self.live.why_not_asked(
            self.declared["namespace"], self.declared["name"], port["port"], port["protocol"]
        ):
            result.not_asked.append(reason)
            result.answers.append("not asked")
        else:
            result.differences.append(self._why_unreachable(port["port"], port["protocol"]))
        result.differences += self.objects.port_differences(port) if self.objects else ()
        return result

    def _address(self, port: int, protocol: str) -> Address | None:
        if self._host is not None:
            return Address(self._host, port)
        return self.live.address(self.declared["namespace"], self.declared["name"], port, protocol)

    def _why_unreachable(self, port: int, protocol: str) -> str:
        return self.live.why_unreachable(self.declared["namespace"], self.declared["name"], port, protocol)

    def _trust(self, route: DeclaredRoute) -> ssl.SSLContext:
        if (secret := _secret_of(route)) not in self._trusted:
            self._trusted[secret] = trusting(self.live.certificates(*secret.split("/")) if secret else "")
        return self._trusted[secret]

    def _why_closed(self, route: DeclaredRoute) -> str | None:
        where = route["host"] + route["path"]
        starts = f"{where} (Ingress {route['namespace']}/{route['ingress']}) is closed: ", f"{where} is closed: "
        logged = (
            router_problems(self.live.api, self.declared["namespace"], self.declared["name"]) if self.objects else []
        )
        reasons = (line.removeprefix(start) for line in logged for start in starts if line.startswith(start))
        return next((safe(reason.removesuffix(".")) for reason in reasons), None)


def route_result(
    server: str,
    route: DeclaredRoute,
    routes: Sequence[DeclaredRoute],
    schemes: Sequence[str],
    addresses: Mapping[str, Address],
    follow: Callable[[DeclaredRoute, str, str, Sequence[str]], tuple[list[Finding], Certificate | None]],
) -> EdgeResult:
    """Follows a URL that only `route` gets, among the `routes` of a controller or a gateway."""
    result = EdgeResult(server, f"{route['host']}{path_of(route)}", target_of(route), tls_secret=_secret_of(route))
    host, path = sample_host(route), sample_path(route, routes)
    schemes = schemes if path else []
    found, result.certificate = follow(route, host, path or "/", schemes)
    result.answers = list(dict.fromkeys(each.brief for each in sorted(found, key=_is_remark) if each.brief))
    result.differences = [each.text for each in found if each.failed]
    result.not_asked = [each.text for each in found if each.verdict is Verdict.NOT_ASKED]
    if not path:
        result.not_asked.append("any request, as no path was found that only it gets; try `gatehouse explain URL`")
    for scheme in (scheme for scheme in schemes if scheme in addresses):
        result.examples[scheme] = Request(addresses[scheme], scheme, host, path or "/")
    return result


def _secret_of(route: DeclaredRoute) -> str:
    tls = route["tls"]
    return f"{tls['namespace']}/{tls['secret']}" if tls and tls["secret"] else ""


def _is_remark(finding: Finding) -> bool:
    """The table has the statuses first."""
    return not finding.brief.startswith("http")


def _with_retries(probe: Callable[[], str]) -> tuple[bool, str]:
    """Runs a probe with retries, because just after a deploy a node may not know a new Service yet."""
    for attempt in range(ATTEMPTS):
        time.sleep(attempt / 2)
        try:
            return True, probe()
        except probes.ProbeError as error:
            reason = str(error)
    return False, reason
