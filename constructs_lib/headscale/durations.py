"""Lengths of time, as headscale's files write them."""

import re
from datetime import timedelta

_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = rf"([0-9]{{1,10}}(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})"


def go_duration(text: object) -> timedelta | None:
    """Parses a time such as '1h30m', as Go's time.ParseDuration does.

    Returns None for other text, and for a negative time.
    """
    if not re.fullmatch(rf"0|(?:{_PART}){{1,7}}", str(text)):
        return None
    return timedelta(seconds=sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, str(text))))
