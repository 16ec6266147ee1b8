"""Runs a policy's own `tests` and `sshTests`, following policy/v2/test.go and sshtest.go in headscale 0.29.2.

Each user and each tag is taken to have a machine. Where the result depends on more than that, it is left open.
"""

from collections.abc import Iterable
from enum import IntEnum
from functools import cached_property

from constructs_lib.checks.errors import shown
from constructs_lib.headscale import policy_words as words
from constructs_lib.headscale.policy_access import TAILNET, Access, Right, Use, includes, may_be_the_same, overlap
from constructs_lib.headscale.policy_shape import Fields, Report, Word
from constructs_lib.headscale.policy_words import ANY_ADDRESS, EVERY, INTERNET, MEMBERS, NOT_ROOT, SELF, TAGGED

_DEFAULT_PROTOCOLS = ("tcp", "udp", "icmp", "ipv6-icmp")


class Answer(IntEnum):
    """`min` is "and", and `max` is "or"."""

    NO = 0
    MAYBE = 1
    YES = 2


def _any(answers: Iterable[Answer]) -> Answer:
    return max(answers, default=Answer.NO)


def _is_machine(name: str) -> bool:
    return words.kind_of(name) in ("user", "tag", MEMBERS, TAGGED)


def _in_tailnet(name: str) -> bool:
    return bool((net := words.network(name)) and any(overlap(net, each) for each in TAILNET))


def _meets(in_rule: str, in_test: str) -> Answer:
    """Whether the two have an address in common. In a test, an autogroup stands for those whom no rule names."""
    nets = words.network(in_rule), words.network(in_test)
    if nets[0] and nets[1]:
        return Answer.YES if overlap(nets[0], nets[1]) else Answer.NO
    if includes(in_rule, in_test):
        return Answer.YES
    if in_test == EVERY:
        return Answer.YES if _is_machine(in_rule) or _in_tailnet(in_rule) else Answer.NO
    by_address = any(_is_machine(a) and _in_tailnet(b) for a, b in ((in_rule, in_test), (in_test, in_rule)))
    partly = in_rule == INTERNET and nets[1] and nets[1].num_addresses > 1
    return Answer.MAYBE if by_address or partly or may_be_the_same(in_rule, in_test) else Answer.NO


def _is_source(in_rule: str, in_test: str) -> Answer:
    if in_rule in (ANY_ADDRESS, in_test):
        return Answer.YES
    if in_test in (EVERY, ANY_ADDRESS):  # headscale asks for an overlap with each of their ranges
        by_ranges = in_rule == EVERY or in_test == ANY_ADDRESS or _in_tailnet(in_rule)
        return Answer.MAYBE if by_ranges else Answer.NO
    if in_rule == EVERY and words.network(in_test) and not _in_tailnet(in_test):
        return Answer.MAYBE  # `*` has the routes that are approved at the time
    return _meets(in_rule, in_test)


