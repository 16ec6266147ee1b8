"""Plans every stack against its cluster."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gatehouse.project import Project
from gatehouse.review.model import Stack
from gatehouse.review.sources.plan import read_plan
from gatehouse.terraform import MAX_PARALLEL_STACKS, Terraform, TerraformError, program


def plan_stacks() -> list[Stack]:
    """Plans in the project's output folder, as `cdktf diff` does, so that relative paths and providers are found."""
    program()
    project = Project.find()
    folders = project.synthesize(project.output)
    with ThreadPoolExecutor(MAX_PARALLEL_STACKS) as pool:
        return list(pool.map(_planned, folders))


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
