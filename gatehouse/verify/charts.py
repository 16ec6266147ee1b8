"""Compares the chart that a release declares with the one that Helm last deployed."""

import base64
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path

from gatehouse.review.documents import at, from_yaml, items, mapping
from gatehouse.review.judge import printable
from gatehouse.review.model import Body
from gatehouse.verify.declared import DeclaredResource
from gatehouse.verify.releases import Revision
from gatehouse.verify.wildcards import matches


def chart_differences(release: DeclaredResource, deployed: Revision) -> list[str]:
    chart = mapping(deployed.record.get("chart"))
    if not chart:
        return []  # helm does not print the chart, when it has to be asked for a release
    name, version, files = str(release.body["chart"]), release.body.get("version"), []
    if not release.body.get("repository"):
        folder = release.stack.folder / name
        own = _document(folder / "Chart.yaml")
        name, version, files = str(own.get("name")), own.get("version"), sorted(_changed_files(folder, chart))
    lines = []
    old_name, old_version = (str(at(chart, "metadata", field)) for field in ("name", "version"))
    if not matches(name, old_name) or not matches(str(version).removeprefix("v"), old_version.removeprefix("v")):
        lines.append(f"chart {old_name} {old_version} -> {name} {version}")
    elif files:
        lines.append(f"its chart changes in {', '.join(files)}")
    return [printable(f"{release.subject}: {line}") for line in lines]


def _changed_files(folder: Path, chart: Body) -> Iterator[str]:
    """Helm's record has every file of a chart, except for its subcharts."""
    stored = {
        file["name"]: file.get("data") or "" for file in (*items(chart.get("templates")), *items(chart.get("files")))
    }
    present = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    for name, data in stored.items():
        if name not in present or present[name].read_bytes().removeprefix(BOM_UTF8) != base64.b64decode(data):
            yield name
    ignored = (folder / ".helmignore").read_text(errors="replace").split("\n") if ".helmignore" in present else []
    patterns = [line.strip().strip("/") for line in ignored if line.strip().strip("/") and not line.startswith("#")]
    for name in present.keys() - stored.keys():
        parts = (Path(name), *Path(name).parents[:-1])
        left_out = any(part.name.startswith(".") or any(map(part.match, patterns)) for part in parts)
        if name.startswith("templates/") and not left_out:
            yield name
    own = _document(folder / "Chart.yaml")
    if isinstance(own.get("appVersion"), str) and own["appVersion"] != at(chart, "metadata", "appVersion"):
        yield "Chart.yaml"
    # Helm merges the values of subcharts into those that it stores.
    written = _document(folder / "values.yaml")
    if written and not (folder / "charts").is_dir() and not _same(written, chart.get("values") or {}):
        yield "values.yaml"


def _same(written: object, stored: object) -> bool:
    """Helm reads YAML 1.1, in which a plain `yes` is true, `0644` is octal and a date is text."""
    if isinstance(written, dict) and isinstance(stored, dict):
        keys = {*written, *stored}
        if keys & {"true", "false"}:  # a key such as `on` or `y`
            keys = written.keys() & stored.keys()
        return all(_same(written.get(key), stored.get(key)) for key in keys)
    if isinstance(written, list) and isinstance(stored, list):
        return len(written) == len(stored) and all(map(_same, written, stored))
    if isinstance(written, str) and isinstance(stored, bool):
        return written.lower() in (("y", "yes", "on") if stored else ("n", "no", "off"))
    if type(written) is int and type(stored) is int and f"{stored:o}" == str(written):
        return True
    return written == stored


def _document(file: Path) -> Body:
    text = file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
    return mapping(next(iter(from_yaml(text) or ()), None))
