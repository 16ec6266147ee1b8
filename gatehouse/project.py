"""Runs the project's CDKTF app, and reads what it declares."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, cast

from constructs_lib.contract import FILE_NAME, FORMAT, PIN, PROVIDER_ALIAS, READ_ONLY, Declared
from constructs_lib.kube.kubeconfig import CREDENTIALS
from gatehouse.errors import CommandError
from gatehouse.tools.layout import project_root

USE_THE_APPS_COMMAND = "run the `gatehouse` command that is installed with the app"


@dataclass(frozen=True)
class DeclaredStack:
    id: str
    kubeconfig: Path | None
    """None if only Terraform knows the cluster. To use the file, get it from `credentials.kubeconfig_of`."""
    context: str
    declared: Declared
    releases: list[tuple[str, str]]
    """The namespace and name of each Helm release that a construct makes."""
    folder: Path
    """Where it was synthesized. The folder must exist for as long as the stack is compared with a cluster."""
    has_credentials: bool = False
    """True if Terraform has the values for its kubeconfig, which is written when it is first needed."""


class Project:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._settings = read_json(root / "cdktf.json")
        if not isinstance(self._settings.get("app"), str):
            raise CommandError(f'{root / "cdktf.json"} names no app; add "app": "python3 main.py"')
        self.output = root / str(self._settings.get("output", "cdktf.out"))

    @classmethod
    def find(cls) -> "Project":
        if (root := project_root()) is None:
            raise CommandError("there is no cdktf.json here or above; run this in a CDKTF project")
        return cls(root)

    def synthesize(self, out: Path, **variables: str) -> list[Path]:
        """Runs the app into `out`, and returns each stack's folder. It writes nothing else into the project."""
        environment = {
            **os.environ,
            "PATH": os.pathsep.join((str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath))),
            "CDKTF_OUTDIR": str(out),
            "CDKTF_CONTEXT_JSON": json.dumps(self._settings.get("context", {})),
            "PYTHONDONTWRITEBYTECODE": "1",
            READ_ONLY: "1",
            **variables,
        }
        app, manifest = self._settings["app"], out / "manifest.json"
        manifest.unlink(missing_ok=True)
        # The cdktf and cdktn CLIs also run the app through a shell.
        if subprocess.run(app, shell=True, cwd=self.root, env=environment, stdout=subprocess.DEVNULL).returncode:
            raise CommandError(f"`{app}` failed, so no stack was synthesized; fix the above")
        if not manifest.is_file():
            raise CommandError(f"`{app}` wrote no stack; it needs app.synth(), and no outdir of its own")
        stacks = read_json(manifest)["stacks"].values()
        for stack in stacks:  # a deploy would stop at an error annotation
            for note in (note for note in stack["annotations"] if note["level"].endswith("/error")):
                raise CommandError(f"{note['constructPath']}: {note['message']}")
        return sorted(out / stack["workingDirectory"] for stack in stacks)


@contextmanager
def declared_stacks(**variables: str) -> Iterator[list[DeclaredStack]]:
    """Synthesizes the app in a temporary folder, because cdktf.out may be from other code or another cluster."""
    with tempfile.TemporaryDirectory(prefix="gatehouse-") as out:
        project = Project.find()
        stacks = _declared_in(project.synthesize(Path(out), **variables))
        if any(stack.has_credentials for stack in stacks):  # Terraform needs the providers and paths of a deploy
            stacks = _declared_in(project.synthesize(project.output, **variables))
        yield stacks


def _declared_in(folders: list[Path]) -> list[DeclaredStack]:
    if not (stacks := [declared_stack(folder) for folder in folders if (folder / FILE_NAME).is_file()]):
        raise CommandError("the app has no Gatehouse stack; it needs a Cluster")
    return stacks


@cache
def _private_folder() -> "tempfile.TemporaryDirectory[str]":
    """Only this user can enter it, and it is removed at exit."""
    return tempfile.TemporaryDirectory(prefix="gatehouse-")


def declared_stack(folder: Path) -> DeclaredStack:
    file = folder / FILE_NAME
    declared = cast(Declared, read_json(file))
    if declared["format"] != FORMAT:
        raise CommandError(f"the app uses another version of Gatehouse; {USE_THE_APPS_COMMAND}")
    config = read_json(file.with_name("cdk.tf.json"))
    every = config.get("resource", {}).get("helm_release", {}).values()
    releases = [(each["namespace"], each["name"]) for each in every if is_declared(each)]
    if CREDENTIALS in config.get("locals", {}):
        context = config["locals"][f"{PIN}_context"]
        private = Path(_private_folder().name, hashlib.sha256(context.encode()).hexdigest())
        return DeclaredStack(folder.name, private, context, declared, releases, folder, has_credentials=True)
    if (cluster := declared["cluster"]) is None:
        return DeclaredStack(folder.name, None, "", declared, releases, folder)
    kubeconfig = (folder / Path(cluster["kubeconfig"]).expanduser()).resolve()
    return DeclaredStack(folder.name, kubeconfig, cluster["context"], declared, releases, folder)


def is_declared(resource: dict[str, Any]) -> bool:
    """True for a construct's Terraform resource that always exists. Only Terraform can tell if a counted one does."""
    return str(resource.get("provider")).endswith(f".{PROVIDER_ALIAS}") and not resource.keys() & {"count", "for_each"}


def read_json(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise CommandError(f"{path} is not JSON: {error}") from None
    if not isinstance(document, dict):
        raise CommandError(f"{path} must hold a JSON object")
    return document
