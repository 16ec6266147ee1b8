"""headscale's REST API, and what its lists say about a key."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from .web import Endpoint, Object

_LONG_KEY = re.compile(r"(hskey-(?:auth|api)-[-\w]{12}-)[-\w]{64}")
_CLOCK_SLACK = timedelta(minutes=1)


def now() -> datetime:
    return datetime.now(UTC)


def expiration(key: Object) -> datetime:
    return datetime.fromisoformat(key["expiration"]) if key.get("expiration") else datetime.max.replace(tzinfo=UTC)


def is_live(key: Object) -> bool:
    return expiration(key) > now()


def is_fresh(key: Object, lifetime: timedelta) -> bool:
    """Whether it is in the first two thirds of `lifetime`."""
    return lifetime / 3 < expiration(key) - now() < lifetime + _CLOCK_SLACK


def listed(keys: list[Object], value: str) -> Object | None:
    """The entry for the key `value`. A list has only the start of a key, unless that is from before headscale 0.28."""
    shown = f"{found[1]}***" if (found := _LONG_KEY.fullmatch(value)) else value.replace("*", "")
    return next((key for key in keys if value and key.get("key", key.get("prefix")) == shown), None)


class Headscale:
    def __init__(self, endpoint: Endpoint, api_key: str) -> None:
        self._endpoint, self._api_key = endpoint, api_key

    def call(self, method: str, path: str, **body: Any) -> Object:
        return self._endpoint.request(self._api_key, method, f"/api/v1/{path}", body or None)

    def every(self, path: str, field: str) -> list[Object]:
        return list(self.call("GET", path).get(field) or ())
