"""Finds the pods that an object runs from its present template."""

from dataclasses import dataclass
from functools import cached_property

from gatehouse.health.events import Event, events_in
from gatehouse.review.documents import at, items, mapping
from gatehouse.verify.api import Api, Object

_KINDS = {("v1", "Pod"), ("batch/v1", "Job"), *(("apps/v1", k) for k in ("Deployment", "StatefulSet", "DaemonSet"))}
_REVISION = "deployment.kubernetes.io/revision"


def runs_pods(body: Object) -> bool:
    return (body["apiVersion"], body["kind"]) in _KINDS


def pod_spec(body: Object) -> Object:
    return mapping(body.get("spec") if body["kind"] == "Pod" else at(body, "spec", "template", "spec"))


@dataclass
class Workload:
    """A live Deployment, StatefulSet, DaemonSet, Job or Pod. Each part of the cluster is read once, when needed."""

    api: Api
    body: Object

    @property
    def kind(self) -> str:
        return str(self.body["kind"])

    @property
    def namespace(self) -> str:
        return str(self.body["metadata"]["namespace"])

    @property
    def subject(self) -> str:
        return f"{self.namespace}/{self.body['metadata']['name']}"

    @property
    def ends(self) -> bool:
        """True if its pods are meant to finish."""
        return pod_spec(self.body).get("restartPolicy") in ("Never", "OnFailure")

    @property
    def wanted(self) -> int:
        """How many pods should be ready."""
        if self.kind == "DaemonSet":
            return int(at(self.body, "status", "desiredNumberScheduled") or 0)
        return 0 if self.ends else int(self.body["spec"].get("replicas", 1))

    @cached_property
    def _matched(self) -> list[Object]:
        return [self.body] if self.kind == "Pod" else self._selected("v1", "Pod")

    @property
    def all_pods(self) -> list[Object]:
        """The pods of every template that its selector matches, except for those that were told to stop."""
        return [pod for pod in self._matched if "deletionTimestamp" not in pod["metadata"]]

    @property
    def has_stopping_pods(self) -> bool:
        """True while an old pod still holds room or a host port that a new one may be waiting for."""
        return len(self.all_pods) < len(self._matched)

    @cached_property
    def owner(self) -> Object:
        """What makes the current pods. It is empty until a Deployment's controller has seen the template."""
        if self.kind != "Deployment":
            return self.body
        if at(self.body, "status", "observedGeneration") != self.body["metadata"]["generation"]:
            return {}
        revision = at(self.body, "metadata", "annotations", _REVISION)
        own = (each for each in self._selected("apps/v1", "ReplicaSet") if _is_owned(each, self.body))
        return next((each for each in own if at(each, "metadata", "annotations", _REVISION) == revision), {})

    @cached_property
    def pods(self) -> list[Object]:
        if self.kind == "Pod":
            return self.all_pods
        own = [pod for pod in self.all_pods if _is_owned(pod, self.owner)]
        if not self.ends:  # an evicted pod stays listed after it is replaced
            own = [pod for pod in own if at(pod, "status", "phase") not in ("Failed", "Succeeded")] or own
        return [pod for pod in own if self._is_current(pod)]

    @cached_property
    def events(self) -> list[Event]:
        return events_in(self.api, self.namespace)

    def events_of(self, item: Object) -> list[Event]:
        return [event for event in self.events if event.uid == at(item, "metadata", "uid")]

    def _is_current(self, pod: Object) -> bool:
        labels = mapping(pod["metadata"].get("labels"))
        strategy = at(self.body, "spec", "updateStrategy")
        if at(strategy, "type") != "RollingUpdate" or at(strategy, "rollingUpdate", "partition"):
            return True  # its pods are not all meant to be replaced
        if self.kind == "StatefulSet":
            return bool(labels.get("controller-revision-hash") == at(self.body, "status", "updateRevision"))
        generation = at(self.body, "metadata", "annotations", "deprecated.daemonset.template.generation")
        return bool(labels.get("pod-template-generation") == generation)

    def _selected(self, api_version: str, kind: str) -> list[Object]:
        labels = mapping(at(self.body, "spec", "selector", "matchLabels"))
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        return self.api.every(api_version, kind, self.namespace, labels=selector)


def condition(item: Object, name: str) -> Object:
    return next((each for each in items(at(item, "status", "conditions")) if each.get("type") == name), {})


def is_ready(pod: Object) -> bool:
    return condition(pod, "Ready").get("status") == "True"


def _is_owned(item: Object, owner: Object) -> bool:
    return any(each["uid"] == at(owner, "metadata", "uid") for each in items(item["metadata"].get("ownerReferences")))
