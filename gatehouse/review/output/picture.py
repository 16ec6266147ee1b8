"""Draws the difference in exposure as a Mermaid flowchart."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gatehouse.review.exposure.difference import Difference
from gatehouse.review.exposure.opened import openings
from gatehouse.review.exposure.values import Endpoint, Way
from gatehouse.review.model import MOUNT, Report

MAX_PICTURED = 8  # subjects; a larger picture cannot be read in a comment
MAX_LABEL = 60

_NOW, _BEFORE, _PLAIN = "==>", "-.->", "-->"
_WAYS = {Way.UNKNOWN: "unknown way in"}


class _Arrow(NamedTuple):
    start: tuple[int, str]
    """A node is its column and its text."""
    end: tuple[int, str]
    style: str = _PLAIN
    label: str = ""


def of_exposure(report: Report) -> list[str]:
    """Returns the picture and its caption, or nothing if nothing is opened and no mount gets another claim."""
    groups: dict[str, list[_Arrow]] = {}
    for found, _ in openings(report.exposure):
        groups.setdefault(_name(found), []).extend(_of_difference(found))
    if mounts := list(_of_mounts(report)):
        groups = {"": mounts, **groups}
    if not groups:
        return []
    caption = "Dotted arrows are before the deploy, and thick ones after it."
    if len(groups) > MAX_PICTURED:
        caption += f" The picture leaves out {len(groups) - MAX_PICTURED:,} more."
    return [_chart(list(groups.values())[:MAX_PICTURED]), caption]


def of_paths(paths: Sequence[Sequence[str]]) -> list[str]:
    """Draws where the changed routes and ports lead, for a change that opens nothing."""
    arrows = [_Arrow((n, path[n]), (n + 1, path[n + 1])) for path in paths for n in range(len(path) - 1)]
    return [_chart([arrows])] if 0 < len(paths) <= MAX_PICTURED else []


def _name(found: Difference) -> str:
    either = found.after or found.before
    if either is None or either.kind == "route":
        return found.subject
    if either.kind == "port":
        return f"port {either.port} of {either.through}"
    return f"{either.kind} {'for every name' if either.host == '.' else either.host}"


def _of_difference(found: Difference) -> Iterator[_Arrow]:
    node = (1, _name(found))
    gone = [each for each in found.others_before if each not in found.others_after]
    come = [each for each in found.others_after if each not in found.others_before]
    olds, news = [*filter(None, [found.before]), *gone], [*filter(None, [found.after]), *come]
    if gone and found.before and found.after and found.before.name != found.after.name:
        olds = gone  # it has moved here, which says more than the shorter path that had its requests
    guarded = any(each.guards for each in (*olds, *news))
    for word, style, side, other in (("before", _BEFORE, olds, news), ("now", _NOW, news, olds)):
        for each in side:
            yield _Arrow((0, _way(each)), node, style, f"{word}: {_guards(each)}" if guarded else word)
            if each.backend:
                stays = any(each.backend == rival.backend for rival in other)
                yield _Arrow(node, (2, each.backend), _PLAIN if stays else style)


def _way(each: Endpoint) -> str:
    way = _WAYS.get(each.ways[0], each.ways[0].value)
    return way if each.kind == "port" else f"{way}: {each.through}"


def _guards(each: Endpoint) -> str:
    words = (
        f"only {guard.detail}" if guard.addresses else "a guard" if guard.kind == "other" else guard.kind
        for guard in each.guards
    )
    return ", ".join(dict.fromkeys(words)) or "no guard"


def _of_mounts(report: Report) -> Iterator[_Arrow]:
    findings = (finding for stack in report.stacks for finding in stack.findings)
    moves = [each for each in findings if len(each.path) == 3 and any(topic.startswith(MOUNT) for topic in each.about)]
    for each in moves[:MAX_PICTURED]:
        folder, old, new = each.path
        node = (1, f"{folder} of {each.subject}")
        yield _Arrow(node, (2, f"volume {old}"), _BEFORE, "before")
        yield _Arrow(node, (2, f"volume {new}"), _NOW, "now")


def _chart(groups: Sequence[Sequence[_Arrow]]) -> str:
    """Each group has nodes of its own, so that the arrows of two subjects never cross."""
    arrows = list(dict.fromkeys((number, each) for number, group in enumerate(groups) for each in group))
    ends = dict.fromkeys((number, node) for number, each in arrows for node in (each.start, each.end))
    nodes = {end: f"n{index}" for index, end in enumerate(ends)}
    lines = [f'  {id}["{_label(text)}"]' for (_, (_, text)), id in nodes.items()]
    for number, each in arrows:
        label = f'|"{_label(each.label)}"|' if each.label else ""
        lines.append(f"  {nodes[number, each.start]} {each.style}{label} {nodes[number, each.end]}")
    return "\n".join(["```mermaid", "flowchart LR", *lines, "```"])


def _label(text: str) -> str:
    """Escapes text with numbered entities, which Mermaid prints and does not interpret."""
    cut = text if len(text) <= MAX_LABEL else f"{text[: MAX_LABEL - 3]}..."
    return re.sub(r"[^A-Za-z0-9 ]", lambda found: f"#{ord(found[0])};", cut)
