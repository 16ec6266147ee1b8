"""One changed record, from `cdktf deploy` to served, beside a stack that is written by hand."""

import json
import os
import shlex
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import dns.exception
import dns.message
import dns.query

from benchmarks.measure import APPS, target
from gatehouse.cluster import EmbeddedCluster

RUNS = 5
SERVERS = {"record_by_hand": "10.96.0.61", "record": "10.96.0.62"}
SETTLING_SECONDS = 8  # for the old pods to stop


def run(scratch: Path) -> Iterator[bool]:
    EmbeddedCluster.find().up()
    times: dict[str, list[tuple[float, float]]] = {app: [] for app in SERVERS}
    for number in range(RUNS + 1):
        for app, server in SERVERS.items():
            times[app].append(_deploy(scratch / f"deploy-{app}", app, server, f"192.0.2.{number + 1}"))
    medians = {app: [statistics.median(column) for column in zip(*times[app][1:], strict=True)] for app in SERVERS}
    for name, (served, returned) in zip(("Plain CDKTF", "Gatehouse"), medians.values(), strict=True):
        print(f"{name}: a changed record is served after {served:.1f} s, and the deploy returns after {returned:.1f} s")
    yield target("Gatehouse / plain, until served", medians["record"][0] / medians["record_by_hand"][0], 1)


def _deploy(folder: Path, app: str, server: str, address: str) -> tuple[float, float]:
    """The seconds until the last answer that was not the new one, and until the command's end."""
    folder.mkdir(exist_ok=True)
    command = shlex.join(["python", str(APPS / f"{app}.py"), server, address])
    settings = {"language": "python", "app": command, "projectId": "bench", "sendCrashReports": "false"}
    (folder / "cdktf.json").write_text(json.dumps(settings))
    port = EmbeddedCluster.find().forward(server, 53)
    start, served, returned = time.perf_counter(), 0.0, None
    deploy = ["cdktf", "deploy", "--auto-approve"]
    with subprocess.Popen(deploy, cwd=folder, env={**os.environ, "CI": "true"}, stdout=subprocess.DEVNULL) as process:
        while returned is None or time.perf_counter() - start < returned + SETTLING_SECONDS:
            if address not in _answer(port):
                served = time.perf_counter() - start
            if returned is None and process.poll() is not None:
                returned = time.perf_counter() - start
            time.sleep(0.05)
    if process.returncode or address not in _answer(port):
        raise SystemExit(f"error: {app} did not deploy")
    return served, returned


def _answer(port: int) -> list[str]:
    with suppress(dns.exception.DNSException, OSError):
        reply = dns.query.udp(dns.message.make_query("www.example.test", "A"), "127.0.0.1", 0.2, port)
        return [str(data) for records in reply.answer for data in records]
    return []
