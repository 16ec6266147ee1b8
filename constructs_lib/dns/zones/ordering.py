"""Finds the names that CoreDNS sorts otherwise than DNSSEC does (RFC 4034, section 6.1).

It compares each label together with its dot, so it puts `api-v2` before `api`.
"""

from collections.abc import Iterable, Iterator

from dns.name import Name


def missorted(owners: Iterable[Name], origin: Name) -> Iterator[tuple[Name, Name]]:
    """Yields each name with a longer sibling that CoreDNS puts before it. A name above an owner counts too."""
    depths = ((owner.canonicalize().labels, len(owner) - len(origin)) for owner in owners)
    names = {labels[start:] for labels, depth in depths for start in range(depth)}
    for label, *parent in sorted(names):
        for end in (index for index, letter in enumerate(label) if letter < ord(".")):
            if (shorter := (label[:end], *parent)) in names:
                yield Name(shorter), Name((label, *parent))
