"""Undoes what a Helm install or upgrade did before it was cut off, as `atomic` would have."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from datetime import datetime

from constructs_lib.contract import PROVIDER_ALIAS
from constructs_lib.kube.cluster_reader import cluster_environment
from gatehouse.credentials import kubeconfig_of
from gatehouse.deploy.plans import Plan
from gatehouse.errors import CommandError
from gatehouse.project import DeclaredStack
from gatehouse.review.documents import at

HOOK_SECONDS = 60  # for a chart's own rollback and delete hooks
TIMEOUT_SECONDS = 180


@dataclass(frozen=True)
class Release:
    """A release that a plan installs or upgrades, in the cluster of its stack."""

    stack: DeclaredStack
    namespace: str
    name: str
    can_be_undone: bool
    """False unless Helm itself would undo a failure, and the programs to do so are here."""

    def undo(self, since: datetime) -> str:
        """Removes the revisions that were made after `since`, and says what that took. It does not wait for pods."""
        history = json.loads(self._helm("history", self.name, "--output=json") or "[]")
        # Helm dates a revision by the clock of the machine that runs it, which is this one.
        earlier = [each for each in history if datetime.fromisoformat(each["updated"]) < since]
        if len(earlier) == len(history):
            return "was not changed"
        if not earlier:
            self._helm("uninstall", self.name, f"--timeout={HOOK_SECONDS}s")
            return "is uninstalled, as this was its first install"
        good = [each for each in earlier if each["status"] in ("deployed", "superseded")]
        revision = (good or earlier)[-1]["revision"]
        self._helm("rollback", self.name, str(revision), f"--timeout={HOOK_SECONDS}s")
        # Helm would list the revision that was cut off as pending for ever.
        for each in history[len(earlier) :]:
            if each["status"].startswith("pending"):
                record = f"secret/sh.helm.release.v1.{self.name}.v{each['revision']}"
                self._run("kubectl", f"--context={self.stack.context}", "delete", record, "--ignore-not-found")
        return f"is rolled back to revision {revision}"

    def _helm(self, *arguments: str) -> str:
        return self._run("helm", f"--kube-context={self.stack.context}", *arguments)

    def _run(self, *command: str) -> str:
        words = [*command, f"--kubeconfig={kubeconfig_of(self.stack)}", f"--namespace={self.namespace}"]
        try:
            # In a session of its own, because a Ctrl-C would leave the rollback pending.
            done = subprocess.run(
                words,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                timeout=TIMEOUT_SECONDS,
                env=cluster_environment(),
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise CommandError(f"{command[0]} did not finish in {TIMEOUT_SECONDS} s") from None
        if done.returncode and "release: not found" not in done.stderr:
            raise CommandError(done.stderr.strip() or f"{command[0]} failed")
        return done.stdout


def releases_of(plan: Plan) -> dict[str, Release]:
    """Returns the releases that constructs make and that the plan installs or upgrades, by address."""
    declared, found = plan.stack.declared, {}
    if declared is None or declared.kubeconfig is None:
        return {}
    has_programs = all(map(shutil.which, ("helm", "kubectl")))
    for address, change in plan.changes.items():
        body = at(plan.stack.terraform.config, "resource", *address.partition("[")[0].split(".", 1))
        after = change.get("after") or {}
        if at(body, "provider") == f"helm.{PROVIDER_ALIAS}" and after.get("namespace") and after.get("name"):
            undone = has_programs and after.get("atomic") is True
            found[address] = Release(declared, after["namespace"], after["name"], undone)
    return found
