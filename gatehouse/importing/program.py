"""The program that an import writes, and the list of what it could not carry over."""

import builtins
import keyword
import re
import sys
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from gatehouse.importing import python
from gatehouse.importing.documents import Place
from gatehouse.importing.python import Comment, Name, Statement

STACK = Name("stack")
"""The argument of the program's one function, and the scope of every construct in it."""
FUNCTION = "add_imported"
_MAX_NAME_LENGTH = 40


@dataclass(frozen=True)
class Leftover:
    """Something that the program lacks."""

    place: Place
    subject: str
    text: str
    guard: bool


class Program:
    """Each source adds its statements here, and says what it left over."""

    def __init__(self) -> None:
        self.leftovers: dict[Leftover, None] = {}
        self.changes: dict[str, dict[str, None]] = {}
        self.imported: Counter[str] = Counter()
        """How many of each thing were imported, by its name in the singular, such as "Ingress"."""
        self._blocks: list[tuple[Statement, ...]] = []
        self._taken = {STACK.text, FUNCTION, "re", "timedelta", *dir(builtins), *keyword.kwlist}
        self._numbers: Counter[str] = Counter()

    def name(self, *hints: str) -> Name:
        """A new variable, named after the first hint that is free. A hint may be any text."""
        words = [re.sub(r"[^a-z0-9]+", "_", hint.lower())[:_MAX_NAME_LENGTH].strip("_") for hint in hints]
        words = [word if len(word) > 1 and word[0].isalpha() else f"the_{word}".strip("_") for word in words]
        chosen = next((word for word in words if word not in self._taken), words[-1])
        while chosen in self._taken:
            self._numbers[words[-1]] += 1
            chosen = f"{words[-1]}_{self._numbers[words[-1]] + 1}"
        self._taken.add(chosen)
        return Name(chosen)

    def add(self, *statements: Statement) -> None:
        """Adds a block, with an empty line before it."""
        if statements:
            self._blocks.append(statements)

    def leave(self, place: Place, subject: str, text: str, *, guard: bool = False) -> Comment:
        """Records what was not carried over, which makes the exit code 3. Put the comment at its place.

        `subject` is such as "Ingress apps/web", and `text` says what is missing and what to do. It holds no secret.
        """
        self.leftovers[Leftover(place, subject, text, guard)] = None
        return Comment(f"TODO: {text}")

    def change(self, text: str, *subjects: str) -> None:
        """Records a way in which the result behaves differently although nothing was left over."""
        self.changes.setdefault(text, {}).update(dict.fromkeys(subjects))

    def text(self) -> str:
        body = "\n\n".join("\n".join(line for each in block for line in python.lines(each)) for block in self._blocks)
        if all(isinstance(each, Comment) for block in self._blocks for each in block):
            body = f"{body}\n{python.INDENT}pass".lstrip("\n")
        head = f'"""Written by `gatehouse import`. Call `{FUNCTION}` with your stack."""'
        return f"{head}\n\n{self._imports()}\n\n\ndef {FUNCTION}(stack: Construct) -> None:\n{body}\n"

    def _imports(self) -> str:
        modules: dict[str, set[str]] = {"constructs": {"Construct"}}
        for name in python.names_in(self._blocks):
            if name.module:
                modules.setdefault(name.module, set()).add(name.text.partition(".")[0])
        groups: dict[Literal["standard", "other"], list[str]] = {"standard": [], "other": []}
        for module, names in sorted(modules.items(), key=lambda item: (item[0] not in item[1], item[0])):
            ordered = sorted(names, key=lambda name: (name[0].islower(), name.lower()))
            line = f"import {module}" if module in names else f"from {module} import {', '.join(ordered)}"
            if len(line) > python.WIDTH:
                line = f"from {module} import (\n" + "".join(f"{python.INDENT}{name},\n" for name in ordered) + ")"
            groups["standard" if module in sys.stdlib_module_names else "other"].append(line)
        return "\n\n".join("\n".join(group) for group in groups.values() if group)
