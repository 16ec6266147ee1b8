"""Renders the results for other programs. Fields may be added; `format` rises if one is changed or removed."""

import json
from dataclasses import asdict

from gatehouse.review.output.text import finding_lines
from gatehouse.verify.against.output import as_fields
from gatehouse.verify.results import Results

FORMAT = 1


def render(results: Results) -> str:
    zones = [
        {
            "server": result.server,
            "zone": result.zone.origin.to_text(omit_final_dot=True),
            "records": result.zone.size,
            "matched": {protocol: outcome.matched for protocol, outcome in result.outcomes.items()},
            "parent": result.zone.parent,
            "differences": result.differences,
        }
        for result in results.zones
    ]
    edges = [
        {
            "controller": edge.controller,
            "route_or_port": edge.what,
            "service": edge.service,
            "answers": edge.answers,
            "certificate_expires": edge.certificate.expires.isoformat() if edge.certificate else None,
            "differences": edge.differences,
            "not_asked": edge.not_asked,
        }
        for edge in results.edges
    ]
    drift = [
        {
            "release": each.release,
            "differences": [line.strip() for found in each.findings for line in finding_lines(found, full=True)],
            "repair": each.repair,
            "by_hand": each.by_hand,
        }
        for each in results.drifts
    ]
    problems = [(each.warning, {k: v for k, v in asdict(each).items() if k != "warning"}) for each in results.problems]
    document = {
        "format": FORMAT,
        "passed": results.passed,
        "zones": zones,
        "routes_and_ports": edges,
        "checks": list(map(asdict, results.checks)),
        "against": list(map(as_fields, results.against)),
        "drift": drift,
        "compared": results.compared,
        "problems": [fields for warning, fields in problems if not warning],
        "warnings": [fields for warning, fields in problems if warning],
        "through_api_server": results.detours,
        "unchecked": [f"Nothing was verified. {results.no_node}"] if results.no_node else results.unchecked,
    }
    return json.dumps(document, indent=1)
