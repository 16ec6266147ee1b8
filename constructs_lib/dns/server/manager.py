"""A CoreDns that also serves the zones that others write to a shared volume."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from constructs import Construct

from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_data_key, check_name, release_name
from constructs_lib.checks.errors import ConfigError, shown
from constructs_lib.dns.server.coredns import CoreDns
from constructs_lib.dns.server.objects import Mounts
from constructs_lib.kube.chart import Chart
from constructs_lib.kube.image import Image
from constructs_lib.kube.quantity import check_bytes
from constructs_lib.pods.workload import Workload
from constructs_lib.resources.volume import Volume
from constructs_lib.synth.component import Arguments, Dependency
from constructs_lib.synth.release import HelmRelease

_TAKEN = r"/(etc/coredns(-\w+)?|var/lib/coredns|coredns|dev|proc|sys)(/.*)?|/(etc|var(/lib|/run)?)"


class DnsZoneManager(CoreDns):
    """A retained ReadWriteMany claim, `claim_name`, and a CoreDns that has it at `mount_path`.

    It serves each `ORIGIN.zone` on the volume, and the server blocks in `coredns.conf` at its top, a few seconds after
    they are written. The ConfigMap `api_config_map` tells others where the volume is, and has `api` too; None leaves it
    out. Every other argument is that of a CoreDns, so zones can come from code as well.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        namespace: str,
        claim_name: str,
        size: str = "1Gi",
        mount_path: str = "/etc/zones",
        storage_class: str | None = None,
        adopt_volume: bool = False,
        api_config_map: str | None = "dns-zones",
        api: Mapping[str, str] | None = None,
        **server: Any,
    ) -> None:
        self.mount_path = self._zone_folder = str(mount_path).rstrip("/") or "/"
        self._claim_name, self._size, self._api_name, self._api = claim_name, size, api_config_map, api
        super().__init__(scope, id, namespace=namespace, **server)
        self.volume = Volume(
            self,
            "volume",
            name=claim_name,
            namespace=namespace,
            size=size,
            access_mode="ReadWriteMany",
            storage_class=storage_class,
            adopt=adopt_volume,
        )
        self._site.coordinator.order(self._release, after=self.volume.resource)
        if api_config_map is not None:
            server_name = f"{self.service.name}.{namespace}.svc.{self.cluster.domain}"
            data = {"claimName": claim_name, "mountPath": self.mount_path, "server": server_name, **(api or {})}
            config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": api_config_map}, "data": data}
            HelmRelease(self, "api", name=release_name("api", self.name), namespace=namespace, objects=[config_map])

    def add_writer(
        self,
        id: str,
        *,
        image: str | Image | None = None,
        chart: Chart | None = None,
        depends_on: Sequence[Dependency] = (),
        **arguments: Any,
    ) -> Workload | HelmRelease:
        """A Workload of `image` that has the volume at `mount_path`, or a HelmRelease of `chart` that waits for it.

        `arguments` are theirs. A chart learns of the volume from its `values`, in its own words.
        """
        if chart is not None and image is None:
            after = [self.volume, *depends_on]
            return HelmRelease(self, id, namespace=self.namespace, chart=chart, depends_on=after, **arguments)
        if image is None or chart is not None:
            raise ConfigError(f"{self.node.path}/{id}: pass either image= or chart=")
        volumes = {self.mount_path: self.volume, **(arguments.pop("volumes", None) or {})}
        return Workload(
            self, id, namespace=self.namespace, image=image, volumes=volumes, depends_on=depends_on, **arguments
        )

    def _check_more(self, arguments: Arguments) -> None:
        check_name(arguments, "claim_name", self._claim_name, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
        check_bytes(arguments, "size", self._size)
        # It becomes a word of the Corefile.
        if not re.fullmatch(r"(/\w[-.\w]*)+", self.mount_path, re.ASCII) or re.fullmatch(_TAKEN, self.mount_path):
            arguments.add(f"mount_path is {shown(self.mount_path)}; give it a folder of its own, such as '/etc/zones'")
            self._zone_folder = "/etc/zones"
        if self._api_name is not None:
            check_name(arguments, "api_config_map", self._api_name, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
        elif self._api:
            arguments.add("api has no ConfigMap to go into; name one with api_config_map=")
        for key in arguments.texts("api", self._api):
            check_data_key(arguments, key)

    def _mounts(self) -> Mounts:
        mounts = super()._mounts()
        mounts.add("zone-configs", self.mount_path, {"persistentVolumeClaim": {"claimName": self.volume.name}})
        return mounts
