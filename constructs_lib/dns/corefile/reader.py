"""Reads a user's Corefile, with the files that it imports."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from constructs_lib.checks.errors import ConfigError, checks_types
from constructs_lib.checks.files import check_inside_project, read_text, user_path
from constructs_lib.dns.corefile import rules
from constructs_lib.dns.corefile.syntax import MAX_WORDS, VARIABLE, Parser, Word, imported, snippet_name, split_words

MAX_BYTES = 2**20  # of its files together; a ConfigMap holds no more
MAX_IMPORTS = 1000
MAX_IMPORT_DEPTH = 16
MAX_LISTED_PROBLEMS = 100


class Corefile:
    """Server blocks that you wrote, for the `corefile` argument of a `CoreDns`. Make one with `from_file`.

    Args:
        text: The whole text, with its imported files written out.
        words: The words of that text.
    """

    def __init__(self, text: str, words: Sequence[Word]) -> None:
        self._text, self._words = text, words

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> "Corefile":
        """Reads a Corefile and the files that it imports by a relative path. It refuses what would make CoreDNS exit.

        Args:
            path: The Corefile.
        """
        file = user_path("Corefile.from_file: path", path)
        corefile = cls(*_Reader(file).read(file, ()))
        parsed = corefile.parse({})
        if not parsed.blocks and not parsed.imports:
            raise ConfigError(f"{file} has no server block; add one such as `example.com {{ ... }}`")
        if problems := list(dict.fromkeys(rules.fatal(parsed.blocks))):
            raise ConfigError(*problems[:MAX_LISTED_PROBLEMS])
        return corefile

    def render(self) -> str:
        """Returns the text as it was written, with each imported file in place of its `import` line."""
        return self._text

    @property
    def variables(self) -> dict[str, str]:
        """The name of each `{$VARIABLE}`, with a place that uses it."""
        return {found[1] or found[2]: word.place for word in self._words for found in VARIABLE.finditer(word.text)}

    @checks_types
    def parse(self, env: Mapping[str, str]) -> Parser:
        """Splits it into server blocks.

        Args:
            env: The values of its variables. A variable that is missing here stays as it is written.
        """
        return Parser(self._words, env)


class _Reader:
    def __init__(self, first: Path) -> None:
        self._first = first
        self._characters = self._words = self._files = 0
        self._snippets: set[str | None] = set()

    def read(self, path: Path, parents: tuple[Path, ...]) -> tuple[str, list[Word]]:
        text = read_text(path, MAX_BYTES).replace("\r\n", "\n").replace("\r", "\n")
        text += "\n" * (text[-1:] not in ("", "\n"))
        words = list(split_words(text, str(path)))
        self._characters += len(text)
        self._words += len(words)
        self._files += 1
        if self._characters > MAX_BYTES or self._words > MAX_WORDS or self._files > MAX_IMPORTS + 1:
            raise ConfigError(
                f"{path} takes the Corefile past {MAX_BYTES >> 20} MiB, {MAX_WORDS:,} words or {MAX_IMPORTS:,} "
                "imports; split it over several servers"
            )
        for word in words:
            _check_typing(word)
        self._snippets |= {snippet_name(word.text) for word in words if word.starts_line}
        pieces, kept, copied, taken = [], [], 0, 0
        for index, word in enumerate(words):
            if word.starts_line and word.text == "import":
                target = imported(words[index : index + 3])
                if target.text in self._snippets or target.text.startswith("/") or VARIABLE.search(target.text):
                    continue
                end = text.index("\n", target.span[1]) + 1
                pieces += [text[copied : word.span[0]], "# ", text[word.span[0] : end]]
                kept += words[taken:index]
                for file in self._matches(path, target, (*parents, path.resolve())):
                    inner_text, inner_words = self.read(file, (*parents, path.resolve()))
                    pieces.append(inner_text)
                    kept += inner_words
                copied, taken = end, index + 2
        return "".join([*pieces, text[copied:]]), kept + words[taken:]

    def _matches(self, path: Path, target: Word, parents: tuple[Path, ...]) -> list[Path]:
        what = f"{target.place}: import {target.text}"
        if max(map(target.text.count, "*?")) > 1 or re.search(r"\[.*\]|\n", target.text):
            raise ConfigError(f"{what} is not a pattern that CoreDNS takes; use one * or ?")
        fixed = re.match(r"(?:[^*?]*/)?", target.text)
        assert fixed is not None
        check_inside_project(what, path.parent / fixed[0], self._first)
        try:
            files = (
                sorted(path.parent.glob(target.text)) if re.search("[*?]", target.text) else [path.parent / target.text]
            )
            missing = [file for file in files if not file.is_file()]
        except OSError as error:
            raise ConfigError(f"{what} cannot be read ({error.strerror}); correct the path") from None
        for file in files:
            check_inside_project(what, file, self._first)
            if file.resolve() in parents:
                raise ConfigError(f"{what} imports itself; remove the loop")
        if missing:
            raise ConfigError(f"{what}: there is no such snippet, and no file {missing[0]}; correct the name")
        if len(parents) > MAX_IMPORT_DEPTH:
            raise ConfigError(f"{what} is nested more than {MAX_IMPORT_DEPTH} deep; flatten it")
        return files


def _check_typing(word: Word) -> None:
    """Refuses typing mistakes that CoreDNS would take for a zone or an argument."""
    if word.starts_line and word.text.startswith(("//", ";")):
        raise ConfigError(f"{word.place}: a comment in a Corefile starts with '#'")
    if word.starts_line and word.text.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        raise ConfigError(f"{word.place}: this is a merge-conflict marker; finish the merge")
    if word.starts_line and word.text in ("apiVersion:", "Corefile:", "```"):
        raise ConfigError(f"{word.place}: this is YAML or Markdown; save the Corefile inside it as a file of its own")
    if word.text.startswith(("\u201c", "\u201e", "\u2018")):
        raise ConfigError(f'{word.place}: the text is in curly quotes; use straight ones: "')
    if found := re.search("[\x01-\x08\x0e-\x1f\x7f\u200b-\u200f\ufeff]", word.text):
        raise ConfigError(f"{word.place}: there is an invisible character, U+{ord(found[0]):04X}; remove it")
