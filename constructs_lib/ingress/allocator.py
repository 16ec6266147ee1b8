"""Picks ports, and keeps them in a committed file so that they never move."""

import os
from collections.abc import Callable, Iterator, Set
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from constructs_lib.checks.arguments import check_port_range, short_hash
from constructs_lib.checks.errors import ConfigError, shown, value_problems
from constructs_lib.checks.files import user_path
from constructs_lib.contract import READ_ONLY
from constructs_lib.ingress import lockfile

DEFAULT_RANGE = (49152, 65534)  # IANA's dynamic ports, except the last


@dataclass(frozen=True)
class PortAllocator:
    """Picks a port for each `expose` call that names none, and records it in a lock file so that it never changes.

    Args:
        path: The lock file, which you commit. Default: "ports.lock".
        port_range: The first and last port to pick from. Default: 49152 to 65534, or the top of the cluster's node
            ports for a NodePort controller whose cluster does not allow those.
        frozen: If true, a lock file that does not match the code is an error, and is not rewritten. Default: true where
            the environment variable CI is set.
    """

    path: str | os.PathLike[str] = "ports.lock"
    _: KW_ONLY
    port_range: tuple[int, int] | None = None
    frozen: bool | None = None

    def __post_init__(self) -> None:
        with value_problems(self) as problems:
            if not isinstance(self.path, str | os.PathLike) or not self.path:
                problems.add(f"path is {shown(self.path)}; name the lock file, such as 'ports.lock'")
            if self.port_range is not None:
                check_port_range(problems, "port_range", self.port_range)

    @property
    def file(self) -> Path:
        """The lock file, with `~` expanded."""
        return user_path("PortAllocator: path", self.path)

    @property
    def may_write(self) -> bool:
        """Whether synth may rewrite the lock file."""
        in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
        return not os.environ.get(READ_ONLY) and not (in_ci if self.frozen is None else self.frozen)


def ports_for(key: str, port_range: tuple[int, int]) -> Iterator[int]:
    """Yields the whole range. It starts at a hash of `key`, so two branches seldom pick the same port."""
    low, high = port_range
    first = low + int(short_hash(key), 16) % (high - low + 1)
    yield from range(first, high + 1)
    yield from range(low, first)


class Ledger:
    """One lock file during one synth. Every controller that names the file shares it."""

    def __init__(self, allocator: PortAllocator) -> None:
        self._path = allocator.file
        self._may_write = allocator.may_write
        self._stored = lockfile.read(self._path)
        self._locked = dict(self._stored)
        self._given: dict[str, int] = {}
        self._wanted: set[str] = set()

    def want(self, key: str, current: Set[str]) -> None:
        """Notes that `key` needs a port. `current` has the keys of all its Service's ports, so a renumbered port is
        found.
        """
        self._wanted.add(key)
        if key not in self._locked:
            service = key.rpartition(":")[0]
            gone = [old for old in self._locked.keys() - current - self._wanted if old.rpartition(":")[0] == service]
            if len(gone) == 1:
                self._locked[key] = self._locked.pop(gone[0])

    def port(self, key: str, port_range: tuple[int, int], is_free: Callable[[int], bool], *, final: bool) -> int:
        """Returns the port of `key`. If `final`, no more keys will come, so the ports of unused lines are free."""
        low, high = port_range
        port = self._given.get(key) or self._locked.get(key)
        if port is None:
            taken = {*self._given.values(), *(p for k, p in self._locked.items() if k in self._wanted or not final)}
            port = next((port for port in ports_for(key, port_range) if port not in taken and is_free(port)), None)
            if port is None:
                raise ConfigError(f"the range {low} to {high} of {self._path} is full; widen port_range, or pass port=")
        elif not low <= port <= high:
            raise ConfigError(
                f"{self._path} gives it port {port}, outside the range {low} to {high}; "
                f'pass port={port} to keep that, or delete the line "{key}" to move it'
            )
        self._given[key] = port
        return port

    def save(self) -> None:
        if self._given == self._stored:
            return
        if not self._may_write:
            changes = [f'lacks "{key}"' for key in sorted(self._given.keys() - self._stored.keys())]
            changes += [f'still has "{key}"' for key in sorted(self._stored.keys() - self._given.keys())]
            raise ConfigError(
                f"{self._path} is stale: it {', and '.join(changes)}; run `cdktf synth` outside CI, and commit the file"
            )
        lockfile.write(self._path, self._given)
