"""Any Helm chart, or any list of Kubernetes objects."""

from collections.abc import Mapping, Sequence
from typing import Any

from constructs import Construct

from constructs_lib.checks.errors import Problems, shown
from constructs_lib.kube.chart import Chart, check_chart
from constructs_lib.kube.objects import checked_objects
from constructs_lib.kube.refs import ServicePort
from constructs_lib.resources.release_services import ChartServices, ListedServices
from constructs_lib.synth.adoption import Adoption
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.component import Component
from constructs_lib.synth.raw_certificates import record_certificates
from constructs_lib.synth.raw_ingresses import record_ingresses
from constructs_lib.synth.release import DEFAULT_TIMEOUT_SECONDS, Release
from constructs_lib.synth.service_ref import ServiceRef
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
            if objects is None:
                values = arguments.keyed("values", values)
                encoded = Values.for_chart(values)
            else:
                encoded = Values.for_objects(checked_objects(arguments, objects, namespace, arguments.warnings))
        self._start(arguments)
        self.__services: ChartServices | ListedServices
        if chart is None:
            self.__services = ListedServices(namespace, encoded.objects)
            record_ingresses(self, self._site, namespace, "objects", encoded.objects)
            record_certificates(self, self._site, encoded.objects)
        else:
            self.__services = ChartServices(self.name, namespace, chart, values or {})
            record_ingresses(self, self._site, namespace, "values", values)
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

    def service(
        self, name: str | None = None, *, port: int | ServicePort | Sequence[int | ServicePort] | None = None
    ) -> ServiceRef:
        """Refers to a Service of this release, for `publish` and `expose`. A route to it waits for the release.

        Synth does not render a chart, so it is `gatehouse verify` that reports a name or port which the chart lacks.

        Args:
            name: The Service's name. Default: for a chart, the full name that most charts use. That is
                `fullnameOverride`, or else the release's name, followed by the chart's unless it contains that already.
                For `objects`, their only Service.
            port: The Service's port, or a list of its ports. A bare number is a TCP port. Default: for a chart's
                default Service, `service.port` in its values. For `objects`, the ports that the Service has there.
        """
        with Problems(f"{self.node.path}: service()").check_types(HelmRelease.service, locals()) as problems:
            ports = None if port is None else port if isinstance(port, list | tuple) else [port]
            if isinstance(port, str):
                problems.add(f"port is {shown(port)}; pass a whole number, or a ServicePort with its number and name")
            if not problems.found:
                name, namespace, chosen = self.__services.find(name, ports)  # type: ignore[arg-type]
                found = ServiceRef(name, namespace, chosen, resource=self.resource)
        return found
