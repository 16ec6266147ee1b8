"""Compares what two revisions of the code synthesize, with no Terraform, state or cluster."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from constructs_lib.contract import HANDS_OVER, OFFLINE, PIN, PLUMBING, REMOVED_STACK_STEPS, ROUTES_ADDRESS, Role
from gatehouse.errors import CommandError
from gatehouse.project import Project, read_json
from gatehouse.review.documents import at, from_yaml
from gatehouse.review.model import Body, Resource, Stack
from gatehouse.review.rendering.helm import Helm
from gatehouse.review.rendering.releases import Folders, with_charts
from gatehouse.review.secrets import marked, masked
from gatehouse.review.sources import targets
from gatehouse.review.sources.expressions import Evaluator
from gatehouse.review.sources.refusals import refusals_between

_NO_CLUSTER = {OFFLINE: "1"}
_KNOWN_CLUSTER = f"terraform_data.{PIN}"
_META_ARGUMENTS = ("//", "depends_on", "lifecycle")


def compare_with(revision: str) -> list[Stack]:
    project = Project.find()
    with tempfile.TemporaryDirectory(prefix="gatehouse-") as name:
        scratch = Path(name).resolve()
        repository, tree = check_out(project.root, revision, scratch), scratch / "tree"
        base = tree / project.root.relative_to(repository)
        new = {folder.name: folder for folder in project.synthesize(scratch / "new", **_NO_CLUSTER)}
        if not (base / "cdktf.json").is_file():
            caution = f"{revision} has no project in this folder, so everything is shown as new, and nothing as deleted"
            old, stacks = {}, [replace(compared(stack, None, folder), caution=caution) for stack, folder in new.items()]
        else:
            old = {folder.name: folder for folder in _synthesize_base(base, revision, repository, tree)}
            stacks = compare_apps(old, new, (base, project.root))
        folders = {stack: Folders(old.get(stack, folder), folder) for stack, folder in new.items()}
        return with_charts(stacks, folders, Helm(scratch))


def compare_apps(
    old: Mapping[str, Path], new: Mapping[str, Path], roots: tuple[Path, Path] | None = None
) -> list[Stack]:
    """Compares two synthesized apps. Each is the folder of each stack, by its id. `roots` are their projects."""
    stacks = [compared(stack, old.get(stack), new.get(stack), roots) for stack in sorted({*old, *new})]
    refusals = refusals_between(old, new)
    return [replace(stack, refusals=[*stack.refusals, *refusals.get(stack.name, [])]) for stack in stacks]


def own_search_path(repository: Path, tree: Path) -> list[str]:
    """Without these first, PYTHONPATH or an editable install would have `tree` import the working tree's code."""
    inside = (path for entry in sys.path if entry and (path := Path(entry).resolve()).is_relative_to(repository))
    return [str(copy) for path in inside if (copy := tree / path.relative_to(repository)).is_dir()]


def _synthesize_base(base: Path, revision: str, repository: Path, tree: Path) -> list[Path]:
    search_path = os.pathsep.join(filter(None, [*own_search_path(repository, tree), os.environ.get("PYTHONPATH")]))
    try:
        folders = Project(base).synthesize(tree.with_name("old"), PYTHONPATH=search_path, **_NO_CLUSTER)
    except CommandError as error:
        raise CommandError(f"at {revision}: {error}. If that revision is broken, name an earlier one") from None
    for config in (folder / "cdk.tf.json" for folder in folders):  # so that an absolute path is no change
        config.write_bytes(config.read_bytes().replace(os.fsencode(tree), os.fsencode(repository)))
    return folders


def check_out(root: Path, revision: str, scratch: Path) -> Path:
    """Writes the files of `revision`, and returns the repository's top.

    It uses an index of its own, so the repository is only read.
    """

    def git(*arguments: str, failure: str, **env: str) -> str:
        try:
            done = subprocess.run(
                ["git", "-c", "core.splitIndex=false", *arguments],
                cwd=root,
                env={**os.environ, **env},
                capture_output=True,
            )
        except OSError:
            raise CommandError("git is not on PATH, and --base needs it") from None
        if done.returncode:
            raise CommandError(f"{failure} {done.stderr.decode(errors='replace')}".strip())
        return os.fsdecode(done.stdout).removesuffix("\n")

    top = git("rev-parse", "--show-toplevel", failure=f"--base needs a git repository at {root}.")
    unknown = f"git has no revision {revision!r}; in a shallow clone, fetch it first."
    commit = git("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}", failure=unknown)
    (tree := scratch / "tree").mkdir()
    reading = ("read-tree", "--reset", "-u", "--no-sparse-checkout", "--no-recurse-submodules", commit)
    git(f"--work-tree={tree}", *reading, failure=f"cannot read {revision}:", GIT_INDEX_FILE=str(scratch / "index"))
    return Path(top).resolve()


