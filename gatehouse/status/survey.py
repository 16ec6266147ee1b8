"""Reads the state of every component that the stacks declare."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from constructs_lib.contract import HELPER_LABEL
from constructs_lib.kube.certificates import certificates_in
from gatehouse.health import last_failure
from gatehouse.health.current import health_of, health_of_objects
from gatehouse.health.load_balancers import waiting_for_address
from gatehouse.health.workloads import pod_spec, runs_pods
from gatehouse.project import DeclaredStack
from gatehouse.review.documents import at, items
from gatehouse.review.edge.subnet_router import is_exit_node, is_subnet_router, routes_of
from gatehouse.status.certificates import add_cert_managers
from gatehouse.status.records import add_records
from gatehouse.status.row import Expiry, Row
from gatehouse.status.serving import add_acceptance, add_ports, add_routes, add_zones
from gatehouse.verify.api import ForbiddenError
from gatehouse.verify.backups import schedules_in
from gatehouse.verify.contents import known_objects
from gatehouse.verify.declared import DeclaredResource, declared_resources
from gatehouse.verify.live import LiveCluster, Object
from gatehouse.verify.projection import deletes_itself
from gatehouse.verify.resources import is_there
from gatehouse.verify.secrets import values_of
from gatehouse.verify.tailnet import users_in

THREADS = 8
_SITE = "gatehouse"  # the id of the construct that has what a stack's components share


def survey(stacks: Sequence[DeclaredStack]) -> list[Row]:
    """Raises CommandError if a cluster cannot be read at all."""
    components: dict[tuple[LiveCluster, str], list[DeclaredResource]] = defaultdict(list)
    for live in map(LiveCluster, stacks):
        live.api.ping()
        for resource in sorted(declared_resources(live.stack), key=lambda each: each.component):
            components[live, resource.component].append(resource)
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(lambda key: _row(key[0], components[key]), components))


def _row(live: LiveCluster, resources: Sequence[DeclaredResource]) -> Row:
    path = resources[0].component
    only_helpers = all(each.bundled and each.manifests and all(map(_is_helper, each.manifests)) for each in resources)
    row = Row(path, resources[0].namespace, plumbing=only_helpers or f"/{live.stack.id}/{_SITE}/" in f"/{path}/")
    for resource in resources:
        with _as_far_as_allowed(row):
            if resource.kind == "release":
                for body in resource.manifests:
                    with _as_far_as_allowed(row):
                        add_cert_managers(row, live, resource.namespace, body)
                _add_release(row, live, resource)
            elif not is_there(resource, live):
                row.absent.append(f"{resource.kind} {resource.subject}")
            elif resource.kind == "Service":
                _add_service(row, live, live.find("service", resource.namespace, resource.name))
            elif resource.kind == "Secret":
                for key, value in values_of(live.find("secret", resource.namespace, resource.name)).items():
                    row.expires += [Expiry(f"certificate {key}", each.expires) for each in certificates_in(value)[:1]]
    for listed in (row.versions, row.hosts, row.ports, row.volumes, row.expires, row.unread):
        listed[:] = dict.fromkeys(listed)  # type: ignore[arg-type]
    return row


@contextmanager
def _as_far_as_allowed(row: Row) -> Iterator[None]:
    try:
        yield
    except ForbiddenError as error:
        row.unread.append(str(error))


def _add_release(row: Row, live: LiveCluster, release: DeclaredResource) -> None:
    namespace = release.namespace
    try:
        revisions = live.revisions(namespace, release.name)
    except ForbiddenError as error:
        row.unread.append(str(error))
        objects = known_objects(release)
        health = health_of_objects(live, namespace, objects)
    else:
        objects, health = revisions[-1].objects if revisions else [], health_of(live, namespace, revisions)
        row.failures += filter(None, [last_failure(live, namespace, revisions, release.manifests)])
        if not revisions:
            row.absent.append(f"release {release.subject}")
        elif revisions[-1].pending or revisions[-1].status == "uninstalling":
            row.pending = revisions[-1].status
        if revisions and not release.bundled and (chart := at(revisions[-1].record, "chart", "metadata")):
            row.versions.append(f"chart {chart['name']} {chart['version']}")
    row.ready += health.ready
    row.wanted += health.wanted
    row.causes += health.causes
    row.versions += [image.partition("@")[0].rpartition("/")[2] for image in health.images]
    _add_objects(row, live, namespace, objects)


def _add_objects(row: Row, live: LiveCluster, namespace: str, objects: list[Object]) -> None:
    claims = []
    for body in objects:
        home, name = body["metadata"].get("namespace") or namespace, body["metadata"]["name"]
        if body["kind"] == "PersistentVolumeClaim":
            claims.append((home, name))
        elif body["kind"] == "Service" and not _is_helper(body) and (service := live.object(namespace, body)):
            _add_service(row, live, service)
        elif runs_pods(body):
            if is_subnet_router(body):
                row.hosts += [*(f"route {route}" for route in routes_of(body)), *["exit node"] * is_exit_node(body)]
            mounted = (at(each, "persistentVolumeClaim", "claimName") for each in items(pod_spec(body).get("volumes")))
            claims += [(home, claim) for claim in mounted if claim]
            templates, count = items(at(body, "spec", "volumeClaimTemplates")), at(body, "spec", "replicas")
            numbers = range(count if isinstance(count, int) else 1)
            claims += [(home, f"{at(each, 'metadata', 'name')}-{name}-{n}") for each in templates for n in numbers]
            if not live.object(namespace, body) and not deletes_itself(body) and not row.pending:
                row.absent.append(f"{body['kind']} {home}/{name}")
        elif not row.pending:
            add_acceptance(row, live, namespace, body)
    for home, name in dict.fromkeys(claims):
        _add_claim(row, name, live.api.get("v1", "PersistentVolumeClaim", home, name))
    for schedule in schedules_in(live, namespace, objects):
        row.faults += schedule.faults
        row.last_backup = schedule.last
    for user in users_in(live, namespace, objects):
        row.faults += [f"{user.subject}: {fault}" for fault in user.faults]
        row.expires += [Expiry("pre-auth key", user.key_expires)] if user.key_expires else []


def _add_claim(row: Row, name: str, claim: Object) -> None:
    if not claim:
        row.absent.append(f"claim {name}")
        return
    size = at(claim, "status", "capacity", "storage") or at(claim, "spec", "resources", "requests", "storage")
    phase = "being deleted" if "deletionTimestamp" in claim["metadata"] else str(at(claim, "status", "phase")).lower()
    row.volumes.append(f"{name} {size}" + f" ({phase})" * (phase != "bound"))
    if phase in ("being deleted", "lost"):
        row.faults.append(f"the claim {name} is {phase}")


def _add_service(row: Row, live: LiveCluster, service: Object) -> None:
    add_ports(row, service)
    row.causes += filter(None, [waiting_for_address(live.api, service)])
    add_zones(row, live, service)
    with _as_far_as_allowed(row):
        add_routes(row, live, service)
    with _as_far_as_allowed(row):
        add_records(row, live, service)


def _is_helper(body: Object) -> bool:
    return bool(at(body, "metadata", "labels", HELPER_LABEL))
