"""How quickly the gatehouse command starts, and reads a plan."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import ROOT, compare, target
from gatehouse.cluster import EmbeddedCluster
from gatehouse.project import Project


def run(scratch: Path) -> Iterator[bool]:
    EmbeddedCluster.find().up(node=False)
    (folder,) = Project(ROOT).synthesize(scratch / "out")
    # A state of its own, so that the plan makes everything.
    for step in (["init", f"-backend-config=path={scratch}/state"], ["plan", "-out=plan.bin"]):
        subprocess.run(["terraform", *step], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    EmbeddedCluster.find().down()
    plan = json.loads(subprocess.check_output(["terraform", "show", "-json", "plan.bin"], cwd=folder))
    commands = {"gatehouse --help": "gatehouse --help", "terraform show -json": "terraform show -json plan.bin"}
    for copies in (1, 10, 100):
        size = (folder / f"{copies}.json").write_text(json.dumps(_multiplied(plan, copies)))
        commands[f"gatehouse review --plan, {copies} x the reference ({size // 1000:,} kB)"] = (
            f"gatehouse review --plan {copies}.json"
        )
    help, _, one, ten, hundred = compare(commands, folder).values()
    yield target("--help, seconds", help.seconds, 0.3)
    yield target("review, seconds", one.seconds, 1)
    yield target("review of 100 / 10 copies, time", hundred.seconds / ten.seconds, 12)


def _multiplied(plan: dict[str, object], copies: int) -> dict[str, object]:
    """With each copy of its changes in namespaces and under a domain of its own."""
    text, changes = json.dumps(plan["resource_changes"]), []
    for number in range(copies):
        for change in json.loads(text.replace("example.test", f"example{number}.test")):
            after = change["change"].get("after") or {}
            for holder in (after, *(after["metadata"] if isinstance(after.get("metadata"), list) else ())):
                if holder.get("namespace"):
                    holder["namespace"] += f"-{number}"
            changes.append({**change, "address": f"{change['address']}-{number}"})
    return {**plan, "resource_changes": changes}
