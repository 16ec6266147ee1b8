"""The file that records which port each service was given: TOML, with one line for each."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

from constructs_lib.checks.arguments import MAX_PORT
from constructs_lib.checks.errors import ConfigError, Problems, shown

VERSION = 1
MAX_BYTES = 2**22  # room for the 16,383 ports of the usual range
MAX_LINE_LENGTH = 1000
MAX_KEY_PARTS = 2  # as in `ports."a"`; the parts of a key take quadratic time to parse
MAX_MARKS = 2 * MAX_PORT + 10  # of `=`, `.`, `,` and brackets: an entry has at most two, and a port of its own
MAX_PROBLEMS = 20
_STRING = re.compile(r""" "(?>[^"\\]|\\.)*+" | '[^']*+' """, re.VERBOSE)
_MARK = re.compile(r"[=.,[{]")
_HEADER = "# The ports that Gatehouse picked. Commit this file. Synth rewrites it, and keeps no other comment."
_RESTORE = "restore it from git, or delete it to have every port picked again"


def read(path: Path) -> dict[str, int]:
    """Returns the recorded ports, or none if there is no such file."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path} is larger than {MAX_BYTES >> 20} MiB; is it the lock file?")
    text = content.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ConfigError(f"{path} is UTF-16 or binary; save it as UTF-8 text")
    # No key has a `#`, so one always starts a comment.
    text = re.sub("#.*", "", "\n".join(text.splitlines()))
    _check_lines(path, text)
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        reason = str(error).replace("Cannot overwrite a value", "a service is there twice")
        raise ConfigError(f"{path} is not valid TOML: {reason}; correct it, or restore it from git") from None
    return _ports(path, document)


def _check_lines(path: Path, text: str) -> None:
    """Refuses what cannot be a lock file before tomllib gets it, because that would take many seconds to say so."""
    marks = 0
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        if len(line) > MAX_LINE_LENGTH:
            raise ConfigError(
                f"{path}:{number}: this line has over {MAX_LINE_LENGTH:,} characters; is it the lock file?"
            )
        if line.startswith(("<<<<<<<", "=======", ">>>>>>>", "|||||||")):
            raise ConfigError(
                f"{path}:{number}: this is a merge-conflict marker; keep both sides, and drop the markers"
            )
        bare = _STRING.sub("", line)
        if bare.count(".") >= MAX_KEY_PARTS:
            raise ConfigError(
                f"{path}:{number}: this is nested deeper than {MAX_KEY_PARTS} levels; is it the lock file?"
            )
        marks += len(_MARK.findall(bare)) or 1
        if marks > MAX_MARKS:
            raise ConfigError(f"{path} has more entries than there are ports; is it the lock file?")


def _ports(path: Path, document: dict[str, object]) -> dict[str, int]:
    version, ports = document.pop("version", None), document.pop("ports", None)
    if type(version) is int and version > VERSION:
        raise ConfigError(f"{path} has version {version}, and this Gatehouse reads {VERSION}; upgrade Gatehouse")
    if version != VERSION or not isinstance(ports, dict) or document:
        raise ConfigError(f"{path} must hold `version = {VERSION}` and `[ports]`, and nothing else; {_RESTORE}")
    owners: dict[int, str] = {}
    with Problems(str(path)) as problems:
        for key, port in ports.items():
            if len(problems.found) == MAX_PROBLEMS:
                problems.add(f"the rest is not checked; correct those {MAX_PROBLEMS} first")
                break
            if not re.fullmatch(r"[-a-z0-9]+/[-a-z0-9]+ -> [-a-z0-9]+/[-a-z0-9]+:([0-9]+|late)", key):
                problems.add(f'{shown(key)} is not like "ingress/public -> git/ssh:22"; correct the line, or delete it')
            elif type(port) is not int or not 1 <= port <= MAX_PORT:
                problems.add(f"{shown(key)} has the port {shown(port)}; write a number from 1 to {MAX_PORT}")
            elif (first := owners.setdefault(port, key)) != key:
                problems.add(
                    f'"{first}" and "{key}" both have port {port}, as can happen when two branches merge; '
                    "delete the line of the one that is not deployed yet, and synth again"
                )
    return ports


def write(path: Path, ports: Mapping[str, int]) -> None:
    """Replaces the file in one step."""
    entries = (f"{json.dumps(key)} = {ports[key]}" for key in sorted(ports))
    text = "\n".join([_HEADER, f"version = {VERSION}", "", "[ports]", *entries, ""])
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        try:
            with draft.open("wb") as file:
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}; it is as it was") from None
