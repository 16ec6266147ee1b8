"""Reports a release whose chart was rendered, or could not be. The other readers report its objects."""

from collections.abc import Iterator

from gatehouse.review.change import Change, Changes
from gatehouse.review.fields import differences
from gatehouse.review.model import UNKNOWN, Finding, Level
from gatehouse.review.objects import CHART_FILES, RELEASE

MAX_NAMED_VALUES = 6


def read(changes: Changes) -> Iterator[Finding]:
    with_effect = {change.address for change in changes.all if change.rendered and change.kind != RELEASE}
    for change in changes.of(RELEASE):
        files, versions = change.take(CHART_FILES), change.get("version")
        if change.edited and files[0] != files[1] and versions[0] == versions[1]:
            yield Finding(Level.ROUTINE, change.subject, "its chart's files change", follows=True)
        if change.render_failure:
            text = f"only its values were read, because {change.render_failure}"
            yield Finding(Level.CHECK, change.subject, text, follows=True)
        elif change.rendered:
            yield from _values(change, has_effect=change.address in with_effect)


def _values(change: Change, *, has_effect: bool) -> Iterator[Finding]:
    """Names the values without showing them. The objects show their effect, and any of them may end up in a Secret."""
    old, new = change.take("values")
    fields = list(differences(old or {}, new or {})) if change.edited else []
    unknown = [field.path for field in fields if UNKNOWN in str(field.new)]
    known = [field.path for field in fields if UNKNOWN not in str(field.new)]
    if unknown:
        yield change.say(Level.CHECK, f"the chart was rendered with a placeholder for {_listed(unknown)}")
    if known and has_effect:
        yield change.say(Level.ROUTINE, f"changes {_listed(known)}")
    elif known:  # a misspelt name, or a template that asks the cluster
        yield change.say(Level.CHECK, f"changes {_listed(known)}, with no effect on what the chart renders")


def _listed(paths: list[str]) -> str:
    more = f" and {len(paths) - MAX_NAMED_VALUES:,} more" * (len(paths) > MAX_NAMED_VALUES)
    return f"the value{'s' * (len(paths) > 1)} {', '.join(paths[:MAX_NAMED_VALUES])}{more}"
