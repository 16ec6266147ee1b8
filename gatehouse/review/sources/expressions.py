"""Evaluates the strings of cdk.tf.json as far as possible without Terraform, and names what the others refer to."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from constructs_lib.checks.arguments import short_hash
from constructs_lib.contract import HELD, Role
from gatehouse.review.documents import from_json
from gatehouse.review.model import UNKNOWN, Body

_LOCAL = re.compile(r"\blocal\.([-\w]+)")
_REFERENCE = r"[a-z_]\w*\.[a-z_][-\w]*(?:\.[-\w]+|\[\d+\])*"
_FILE = re.compile(r'(jsondecode\()?file\("([^"$\\]+)"\)\)?')
_LATE = re.compile(
    r'("(?:\\")?«\d+»(?:\\")?") = (?:trimsuffix\(trimprefix\()?replace\(replace\(jsonencode\((local\.[-\w]+)'
)
_PLUMBING = re.compile(
    rf"data\.(?=kubernetes_service_v1\.{Role.ADDRESS}_)|(?<=kubernetes_service_v1\.)(?:{Role.ADDRESS}|service)_"
)
_MAX_LOCALS_DEEP = 20


def _parts(text: str) -> Iterator[tuple[str, bool]]:
    """Yields each piece of a template, and whether it is an expression."""
    start = 0
    while found := re.compile(r"([$%])\1\{|\$\{").search(text, start):
        yield text[start : found.start()], False
        start, closers = found.end(), ["}"]
        if found[1]:
            yield found[0][1:], False
            continue
        for mark in re.compile(r'\\.|\$\$\{|\$?\{|[}"]').finditer(text, start):
            if mark[0] == closers[-1]:
                closers.pop()
            elif mark[0] == "${" or (mark[0] in '{"' and closers[-1] == "}"):
                closers.append('"' if mark[0] == '"' else "}")
            if not closers:
                yield text[start : mark.start()], True
                start = mark.end()
                break
    yield text[start:], False


class Evaluator:
    def __init__(self, folder: Path, local_values: Body) -> None:
        self._folder, self._locals = folder, local_values

    def __call__(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self(key): self(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self(member) for member in value]
        if not isinstance(value, str) or "{" not in value:
            return value
        parts = [self._expression(text) if is_code else text for text, is_code in _parts(value) if text]
        return parts[0] if len(parts) == 1 else "".join(map(str, parts))

    def _expression(self, text: str) -> Any:
        if text in ('"$"', '"%"'):
            return text[1]
        if text.startswith(f"local.{HELD}"):  # copies of another stack's routes, which only exist during a move
            return "{}"
        if file := _FILE.fullmatch(text):
            path = (self._folder / file[2]).resolve()
            if path.is_relative_to(self._folder.resolve()) and path.is_file():
                content = path.read_text(encoding="utf-8", errors="replace")
                return from_json(content) if file[1] else content
        if text.startswith("jsonencode({ late = {"):  # the bundled chart's values that only Terraform knows
            late = {json.loads(marker): self._expression(local) for marker, local in _LATE.findall(text)}
            return json.dumps(
                {"late": {marker: f'"{name}"' if marker[0] == '"' else name for marker, name in late.items()}}
            )
        for _ in range(_MAX_LOCALS_DEEP):
            text = _LOCAL.sub(lambda name: str(self._locals.get(name[1], "")), text)
        text = _PLUMBING.sub("", text)
        references = list(dict.fromkeys(re.findall(_REFERENCE, re.sub(r'"[^"${]*"', "", text))))
        sources = (
            " and ".join(re.sub(r"\[(\d+)\]", r".\1", reference) for reference in references[:2]) or "an expression"
        )
        # The hash makes a different expression with the same references show as a change.
        formula = "" if re.fullmatch(rf"(\$\{{)*{_REFERENCE}\}}*", text) else f" by formula {short_hash(text)[:6]}"
        return f"{UNKNOWN} from {sources}{formula})"
