"""Runs installation steps at most once each, whatever interrupts them or runs beside them."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from gatehouse.errors import CommandError


@dataclass(frozen=True, kw_only=True)
class Step:
    name: str
    title: str
    pins: str  # the step runs again when this text changes
    product: Path  # or when this is gone
    install: Callable[[], None]
    optional: bool = False  # a failure is reported, and the set-up goes on


def is_installed(root: Path, name: str) -> bool:
    return _stamp(root, name).exists()


def run_steps(root: Path, steps: Sequence[Step], say: Callable[[str], None]) -> None:
    """Run the steps that the folder `root` has no stamp for."""
    (root / "stamps").mkdir(parents=True, exist_ok=True)
    lock = FileLock(root / "setup.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say("Waiting for another set-up of this folder")
        lock.acquire()
    try:
        for number, step in enumerate(steps, start=1):
            _run(root, step, f"[{number}/{len(steps)}]", say)
    finally:
        lock.release()


def _run(root: Path, step: Step, position: str, say: Callable[[str], None]) -> None:
    stamp = _stamp(root, step.name)
    # Installed files hold their own absolute paths, so a moved folder is installed again.
    key = hashlib.sha256(f"{root}\n{step.pins}".encode()).hexdigest()
    if stamp.exists() and stamp.read_text() == key and step.product.exists():
        return
    stamp.unlink(missing_ok=True)
    say(f"{position} Installing {step.title}")
    started = time.monotonic()
    try:
        step.install()
    except (CommandError, OSError) as error:
        failure = f"could not install {step.title}: {error}"
        if not step.optional:
            raise CommandError(
                f"{failure}\nCheck the network and the free disk space, then run `gatehouse setup` again; it resumes."
            ) from error
        say(f"warning: {failure}\nUntil `gatehouse setup` can install them, the embedded cluster runs no pods.")
        return
    stamp.write_text(key)
    say(f"{position} Done in {time.monotonic() - started:.0f} s")


def _stamp(root: Path, name: str) -> Path:
    return root / "stamps" / name
