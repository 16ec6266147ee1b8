"""Reads from one side of a `helm_release` where its chart is, and what Helm would be given."""

import re
from collections.abc import Iterator
from pathlib import Path

from gatehouse.review.documents import at, from_yaml, items, mapping
from gatehouse.review.edge.controller import is_nginx_release
from gatehouse.review.model import UNKNOWN, Body, Resource
from gatehouse.review.objects import RELEASE, items_of
from gatehouse.review.plumbing import is_version_file
from gatehouse.review.rendering.helm import Helm, Inputs, Unavailable

_SET_FLAGS = {"string": "--set-string", "literal": "--set-literal"}


def is_renderable(resource: Resource, side: Body) -> bool:
    """False for a release of one of our constructs, whose values the readers understand, and for unreadable values."""
    release = items_of(resource, side)[0]
    if release.kind != RELEASE or release.body["unread values"] or is_nginx_release(release.name, release.body):
        return False
    return not any(map(is_version_file, items(at(release.body, "values", "zoneFiles"))))


def inputs_of(side: Body) -> Inputs:
    if side.get("postrender"):
        raise Unavailable("a post-renderer changes what the chart renders")
    return Inputs(
        name=_known(side, "name"),
        namespace=_known(side, "namespace") or "default",
        values=tuple(map(str, items(side.get("values")))),
        flags=tuple(_flags(side)),
    )


def _flags(side: Body) -> Iterator[str]:
    for setting in map(mapping, items(side.get("set"))):
        value = "null" if setting.get("value") is None else setting["value"]
        yield f"{_SET_FLAGS.get(str(setting.get('type')), '--set')}={setting.get('name')}={value}"
    for setting in map(mapping, items(side.get("set_list"))):
        yield f"--set={setting.get('name')}={{{','.join(map(str, items(setting.get('value'))))}}}"
    if side.get("disable_webhooks"):
        yield "--no-hooks"


def _known(side: Body, field: str) -> str:
    if UNKNOWN in (text := str(side.get(field) or "")):
        raise Unavailable(f"its {field} is known only at apply")
    return text


def chart_of(side: Body, stack_folder: Path, helm: Helm) -> Path:
    """Returns the chart's folder or archive."""
    repository, chart = _known(side, "repository"), _known(side, "chart")
    if path := _on_disk(side, stack_folder):
        return path
    if not repository and not re.match(r"\w[-\w.]*(://|/)", chart):
        raise Unavailable("the chart's folder is missing")
    return helm.fetch(repository, chart, _known(side, "version"))


def _on_disk(side: Body, stack_folder: Path) -> Path | None:
    try:
        path = stack_folder / str(side.get("repository") or "") / str(side.get("chart"))
        return path if path.exists() else None
    except (OSError, ValueError):
        return None


def described(side: Body, stack_folder: Path) -> Body:
    """Returns the `chart` and `version` of a chart in a folder, whose path says neither. It needs no Helm."""
    if (path := _on_disk(side, stack_folder)) is None or not (path / "Chart.yaml").is_file():
        return {}
    own = next(iter(from_yaml((path / "Chart.yaml").read_text(encoding="utf-8-sig", errors="replace")) or ()), None)
    return {"chart": str(at(own, "name")), "version": str(at(own, "version"))} if at(own, "name") else {}
