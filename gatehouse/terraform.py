"""Runs Terraform, or OpenTofu, in the folder of a synthesized stack."""

import os
import shutil
import subprocess
from pathlib import Path

from constructs_lib.contract import FILE_NAME, PLACEHOLDER, SECRET_VARIABLE
from gatehouse.errors import CommandError
from gatehouse.project import declared_stack, read_json

MAX_ERROR_LINES = 20


class TerraformError(CommandError):
    """Terraform failed. The message quotes its output, which may contain a secret."""


def program() -> str:
    name = os.environ.get("TERRAFORM_BINARY_NAME", "terraform")
    if shutil.which(name) is None:
        raise CommandError(
            f"{name} is not on PATH; run `. .tools/activate`, or compare code alone with `review --base`"
        )
    return name


class Terraform:
    """Runs Terraform commands that do not apply. They need no Secret's values, so those get a placeholder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.config = read_json(folder / "cdk.tf.json")
        variables = self.config.get("variable", {})
        write_only = (
            name for name in variables if name.startswith(SECRET_VARIABLE) and variables[name].get("ephemeral")
        )
        self._env = {**os.environ, **{f"TF_VAR_{name}": PLACEHOLDER for name in write_only}}
        given = (os.environ.get(f"TF_VAR_{name}") for name, variable in variables.items() if variable.get("sensitive"))
        self.secrets = set(filter(None, given))

    def __call__(self, command: str, *arguments: str, given: bytes = b"") -> bytes:
        words = [program(), *command.split(), "-no-color", *arguments]
        done = subprocess.run(words, cwd=self._folder, env=self._env, input=given, capture_output=True)
        if done.returncode:
            lines = [line for line in done.stderr.decode(errors="replace").splitlines() if line.strip()]
            raise TerraformError("\n".join([f"`{words[0]} {command}` failed{self._cause()}", *lines[:MAX_ERROR_LINES]]))
        return done.stdout

    def _cause(self) -> str:
        """Names a missing kubeconfig.

        Without one, Terraform asks localhost, and only says that the connection was refused.
        """
        kubeconfig = declared_stack(self._folder).kubeconfig if (self._folder / FILE_NAME).is_file() else None
        if kubeconfig is None or kubeconfig.exists():
            return ""
        fix = "correct the Cluster's path, or run `make deploy` if it is the embedded one"
        return f", and there is no kubeconfig at {kubeconfig}; {fix}"
