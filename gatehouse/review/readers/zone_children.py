"""Reports the records of a zone that are no longer served, because the same server has a zone below it."""

from collections.abc import Iterator, Mapping

from gatehouse.review.fields import count
from gatehouse.review.model import Finding, Level
from gatehouse.review.readers.zone_text import readable, records_of

_DELEGATION = ("NS", "DS")
_MAX_NAMED = 3


def hidden(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[Finding]:
    """Each side has the text of each zone of one server, by its origin."""
    for child in sorted(new):
        parent = _parent(child, new)
        if parent is None or all(old.get(origin) == new[origin] for origin in (child, parent)):
            continue
        if lost := sorted(_hidden(child, parent, new) - _hidden(child, parent, old)):
            named = ", ".join(dict.fromkeys(" ".join(line.split()[:2]) for line in lost[:_MAX_NAMED]))
            more = ", and more" * (len(lost) > _MAX_NAMED)
            text = f"hides {count(len(lost), 'record')} of {parent.removesuffix('.') or '.'}: {named}{more}"
            yield Finding(Level.CHECK, child.removesuffix("."), text, tuple(lost) if more else (), about=("records",))


def _parent(child: str, zones: Mapping[str, str]) -> str | None:
    labels = child.split(".")
    above = (".".join(labels[start:]) or "." for start in range(1, len(labels)))
    return next((origin for origin in above if origin in zones and origin != child), None)


def _hidden(child: str, parent: str, zones: Mapping[str, str]) -> set[str]:
    """The parent's records at or below the child's name that the child does not have too."""
    if child not in zones or parent not in zones:
        return set()
    above, below = ((records_of([zones[origin]], origin) or [{}])[0] for origin in (parent, child))
    return {
        f"{owner.removesuffix('.')} {' '.join(readable(kind, data))}"
        for (owner, kind), records in above.items()
        if f".{owner}".endswith(f".{child}") and not (owner == child and kind in _DELEGATION)
        for data in {data for _, data in records} - {data for _, data in below.get((owner, kind), ())}
    }
