"""A generated ConfigMap's content and name suffix, by the rules of kustomize 5.8."""

import base64
import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, TypeVar

from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.arguments import MAX_CONFIG_MAP_BYTES, check_data_key
from constructs_lib.checks.errors import ConfigError, Problems, shown
from constructs_lib.checks.files import read_bytes, read_text, user_path
from constructs_lib.checks.tokens import is_token

File: TypeAlias = str | os.PathLike[str]

MAX_ENV_LINE_BYTES = 2**16 - 1  # bufio.MaxScanTokenSize, less the line end: kustomize drops the rest of the file
MAX_LISTED_LINES = 20

_T = TypeVar("_T")
_KEY = re.compile(r"[-._a-zA-Z0-9]+")
_KEY_RULE = "with only letters, digits, '-', '_' and '.' before the '='"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
# Go's unicode.IsSpace
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


class Content:
    """Collects keys and their bytes. A value is never quoted back, as an env file may hold a secret."""

    def __init__(self, problems: Problems, root: Path | None = None) -> None:
        """With `root`, paths start there, and cannot leave it."""
        self.data: dict[str, bytes] = {}
        self._problems, self._root = problems, root
        self._places: dict[str, str] = {}
        self._size = 0

    def add_envs(self, envs: Sequence[File]) -> None:
        for index, file in enumerate(_listed(self._problems, "envs", envs)):
            with self._problems.catching():
                if isinstance(file, str) and "=" in file and not self._path("envs", file).exists():
                    raise ConfigError(f"envs[{index}] names no file; a 'key=value' belongs in literals=")
                for place, key, value in _env_pairs(self._path(f"envs[{index}]", file)):
                    self._add(place, key, value.encode())

    def add_literals(self, literals: Sequence[str] | Mapping[str, str]) -> None:
        for place, key, value in literal_pairs(self._problems, literals):
            if is_token(value) or re.search("[\ud800-\udfff]", value):
                self._problems.add(f"{place} is not text that is known at synth, when the name is made; write it out")
            else:
                self._add(place, key, value.encode())

    def add_files(self, files: Sequence[File] | Mapping[str, File]) -> None:
        for place, key, file in file_pairs(self._problems, files):
            with self._problems.catching():
                content = read_bytes(self._path(place, file), MAX_CONFIG_MAP_BYTES, "put it into an image or a Volume")
                if self._root is not None and content.startswith(_LFS_POINTER):
                    raise ConfigError(f"{place}: {file} is only a pointer of Git LFS; give a folder that has the file")
                self._add(place, key, content)

    def _add(self, place: str, key: str, value: bytes) -> None:
        with self._problems.catching(), Problems(place) as problems:
            check_data_key(problems, key)
            if self._places.setdefault(key, place) != place:
                problems.add(f"the key {shown(key)} is also in {self._places[key]}; remove or rename one")
            if self._size <= MAX_CONFIG_MAP_BYTES < self._size + len(value):
                problems.add(
                    f"with it the values take {self._size + len(value):,} bytes, and a ConfigMap holds "
                    f"{MAX_CONFIG_MAP_BYTES:,}; split them over several generators"
                )
        self._size += len(value)
        self.data[key] = value

    def _path(self, place: str, file: object) -> Path:
        path = user_path(place, file)
        if self._root is None:
            return path
        if not Path(os.path.realpath(self._root / path)).is_relative_to(self._root.resolve()):
            raise ConfigError(f"{place}: {shown(file)} leads out of the source; give a path inside it")
        return self._root / path


def _listed(problems: Problems, argument: str, value: Sequence[_T]) -> tuple[_T, ...]:
    if isinstance(value, str):
        problems.add(f"{argument} must be a list; put it in [ ]")
        return ()
    return problems.members(argument, value)


def literal_pairs(problems: Problems, literals: Sequence[str] | Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    """Yields the place, key and value of each literal. In the form `key=value`, one pair of quotes is removed."""
    if isinstance(literals, Mapping):
        for key, value in literals.items():
            if isinstance(value, str):
                yield f"literals[{shown(key)}]", key, value
            else:
                problems.add(f"literals[{shown(key)}] is {type_of(value)}; write it as a string")
        return
    for index, literal in enumerate(_listed(problems, "literals", literals)):
        key, equals, value = literal.partition("=") if isinstance(literal, str) else ("", "", "")
        if not equals or not _KEY.fullmatch(key):
            problems.add(f"literals[{index}] has no key and value; write 'key=value', {_KEY_RULE}")
            continue
        quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
        yield f"literals[{index}]", key, value[1:-1] if quoted else value


def file_pairs(problems: Problems, files: Sequence[File] | Mapping[str, File]) -> Iterator[tuple[str, str, File]]:
    """Yields the place, key and path of each file."""
    if isinstance(files, Mapping):
        yield from ((f"files[{shown(key)}]", key, file) for key, file in files.items())
        return
    for index, file in enumerate(_listed(problems, "files", files)):
        match file.split("=") if isinstance(file, str) else [file]:
            case [str() | os.PathLike() as path] if path:
                yield f"files[{index}]", Path(path).name, path
            case [str(key), str(path)] if key and path:
                yield f"files[{index}]", key, path
            case _:
                problems.add(f"files[{index}] is {shown(file)}; write 'path' or 'key=path', with no other '='")


def _env_pairs(path: Path) -> list[tuple[str, str, str]]:
    pairs, open_quote = [], None
    with Problems() as problems:
        for number, raw in enumerate(read_text(path, MAX_CONFIG_MAP_BYTES).split("\n"), 1):
            place, line = f"{path}:{number}", raw.removesuffix("\r").lstrip(_SPACES)
            key, equals, value = line.partition("=")
            if "\r" in line:
                raise ConfigError(f"{place}: a carriage return is inside this line; save the file with LF or CRLF")
            if len(problems.found) == MAX_LISTED_LINES:
                raise ConfigError(f"{place}: the rest is not read; is this an env file?")
            if len(raw.encode()) > MAX_ENV_LINE_BYTES:
                problems.add(
                    f"{place}: this line is longer than {MAX_ENV_LINE_BYTES:,} bytes; pass the value in files="
                )
            elif not line or line.startswith("#"):
                continue
            elif open_quote and not (equals and _KEY.fullmatch(key)):
                raise ConfigError(f"{open_quote}: a value ends with its line; pass one of several lines in files=")
            elif not _KEY.fullmatch(key):
                problems.add(f"{place}: write KEY=value on one line, with no `export`, {_KEY_RULE}")
            else:
                open_quote = place if value[:1] in ("'", '"') and value.count(value[0]) == 1 else None
                pairs.append((place, key, value))
    return pairs


def as_text(value: bytes) -> str | None:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return None


def suffix(data: Mapping[str, bytes]) -> str:
    texts = {key: text for key, value in data.items() if (text := as_text(value)) is not None}
    binary = {key: _wrapped_base64(value) for key, value in data.items() if key not in texts}
    hashed = {"kind": "ConfigMap", "name": "", "data": texts or "", **({"binaryData": binary} if binary else {})}
    encoded = json.dumps(hashed, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    as_go_does = re.sub("[<>&\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", encoded)
    return hashlib.sha256(as_go_does.encode()).hexdigest()[:10].translate(str.maketrans("013ae", "ghkmt"))


def _wrapped_base64(value: bytes) -> str:
    text = base64.b64encode(value).decode()
    return text if len(text) < 70 else re.sub(".{1,70}", "\\g<0>\n", text)
