"""Splits a zone file into its records and carries out its directives.

dnspython's own reader stops at the first mistake, and silently drops a name outside the zone. This one goes on,
keeps each record's line, and leaves names and record data to dnspython.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import dns.exception
import dns.grange
import dns.ttl
from dns.name import Name

from constructs_lib.checks.errors import ConfigError, shown
from constructs_lib.checks.files import check_inside_project
from constructs_lib.dns.zones import ignoring, lint
from constructs_lib.dns.zones.record import MAX_TTL, parse_name

MAX_BYTES = 32 * 2**20  # of a zone's files together
MAX_RECORDS = 250_000
MAX_WORDS = 100_000  # of one record, whose data has at most 65,000 bytes
MAX_LISTED_PROBLEMS = 100
MAX_INCLUDES = 1000
MAX_INCLUDE_DEPTH = 16

_PIECE = re.compile(r'(?P<word>(?>"(?>\\.|[^"\\])*+"|\\.|[^\s;()"\\])++)|(?P<mark>[();"\\])')
_SUBSTITUTION = re.compile(r"\\.|\$\$|\$(?:\{([-+]?\d{1,10})(?:,(\d{1,2})(?:,([doxXnN]))?)?\}|(?!\{))|(\$)")


@dataclass(frozen=True, slots=True)
class Entry:
    """A record whose type and data are still words."""

    place: str
    owner: Name
    ttl: int
    type: str
    words: list[str]
    origin: Name


class _LimitError(ConfigError):
    """A mistake that ends the reading. Any other mistake only skips its line."""


def split_line(line: str) -> Iterator[str]:
    """Returns the words and parentheses of one line, and `;` if a comment follows."""
    for piece in _PIECE.finditer(line):
        if piece["mark"] in ('"', "\\"):
            raise ConfigError("a quote is not closed, or a backslash ends the line; keep each string on one line")
        yield piece[0]
        if piece["mark"] == ";":
            return


def _comment(line: str) -> str:
    return next(line[piece.start() :] for piece in _PIECE.finditer(line) if piece["mark"] == ";")


class ZoneFile:
    """Reads the file at `path` into `entries`, `problems` and `warnings`. `ttl` is its last $TTL, if it has one."""

    def __init__(self, path: Path, origin: Name) -> None:
        self.entries: list[Entry] = []
        self.problems: list[str] = []
        self.warnings: list[str] = []
        self.ttl: int | None = None
        self._soa_ttl: int | None = None
        self._last_ttl: int | None = None
        self._owner: Name | None = origin
        self._bytes = self._files = 0
        self._first = path
        self._read(path, origin, ())

    def _read(self, path: Path, origin: Name, parents: tuple[Path, ...]) -> None:
        for place, indented, words in self._statements(path, self._text(path)):
            try:
                match words[0].upper(), words[1:]:
                    case "$ORIGIN", [name]:
                        origin = parse_name(name, origin)
                    case "$TTL", [ttl]:
                        self.ttl = parse_ttl(ttl)
                    case "$INCLUDE", [file, *name] if len(name) <= 1:
                        inner = parse_name(name[0], origin) if name else origin
                        self._include(path.parent / file.strip('"'), inner, (*parents, path.resolve()))
                    case "$GENERATE", [counter, owner, *rest] if len(rest) >= 2:
                        self._generate(place, counter, owner, rest, origin)
                    case directive, _ if directive.startswith("$"):
                        raise ConfigError(
                            f"{shown(' '.join(words))} is not a directive; use $ORIGIN NAME, $TTL SECONDS, "
                            "$INCLUDE FILE [ORIGIN] or $GENERATE FIRST-LAST NAME TYPE DATA"
                        )
                    case _:
                        self._record(place, None if indented else words[0], words if indented else words[1:], origin)
            except _LimitError as error:
                raise _LimitError(f"{place}: {error}") from None
            except ConfigError as error:
                self.problems.append(f"{place}: {error}")

    def _size(self, path: Path) -> int:
        if not path.is_file():
            raise ConfigError(f"there is no zone file at {path}; correct the path")
        return path.stat().st_size

    def _content(self, path: Path) -> str:
        try:
            # A comment may be in any encoding. A record with a replaced character is refused where it is split.
            return path.read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise ConfigError(f"cannot read {path}: {error.strerror}") from None

    def _text(self, path: Path) -> str:
        self._bytes += self._size(path)
        self._files += 1
        if self._bytes > MAX_BYTES or self._files > MAX_INCLUDES + 1:
            raise _LimitError(f"{path} takes the zone past {MAX_BYTES >> 20} MiB or {MAX_INCLUDES} includes; split it")
        if "\0" in (text := self._content(path)):
            raise ConfigError(f"{path} is UTF-16 or binary; save it as UTF-8 text")
        if text.count("\n") > MAX_RECORDS:  # a quick count, which is never too high, before the slow reading
            starts = re.finditer(r"(?m)^[ \t]*+[^\s;$]", re.sub(r"\([^)]*\)?", "", text))
            if next(islice(starts, MAX_RECORDS, None), None):
                raise _LimitError(f"{path} has more than {MAX_RECORDS:,} records; split it")
        return text

    def _statements(self, path: Path, text: str) -> Iterator[tuple[str, bool, list[str]]]:
        """Yields each record or directive: its place, whether its first line is indented, and its words."""
        start, indented, depth, broken = 0, False, 0, False
        words: list[str] = []
        pieces, place = 0, ""
        for number, ended in enumerate(io.StringIO(text, newline="\n"), 1):
            line = ended.removesuffix("\n")
            if len(self.problems) > MAX_LISTED_PROBLEMS:
                return
            if depth == 0:
                start, indented, broken, words = number, line[:1].isspace(), False, []
                pieces, place = 0, f"{path}:{number}"
            try:
                for word in split_line(line):
                    if (pieces := pieces + (word != ";")) > MAX_WORDS:
                        raise _LimitError(f"{path}:{start}: this has more than {MAX_WORDS:,} words; is it one record?")
                    depth += (word == "(") - (word == ")")
                    if depth < 0:
                        depth = 0
                        raise ConfigError("')' has no '(' before it; remove it")
                    if word not in ("(", ")", ";"):
                        _check_typing(word, first=not words)
                        words.append(word)
                    elif word == ";" and (words or depth):
                        place = ignoring.ignoring(place, ignoring.in_comment(_comment(line)))
            except _LimitError:
                raise
            except ConfigError as error:
                self.problems.append(f"{path}:{number}: {error}")
                broken = True
                depth = 0 if line.rstrip().endswith(")") else depth
            if depth == 0 and words and not broken:
                if slips := [*lint.in_line(line, words), *(() if indented else lint.in_name(words[0]))]:
                    self.warnings.extend(found := ignoring.warnings_at(place, slips))
                    place = ignoring.after(found, place)
                yield place, indented, words
        if depth:
            self.problems.append(f"{path}:{start}: '(' is never closed; add ')'")

    def _include(self, path: Path, origin: Name, parents: tuple[Path, ...]) -> None:
        check_inside_project(f"$INCLUDE {path}", path, self._first)
        if path.resolve() in parents:
            raise ConfigError(f"$INCLUDE {path} includes itself; remove the loop")
        if len(parents) > MAX_INCLUDE_DEPTH:
            raise ConfigError(f"$INCLUDE is nested more than {MAX_INCLUDE_DEPTH} deep; flatten it")
        owner = self._owner
        self._read(path, origin, parents)
        self._owner = owner

    def _generate(self, place: str, counter: str, owner: str, words: list[str], origin: Name) -> None:
        try:
            first, last, step = dns.grange.from_text(counter)
        except (dns.exception.DNSException, AssertionError, ValueError):
            raise ConfigError(f"{shown(counter)} is not a range; write FIRST-LAST or FIRST-LAST/STEP") from None
        self._make_room(count := (last - first) // step + 1)
        self._bytes += count * sum(len(_substituted(word, last)) + 1 for word in (owner, *words))
        if self._bytes > MAX_BYTES:
            raise _LimitError(f"this takes the zone past {MAX_BYTES >> 20} MiB; split it")
        if words[-1].startswith('"') and words[-2].upper() not in ("TXT", "SPF") and len(words) <= 4:
            words = [*words[:-1], *words[-1].strip('"').split()]  # BIND wants data of several words in quotes
        for value in range(first, last + 1, step):
            self._record(place, _substituted(owner, value), [_substituted(word, value) for word in words], origin)

    def _make_room(self, count: int) -> None:
        if len(self.entries) + count > MAX_RECORDS:
            raise _LimitError(f"this takes the zone past {MAX_RECORDS:,} records; split it")

    def _record(self, place: str, owner: str | None, words: list[str], origin: Name) -> None:
        self._make_room(1)
        if owner is not None:
            self._owner = None  # if this name is bad, its indented lines must not count for the previous name
            self._owner = parse_name(owner, origin)
        ttl = None
        while words and (words[0].upper() in ("IN", "CH", "HS") or (ttl is None and re.match(r"-?\d", words[0]))):
            if words[0].upper() in ("CH", "HS"):
                raise ConfigError(f"the class is {words[0]}; only IN is served")
            if words[0].upper() != "IN":
                ttl = self._last_ttl = parse_ttl(words[0])
            words = words[1:]
        if len(words) < 2:
            raise ConfigError(
                "the record is cut short; write NAME [TTL] [IN] TYPE DATA, and indent a line with no NAME"
            )
        if self._last_ttl is None and self.ttl is None and words[0].upper() == "SOA":
            # As in BIND and Windows, the SOA's minimum then stands in for $TTL, whatever later records state.
            self._soa_ttl = parse_ttl(words[-1])
        ttl = next((known for known in (ttl, self.ttl, self._soa_ttl, self._last_ttl) if known is not None), None)
        if ttl is None:
            raise ConfigError("the record has no TTL; start the file with a line such as $TTL 300")
        if self._owner is not None:
            self.entries.append(Entry(place, self._owner, ttl, words[0], words[1:], origin))


def parse_ttl(text: str) -> int:
    try:
        if (ttl := dns.ttl.from_text(text)) <= MAX_TTL:
            return ttl
    except (dns.exception.DNSException, ValueError):
        pass
    raise ConfigError(f"{shown(text)} is not a TTL; write 0 to {MAX_TTL} seconds, or a time such as 1h30m")


def _check_typing(word: str, *, first: bool) -> None:
    """Refuses typing mistakes that would otherwise be served as valid records."""
    if first and word.startswith(("#", "//")):
        raise ConfigError("a comment in a zone file starts with ';'")
    if first and word.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        raise ConfigError("this is a merge-conflict marker; finish the merge")
    if "\x1b" in word:
        raise ConfigError("the line has a terminal's colour codes; save the file without them")
    if word.isascii():
        return
    if "\ufffd" in word:
        raise ConfigError("the line is not UTF-8; save the file as UTF-8")
    if word.startswith(("\u201c", "\u201e", "\u2018")):
        raise ConfigError('the text is in curly quotes; use straight ones: "')


def _substituted(template: str, counter: int) -> str:
    """Fills in `$` and `${offset,width,base}` of a $GENERATE."""

    def replace(match: re.Match[str]) -> str:
        if match[0].startswith("\\"):
            return match[0]
        if match[0] == "$$":
            return r"\$"
        value, width, base = counter + int(match[1] or 0), int(match[2] or 0), match[3] or "d"
        if match[4] or value < 0:
            raise ConfigError(f"{shown(template)} has a bad ${{...}}; write ${{offset,width,base}}, not going below 0")
        if base in "nN":  # nibbles, as in ip6.arpa; the dots count towards the width
            nibbles = ".".join(reversed(f"{value:0{(width + 1) // 2}{'x' if base == 'n' else 'X'}}"))
            return nibbles.ljust(width, ".")
        return f"{value:0{width}{base}}"

    return _SUBSTITUTION.sub(replace, template)
