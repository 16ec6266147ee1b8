"""What the reloader is given, and how it reports. The last line of its log is its state.

The log needs no port and no token in the server's pod, and a role that may only view can read it.
"""

import hashlib
import re
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

CONTAINER = "policy-reloader"
POLICY_FILE, RECORDS_FILE = "policy.json", "records.json"  # keys of the server's ConfigMap
READY_FILE = "has-policy"  # beside the server's socket


class State(StrEnum):
    IN_FORCE = "in force"
    REFUSED = "refused"
    WAITING = "waiting"


class Report(NamedTuple):
    version: str
    state: State
    reason: str = ""

    def __str__(self) -> str:
        return f"policy and records {self.version}: {self.state}: {' '.join(self.reason.split())}".removesuffix(": ")


def last_report(log: str) -> Report | None:
    line = log.strip().rpartition("\n")[2]
    found = re.fullmatch(rf"policy and records (\w+): ({'|'.join(State)})(?:: (.*))?", line)
    return Report(found[1], State(found[2]), found[3] or "") if found else None


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def version_of(files: Mapping[str, str]) -> str:
    """`files` is the data of the server's ConfigMap."""
    return fingerprint("\0".join(files.get(name, "") for name in (POLICY_FILE, RECORDS_FILE)))
