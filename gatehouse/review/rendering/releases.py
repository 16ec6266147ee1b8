"""Adds what its chart renders to each side of a release, under the key RENDERED."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from gatehouse.review.documents import at
from gatehouse.review.model import Body, Resource, Stack
from gatehouse.review.objects import RENDERED
from gatehouse.review.rendering import stored
from gatehouse.review.rendering.chance import TIME_ZONES, fitted, settled
from gatehouse.review.rendering.helm import Helm, Inputs, Unavailable
from gatehouse.review.rendering.manifest import Manifests
from gatehouse.review.rendering.sealing import sealed, secrets_in
from gatehouse.review.rendering.settings import chart_of, described, inputs_of, is_renderable

MAX_PARALLEL_RELEASES = 4


@dataclass(frozen=True)
class Folders:
    """Where a stack was synthesized, before and after. A chart's path is relative to that."""

    old: Path | None
    """None if the old side is what is deployed."""
    new: Path


def with_charts(stacks: Sequence[Stack], folders: dict[str, Folders], helm: Helm) -> list[Stack]:
    """Renders the unchanged releases too, because another change can expose their Ingresses and Services."""
    if all(each.before == each.after for stack in stacks for each in stack.resources):
        return list(stacks)
    return [rendered(stack, folders[stack.name], helm) if stack.name in folders else stack for stack in stacks]


def rendered(stack: Stack, folders: Folders, helm: Helm) -> Stack:
    secrets = set(stack.secrets)

    def one(resource: Resource) -> Resource:
        sides = [side for side in (resource.before, resource.after) if side is not None]
        if resource.type != "helm_release" or not all(is_renderable(resource, side) for side in sides):
            return resource
        return _Release(resource, folders, helm, secrets).rendered()

    with ThreadPoolExecutor(MAX_PARALLEL_RELEASES) as pool:
        return replace(stack, resources=list(pool.map(one, stack.resources)), secrets=secrets)


class _Release:
    def __init__(self, resource: Resource, folders: Folders, helm: Helm, secrets: set[str]) -> None:
        self._resource, self._folders, self._helm, self._secrets = resource, folders, helm, secrets
        self._manifests = Manifests()

    def rendered(self) -> Resource:
        before, after = self._resource.before, self._resource.after
        old: Body
        new: Body
        try:
            old, new = ({"objects": [sealed(body) for body in side]} for side in self._objects())
        except Unavailable as error:
            old = new = {"failure": str(error)}
        named = described(after, self._folders.new) if after else {}
        return replace(
            self._resource,
            before=before and {**before, RENDERED: old | (named if before == after else self._old_name(before))},
            after=after and {**after, RENDERED: new | named},
        )

    def _old_name(self, before: Body) -> Body:
        if self._folders.old:
            return described(before, self._folders.old)
        name = at(before, "metadata", "chart")
        remote = before.get("repository") or "://" in str(before.get("chart"))
        return {"chart": name, "version": before.get("version")} if name and not remote else {}

    def _objects(self) -> tuple[list[Body], list[Body]]:
        before, after = self._resource.before, self._resource.after
        new = (chart_of(after, self._folders.new, self._helm), inputs_of(after)) if after else None
        if before == after:
            same = self._render(new, TIME_ZONES[0])
            return same, same
        chart = self._old_chart(before) if before else None
        old = (chart, inputs_of(before)) if before and isinstance(chart, Path) else None
        first = [self._render(side, TIME_ZONES[0]) for side in (old, new)]
        time.sleep(1 - time.time() % 1)  # so that the clock shows another second
        had, has = (
            settled(one, self._render(side, TIME_ZONES[1])) for one, side in zip(first, (old, new), strict=True)
        )
        return (fitted(self._read(chart), has) if isinstance(chart, str) else had), has

    def _old_chart(self, before: Body) -> Path | str:
        """Returns the old chart, or else the manifest that Helm stored.

        The chart is better. Both sides are then rendered alike, so what `lookup` or the clock gave is no change.
        """
        if self._folders.old:
            return chart_of(before, self._folders.old, self._helm)
        on_disk = described(before, self._folders.new)
        if not on_disk or on_disk["version"] == before.get("version"):  # otherwise it was edited where it lies
            try:
                return chart_of(before, self._folders.new, self._helm)
            except Unavailable:
                pass
        record = stored.record_of(self._folders.new, before)
        if stored.has_subcharts(record):
            return stored.manifest_of(record)
        return stored.write_chart(record, self._helm.new_folder())

    def _render(self, side: tuple[Path, Inputs] | None, time_zone: str) -> list[Body]:
        return self._read(self._helm.render(*side, time_zone)) if side else []

    def _read(self, manifest: str) -> list[Body]:
        objects = self._manifests.objects_in(manifest)
        self._secrets.update(secrets_in(objects))
        return objects
