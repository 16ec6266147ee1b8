"""Prints the table of components, and under it the causes of their troubles."""

import json
from collections.abc import Iterator, Sequence

from rich.table import Column, Table
from rich.text import Text

from gatehouse.health import Cause
from gatehouse.review.judge import printable
from gatehouse.status.row import Row
from gatehouse.verify.expiry import in_words
from gatehouse.verify.report import plain_console

FORMAT = 1
MAX_CELL_LINES = 5
_COLUMNS = ("COMPONENT", "NAMESPACE", "STATE", "READY", "VERSION", "HOSTS AND PORTS", "VOLUMES", "EXPIRES")


def print_status(rows: Sequence[Row]) -> None:
    console, shown = plain_console(), [row for row in rows if not row.plumbing]
    cells, columns = list(map(_cells, shown)), dict(enumerate(_COLUMNS))
    if console.is_terminal:  # where width is scarce, leave out what says nothing
        columns = {index: title for index, title in columns.items() if any(each[index] != "-" for each in cells)}
        if len({row.component.partition("/")[0] for row in shown}) == 1:
            cells = [[str(first).partition("/")[2], *rest] for first, *rest in cells]
    table = Table(*(Column(title, overflow="fold") for title in columns.values()), box=None, pad_edge=False)
    for each in cells:
        table.add_row(*(each[index] for index in columns))
    console.print(table if shown else "The app declares no component.")
    for row in rows:
        if lines := list(_troubles(row)):
            console.print(f"\n{printable(row.component)}:", *lines, sep="\n  ")
    if refusal := next((reason for row in rows for reason in row.unread), None):
        console.print(f"\nSome of it was not read: {refusal}")


def _cells(row: Row) -> list[str | Text]:
    expires = [f"{each.what} {in_words(each.at)}" for each in sorted(row.expires, key=lambda each: each.at)]
    volumes = [*_few(row.volumes), *([f"backed up {row.last_backup:%Y-%m-%d %H:%M} UTC"] if row.last_backup else [])]
    return [
        printable(row.component),
        row.namespace,
        Text(row.state, "green" if row.state == "ok" else "bold red"),
        f"{row.ready}/{row.wanted}" if row.wanted else "-",
        *map(_cell, (row.versions, [*_few(row.hosts), *_few(row.ports)], volumes, _few(expires))),
    ]


def _few(lines: list[str]) -> list[str]:
    extra = len(lines) - MAX_CELL_LINES
    return [*lines[:MAX_CELL_LINES], f"and {extra:,} more"] if extra > 1 else lines


def _cell(lines: Sequence[str]) -> str:
    return "\n".join(map(printable, lines)) or "-"


def _troubles(row: Row) -> Iterator[str]:
    if row.pending:
        yield f"Its release is {row.pending}. If no deploy is running, one was killed; run `gatehouse repair`."
    if row.absent:
        yield printable(f"The cluster does not have the {', or the '.join(row.absent)}.")
    yield from row.faults
    yield from (line for cause in row.causes for line in cause.lines)
    for failure in row.failures:
        yield f"Its last deploy, at {failure.at:%Y-%m-%d %H:%M} UTC: {failure.text}"
        yield from (f"  {line}" for cause in failure.causes for line in cause.lines)
        if not failure.causes:
            yield "  The cluster has no event that says more."


def as_json(rows: Sequence[Row]) -> str:
    """Fields may be added; `format` rises if one is changed or removed."""
    components = [
        {
            "component": row.component,
            "namespace": row.namespace,
            "state": row.state,
            "ready": row.ready,
            "wanted": row.wanted,
            "versions": row.versions,
            "hosts": row.hosts,
            "ports": row.ports,
            "volumes": row.volumes,
            "expires": [{"what": each.what, "at": each.at.isoformat()} for each in row.expires],
            "last_backup": row.last_backup and row.last_backup.isoformat(),
            "missing": row.absent,
            "faults": row.faults,
            "causes": list(map(_cause, row.causes)),
            "failed_deploys": [
                {"at": each.at.isoformat(), "text": each.text, "causes": list(map(_cause, each.causes))}
                for each in row.failures
            ],
            "unread": row.unread,
        }
        for row in rows
        if not row.plumbing or any(_troubles(row))
    ]
    return json.dumps({"format": FORMAT, "components": components}, indent=1)


def _cause(cause: Cause) -> dict[str, object]:
    return {**vars(cause), "since": cause.since.isoformat()}
