"""Finds zone text that is legal, but is usually a mistake."""

import re
from collections.abc import Iterator, Sequence

import dns.rdata
from dns.name import Name

from constructs_lib.dns.zones.record import TEXT_TYPES, targets


def in_line(line: str, words: Sequence[str]) -> Iterator[str]:
    """Yields warnings for the `words` of the record that ends on `line`."""
    if line.startswith(("IN ", "IN\t")):
        yield "IN is in the first column, so it is the record's name; indent the line, or write the name as `in`"
    last = words[-1]
    if f"{last};" in line and not last.endswith('"') and any(word.upper() in ("TXT", "SPF") for word in words[:4]):
        yield f"the text is not quoted, so it ends at `{last};`, where a comment starts; quote it"


def in_text(data: dns.rdata.Rdata, words: Sequence[str]) -> Iterator[str]:
    if data.rdtype in TEXT_TYPES and len(words) > 1 and words[0] != r"\#":
        bare = next((word for word in words if not word.startswith('"')), None)
        if bare is not None:
            yield f"the text is not quoted at `{bare}`, so its words are served with no spaces; quote it"


def doubtful_targets(data: dns.rdata.Rdata, words: Sequence[str], origin: Name) -> Iterator[tuple[Name, str]]:
    """Yields the targets that look complete but had the origin appended, each with its warning."""
    for target in targets(data).values():
        written = target.relativize(origin).to_text()
        if written not in (word.lower() for word in words):
            continue
        if re.fullmatch(r"[0-9]+(\.[0-9]+){3}\.?|.*:.*", written):
            yield target, f"{written} is read as the name {target}; this record takes a name, not an address"
        elif re.search(r"\.[a-z][-a-z0-9]+\Z", written):
            yield target, f"{written} has no final dot, so it means {target}; if that is not meant, write {written}."
