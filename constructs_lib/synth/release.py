"""Helm releases: of any chart, or of plain objects through the bundled one."""

from collections.abc import Mapping, Sequence
from typing import Any

from constructs import Construct

from constructs_lib.checks.arguments import check_number
from constructs_lib.checks.errors import Problems
from constructs_lib.checks.tokens import terraform_text
from constructs_lib.kube.chart import Chart, check_chart
from constructs_lib.kube.objects import checked_objects, object_identity
from constructs_lib.synth.adoption import Adoption
from constructs_lib.synth.cdk import TerraformResource
from constructs_lib.synth.component import Arguments, Component, Dependency
from constructs_lib.synth.site import MAX_RELEASE_HISTORY
from constructs_lib.synth.values import Values

DEFAULT_TIMEOUT_SECONDS = 300  # Helm's own


class ReleasedComponent(Component):
    """A component that reaches the cluster as a Helm release."""

    _release: TerraformResource
    _chart: Chart | None = None

    def _add_release(self, name: str, role: str, settings: Mapping[str, object]) -> None:
        self._claim(f"the Helm release {self.namespace}/{name}")
        common = {
            "name": name,
            "namespace": self.namespace,
            "max_history": MAX_RELEASE_HISTORY,
            "reset_values": True,  # Helm would otherwise keep the old values when the new ones are empty
            "set_wo_revision": 1,  # stops the provider from printing all the old values in every update's plan
        }
        self._release = self._add_resource("helm_release", role, {**common, **settings})

    def _add_rolling_release(
        self, timeout: int, chart: Chart | None = None, name: str | None = None, role: str = "release"
    ) -> None:
        """A release that is waited for, and rolled back if it fails. Without `chart`, of the bundled chart."""
        self._chart, wait = chart, self.cluster.wait
        safety = {"wait": wait, "wait_for_jobs": wait, "atomic": wait, "cleanup_on_fail": wait, "timeout": timeout}
        source = self._chart_settings(chart) if chart else self._site.objects_chart()
        self._add_release(name or self.name, role, {**source, **safety})

    def _chart_settings(self, chart: Chart) -> dict[str, object]:
        if chart.path is not None:
            return {"chart": self._site.asset(f"chart-{self.namespace}_{self.name}", chart.path)}
        return {"chart": chart.name, "repository": terraform_text(chart.url or ""), "version": chart.version}

    def _set_objects(self, objects: Sequence[Mapping[str, Any]], values: Values | None = None) -> None:
        for item in objects:
            self._claim(object_identity(item, self.namespace))
        (values or Values.for_objects(objects)).apply_to(self._release, self._site)

    def _adopt_release(
        self, objects: Sequence[Mapping[str, Any]], values: Values, *, foreign: bool = False
    ) -> Adoption:
        """`_set_objects` for a release that may exist. Call it at synth, when the rest of the app is known."""
        adoption = Adoption(self._site, self.namespace)
        if self._chart:
            adoption.of_chart(self._release, self.name, self._chart, values.text)
            self._set_objects((), values)
        else:
            marked = adoption.of_objects(self._release, self.name, objects, foreign=foreign)
            self._set_objects(marked, None if foreign else values)
        return adoption


class HelmRelease(ReleasedComponent):
    """A `chart` with `values`, or a list of Kubernetes `objects`.

    Text arrives exactly as written: `${x}` is not evaluated. Use CDKTF tokens for what Terraform should fill in.
    A release that is not ready within `timeout` seconds fails and is rolled back.
    With `adopt`, it takes over the release or the objects of its name, if synth finds that this loses nothing.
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
        depends_on: Sequence[Dependency] = (),
    ) -> None:
        with Arguments(scope, id, name=name, namespace=namespace, depends_on=depends_on, dots=True) as arguments:
            check_number(arguments, "timeout", timeout, 1)
            arguments.typed("adopt", adopt, bool)
            _check_content(arguments, chart, values, objects)
            if objects is not None:
                objects = checked_objects(arguments, objects, namespace, arguments.warnings)
            encoded = Values.for_chart(values or {}) if objects is None else Values.for_objects(objects)
        super().__init__(arguments)
        self._add_rolling_release(timeout, chart)
        if adopt and Adoption.is_possible():
            self._site.coordinator.at_synth(
                self, lambda: self._adopt_release(objects or (), encoded, foreign=True).finish()
            )
        else:
            self._set_objects(objects or (), encoded)


def _check_content(problems: Problems, chart: object, values: Mapping[str, Any] | None, objects: object) -> None:
    if (chart is None) == (objects is None) or (objects is not None and values is not None):
        problems.add("pass either chart= with optional values=, or objects=")
    elif chart is not None:
        check_chart(problems, chart)
    problems.keyed("values", values)
