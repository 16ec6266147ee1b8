"""Runs Terraform, or OpenTofu, in the folder of a synthesized stack."""

import os
import re
import shutil
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from constructs_lib.contract import FILE_NAME, HANDS_OVER, PLACEHOLDER, SECRET_VARIABLE
from constructs_lib.kube.kubeconfig import CREDENTIALS
from gatehouse.errors import CommandError
from gatehouse.project import declared_stack, read_json

MAX_ERROR_LINES = 20
MAX_PARALLEL_STACKS = 4  # Terraform and its two providers take about 300 MB for each

_T = TypeVar("_T")
_ASKS_FOR_INIT = re.compile(r"(terraform|tofu)\s+init|initialization required|Required plugins are not installed")
_ONE_INIT_AT_A_TIME = threading.Lock()  # a shared plugin cache is not safe for two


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
    """Runs Terraform commands in one stack.

    A command that does not apply needs no Secret's values, so those get a placeholder unless `real_secrets` is set.
    """

    def __init__(self, folder: Path, *, real_secrets: bool = False) -> None:
        self.folder = folder
        self.config = read_json(folder / "cdk.tf.json")
        variables = self.config.get("variable", {})
        write_only = (
            name for name in variables if name.startswith(SECRET_VARIABLE) and variables[name].get("ephemeral")
        )
        placeholders = {} if real_secrets else {f"TF_VAR_{name}": PLACEHOLDER for name in write_only}
        # Terraform and its providers are short-lived, so they are quicker if they collect garbage less often.
        self.env = {"GOGC": "400", **os.environ, **placeholders, f"TF_VAR_{HANDS_OVER}": "true"}
        given = (os.environ.get(f"TF_VAR_{name}") for name, variable in variables.items() if variable.get("sensitive"))
        login = self.config.get("locals", {}).get(CREDENTIALS, {})
        written = (text for name in ("token", "client_key") if "${" not in (text := login.get(name, "")))
        self.secrets = set(filter(None, (*given, *written)))

    def __call__(self, command: str, *arguments: str, given: bytes = b"") -> bytes:
        words = [program(), *command.split(), "-no-color", *arguments]
        done = subprocess.run(words, cwd=self.folder, env=self.env, input=given, capture_output=True)
        if done.returncode:
            raise self.error(command, done.stderr.decode(errors="replace"))
        return done.stdout

    def initialized(self, step: Callable[[], _T]) -> _T:
        """Runs `step`, with `terraform init` before it only if the folder is new or Terraform asks for that."""
        # Terraform cannot notice that a backend's settings in these variables have changed.
        if (self.folder / ".terraform").is_dir() and not self.env.keys() & {"TF_CLI_ARGS", "TF_CLI_ARGS_init"}:
            try:
                return step()
            except TerraformError as error:
                if not _ASKS_FOR_INIT.search(str(error)):
                    raise
        with _ONE_INIT_AT_A_TIME:
            self("init", "-input=false")
        return step()

    def error(self, command: str, output: str) -> TerraformError:
        lines = [line for line in output.splitlines() if line.strip()]
        return TerraformError("\n".join([f"`{program()} {command}` failed{self._cause()}", *lines[:MAX_ERROR_LINES]]))

    def _cause(self) -> str:
        """Names a missing kubeconfig.

        Without one, Terraform asks localhost, and only says that the connection was refused.
        """
        stack = declared_stack(self.folder) if (self.folder / FILE_NAME).is_file() else None
        if stack is None or stack.has_credentials or (kubeconfig := stack.kubeconfig) is None or kubeconfig.exists():
            return ""
        fix = "correct the Cluster's path, or run `make deploy` if it is the embedded one"
        return f", and there is no kubeconfig at {kubeconfig}; {fix}"
