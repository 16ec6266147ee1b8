"""The synthesized stacks of a deploy, and their order."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from constructs_lib.contract import FILE_NAME, PLUMBING, READ_ONLY
from gatehouse.errors import CommandError
from gatehouse.project import DeclaredStack, Project, declared_stack, read_json
from gatehouse.terraform import Terraform

_SECRET_FILE = re.compile(r'\bfile(?:base64)?\(pathexpand\((".*?")\)\)')  # as Secret(files=) and a DnssecKey are read


@dataclass(frozen=True, eq=False)
class AppStack:
    name: str
    terraform: Terraform
    declared: DeclaredStack | None
    """None for a stack that has no Cluster."""
    needs: frozenset[str]
    """The stacks that are applied before it, directly or through others."""
    warnings: Sequence[str]

    @property
    def reads_remote_state(self) -> bool:
        return "terraform_remote_state" in self.terraform.config.get("data", {})

    @property
    def reads_what_others_apply(self) -> bool:
        """Whether its plan may hold a value that an earlier stack changes, such as an output or a Service's address."""
        sources = (name for named in self.terraform.config.get("data", {}).values() for name in named)
        return "module" in self.terraform.config or any(not name.startswith(PLUMBING) for name in sources)

    def secrets(self) -> Iterator[str]:
        """Yields the values that its Secrets get from variables and files. No plan has them."""
        yield from self.terraform.secrets
        for body in self.terraform.config.get("resource", {}).get("kubernetes_secret_v1", {}).values():
            for value in (*body.get("data_wo", {}).values(), *body.get("binary_data_wo", {}).values()):
                for path in _SECRET_FILE.findall(str(value)):
                    try:
                        yield (self.terraform.folder / Path(json.loads(path)).expanduser()).read_text(encoding="utf-8")
                    except (OSError, ValueError):
                        continue  # the plan reports a missing file, and bytes are not printed as they are


def synthesize(project: Project) -> list[AppStack]:
    """Runs the app as `cdktf deploy` does, so a port lock file is written, and returns its stacks in order."""
    project.synthesize(project.output, **{READ_ONLY: ""})
    listed = read_json(project.output / "manifest.json")["stacks"]
    if not listed:
        raise CommandError("the app has no stack, so there is nothing to deploy")
    direct = {name: sorted(listed.keys() & listed[name].get("dependencies", ())) for name in sorted(listed)}
    try:
        order = list(TopologicalSorter(direct).static_order())
    except CycleError as error:
        circle = " -> ".join(error.args[1])
        raise CommandError(f"these stacks wait for each other: {circle}; remove one dependency") from None
    stacks: dict[str, AppStack] = {}
    for name in order:
        folder = project.output / listed[name]["workingDirectory"]
        notes = (note for note in listed[name]["annotations"] if note["level"].endswith("/warn"))
        stacks[name] = AppStack(
            name,
            Terraform(folder, real_secrets=True),
            declared_stack(folder) if (folder / FILE_NAME).is_file() else None,
            frozenset(direct[name]).union(*(stacks[other].needs for other in direct[name])),
            [f"{note['constructPath']}: {note['message']}" for note in notes],
        )
    return list(stacks.values())


def waves(stacks: Sequence[AppStack]) -> Iterator[list[AppStack]]:
    """Yields groups of stacks that need only those of earlier groups."""
    earlier: set[str] = set()
    while wave := [stack for stack in stacks if stack.name not in earlier and stack.needs <= earlier]:
        yield wave
        earlier |= {stack.name for stack in wave}
