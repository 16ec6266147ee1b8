"""Ctrl-C, a cancelled CI job and a closed terminal, which must not cut Terraform or Helm off."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(BaseException):
    """The deploy was asked to stop, and nothing is running any more."""


class Interrupts:
    """Counts the signals. The first raises Interrupted, at once or at the end of a `deferred` block."""

    def __init__(self) -> None:
        self.count = 0
        self._deferring = False

    @contextmanager
    def handled(self) -> Iterator[None]:
        # Under nohup, SIGHUP is ignored and stays so.
        wanted = (each for each in SIGNALS if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN)
        before = {number: signal.signal(number, self._receive) for number in wanted}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """For work in the main thread that watches `count` and ends in an orderly way by itself."""
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False
        if self.count:
            raise Interrupted

    def _receive(self, _number: int, _frame: FrameType | None) -> None:
        self.count += 1
        if self.count == 1 and not self._deferring:
            raise Interrupted
