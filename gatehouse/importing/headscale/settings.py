"""Reads a config.yaml of any version into the keys of headscale 0.29, as that version would have understood it."""

import re
from contextlib import suppress
from datetime import timedelta
from typing import Any

from constructs_lib.checks.errors import ConfigError, nearest
from constructs_lib.headscale.config_history import FORMER
from constructs_lib.headscale.config_keys import OURS, SECTIONS, SETTABLE
from gatehouse.importing.coredns.files import refuse_tokens
from gatehouse.importing.documents import Document, Place
from gatehouse.importing.program import Program
from gatehouse.importing.python import Comment

CURRENT = 29
_NEW_IN_CURRENT = ("node.", "trusted_proxies", "auto_update.")
_FLAGS = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}  # Go's strconv.ParseBool
_KINDS: dict[str, type] = {
    **dict.fromkeys(OURS, str),
    **SETTABLE,
    "derp.server.enabled": bool,
    "database.postgres.port": int,
}
_WANTED = {bool: "true or false", int: "a whole number", list: "a list", dict: "a mapping"}


class Settings:
    """`values` has what is still to be carried over, and `former` the old keys that have no successor."""

    def __init__(self, document: Document, program: Program, inside: Place | None = None) -> None:
        """`inside` is the place of the ConfigMap's key, if the file is in one."""
        self.program, self.comments = program, list[Comment]()
        self._document, self._inside = document, inside
        self._paths: dict[str, tuple[str, ...]] = {}
        given = self._flattened(document.value, ())
        refuse_tokens(inside or document.place, repr(given))
        self.last = min((FORMER[key].last for key in given if key in FORMER), default=CURRENT)
        """The last minor version that reads all its keys."""
        self.is_current = self.last == CURRENT and any(key.startswith(_NEW_IN_CURRENT) for key in given)
        self.values = {key: value for key, value in given.items() if key in _KINDS}
        self.former: dict[str, Any] = {}
        for key, value in given.items():
            if key in FORMER:
                self._take_former(key, value)
            elif key not in _KINDS:
                meant = nearest(key, [*_KINDS, *FORMER])
                self.note(key, f"{key} is left out, as headscale has no such key" + f"; is it {meant}?" * bool(meant))
        self.values = {key: self._typed(key, value) for key, value in self.values.items()}
        if self.last <= FORMER["dns_config.magic_dns"].last and not any(key.startswith("dns.") for key in given):
            self.values.setdefault("dns.magic_dns", False)
            if self.values["dns.magic_dns"]:
                self.values.setdefault("dns.base_domain", "headscale.net")
        if self.last <= FORMER["ip_prefixes"].last and not {"prefixes.v4", "prefixes.v6"} & self.values.keys():
            self.values["prefixes.v4"] = "100.64.0.0/10"

    def take(self, key: str, default: Any = None) -> Any:
        return self.values.pop(key, default)

    def discard(self, *starts: str) -> None:
        """Drops keys that had no effect, or that belong to the old machine."""
        self.values = {key: value for key, value in self.values.items() if not key.startswith(starts)}

    def place(self, key: str) -> Place:
        return self._inside or self._document.at(*self._paths.get(key, ()))

    def leave(self, key: str, text: str) -> Comment:
        return self.program.leave(self.place(key), "headscale", text)

    def note(self, key: str, text: str) -> None:
        """Leaves something over whose comment goes above the server."""
        self.comments.append(self.leave(key, text))

    def _flattened(self, section: dict[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in section.items():
            key = ".".join((*path, name)).lower()
            self._paths[key] = (*path, name)
            if key in SECTIONS and isinstance(value, dict):
                found |= self._flattened(value, (*path, name))
            elif key in SECTIONS and value is not None:
                raise ConfigError(f"{self.place(key)}: {key} is a section; write its keys under it, indented")
            elif value is not None:
                found[key] = value
        return found

    def _take_former(self, key: str, value: Any) -> None:
        now = FORMER[key].now
        if now is None:
            self.former[key] = value
        elif now == "prefixes":
            for prefix in value if isinstance(value, list) else str(value).split():
                self._rename(key, f"prefixes.v{6 if ':' in str(prefix) else 4}", prefix)
        else:
            self._rename(key, now, value)

    def _rename(self, key: str, now: str, value: Any) -> None:
        if now not in self.values or self.values[now] == "":
            self.values[now], self._paths[now] = value, self._paths[key]
        elif self.values[now] != value and now.startswith("prefixes."):
            self.note(key, f"the prefix {value} is left out, as headscale now takes one for IPv4 and one for IPv6")
        elif self.values[now] != value and value != "":
            self.note(key, f"{key} is left out, as {now} has another value; check which one the server reads")

    def _typed(self, key: str, value: Any) -> Any:
        """Converts a value as headscale's reader does. A wrong one is not quoted, as it may be a password."""
        kind = str if _KINDS[key] is timedelta else _KINDS[key]
        if isinstance(value, dict | list):
            if isinstance(value, kind):
                return value
        elif kind is str:
            return str(value).lower() if isinstance(value, bool) else str(value)
        elif kind is list:
            return str(value).split()
        elif kind is int and re.fullmatch(r"-?[0-9]{0,18}", str(value)):
            return int(value or 0)
        elif kind is bool:
            with suppress(KeyError):
                return _FLAGS[str(value).lower()]
        raise ConfigError(f"{self.place(key)}: {key} is of the wrong type; write {_WANTED.get(kind, 'one value')}")
