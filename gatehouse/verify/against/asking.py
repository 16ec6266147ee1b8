"""Puts the questions for one host to both sides, and repeats each until a difference is sure or has gone."""

from collections.abc import Iterator

from gatehouse.verify.against.judging import judge
from gatehouse.verify.against.questions import Question
from gatehouse.verify.against.result import Difference, Kind, Outcome, Unknown
from gatehouse.verify.against.sides import Seen, Side
from gatehouse.verify.routes.matching import behaviour_of

ROUNDS = 3
# Two pods or Services that take turns at random look like one on each side once in 500,000 times.
ROUNDS_FOR_CONTENT = 10

_SPARED = Unknown("some requests, to leave half of the rate limit's burst")
_LIMITED = Unknown("some requests, as this machine has reached a rate limit")
_UNSURE = Unknown("a difference that may be chance, as the rate limit leaves no room to ask again")


class Asker:
    def __init__(self, old: Side, ours: Side, *, has_own_404: bool = False) -> None:
        self._old, self._ours, self._has_own_404 = old, ours, has_own_404
        self._spent: dict[tuple[int, int, int], int] = {}
        """The requests that each side got, by rate limit. In ingress-nginx, the paths of an Ingress share theirs."""
        self._limited: set[int] = set()
        """The ids of the routes that are asked no more."""
        self.asked = 0

    def compare(self, question: Question) -> list[Outcome]:
        olds: list[Seen] = []
        ours: list[Seen] = []
        found: list[Outcome] = []
        while not (stop := self._ask(question, olds, ours)):
            ports = self._old.ports | self._ours.ports
            found = list(judge(question, olds, ours, ports, has_own_404=self._has_own_404))
            if all(_is_sure(question, each, len(olds), ROUNDS) for each in found):
                break
        else:
            found = [each if _is_sure(question, each, len(olds), 1) else _UNSURE for each in found] or [stop]
        self.asked += bool(olds)
        return found

    def _ask(self, question: Question, olds: list[Seen], ours: list[Seen]) -> Unknown | None:
        """Adds one answer to each list, or says why it cannot."""
        if id(question.source) in self._limited:
            return _LIMITED
        limits = set(_limits(question))
        if any(self._spent.get(limit, 0) >= limit[0] // 2 for limit in limits):
            return _SPARED
        self._spent |= {limit: self._spent.get(limit, 0) + 1 for limit in limits}
        old, our = self._old.ask(question), self._ours.ask(question)
        # ingress-nginx's own status for a rate limit is 503.
        if 429 in (old.status, our.status) or (limits and old.status == 503 != our.status):
            self._limited.add(id(question.source))
            return _LIMITED
        olds.append(old)
        ours.append(our)
        return None


def _limits(question: Question) -> Iterator[tuple[int, int, int]]:
    """The old controller may give a request at a route's edge to that route, whatever the code says."""
    for route in filter(None, (question.source, question.route)):
        if rate := behaviour_of(route).get("rate_limit"):
            yield rate["burst"], rate["count"], rate["seconds"]


def _is_sure(question: Question, outcome: Outcome, rounds: int, enough: int) -> bool:
    """`enough` is the number of rounds for what does not depend on the pod that answers."""
    if not isinstance(outcome, Difference):
        return True
    by_chance = outcome.kind in (Kind.BACKEND, Kind.HEADER, Kind.REDIRECT) or "split" in question.behaviour
    return rounds >= (ROUNDS_FOR_CONTENT if by_chance else enough)
