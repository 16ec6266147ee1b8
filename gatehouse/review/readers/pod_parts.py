"""Reports the sidecars, volumes and capabilities that a pod gains or loses."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from constructs_lib.pods.patching import SIDECAR_RESOURCES
from gatehouse.review.change import Change
from gatehouse.review.documents import at, items, mapping
from gatehouse.review.model import Body, Finding, Level

_USUAL_CAPABILITY = "NET_BIND_SERVICE"  # the only one that the `restricted` Pod Security level allows
# Each kind of volume that has words, with the field that says which one it is.
_SOURCES = {
    "configMap": ("the ConfigMap", "name"),
    "emptyDir": ("an empty folder", None),
    "hostPath": ("the node's own", "path"),
    "persistentVolumeClaim": ("the claim", "claimName"),
    "secret": ("the Secret", "secretName"),
}


@dataclass(frozen=True)
class Pod:
    """The lists of a pod, as the very objects that `Change.explain` knows."""

    containers: list[Any]
    init_containers: list[Any]
    volumes: list[Any]
    chart_values: Body | None = None
    """The values of the CoreDNS chart, which hold the settings of its own container."""

    @classmethod
    def of_template(cls, template: Any) -> "Pod":
        spec = mapping(at(template, "spec"))
        return cls(items(spec.get("containers")), items(spec.get("initContainers")), items(spec.get("volumes")))

    @classmethod
    def of_coredns_chart(cls, values: Body) -> "Pod":
        containers, first, volumes = (
            items(values.get(key)) for key in ("extraContainers", "initContainers", "extraVolumes")
        )
        return cls(containers, first, volumes, values)

    @property
    def by_name(self) -> dict[str, Body]:
        listed = [*self.containers, *self.init_containers]
        named = {str(each.get("name")): each for each in listed if isinstance(each, dict)}
        if (values := self.chart_values) is None:
            return named
        main = {"securityContext": values.get("securityContext"), "volumeMounts": values.get("extraVolumeMounts")}
        return {"coredns": main, **named}


def compare(change: Change, old: Pod, new: Pod) -> Iterator[Finding]:
    """Any field of a new part that the words do not cover stays unexplained, and so is listed as it is."""
    if not old.by_name.keys() & new.by_name.keys():
        return  # its containers are renamed or replaced, which is not the same as gaining a sidecar
    for values in filter(None, (old.chart_values, new.chart_values)):  # an empty list is the same as none
        change.explain(values, *(key for key in values if key.startswith("extra") and values[key] == []))
    yield from _capabilities(change, old, new)
    yield from _volumes(change, old, new)
    yield from _containers(change, old, new)


def short_image(image: Any) -> str:
    return str(image).removeprefix("docker.io/").removeprefix("library/")


def _only_in(pod: Pod, other: Pod) -> Iterator[tuple[str, list[Any], int]]:
    """Yields the kind, the list and the position of each container that the other pod lacks, except the main one."""
    for listed in (pod.containers, pod.init_containers):
        for index, container in enumerate(listed):
            is_main = listed is pod.containers and index == 0 and pod.chart_values is None
            if isinstance(container, dict) and str(container.get("name")) not in other.by_name and not is_main:
                keeps_running = listed is pod.containers or container.get("restartPolicy") == "Always"
                yield "sidecar" if keeps_running else "init container", listed, index


def _containers(change: Change, old: Pod, new: Pod) -> Iterator[Finding]:
    for kind, listed, index in _only_in(old, new):
        change.explain(listed, index)
        yield change.say(Level.ROUTINE, f"removes the {kind} {listed[index].get('name')}")
    for kind, listed, index in _only_in(new, old):
        container = listed[index]
        security = mapping(container.get("securityContext"))
        change.explain(container, "image")
        if security.get("allowPrivilegeEscalation") is False:
            change.explain(security, "allowPrivilegeEscalation")
        if at(security, "capabilities", "drop") == ["ALL"]:
            change.explain(security["capabilities"], "drop")
        if container.get("resources") == SIDECAR_RESOURCES.to_kubernetes():
            change.explain(container, "resources")
        if change.unexplained_in(container).keys() <= {"name"}:
            change.explain(listed, index)
        image = short_image(container.get("image"))
        yield change.say(Level.ROUTINE, f"adds the {kind} {container.get('name')}, which runs {image}")


def _capabilities(change: Change, old: Pod, new: Pod) -> Iterator[Finding]:
    for name, container in new.by_name.items():
        holders = [mapping(at(each, "securityContext", "capabilities")) for each in (old.by_name.get(name), container)]
        if not all(isinstance(holder.get("add"), list | None) for holder in holders):
            continue
        default = [_USUAL_CAPABILITY] if new.chart_values is not None and name == "coredns" else []
        had, has = ({*map(str, holder.get("add", default) or ())} for holder in holders)
        for holder in holders:
            change.explain(holder, "add")
        level = Level.CHECK if has - had - {_USUAL_CAPABILITY} else Level.ROUTINE
        for said, verb, names in ((level, "gains", has - had), (Level.ROUTINE, "loses", had - has)):
            if names:
                noun = "capability" if len(names) == 1 else "capabilities"
                yield change.say(said, f"its container {name} {verb} the {noun} {', '.join(sorted(names))}")


def _volumes(change: Change, old: Pod, new: Pod) -> Iterator[Finding]:
    for pod, other, verb in ((old, new, "removes"), (new, old, "adds")):
        names, sources = [at(each, "name") for each in other.volumes], [_source(each) for each in other.volumes]
        for index, volume in enumerate(pod.volumes):
            name, source = at(volume, "name"), _source(volume)
            # A volume whose source stays in the pod has only been renamed.
            if source is None or name in names or (source[0] != "emptyDir" and source in sources):
                continue
            kind, which = source
            if pod is old or volume[kind].keys() <= {_SOURCES[kind][1]}:
                change.explain(pod.volumes, index)
            what = f"{_SOURCES[kind][0]} {which}".strip()
            places = ", ".join(_take_mounts(change, pod, name))
            level = Level.CHECK if kind == "hostPath" and pod is new else Level.ROUTINE
            yield change.say(level, f"{verb} the volume {name} ({what}){f' at {places}' if places else ''}")


def _source(volume: Any) -> tuple[str, str] | None:
    match [key for key in mapping(volume) if key != "name"]:
        case [kind] if kind in _SOURCES and isinstance(volume[kind], dict):
            return kind, str(volume[kind].get(_SOURCES[kind][1], ""))
    return None


def _take_mounts(change: Change, pod: Pod, volume: object) -> Iterator[str]:
    for name, container in pod.by_name.items():
        for index, mount in enumerate(mounts := items(container.get("volumeMounts"))):
            if at(mount, "name") == volume:
                if mount.keys() <= {"mountPath", "name", "readOnly"}:
                    change.explain(mounts, index)
                yield f"{mount.get('mountPath')} in {name}{' (read-only)' * (mount.get('readOnly') is True)}"
