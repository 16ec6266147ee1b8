"""Runs the checks of one declared resource: that it is there, that it is as declared, and that its pods are well."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from constructs_lib.kube.certificates import certificates_in
from gatehouse.health.cause import Kind
from gatehouse.health.current import Health, health_of, health_of_objects
from gatehouse.health.load_balancers import waiting_for_address
from gatehouse.health.past import last_failure
from gatehouse.review.documents import at, mapping
from gatehouse.review.objects import item_of
from gatehouse.review.readers.load_balancers import is_balanced
from gatehouse.verify.api import ForbiddenError
from gatehouse.verify.backups import schedules_in
from gatehouse.verify.contents import known_objects, undeployed, undeployed_objects
from gatehouse.verify.declared import DeclaredResource
from gatehouse.verify.drift import Drift, drift_of
from gatehouse.verify.expiry import expiring
from gatehouse.verify.headscale_server import not_in_force
from gatehouse.verify.live import LiveCluster, Object
from gatehouse.verify.problem import Problem, ProblemKind, deploy_it, differs, missing
from gatehouse.verify.releases import Revision
from gatehouse.verify.resources import resource_problems
from gatehouse.verify.secrets import secret_problems, values_of
from gatehouse.verify.tailnet import users_in

PATIENCE = timedelta(minutes=5)  # how long one pod may take to start, while others serve


@dataclass
class ResourceResult:
    resource: DeclaredResource
    problems: list[Problem] = field(default_factory=list)
    drift: Drift | None = None
    objects: set[tuple[str, str, str]] | None = field(default_factory=set)
    """The kind, namespace and name of each object of a release. None if they cannot be known."""
    unchecked: dict[str, str] = field(default_factory=dict)
    """For each thing that the role may not read, the API server's refusal."""


def check_resource(resource: DeclaredResource, live: LiveCluster, expiry_days: int) -> ResourceResult:
    result = ResourceResult(resource)
    try:
        if resource.kind == "release":
            _check_release(result, live, expiry_days)
        elif resource.kind == "Secret":
            result.problems += secret_problems(resource, live)
            result.problems += _expiring_certificates(resource, live, expiry_days)
        else:
            result.problems += resource_problems(resource, live)
            if resource.kind == "Service":
                service = live.find("service", resource.namespace, resource.name)
                result.problems += _without_address(resource, live, [service])
    except ForbiddenError as error:
        result.unchecked[f"The {resource.kind} {resource.subject}"] = str(error)
    return result


def _check_release(result: ResourceResult, live: LiveCluster, expiry_days: int) -> None:
    release, namespace = result.resource, result.resource.namespace
    try:
        revisions = live.revisions(namespace, release.name)
    except ForbiddenError as error:
        result.unchecked["Drift"] = str(error)
        objects = known_objects(release)
        result.objects = _keys(objects, namespace) if release.bundled else None
        if not release.bundled:
            result.unchecked[f"The release {release.subject}"] = str(error)
        elif lines := undeployed_objects(release, live):
            result.problems.append(differs(release, lines))
        health = health_of_objects(live, namespace, objects)
    else:
        objects = revisions[-1].objects if revisions else []
        result.objects = _keys(objects, namespace)
        result.problems += _deploy_problems(release, live, revisions)
        result.drift = drift_of(live, namespace, release.name, revisions)
        health = health_of(live, namespace, revisions)
    result.problems += _unhealthy(release, live, health)
    balancers = (body for body in objects if body["kind"] == "Service" and is_balanced(body))
    result.problems += _without_address(release, live, (live.object(namespace, body) for body in balancers))
    result.problems += _without_pods(release, live, objects)
    result.problems += _lost_claims(release, live, objects)
    try:
        result.problems += not_in_force(release, live, objects)
    except ForbiddenError as error:
        result.unchecked[f"The policy and records of {release.subject}"] = str(error)
    result.problems += _user_problems(release, live, objects, expiry_days)
    result.problems += _backup_problems(release, live, objects)


def _keys(objects: Sequence[Object], namespace: str) -> set[tuple[str, str, str]]:
    return {item_of(body, namespace, "").key for body in objects}


def _deploy_problems(release: DeclaredResource, live: LiveCluster, revisions: Sequence[Revision]) -> Iterator[Problem]:
    if not revisions:
        yield missing(release, "is not installed")
    elif revisions[-1].status == "failed" and (failure := last_failure(live, release.namespace, revisions)):
        title = f"The last deploy of {release.subject} failed, and was not rolled back"
        details = [failure.text, *(line for cause in failure.causes for line in cause.lines)]
        yield Problem(ProblemKind.FAILED_DEPLOY, release.stack.id, release.subject, title, details, deploy_it(release))
    elif revisions[-1].status == "deployed" and (lines := undeployed(release, revisions[-1])):
        if last_failure(live, release.namespace, revisions):
            yield differs(
                release, lines, f"Its last deploy failed, and `gatehouse status` says why. {deploy_it(release)}"
            )
        else:
            yield differs(release, lines)


