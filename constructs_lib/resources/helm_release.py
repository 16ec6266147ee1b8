"""Any Helm chart, or any list of Kubernetes objects."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from constructs import Construct

from constructs_lib.kube.chart import Chart, check_chart
from constructs_lib.kube.objects import ObjectId, checked_objects
from constructs_lib.synth.adoption import Adoption
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.component import Component
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS, Release
from constructs_lib.synth.site import Site
from constructs_lib.synth.values import Values


class HelmRelease(Component):
    """A Helm chart with its values, or a list of Kubernetes objects.

    Text arrives exactly as written, so `${x}` is not evaluated. Use CDKTF tokens for what Terraform should fill in.

    Args:
        scope: The stack or construct that it belongs to.
        id: Its id in `scope`.
        namespace: Its Kubernetes namespace.
        name: The release's name. Default: `id`.
        chart: The chart to install. Default: none, and `objects` is then required.
        values: The chart's values. Default: the chart's own.
        objects: Kubernetes objects as dicts, to release instead of a chart. Default: none.
        adopt: Takes over the existing release or objects of this name, if synth finds that nothing would be lost.
            Default: False.
        timeout: Seconds to wait until it is ready. After that the deploy fails and is rolled back. Default: 300.
        depends_on: Constructs or Terraform resources to apply first. Default: none.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        namespace: str,
        name: str | None = None,
        chart: Chart | None = None,
        values: Mapping[str, Any] | None = None,
        objects: Sequence[Mapping[str, Any]] | None = None,
        adopt: bool = False,
        timeout: int = DEFAULT_TIMEOUT_SECONDS,
        depends_on: Sequence[Construct] = (),
    ) -> None:
        with Arguments(HelmRelease, locals(), dots=True) as arguments:
            if (chart is None) == (objects is None) or (objects is not None and values is not None):
                arguments.add("pass either chart= with optional values=, or objects=")
            elif chart is not None:
                check_chart(arguments, chart)
            self._objects: list[Mapping[str, Any]] | None = None
            if objects is None:
                encoded = Values.for_chart(arguments.keyed("values", values))
            else:
                self._objects = checked_objects(arguments, objects, namespace, arguments.warnings)
                encoded = Values.for_objects(self._objects)
        self._start(arguments)
        raw_ingresses(self._site).extend(
            RawIngress(self, ObjectId.of(item, namespace).namespace, item)
            for item in self._objects or ()
            if item["kind"] == "Ingress" and item["apiVersion"].startswith("networking.k8s.io/")
        )
        release = Release.rolling(self, timeout, chart)

        def take_over() -> None:
            if Adoption.is_possible(self._site):
                release.adopt(encoded, foreign=True).finish()
            else:
                release.set_values(encoded)

        if adopt:
            self._at_synth(take_over)
        else:
            release.set_values(encoded)


class RawIngress(NamedTuple):
    """An Ingress in the `objects=` of a HelmRelease."""

    release: HelmRelease
    namespace: str
    """The Ingress's own namespace, or else that of its release."""
    body: Mapping[str, Any]


def raw_ingresses(site: Site) -> list[RawIngress]:
    """Returns those that any stack of the app releases in the cluster of `site`. The list is complete at synth."""
    return site.coordinator.shared((site.cluster.identity, RawIngress), list)
