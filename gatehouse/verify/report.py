"""Prints what the checks found."""

import shlex
import sys
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gatehouse.review.fields import count
from gatehouse.review.output.text import finding_lines
from gatehouse.verify.against import output as against
from gatehouse.verify.records import PROTOCOLS
from gatehouse.verify.results import Results
from gatehouse.verify.zones import ZoneResult

MAX_LISTED_DIFFERENCES = 20  # for each zone
MAX_NAMED = 5  # routes on one line
MAX_LISTED_ROWS = 30  # with more routes and ports, only those that differ get a row
DETOUR_LIMITS = (
    "That way checks no load balancer, node port or UDP, and no allow-list from outside, so it misses their outage. "
    "To check those, use --via direct on a machine that reaches them."
)


def plain_console() -> Console:
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 1000  # so that no name is cut short in a log
    return console


def print_report(results: Results) -> None:
    zones, edges, checks = results.zones, results.edges, results.checks
    console = plain_console()
    if results.no_node:
        console.print(f"No pod ran, so nothing is served and nothing was verified.\n{results.no_node}")
        return
    for note in results.unchecked:
        print(note, file=sys.stderr)
    if results.against:
        console.print("\n\n".join("\n".join(against.lines(each)) for each in results.against))
    elif not zones and not edges and not checks:
        console.print("The app declares no zone, route or port, so nothing was asked.")
    if zones:
        console.print(_zone_table(zones))
    if zones and edges:
        console.print()
    rows = [result for result in edges if result.differences or len(edges) <= MAX_LISTED_ROWS]
    if rows:
        table = Table("CONTROLLER", "ROUTE OR PORT", "SERVICE", "ANSWER", "", box=None, pad_edge=False)
        for row in rows:
            table.add_row(row.controller, row.what, row.service, ", ".join(row.answers), _verdict(row.differences))
        console.print(table)
    if len(rows) < len(edges):
        console.print(f"{len(edges) - len(rows)} routes and ports are ok.")
    if checks:
        table = Table("COMPONENT", "CHECK", "SERVICE", "", box=None, pad_edge=False)
        for check in checks:
            verdict = Text("not asked", "yellow") if check.not_asked else _verdict(check.differences)
            table.add_row(check.component, check.title, check.service, verdict)
        console.line(bool(zones or edges))
        console.print(table)
    for title, lines in _details(results):
        if lines:
            console.print(f"\n{title}:", *lines, sep="\n  ")
    for drift in results.drifts:
        lines = [line.strip() for finding in drift.findings for line in finding_lines(finding, full=True)]
        title = f"\nThe release {drift.release} {drift.cause}:"
        repair = f"Repair it: {drift.repair}" + (f"  # {drift.by_hand}" if drift.by_hand else "")
        console.print(title, *lines[:MAX_LISTED_DIFFERENCES], *_more(lines), repair, sep="\n  ")
    for problem in sorted(results.problems, key=lambda problem: problem.warning):
        lines = [*problem.details[:MAX_LISTED_DIFFERENCES], *_more(problem.details), *filter(None, [problem.advice])]
        console.print(
            f"\n{'Warning: ' * problem.warning}{problem.title}{':' if problem.details else '.'}", *lines, sep="\n  "
        )
    if results.detours:
        reasons = (f"{service}: {reason}" for service, reason in results.detours.items())
        console.print("\nAsked at one pod, through the API server:", *reasons, DETOUR_LIMITS, sep="\n  ")
    if not results.passed and not results.differs:
        console.print("\nWith --strict, a warning or something that was not checked fails the run.")
    if results.compared and not results.differs:
        console.print(f"\nThe cluster has the {count(results.compared, 'resource')} that the code declares.")
    if (zones or edges) and results.passed and not results.detours:  # a forwarded port ends with this command
        console.print()
        for command in _examples(results):
            console.print(f"Try it: {shlex.join(command)}")


def _more(lines: Sequence[str]) -> list[str]:
    return [f"and {len(lines) - MAX_LISTED_DIFFERENCES} more"] if len(lines) > MAX_LISTED_DIFFERENCES else []


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:MAX_NAMED]) + f" and {len(names) - MAX_NAMED} more" * (len(names) > MAX_NAMED)


def _verdict(differences: Sequence[str]) -> Text:
    return Text("DIFFERS", "bold red") if differences else Text("ok", "green")


def _zone_table(results: Sequence[ZoneResult]) -> Table:
    table = Table("SERVER", "ZONE", "RECORDS", *PROTOCOLS, "", box=None, pad_edge=False)
    for result in results:
        table.add_row(
            result.server,
            result.zone.origin.to_text(omit_final_dot=True),
            str(result.zone.size),
            *(str(result.outcomes[each].matched) if each in result.outcomes else "not asked" for each in PROTOCOLS),
            _verdict(result.differences),
        )
    return table


def _details(results: Results) -> Iterator[tuple[str, list[str]]]:
    for result in results.zones:
        lines = [*result.differences[:MAX_LISTED_DIFFERENCES], *_more(result.differences)]
        if result.zone.hidden:
            lines.append(f"not asked: {result.zone.hidden} more, in names that the zone hands elsewhere")
        if result.zone.asked is not result.zone.sets:
            lines.append(f"asked: a sample of {len(result.zone.asked):,} names and types")
        yield f"{result.zone.origin} at {result.server}", lines
        yield f"The parent of {result.zone.origin} needs, for {result.server}", result.zone.parent
    for edge in results.edges:
        yield f"{edge.what} at {edge.controller}", edge.differences
    unasked: dict[str, list[str]] = {}
    for edge in results.edges:
        for text in edge.not_asked:
            unasked.setdefault(text, []).append(edge.what)
    for check in results.checks:
        for text in check.not_asked:
            unasked.setdefault(text, []).append(check.title)
    yield "Not asked", [f"{_some(routes)}: {text}" for text, routes in unasked.items()]
    for check in results.checks:
        yield f"{check.title} ({check.component})", check.differences


def _examples(results: Results) -> Iterator[list[str]]:
    if (zones := results.zones) and (at := zones[0].address):
        yield ["dig", f"@{at.host}", "-p", str(at.port), *str(zones[0].zone.example()).split()]
    yield from results.examples
