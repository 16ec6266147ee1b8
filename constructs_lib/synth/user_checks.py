"""The checks from `Component.add_check`.

A check is a function in the user's app, so only the app's own process can call it. `gatehouse verify` reads the
declared checks, finds the address of each one's Service, and runs the app again with those addresses.
"""

import inspect
import json
import os
import threading
import traceback
from collections.abc import Callable
from pathlib import Path

from constructs import Construct

from constructs_lib.checks.errors import Call, ConfigError
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import RUN_CHECKS, CheckRun
from constructs_lib.synth.claims import Unique
from constructs_lib.synth.service_ref import ServiceRef, chosen_ports
from constructs_lib.synth.site import Site

TIMEOUT_SECONDS = 30
Check = Callable[[str, int], str | None]

_TITLE = Unique[str]("the check {!r}", "give one of them another title")


def add(
    owner: Construct,
    site: Site,
    call: Call,
    title: str,
    check: Check,
    service: ServiceRef,
    service_port: int | str | None,
) -> None:
    if not title.strip():
        raise ConfigError("the title is empty; say what the check shows")
    if inspect.iscoroutinefunction(check):
        raise ConfigError("the check is an async function; pass a plain one, which may call asyncio.run")
    port, *_ = chosen_ports(service, service_port, ("TCP", "UDP"))
    if any(map(is_token, (title, service.namespace, service.name, port.port))):
        raise ConfigError("the title, or the Service's name or port, is a CDKTF token; write the value itself")
    home = Site.find(service.resource) if service.resource else None
    if home and home.cluster.identity != site.cluster.identity:
        raise ConfigError("the Service is in another cluster; add the check to a construct in that cluster")
    site.coordinator.claim(owner, owner, _TITLE(title), call)
    path = owner.node.path
    site.declared.setdefault("checks", []).append(
        {
            "component": path,
            "title": title,
            "namespace": service.namespace,
            "service": service.name,
            "port": port.port,
            "protocol": port.protocol,
        }
    )
    if RUN_CHECKS in os.environ:
        site.coordinator.at_synth(owner, lambda: _run(Path(os.environ[RUN_CHECKS]), path, title, check), last=True)


def _run(file: Path, component: str, title: str, check: Check) -> None:
    """Runs the check if `file` asks for it, and writes the outcome back."""
    runs: list[CheckRun] = json.loads(file.read_bytes())
    for run in runs:
        if (run["component"], run["title"]) == (component, title):
            run["failure"] = _failure(check, run["host"], run["port"])
    file.write_text(json.dumps(runs), encoding="utf-8")


def _failure(check: Check, host: str, port: int) -> str | None:
    outcome: list[str | None] = [f"it did not finish in {TIMEOUT_SECONDS} s"]

    def call() -> None:
        try:
            result: object = check(host, port)
        except BaseException as error:  # sys.exit() in a check is a failure too
            _, *inside = traceback.extract_tb(error.__traceback__)
            place = f" at {Path(inside[0].filename).name}:{inside[0].lineno}" if inside else ""
            outcome.append(f"it raised {type(error).__name__}{place}: {error}".removesuffix(": "))
        else:
            outcome.append(
                result
                if result is None or (isinstance(result, str) and result)
                else f"it returned {result!r}; return None to pass"
            )

    thread = threading.Thread(target=call, daemon=True)  # so that a check that hangs does not keep the app running
    thread.start()
    thread.join(TIMEOUT_SECONDS)
    return outcome[-1]
