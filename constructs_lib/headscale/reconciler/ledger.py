"""What the controller must remember across a kill. It holds no key.

headscale's keys have no labels, so the controller knows its own by their expiration, which it chooses to the
microsecond and writes here before it asks for the key. A live key of those that no Secret holds is a stray.
"""

import json
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from . import headscale
from .kube import Kube, core_path
from .names import LEDGER
from .web import Failure, Object

FORMAT = 1
_IN_FLIGHT = timedelta(minutes=10)  # how long after its timeout a request may still make a key
_REMEMBERED_KEYS = 3000  # a fifth of what a ConfigMap holds


def _stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Ledger:
    def __init__(self, kube: Kube, home: str) -> None:
        self._kube, self._home = kube, home
        self._saved = (kube.find(core_path(home, "configmaps", LEDGER)) or {}).get("data", {}).get("ledger.json")
        try:
            stored = json.loads(
                self._saved or json.dumps({"format": FORMAT, "keys": {}, "retired": {}, "resources": {}})
            )
            self._asked_at: dict[str, str] = stored["keys"]
            self.retired: dict[str, str] = stored["retired"]
            """By id: when each key that the controller has expired was made."""
            self.resources: dict[str, Object] = stored["resources"]
            """By namespace/name: the id and name of its user, and whether to delete that with it.

            Under `shutOut`, it has the users that the resource has shut out, so that a new name does not let them in.
            """
            readable = stored["format"] == FORMAT
        except (ValueError, LookupError, TypeError):
            readable = False
        if not readable:
            raise Failure("LedgerUnreadable", f"ConfigMap {home}/{LEDGER} is damaged or of a newer Gatehouse")

    def save(self) -> None:
        content = {"keys": self._asked_at, "retired": self.retired, "resources": self.resources}
        text = json.dumps({"format": FORMAT, **content}, sort_keys=True)
        if text != self._saved:
            self._kube.apply(self._home, "ConfigMap", LEDGER, {"ledger.json": text})
            self._saved = text

    def announce(self, lifetime: timedelta) -> str:
        """The expiration for a new key."""
        stamp = _stamp(headscale.now() + lifetime)
        self._asked_at[stamp] = _stamp(headscale.now())
        self.save()
        return stamp

    def adopt(self, key: Object) -> None:
        """A key that is in use is ours, even if the ledger was lost."""
        self._asked_at.setdefault(_stamp(headscale.expiration(key)), _stamp(headscale.now()))

    def ours(self, keys: Iterable[Object]) -> list[Object]:
        """The live ones."""
        return [key for key in keys if headscale.is_live(key) and _stamp(headscale.expiration(key)) in self._asked_at]

    def forget_all_but(self, keys: Iterable[Object]) -> None:
        """A key that was expired early is remembered until its own time, as a restored database has it live again."""
        kept, settled = {_stamp(headscale.expiration(key)) for key in keys}, _stamp(headscale.now() - _IN_FLIGHT)
        now = _stamp(headscale.now())
        early = sorted((stamp for stamp in self._asked_at if stamp > now), key=self._asked_at.__getitem__)
        kept.update(early[-_REMEMBERED_KEYS:])
        self._asked_at = {stamp: asked for stamp, asked in self._asked_at.items() if stamp in kept or asked > settled}
