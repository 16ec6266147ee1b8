"""The two ways in which a CoreDns reaches the cluster: as our own objects, or through the official chart."""

from collections.abc import Mapping

from constructs_lib.checks.arguments import release_name
from constructs_lib.contract import COREDNS_FOLDER, OWN_COREFILE, Restart, Role
from constructs_lib.dns.server import relay
from constructs_lib.dns.server.config import Servers, corefile_lines
from constructs_lib.dns.server.objects import Mounts, Pods
from constructs_lib.dns.server.official_chart import OfficialChart
from constructs_lib.dns.server.served_zones import ServedZones
from constructs_lib.dns.server.whole_config import ServerConfig
from constructs_lib.kube.escaping import Lines
from constructs_lib.synth.adoption import Adoption
from constructs_lib.synth.component import Part
from constructs_lib.synth.release import Release
from constructs_lib.synth.service import ServiceSettings, add_service, claim_service
from constructs_lib.synth.service_ref import ServiceRef
from constructs_lib.synth.values import Values


def _blocks(config: ServerConfig, zones: ServedZones) -> tuple[Servers, list[str]]:
    """Returns our server blocks on the Service's port, and the lines of all the others."""
    servers = config.answers.servers(zones.fingerprints, zones.aliases, zones.forwarded)
    servers, inner = relay.split(config.answers, servers, zones.relayed, config.taken_zones, config.port)
    return servers, [*inner, *config.own_lines]


class ObjectsRenderer:
    """Renders plain objects for the bundled chart, and adds the Service with the Kubernetes provider."""

    def __init__(self, release: Release, pods: Pods, service: ServiceSettings) -> None:
        self._release, self._pods, self._service = release, pods, service
        self.service = add_service(release.owner, service, pods.labels)
        self.config_map = pods.name

    def render(self, config: ServerConfig, zones: ServedZones, mounts: Mounts, versions: Mapping[str, str]) -> Values:
        servers, others = _blocks(config, zones)
        lines = (*config.answers.head(servers), *corefile_lines(servers, config.port), *others)
        files = [Lines("Corefile", lines), *zones.files]
        objects = self._pods.render(files, mounts, versions, drain=self._release.owner.cluster.wait)
        return Values.for_objects(objects, apart=zones.changing)

    def adopt(self, values: Values) -> Adoption:
        adoption = self._release.adopt(values)
        assert self.service.resource is not None
        adoption.of_service(self.service.resource, self._service.to_kubernetes(self.service.name))
        return adoption


class ChartRenderer:
    """Renders values for the official chart, which makes the Service too."""

    def __init__(self, release: Release, chart: OfficialChart, timeout: int) -> None:
        self._release, self._chart, server = release, chart, release.owner
        name = chart.service.name or chart.full_name
        claim_service(server, name, chart.service)
        self.service = ServiceRef(name, server.namespace, chart.service.ports, resource=release.resource)
        self.config_map = chart.full_name
        # The chart has no place for the hook that holds a deploy open while the old pods drain, so it gets a release.
        self._drain: Release | None = None
        if server.cluster.wait:
            part = Part(server, "drain", name=server.name, namespace=server.namespace)
            self._drain = Release.rolling(part, timeout, name=release_name("drain", server.name), role=Role.DRAIN)
            server._site.coordinator.order(self._drain.resource, after=release.resource)
            server.resource = self._drain.resource

    def render(self, config: ServerConfig, zones: ServedZones, mounts: Mounts, versions: Mapping[str, str]) -> Values:
        servers, others = _blocks(config, zones)
        head, files = config.answers.head(servers), list(zones.files)
        if others:
            head.append(f"import {COREDNS_FOLDER}/{OWN_COREFILE}")
            files.append(Lines(OWN_COREFILE, tuple(others)))
        values = Values.for_chart(self._chart.render(servers, head, files, mounts, versions), outlined=True)
        if self._drain:
            hook = self._chart.pods.drain_hook()
            # The hook runs when its release is upgraded, so that must happen whenever the values change.
            hook["metadata"]["annotations"][Restart.CONFIG] = Lines("values", (values.text,)).fingerprint
            self._drain.set_objects([hook])
        return values

    def adopt(self, values: Values) -> Adoption:
        return self._release.adopt(values)
