"""A cert-manager issuer for an ACME server, whose challenges our DNS and ingress answer."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar

from constructs import Construct
from dns.name import from_text

from constructs_lib import contract
from constructs_lib.acme import arguments as checked
from constructs_lib.acme import chart as official
from constructs_lib.acme.authority import caa_name_of, caa_objection
from constructs_lib.acme.challenge_server import DEFAULT_IMAGE, ChallengeServer, ServerSettings
from constructs_lib.acme.existing import Issuer
from constructs_lib.acme.registry import Front, Registry
from constructs_lib.checks.arguments import release_name
from constructs_lib.checks.errors import Call, ConfigError, Problems, shown
from constructs_lib.contract import Role
from constructs_lib.dns.host_name import parse_host
from constructs_lib.dns.server.coredns import CoreDns
from constructs_lib.dns.zones.derived import base_of
from constructs_lib.kube.chart import Chart
from constructs_lib.kube.escaping import Encoder
from constructs_lib.kube.image import Image
from constructs_lib.kube.merging import merged
from constructs_lib.pods import deployment
from constructs_lib.pods.deployment import Object
from constructs_lib.resources.helm_release import HelmRelease
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.claims import Unique
from constructs_lib.synth.component import Component
from constructs_lib.synth.raw_certificates import raw_requests
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS, Release
from constructs_lib.synth.site import Site

_ISSUER = Unique[str]("the ClusterIssuer {}")
_CERT_MANAGER = Unique[()]("cert-manager's chart", "give chart= to only one issuer, and the others wait for it")


class AcmeIssuer(Component):
    """A cert-manager ClusterIssuer for Let's Encrypt or another ACME server. Give it to a `Certificate`, or as `tls`.

    A host in a zone of `dns` is proved by DNS-01, and any other by HTTP-01, through the controller that publishes it.
    `.issuer_name` is the ClusterIssuer's name.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        email: The contact address of the ACME account.
        dns: The server whose zones answer DNS-01 challenges, as a wildcard or a private host needs. Default: none.
        staging: Whether it uses Let's Encrypt's staging server, whose certificates no client trusts. The name of the
            ClusterIssuer then ends in "-staging", so that a change issues every certificate again. Default: False.
        server: The directory URL of another ACME server. Default: Let's Encrypt's.
        ca_bundle: A PEM file with the authority that signed that server's own certificate. Default: the system's.
        caa_name: The name by which CAA records allow that server. Default: known for Let's Encrypt, ZeroSSL and Google.
        name_servers: The names at which the internet reaches `dns` itself. Default: each zone's NS records, or with
            secondaries the primary in its SOA record.
        solvers: cert-manager's own solvers, as dicts, for the hosts outside `dns`. They take the place of HTTP-01.
            Default: none.
        acme: More fields of the issuer's `spec.acme`, such as `profile` or `externalAccountBinding`. Default: none.
        chart: Installs cert-manager from a chart, such as `AcmeIssuer.CERT_MANAGER_CHART`. Default: it is there.
        values: Values of that chart, which are merged over ours. Default: none.
        namespace: The namespace in which cert-manager reads a ClusterIssuer's Secrets. Default: "cert-manager".
        name: Its name. Default: `id`.
        image: The image of the server that holds the challenges of `dns`. Default: "docker.io/cznic/knot:v3.5.5".
        pod_spec: PodSpec fields for that server, which are merged over ours. Default: none.
        timeout: Seconds to wait until that server and cert-manager are ready. Default: 300.
        depends_on: Constructs or Terraform resources to apply first. Default: none.
    """

    CERT_MANAGER_CHART: ClassVar[Chart] = official.CHART

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        email: str,
        dns: CoreDns | None = None,
        staging: bool = False,
        server: str | None = None,
        ca_bundle: str | os.PathLike[str] | None = None,
        caa_name: str | None = None,
        name_servers: Sequence[str] = (),
        solvers: Sequence[Mapping[str, Any]] = (),
        acme: Mapping[str, Any] | None = None,
        chart: Chart | None = None,
        values: Mapping[str, Any] | None = None,
        namespace: str = "cert-manager",
        name: str | None = None,
        image: str | Image = DEFAULT_IMAGE,
        pod_spec: Mapping[str, Any] | None = None,
        timeout: int = DEFAULT_TIMEOUT_SECONDS,
        depends_on: Sequence[Construct] = (),
    ) -> None:
        with Arguments(AcmeIssuer, locals()) as arguments:
            self.issuer_name = arguments.name + ("-staging" if staging else "")
            self._account = checked.account(
                arguments, self.issuer_name, email, checked.server_url(arguments, server, staging), ca_bundle
            )
            self._account = merged(self._account, checked.acme_fields(arguments, acme))
            self._caa_name = caa_name_of(self._account["server"])
            if caa_name is not None:
                self._caa_name = checked.dns_name(arguments, "caa_name", caa_name)
            self._own_solvers = checked.solvers(arguments, solvers)
            if values is not None and chart is None:
                arguments.add("values are for cert-manager's chart; pass chart=AcmeIssuer.CERT_MANAGER_CHART too")
            chart_values = official.chart_values(arguments.cluster, arguments.keyed("values", values))
            Encoder().encode(chart_values, "values")
            if chart and (theirs := chart_values.get("clusterResourceNamespace") or namespace) != namespace:
                arguments.add(f"values has clusterResourceNamespace {shown(theirs)}; leave it out, and use namespace=")
            given = arguments.members("name_servers", name_servers)
            settings = ServerSettings(
                namespace=namespace,
                name_servers=sorted({f"{checked.dns_name(arguments, 'name_servers', each)}." for each in given}),
                image=arguments.image(image),
                python=arguments.image(deployment.PYTHON_IMAGE),
                pod_spec=deployment.checked_pod_spec(arguments, pod_spec),
                timeout=timeout,
            )
            _check_dns(arguments, dns, settings)
        self._start(arguments)
        self._dns, self._registry, self._made = dns, Registry.of(self._site), Call(self.node.path)
        self._pod_spec = {key: value for key, value in settings.pod_spec.items() if key in deployment.PLACEMENT}
        self._claim(_ISSUER(self.issuer_name))
        if chart:
            self._claim(_CERT_MANAGER())
            self._registry.installed = self._registry.installed or HelmRelease(
                self,
                official.RELEASE,
                namespace=namespace,
                chart=chart,
                values=chart_values,
                timeout=timeout,
                depends_on=self._depends_on,
            )
        self._release = Release.rolling(self, timeout, name=release_name(Role.ISSUER, self.name), role=Role.ISSUER)
        self._server = ChallengeServer.of(dns, settings) if dns else None
        if self._server:
            self._server.clients.append(lambda: {h: place for h, place in self._hosts.items() if self._has_zone(h)})
        # A controller's DNS may be declared after this, and its zones are final only once it has been rendered.
        self._at_synth(lambda: self._at_synth(self._render))

    @cached_property
    def _hosts(self) -> dict[str, str]:
        """The hosts that it is asked for, each with its place. Only for use at synth."""
        hosts = dict(self._registry.requests.get(self.issuer_name, {}))
        for issuer, text, place in raw_requests(self._site):
            with suppress(ConfigError):  # cert-manager reports a name that is none
                # Any other host may be that of an Ingress which synth does not know.
                if issuer == self.issuer_name and (self._has_zone(host := parse_host(text)) or host.startswith("*")):
                    hosts.setdefault(host, place)
        return hosts

    def _has_zone(self, host: str) -> bool:
        """True if `dns` answers for the host's challenge. A solver of the user's that selects the host wins."""
        if any(
            _selects(solver, host) and solver.get("selector", {}).keys() - {"matchLabels"}
            for solver in self._own_solvers
        ):
            return False
        base = host.removeprefix("*.")
        zone = self._dns.published.zone_of(base) if self._dns else None
        return zone is not None and not zone.final().cut_above(from_text(base))

    def _front(self, host: str) -> Front | None:
        """The controller that answers the host's HTTP-01 challenge, if it has one."""
        is_other = self._has_zone(host) or self._own_solvers or host.startswith("*")
        return None if is_other else self._registry.public_front(host)

    def _needs(self, host: str) -> list[Component]:
        """The servers and controllers that must run before the host can be proved."""
        front = self._front(host)
        servers = [self._dns] if self._dns and self._has_zone(host) else list(front.servers if front else ())
        exposers = [each for server in servers for each in self._registry.exposers.get(server, ())]
        return [*servers, *exposers, *([front.owner] if front else ())]

    def _ready_for(self, host: str) -> list[Component]:
        """What to deploy before the host is asked for, as cert-manager pauses for long after early failures."""
        own = [self._server.part] if self._server and self._has_zone(host) else []
        return [self, *own, *(each for each in self._needs(host) if isinstance(each, CoreDns))]

    def _solvers(self) -> Iterator[Object]:
        """The first public controller also answers for hosts that synth cannot see, such as those of a chart."""
        if self._server and (hosts := sorted(filter(self._has_zone, self._hosts))):
            yield {"selector": {"dnsNames": hosts}, "dns01": self._server.solver}
        yield from self._own_solvers
        public = [front for front in self._registry.controllers if not front.is_private and not self._own_solvers]
        for front in public:
            ingress = {"ingressClassName": front.class_name, "serviceType": "ClusterIP"}  # or it takes a node port
            if front is public[0]:
                yield {"http01": {"ingress": ingress}}
            elif hosts := sorted(host for host in self._hosts if self._front(host) is front):
                yield {"selector": {"dnsNames": hosts}, "http01": {"ingress": ingress}}

    def _unprovable(self, host: str) -> str | None:
        if self._has_zone(host) or self._front(host):
            return None
        kinds = {kind for solver in self._own_solvers if _selects(solver, host) for kind in solver}
        if "dns01" in kinds or ("http01" in kinds and not host.startswith("*")):
            return None
        fix = "give it dns= with the host's zone" if not self._dns else f"add its zone to {self._dns.node.path}"
        fix += ", or a dns01 solver for it in solvers="
        if self._own_solvers:
            return f"no solver of {self.node.path} can prove {host}; {fix}"
        if host.startswith("*") or self._registry.fronts_of(host):
            what = "a wildcard" if host.startswith("*") else "a private host"
            return f"{host} is {what}, which only DNS-01 can prove, and {self.node.path} has no zone for it; {fix}"
        return (
            f"{self.node.path} has no zone for {host}, and no IngressController publishes it, so it cannot be proved; "
            f"publish it, or {fix}"
        )

    def _check_caa(self, problems: Problems, host: str, place: str) -> None:
        method = "dns-01" if self._has_zone(host) else "http-01" if self._front(host) else None
        servers = [server for front in self._registry.fronts_of(host) for server in front.servers]
        for server in [self._dns] if self._dns and self._has_zone(host) else servers:
            if objection := caa_objection(server._served, host, self._caa_name, method):
                (problems.add if objection.certain else self._warn)(f"{place}: {objection.text}")

    def _other_servers(self) -> Iterator[str]:
        """A private view of a zone is fine, but a server that an authority may ask would deny the challenges."""
        dns = self._dns
        proved = {
            dns.published.zone_of(host.removeprefix("*.")) for host in self._hosts if dns and self._has_zone(host)
        }
        for other in (each for each in self.node.root.node.find_all() if isinstance(each, CoreDns) and each is not dns):
            for zone in filter(None, proved):
                if any(each.apex == zone.apex and base_of(each) is None for each in other.zones):
                    yield (
                        f"{other.node.path} serves {zone.origin} too, but has none of its challenges; if the internet "
                        "asks that server, give it to dns= instead, or make it a secondary of the one that is there"
                    )

    def _render(self) -> None:
        with Problems() as problems:
            for host, place in self._hosts.items():
                if why := self._unprovable(host):
                    problems.add(f"{place}: {why}")
                self._check_caa(problems, host, place)
            if self.name != self.issuer_name and not issuer_of(self._site, Issuer(self.name)):
                for place in self._registry.requests.get(self.name, {}).values():
                    problems.add(
                        f"{place} names the issuer {self.name}, which is {self.issuer_name}; pass the construct"
                    )
        for warning in self._other_servers():
            self._warn(warning)
        if self._registry.installed:
            self._site.coordinator.order(self._release.resource, after=self._registry.installed.resource)
        body = {
            "apiVersion": contract.CERT_MANAGER_API,
            "kind": "ClusterIssuer",
            "metadata": {"name": self.issuer_name},
            "spec": {"acme": {**self._account, "solvers": list(self._solvers())}},
        }
        self._release.set_objects([body])
        self._site.declared.setdefault("issuers", []).append(
            {
                "name": self.issuer_name,
                "namespace": self.namespace,
                "server": self._account["server"],
                "call": str(self._made),
                "challenges": self._server.declared if self._server else None,
            }
        )


