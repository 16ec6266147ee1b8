"""Plans in the layout of `terraform show -json`, and their reviews."""

import json
import re

from gatehouse.review.judge import judge
from gatehouse.review.output import text
from gatehouse.review.sources.code import compared
from gatehouse.review.sources.plan import read_plan
from tests.support.project import Project


def entry(address, before, after, actions=None, **more):
    actions = actions or ["create" if before is None else "delete" if after is None else "update"]
    change = {"actions": actions, "before": before, "after": after, **more}
    return {"address": address, "mode": "managed", "type": address.partition(".")[0], "change": change}


def k8s(kind, name="x", **fields):
    metadata = {"name": name, "namespace": "apps", **fields.pop("metadata", {})}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}


def manifest(before, after, **more):
    named = before or after
    sides = (side and {"manifest": side} for side in (before, after))
    return entry(f"kubernetes_manifest.{named['kind']}_{named['metadata']['name']}", *sides, **more)


def release(before, after, chart="app", **more):
    """Each side is its values."""
    sides = (
        None if v is None else {"name": "x", "namespace": "apps", "chart": chart, "values": [json.dumps(v)]}
        for v in (before, after)
    )
    return entry("helm_release.x", *sides, **more)


def plan(*entries, **parts):
    return json.dumps({"format_version": "1.2", "resource_changes": entries, **parts}).encode()


def report(*entries):
    return judge([read_plan("edge", plan(*entries), "plan")], "plan")


def lines_of(reviewed):
    """Without the heading, and without the colours."""
    shown = re.sub(r"\x1b\[\d+m", "", text.render(reviewed, full=True)).partition("\nTo accept")[0]
    return [" ".join(line.split()) for line in shown.splitlines()[1:]]


def lines(*entries):
    return lines_of(report(*entries))


def review_of(project):
    """Of what Terraform plans for a project that has been synthesized."""
    return judge([read_plan("edge", json.dumps(project.plan_json()).encode(), "plan")], "plan")


def two_synths(tmp_path, *builds):
    projects = [Project(tmp_path / name) for name in "ab"]
    for project, build in zip(projects, builds, strict=True):
        project.folder.mkdir()
        project.synth_stack(build)
    return compared("edge", *(project.stack_folder() for project in projects))
