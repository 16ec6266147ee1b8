"""How user input is refused."""

import difflib
import inspect
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import TracebackType
from typing import Self, TypeVar

_LIBRARY = Path(__file__).parent.parent
_MAX_SHOWN_CHARACTERS = 80
_T = TypeVar("_T")


class ConfigError(ValueError):
    """Input that Gatehouse refuses. `problems` has one line per mistake: its place, the value and the fix."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems
        print_refusals_plainly()

    def __str__(self) -> str:
        return "\n".join(self.problems)


class ConfigWarning(UserWarning):
    """Input that is accepted but probably not meant, where there is no construct to carry a CDKTF warning."""


def print_refusals_plainly() -> None:
    """Has an uncaught refusal print with no traceback, except under `python -X dev`. Other errors keep theirs."""
    if not isinstance(sys.excepthook, _PlainReport):
        sys.excepthook = _PlainReport()


class _PlainReport:
    def __init__(self) -> None:
        self._previous = sys.excepthook

    def __call__(self, kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if sys.flags.dev_mode:
            self._previous(kind, error, trace)
        elif isinstance(error, ConfigError):
            frames = [f for f in traceback.extract_tb(trace) if Path(f.filename).is_file()]
            callers = [f for f in frames if _is_user_code(f.filename)]
            origin = f" in {callers[-1].filename}, line {callers[-1].lineno}" if callers else ""
            print(f"ConfigError{origin}:", *error.problems, sep="\n  ", file=sys.stderr)
        elif isinstance(error, RuntimeError) and str(error).removeprefix("Error: ").startswith("Validation failed"):
            # CDKTF throws from Node. Its advice to skip validation, and the JavaScript stack, follow a blank line.
            print(str(error).split("\n\n")[0], file=sys.stderr)
        else:
            self._previous(kind, error, trace)


@cache
def _is_user_code(file_name: str) -> bool:
    path = Path(file_name)
    return not path.is_relative_to(_LIBRARY) and "jsii" not in path.parts and path.name != "contextlib.py"


def caller() -> str:
    """The file and line of the call that entered the library."""
    frame = inspect.currentframe()
    while frame and not _is_user_code(frame.f_code.co_filename):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else "code"


class Call:
    """One call of a construct's method, for messages that come at synth. Two calls from one line are still two."""

    def __init__(self, text: str) -> None:
        self._text = f"{text} at {caller()}"

    def __str__(self) -> str:
        return self._text


class Problems:
    """Collects the mistakes at one place, and raises them together when its `with` block ends."""

    def __init__(self, place: str = "") -> None:
        self._prefix = f"{place}: " if place else ""
        self.found: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, ConfigError):
            self.add(*error.problems)
        elif error is not None:
            return
        if self.found:
            raise ConfigError(*self.found) from None

    def add(self, *messages: str) -> None:
        self.found.extend(self._prefix + message for message in messages)

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Records a ConfigError from the block and carries on."""
        try:
            yield
        except ConfigError as error:
            self.add(*error.problems)

    def choice(self, argument: str, value: object, allowed: Sequence[str]) -> None:
        if value not in allowed:
            self.add(f"{argument} is {shown(value)}; use one of {', '.join(allowed)}")

    def listed(self, argument: str, value: object) -> bool:
        """Whether `value` is a collection. A bare string would otherwise be taken letter by letter."""
        if isinstance(value, Iterable) and not isinstance(value, str | bytes):
            return True
        self.add(f"{argument} must be a list; write {argument}=[{'' if value is None else shown(value)}]")
        return False

    def members(self, argument: str, value: Iterable[_T]) -> tuple[_T, ...]:
        """`value` as a tuple, which is empty if it is no collection. A set is sorted, so that every synth is alike."""
        if isinstance(value, set | frozenset):
            return tuple(sorted(value, key=lambda member: str(getattr(getattr(member, "node", 0), "path", member))))
        return tuple(value) if self.listed(argument, value) else ()

    def keyed(self, argument: str, value: Mapping[str, _T] | None) -> dict[str, _T]:
        """`value` as a dict. It is not quoted back, as what was meant for `env` may hold a secret."""
        if not isinstance(value, Mapping | None):
            self.add(f"{argument} is a {type(value).__name__}; pass a dict")
        return dict(value) if isinstance(value, Mapping) else {}

    def texts(self, argument: str, value: Mapping[str, str] | None) -> dict[str, str]:
        """`value` as a dict of strings, such as labels or annotations."""
        members = self.keyed(argument, value)
        for key, text in members.items():
            if not isinstance(text, str):
                self.add(f"{argument}[{shown(key)}] is {shown(text)}; write it as a string")
        return members

    def typed(self, argument: str, value: object, kind: type, *, optional: bool = False) -> None:
        if not isinstance(value, kind) and not (optional and value is None):
            fix = "use True or False" if kind is bool else f"pass a {kind.__name__}"
            self.add(f"{argument} is {shown(value)}; {fix}")


def shown(value: object) -> str:
    """A value as a message quotes it: escaped, and cut if it is long."""
    text = repr(value)
    return text if len(text) <= _MAX_SHOWN_CHARACTERS else f"{text[:_MAX_SHOWN_CHARACTERS]}..."


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` is probably a misspelling of."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.75)
    return by_lower_case[matches[0]] if matches else None
