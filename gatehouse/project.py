"""Runs the project's CDKTF app, and reads what it declares."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from constructs_lib.core.declared import FILE_NAME, FORMAT, READ_ONLY
from gatehouse.errors import CommandError
from gatehouse.tools.layout import project_root


@dataclass(frozen=True)
class DeclaredStack:
    id: str
    kubeconfig: Path | None
    """None if only Terraform knows the cluster."""
    context: str
    checks: dict[str, Any]


def declared_stacks() -> list[DeclaredStack]:
    """Synthesizes the app afresh, and leaves cdktf.out alone: what is there may be of other code or another cluster."""
    root = project_root()
    if root is None:
        raise CommandError("there is no cdktf.json here or above; run this in a CDKTF project")
    settings = _read_json(root / "cdktf.json")
    if not isinstance(settings.get("app"), str):
        raise CommandError(f'{root / "cdktf.json"} names no app; add "app": "python3 main.py"')
    with tempfile.TemporaryDirectory(prefix="gatehouse-") as out:
        environment = {
            **os.environ,
            "PATH": os.pathsep.join((str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath))),
            "CDKTF_OUTDIR": out,
            READ_ONLY: "1",
            "CDKTF_CONTEXT_JSON": json.dumps(settings.get("context", {})),
        }
        # A shell command, as it is to the cdktf CLI.
        synth = subprocess.run(settings["app"], shell=True, cwd=root, env=environment, stdout=subprocess.DEVNULL)
        if synth.returncode:
            raise CommandError(f"`{settings['app']}` failed, so there is nothing to compare with; fix the above")
        files = sorted(Path(out).glob(f"stacks/*/{FILE_NAME}"))
        if not files:
            raise CommandError(f"`{settings['app']}` wrote no Gatehouse stack; it needs a Cluster, and app.synth()")
        return [_stack(file) for file in files]


def _stack(file: Path) -> DeclaredStack:
    checks = _read_json(file)
    if checks.pop("format") != FORMAT:
        raise CommandError("the app uses another version of Gatehouse; run the command that is installed with it")
    if (cluster := checks.pop("cluster")) is None:
        return DeclaredStack(file.parent.name, None, "", checks)
    kubeconfig = (file.parent / Path(cluster["kubeconfig"]).expanduser()).resolve()
    return DeclaredStack(file.parent.name, kubeconfig, cluster["context"], checks)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
    except ValueError as error:
        raise CommandError(f"{path} is not JSON: {error}") from None
    if not isinstance(document, dict):
        raise CommandError(f"{path} must hold a JSON object")
    return document
