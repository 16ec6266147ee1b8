"""Turns the resources of stacks into a report, in five phases.

1. `between_stacks` and `change` pair each object with what it becomes, and `plumbing` removes side effects from both.
2. The `readers` report the fields that they understand, and mark them as explained.
3. `rest` reports every field that no reader explained.
4. `exposure` compares who can reach what over all the stacks, and adds what no reader has said.
5. This module removes secrets, merges lines, and applies the team's own rules and the accepted changes.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from gatehouse.review import rest
from gatehouse.review.between_stacks import changes_of
from gatehouse.review.change import Changes
from gatehouse.review.exposure.report import exposure_of, with_exposure
from gatehouse.review.exposure.snapshot import cleaned
from gatehouse.review.exposure.values import Exposure
from gatehouse.review.model import AT_APPLY, Finding, Level, Report, Resource, Stack, StackReport
from gatehouse.review.objects import Item
from gatehouse.review.pod_template import TEMPLATE, images
from gatehouse.review.readers import (
    access,
    backups,
    certificates,
    charts,
    controllers,
    corefile,
    external_dns,
    headscale_server,
    helpers,
    load_balancers,
    moves,
    outages,
    pods,
    ports,
    rendered,
    routes,
    signing,
    storage,
    stores,
    subnet_routers,
    tailnet,
    zones,
)
from gatehouse.review.secrets import Scrubber, leaves

# No reader sees what another has done, so this order only decides the order of the lines in a report.
READERS = (
    storage,
    stores,
    zones,
    signing,
    corefile,
    routes,
    certificates,
    external_dns,
    load_balancers,
    ports,
    controllers,
    tailnet,
    headscale_server,
    subnet_routers,
    backups,
    moves,
    pods,
    access,
    charts,
    rendered,
    helpers,
)

Amend = Callable[[Report, Scrubber], Report]


def judge(stacks: Sequence[Stack], source: str, accepted: Collection[str] = (), rules: Amend | None = None) -> Report:
    paired = changes_of(stacks, source)
    changes = [each for _, each, _ in paired]
    scrub = scrubber([item for each in changes for item in (*each.before, *each.after)], stacks)
    found: dict[str, list[Finding]] = {}
    for stack, (resources, its_changes, moved) in zip(stacks, paired, strict=True):
        found[stack.name] = [] if stack.error else [*_of_stack(stack, resources), *moved, *read(its_changes, wary=True)]
    exposure = exposure_of([stack.name for stack in stacks], changes)
    found = with_exposure(exposure, [stack.name for stack in stacks], changes, found)
    reports = []
    for stack in stacks:
        error = stack.error and "\n".join(map(printable, scrub([stack.error])[0].splitlines()))
        reports.append(StackReport(printable(stack.name), [] if error else tidied(found[stack.name], scrub), error))
    sides = (cleaned(side, lambda texts: map(printable, scrub(texts))) for side in (exposure.before, exposure.after))
    # The rules get the exposure as it is, or a Secret with the user `admin` would hide /admin from them.
    whole = Report(reports, source, exposure=exposure)
    return _with_accepted(replace(rules(whole, scrub) if rules else whole, exposure=Exposure(*sides)), accepted)


def _with_accepted(whole: Report, accepted: Collection[str]) -> Report:
    """Applies the accepted changes, and sorts the findings by their level."""
    reports, unused = [], Counter(accepted)
    for report in whole.stacks:
        found = list(report.findings)
        for index, finding in enumerate(found):
            if finding.level is Level.BLOCKED and unused[name := " ".join(report.name_of(finding).split())]:
                found[index] = replace(finding, level=Level.ACCEPTED)
                unused[name] -= 1
        reports.append(replace(report, findings=sorted(found, key=lambda finding: finding.rank)))
    names = tuple(f"{report.name}: " for report in reports if not report.error)
    stale = [printable(line) for line in +unused if line.startswith(names)]
    notes = (f"This accepts nothing now, and could accept a later change; remove it: {line}" for line in stale)
    return replace(whole, stacks=reports, notes=[*whole.notes, *notes])


def read(changes: Changes, *, wary: bool = False) -> list[Finding]:
    """Says what differs. With `wary`, it also says what is not understood, and what a deploy would interrupt."""
    explained = [finding for reader in READERS for finding in reader.read(changes)]
    return [*explained, *rest.read(changes, wary=wary), *(outages.read(changes) if wary else ())]


def scrubber(objects: Sequence[Item], stacks: Sequence[Stack] = ()) -> Scrubber:
    secrets = [secret for stack in stacks for secret in stack.secrets]
    names = set()
    for item in objects:
        names |= {*item.key}
        if item.kind == "Secret":
            secrets += leaves([item.body.get(field) for field in access.SECRET_FIELDS])
        elif item.kind in TEMPLATE:
            names |= {image.rpartition("/")[2].partition(":")[0] for image in images(item.kind, item.body)}
    return Scrubber({*secrets} - {AT_APPLY}, names)  # a new Secret has that in place of its data


def _of_stack(stack: Stack, resources: Sequence[Resource]) -> Iterator[Finding]:
    if stack.caution:
        yield Finding(Level.CHECK, "", stack.caution)
    yield from stack.refusals
    imported = {(each.type, each.id) for each in resources if each.imported}
    for resource in resources:
        if resource.after is None and not resource.forgotten and (resource.type, resource.id) in imported:
            fix = f"run `terraform state rm {resource.address}` first"
            yield Finding(Level.BLOCKED, resource.address, f"is taken over at another address, and then deleted; {fix}")
        if resource.type == "helm_release" and str((resource.before or {}).get("status")).startswith("pending"):
            yield Finding(
                Level.CHECK, resource.address, "a deploy is running, or was killed; if killed, run `gatehouse repair`"
            )
        if resource.forgotten:
            yield Finding(Level.ROUTINE, resource.address, "Terraform forgets it, and it stays as it is")
        if resource.imported:
            yield Finding(Level.ROUTINE, resource.address, "exists already, and Terraform takes it over")


def printable(text: str) -> str:
    """Escapes the characters that a terminal would obey, or that a reader could not see."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def tidied(findings: Iterable[Finding], scrub: Scrubber) -> list[Finding]:
    """Removes secrets and repeats, and puts each restart on the line of the finding that causes it."""

    ordered = sorted(dict.fromkeys(findings), key=lambda finding: finding.follows)
    raw = list({text for found in ordered for text in (found.subject, found.text, *found.details, *found.path)})
    cleaned = dict(zip(raw, map(printable, scrub(raw)), strict=True))

    def clean(texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(cleaned[text] for text in texts)

    lines: list[Finding] = []
    last_about: dict[str, int] = {}
    for found in ordered:
        subject, text = clean([found.subject, found.text])
        finding = replace(found, subject=subject, text=text, details=clean(found.details), path=clean(found.path))
        if finding.follows and (index := last_about.get(subject)) is not None:
            cause = lines[index]
            lines[index] = replace(cause, level=min(cause.level, finding.level), text=f"{cause.text}; {text}")
            continue
        if finding.level is not Level.BLOCKED:  # a blocked line is accepted by its exact text, so nothing joins it
            last_about[subject] = len(lines)
        lines.append(finding)
    return lines
