"""Follows an apply's events, and prints one line for each component."""

import re
import time
from collections.abc import Iterable

from constructs_lib.contract import Role
from gatehouse.deploy.output import Output
from gatehouse.deploy.process import Event
from gatehouse.review.judge import printable

MAX_LISTED_COMPONENTS = 15  # of a stack; after that, only failures and the count are printed
REMINDER_SECONDS = 30

_PLUMBING = re.compile(
    rf"data\.|terraform_data\.({'|'.join(Role)}|gatehouse)[-_]|helm_release\.namespace_"
    rf"|kubernetes_secret_v1\.({Role.GUARD}|{Role.OWNER})_"
)
_ROUTES = re.compile(r"helm_release\.routes_([^_]+)_(.+)_([^_\[]+)(\[0\])?")
_GATEWAY_ROUTES = re.compile(r"helm_release\.routes_([^_]+)_gateway_([^_]+)_([^\[]+)(\[0\])?")
_OWNED = re.compile(
    r"(?:helm_release|kubernetes_(?:service|secret|config_map)_v1)\.[a-z][-a-z0-9]*_([-a-z0-9]+)_([-a-z0-9_]+)(\[0\])?"
)


def component_of(address: str) -> str | None:
    """Returns what a resource belongs to, or None for plumbing. A resource that is not ours goes by its address."""
    if _PLUMBING.match(address):
        return None
    if found := _GATEWAY_ROUTES.fullmatch(address):
        return f"routes of {found[2]}/{found[3].replace('_', '.')} in {found[1]}"
    if found := _ROUTES.fullmatch(address):
        return f"routes of {found[3]}/{found[2]} in {found[1]}"
    if found := _OWNED.fullmatch(address):
        return f"{found[1]}/{found[2].replace('_', '.')}"
    return printable(address)


def components_of(addresses: Iterable[str]) -> list[str]:
    return sorted({component for address in addresses if (component := component_of(address.split()[0]))})


class Progress:
    def __init__(self, stack: str, changes: dict[str, list[str]], output: Output) -> None:
        """`changes` has the planned actions of each address."""
        self._stack, self._output = stack, output
        self._left = {
            (address.removesuffix(" (deposed)"), action)
            for address, actions in changes.items()
            for action in actions
            if action != "forget"
        }
        self._started: dict[str, float] = {}
        self._finished = 0
        self._printed_at = self.changed_at = time.monotonic()
        self.running: set[tuple[str, str]] = set()
        """The address and action of each step that has started and not ended."""
        self.errored: set[str] = set()

    @property
    def unfinished(self) -> set[str]:
        return {address for address, _ in self._left}

    def record(self, event: Event) -> None:
        if event.get("type") not in ("apply_start", "apply_complete", "apply_errored"):
            return
        address, now = event["hook"]["resource"]["addr"], time.monotonic()
        step, component = (address, event["hook"]["action"]), component_of(address)
        self.changed_at = now
        if event["type"] == "apply_start":
            self.running.add(step)
            self._started.setdefault(component or "", now)
            return
        self.running.discard(step)
        if event["type"] == "apply_errored":
            self.errored.add(address)
        elif step in self._left:
            self._left.remove(step)
            if component and component not in components_of(self.unfinished):
                self._finished += 1
                if self._finished <= MAX_LISTED_COMPONENTS:
                    self.say(f"{component}: done in {now - self._started.get(component, now):.0f} s")

    def remind(self, reasons: dict[str, str]) -> None:
        """Says what it waits for, when nothing was printed for a while. `reasons` are by address."""
        if self.running and time.monotonic() - self._printed_at >= REMINDER_SECONDS:
            addresses = sorted(address for address, _ in self.running)
            why = [
                line for address in addresses if address in reasons for line in self._output.quoted(reasons[address])
            ]
            self.say(f"still waiting for {', '.join(components_of(addresses) or addresses)}", *why[:3])

    def finish(self) -> None:
        if self._finished > MAX_LISTED_COMPONENTS:
            self.say(f"and {self._finished - MAX_LISTED_COMPONENTS:,} more components are done")

    def say(self, line: str, *more: str) -> None:
        self._printed_at = time.monotonic()
        self._output.say(f"  {self._stack}: {line}", *more)
