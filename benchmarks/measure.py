"""The time and the memory of a command, with the processes that it starts."""

import statistics
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
APPS = ROOT / "benchmarks/apps"


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def compare(commands: Mapping[str, str], folder: Path, runs: int = 5) -> dict[str, Cost]:
    """Prints the medians of shell commands that take turns. A first run fills the caches and gives the memory."""
    memory = {name: _peak_megabytes(command, folder) for name, command in commands.items()}
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(runs):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run(command, shell=True, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            times[name].append(time.perf_counter() - start)
    costs = {name: Cost(statistics.median(times[name]), memory[name]) for name in commands}
    for name, cost in costs.items():
        print(f"{name:<62}{cost.seconds:6.2f} s {cost.megabytes:6.0f} MB", flush=True)
    return costs


def _peak_megabytes(command: str, folder: Path) -> float:
    peak = 0
    with psutil.Popen(command, shell=True, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
            time.sleep(0.01)
    return peak / 1e6


def target(what: str, value: float, most: float) -> bool:
    print(f"  {what}: {value:.2f}, of at most {most}{'' if value <= most else '  MISSED'}", flush=True)
    return value <= most
