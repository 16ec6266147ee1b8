"""Runs the checks that the app's own constructs add with `Component.add_check`."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from constructs_lib.contract import RUN_CHECKS, CheckRun, DeclaredCheck
from gatehouse.project import Project
from gatehouse.review.judge import printable
from gatehouse.review.secret_text import without_shapes
from gatehouse.verify.live import Address, LiveCluster


@dataclass
class CheckResult:
    component: str
    title: str
    service: str
    differences: list[str] = field(default_factory=list)
    not_asked: list[str] = field(default_factory=list)


def service_of(check: DeclaredCheck) -> str:
    return f"{check['namespace']}/{check['service']}"


def run_checks(
    checks: Sequence[tuple[DeclaredCheck, LiveCluster]], given: Mapping[str, tuple[str, int | None]]
) -> list[CheckResult]:
    """Has the app run its checks. `given` has the addresses from --server, by Service."""
    results = {}
    runs: list[CheckRun] = []
    for check, live in checks:
        component, title, service = check["component"], check["title"], service_of(check)
        result = results[component, title] = CheckResult(printable(component), printable(title), service)
        wanted = check["namespace"], check["service"], check["port"], check["protocol"]
        if named := given.get(service):
            at: Address | None = Address(named[0], named[1] or check["port"])
        else:
            at = live.address(*wanted)
        if at is None and (reason := live.why_not_asked(*wanted)):
            result.not_asked.append(reason)
        elif at is None:
            result.differences.append(live.why_unreachable(*wanted))
        else:
            failure = "the app did not add this check when it ran again; give the check the same title on every run"
            runs.append({"component": component, "title": title, "host": at.host, "port": at.port, "failure": failure})
    for run in _run_in_app(runs) if runs else ():
        if run["failure"] is not None:
            results[run["component"], run["title"]].differences.append(printable(without_shapes(run["failure"])))
    return list(results.values())


def _run_in_app(runs: list[CheckRun]) -> list[CheckRun]:
    with tempfile.TemporaryDirectory(prefix="gatehouse-") as scratch:
        file = Path(scratch, "checks.json")
        file.write_text(json.dumps(runs), encoding="utf-8")
        Project.find().synthesize(Path(scratch, "out"), **{RUN_CHECKS: str(file)})
        finished: list[CheckRun] = json.loads(file.read_bytes())
    return finished
