"""Takes over what Helm or kubectl made. It reads the cluster at synth, so that a refusal comes before any change."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.checks.tokens import is_token
from constructs_lib.checks.yaml_file import parse_documents
from constructs_lib.contract import KEEP, OFFLINE
from constructs_lib.kube.adoption_rules import added_protocols, losses, removable
from constructs_lib.kube.chart import Chart
from constructs_lib.kube.cluster_reader import ClusterReader, Object
from constructs_lib.kube.merging import merged
from constructs_lib.kube.objects import ObjectId
from constructs_lib.synth.cdk import TerraformResource
from constructs_lib.synth.claims import OBJECT, RELEASE, Claim
from constructs_lib.synth.component import Component
from constructs_lib.synth.provider_resources import resource_settings
from constructs_lib.synth.site import Site

_MATCH_IT = "make the code match it, or first change the object by hand"


class Adoption:
    """Takes over the live objects of one component. Offer it each part, then call `finish` to raise what is unsafe."""

    def __init__(self, site: Site, namespace: str) -> None:
        if (kubeconfig := site.connection.file()) is None:
            raise ConfigError(
                "adopt=True reads the cluster at synth; for that deploy, give the Cluster a path and a context as text"
            )
        self._site, self._namespace = site, namespace
        site.ownership.adopts = True
        self._cluster = ClusterReader(kubeconfig, site.cluster.context)
        self.problems = Problems()
        self.found: dict[ObjectId, Object] = {}
        """The live objects that it takes over."""
        self.behind: dict[ObjectId, Object] = {}
        """The ConfigMaps of the pods behind an adopted Service."""

    @staticmethod
    def is_possible(site: Site) -> bool:
        """False when synth must not read a cluster. Call it at synth."""
        return site.coordinator.for_deploy and OFFLINE not in os.environ

    def of_chart(self, release: TerraformResource, name: str, chart: Chart, values: str) -> None:
        if (released := self._import(release, name)) is None:
            raise ConfigError(
                f"there is no Helm release {self._namespace}/{name} to adopt; correct name= and namespace=, "
                "as `helm list -A` has them, or remove adopt=True"
            )
        flags = ["--namespace", self._namespace, "--dry-run=server", "--reset-values", "--values=-", "--output=json"]
        upgrade = json.loads(self._cluster.helm("upgrade", *flags, name, *_chart_arguments(chart), given=values))
        self._compare(release, name, released, self._manifest(upgrade))

    def of_objects(
        self, release: TerraformResource, name: str, objects: Sequence[Mapping[str, Any]], *, foreign: bool
    ) -> list[Mapping[str, Any]]:
        """Takes over a release of plain objects. Objects outside that release are refused unless `foreign` is set.

        It returns the objects, with the foreign ones marked to be kept, because Helm uninstalls a first install that
        fails.
        """
        released = self._import(release, name) or {}
        release.add_override("take_ownership", True)
        self._compare(release, name, released, self._by_identity(objects))
        strangers = {key for key in self.found if key not in released or _is_kept(released[key])}
        for key in sorted(strangers - released.keys()):
            if not foreign:
                self.problems.add(f"{key} exists, and the pods that run now may read it; pass another name=")
        marked = {"metadata": {"annotations": KEEP}}
        return [merged(each, marked) if ObjectId.of(each, self._namespace) in strangers else each for each in objects]

    def of_service(self, resource: TerraformResource, service: Object) -> None:
        """Takes over a Service that the Kubernetes provider will manage."""
        for key, live in self._live([service]).items():
            self.found[key] = live
            resource.import_from(f"{self._namespace}/{live['metadata']['name']}")
            self._check_owner(key, live)
            self.problems.add(*(f"{key}: {loss}; {_MATCH_IT}" for loss in losses(live, service, removable(live))))
            # The provider would hand its node ports out by position.
            numbers = {port.get("name"): port.get("nodePort") for port in live["spec"].get("ports", ())}
            ports = resource_settings(resource, ["kubernetes_service"], "")["spec"]["port"]
            resource.add_override("spec.port", [{"node_port": numbers.get(each["name"]), **each} for each in ports])
            self.behind = self._config_maps_behind(live)

    def _config_maps_behind(self, service: Object) -> dict[ObjectId, Object]:
        labels = ",".join(f"{key}={value}" for key, value in service["spec"].get("selector", {}).items())
        pods = self._cluster.get("pods", "-n", self._namespace, "-l", labels, "-o", "json") if labels else "{}"
        volumes = (volume for pod in json.loads(pods).get("items", ()) for volume in pod["spec"].get("volumes", ()))
        names = sorted({volume["configMap"]["name"] for volume in volumes if "configMap" in volume})
        return self._live({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}} for name in names)

    def of_claim(self, claim: Object) -> None:
        """Checks a claim. A Volume's release takes over any claim of its name, so nothing needs importing."""
        for key, live in self._live([claim]).items():
            self.found[key] = live
            self._check_owner(key, live)
            self.problems.add(*(f"{key}: {loss}; {_MATCH_IT}" for loss in losses(live, claim, None)))

    def finish(self) -> None:
        with self.problems:
            if not self.found and not self.problems.found:
                self.problems.add(
                    f"the namespace {self._namespace} has nothing with this name to adopt; "
                    "correct the name, or remove adopt=True"
                )

    def _import(self, release: TerraformResource, name: str) -> dict[ObjectId, Object] | None:
        if (status := self._cluster.release(self._namespace, name)) is None:
            return None
        if (state := status["info"]["status"]) not in ("deployed", "failed"):
            raise ConfigError(f"the Helm release {name} is {state}; finish that, or `helm rollback`, then adopt it")
        release.import_from(f"{self._namespace}/{name}")
        return self._manifest(status)

    def _compare(
        self, release: TerraformResource, name: str, released: Mapping[ObjectId, Object], new: Mapping[ObjectId, Object]
    ) -> None:
        for key, live in self._live([*released.values(), *(new[key] for key in new.keys() - released.keys())]).items():
            if key in new:
                self.found[key] = live
                if key not in released:
                    self._check_owner(key, live)
                if live["kind"] == "PersistentVolumeClaim" and (volume := self._declarer(OBJECT(*key))):
                    self.problems.add(
                        f"its chart still makes {key}, and would delete it under {volume.node.path}; "
                        "set the chart's value for an existing claim"
                    )
                found = [*losses(live, new[key], released.get(key))]
                found += added_protocols(live, new[key]) if live["kind"] == "Service" else ()
                self.problems.add(*(f"{key}: {loss}; {_MATCH_IT}" for loss in found))
            elif (volume := self._declarer(OBJECT(*key))) and live["kind"] == "PersistentVolumeClaim":
                self._site.coordinator.order(release, after=volume.resource)  # which marks the claim to be kept
            elif not _is_kept(live):
                self.problems.add(
                    f"Helm would delete {key}, which the release {name} has now; pass the chart= and values= that "
                    f"make it, or keep it with `kubectl annotate {next(iter(KEEP))}=keep`. "
                    "If the release is adopted already, remove adopt=True"
                )

    def _check_owner(self, key: ObjectId, live: Object) -> None:
        """Refuses an object that is in another release's manifest, because uninstalling that would delete it."""
        annotations = live["metadata"].get("annotations", {})
        namespace, name = (annotations.get(f"meta.helm.sh/release-{part}") for part in ("namespace", "name"))
        status = self._cluster.release(namespace, name) if namespace and name else None
        held = self._manifest(status).get(key) if status else None
        leaves = live["kind"] == "PersistentVolumeClaim" and self._declarer(RELEASE(namespace, name))
        if held and not _is_kept(held) and not leaves:
            self.problems.add(
                f"{key} belongs to the Helm release {namespace}/{name}, which would delete it when it is uninstalled; "
                f"adopt that release with its chart, or upgrade it to mark the object {next(iter(KEEP))}: keep"
            )

    def _declarer(self, claim: Claim) -> Component | None:
        owner = self._site.coordinator.owner(self._site.cluster.identity, claim)
        return owner if isinstance(owner, Component) else None

    def _live(self, wanted: Iterable[Mapping[str, Any]]) -> dict[ObjectId, Object]:
        return self._by_identity(self._cluster.objects(self._namespace, wanted))

    def _manifest(self, status: Object) -> dict[ObjectId, Object]:
        documents = parse_documents(status.get("manifest", "").encode(), f"the release {status['name']}")
        return self._by_identity(documents, status["namespace"])

    def _by_identity(
        self, objects: Iterable[Mapping[str, Any]], namespace: str | None = None
    ) -> dict[ObjectId, Object]:
        lasting = (item for item in objects if "helm.sh/hook" not in (item["metadata"].get("annotations") or {}))
        return {ObjectId.of(item, namespace or self._namespace): dict(item) for item in lasting}


def _is_kept(item: Object) -> bool:
    return KEEP.items() <= (item["metadata"].get("annotations") or {}).items()


def _chart_arguments(chart: Chart) -> list[str]:
    if chart.path is not None:
        return [str(chart.path)]
    if is_token(f"{chart.url} {chart.name} {chart.version}"):
        raise ConfigError("adopt=True renders the chart at synth; write its address and version as text")
    source = (
        [f"{chart.url}/{chart.name}"] if str(chart.url).startswith("oci://") else [chart.name, f"--repo={chart.url}"]
    )
    return [*source, f"--version={chart.version}"]
