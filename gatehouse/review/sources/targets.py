"""Finds, in two revisions of the code, a stack that points at another cluster, account or state.

A plan has no line for any of these, as it is made against the new target alone.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from constructs_lib.contract import PIN, PROVIDER_ALIAS
from constructs_lib.kube.kubeconfig import CREDENTIALS, KUBECONFIG
from gatehouse.project import read_json
from gatehouse.review.documents import at, mapping
from gatehouse.review.fields import arrow
from gatehouse.review.model import Body, Finding, Level

_OURS = ("helm", "kubernetes")
_NO_PLACE = ("ignore_annotations", "ignore_labels")
_PATHS = ("config_path", "path")
# Any other setting may be a credential, so only its name is shown.
_SHOWN = {
    "config_path": "kubeconfig",
    "config_context": "context",
    **{name: name for name in "host path region project profile bucket key prefix namespace organization".split()},
    "secret_suffix": "name",
}


def between(old: Path, new: Path, roots: tuple[Path, Path] | None = None) -> list[Finding]:
    """`roots` are the projects of the two stack folders. By default each folder is in its project's `cdktf.out`."""
    folders = (old, new)
    projects = roots or (old.parent.parent.parent, new.parent.parent.parent)

    def in_project(side: int, path: Any, start: Path) -> Any:
        if not isinstance(path, str) or path.startswith("~") or "${" in path:
            return path
        whole = Path(os.path.normpath(start.absolute() / path))
        root = next((each for each in (projects[side], projects[1]) if whole.is_relative_to(each)), None)
        if root is None and whole.is_relative_to(output := folders[side].absolute().parent.parent):
            return str("cdktf.out" / whole.relative_to(output))  # a file that synth wrote, in a temporary folder
        return path if root is None and Path(path).is_absolute() else os.path.relpath(whole, root or projects[side])

    def readings(side: int, path: Any) -> list[Any]:
        """Gatehouse writes a path from the folder of this synth. A fixed one starts where a deploy runs Terraform."""
        usual = projects[side] / "cdktf.out" / "stacks" / folders[side].name
        return [in_project(side, path, start) for start in (folders[side], usual)]

    def changed(before: Body, after: Body) -> Iterator[str]:
        for name in sorted({*before, *after}):
            sides = before.get(name), after.get(name)
            if name in _PATHS and sides[0] != sides[1]:
                had, has = readings(0, sides[0]), readings(1, sides[1])
                if any(each in has for each in had):
                    continue
                sides = had[0], has[0]
            if sides[0] != sides[1]:
                yield f"{_SHOWN[name]} {arrow(*sides)}" if name in _SHOWN else f"{name} changes"

    configs = [read_json(folder / "cdk.tf.json") for folder in folders]
    sentences = []
    had, has = map(_providers, configs)
    for name in sorted(had.keys() & has.keys()):
        if said := ", ".join(changed(had[name], has[name])):
            what = "cluster" if name[0] in _OURS else f"account or place with the provider {name[0]}"
            sentences.append(f"the stack may deploy to another {what}: {said}")
    (was, before), (becomes, after) = map(_backend, configs)
    if said := f"backend {arrow(was, becomes)}" if was != becomes else ", ".join(changed(before, after)):
        sentences.append(f"the stack may use another Terraform state: {said}; move the state first, or all seems new")
    return [Finding(Level.CHECK, "", sentence) for sentence in dict.fromkeys(sentences)]


def _providers(config: Body) -> dict[tuple[str, str], Body]:
    found = {}
    for name, instances in mapping(config.get("provider")).items():
        for body in map(mapping, instances if isinstance(instances, list) else [instances]):
            own = {key: value for key, value in body.items() if key != "kubernetes" or not isinstance(value, dict)}
            settings = own | mapping(body.get("kubernetes"))
            found[name, str(body.get("alias"))] = _as_written(config, settings) if name in _OURS else settings
    return found


def _as_written(config: Body, settings: Body) -> Body:
    """Returns the settings of a provider as its Cluster has them, without those that only keep variables out."""
    given = {key: value for key, value in settings.items() if value not in ("", False) and key not in _NO_PLACE}
    if CREDENTIALS in str(given.get("host")):
        named = {key: value for key, value in given.items() if key not in ("config_path", "config_context")}
        return named | mapping(at(config, "locals", CREDENTIALS))
    return {key: value for key, value in given.items() if f"local.{KUBECONFIG}." not in str(value)}


def cluster_of(config: Body) -> str:
    """Returns a text that is the same for the stacks of one cluster."""
    if at(config, "locals", CREDENTIALS):
        return str(at(config, "locals", f"{PIN}_context"))
    settings = _providers(config).get(("helm", PROVIDER_ALIAS), {})
    return str([settings.get("config_path"), settings.get("config_context")])


def _backend(config: Body) -> tuple[str, Body]:
    if cloud := at(config, "terraform", "cloud"):
        return "cloud", mapping(cloud)
    kind, settings = next(iter(mapping(at(config, "terraform", "backend")).items()), ("local", None))
    return kind, mapping(settings)
