"""`gatehouse deploy` in the reference environment, beside a review, `cdktf deploy` and verify run in turn."""

import itertools
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.deploy import RUNS, SETTLING_SECONDS
from benchmarks.measure import ROOT, target
from gatehouse.cluster import EmbeddedCluster

IN_TURN = "gatehouse review && cdktf deploy '*' --auto-approve && gatehouse verify"
AT_ONCE = "gatehouse deploy --yes"
RECORD = '"192.0.2.25"'
TARGETS = {"one record": 0.6, "no change": 0.4}


def run(scratch: Path) -> Iterator[bool]:
    EmbeddedCluster.find().down()  # so that no other benchmark's pods run
    EmbeddedCluster.find().up()
    project = scratch / "reference"
    shutil.copytree(ROOT / "stacks", project / "stacks")
    for name in ("main.py", "cdktf.json"):
        shutil.copy(ROOT / name, project)
    code = (edge := project / "stacks/edge.py").read_text()
    if RECORD not in code:
        raise SystemExit(f"error: stacks/edge.py has no record {RECORD} to change")
    _seconds(IN_TURN, project)
    times: dict[tuple[str, str], list[float]] = {key: [] for key in itertools.product(TARGETS, (IN_TURN, AT_ONCE))}
    for number, (_, command) in enumerate(itertools.product(range(RUNS), (IN_TURN, AT_ONCE))):
        edge.write_text(code.replace(RECORD, f'"192.0.2.{100 + number}"'))
        times["one record", command].append(_seconds(command, project))
        time.sleep(SETTLING_SECONDS)
        times["no change", command].append(_seconds(command, project))
    for case, most in TARGETS.items():
        in_turn, at_once = (statistics.median(times[case, command]) for command in (IN_TURN, AT_ONCE))
        print(
            f"With {case}: review, cdktf deploy and verify take {in_turn:.1f} s, and gatehouse deploy {at_once:.1f} s"
        )
        yield target(f"gatehouse deploy / the three commands, with {case}", at_once / in_turn, most)
    EmbeddedCluster.find().down()


def _seconds(command: str, folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, shell=True, cwd=folder, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start
