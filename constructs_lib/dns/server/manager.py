"""A CoreDns that also serves the zones that others write to a shared volume."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from constructs import Construct

from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_data_key, check_name, release_name
from constructs_lib.checks.errors import ConfigError, checks_types, shown
from constructs_lib.dns.server.coredns import CoreDns
from constructs_lib.kube.chart import Chart
from constructs_lib.kube.image import Image
from constructs_lib.kube.quantity import check_bytes
from constructs_lib.pods.workload import Workload
from constructs_lib.resources.helm_release import HelmRelease
from constructs_lib.resources.volume import Volume
from constructs_lib.synth.arguments import Arguments

_TAKEN = r"/(etc/coredns(-\w+)?|var/lib/coredns|coredns|dev|proc|sys)(/.*)?|/(etc|var(/lib|/run)?)"


@dataclass(frozen=True)
class _ZoneVolume:
    claim_name: str
    size: str
    mount_path: str
    api_config_map: str | None
    api: Mapping[str, str] | None

    def checked_folder(self, arguments: Arguments) -> str:
        check_name(arguments, "claim_name", self.claim_name, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
        check_bytes(arguments, "size", self.size)
        if self.api_config_map is not None:
            check_name(arguments, "api_config_map", self.api_config_map, limit=MAX_SUBDOMAIN_LENGTH, dots=True)
        elif self.api:
            arguments.add("api is set, but there is no ConfigMap for it; name one with api_config_map=")
        for key in arguments.texts("api", self.api):
            check_data_key(arguments, key)
        # The path becomes a word of the Corefile.
        if re.fullmatch(r"(/\w[-.\w]*)+", self.mount_path, re.ASCII) and not re.fullmatch(_TAKEN, self.mount_path):
            return self.mount_path
        arguments.add(f"mount_path is {shown(self.mount_path)}; give it a folder of its own, such as '/etc/zones'")
        return "/etc/zones"


class DnsZoneManager(CoreDns):
    """A CoreDns that also serves the zones that other pods write to a shared volume.

    It serves each `ORIGIN.zone` file on the volume, and the server blocks in `coredns.conf` at its top, a few seconds
    after they are written. The volume is a ReadWriteMany claim that keeps its data like any `Volume`.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        namespace: Its Kubernetes namespace.
        claim_name: The name of the claim.
        size: The claim's size. Default: "1Gi".
        mount_path: Where the server and its writers mount the claim. Default: "/etc/zones".
        storage_class: The claim's storage class. Default: the Cluster's `storage_class`, or else the cluster's default.
        adopt_volume: Takes over a claim that Helm or kubectl made. Default: False.
        api_config_map: The name of a ConfigMap that tells other apps where the volume is. None leaves it out. Default:
            "dns-zones".
        api: More entries for that ConfigMap. Default: none.
        server: Any other argument of `CoreDns`, so zones can also come from code.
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
        self.mount_path = str(mount_path).rstrip("/") or "/"
        self._shared = _ZoneVolume(claim_name, size, self.mount_path, api_config_map, api)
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
        self._site.coordinator.order(self._release.resource, after=self.volume.resource)
        if api_config_map is not None:
            server_name = f"{self.service.name}.{namespace}.svc.{self.cluster.domain}"
            data = {"claimName": claim_name, "mountPath": self.mount_path, "server": server_name, **(api or {})}
            config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": api_config_map}, "data": data}
            HelmRelease(self, "api", name=release_name("api", self.name), namespace=namespace, objects=[config_map])

    @checks_types
    def add_writer(
        self,
        id: str,
        *,
        image: str | Image | None = None,
        chart: Chart | None = None,
        depends_on: Sequence[Construct] = (),
        **arguments: Any,
    ) -> Workload | HelmRelease:
        """Adds an app that writes zone files to the volume.

        Args:
            id: Its id in this construct.
            image: Makes it a `Workload` that mounts the volume at `mount_path`. Default: none, and `chart` is then
                required.
            chart: Makes it a `HelmRelease` that waits for the volume. Name the claim in its `values`. Default: none.
            depends_on: Constructs or Terraform resources to apply first. Default: none.
            arguments: Any other argument of `Workload` or `HelmRelease`.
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