def issuer_of(site: Site, issuer: Issuer) -> AcmeIssuer | None:
    """Returns the construct of a ClusterIssuer, if any stack of the same cluster declares one."""
    found = site.coordinator.owner(site.cluster.identity, _ISSUER(issuer.name))
    return found if isinstance(found, AcmeIssuer) and issuer.kind == "ClusterIssuer" else None


def _selects(solver: Object, host: str) -> bool:
    """Labels are not compared, as a solver that selects by them may be meant for this host."""
    names, zones = (solver.get("selector", {}).get(key) for key in ("dnsNames", "dnsZones"))
    return (not names or host in names) and (not zones or any(f".{host}".endswith(f".{zone}") for zone in zones))


def _check_dns(arguments: Arguments, dns: CoreDns | None, settings: ServerSettings) -> None:
    if not isinstance(dns, CoreDns):
        if settings.name_servers:
            arguments.add("name_servers are those of dns; pass dns= too")
    elif dns.node.root is not arguments.scope.node.root or dns.cluster.identity != arguments.cluster.identity:
        arguments.add(f"dns is {dns.node.path}, which is in another cluster or app; give that one an issuer of its own")
    elif not dns.zones:
        arguments.add(f"dns is {dns.node.path}, which has no zones=; name the server of the public zones")
    elif dns._challenges and ChallengeServer.of(dns, settings).settings != settings:
        arguments.add(
            f"another issuer has the dns {dns.node.path}, and they share one server for its challenges; give both the "
            "same namespace, name_servers, image and pod_spec"
        )
