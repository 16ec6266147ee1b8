"""What a program may rely on, one fact on each line. `python -m tests.promises.surface` records the new ones."""

import inspect
import re
from pathlib import Path

import typer

import constructs_lib
from gatehouse.cli import app

RECORD = Path(__file__).with_name("surface.txt")


def _parameters(name, function):
    yield f"{name}()"
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name not in ("self", "cls"):
            place = position if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else parameter.kind.name.lower()
            default = "required" if parameter.default is parameter.empty else repr(parameter.default)
            yield f"{name}() {parameter.name} {place} {default}"


def _members(name, kind):
    if inspect.isfunction(kind):
        yield from _parameters(name, kind)
        return
    ours = [base for base in kind.__mro__ if base.__module__.startswith("constructs_lib")]
    for member in sorted({key for base in ours for key in vars(base) if re.match("__init__|[a-zA-Z]", key)}):
        value = getattr(kind, member)
        yield from (
            _parameters(f"{name}.{member}", value)
            if callable(value) and inspect.isroutine(value)
            else [f"{name}.{member}"]
        )
    for base in ours:
        yield from (
            f"{name}.{field}" for field in re.findall(r"\bself\.([a-z]\w*)(?::[^=\n]+)? = ", inspect.getsource(base))
        )


def _commands(name, command):
    yield f"{name}()"
    for parameter in command.params:
        yield f"{name}() {parameter.opts[0]} {'required' if parameter.required else parameter.default}"
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{name}:{word}", inner)


def facts():
    members = (fact for name in constructs_lib.__all__ for fact in _members(name, getattr(constructs_lib, name)))
    return {*constructs_lib.__all__, *members, *_commands("gatehouse", typer.main.get_command(app))}


def recorded():
    return set(RECORD.read_text().splitlines())


def newly_required(now, before):
    return {
        fact for fact in now - before if fact.endswith(" required") and "var_" not in fact and fact.split()[0] in before
    }


if __name__ == "__main__":
    if breaking := newly_required(facts(), recorded()):
        raise SystemExit(f"give these a default: {breaking}")
    RECORD.write_text("".join(f"{fact}\n" for fact in sorted(facts() | recorded())))
