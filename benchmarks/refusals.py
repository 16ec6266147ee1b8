"""How quickly large files are refused, against the time of a like file that is cheap to read."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import compare, target
from constructs_lib.checks.yaml_file import MAX_VALUES
from constructs_lib.ingress import lockfile

_READ = "python -c 'from pathlib import Path; from constructs_lib.{} as m; m.{}(Path(\"{}\"))'"


def run(scratch: Path) -> Iterator[bool]:
    lockfile.write(scratch / "good.lock", {f"in/public -> apps/s{port}:22": port for port in range(1, 65536)})
    values, only_in_1_2 = "- 1\n" * MAX_VALUES, "- [http://a.test]\n"
    files = {
        "bad.lock": "".join(f"k{number}{'.a' * 480} = 1\n" for number in range(4000)),
        "1.1.yaml": values,
        "1.2.yaml": only_in_1_2 + values,
        "late.yaml": only_in_1_2 + values[: -len(only_in_1_2) * 4] + "- a: b: c\n",
        "good.json": json.dumps({"format_version": "1.2", "planned_values": "x" * 90_000_000}),
        "bad.json": f"[{'{},' * 30_000_000}0]",
    }
    for name, text in files.items():
        (scratch / name).write_text(text)
    commands = {
        "a lock file with every port, read": _lock("good.lock"),
        "a lock file of 3.9 MB of dotted keys": _refusal(_lock("bad.lock"), "nested deeper"),
        "YAML 1.1 with too many values": _refusal(_yaml("1.1.yaml"), "1,000,000 values"),
        "YAML 1.2 with too many values": _refusal(_yaml("1.2.yaml"), "1,000,000 values"),
        "YAML 1.2 with a mistake after a million values": _refusal(_yaml("late.yaml"), "is not YAML"),
        "a plan of 90 MB in one string, read": "gatehouse review --plan good.json",
        "a plan of 90 MB of empty objects": _refusal("gatehouse review --plan bad.json", "objects and lists"),
    }
    lock, bad_lock, old, new, late, plan, bad_plan = (cost.seconds for cost in compare(commands, scratch, 3).values())
    yield target("lock file refused / read, time", bad_lock / lock, 1)
    yield target("YAML 1.2 / 1.1 refused, time", new / old, 1.5)
    yield target("late mistake / YAML 1.1 refused, time", late / old, 2)
    yield target("plan refused / read, time", bad_plan / plan, 3)


def _lock(file: str) -> str:
    return _READ.format("ingress import lockfile", "read", file)


def _yaml(file: str) -> str:
    return _READ.format("checks import yaml_file", "read_documents", file)


def _refusal(command: str, message: str) -> str:
    return f"{command} 2>&1 | grep '{message}'"
