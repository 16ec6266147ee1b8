"""Finds what keeps a stack from deploying, or from matching its state."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from constructs_lib.contract import FILE_NAME, OBJECTS_ASSET
from gatehouse.errors import CommandError
from gatehouse.project import declared_stack
from gatehouse.repair.moves import Arrivals
from gatehouse.repair.state import Managed, State, Step, declared_resources
from gatehouse.review.documents import from_json, items
from gatehouse.terraform import Terraform, TerraformError
from gatehouse.verify.drift import Drift, find_drift
from gatehouse.verify.live import LiveCluster

_PROVIDER = "HashiCorp"  # the Kubernetes provider, as the manager of a field


def steps_for(folder: Path) -> list[Step]:
    """Returns the steps that would repair a stack. It changes nothing."""
    if not (folder / FILE_NAME).is_file():
        return []
    stack, terraform = declared_stack(folder), Terraform(folder)
    if stack.kubeconfig is None:
        return [Step("only Terraform knows its cluster, so it cannot be checked")]
    live = LiveCluster(stack)
    terraform("init", "-input=false")
    state = State(terraform)
    state.check_cluster(live, stack.context)
    steps, leaving = list(_unlock(terraform)), set()
    for drift in find_drift(live, stack.releases):
        what = "; ".join(finding.sentence for finding in drift.findings[:3])
        steps.append(Step(f"{what}: helm {drift.command[0]} {drift.release}", partial(_undo, live, drift)))
        if drift.by_hand:
            steps.append(Step(f"{drift.release}: {drift.by_hand}"))
        if drift.command[0] == "uninstall":
            leaving.add(drift.release)
    arrivals = Arrivals(terraform.config, state, live)
    steps += arrivals.steps
    for resource in (each for each in declared_resources(terraform.config) if each.address not in arrivals.settled):
        leaves = resource.kind == "release" and f"{resource.namespace}/{resource.name}" in leaving
        if resource.address not in state and not leaves and (found := _existing(live, resource)):
            name, ours = found
            id = f"{resource.namespace}/{name}"
            text = f"the {resource.kind} {id} exists, and the state lacks it"
            if ours:
                steps.append(Step(f"{text}: import it", partial(state.take, resource.address, id)))
            else:
                steps.append(Step(f"{text}, but it is not as this code made it; rename yours, or pass adopt=True"))
    return steps


def _unlock(terraform: Terraform) -> Iterator[Step]:
    try:
        terraform("untaint", "-allow-missing", "terraform_data.no_such_resource")  # a no-op that takes the lock
    except TerraformError as error:
        if not (lock := dict(re.findall(r"(?m)^\s*(ID|Who|Created): +(.*)", str(error)))).get("ID"):
            raise
        text = f"the state was locked by {lock.get('Who')} at {lock.get('Created', '')[:19]} UTC: unlock it"
        yield Step(text, partial(terraform, "force-unlock", "-force", lock["ID"]))


def _undo(live: LiveCluster, drift: Drift) -> None:
    namespace, name = drift.release.split("/")
    if [each.command for each in find_drift(live, [(namespace, name)])] != [drift.command]:
        raise CommandError(
            f"the release {drift.release} has changed meanwhile, so a deploy is running; try again later"
        )
    with live.reader() as cluster:
        cluster.change(*drift.command)


def _existing(live: LiveCluster, resource: Managed) -> tuple[str, bool] | None:
    """Returns the resource's name in the cluster, and whether Gatehouse made it.

    Someone else's must not be imported, because the next deploy could delete its data.
    """
    if resource.kind == "release":
        if (release := live.release(resource.namespace, resource.name)) is None:
            return None
        values = release.get("config") or {}
        if OBJECTS_ASSET in resource.body["chart"]:
            return resource.name, "objects" in values and values.keys() <= {"files", "late", "objects"}
        return resource.name, [values] == [from_json(entry) for entry in items(resource.body.get("values"))]
    template = r'--output=jsonpath={range .items[*]}{.metadata.name} {.metadata.managedFields[*].manager}{"\n"}{end}'
    with live.reader() as cluster:
        rows = cluster.get(resource.kind, "--namespace", resource.namespace, "--show-managed-fields", template)
    pattern = re.escape(resource.name) + "[a-z0-9]{5}" * resource.generated
    found = (row.split() for row in rows.splitlines())
    return next(((name, _PROVIDER in managers) for name, *managers in found if re.fullmatch(pattern, name)), None)
