"""Copies the policy and the records from the mounted ConfigMap to the files that the server reads."""

import http.client
import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from .process import Process
from .report import POLICY_FILE, READY_FILE, RECORDS_FILE, Report, State, fingerprint, version_of

CLOSED = '{"acls": []}'
RECHECK_SECONDS = 30
_LOADING_SECONDS = 10
_ACCEPTED_FILE = "accepted-policy.json"


def _marker(policy: str) -> str:
    return f"gatehouse-version-{fingerprint(policy)}"


def _loadable(policy: str) -> str:
    """The policy with a host that no rule uses, by which the server shows which one it has loaded.

    Its tests are left out, because a reload refuses a test of a user or a tag that has no machine yet.
    """
    fields = {name: value for name, value in json.loads(policy).items() if name not in ("tests", "sshTests")}
    return json.dumps({**fields, "hosts": {**fields.get("hosts", {}), _marker(policy): "192.0.2.0/32"}}, indent=1)


def _read(path: Path) -> str | None:
    return path.read_text(encoding="utf-8") if path.exists() else None


def _replace(path: Path, text: str) -> None:
    draft = path.with_suffix(".new")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def _wait_until(what: str, is_loaded: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _LOADING_SECONDS
    while not is_loaded():
        if time.monotonic() > deadline:
            raise OSError(f"the server has not loaded the {what}; see its log")
        time.sleep(0.1)


class Reloader:
    def __init__(self, config_file: Path) -> None:
        self._given = config_file.parent
        self._config = json.loads(config_file.read_text(encoding="utf-8"))
        self._folder = Path(self._config["unix_socket"]).parent
        self._key = Path(self._config["noise"]["private_key_path"])
        self._accepted = self._key.with_name(_ACCEPTED_FILE)
        self._settled: tuple[int, Report, float] | None = None
        """The server's process id, what was found, and when."""
        self._last_seen = self._wanted().get(POLICY_FILE)

    def prepare(self) -> None:
        """Writes the files that the server starts with.

        It exits at a policy that it refuses, so it starts with one that allows nothing, and gets no traffic until
        `step` has loaded the real one. A database that it has not opened here before starts with the real one, because
        a migration may read its tagOwners.
        """
        wanted = self._wanted()
        if RECORDS_FILE in wanted:
            _replace(self._folder / RECORDS_FILE, wanted[RECORDS_FILE])
        if POLICY_FILE in wanted:
            if not self._key.exists():
                _replace(self._accepted, CLOSED)
            _replace(self._folder / POLICY_FILE, _loadable(CLOSED if self._accepted.exists() else wanted[POLICY_FILE]))

    def step(self) -> Report:
        wanted = self._wanted()
        version = version_of(wanted)
        try:
            server = self._server(wanted.get(POLICY_FILE))
            if self._settled:
                id, report, at = self._settled
                if (id, report.version) == (server.id, version) and time.monotonic() - at < RECHECK_SECONDS:
                    return report
            self._settled = None
            refusal = self._apply(server, wanted)
        except (OSError, http.client.HTTPException, subprocess.TimeoutExpired) as error:
            return Report(version, State.WAITING, str(error))
        report = Report(version, State.IN_FORCE) if refusal is None else Report(version, State.REFUSED, refusal)
        self._settled = server.id, report, time.monotonic()
        return report

    def _wanted(self) -> dict[str, str]:
        return {name: text for name in (POLICY_FILE, RECORDS_FILE) if (text := _read(self._given / name))}

    def _server(self, policy: str | None) -> Process:
        is_new, self._last_seen = policy != self._last_seen, policy
        try:
            return Process(self._config)
        except OSError as error:
            if is_new:  # the old one may be why it is down, as when one of its users has been deleted since
                _replace(self._folder / POLICY_FILE, _loadable(CLOSED))
            raise OSError(f"the server does not answer yet ({error})") from None

    def _apply(self, server: Process, wanted: dict[str, str]) -> str | None:
        """Returns why the server refuses the policy. It then has the last one that it took."""
        refusal = self._load_policy(server, wanted[POLICY_FILE]) if POLICY_FILE in wanted else None
        if refusal is None and RECORDS_FILE in wanted:
            self._load_records(server, wanted[RECORDS_FILE])
        if refusal is None or ((old := _read(self._accepted)) and self._load_policy(server, old) is None):
            (self._folder / READY_FILE).touch()
        return refusal

    def _load_policy(self, server: Process, policy: str) -> str | None:
        file, text = self._folder / POLICY_FILE, _loadable(policy)

        def is_loaded() -> bool:
            return _read(file) == text and (not server.shows_its_state or _marker(policy) in server.policy())

        if not is_loaded():
            draft = file.with_suffix(".new")
            draft.write_text(text, encoding="utf-8")
            if (refusal := server.refusal(draft)) is not None:
                return refusal
            draft.replace(file)
            server.reload_policy()
            _wait_until("policy", is_loaded)
        if _read(self._accepted) != policy:
            _replace(self._accepted, policy)
        return None

    def _load_records(self, server: Process, records: str) -> None:
        file, wanted = self._folder / RECORDS_FILE, {frozenset(each.items()) for each in json.loads(records)}

        def is_loaded() -> bool:
            return _read(file) == records and (
                not server.shows_its_state or {frozenset(each.items()) for each in server.records()} == wanted
            )

        if not is_loaded():
            file.write_text(records, encoding="utf-8")  # in place, as the server watches the file and not its folder
            _wait_until("records", is_loaded)
