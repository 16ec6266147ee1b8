"""Puts the difference in exposure into the findings of the stacks, and leaves out what a reader has already said."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gatehouse.review.change import Changes
from gatehouse.review.clauses import MAX_LINE, Clause, findings
from gatehouse.review.exposure import mounts, records
from gatehouse.review.exposure.balancers import with_kept_classes
from gatehouse.review.exposure.opened import openings
from gatehouse.review.exposure.repointed import repointed
from gatehouse.review.exposure.snapshot import snapshot
from gatehouse.review.exposure.values import Exposure, Snapshot
from gatehouse.review.fields import count
from gatehouse.review.model import Finding, Level

MAX_ALIKE = 3  # when more subjects have the same sentence, they share one line


def exposure_of(names: Sequence[str], changes: Sequence[Changes]) -> Exposure:
    stacks = list(zip(names, changes, strict=True))
    before = snapshot([(each.cluster, name, each.before) for name, each in stacks])
    return Exposure(before, snapshot([(each.cluster, name, with_kept_classes(each)) for name, each in stacks]))


def with_exposure(
    exposure: Exposure, names: Sequence[str], changes: Sequence[Changes], by_stack: Mapping[str, list[Finding]]
) -> dict[str, list[Finding]]:
    """Takes and returns the findings of each stack, by its name."""
    found = {stack: list(listed) for stack, listed in by_stack.items()}
    clusters = {name: each.cluster for name, each in zip(names, changes, strict=True)}
    told = {
        (clusters[stack], finding.subject, topic)
        for stack, listed in found.items()
        for finding in listed
        if finding.level is not Level.ROUTINE
        for topic in finding.about
    }
    said: dict[str, dict[str, list[Clause]]] = defaultdict(lambda: defaultdict(list))  # by stack and subject
    for each, clauses in openings(exposure):
        stack = next(side.stack for side in (each.after, each.before) if side)
        for clause in clauses:
            if not any((clusters[stack], each.subject, topic) in told for topic in clause.about):
                said[stack][each.subject].append(clause)
    for cluster, any_stack in {each.cluster: each for each in changes}.items():
        for stack, host, clause in repointed(_in(exposure, cluster), any_stack.everywhere_before, any_stack.everywhere):
            said[stack][host].append(clause)
    for stack, subjects in said.items():
        found[stack] = _joined(subjects, found[stack])
    for stack, finding in _of_data(exposure, dict(zip(names, changes, strict=True))):
        if (clusters[stack], finding.subject, *finding.about) not in told:
            found[stack].insert(0, finding)
    return found


def _of_data(exposure: Exposure, stacks: Mapping[str, Changes]) -> Iterator[tuple[str, Finding]]:
    """The findings about mounts and records, each with its stack."""
    yield from mounts.to_other_cluster(exposure)
    for cluster, any_stack in {each.cluster: each for each in stacks.values()}.items():
        here = _in(exposure, cluster)
        before, after = any_stack.everywhere_before, any_stack.everywhere
        yield from mounts.moved(here, before, after)
        yield from records.published(here, before, after)
        for name in (name for name in stacks if stacks[name].cluster == cluster):
            yield from ((name, finding) for finding in mounts.dropped(here, before, stacks[name].after, after))


def _in(exposure: Exposure, cluster: str) -> Exposure:
    return Exposure(_within(exposure.before, cluster), _within(exposure.after, cluster))


def _within(side: Snapshot, cluster: str) -> Snapshot:
    return Snapshot(
        tuple(each for each in side.endpoints if each.cluster == cluster),
        tuple(each for each in side.mounts if each.cluster == cluster),
    )


def _joined(subjects: dict[str, list[Clause]], others: list[Finding]) -> list[Finding]:
    """Gives each subject one line, which begins with what the change opens and goes on with the edit that does it."""
    rest: list[Finding | None] = list(others)
    first: dict[str, int] = {}
    # A route that changes controllers has two findings. The one with a path is about the new route.
    for index, each in sorted(enumerate(others), key=lambda pair: not pair[1].path):
        if each.level is not Level.BLOCKED and not each.follows:
            first.setdefault(each.subject, index)
    lines: list[Finding] = []
    alike: dict[str, list[Finding]] = defaultdict(list)
    for subject, clauses in subjects.items():
        *more, line = findings(subject, dict.fromkeys(clauses))
        lines += more
        edit = others[first[subject]] if subject in first else None
        if edit and len(line.sentence) + len(edit.text) <= MAX_LINE:
            rest[first[subject]] = None
            lines.append(replace(edit, level=line.level, text=f"{line.text}; {edit.text}", about=line.about))
        else:
            alike[line.text].append(line)
    for text, group in alike.items():
        names = tuple(each.subject for each in group)
        many = replace(group[0], subject=f"{names[0]} and {count(len(names) - 1, 'other')}", text=text, details=names)
        lines += group if len(group) <= MAX_ALIKE else [many]
    return [*lines, *filter(None, rest)]
