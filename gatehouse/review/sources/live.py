"""Plans every stack against its cluster."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from constructs_lib.core.declared import PLACEHOLDER
from gatehouse.errors import CommandError
from gatehouse.project import Project, read_json
from gatehouse.review.model import Stack
from gatehouse.review.sources.plan import read_plan

MAX_ERROR_LINES = 20


def plan_stacks() -> list[Stack]:
    """In the project's own output folder, as `cdktf diff` does, so that relative paths and the providers are there."""
    program = os.environ.get("TERRAFORM_BINARY_NAME", "terraform")
    if shutil.which(program) is None:
        raise CommandError(f"{program} is not on PATH; run `. .tools/activate`, or compare code alone with --base")
    project = Project.find()
    return [_planned(program, folder) for folder in project.synthesize(project.output)]


def _planned(program: str, folder: Path) -> Stack:
    variables = read_json(folder / "cdk.tf.json").get("variable", {})
    # A Secret's values are write-only and never reach a plan, so a review need not be trusted with them.
    write_only = (name for name in variables if name.startswith("secret_") and variables[name].get("ephemeral"))
    env = {**os.environ, **{f"TF_VAR_{name}": PLACEHOLDER for name in write_only}}
    given = (os.environ.get(f"TF_VAR_{name}") for name, variable in variables.items() if variable.get("sensitive"))
    secrets = set(filter(None, given))
    with tempfile.TemporaryDirectory(prefix="gatehouse-") as scratch:  # a saved plan holds secrets
        steps = {
            "init": ["-input=false"],
            "plan": ["-input=false", "-lock=false", f"-out={scratch}/plan"],  # so that a review never fails a deploy
            "show": ["-json", f"{scratch}/plan"],
        }
        for step, flags in steps.items():
            command = [program, step, "-no-color", *flags]
            done = subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
            if done.returncode:
                lines = [line for line in done.stderr.decode(errors="replace").splitlines() if line.strip()]
                error = "\n".join([f"`{program} {step}` failed", *lines[:MAX_ERROR_LINES]])
                return Stack(folder.name, secrets=secrets, error=error)
    stack = read_plan(folder.name, done.stdout, f"the plan of {folder.name}")
    stack.secrets |= secrets
    return stack
