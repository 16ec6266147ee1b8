"""Writes docs/reference.md from the docstrings of the public names: `python -m tests.support.reference`."""

import inspect
import re
from functools import cached_property
from typing import NamedTuple

import constructs_lib
from tests.support.project import ROOT

PAGE = ROOT / "docs/reference.md"
PROPERTY = property | cached_property
HEAD = """# Reference

Every name in `constructs_lib`, with its arguments. The text comes from the docstrings, so your editor shows it too.
To change this page, edit the docstring and run `python -m tests.support.reference`.
"""


class Docstring(NamedTuple):
    text: str
    arguments: dict[str, str]

    @classmethod
    def of(cls, documented):
        text, _, section = (inspect.getdoc(documented) or "").partition("\nArgs:\n")
        entries = re.findall(r"(?m)^    (\w+): (.*(?:\n {8}.*)*)", section)
        return cls(text.strip(), {name: " ".join(entry.split()) for name, entry in entries})


def _own_members(kind):
    """The public members that a class has from our code, unless it has them from another public class."""
    public = [getattr(constructs_lib, name) for name in constructs_lib.__all__]
    for base in kind.__mro__:
        if not base.__module__.startswith("constructs_lib") or (base is not kind and base in public):
            break
        yield from ((name, getattr(kind, name)) for name in vars(base) if not name.startswith("_"))


def public_callables():
    for name in sorted(constructs_lib.__all__, key=str.lower):
        value = getattr(constructs_lib, name)
        yield name, value
        if isinstance(value, type):
            methods = ((key, each) for key, each in _own_members(value) if callable(each) and inspect.isroutine(each))
            yield from ((f"{name}.{key}", each) for key, each in methods)


def parameters(function):
    if function is constructs_lib.ConfigWarning:  # users only filter it
        return []
    listed = inspect.signature(function.__init__ if isinstance(function, type) else function).parameters.values()
    return [each for each in listed if each.name != "self"]


def _type(parameter):
    text = inspect.formatannotation(parameter.annotation).replace("ForwardRef(", "(")
    text = re.sub(r"\b(\w+\.)+(?=\w)", "", text).replace("PathLike[str]", "Path")
    text = re.sub(r"\('(.*?)'\)", r"\1", text.strip("'"))
    return re.sub(r"Optional\[(.*)\]", r"\1 | None", text).replace("|", r"\|")


def _section(name, function):
    documented = Docstring.of(function)
    yield f"\n{'###' if '.' in name else '##'} {name}\n\n{documented.text}"
    if listed := parameters(function):
        yield "\n| Argument | Type | Meaning |\n|---|---|---|"
    for each in listed:
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        yield f"| `{stars}{each.name}` | `{_type(each)}` | {documented.arguments[each.name]} |"
    if isinstance(function, type):
        properties = [(key, each) for key, each in _own_members(function) if isinstance(each, PROPERTY)]
        if properties:
            yield "\n" + "\n".join(f"- `.{key}`: {Docstring.of(each).text}" for key, each in properties)


def render():
    names = [name for name, _ in public_callables() if "." not in name]
    index = ", ".join(f"[{name}](#{name.lower()})" for name in names)
    sections = (line for name, function in public_callables() for line in _section(name, function))
    return "\n".join([HEAD, index, *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
