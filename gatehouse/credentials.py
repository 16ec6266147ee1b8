"""Gets the values of a `Credentials` from Terraform, and keeps them in a kubeconfig that ends with this process."""

import base64
import json
import os
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from constructs_lib.kube.kubeconfig import CREDENTIALS, kubeconfig_text
from gatehouse.errors import CommandError
from gatehouse.project import DeclaredStack
from gatehouse.terraform import Terraform, TerraformError

FRESH_SECONDS = 300  # a token for EKS, the shortest-lived, lasts 15 minutes
RETRY_SECONDS = 10

_ADDRESS = f"terraform_data.{CREDENTIALS}"
_INSTEAD = "or run this with a Cluster that has a kubeconfig"
_ASKING = threading.Lock()
_ANSWERS: dict[Path, tuple[float, str | None]] = {}
"""For each kubeconfig, until when the last attempt holds, and why it failed."""


def kubeconfig_of(stack: DeclaredStack) -> Path:
    """Returns a kubeconfig that has the stack's context. Raises CommandError if there is none to be had."""
    if (file := stack.kubeconfig) is None:
        raise CommandError(f"{stack.id}: only Terraform knows its cluster; name the server with --server")
    if stack.has_credentials:
        with _ASKING:
            if time.monotonic() >= _ANSWERS.get(file, (0, None))[0]:
                try:
                    _write(file, _as_kubeconfig(stack.context, _evaluated(stack.folder)))
                    _ANSWERS[file] = time.monotonic() + FRESH_SECONDS, None
                except CommandError as error:
                    failure = f"{stack.id}: cannot get the credentials of the cluster {stack.context!r}: {error}"
                    _ANSWERS[file] = time.monotonic() + RETRY_SECONDS, failure
            if reason := _ANSWERS[file][1]:
                raise CommandError(reason)
    return file


def forget_credentials() -> None:
    """Call it after an apply, which may have made a cluster or changed its credentials."""
    with _ASKING:
        _ANSWERS.clear()


def _evaluated(folder: Path) -> dict[str, Any]:
    """Plans one made-up resource in a copy of the stack. Unlike the state, a plan has data sources read afresh."""
    terraform = Terraform(folder)
    if not (folder / ".terraform").is_dir():
        terraform.initialized(lambda: None)
    config = {key: value for key, value in terraform.config.items() if key not in ("import", "removed", "output")}
    resources = config.get("resource", {})
    wanted = {CREDENTIALS: {"input": f"${{sensitive(jsonencode(local.{CREDENTIALS}))}}"}}
    config["resource"] = {**resources, "terraform_data": {**resources.get("terraform_data", {}), **wanted}}
    # The copy is beside the stack, so that relative paths lead to the same files.
    with (
        tempfile.TemporaryDirectory(prefix=".gatehouse-", dir=folder.parent) as name,
        tempfile.TemporaryDirectory(prefix="gatehouse-") as private,
    ):
        (Path(name) / "cdk.tf.json").write_text(json.dumps(config, indent=1), encoding="utf-8")
        for entry in (entry for entry in folder.iterdir() if entry.name != "cdk.tf.json"):
            (Path(name) / entry.name).symlink_to(entry.absolute())
        copy, flags = Terraform(Path(name)), ("-input=false", "-lock=false", "-refresh=false", f"-target={_ADDRESS}")
        try:
            copy.initialized(lambda: copy("plan", *flags, f"-out={private}/plan"))
            plan = json.loads(copy("show", "-json", f"{private}/plan"))
        except TerraformError as error:
            raise CommandError(_explained(str(error), terraform.secrets)) from None
    change = next(each["change"] for each in plan["resource_changes"] if each["address"] == _ADDRESS)
    if (known := change["after"].get("input")) is None:
        raise CommandError("they come from a resource that is yet to be made or replaced; deploy it first")
    return dict(json.loads(known))


def _explained(error: str, secrets: set[str]) -> str:
    if "ephemeral value" in error.lower():
        return f"Terraform shows no ephemeral value to another program; log in with an ExecPlugin, {_INSTEAD}"
    if "terraform_remote_state" in error:
        return "they come from another stack, whose state cannot be read or lacks them; deploy that stack first"
    for secret in sorted(secrets, key=len, reverse=True):
        error = error.replace(secret, "(hidden)")
    return error


def _as_kubeconfig(context: str, settings: Mapping[str, Any]) -> str:
    def encoded(names: Mapping[str, str]) -> dict[str, object]:
        texts = {field: settings[name] for field, name in names.items() if settings.get(name)}
        return {field: base64.b64encode(text.encode()).decode() for field, text in texts.items()}

    if not (host := settings.get("host")):
        raise CommandError("their host is empty; check the output that it comes from")
    user = encoded({"client-certificate-data": "client_certificate", "client-key-data": "client_key"})
    if token := settings.get("token"):
        user["token"] = token
    if plugin := settings.get("exec"):
        user["exec"] = {
            "apiVersion": plugin["api_version"],
            "command": plugin["command"],
            "args": list(map(str, plugin["args"])),
            "env": [{"name": name, "value": str(value)} for name, value in plugin["env"].items()],
            "interactiveMode": "Never",
        }
    server = host if "://" in host else f"https://{host}"  # GKE's endpoint is a bare address
    cluster = {"server": server, **encoded({"certificate-authority-data": "cluster_ca_certificate"})}
    return kubeconfig_text(context, cluster, user)


def _write(file: Path, text: str) -> None:
    """Leaves the same text alone, because a rewritten kubeconfig gets a new connection."""
    if not file.exists() or file.read_text(encoding="utf-8") != text:
        handle, name = tempfile.mkstemp(dir=file.parent)  # only this user can read it
        with os.fdopen(handle, "w", encoding="utf-8") as new:
            new.write(text)
        Path(name).replace(file)
