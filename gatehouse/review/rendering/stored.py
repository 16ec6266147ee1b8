"""Gets a deployed chart back from Helm's record, when its folder or its version is gone."""

import base64
import json
from pathlib import Path

from constructs_lib.contract import FILE_NAME
from gatehouse.credentials import kubeconfig_of
from gatehouse.errors import CommandError
from gatehouse.project import declared_stack
from gatehouse.review.documents import at, items
from gatehouse.review.model import Body
from gatehouse.review.rendering.helm import Unavailable
from gatehouse.verify.api import api_of
from gatehouse.verify.releases import revisions

_NO_RECORD = "the deployed chart is neither at its source nor readable in the cluster"


def record_of(stack_folder: Path, release: Body) -> Body:
    """Returns the revision that an upgrade would start from."""
    try:
        stack = declared_stack(stack_folder) if (stack_folder / FILE_NAME).is_file() else None
        if stack is None or stack.kubeconfig is None:
            raise Unavailable(_NO_RECORD)
        api = api_of(kubeconfig_of(stack), stack.context)
        found = revisions(api, str(release.get("namespace") or "default"), str(release.get("name")))
    except CommandError:
        raise Unavailable(_NO_RECORD) from None
    found = [each for each in found if each.status == "deployed"] or found
    # A helm_release of the user's own may be in another cluster than the stack's, beside one with the same name.
    if not found or at(found[-1].record, "chart", "metadata", "name") != at(release, "metadata", "chart"):
        raise Unavailable(_NO_RECORD)
    return found[-1].record


def has_subcharts(record: Body) -> bool:
    """Helm's record has every file of a chart, except for its subcharts."""
    own = f"# Source: {at(record, 'chart', 'metadata', 'name')}/charts/"
    return bool(at(record, "chart", "metadata", "dependencies")) or own in manifest_of(record)


def manifest_of(record: Body) -> str:
    hooks = (str(at(hook, "manifest")) for hook in items(record.get("hooks")))
    return "\n---\n".join([str(record.get("manifest") or ""), *hooks])


def write_chart(record: Body, folder: Path) -> Path:
    chart = record["chart"]
    try:
        files = {
            **{
                file["name"]: base64.b64decode(file.get("data") or "")
                for file in (*items(chart.get("templates")), *items(chart.get("files")))
                if file["name"] != ".helmignore"
            },
            "Chart.yaml": json.dumps(chart["metadata"], ensure_ascii=False).encode(),
            "values.yaml": json.dumps(chart.get("values") or {}, ensure_ascii=False).encode(),
        }
        for name, content in files.items():
            if not (path := (folder / name).resolve()).is_relative_to(folder.resolve()):
                raise Unavailable(_NO_RECORD)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except (LookupError, TypeError, ValueError, OSError):
        raise Unavailable(_NO_RECORD) from None
    return folder
