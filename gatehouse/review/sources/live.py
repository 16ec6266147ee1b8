"""Plans every stack against its cluster."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from constructs_lib.contract import FILE_NAME, REMOVED_STACK_STEPS
from gatehouse.errors import CommandError
from gatehouse.owners import find_left_behind
from gatehouse.project import DeclaredStack, Project, declared_stack
from gatehouse.review.model import Finding, Level, Stack
from gatehouse.review.rendering.helm import Helm
from gatehouse.review.rendering.releases import Folders, with_charts
from gatehouse.review.sources.plan import read_plan
from gatehouse.terraform import MAX_PARALLEL_STACKS, Terraform, TerraformError, program


def plan_stacks() -> list[Stack]:
    """Plans in the project's output folder, as `cdktf diff` does, so that relative paths and providers are found."""
    program()
    project = Project.find()
    folders = project.synthesize(project.output)
    with ThreadPoolExecutor(MAX_PARALLEL_STACKS) as pool:
        planned = pool.map(_planned, folders)
        removed = removed_from([declared_stack(folder) for folder in folders if (folder / FILE_NAME).is_file()])
        stacks = [*planned, *removed]
    with tempfile.TemporaryDirectory(prefix="gatehouse-") as scratch:
        return with_charts(stacks, {folder.name: Folders(None, folder) for folder in folders}, Helm(Path(scratch)))


def removed_from(stacks: Sequence[DeclaredStack]) -> list[Stack]:
    """Returns a blocked change for each stack that still runs, but is not among `stacks` any more."""
    try:
        removed = [each for each in find_left_behind(stacks) if not each.in_code]
    except CommandError:  # a first plan needs no cluster, and any other reports one that it cannot read
        return []
    steps = (REMOVED_STACK_STEPS,)
    return [Stack(each.id, refusals=[Finding(Level.BLOCKED, "", each.sentence, steps)]) for each in removed]


def _planned(folder: Path) -> Stack:
    terraform = Terraform(folder)
    with tempfile.TemporaryDirectory(prefix="gatehouse-") as scratch:  # a saved plan holds secrets
        try:
            # It takes no lock, so that a review never fails a deploy.
            terraform.initialized(lambda: terraform("plan", "-input=false", "-lock=false", f"-out={scratch}/plan"))
            plan = terraform("show", "-json", f"{scratch}/plan")
        except TerraformError as error:
            return Stack(folder.name, secrets=terraform.secrets, error=str(error))
    stack = read_plan(folder.name, plan, f"the plan of {folder.name}")
    stack.secrets |= terraform.secrets
    return stack
