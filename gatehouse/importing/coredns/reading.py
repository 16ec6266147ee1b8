"""Reads a Corefile into server blocks that hold no secret, and only what today's CoreDNS knows."""

import re
from collections.abc import Iterator
from dataclasses import replace

from constructs_lib.checks.errors import ConfigError
from constructs_lib.dns.corefile import rules
from constructs_lib.dns.corefile.reader import MAX_IMPORT_DEPTH, MAX_IMPORTS, _check_typing
from constructs_lib.dns.corefile.syntax import (
    MAX_WORDS,
    VARIABLE,
    Block,
    Directive,
    Parser,
    Word,
    imported,
    snippet_name,
    split_words,
)
from gatehouse.importing.coredns.files import File, Neighbours, refuse_tokens
from gatehouse.importing.program import Program
from gatehouse.importing.python import Comment

# The first argument that is a secret, by plugin and option.
_SECRETS = {
    ("azure", "secret"): 0,
    ("etcd", "credentials"): 1,
    ("nomad", "token"): 0,
    ("route53", "aws_access_key"): 0,
    ("tsig", "secret"): 1,
}
_LOGIN_IN_URL = re.compile(r"://[^/]*@")
_WITHOUT_EFFECT = {("kubernetes", "upstream"), ("kubernetes", "resyncperiod"), ("file", "upstream")}


class Reading:
    """`secrets` has the key in a Secret for each variable that stands for a secret's value."""

    def __init__(self, file: File, neighbours: Neighbours, program: Program) -> None:
        self.neighbours, self.program = neighbours, program
        self.comments: list[Comment] = []
        self.secrets: dict[str, str] = {}
        self._variables: dict[str, str] = {}
        self._files: dict[str, File] = {}
        self._snippets: set[str | None] = set()
        self._imports = self._count = 0
        blocks = Parser(list(self._words(file, ())), {}).blocks
        if not blocks:
            raise ConfigError(f"{file.place}: {file.name} has no server block; import the files that it imports too")
        self.blocks = [replace(each, directives=[*map(self._cleaned, each.directives)]) for each in blocks]
        if fatal := list(dict.fromkeys(rules.fatal(self.blocks))):
            raise ConfigError(*fatal)

    def leave(self, place: str, text: str) -> Comment:
        name, _, line = place.rpartition(":")
        return self._files[name].leave(self.program, int(line), text)

    def note(self, place: str, text: str) -> None:
        """Leaves something over whose comment goes above the server."""
        if (comment := self.leave(place, text)) not in self.comments:
            self.comments.append(comment)

    def _words(self, file: File, parents: tuple[File, ...]) -> Iterator[Word]:
        refuse_tokens(file.place, file.text)
        self._files[file.name] = file
        words = list(split_words(file.text, file.name))
        self._imports, self._count = self._imports + 1, self._count + len(words)
        if file in parents or len(parents) > MAX_IMPORT_DEPTH or self._imports > MAX_IMPORTS or self._count > MAX_WORDS:
            raise ConfigError(f"{file.place}: {file.name} imports itself, or is too large; flatten or split it")
        self._snippets |= {snippet_name(word.text) for word in words if word.starts_line}
        skipped = -1
        for index, word in enumerate(words):
            _check_typing(word)
            target = imported(words[index : index + 3]) if word.starts_line and word.text == "import" else None
            if target and target.text not in self._snippets:
                skipped = index + 1
                found = self.neighbours.find(target.text)
                if not found and not re.search("[*?]", target.text):  # it may have a guard, such as acl
                    raise ConfigError(f"{word.place}: {target.text} is not among the files; import it too")
                if not found and not self.neighbours.knows_the_pod:
                    self.note(word.place, f"no file was found for {target.text}; if there is one, import it too")
                for each in found:
                    yield from self._words(each, (*parents, file))
            elif index != skipped:
                yield word

    def _cleaned(self, plugin: Directive) -> Directive:
        if plugin.name == "proxy" and not plugin.options:  # the forerunner of forward
            plugin = replace(plugin, name="forward")
        if plugin.name == "on" or _is_unknown(Directive(plugin.name)):
            self.note(
                plugin.place,
                f"the settings of the plugin {plugin.name} are left out, as they may hold a secret; "
                + (
                    "the image has no programs for it to run, so do its work in a sidecar"
                    if plugin.name == "on"
                    else "synth refuses it until you remove it, or copy them and pass the image= of a build that has it"
                ),
            )
            return Directive(plugin.name, place=plugin.place)
        options = []
        for option in (each for each in plugin.options if (plugin.name, each.name) not in _WITHOUT_EFFECT):
            if _is_unknown(Directive(plugin.name, options=[option])):
                text = f"today's {plugin.name} has no option {option.name}; synth refuses it until you replace it"
                self.note(option.place, text)
                options.append(Directive(option.name, place=option.place))
            else:
                options.append(self._hidden(plugin.name, option))
        return replace(self._hidden(plugin.name, replace(plugin, options=[])), options=options)

    def _hidden(self, plugin: str, line: Directive) -> Directive:
        first = _SECRETS.get((plugin, line.name), MAX_WORDS)
        if (plugin, line.name) in _SECRETS and len(line.arguments) <= first:  # it is cut short, so any word may be one
            first = 0
        elif line.name == "secret" or (plugin == "tsig" and line.name not in ("tsig", "secrets", "require")):
            first = min(first, len(line.arguments) - 1)  # a misplaced or misspelt line
        arguments = [
            self._variable(plugin, word)
            if (index >= first and not VARIABLE.fullmatch(word)) or _LOGIN_IN_URL.search(word)
            else word
            for index, word in enumerate(line.arguments)
        ]
        return replace(line, arguments=arguments, options=[self._hidden(plugin, each) for each in line.options])

    def _variable(self, plugin: str, secret: str) -> str:
        if secret not in self._variables:
            key = f"{re.sub('[^a-z0-9]', '', plugin.lower()) or 'secret'}-{len(self._variables) + 1}"
            self._variables[secret] = key.upper().replace("-", "_")
            self.secrets[self._variables[secret]] = key
        return f"{{${self._variables[secret]}}}"


def _is_unknown(plugin: Directive) -> bool:
    return any(rules.unknown([Block([], [plugin], "", True, [])]))


def text_of(plugin: Directive) -> str:
    """Writes a plugin as in a Corefile."""
    words = [
        '"' + word.replace('"', '\\"') + '"' if not word or re.search(r'[\s#]|^"', word) else word
        for word in (plugin.name, *plugin.arguments)
    ]
    inner = [f"  {line}" for option in plugin.options for line in text_of(option).split("\n")]
    return "\n".join([" ".join([*words, "{"]), *inner, "}"]) if inner else " ".join(words)
