"""Renders a report for other programs. Fields may be added; `version` rises if one is changed or removed."""

import json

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
                }
                for finding in stack.findings
            ],
        }
        for stack in report.stacks
    ]
    document = {"version": VERSION, "source": report.source, "stacks": stacks, "notes": notes(report)}
    return json.dumps({**document, "edited_rules": report.edited_rules}, indent=1)
