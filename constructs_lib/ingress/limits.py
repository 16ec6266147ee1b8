"""The limits on a request's size and time."""

import re
from dataclasses import dataclass

from constructs_lib.checks.errors import Problems, shown

MAX_TIMEOUT = 3600  # seconds; both engines give a request this long to arrive
_SIZE_UNITS = ("", "K", "M", "G")


@dataclass(frozen=True)
class BodySize:
    """Parses a size in nginx's units, which are powers of 1024."""

    number: int
    unit: str

    @classmethod
    def checked(cls, problems: Problems, size: int | str | None) -> "BodySize | None":
        match = re.fullmatch(r"([1-9][0-9]{0,11})(?:([KMG])I?)?", str(size).upper())
        if match is None and size is not None:
            problems.add(f"max_body_size is {shown(size)}; write bytes or a size such as '200M', or None for any")
        return cls(int(match[1]), match[2] or "") if match else None

    @property
    def bytes(self) -> int:
        return self.number << 10 * _SIZE_UNITS.index(self.unit)

    def __str__(self) -> str:
        return f"{self.number}{self.unit}"
