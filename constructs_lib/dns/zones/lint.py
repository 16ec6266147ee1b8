"""Finds zone text that is legal, but is usually a mistake."""

import re
from collections.abc import Iterator, Sequence

import dns.rdata
from dns.name import Name
from dns.rdatatype import RdataType

from constructs_lib.dns.zones.ignoring import Finding
from constructs_lib.dns.zones.record import TEXT_TYPES, targets
from constructs_lib.dns.zones.view import View

_ADDRESS = re.compile(r"[0-9]+(\.[0-9]+){3}\.?|.*:.*")
_ENDING_IN_A_NAME = frozenset(map(RdataType.make, "CNAME DNAME MX NS PTR SRV".split()))
_COMMON_ENDINGS = (".com", ".net", ".org")


def in_line(line: str, words: Sequence[str]) -> Iterator[Finding]:
    """Yields warnings for the `words` of the record that ends on `line`."""
    if line.startswith(("IN ", "IN\t")):
        yield (
            "name",
            "IN is in the first column, so it is the record's name; indent the line, or write the name as `in`",
        )
    last = words[-1]
    if f"{last};" in line and not last.endswith('"') and any(word.upper() in ("TXT", "SPF") for word in words[:4]):
        yield "text", f"the text is not quoted, so it ends at `{last};`, where a comment starts; quote it"


def in_name(written: str) -> Iterator[Finding]:
    """Yields warnings for the ways in which DNS providers export a name, and which mean another name here."""
    if written.endswith((".@", ".@.")):
        meant = written.rpartition(".@")[0]
        yield "name", f"`@` means the origin only when it stands alone, so {written} has a label `@`; write {meant}"
    if "\\" in written and (meant := re.sub(r"\\([01][0-7]{2})|\\.", _from_octal, written)) != written:
        yield "name", f"{written} seems to have an octal escape, but a zone's escapes are decimal; write {meant}"


def _from_octal(escape: re.Match[str]) -> str:
    """Nobody needs to escape a letter or a digit, so an escape that gives one was meant as octal."""
    if not escape[1] or int(escape[1]) > 127 or not chr(int(escape[1])).isalnum():
        return escape[0]
    code = int(escape[1], 8)
    return chr(code) if chr(code) in "*/" else f"\\{code:03}"


def in_data(data: dns.rdata.Rdata, words: Sequence[str]) -> Iterator[Finding]:
    if data.rdtype == RdataType.SOA and "@" in words[1].strip("@"):
        yield "name", f"an SOA's mailbox has a dot in place of `@`; write {words[1].replace('@', '.').rstrip('.')}."
    elif data.rdtype in _ENDING_IN_A_NAME:
        yield from in_name(words[-1])
    if data.rdtype in TEXT_TYPES and len(words) > 1 and words[0] != r"\#":
        bare = next((word for word in words if not word.startswith('"')), None)
        if bare is not None:
            yield "text", f"the text is not quoted at `{bare}`, so its words are served with no spaces; quote it"


def doubtful_targets(data: dns.rdata.Rdata, words: Sequence[str], origin: Name) -> Iterator[tuple[Name, str]]:
    """Yields the targets that look complete but had the origin appended, each with its warning."""
    for target in targets(data).values():
        written = target.relativize(origin).to_text()
        if written not in (word.lower() for word in words):
            continue
        if _ADDRESS.fullmatch(written):
            yield target, f"{written} is read as the name {target}; this record takes a name, not an address"
        elif re.search(r"\.[a-z][-a-z0-9]+\Z", written):
            yield target, f"{written} has no final dot, so it means {target}; if that is not meant, write {written}."


def is_meant(target: Name, apex: Name, view: View) -> bool:
    """True if a doubtful target exists after all: as a name of its own, through a wildcard, or in a delegated zone."""
    if repeats(target, apex) or not target.is_subdomain(apex):
        return False
    if not (node := view.find(target)):
        return node is None
    # A wildcard at the origin covers every slip too, so it does not excuse the plain ones.
    written = target.relativize(apex).to_text()
    is_plain_slip = written.endswith(_COMMON_ENDINGS) or _ADDRESS.fullmatch(written)
    return not (is_plain_slip and node is view.find(Name((b"*", *apex.labels))))


def repeats(name: Name, apex: Name) -> bool:
    """True if a name ends in the origin twice."""
    return len(apex) > 1 and name.labels[-2 * len(apex) + 1 :] == apex.labels[:-1] + apex.labels
