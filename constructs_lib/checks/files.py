"""Reads a user's file, up to a limit."""

import os
import re
from pathlib import Path

from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.errors import ConfigError
from constructs_lib.checks.tokens import is_token

_MAY_HOLD_SECRETS = re.compile(r"(^|/)\.(git|tools|terraform)/|\+\d+\+\d+\.private$|\.tfstate(\.|$)")


def user_path(argument: str, value: object) -> Path:
    """Returns the path with `~` expanded. A wrong value is not quoted, because it may be the file's content."""
    if not isinstance(value, str | os.PathLike):
        raise ConfigError(f"{argument} is {type_of(value)}; pass a string or a path")
    if is_token(value) or re.search(r"[\n\0]", str(os.fspath(value))):
        raise ConfigError(f"{argument} is not a path that is known at synth; name one file")
    return Path(os.path.expanduser(value))  # noqa: PTH111 - Path's own raises for an unknown user


def read_bytes(path: Path, limit: int, fix: str = "split it") -> bytes:
    """Reads a file of at most `limit` bytes. The limit must be a whole number of MiB."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot read {path}: {getattr(error, 'strerror', error)}; correct the path") from None
    if len(content) > limit:
        raise ConfigError(f"{path} is larger than {limit >> 20} MiB; {fix}")
    return content


def read_text(path: Path, limit: int) -> str:
    """Reads a UTF-8 file. A byte order mark is dropped, and line ends are kept as they are."""
    content = read_bytes(path, limit)
    try:
        text = content.decode("utf-8-sig")
        wrong = content.find(b"\0")  # as in UTF-16
    except UnicodeDecodeError as error:
        wrong = len(content) - len(error.object) + error.start
    if wrong >= 0:
        line = content.count(b"\n", 0, wrong) + 1
        raise ConfigError(f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8")
    return text


def check_inside_project(what: str, path: Path, first: Path) -> None:
    """Checks a file that `first` includes. Its text ends up in plans, so it must belong to the project."""
    real = Path(os.path.realpath(path))
    root = next((root for root in (first.resolve().parent, Path.cwd()) if real.is_relative_to(root)), None)
    if root is None:
        raise ConfigError(f"{what} is outside the project and the folder of {first.name}; move it into one of them")
    renamed_key = real.suffix == ".private" and os.path.lexists(real.with_suffix(".key"))
    if renamed_key or _MAY_HOLD_SECRETS.search(real.relative_to(root).as_posix()):
        raise ConfigError(f"{what} is a file that may hold secrets; name another")
