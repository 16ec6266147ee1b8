"""Reports a folder that gets another claim or none, whatever its workload is now called, and in whichever stack."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gatehouse.review.exposure.network import name_of, programs
from gatehouse.review.exposure.values import Exposure, Mount
from gatehouse.review.model import MOUNT, Finding, Level
from gatehouse.review.objects import Item
from gatehouse.review.pod_template import TEMPLATE, claims, images


def moved(exposure: Exposure, before: Sequence[Item], after: Sequence[Item]) -> Iterator[tuple[str, Finding]]:
    """Pairs each claim that is no longer read with a newly read one. Yields each finding with its stack's name."""
    had, has = ({each.claim for each in side.mounts} for side in (exposure.before, exposure.after))
    left = [each for each in exposure.before.mounts if each.claim not in has]
    fresh = [each for each in exposure.after.mounts if each.claim not in had]
    if not left or not fresh:
        return
    old_pods, new_pods = _programs(before), _programs(after)
    old_claims, new_claims = (
        {name_of(item) for item in side if item.kind == "PersistentVolumeClaim"} for side in (before, after)
    )

    def likeness(old: Mount, new: Mount) -> tuple[bool, bool, bool]:
        renamed = old.workload not in new_pods and new.workload not in old_pods
        same = old.workload == new.workload
        return same, renamed and bool(old_pods[old.workload] & new_pods[new.workload]), renamed and old.path == new.path

    for old in left:
        new = max(fresh, key=lambda new: (likeness(old, new), old.path == new.path))
        same, same_program, same_path = likeness(old, new)
        own = new.claim.endswith(f"-{new.workload.partition('/')[2]}-0")  # a StatefulSet makes its own
        empty = own or new.claim in new_claims - old_claims
        found = to_other_claim(new.workload, old.path, old.claim, new.claim, empty=empty)
        if same or same_program:
            yield new.stack, found
        elif same_path:
            yield new.stack, replace(found, level=Level.CHECK, text=f"if it replaces {old.workload}, {found.text}")


def to_other_cluster(exposure: Exposure) -> Iterator[tuple[str, Finding]]:
    """Finds the workloads that go to another cluster, where no claim has their data, whatever its name is."""
    had, has = ({(each.cluster, each.claim) for each in side.mounts} for side in (exposure.before, exposure.after))
    left = {
        (each.workload, each.path): each for each in exposure.before.mounts if (each.cluster, each.claim) not in has
    }
    for new in (each for each in exposure.after.mounts if (each.cluster, each.claim) not in had):
        if (old := left.get((new.workload, new.path))) and old.cluster != new.cluster:
            where = f"{new.claim} in another cluster"
            yield new.stack, to_other_claim(new.workload, new.path, old.claim, where, empty=True)


def dropped(
    exposure: Exposure, before: Sequence[Item], in_stack: Sequence[Item], after: Sequence[Item]
) -> Iterator[Finding]:
    """Finds the workloads of a stack that replace one with the same images, and have no claim in place of its own."""
    old, new = ({name_of(item): item for item in side if item.kind in TEMPLATE} for side in (before, after))
    # A claim that is deleted has a line of its own.
    old_claims, new_claims = (
        {name_of(item) for item in side if item.kind == "PersistentVolumeClaim"} for side in (before, after)
    )
    handed_on = {each.claim for each in exposure.after.mounts if each.workload not in old}
    for mount in (each for each in exposure.before.mounts if each.workload not in new):
        was = old.get(mount.workload)
        if was is None or was.kind == "Job" or mount.claim in handed_on | (old_claims - new_claims):
            continue
        had = {each.claim for each in exposure.before.mounts if each.workload == mount.workload}
        for item in (item for item in in_stack if item.kind == was.kind and name_of(item) not in old):
            others = {*claims(item.kind, item.namespace, item.name, item.body).values()} - {None, *had}
            if programs(item) == programs(was) and not others:
                yield to_no_claim(name_of(item), mount.path, mount.claim)


def to_no_claim(workload: str, path: str, old: str) -> Finding:
    text = f"{path} moves from the volume {old} to no volume, and starts empty"
    return Finding(Level.BLOCKED, workload, text, about=(f"{MOUNT} {path}",))


def to_other_claim(workload: str, path: str, old: str, new: str, *, empty: bool) -> Finding:
    level, where = (
        (Level.BLOCKED, f"the new, empty volume {new}") if empty else (Level.CHECK, f"{new}, which has other data")
    )
    text = f"{path} moves from the volume {old} to {where}"
    return Finding(level, workload, text, path=(path, old, new), about=(f"{MOUNT} {path}",))


def _programs(objects: Sequence[Item]) -> dict[str, set[str]]:
    """What tells a workload under another name: its name without the namespace, and its images without their tags."""
    found: dict[str, set[str]] = {}
    for item in (item for item in objects if item.kind in TEMPLATE):
        names = (image.partition("@")[0].rpartition("/")[2].partition(":")[0] for image in images(item.kind, item.body))
        found.setdefault(name_of(item), {item.name}).update(names)
    return found