def compared(
    name: str, old_folder: Path | None, new_folder: Path | None, roots: tuple[Path, Path] | None = None
) -> Stack:
    if new_folder is None:
        leaves = "the stack leaves the code, and whatever it still has goes on running"
        return Stack(name, caution=f"{leaves}. {REMOVED_STACK_STEPS}")
    stack = Stack(name, refusals=targets.between(old_folder, new_folder, roots) if old_folder else [])
    config = read_json(new_folder / "cdk.tf.json")
    old = dict(configured(old_folder)) if old_folder else {}
    new = dict(configured(new_folder))
    if stack.refusals:  # they say in words what this resource would show as a formula
        old, new = ({key: body for key, body in side.items() if key != _KNOWN_CLUSTER} for side in (old, new))
    for move in config.get("moved", ()):
        if move["from"] in old:
            old[move["to"]] = old.pop(move["from"])
    forgotten = {
        block["from"] for block in config.get("removed", ()) if block.get("lifecycle", {}).get("destroy") is False
    }
    for address in sorted({*old, *new}):
        kind, before, after = address.partition(".")[0], old.get(address), new.get(address)
        if kind == "helm_release" and old_folder and before and after and before.get("chart") != after.get("chart"):
            before, after = _with_version(before, old_folder), _with_version(after, new_folder)
        if before and after:
            ignored = at(config, "resource", *address.split(".", 1), "lifecycle", "ignore_changes")
            if isinstance(ignored, list):
                before, after = (_without(side, ignored) for side in (before, after))
        mask = _sensitive(kind, {**(before or {}), **(after or {})})
        stack.secrets |= {*marked(before, mask), *marked(after, mask)}
        stack.resources.append(Resource(address, kind, *masked(before, after, [mask]), forgotten=address in forgotten))
    return stack


def _without(body: Body, ignored: Collection[str]) -> Body:
    """Leaves out the attributes that `ignore_changes` lists, as Terraform plans no change to them."""
    return {key: value for key, value in body.items() if key not in ignored}


def _with_version(release: Body, folder: Path) -> Body:
    """Adds the version of a chart that is in the stack's folder, as the Helm provider does in a plan."""
    path = (folder / str(release.get("chart")) / "Chart.yaml").resolve()
    if release.get("version") or not path.is_relative_to(folder.resolve()) or not path.is_file():
        return release
    documents = from_yaml(path.read_text(encoding="utf-8", errors="replace"))
    version = at(documents[0], "version") if documents else None
    return release if version is None else {**release, "version": str(version)}


def _sensitive(kind: str, body: Body) -> dict[str, bool]:
    """Returns the attributes that a provider's schema would probably mark as sensitive."""
    guarded = body.get("sensitive") or re.search("secret|sensitive|ssm_parameter", kind)
    pattern = "set_sensitive|sensitive_.*" + "|value|default|(binary_)?data(_json)?|content.*|secret_.*" * bool(guarded)
    return {key: True for key in body if re.fullmatch(pattern, key) and not key.endswith("_revision")}


def configured(folder: Path) -> Iterator[tuple[str, Body]]:
    """Yields the address and body of each block in a synthesized stack."""
    config = read_json(folder / "cdk.tf.json")
    evaluate = Evaluator(folder, config.get("locals", {}))
    blocks = {
        f"{kind}.{name}": body for kind, named in config.get("resource", {}).items() for name, body in named.items()
    }
    for kind, named in config.get("action", {}).items():
        blocks |= {f"action.{kind}.{name}": body for name, body in named.items()}
    for kind, named in config.get("data", {}).items():
        blocks |= {
            f"data.{kind}.{name}": body
            for name, body in named.items()
            if not name.startswith((f"{Role.ADDRESS}_", PLUMBING))
        }
    for kind in ("module", "output", "variable"):
        blocks |= {f"{kind}.{name}": body for name, body in config.get(kind, {}).items() if not body.get("ephemeral")}
    for address, body in blocks.items():
        if address == f"variable.{HANDS_OVER}" or _exists_only_in_a_plan(address, body):
            continue
        yield (
            address,
            {key: evaluate(v) for key, v in body.items() if key not in _META_ARGUMENTS and not key.endswith("_wo")},
        )


def _exists_only_in_a_plan(address: str, body: Body) -> bool:
    """True for the blocks of ours whose instances depend on the cluster or the state."""
    repeated = body.keys() & {"count", "for_each"}
    return bool(repeated) and address.startswith((f"terraform_data.{PLUMBING}", ROUTES_ADDRESS))
