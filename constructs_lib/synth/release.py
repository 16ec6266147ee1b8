"""The Helm release through which a component reaches the cluster."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from constructs_lib.checks.tokens import terraform_text
from constructs_lib.kube.admission import object_warnings
from constructs_lib.kube.chart import Chart
from constructs_lib.kube.objects import ObjectId
from constructs_lib.synth.adoption import Adoption
from constructs_lib.synth.claims import OBJECT, RELEASE
from constructs_lib.synth.component import Component
from constructs_lib.synth.site import MAX_RELEASE_HISTORY
from constructs_lib.synth.values import Values

DEFAULT_TIMEOUT_SECONDS = 300  # Helm's own


def release_settings(namespace: str, name: str) -> dict[str, object]:
    """Returns the settings that all of our releases have."""
    return {
        "name": name,
        "namespace": namespace,
        "max_history": MAX_RELEASE_HISTORY,
        "reset_values": True,  # Helm would otherwise keep the old values when the new ones are empty
        "set_wo_revision": 1,  # stops the provider from printing all the old values in every update's plan
    }


class Release:
    """A `helm_release` that belongs to `owner`. Without `chart` it uses the bundled chart, which takes any objects."""

    def __init__(
        self, owner: Component, name: str, role: str, settings: Mapping[str, object], chart: Chart | None = None
    ) -> None:
        self.owner, self._name, self._chart = owner, name, chart
        owner._claim(RELEASE(owner.namespace, name))
        common = release_settings(owner.namespace, name)
        self.resource = owner._add_resource("helm_release", role, {**common, **self._source(), **settings})

    @classmethod
    def rolling(
        cls, owner: Component, timeout: int, chart: Chart | None = None, name: str | None = None, role: str = "release"
    ) -> Self:
        """A release that a deploy waits for, and that is rolled back if it fails."""
        wait = owner.cluster.wait
        safety = {"wait": wait, "wait_for_jobs": wait, "atomic": wait, "cleanup_on_fail": wait, "timeout": timeout}
        return cls(owner, name or owner.name, role, safety, chart)

    def _source(self) -> dict[str, object]:
        owner, chart = self.owner, self._chart
        if chart is None:
            return owner._site.objects_chart()
        if chart.path is not None:
            return {"chart": owner._site.asset(f"chart-{owner.namespace}_{owner.name}", chart.path)}
        return {"chart": chart.name, "repository": terraform_text(chart.url or ""), "version": chart.version}

    def set_objects(self, objects: Sequence[Mapping[str, Any]]) -> None:
        self.set_values(Values.for_objects(objects))

    def set_values(self, values: Values) -> None:
        for item in values.objects:
            self.owner._claim(OBJECT(*ObjectId.of(item, self.owner.namespace)))
            for warning in object_warnings(item, self.owner.namespace, openshift=self.owner.cluster.openshift):
                self.owner._warn(warning)
        values.apply_to(self.resource, self.owner._site)

    def adopt(self, values: Values, *, foreign: bool = False) -> Adoption:
        """Sets the values of a release that may exist already. Call it at synth, when the rest of the app is known.

        With `foreign`, it may also take over objects that are not part of that release.
        """
        adoption = Adoption(self.owner._site, self.owner.namespace)
        if self._chart:
            adoption.of_chart(self.resource, self._name, self._chart, values.text)
        else:
            marked = adoption.of_objects(self.resource, self._name, values.objects, foreign=foreign)
            values = Values.for_objects(marked) if foreign else values
        self.set_values(values)
        return adoption
