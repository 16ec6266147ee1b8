"""Tells a difference between two sides from what varies between two answers of one side."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

Value = TypeVar("Value")


def steady(answers: Sequence[Mapping[str, Value]]) -> dict[str, Value]:
    """The facts that all `answers` have, with one value."""
    return {key: value for key, value in answers[0].items() if all(each.get(key) == value for each in answers)}


def steady_differences(
    olds: Sequence[Mapping[str, Value]], ours: Sequence[Mapping[str, Value]]
) -> Iterator[tuple[str, Value | None, Value | None]]:
    """Yields each fact that one side always has and the other never, or of which each side has its own one value."""
    old, our = steady(olds), steady(ours)
    for key in sorted(olds[0].keys() | ours[0].keys()):
        had, has = ({key in each for each in side} for side in (olds, ours))
        if (len(had) == len(has) == 1 and had != has) or (key in old and key in our and old[key] != our[key]):
            yield key, olds[0].get(key), ours[0].get(key)
