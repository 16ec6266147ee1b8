"""Splits a Corefile into server blocks, as CoreDNS's own lexer and parser (its fork of Caddy) do."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from constructs_lib.checks.errors import ConfigError

MAX_WORDS = 200_000  # with every snippet written out
MAX_DEPTH = 16  # of braces
VARIABLE = re.compile(r"\{\$([^}]+)\}|\{%(.+?)%\}")

_PIECE = re.compile(r'"(?P<quoted>(?>\\.|[^"\\])*+)(?P<closed>")?|#.*?(?=\n|\Z)|(?P<bare>[^\s#]+)|\n', re.DOTALL)


@dataclass(frozen=True, slots=True)
class Word:
    text: str
    place: str
    starts_line: bool
    span: tuple[int, int]


@dataclass(frozen=True)
class Directive:
    """A plugin, or one line of its braces. Those lines are its `options`."""

    name: str
    arguments: list[str] = field(default_factory=list)
    options: list["Directive"] = field(default_factory=list)
    place: str = ""

    def option(self, name: str) -> list["Directive"]:
        return [option for option in self.options if option.name == name]

    @property
    def settings(self) -> str:
        """Its arguments and options on one line."""
        words = [f'"{word}"' if len(word.split()) != 1 else word for word in self.arguments]
        options = [f"{option.name} {option.settings}".strip() for option in self.options]
        return " ".join([*words, "{", *options, "}"] if options else words)


@dataclass(frozen=True)
class Block:
    keys: list[str]
    directives: list[Directive]
    place: str
    has_braces: bool
    imports: list[Word]
    """The files that it imports."""

    def of(self, *names: str) -> list[Directive]:
        return [directive for directive in self.directives if directive.name in names]


def split_words(text: str, file: str) -> Iterator[Word]:
    number, starts_line = 1, True
    for piece in _PIECE.finditer(text):
        if piece["quoted"] is not None and not piece["closed"]:
            raise ConfigError(f'{file}:{number}: a quote is never closed; add "')
        if piece["bare"] or piece["closed"]:
            yield Word(
                piece["bare"] or piece["quoted"].replace('\\"', '"'), f"{file}:{number}", starts_line, piece.span()
            )
            starts_line = False
        starts_line |= piece[0] == "\n"
        number += piece[0].count("\n")


def snippet_name(word: str) -> str | None:
    return word[1:-1] if re.fullmatch(r"\(.+\)", word) else None


def imported(words: Sequence[Word]) -> Word:
    """Returns the one argument of an import. `words` holds the word `import` and the two words after it."""
    if [word.starts_line for word in words[1:]] not in ([False], [False, True]) or not words[1].text:
        raise ConfigError(f"{words[0].place}: import takes one snippet, file or pattern; give each a line of its own")
    return words[1]


class Parser:
    """Parses words into `blocks`, with snippets written out.

    `imports` lists the imports that name a file instead of a snippet. A variable that `env` lacks stays as it is
    written.
    """

    def __init__(self, words: Sequence[Word], env: Mapping[str, str]) -> None:
        def filled(word: Word) -> Word:
            return replace(word, text=VARIABLE.sub(lambda found: env.get(found[1] or found[2], found[0]), word.text))

        self._rest = [filled(word) if env and "{" in word.text else word for word in reversed(words)]
        self._count = len(words)
        self._snippets: dict[str, list[Word]] = {}
        self.blocks: list[Block] = []
        self.imports: list[Word] = []
        while first := self._peek():
            keys = self._keys(first)
            if len(keys) == 1 and (name := snippet_name(keys[0])):
                self._snippet(name, first)
            else:
                has_braces = bool(self._rest) and self._rest[-1].text == "{"
                earlier, directives = len(self.imports), self._directives()
                self.blocks.append(Block(keys, directives, first.place, has_braces, self.imports[earlier:]))

    def _peek(self) -> Word | None:
        while self._rest and self._rest[-1].starts_line and self._rest[-1].text == "import":
            target = imported(self._rest[:-4:-1])
            del self._rest[-2:]
            if target.text not in self._snippets:
                self.imports.append(target)
                continue
            self._count += len(self._snippets[target.text])
            if self._count > MAX_WORDS:
                raise ConfigError(
                    f"{target.place}: the snippet {target.text} takes the Corefile past {MAX_WORDS:,} words; "
                    "if it imports itself, remove the loop"
                )
            self._rest += reversed(self._snippets[target.text])
        return self._rest[-1] if self._rest else None

    def _keys(self, first: Word) -> list[str]:
        if first.text in ("{", "}"):
            fix = "name its zones before it" if first.text == "{" else "remove it"
            raise ConfigError(f"{first.place}: '{first.text}' is outside any server block; {fix}")
        keys = [self._rest.pop().text]
        while self._rest and self._rest[-1].text != "{" and (keys[-1].endswith(",") or not self._rest[-1].starts_line):
            keys.append(self._rest.pop().text)
        if keys[-1].endswith(","):
            raise ConfigError(f"{first.place}: no zone follows the comma after {keys[-1][:-1]}; remove it")
        return [key.removesuffix(",") for key in keys]

    def _snippet(self, name: str, first: Word) -> None:
        if name in self._snippets:
            raise ConfigError(f"{first.place}: the snippet {name} is defined twice; rename one")
        if not self._rest or self._rest.pop().text != "{":
            raise ConfigError(f"{first.place}: the snippet {name} has no '{{'; add one")
        words: list[Word] = []
        depth = 1
        while self._rest:
            word = self._rest.pop()
            if (depth := depth + (word.text == "{") - (word.text == "}")) == 0:
                self._snippets[name] = [replace(word, starts_line=True) for word in words[:1]] + words[1:]
                return
            words.append(word)
        raise _unclosed(first)

    def _directives(self) -> list[Directive]:
        """Parses a block's plugins. A block with no braces runs to the end of the file."""
        opening = self._rest.pop() if self._rest and self._rest[-1].text == "{" else None
        directives = []
        while (word := self._peek()) and word.text != "}":
            if word.text == "{":
                raise ConfigError(f"{word.place}: '{{' is not on the line of its plugin; move it there")
            directives.append(self._line())
            if self._rest and not self._rest[-1].starts_line:
                self._options(directives[-1])
        if opening and not word:
            raise _unclosed(opening)
        if opening:
            self._rest.pop()
        return directives

    def _line(self) -> Directive:
        first, arguments = self._rest.pop(), []
        while self._rest and not self._rest[-1].starts_line and self._rest[-1].text not in ("{", "}"):
            arguments.append(self._rest.pop().text)
        return Directive(first.text, arguments, [], first.place)

    def _options(self, directive: Directive) -> None:
        opening, depth, previous = self._rest[-1], 0, ""
        while word := self._peek():
            if word.text not in ("{", "}") and depth:
                owner = directive
                for _ in range(depth - 1):
                    owner = owner.options[-1] if owner.options else owner
                owner.options.append(self._line())
                previous = word.text
                continue
            depth += (word.text == "{") - (word.text == "}")
            if depth >= MAX_DEPTH:
                raise ConfigError(f"{word.place}: braces are nested more than {MAX_DEPTH} deep; flatten them")
            # A plugin takes a '}' on the line of an option for one more argument.
            if word.text != "{" and (word.text != "}" or depth < 0 or not (word.starts_line or previous == "{")):
                raise ConfigError(f"{word.place}: {word.text!r} cannot follow {directive.name} there; start a new line")
            previous = self._rest.pop().text
            if depth == 0 and (not self._rest or self._rest[-1].starts_line):
                return
        raise _unclosed(opening)


def _unclosed(word: Word) -> ConfigError:
    return ConfigError(f"{word.place}: '{{' is never closed; add '}}' on a line of its own")
