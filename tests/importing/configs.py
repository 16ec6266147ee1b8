"""Imports files of DNS servers and of headscale, and synthesizes the result."""

import contextlib
import json

from typer.testing import CliRunner

from gatehouse.cli import app
from gatehouse.errors import CommandError


def run_import(project, files, *arguments, input=None):
    """Writes the files into the project, and runs the command there. An error is exit code 1, with its text."""
    for name, text in files.items():
        (project.folder / name).parent.mkdir(exist_ok=True)
        (project.folder / name).write_text(text)
    with contextlib.chdir(project.folder):
        result = CliRunner().invoke(app, ["import", *map(str, arguments or files)], input=input)
    if not isinstance(result.exception, CommandError | SystemExit | None):
        raise result.exception
    result.said = str(result.exception) if isinstance(result.exception, CommandError) else result.stderr
    result.code = " ".join(result.stdout.split())
    return result


def synthesized(project, result):
    exec(result.stdout, names := {})
    return project.synth_stack(names["add_imported"])


def config_map(data, name="coredns", namespace="dns"):
    metadata = {"name": name, "namespace": namespace}
    return json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}, indent=1)
