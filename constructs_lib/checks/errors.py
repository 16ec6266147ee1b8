"""The errors and warnings for mistakes in a user's input."""

import difflib
import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, wraps
from pathlib import Path
from types import TracebackType
from typing import ParamSpec, Self, TypeVar

from constructs_lib.checks.annotations import mistyped, type_of

VALIDATION_FAILED = "Validation failed with the following errors:"  # CDKTF's words, which programs may look for
_LIBRARY = Path(__file__).parent.parent
_MAX_SHOWN_CHARACTERS = 80
_T = TypeVar("_T")
_P = ParamSpec("_P")


class ConfigError(ValueError):
    """Input that Gatehouse refuses.

    Args:
        problems: One line for each mistake, with its place, the value and the fix. They are kept as `problems`.
    """

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class ConfigWarning(UserWarning):
    """A warning about input that is accepted but probably a mistake. Constructs use CDKTF's warnings instead."""


def _print_plainly(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Prints an uncaught refusal with no traceback. Any other error keeps its traceback."""
    if isinstance(error, ConfigError):
        frames = [f for f in traceback.extract_tb(trace) if Path(f.filename).is_file()]
        callers = [f for f in frames if _is_user_code(f.filename)]
        origin = f" in {callers[-1].filename}, line {callers[-1].lineno}" if callers else ""
        print(f"ConfigError{origin}:", *error.problems, sep="\n  ", file=sys.stderr)
    elif isinstance(error, RuntimeError) and str(error).removeprefix("Error: ").startswith(VALIDATION_FAILED):
        print(error, file=sys.stderr)
    else:
        _earlier_hook(kind, error, trace)


# Only the process of a CDKTF app gets the hook: tests and other programs that import the library keep their own.
_earlier_hook = sys.excepthook
_script = Path(sys.argv[0])
if not sys.flags.dev_mode and (
    "CDKTF_OUTDIR" in os.environ or (_script.is_file() and _script.with_name("cdktf.json").is_file())
):
    sys.excepthook = _print_plainly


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
    """Names one call of a construct's method, with its file and line, for messages that are reported at synth."""

    def __init__(self, text: str) -> None:
        self._text = f"{text} at {caller()}"

    def __str__(self) -> str:
        return self._text


class Problems:
    """Collects the mistakes at one place, and raises them together when its `with` block ends."""

    def __init__(self, place: str = "") -> None:
        self._prefix = f"{place}: " if place else ""
        self._call: tuple[Callable[..., object], Mapping[str, object]] | None = None
        self._mistyped: dict[str, str] = {}
        self.found: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, ConfigError):
            self.add(*error.problems)
        elif isinstance(error, Exception) and self._call:
            # A check failed on a value that it cannot handle. That is the user's mistake if the value has a wrong type.
            if not self.found:
                self.add(*mistyped(*self._call, deep=True).values())
            if not self.found:
                return
        elif error is not None:
            return
        for argument, general in self._mistyped.items():
            about_it = re.compile(rf"{re.escape(self._prefix)}(its )?{argument}\b")
            if sum(1 for message in self.found if about_it.match(message)) > 1:
                self.found.remove(self._prefix + general)  # the argument's own check has better advice
        if self.found:
            raise ConfigError(*self.found) from None

    def check_types(self, function: Callable[..., object], given: Mapping[str, object]) -> Self:
        """Records each of the `given` arguments that does not fit its annotation in `function`, or in a class."""
        self._call = (function, dict(given))
        self._mistyped = mistyped(function, given, deep=False)
        self.add(*self._mistyped.values())
        return self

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
        """True if `value` is a collection. A bare string is refused, as it would be read letter by letter."""
        if isinstance(value, Iterable) and not isinstance(value, str | bytes):
            return True
        items = "" if value is None else shown(value) if isinstance(value, str | int) else "..."
        self.add(f"{argument} must be a list; write {argument}=[{items}]")
        return False

    def members(self, argument: str, value: Iterable[_T]) -> tuple[_T, ...]:
        """Returns `value` as a tuple, or an empty one if it is not a collection. A set is sorted, so synth repeats."""
        if isinstance(value, set | frozenset):
            return tuple(sorted(value, key=lambda member: str(getattr(getattr(member, "node", 0), "path", member))))
        return tuple(value) if self.listed(argument, value) else ()

    def keyed(self, argument: str, value: Mapping[str, _T] | None) -> dict[str, _T]:
        """Returns `value` as a dict. A wrong value is not quoted, because it may hold a secret."""
        if not isinstance(value, Mapping | None):
            self.add(f"{argument} is {type_of(value)}; pass a dict")
        return dict(value) if isinstance(value, Mapping) else {}

    def texts(self, argument: str, value: Mapping[str, str] | None) -> dict[str, str]:
        """Checks and returns `value` as a dict of strings, such as labels or annotations."""
        members = self.keyed(argument, value)
        for key, text in members.items():
            if not isinstance(text, str):
                self.add(f"{argument}[{shown(key)}] is {shown(text)}; write it as a string")
        return members


def value_problems(value: object, place: str | None = None) -> Problems:
    """The checks of a dataclass's fields, starting with their types."""
    return Problems(type(value).__name__ if place is None else place).check_types(type(value), vars(value))


def checks_types(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Makes a public method refuse an argument of the wrong type. Its own errors pass through unchanged."""
    signature = inspect.signature(function)

    @wraps(function)
    def checked(*positional: _P.args, **keywords: _P.kwargs) -> _T:
        given = signature.bind_partial(*positional, **keywords).arguments
        wrong = mistyped(function, given, deep=False)
        try:
            if not wrong:
                return function(*positional, **keywords)
        except (AttributeError, TypeError):
            if not (wrong := mistyped(function, given, deep=True)):
                raise
        raise ConfigError(*(f"{function.__qualname__}: {message}" for message in wrong.values())) from None

    return checked


def shown(value: object) -> str:
    """Formats a value for a message. It is escaped, and shortened if it is long."""
    text = repr(value)
    return text if len(text) <= _MAX_SHOWN_CHARACTERS else f"{text[:_MAX_SHOWN_CHARACTERS]}..."


def nearest(word: str, known: Iterable[str]) -> str | None:
    """Returns the known word that `word` is probably a misspelling of, if any."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.75)
    return by_lower_case[matches[0]] if matches else None
