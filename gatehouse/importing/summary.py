"""What an import says on standard error."""

from collections import Counter
from collections.abc import Iterable, Sequence

from gatehouse.importing.documents import Document
from gatehouse.importing.program import Program
from gatehouse.importing.python import printable

_MAX_SUBJECTS = 12


def summary(program: Program, skipped: Sequence[Document]) -> str:
    lines = [f"Imported {counted(program.imported) or 'nothing'}."]
    if skipped:
        lines.append(f"Skipped {counted(Counter(each.kind for each in skipped))}.")
    if program.changes:
        lines += ["", "What changes:", *(f"  {_change(*each)}" for each in program.changes.items())]
    for guard, title in (
        (False, "Not carried over, and marked TODO in the program"),
        (True, "Guards that are not carried over. Synth refuses their routes until you decide"),
    ):
        found = [each for each in program.leftovers if each.guard == guard]
        if found:
            found.sort(key=lambda each: (each.place.file, each.place.line))
            lines += ["", f"{title} ({len(found)}):", *(f"  {e.place}: {e.subject}: {e.text}" for e in found)]
    return "\n".join(map(printable, lines))


def _change(text: str, subjects: Iterable[str]) -> str:
    names = sorted(subjects)
    more = f" and {len(names) - _MAX_SUBJECTS:,} more" if names[_MAX_SUBJECTS:] else ""
    return f"{text} ({', '.join(names[:_MAX_SUBJECTS])}{more})" if names else text


def counted(things: Counter[str]) -> str:
    return ", ".join(f"{n:,} {thing if n == 1 else _plural(thing)}" for thing, n in sorted(things.items()) if n)


def _plural(word: str) -> str:
    if word.endswith("s"):
        return word + "es" if word.endswith("ss") else word
    return word[:-1] + "ies" if word.endswith("cy") else word + "s"
