"""Compares what two revisions of the code synthesize, with no Terraform, state or cluster."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gatehouse.errors import CommandError
from gatehouse.project import Project, read_json
from gatehouse.review.model import Body, Resource, Stack
from gatehouse.review.secrets import leaves, masked
from gatehouse.review.sources.expressions import Evaluator

_META_ARGUMENTS = ("//", "depends_on", "lifecycle")
_WHICH_CLUSTER = ("config_context", "host")


def compare_with(revision: str) -> list[Stack]:
    project = Project.find()
    with tempfile.TemporaryDirectory(prefix="gatehouse-") as name:
        scratch = Path(name)
        base = _check_out(project.root, revision, scratch)
        old = Project(base, f" at {revision}").synthesize(scratch / "old") if (base / "cdktf.json").is_file() else []
        sides = [{folder.name: folder for folder in side} for side in (old, project.synthesize(scratch / "new"))]
        return [compared(stack, sides[0].get(stack), sides[1].get(stack)) for stack in sorted({*sides[0], *sides[1]})]


def _check_out(root: Path, revision: str, scratch: Path) -> Path:
    """The project's folder at `revision`. It uses an index of its own, so the repository is only read."""

    def git(*arguments: str, failure: str, **env: str) -> str:
        try:
            done = subprocess.run(["git", *arguments], cwd=root, env={**os.environ, **env}, capture_output=True)
        except OSError:
            raise CommandError("git is not on PATH, and --base needs it") from None
        if done.returncode:
            raise CommandError(f"{failure} {done.stderr.decode(errors='replace')}".strip())
        return os.fsdecode(done.stdout).removesuffix("\n")

    prefix = git("rev-parse", "--show-prefix", failure=f"--base needs a git repository at {root}.")
    unknown = f"git has no revision {revision!r}; in a shallow clone, fetch it first."
    commit = git("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}", failure=unknown)
    (tree := scratch / "tree").mkdir()
    reading = ("read-tree", "--reset", "-u", "--no-sparse-checkout", "--no-recurse-submodules", commit)
    git(f"--work-tree={tree}", *reading, failure=f"cannot read {revision}:", GIT_INDEX_FILE=str(scratch / "index"))
    return tree / prefix


def compared(name: str, old_folder: Path | None, new_folder: Path | None) -> Stack:
    if new_folder is None:
        return Stack(name, caution="the stack leaves the code, and what it deployed stays; run `cdktf destroy` first")
    stack = Stack(name)
    config = read_json(new_folder / "cdk.tf.json")
    old = dict(configured(old_folder)) if old_folder else {}
    new = dict(configured(new_folder))
    for move in config.get("moved", ()):
        if move["from"] in old:
            old[move["to"]] = old.pop(move["from"])
    forgotten = {
        block["from"] for block in config.get("removed", ()) if block.get("lifecycle", {}).get("destroy") is False
    }
    for address in sorted({*old, *new}):
        kind, before, after = address.partition(".")[0], old.get(address), new.get(address)
        # What the providers would mark, by their schemas.
        mask = {"value": any(side.get("sensitive") for side in (before, after) if side)}
        mask["default"] = mask["value"]
        marks = {**mask, "set_sensitive": True, **({"data": True} if "secret" in kind else {})}
        stack.secrets.update(
            v for side in (before, after) for key in marks if marks[key] for v in _values((side or {}).get(key))
        )
        stack.resources.append(Resource(address, kind, *masked(before, after, [marks]), forgotten=address in forgotten))
    return stack


def _values(value: object) -> Iterator[str]:
    named = isinstance(value, list) and all(isinstance(item, dict) and "value" in item for item in value)
    return leaves([item["value"] for item in value] if isinstance(value, list) and named else value)


def configured(folder: Path) -> Iterator[tuple[str, Body]]:
    """The blocks of a synthesized stack, by address."""
    config = read_json(folder / "cdk.tf.json")
    evaluate = Evaluator(folder, config.get("locals", {}))
    blocks = {
        f"{kind}.{name}": body for kind, named in config.get("resource", {}).items() for name, body in named.items()
    }
    for kind, named in config.get("data", {}).items():
        blocks |= {f"data.{kind}.{name}": body for name, body in named.items() if not name.startswith("address_")}
    for kind in ("module", "output", "variable"):
        blocks |= {f"{kind}.{name}": body for name, body in config.get(kind, {}).items() if not body.get("ephemeral")}
    for name, instances in config.get("provider", {}).items():
        for body in instances:
            settings = body.get("kubernetes", body)
            if isinstance(settings, dict) and (
                target := {key: settings[key] for key in _WHICH_CLUSTER if key in settings}
            ):
                blocks[f"provider.{name}.{body.get('alias', 'default')}"] = target
    for address, body in blocks.items():
        yield (
            address,
            {key: evaluate(v) for key, v in body.items() if key not in _META_ARGUMENTS and not key.endswith("_wo")},
        )
