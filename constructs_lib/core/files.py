"""Reads a user's file, up to a limit."""

from pathlib import Path

from constructs_lib.core.errors import ConfigError


def read_bytes(path: Path, limit: int, fix: str = "split it") -> bytes:
    """`limit` is a whole number of MiB, in bytes."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot read {path}: {getattr(error, 'strerror', error)}; correct the path") from None
    if len(content) > limit:
        raise ConfigError(f"{path} is larger than {limit >> 20} MiB; {fix}")
    return content


def read_text(path: Path, limit: int) -> str:
    """Without a byte order mark, and with its line ends as they are."""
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
