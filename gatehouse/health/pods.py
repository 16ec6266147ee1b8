"""Says what is wrong with one pod."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from constructs_lib.contract import NAME_LABEL, TRAEFIK
from gatehouse.errors import CommandError
from gatehouse.health.cause import GRACE, Cause, Kind
from gatehouse.health.certificates import certificate_of_secret, trouble_of
from gatehouse.health.events import Event, failed_probe, missing, unpulled, unscheduled
from gatehouse.health.hiding import Hider, safe
from gatehouse.health.router import has_router, why_unready
from gatehouse.health.subnet_router import why_not_routing
from gatehouse.health.workloads import Workload, condition, is_ready
from gatehouse.review.documents import at, items
from gatehouse.verify.api import ForbiddenError, Object

LOG_LINES = 10
CRASHES = 3  # a container that has ended this often is not expected to stay up
STABLE = timedelta(minutes=10)  # the kubelet forgets the crashes of a container that has run for this long

_PULLS = ("ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable")
_NEVER_PULLS = ("InvalidImageName", "ErrImageNeverPull")
_NO_SUCH_IMAGE = re.compile(r"(?i)not found|manifest unknown|does not exist|no match for platform")
_WRONG_REQUEST = re.compile(r"\w+ probe failed: HTTP probe failed with statuscode: 4(?!08|25|29)")
_LACKED_SECRET = re.compile(r"(?:a pod needs|There is no default certificate:) the Secret (?:\S+/)?([-.\w]+)")
_ROOM_IS_COMING = ("TriggeredScaleUp", "Nominated")  # from the cluster autoscaler, and from Karpenter
_WAITS_FOR_A_VOLUME = "unbound immediate PersistentVolumeClaims"


class PodDiagnosis:
    def __init__(self, workload: Workload, pod: Object, deploy_began: datetime | None, *, hook: bool) -> None:
        """What went wrong before `deploy_began` gets its grace again, because that deploy may be the cure."""
        self._workload, self._pod, self._began, self._hook = workload, pod, deploy_began, hook
        self._status = pod.get("status", {})
        self._created = datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
        self._hider = Hider(workload.api, workload.namespace, pod["spec"])

    def causes(self) -> list[Cause]:
        if self._status.get("phase") == "Succeeded":
            return []
        if (scheduled := condition(self._pod, "PodScheduled")).get("reason") == "Unschedulable":
            return [self._unschedulable(scheduled)]
        containers = [*items(self._status.get("initContainerStatuses")), *items(self._status.get("containerStatuses"))]
        found = [cause for container in containers for cause in self._of_container(container)]
        if found or is_ready(self._pod):
            return found
        return [self._of_pod()]

    def _cause(self, kind: Kind, text: str, since: datetime, *, final: bool, log: tuple[str, ...] = ()) -> Cause:
        """`final` says that it will not heal, unless it does so within the grace."""
        waited = self._workload.api.now - max(since, self._began or since)
        return Cause(kind, self._workload.subject, safe(text), since, not final or waited < GRACE, log)

    def _awaited(self, complaint: str) -> Cause | None:
        """If the Secret that a pod lacks is one that cert-manager is asked to write, says why it has not."""
        api, named = self._workload.api, _LACKED_SECRET.search(complaint)
        try:
            certificate = certificate_of_secret(api, self._workload.namespace, named[1]) if named else {}
        except ForbiddenError:
            return None
        if not named or not certificate or not (trouble := trouble_of(api, certificate)):
            return None
        first, *more = trouble.lines
        text = f"a pod waits for the certificate {named[1]}: {first}"
        return self._cause(Kind.CERTIFICATE, text, self._created, final=trouble.failed, log=tuple(more))

    def _events(self, *reasons: str) -> list[Event]:
        return [event for event in self._workload.events_of(self._pod) if event.reason in reasons]

    def _unschedulable(self, scheduled: Object) -> Cause:
        message = scheduled.get("message", "")
        helped = (
            self._status.get("nominatedNodeName") or _WAITS_FOR_A_VOLUME in message or self._events(*_ROOM_IS_COMING)
        )
        final = not helped and not self._workload.has_stopping_pods
        return self._cause(*unscheduled(message), self._created, final=final)

    def _of_container(self, container: Object) -> Iterator[Cause]:
        waiting = at(container, "state", "waiting") or {}
        reason, message = waiting.get("reason"), waiting.get("message", "")
        if reason in (*_PULLS, *_NEVER_PULLS):
            failures = [event for event in self._events("Failed") if f'image "{container["image"]}"' in event.message]
            since, message = (failures[0].first, failures[-1].message) if failures else (self._created, message)
            text = safe(unpulled(container["image"], message))
            if reason in _NEVER_PULLS or _NO_SUCH_IMAGE.search(message):
                yield Cause(Kind.IMAGE, self._workload.subject, text, since, may_heal=False)
            else:  # a registry that only asks to slow down will serve the image in the end
                yield self._cause(Kind.IMAGE, text, since, final=not re.search("QPS|429|toomanyrequests", message))
        elif reason in ("CreateContainerConfigError", "CreateContainerError"):
            since = min((event.first for event in self._events("Failed")), default=self._created)
            if needed := missing(message):
                yield self._awaited(needed) or self._cause(Kind.MISSING, needed, since, final=True)
            else:
                text = f"the container {container['name']} cannot be made: {self._hider.line(message)}"
                yield self._cause(Kind.REFUSED, text, since, final=True)
        elif ended := self._crash(container):
            yield self._crashed(container, ended)

    def _crash(self, container: Object) -> Object | None:
        """Returns how the container last ended, unless it was meant to end or has recovered."""
        ended: Object | None = at(container, "state", "terminated") or at(container, "lastState", "terminated")
        once = self._workload.ends or container in items(self._status.get("initContainerStatuses"))
        if not ended or (once and ended["exitCode"] == 0):
            return None
        if not (running := at(container, "state", "running")):
            return ended
        # Between two crashes it runs, and without a probe it is even ready. It must outlive its last run to count.
        probed = any("readinessProbe" in c for c in self._pod["spec"]["containers"] if c["name"] == container["name"])
        if ended.get("reason") == "Unknown" or (probed and container["ready"] and container["restartCount"] < CRASHES):
            return None  # its node restarted, or it has come up after all
        lasted = _time(ended, "finishedAt", self._created) - _time(ended, "startedAt", self._created)
        up = self._workload.api.now - _time(running, "startedAt", self._created)
        return ended if lasted < STABLE and up < lasted * 1.5 + timedelta(seconds=3) else None

    def _crashed(self, container: Object, ended: Object) -> Cause:
        name, running = container["name"], "running" in container["state"]
        times = container["restartCount"] + (not running)
        text = f"the {'hook ' * self._hook}container {name} exited with code {ended['exitCode']}"
        text += f" ({times} times)" * (times > 1)
        if ended.get("reason") == "OOMKilled":
            text += ", because it ran out of memory"
        elif ended.get("reason") in ("StartError", "ContainerCannotRun"):
            text += f", because it could not start: {self._hider.line(ended.get('message', ''))}"
        elif any("probe" in event.message for event in self._events("Killing")) and (
            killing := [event for event in self._events("Unhealthy") if not event.message.startswith("Readiness")]
        ):
            text += f", after {failed_probe(killing[-1].message, self._hider)}"
        kind, log = Kind.HOOK if self._hook else Kind.CRASH, self._log(container)
        if self._pod["spec"].get("restartPolicy") == "Never":  # though a Job may make another pod
            over = self._workload.kind == "Pod" or condition(self._workload.body, "Failed").get("status") == "True"
            return Cause(kind, self._workload.subject, safe(text), self._created, not over, log)
        again = self._began is None or _time(ended, "finishedAt", self._created) >= self._began
        return self._cause(kind, text, self._created, final=times >= CRASHES and again and not running, log=log)

    def _log(self, container: Object) -> tuple[str, ...]:
        where = self._workload.namespace, self._pod["metadata"]["name"], container["name"], LOG_LINES
        earlier = "terminated" not in container["state"]
        for previous in (earlier, not earlier):  # the container may have started or ended since its status was read
            try:
                text = self._workload.api.log(*where, previous=previous)
            except CommandError:
                continue
            if not text.startswith("unable to retrieve container logs"):
                return self._hider.lines(text)
        return ()

    def _of_pod(self) -> Cause:
        if self._status.get("phase") == "Failed":
            text = f"a pod was stopped: {self._status.get('message') or self._status.get('reason')}"
            return self._cause(Kind.HOOK if self._hook else Kind.REFUSED, text, self._created, final=True)
        if has_router(self._pod) and (reason := why_unready(self._workload.api, self._pod)):
            text = "its router keeps the pod from taking traffic"
            return self._awaited(reason) or self._cause(
                Kind.ROUTER, text, self._created, final=True, log=self._hider.lines(reason)
            )
        if reason := why_not_routing(self._workload.api, self._pod):
            since = _time(condition(self._pod, "Ready"), "lastTransitionTime", self._created)
            return self._cause(Kind.PROBE, f"a router is not ready: {self._hider.line(reason)}", since, final=False)
        if self._status.get("phase") == "Running" and (probes := self._events("Unhealthy")):
            last = probes[-1]
            text = failed_probe(last.message, self._hider)
            # A closed port or a 503 is how a slow start looks. So is a 404 from a Traefik that is loading its routes.
            loading = at(self._pod, "metadata", "labels", NAME_LABEL) == TRAEFIK
            final = bool(_WRONG_REQUEST.match(last.message)) and not loading
            return self._cause(Kind.PROBE, text, last.first, final=final)
        stuck = self._events("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
        if stuck and condition(self._pod, "PodReadyToStartContainers").get("status") != "True":
            if needed := missing(stuck[-1].message):
                return self._awaited(needed) or self._cause(Kind.MISSING, needed, stuck[-1].first, final=True)
            return self._cause(
                Kind.STARTING, f"a pod cannot start yet: {stuck[-1].message}", stuck[-1].first, final=False
            )
        return self._cause(Kind.STARTING, "a pod is not ready yet", self._created, final=False)


def _time(state: Object, field: str, default: datetime) -> datetime:
    """A container that never started has no time, or the start of 1970."""
    return max(datetime.fromisoformat(state[field]), default) if state.get(field) else default
