"""Keeps track of which settings were read, and of what must be said about the others."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from constructs_lib.checks.errors import ConfigError
from gatehouse.importing.documents import Place
from gatehouse.importing.ingress.manifest import flag
from gatehouse.importing.program import Program
from gatehouse.importing.python import Comment

_SECRET = (
    r"authorization|cookie|credential|dsn|hmac|hook|jwt|key|passw|passphrase|pwd|secret|signature|token"
    r"|(?<![a-z])(?:pass|sig)(?![a-z])|auth(?![-\w.])"
)
_SECRET_NAME = re.compile(f"(?i){_SECRET}")
_SECRET_TEXT = re.compile(
    r"(?i)\b(?:basic|bearer)\s+\S{8}|^\s*(?:basic|bearer|token)\s+\S+\s*$|://[^/\s]*@|://hooks\.|/webhooks?/"
    r"|[?&][^=&]*(?:key|passw|secret|sig|token)[^=&]*="
    rf"""|(?:{_SECRET})[-\w]{{0,40}}(?:["']|\s?=|\s?:(?![\d/]))"""  # a parameter, or a name in JSON or YAML
)
_RANDOM_WORD = re.compile(r"(?=[A-Za-z]{0,64}\d)(?=\d{0,64}[A-Za-z])[A-Za-z\d]{16}|[a-f\d]{8}(-[a-f\d]{4}){3}")


def may_be_secret(name: str, value: str) -> bool:
    """True for a header, annotation or URL whose value should not be in a program."""
    return bool(value) and bool(_SECRET_NAME.search(name) or _SECRET_TEXT.search(value))


def looks_random(value: str) -> bool:
    """True for a text that has a generated word, such as a proxy sends to prove itself to the app."""
    return bool(_RANDOM_WORD.search(value))


@dataclass(frozen=True)
class Setting:
    text: str
    place: Place


class Notes:
    """The annotations of one Ingress, or the settings of one controller."""

    def __init__(self, program: Program, subject: str, place: Place, settings: Mapping[str, Setting]) -> None:
        self.program, self.subject, self.place, self.settings = program, subject, place, settings
        self.comments: dict[Comment, None] = {}
        self.undecided: dict[str, None] = {}
        """The names of the guards that were left over."""
        self.left: set[str] = set()
        """The names of all that was left over."""
        self._taken: set[str] = set()

    def peek(self, name: str) -> str:
        return self.settings[name].text.strip() if name in self.settings else ""

    def take(self, *names: str) -> str:
        """The first of these that has a value. All of them count as read."""
        self._taken.update(names)
        return next(filter(None, map(self.peek, names)), "")

    def is_on(self, name: str, default: bool = False) -> bool:
        """ingress-nginx takes the default for a value that is no flag."""
        value = flag(self.take(name))
        return default if value is None else value

    def unread(self, *starts: str) -> list[str]:
        """The names that have a value and were not taken. They count as read from now on."""
        names = [name for name in sorted(self.settings) if name not in self._taken and name.startswith(starts or "")]
        return [name for name in names if self.take(name)]

    def leave(self, name: str, text: str, *, guard: bool = False, place: Place | None = None) -> None:
        """`text` follows the name in a sentence, and must not quote a value that could be a secret."""
        self._taken.add(name)
        self.left.add(name)
        place = place or (self.settings[name].place if name in self.settings else self.place)
        self.comments[self.program.leave(place, self.subject, f"{name} {text}", guard=guard)] = None
        if guard:
            self.undecided[name] = None

    def remark(self, text: str) -> None:
        """A comment that needs no decision."""
        self.comments[Comment(text)] = None

    def change(self, text: str) -> None:
        self.program.change(text, self.subject)

    @contextmanager
    def trying(self, name: str, *, guard: bool = False, place: Place | None = None) -> Iterator[None]:
        """Leaves `name` over if the library refuses a value that the block makes from it."""
        try:
            yield
        except ConfigError as error:
            reason = error.problems[0]
            reason = "its value is not one that a route takes" if _SECRET_TEXT.search(reason) else reason
            self.leave(name, f"cannot be carried over: {reason}", guard=guard, place=place)
