"""Reads HuJSON, which is JSON with comments and trailing commas, and keeps each string's line."""

import json
import re
import unicodedata
from pathlib import Path
from typing import Any

from constructs_lib.checks.arguments import MAX_CONFIG_MAP_BYTES, MAX_DEPTH
from constructs_lib.checks.errors import ConfigError, shown
from constructs_lib.checks.files import read_text

_STRING = r'"(?>[^"\\\n]|\\.)*+"?'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|//.*|/\*(?s:.*?)(?:\*/|\Z)")
_STRING_OR_LAST_COMMA = re.compile(rf"({_STRING}|[\[{{,:]\s*+,)|,(?=\s*+[\]}}])")


class Text(str):
    """A string that knows its line in the file."""

    line: int


def read(path: Path) -> Any:
    return parse(read_text(path, MAX_CONFIG_MAP_BYTES), str(path))


def parse(text: str, path: str) -> Any:
    # The json module reports no positions, so each string carries its line through it, as `"12 the string"`.
    source = re.sub(r"\r\n?", "\n", text)
    line, counted = 1, 0

    def numbered(found: re.Match[str]) -> str:
        nonlocal line, counted
        line, counted = line + source.count("\n", counted, found.start()), found.start()
        if found[0].startswith("/*") and not found[0][2:].endswith("*/"):
            raise ConfigError(f"{path}:{line}: this comment never ends; close it with */")
        return f'"{line} {found[0][1:]}' if found[0][0] == '"' else " " + "\n" * found[0].count("\n")

    def restored(value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(value, str):
            number, _, content = value.partition(" ")
            text = Text(content)
            text.line = int(number)
            return text
        if isinstance(value, tuple):
            members = {}
            for key, member in value:
                if (key := restored(key, depth)) in members:
                    raise ConfigError(f"{path}:{key.line}: {shown(key)} is there twice; merge the two")
                members[key] = restored(member, depth + 1)
            return members
        return [restored(member, depth + 1) for member in value] if isinstance(value, list) else value

    plain = _STRING_OR_LAST_COMMA.sub(r"\1", _STRING_OR_COMMENT.sub(numbered, source))
    if not plain.strip():
        raise ConfigError(f'{path} has no policy; write {{"acls": []}} to allow nothing')
    try:
        return restored(json.loads(plain, object_pairs_hook=tuple), 0)
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at").removesuffix(" starting")
        letter, fix = plain[error.pos : error.pos + 1], "correct it, or the line before"
        if letter == "#":
            fix = "write comments with //"
        elif not letter.isascii():
            fix = f"replace its {unicodedata.name(letter, 'character').lower()} with plain ASCII"
        raise ConfigError(f"{path}:{error.lineno}: this is not HuJSON ({reason}); {fix}") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested deeper than {MAX_DEPTH} levels; flatten it") from None
    except ConfigError:
        raise
    except ValueError:
        raise ConfigError(f"{path} has a number with too many digits; write it as a string") from None
