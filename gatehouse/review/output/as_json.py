"""Renders a report for other programs. Fields may be added; `version` rises if one is changed or removed."""

import json
from dataclasses import asdict

from gatehouse.review.exposure.opened import openings
from gatehouse.review.exposure.values import Endpoint, Exposure, Snapshot
from gatehouse.review.model import Level, Report
from gatehouse.review.output.words import notes

VERSION = 1


def render(report: Report) -> str:
    stacks = [
        {
            "name": stack.name,
            "error": stack.error,
            "findings": [
                {
                    "level": finding.level.name.lower(),
                    "subject": finding.subject,
                    "text": finding.text,
                    "details": finding.details,
                    "accept": stack.name_of(finding) if finding.level <= Level.ACCEPTED else None,
                    "exposure": bool(finding.about),
                }
                for finding in stack.findings
            ],
        }
        for stack in report.stacks
    ]
    document = {"version": VERSION, "source": report.source, "stacks": stacks, "notes": notes(report)}
    return json.dumps(
        {**document, "edited_rules": report.edited_rules, "exposure": _exposure(report.exposure)}, indent=1
    )


def _exposure(exposure: Exposure) -> dict[str, object]:
    opened = [
        {
            "subject": each.subject,
            "text": "; ".join(clause.text for clause in clauses),
            "before": each.before and _endpoint(each.before),
            "after": each.after and _endpoint(each.after),
        }
        for each, clauses in openings(exposure)
    ]
    return {"changes": opened, "before": _side(exposure.before), "after": _side(exposure.after)}


def _side(side: Snapshot) -> dict[str, object]:
    return {"endpoints": list(map(_endpoint, side.endpoints)), "mounts": list(map(asdict, side.mounts))}


def _endpoint(each: Endpoint) -> dict[str, object]:
    return {**asdict(each), "public": each.public}
