"""Finds what keeps a stack from deploying, or from matching its state."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from constructs_lib.core.declared import FILE_NAME
from gatehouse.project import declared_stack
from gatehouse.repair.state import Declared, State, declared_resources
from gatehouse.terraform import Terraform, TerraformError
from gatehouse.verify.drift import find_drift
from gatehouse.verify.live import LiveCluster


@dataclass(frozen=True)
class Step:
    text: str
    run: Callable[[], object]


def steps_for(folder: Path) -> list[Step]:
    """Changes nothing."""
    if not (folder / FILE_NAME).is_file():
        return []
    stack, terraform = declared_stack(folder), Terraform(folder)
    live = LiveCluster(stack)
    terraform("init", "-input=false")
    state = State(terraform)
    state.check_cluster(live, stack.context)
    steps, leaving = list(_unlock(terraform)), set()
    for drift in find_drift(live, stack.releases):
        what = "; ".join(finding.sentence for finding in drift.findings[:3])
        steps.append(Step(f"{what}: helm {drift.command[0]} {drift.release}", partial(live.helm, *drift.command)))
        if drift.command[0] == "uninstall":
            leaving.add(drift.release)
    for resource in declared_resources(terraform.config):
        if resource.address not in state and (name := _live_name(live, resource)):
            id = f"{resource.namespace}/{name}"
            if resource.kind != "release" or id not in leaving:
                text = f"the {resource.kind} {id} exists, and the state lacks it: import it"
                steps.append(Step(text, partial(state.take, resource, id)))
    return steps


def _unlock(terraform: Terraform) -> Iterator[Step]:
    try:
        terraform("untaint", "-allow-missing", "terraform_data.no_such_resource")  # the least that takes the lock
    except TerraformError as error:
        if not (lock := dict(re.findall(r"(?m)^\s*(ID|Who|Created): +(.*)", str(error)))).get("ID"):
            raise
        text = f"the state was locked by {lock.get('Who')} at {lock.get('Created', '')[:19]} UTC: unlock it"
        yield Step(text, partial(terraform, "force-unlock", "-force", lock["ID"]))


def _live_name(live: LiveCluster, resource: Declared) -> str | None:
    if resource.kind == "release":
        return resource.name if live.release(resource.namespace, resource.name) else None
    with live.reader() as cluster:  # names alone, so that no Secret's values come here
        names = cluster.get(resource.kind, "--namespace", resource.namespace, "--output=name").split()
    pattern = re.escape(resource.name) + "[a-z0-9]{5}" * resource.generated
    return next((name for line in names if re.fullmatch(pattern, name := line.partition("/")[2])), None)
