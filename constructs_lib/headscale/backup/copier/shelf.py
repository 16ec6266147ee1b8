"""A folder of stored copies."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from . import archive
from .files import PARTIAL, Refusal, written
from .names import NOISE_KEY, Reason

EXTENSION = ".tar.gz"
_MEBIBYTE = 1 << 20
SPARE_BYTES = 32 * _MEBIBYTE  # left free for the server, whose database may be on the same disk


def require_room(folder: Path, size: int) -> None:
    if (free := shutil.disk_usage(folder).free) < size + SPARE_BYTES:
        raise Refusal(
            f"the volume at {folder} has {free // _MEBIBYTE} MiB free, and this needs "
            f"{(size + SPARE_BYTES) // _MEBIBYTE + 1}; give the Volume a larger size="
        )


class Shelf:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def copies(self, reason: Reason) -> list[Path]:
        """Oldest first."""
        return sorted(self.folder.glob(f"{reason}-*{EXTENSION}"))

    def add(self, source: Path, reason: Reason, keep: int) -> str:
        """Returns the new copy's name. An old copy goes only once the new one is whole."""
        self.folder.mkdir(exist_ok=True)
        for leftover in self.folder.glob(f"{PARTIAL}*"):
            leftover.unlink()
        self._prune(reason, keep)  # so that a lower `keep` frees a full volume
        require_room(self.folder, source.stat().st_size)
        while (path := self.folder / f"{reason}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}{EXTENSION}").exists():
            time.sleep(0.2)
        with source.open("rb") as content, written(path) as file:
            shutil.copyfileobj(content, file)
        self._prune(reason, keep)
        return path.name.removesuffix(EXTENSION)

    def _prune(self, reason: Reason, keep: int) -> None:
        """The last copy with each private key stays, or a server that lost its volume would push the good ones out."""
        copies, last_with_key = self.copies(reason), {}
        for path in copies:
            with suppress(Refusal):
                last_with_key[archive.peek(path).sha256.get(NOISE_KEY)] = path
        for path in copies[:-keep]:
            if path not in last_with_key.values():
                path.unlink()