class Tests:
    def __init__(self, policy: Fields, report: Report) -> None:
        self._policy, self._report = policy, report
        self._rights: dict[str, dict[Right, Answer]] = {}
        self.undecided: list[Word] = []

    @cached_property
    def _access(self) -> Access:
        return Access(self._policy)

    def run(self) -> None:
        for test in self._policy.get("tests", ()):
            for expected in ("accept", "deny"):
                for word in test.get(expected, ()):
                    self._connection(test, word, expected)
        for test in self._policy.get("sshTests", ()):
            for expected in ("accept", "deny", "check"):
                for word in test.get(expected, ()):
                    self._login(test, word, expected)

    def _machines(self, aliases: Iterable[str]) -> dict[str, Answer]:
        """Returns each user, tag or network that the aliases stand for, and whether it has a machine."""
        found: dict[str, Answer] = {}
        for name in self._access.resolve(aliases):
            if name in (MEMBERS, TAGGED):
                named = self._access.users if name == MEMBERS else self._access.tags
                found |= {**dict.fromkeys(sorted(named), Answer.YES), name: Answer.MAYBE if named else Answer.YES}
            else:
                found[name] = Answer.YES
        return found

    def _rights_of(self, source: str) -> dict[Right, Answer]:
        if source not in self._rights:
            found = self._rights[source] = {}
            for name in self._access.sources:
                if holds := _is_source(name, source):
                    for right in self._access.rights_by_name(name):
                        found[right] = max(holds, found.get(right, Answer.NO))
        return self._rights[source]

    def _connection(self, test: Fields, word: Word, expected: str) -> None:
        """A destination counts as reached if every machine of the source reaches some machine of it."""
        alias, port = words.split_destination(word)
        protocols = [words.protocol_name(test["proto"])] if test.get("proto") else _DEFAULT_PROTOCOLS
        sources, targets = self._machines([test["src"]]), self._machines([alias])

        def reaches(source: str) -> Answer:
            return _any(
                min(holds, exists, _meets(right.target, target))
                for right, holds in self._rights_of(source).items()
                if right.use is Use.CONNECT and right.first <= int(port) <= right.last
                # headscale leaves the rules out that it compiles for each machine.
                if right.detail in ("", *protocols) and not right.via and right.target != SELF
                for target, exists in targets.items()
            )

        answers = {source: max(reaches(source), Answer(Answer.YES - exists)) for source, exists in sources.items()}
        if not sources or not targets:
            self._report(word, "tests a group with no members, which headscale counts as a failure; add one")
        elif (answer := min(answers.values())) is Answer.MAYBE:
            self.undecided.append(word)
        elif expected == "accept" and answer is Answer.NO:
            who = min(answers, key=answers.__getitem__)
            note = " (tests ignore via and autogroup:self)" * any(
                right.via or right.target == SELF for right in self._rights_of(who)
            )
            self._fails(word, f"no rule lets {who if _is_machine(who) else test['src']} reach {shown(word)}{note}")
        elif expected == "deny" and answer is Answer.YES:
            self._fails(word, f"{test['src']} can reach {shown(word)}")

    def _login(self, test: Fields, word: Word, expected: str) -> None:
        """Unlike a connection, this must hold for each pair of machines."""
        sources = self._machines([test["src"]])
        aliases = [test["src"] if alias.strip() == SELF else alias for alias in test["dst"]]
        targets = self._machines(each for alias in aliases for each in _as_machines(alias))
        if not all(self._access.resolve([alias]) for alias in (test["src"], *aliases)):
            self._report(word, "tests a group with no members, which headscale counts as a failure; add one")
            return
        is_open = not all(map(_is_machine, (*sources, *targets)))
        for source in filter(_is_machine, sources):
            for target in filter(_is_machine, targets):
                answer = self._logs_in(source, target, word.strip(), checked=expected == "check")
                wrong = answer if expected == "deny" else Answer.YES - answer
                if (fails := min(wrong, sources[source], targets[target])) == Answer.YES:
                    verb = {"accept": "cannot log in", "deny": "can log in", "check": "has no check rule to log in"}
                    self._fails(word, f"{source} {verb[expected]} to {target} as {shown(word)}")
                    return
                is_open |= fails == Answer.MAYBE
        self.undecided += [word] * is_open

    def _logs_in(self, source: str, target: str, account: str, *, checked: bool) -> Answer:
        def allows(right: Right) -> Answer:
            to = _meets(right.target, target)
            if right.target == SELF and includes(MEMBERS, source):
                to = Answer.MAYBE if source == target == MEMBERS else _meets(source, target)
            if right.detail.startswith("localpart:"):  # it depends on the user's email
                return Answer.MAYBE
            matches = account and (right.detail == account or (right.detail == NOT_ROOT and account != "root"))
            return to if matches else Answer.NO

        uses = (Use.SSH_CHECK,) if checked else (Use.SSH_CHECK, Use.SSH)
        return _any(min(holds, allows(right)) for right, holds in self._rights_of(source).items() if right.use in uses)

    def _fails(self, word: Word, why: str) -> None:
        self._report(word, f"fails: {why}; change the rules or the test")


def _as_machines(alias: str) -> list[str]:
    return [MEMBERS, TAGGED] if alias.strip() == EVERY else [alias]
