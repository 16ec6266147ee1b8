"""Turns the resources of stacks into a report."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from gatehouse.review.change import Changes
from gatehouse.review.model import Finding, Level, Report, Stack, StackReport
from gatehouse.review.objects import Item
from gatehouse.review.readers import access, charts, corefile, pods, ports, rest, routes, storage, tailnet, zones
from gatehouse.review.secrets import Scrubber, leaves

_READERS = (storage, zones, corefile, routes, ports, tailnet, pods, access, charts, rest)


def judge(stacks: Sequence[Stack], source: str, accepted: Collection[str] = ()) -> Report:
    changes = [Changes.of_resources(stack.resources) for stack in stacks]
    everywhere = [item for each in changes for item in each.after]
    objects = (item for each in changes for item in (*each.before, *each.after))
    scrub = Scrubber([*(secret for stack in stacks for secret in stack.secrets), *secret_values(objects)])
    reports, used = [], set()
    for stack, its_changes in zip(stacks, changes, strict=True):
        its_changes.everywhere = everywhere
        error = stack.error and "\n".join(map(printable, scrub(stack.error).splitlines()))
        report = StackReport(printable(stack.name), error=error)
        found = [] if error else tidied([*_of_stack(stack), *read(its_changes)], scrub)
        for index, finding in enumerate(found):
            if finding.level is Level.BLOCKED and (name := " ".join(report.name_of(finding).split())) in accepted:
                found[index] = replace(finding, level=Level.ACCEPTED)
                used.add(name)
        reports.append(replace(report, findings=sorted(found, key=lambda finding: finding.level)))
    names = tuple(f"{report.name}: " for report in reports if not report.error)
    stale = [line for line in accepted if line not in used and line.startswith(names)]
    notes = [
        f"This accepts nothing here, and would accept a later change; remove it: {printable(line)}" for line in stale
    ]
    return Report(reports, source, notes)


def read(changes: Changes) -> list[Finding]:
    return [finding for reader in _READERS for finding in reader.read(changes)]


def secret_values(objects: Iterable[Item]) -> Iterator[str]:
    for item in objects:
        if item.kind == "Secret":
            yield from leaves([item.body.get(field) for field in access.SECRET_FIELDS])


def _of_stack(stack: Stack) -> Iterator[Finding]:
    if stack.caution:
        yield Finding(Level.CHECK, "", stack.caution)
    for resource in stack.resources:
        if resource.forgotten:
            yield Finding(Level.ROUTINE, resource.address, "Terraform forgets it, and it stays as it is")
        if resource.imported:
            yield Finding(Level.ROUTINE, resource.address, "exists already, and Terraform takes it over")


def printable(text: str) -> str:
    """With what a terminal would obey, or a reader could not see, written as an escape."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def tidied(findings: Iterable[Finding], scrub: Scrubber) -> list[Finding]:
    """With no secret and no repeat, and with each restart on the line of what causes it."""

    def clean(texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(printable(scrub(text)) for text in texts)

    lines: list[Finding] = []
    last_about: dict[str, int] = {}
    for found in sorted(dict.fromkeys(findings), key=lambda finding: finding.follows):
        subject, text = clean([found.subject, found.text])
        finding = replace(found, subject=subject, text=text, details=clean(found.details), path=clean(found.path))
        if finding.follows and (index := last_about.get(subject)) is not None:
            cause = lines[index]
            lines[index] = replace(cause, level=min(cause.level, finding.level), text=f"{cause.text}; {text}")
            continue
        if finding.level is not Level.BLOCKED:  # whose words accept it, and so stay as they are
            last_about[subject] = len(lines)
        lines.append(finding)
    return lines
