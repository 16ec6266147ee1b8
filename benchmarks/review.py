"""Times `gatehouse review --plan` on the reference environment, beside the command that prints the plan it reads."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gatehouse.cluster import EmbeddedCluster
from gatehouse.project import Project

RUNS = 9


def seconds(command: list[str], folder: Path) -> float:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(RUNS))


def main() -> None:
    root = Path(__file__).resolve().parent.parent
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ |= {"GATEHOUSE_ENV": "embedded", "GATEHOUSE_CLUSTER": str(scratch / "cluster")}
        cluster = EmbeddedCluster.find()
        try:
            cluster.up(node=False)
            (folder,) = Project(root).synthesize(scratch / "out")
            # A state of its own, so that the plan makes everything.
            for step in (["init", f"-backend-config=path={scratch}/state"], ["plan", "-out=plan.bin"]):
                subprocess.run(["terraform", *step], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        finally:
            cluster.down()
        show = ["terraform", "show", "-json", "plan.bin"]
        size = (folder / "plan.json").write_bytes(subprocess.check_output(show, cwd=folder))
        theirs = seconds(show, folder)
        ours = seconds([sys.executable, "-m", "gatehouse", "review", "--plan", "plan.json"], folder)
    print(f"The first plan of the reference environment has {size:,} bytes. Medians of {RUNS} runs:")
    print(f"terraform show -json     {theirs:.2f} s")
    print(f"gatehouse review --plan  {ours:.2f} s, {ours / theirs:.2f} times that")


if __name__ == "__main__":
    main()