def _unhealthy(release: DeclaredResource, live: LiveCluster, health: Health) -> Iterator[Problem]:
    """A pod that is starting beside ready ones is only a warning, as a node may be draining or an autoscaler busy."""
    if health.causes:
        starting = all(
            cause.may_heal
            and cause.kind is not Kind.CRASH
            and cause.subject not in health.down
            and live.api.now - cause.since < PATIENCE
            for cause in health.causes
        )
        title = f"The pods of {release.subject} are {'not all ready yet' if starting else 'not healthy'}"
        details = [line for cause in health.causes for line in cause.lines]
        yield Problem(ProblemKind.UNHEALTHY, release.stack.id, release.subject, title, details, warning=starting)


def _without_address(resource: DeclaredResource, live: LiveCluster, services: Iterable[Object]) -> Iterator[Problem]:
    for cause in filter(None, (waiting_for_address(live.api, service) for service in services)):
        title = f"The Service {cause.subject} cannot be reached from outside"
        yield Problem(ProblemKind.NO_ADDRESS, resource.stack.id, cause.subject, title, [cause.text])


def _without_pods(release: DeclaredResource, live: LiveCluster, objects: Sequence[Object]) -> Iterator[Problem]:
    """It is a warning, as the pods may be scaled to zero on purpose."""
    for body in (each for each in objects if each["kind"] == "Service"):
        _, namespace, name = item_of(body, release.namespace, "").key
        labels = ",".join(f"{key}={value}" for key, value in mapping(at(body, "spec", "selector")).items())
        is_outward = labels and at(body, "spec", "type") in ("NodePort", "LoadBalancer")
        if is_outward and not live.api.every("v1", "Pod", namespace, labels=labels, whole=False):
            subject, details = f"{namespace}/{name}", [f"No pod has the labels {labels}"]
            title, advice = f"The Service {subject} answers nobody", "Correct its selector, and deploy."
            yield Problem(ProblemKind.UNHEALTHY, release.stack.id, subject, title, details, advice, warning=True)


def _lost_claims(release: DeclaredResource, live: LiveCluster, objects: Sequence[Object]) -> Iterator[Problem]:
    """A claim that was deleted stays for as long as a pod uses it, so it does not show as drift."""
    for claim in (live.object(release.namespace, body) for body in objects if body["kind"] == "PersistentVolumeClaim"):
        subject = f"{at(claim, 'metadata', 'namespace')}/{at(claim, 'metadata', 'name')}"
        if at(claim, "metadata", "deletionTimestamp"):
            title = f"The claim {subject} is being deleted, and goes when its last pod stops"
            advice = "To keep its data, set persistentVolumeReclaimPolicy to Retain on its PersistentVolume now."
            yield Problem(ProblemKind.MISSING, release.stack.id, subject, title, advice=advice)
        elif at(claim, "status", "phase") == "Lost":
            yield Problem(ProblemKind.MISSING, release.stack.id, subject, f"The claim {subject} has lost its volume")


def _user_problems(release: DeclaredResource, live: LiveCluster, objects: list[Object], days: int) -> Iterator[Problem]:
    for user in users_in(live, release.namespace, objects):
        if user.faults:
            state = "is not shut out" if user.shut_out else "is not ready"
            title, advice = f"The headscale user {user.subject} {state}", "See the log of its controller."
            yield Problem(ProblemKind.HEADSCALE_USER, release.stack.id, user.subject, title, user.faults, advice)
        elif user.key_expires and not user.rotated:
            what, advice = f"The key of the headscale user {user.subject}", "Delete its Secret to get a new key."
            yield from expiring(release.stack.id, user.subject, what, user.key_expires, days, advice)


def _backup_problems(release: DeclaredResource, live: LiveCluster, objects: Sequence[Object]) -> Iterator[Problem]:
    """It is a warning, because the deploy that fixes the cause would otherwise fail until the next copy is due."""
    for schedule in (each for each in schedules_in(live, release.namespace, objects) if each.faults):
        title = f"The headscale server {schedule.subject} is not being backed up"
        advice = "Until that is fixed, take copies with `gatehouse backup`."
        yield Problem(ProblemKind.BACKUP, release.stack.id, schedule.subject, title, schedule.faults, advice, True)


def _expiring_certificates(secret: DeclaredResource, live: LiveCluster, days: int) -> Iterator[Problem]:
    for key, value in values_of(live.find("secret", secret.namespace, secret.name)).items():
        for first in certificates_in(value)[:1]:
            what = f"The certificate {key} in the Secret {secret.subject}"
            yield from expiring(secret.stack.id, secret.subject, what, first.expires, days, "Renew it, and deploy.")
