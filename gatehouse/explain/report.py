"""Prints traces for people, and for other programs."""

import json
from collections.abc import Sequence

from rich.text import Text

from gatehouse.explain.trace import Trace
from gatehouse.verify.report import plain_console
from gatehouse.verify.routes.findings import Finding, Link, Verdict

FORMAT = 1
_WORDS = {
    Verdict.NOTE: ("", ""),
    Verdict.OK: ("ok", "green"),
    Verdict.FAILED: ("FAILS", "bold red"),
    Verdict.NOT_ASKED: ("not asked", "yellow"),
}
_LINK_WIDTH, _VERDICT_WIDTH = 13, 11


def print_traces(traces: Sequence[Trace]) -> None:
    console = plain_console()
    for number, trace in enumerate(traces):
        console.line(bool(number))
        console.print(trace.url + f" through {trace.controller}" * (len(traces) > 1))
        for link in Link:
            if not trace.of(link) and link is not Link.ROUTER:  # only a private ingress has one
                console.print(f"  {_name(link):<{_LINK_WIDTH}}-")
            for index, finding in enumerate(trace.of(link)):
                word, style = _WORDS[finding.verdict]
                text = finding.text.replace("\n", "\n" + " " * (2 + _LINK_WIDTH + _VERDICT_WIDTH))
                start = f"  {'' if index else _name(link):<{_LINK_WIDTH}}"
                console.print(Text.assemble(start, (f"{word:<{_VERDICT_WIDTH}}", style), text))
        if failure := trace.first_failure:
            console.print(f"\nThe first link that fails is the {_name(failure.link)}: {failure.text.splitlines()[0]}")
            if failure.link in trace.code:
                console.print(f"It comes from {trace.code[failure.link]}")
        else:
            console.print("\nNo link fails.")


def as_json(traces: Sequence[Trace]) -> str:
    """Fields may be added; `format` rises if one is changed or removed."""
    listed = [
        {
            "url": trace.url,
            "controller": trace.controller,
            "findings": [_fields(trace, each) for link in Link for each in trace.of(link)],
            "first_failure": _fields(trace, trace.first_failure) if trace.first_failure else None,
        }
        for trace in traces
    ]
    passed = not any(trace.first_failure for trace in traces)
    return json.dumps({"format": FORMAT, "passed": passed, "traces": listed}, indent=1)


def _fields(trace: Trace, finding: Finding) -> dict[str, str | None]:
    return {
        "link": finding.link,
        "verdict": finding.verdict,
        "text": finding.text,
        "code": trace.code.get(finding.link),
    }


def _name(link: Link) -> str:
    return "Service" if link is Link.SERVICE else link.value
